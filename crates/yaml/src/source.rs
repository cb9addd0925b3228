//! The text of a file, however it was saved.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use model::units;

/// 25 times the largest manifest that we know of.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub struct Source {
    /// What messages call it.
    pub origin: String,
    /// Without a byte-order mark, and with `\n` for every line break.
    pub text: String,
}

impl Source {
    pub fn new(origin: &str, text: &str) -> Arc<Self> {
        let mut text = text.trim_start_matches('\u{feff}').to_owned();
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        // Files that were joined together keep their marks.
        if text.contains('\u{feff}') {
            text = text.replace("\n\u{feff}", "\n");
        }
        Arc::new(Self { origin: origin.to_owned(), text })
    }

    /// An error names `origin` and the cause.
    pub fn read(origin: &str, path: &Path) -> Result<Arc<Self>, String> {
        let text = read_text(path, MAX_FILE_BYTES).map_err(|cause| format!("cannot read {origin}: {cause}"))?;
        Ok(Self::new(origin, &text))
    }
}

/// A whole file, unless it passes the limit. An error gives only the cause.
pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    read_up_to(path, MAX_FILE_BYTES)
}

/// The text of a file of up to `limit` bytes, with any byte-order mark. An error gives only the cause.
pub fn read_text(path: &Path, limit: u64) -> Result<String, String> {
    read_up_to(path, limit).and_then(decode)
}

fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let too_large = || format!("it is larger than the limit of {}", units::bytes(limit));
    let file = File::open(path).map_err(|error| error.to_string())?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_large());
    }
    // A pipe or a device does not tell its size.
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// UTF-16 is known by its mark or, as YAML has it, by the zero byte of a first character that is ASCII.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit: fn([u8; 2]) -> u16 = match bytes[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err("it is UTF-32; save it as UTF-8".to_owned()),
        [0x1f, 0x8b, ..] => return Err("it is compressed with gzip; unpack it first".to_owned()),
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = valid.split(|byte| *byte == b'\n').count();
                format!("line {line} is not UTF-8; save the file as UTF-8")
            });
        }
    };
    let (pairs, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| "it is broken UTF-16; save it as UTF-8".to_owned())
}
