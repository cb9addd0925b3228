//! Writes block-style YAML that either dialect reads back as the same tree.

use std::fmt::Write;

use serde_json::Value;

use super::{Dialect, Scalar};

/// YAML looks no further than 1,024 characters for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1_000;

pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    block(value, 0, &mut out);
    out
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// Writes `value` from where `out` ends, which is column `indent`, to the end of its last line.
fn block(value: &Value, indent: usize, out: &mut String) {
    let margin = |out: &mut String, width: usize| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Array(items) if is_block(value) => {
            for (index, item) in items.iter().enumerate() {
                margin(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                block(item, indent + 2, out);
            }
        }
        Value::Object(fields) if is_block(value) => {
            for (index, (key, value)) in fields.iter().enumerate() {
                margin(out, if index == 0 { 0 } else { indent });
                let key = text(key);
                if key.len() > LONGEST_SIMPLE_KEY {
                    _ = writeln!(out, "? {key}");
                    margin(out, indent);
                } else {
                    out.push_str(&key);
                }
                out.push_str(if is_block(value) { ":\n" } else { ": " });
                margin(out, if is_block(value) { indent + 2 } else { 0 });
                block(value, indent + 2, out);
            }
        }
        Value::String(string) => _ = writeln!(out, "{}", text(string)),
        other => _ = writeln!(out, "{other}"),
    }
}

fn text(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || "$/_".contains(c))
        && text.chars().all(|c| c.is_alphanumeric() || " $/_-.,:{}[]()=@+*".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && [Dialect::Scenario, Dialect::Kubernetes].iter().all(|dialect| dialect.resolve(text) == Some(Scalar::Text));
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\t' => quoted.extend(c.escape_default()),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                _ = write!(quoted, "\\u{:04x}", c as u32);
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
