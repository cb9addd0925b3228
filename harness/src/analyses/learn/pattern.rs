//! A text that matches a regular expression.

use regex_syntax::hir::{Class, Hir, HirKind};

/// How often a part is repeated where the pattern leaves that open: enough for a name.
const USUAL_LENGTH: u32 = 8;
const LONGEST: usize = 4096;

/// Its characters are those of `word` where the pattern allows, so that texts from different words differ.
pub fn matching(pattern: &str, word: &str) -> Option<String> {
    let mut text = String::new();
    write(&regex_syntax::parse(pattern).ok()?, word.as_bytes(), &mut text)?;
    Some(text)
}

fn write(part: &Hir, word: &[u8], text: &mut String) -> Option<()> {
    match part.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(class) => {
            let wanted = *word.get(text.len() % word.len().max(1))?;
            let usual = [wanted, wanted.to_ascii_uppercase(), b'a' + wanted % 6, b'0' + wanted % 10];
            let allows = |byte: &u8| match class {
                Class::Unicode(class) => {
                    class.iter().any(|range| (range.start()..=range.end()).contains(&char::from(*byte)))
                }
                Class::Bytes(class) => class.iter().any(|range| (range.start()..=range.end()).contains(byte)),
            };
            text.push(usual.into_iter().chain(b' '..=b'~').find(allows)?.into());
        }
        HirKind::Repetition(repetition) => {
            let is_class = matches!(repetition.sub.kind(), HirKind::Class(_));
            let usual = if is_class && repetition.max != Some(1) { USUAL_LENGTH } else { 0 };
            for _ in 0..usual.min(repetition.max.unwrap_or(u32::MAX)).max(repetition.min).min(LONGEST as u32) {
                let before = text.len();
                write(&repetition.sub, word, text)?;
                if text.len() == before {
                    break;
                }
            }
        }
        HirKind::Capture(capture) => write(&capture.sub, word, text)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| write(part, word, text))?,
        HirKind::Alternation(options) => {
            write(options.iter().find(|option| option.properties().maximum_len() != Some(0))?, word, text)?;
        }
    }
    (text.len() <= LONGEST).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_matches_its_pattern() {
        for pattern in [r"^\d{12}$", r"^(sg|eni)-[0-9a-f]{8,17}$", r"^[A-Z][\w.-]*(/[a-z]+)?$", "^$|^s3://[^/]+/.*$"] {
            let text = matching(pattern, "stressabcdef").unwrap();
            assert!(!text.is_empty() && regex_lite::Regex::new(pattern).unwrap().is_match(&text), "{pattern}: {text}");
        }
        assert_eq!([matching("(", "a"), matching("(a{999}){999}", "a")], [None, None]);
    }
}
