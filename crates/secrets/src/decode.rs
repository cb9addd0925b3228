//! Undoes the encodings in which a secret can appear in a text.
//!
//! Every library escapes other characters, and base64 depends on what comes before. So the text is decoded, instead of
//! each secret being encoded in every way.

use std::ops::Range;

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};

/// The base64 of the shortest secret that is masked.
const SHORTEST_BASE64: usize = 6;
const LENIENT: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// A text with the escapes of JSON, URLs and string literals undone.
pub struct Unescaped {
    pub bytes: Vec<u8>,
    /// The end of each escape: in `bytes`, and in the text.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// None if `text` has no escape.
    pub fn of(text: &[u8]) -> Option<Self> {
        let (mut bytes, mut ends, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in memchr::memchr2_iter(b'%', b'\\', text) {
            let mut buffer = [0; 4];
            if let Some((meaning, length)) = escape(&text[at..], &mut buffer).filter(|_| at >= copied) {
                bytes.extend_from_slice(&text[copied..at]);
                bytes.extend_from_slice(meaning);
                copied = at + length;
                ends.push((bytes.len(), copied));
            }
        }
        (copied > 0).then(|| {
            bytes.extend_from_slice(&text[copied..]);
            Self { bytes, ends }
        })
    }

    /// Where a part of `bytes` is in the text.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        let offset = |at: usize| {
            let escapes_before = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
            escapes_before.last().map_or(at, |(end, source)| source + at - end)
        };
        offset(range.start)..offset(range.end)
    }
}

/// What the escape at the start of `rest` stands for, and its length.
fn escape<'a>(rest: &[u8], buffer: &'a mut [u8; 4]) -> Option<(&'a [u8], usize)> {
    let unit = |at: usize| hex(rest.get(at..)?.strip_prefix(b"\\u")?, 4);
    let (byte, length) = match rest {
        [b'\\', b'u', ..] => {
            let character = char::decode_utf16([Some(unit(0)?), unit(6)].into_iter().flatten()).next()?.ok()?;
            return Some((character.encode_utf8(buffer).as_bytes(), 6 * character.len_utf16()));
        }
        [b'%', digits @ ..] => (hex(digits, 2)? as u8, 3),
        [b'\\', b'x', digits @ ..] => (hex(digits, 2)? as u8, 4),
        [b'\\', b'n', ..] => (b'\n', 2),
        [b'\\', b'r', ..] => (b'\r', 2),
        [b'\\', b't', ..] => (b'\t', 2),
        [b'\\', b'b', ..] => (0x08, 2),
        [b'\\', b'f', ..] => (0x0c, 2),
        [b'\\', quoted @ (b'"' | b'\'' | b'\\' | b'/'), ..] => (*quoted, 2),
        _ => return None,
    };
    buffer[0] = byte;
    Some((&buffer[..1], length))
}

fn hex(digits: &[u8], count: usize) -> Option<u16> {
    let digit = |number: u16, digit: &u8| Some(number << 4 | char::from(*digit).to_digit(16)? as u16);
    digits.get(..count)?.iter().try_fold(0, digit)
}

/// One way to read a stretch of a text as base64.
pub struct Base64<'a> {
    pub bytes: &'a [u8],
    start: usize,
    /// After the padding.
    end: usize,
}

impl Base64<'_> {
    /// Visits each stretch that could be base64 four times, since a group could begin at any of its first characters.
    pub fn each(text: &[u8], mut visit: impl FnMut(Base64)) {
        let (mut bytes, mut next) = (Vec::new(), 0);
        for run in text.split(|byte| !(byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'))) {
            let end = next + run.len();
            next = end + 1;
            for rest in (0..4).filter_map(|skipped| run.get(skipped..)).filter(|rest| rest.len() >= SHORTEST_BASE64) {
                // A single character after the last group holds no whole byte.
                let whole = &rest[..rest.len() - usize::from(rest.len() % 4 == 1)];
                let padding = text[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
                bytes.clear();
                if LENIENT.decode_vec(whole, &mut bytes).is_ok() {
                    visit(Base64 { bytes: &bytes, start: end - rest.len(), end: end + padding });
                }
            }
        }
    }

    /// The characters of the text that depend on a part of `bytes`.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        let end = if range.end == self.bytes.len() { self.end } else { self.start + (range.end * 4).div_ceil(3) };
        self.start + range.start * 4 / 3..end
    }
}
