//! Parses JSON, which is not quite YAML: it has surrogate pairs, tabs anywhere, and values one after the other.

use serde::de::IgnoredAny;

use super::{
    Mistake, Span,
    event::{Event, Sink},
};

/// Whether `text` is one or more JSON objects or arrays.
pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

/// Finds the places of the tokens of `text`, which [`is_json`].
pub fn parse(mut text: &str, sink: Sink) -> Result<(), Mistake> {
    let mut at = Span::START;
    while let Some(first) = text.bytes().next() {
        let length = match first {
            b'"' => string_length(text),
            _ => text.find(|c: char| c.is_ascii_whitespace() || "{}[],:\"".contains(c)).unwrap_or(text.len()).max(1),
        };
        let token;
        (token, text) = text.split_at(length);
        at.length = token.chars().count() as u32;
        let scalar = |text, is_plain| Event::Scalar { text, is_plain, tag: None, anchor: None };
        match first {
            b'\n' => at = Span { line: at.line + 1, column: 0, length: 1 },
            b' ' | b'\t' | b'\r' | b',' | b':' => {}
            b'{' | b'[' => sink(Event::Start { is_map: first == b'{', anchor: None }, at)?,
            b'}' | b']' => sink(Event::End, at)?,
            b'"' => {
                let text =
                    serde_json::from_str(token).map_err(|_| Mistake::new(at, "this text has half a surrogate pair"))?;
                sink(scalar(text, false), at)?;
            }
            _ => sink(scalar(token.to_owned(), true), at)?,
        }
        at.column += at.length;
    }
    Ok(())
}

/// Of the string that `text` starts with, with its quotes.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 1)
}
