//! Finds the secrets that a line of source spells out, so that a message can quote the line.
//!
//! This works on the text: a file with a mistake may not parse, and a program may fail before it sends its secret.

use std::ops::Range;

use crate::find::{FUNCTION, KUBERNETES_DATA};

/// As in `pulumi.secret(`, `Output.secret(` and `pulumi.ToSecret(`, without the part that they share.
const CALLS: [&str; 2] = [".s", ".ToS"];

/// The string literals that a Python, Node or Go program passes straight to its SDK's function for secrets.
pub(crate) fn in_program(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("ecret(").filter_map(|(at, call)| {
        CALLS.iter().find(|name| text[..at].ends_with(*name))?;
        let argument = text[at + call.len()..].trim_start_matches(' ');
        let argument = argument.strip_prefix("pulumi.String(").unwrap_or(argument);
        let start = text.len() - argument.len() + 1;
        argument.starts_with(['"', '\'', '`']).then(|| start..start + quoted_length(argument))
    })
}

/// The passwords in URLs. One with a placeholder, as in a program's source, is none.
pub(crate) fn in_urls(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let start = at + separator.len();
        let authority = text[start..].split(|c: char| c.is_whitespace() || "/\"'`<>{,".contains(c)).next()?;
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let start = start + user.len() + 1;
        (!["", "%s", "%v"].contains(&password)).then(|| start..start + password.len())
    })
}

/// How many bytes there are between the quote that `text` starts with and the closing one, or the end of the line.
fn quoted_length(text: &str) -> usize {
    let (quote, mut is_escaped) = (text.as_bytes()[0], false);
    let is_end = |byte: u8| {
        let is_end = byte == b'\n' || byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    };
    text.bytes().skip(1).position(is_end).unwrap_or(text.len() - 1)
}

/// The bytes of a YAML or JSON text that are the value of `fn::secret`, or of a Kubernetes Secret's data.
/// The ranges are in order, and do not overlap.
pub fn in_yaml(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut start) = (Vec::new(), 0);
    for document in text.split_inclusive("\n---") {
        let is_secret = values_of(document, "kind").any(|kind| document[kind].trim_matches(['"', '\'']) == "Secret");
        let keys = KUBERNETES_DATA.into_iter().filter(|_| is_secret).chain([FUNCTION]);
        let values =
            keys.flat_map(|key| values_of(document, key)).filter(|value| !is_computed(&document[value.clone()]));
        found.extend(values.map(|value| start + value.start..start + value.end));
        start += document.len();
    }
    crate::merged(found)
}

/// The single values within what [`in_yaml`] finds.
pub(crate) fn values_in_yaml(text: &str) -> impl Iterator<Item = &str> {
    let entries = in_yaml(text).into_iter().flat_map(|range| {
        let is_flow = text[range.clone()].starts_with('{');
        text[range].split(move |c| c == '\n' || is_flow && c == ',')
    });
    let values =
        entries.map(|entry| entry.split_once(": ").or(entry.split_once("\":")).map_or(entry, |(_, value)| value));
    values.map(|value| value.trim_matches([' ', '"', '\'', '{', '}']))
}

/// Whether a value only says where the secret comes from.
fn is_computed(value: &str) -> bool {
    let name = value.trim_matches(['"', '\'']).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let call = value.trim_start_matches(['{', '"', ' ']);
    name.is_some_and(|name| !name.contains('}'))
        || ["fn::generate", "fn::readFile"].iter().any(|name| call.starts_with(name))
}

/// The value after each use of `key`, whether in brackets, on its line or indented below it.
fn values_of<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    text.match_indices(key).filter_map(move |(at, _)| {
        let is_whole_key = at >= done && !text[..at].ends_with(char::is_alphanumeric);
        let after = text[at + key.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':');
        let rest = after.filter(|_| is_whole_key)?;
        let before = text[..at].trim_end_matches(['"', '\'']);
        let length = if before.trim_end().ends_with(['{', '[', ',']) {
            flow_length(rest)
        } else {
            block_length(rest, before.len() - before.rfind('\n').map_or(0, |newline| newline + 1))
        };
        let (value, start) = (&rest[..length], text.len() - rest.len());
        done = start + length;
        (!value.trim().is_empty()).then(|| done - value.trim_start().len()..start + value.trim_end().len())
    })
}

/// Up to the comma or bracket that ends a value within brackets.
fn flow_length(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'"' | b'\'' => at += quoted_length(&text[at..]) + 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' | b',' if depth == 0 => return at,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    text.len()
}

/// The rest of a line, and the lines after it that are indented further than its key, or are the items of its list.
fn block_length(text: &str, column: usize) -> usize {
    let belongs = |line: &&str| {
        let indent = line.len() - line.trim_start().len();
        line.trim().is_empty() || indent > column || indent == column && line[indent..].starts_with("- ")
    };
    let mut lines = text.split_inclusive('\n');
    lines.next().into_iter().chain(lines.take_while(belongs)).map(str::len).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_literal_secret_in_each_language() {
        let text = r#"pulumi.secret("a\"b"); Output.secret( 'c'); pulumi.ToSecret(pulumi.String(`d`)); x.secret("cut"#;
        assert_eq!(Vec::from_iter(in_program(text).map(|range| &text[range])), [r#"a\"b"#, "c", "d", "cut"]);
        assert_eq!(in_program(r#"config.requireSecret("name"); new k8s.Secret("db"); pulumi.secret(name)"#).count(), 0);
    }

    #[test]
    fn finds_the_password_in_a_url() {
        let text = "pg://me:p@ss@db:5432/x, http://a:80/b@c, ssh://git@host, `pg://me:${pw}@db`, pg://%s:%s@db";
        assert_eq!(Vec::from_iter(in_urls(text).map(|range| &text[range])), ["p@ss"]);
    }

    #[test]
    fn finds_the_secrets_of_yaml_in_every_style() {
        let text = r#"
a: {b: {fn::secret: flow}, c: public}
d:
  fn::secret: |
    first

    second
  e: public
f: [{"fn::secret": {"k": "}, x"}}, {fn::secret: "${name}"}]
data: {public: 1}
---
kind: Secret
metadata: {name: public}
stringData:
  key: {fn::secret: nested}
g: {fn::secret: "never closed
"#;
        let wanted =
            ["flow", "|\n    first\n\n    second", r#"{"k": "}, x"}"#, "key: {fn::secret: nested}", "\"never closed"];
        assert_eq!(Vec::from_iter(in_yaml(text).into_iter().map(|range| &text[range])), wanted);
    }
}
