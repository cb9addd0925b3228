//! Undoes the escapes of JSON, URLs and string literals, since every library escapes other characters.

/// The bytes that `text` stands for. With each comes the offset in `text` of its escape, and last the text's length.
pub fn undone(text: &str) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut offsets, mut at) = (Vec::new(), Vec::new(), 0);
    while at < text.len() {
        let rest = &text.as_bytes()[at..];
        let length = match (character(rest), rest) {
            (Some((character, length)), _) => {
                bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
                length
            }
            (None, [b'%', digits @ ..] | [b'\\', b'x', digits @ ..]) if hex(digits, 2).is_some() => {
                bytes.extend(hex(digits, 2).map(|byte| byte as u8));
                rest.len() - digits.len() + 2
            }
            _ => {
                bytes.push(rest[0]);
                1
            }
        };
        offsets.resize(bytes.len(), at);
        at += length;
    }
    offsets.push(text.len());
    (bytes, offsets)
}

/// The character that `rest` begins with an escape for, and the length of that escape.
fn character(rest: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| hex(rest.get(at..)?.strip_prefix(b"\\u")?, 4);
    match rest {
        [b'\\', b'u', ..] => {
            let character = char::decode_utf16([Some(unit(0)?), unit(6)].into_iter().flatten()).next()?.ok()?;
            Some((character, 6 * character.len_utf16()))
        }
        [b'\\', b'n', ..] => Some(('\n', 2)),
        [b'\\', b'r', ..] => Some(('\r', 2)),
        [b'\\', b't', ..] => Some(('\t', 2)),
        [b'\\', quoted @ (b'"' | b'\'' | b'\\' | b'/'), ..] => Some((char::from(*quoted), 2)),
        _ => None,
    }
}

fn hex(digits: &[u8], count: usize) -> Option<u16> {
    let digit = |number: u16, digit: &u8| Some(number << 4 | char::from(*digit).to_digit(16)? as u16);
    digits.get(..count)?.iter().try_fold(0, digit)
}
