//! What Go's linker notes about a build, which stripping leaves.

use stacks::Language;

use crate::stack_source::{InspectedProcess, remote::Image};

const HEADER_BYTES: usize = 32;
/// Set since Go 1.18.
const HAS_INLINE_STRINGS: u8 = 2;
/// The list of modules is between two markers of this length.
const MARKER_BYTES: usize = 16;

pub struct BuildInfo {
    /// Such as `go1.24.1`.
    pub go: String,
    /// The lines that `go version -m` prints.
    pub modules: String,
}

impl BuildInfo {
    pub fn of(subject: &InspectedProcess) -> Option<Self> {
        (subject.language == Language::Go).then(|| Self::read(&Image::open(&subject.file()).ok()?))?
    }

    pub(super) fn read(image: &Image) -> Option<Self> {
        let info = image.at(image.section(&[".go.buildinfo", "__go_buildinfo"])?.start)?;
        let [8, flags, ..] = *info.strip_prefix(b"\xff Go buildinf:")? else { return None };
        let mut rest = info.get(HEADER_BYTES..).filter(|_| flags & HAS_INLINE_STRINGS != 0)?;
        let mut string = || {
            let length = prost::encoding::decode_varint(&mut rest).ok()?;
            rest.split_off(..length as usize)
        };
        let (go, modules) = (string()?, string()?);
        let modules = modules.get(MARKER_BYTES..modules.len().saturating_sub(MARKER_BYTES)).unwrap_or_default();
        Some(Self { go: String::from_utf8_lossy(go).into(), modules: String::from_utf8_lossy(modules).into() })
    }
}
