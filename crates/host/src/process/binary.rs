//! What an executable's header says about it.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use model::{Arch, Os, Target};
use object::{FileKind, LittleEndian, Object, ObjectSection, ReadCache, elf, macho, pod};

type ElfHeader = elf::FileHeader64<LittleEndian>;
type MachOHeader = macho::MachHeader64<LittleEndian>;

/// None for a script, a binary for several architectures, or one that we do not know. It reads only the header, since
/// this is asked at every launch.
pub fn target(path: &Path) -> Option<Target> {
    let mut head = [0; size_of::<ElfHeader>()];
    open(path)?.read_at(&mut head, 0).ok()?;
    let (os, arch) = match FileKind::parse(&head[..]).ok()? {
        FileKind::Elf64 => match pod::from_bytes::<ElfHeader>(&head).ok()?.0.e_machine.get(LittleEndian) {
            elf::EM_X86_64 => (Os::Linux, Arch::X86_64),
            elf::EM_AARCH64 => (Os::Linux, Arch::Aarch64),
            _ => return None,
        },
        FileKind::MachO64 => match pod::from_bytes::<MachOHeader>(&head).ok()?.0.cputype.get(LittleEndian) {
            macho::CPU_TYPE_X86_64 => (Os::MacOs, Arch::X86_64),
            macho::CPU_TYPE_ARM64 => (Os::MacOs, Arch::Aarch64),
            _ => return None,
        },
        _ => return None,
    };
    Some(Target { arch, os })
}

/// Whether Go's linker made it, going by the names of its sections, which stripping leaves.
pub fn is_go(path: &Path) -> bool {
    let Some(file) = open(path).map(ReadCache::new) else { return false };
    let is_gos = |name: &str| ["gopclntab", "go.buildinfo", "go_buildinfo"].iter().any(|own| name.ends_with(own));
    object::File::parse(&file).is_ok_and(|binary| binary.sections().any(|section| section.name().is_ok_and(is_gos)))
}

fn open(path: &Path) -> Option<File> {
    // Opening anything else, such as a named pipe, may block.
    path.is_file().then(|| File::open(path))?.ok()
}
