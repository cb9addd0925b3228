//! What an unquoted scalar means.

use serde_json::Number;

use super::Scalar;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// YAML 1.2's core schema, and no key twice.
    Scenario,
    /// As Kubernetes's reader has it: `yes` is true, `0755` is octal, and the later of two equal keys wins.
    Kubernetes,
}

impl Dialect {
    /// Infinity and NaN, which JSON lacks, give None.
    pub fn resolve(self, text: &str) -> Option<Scalar> {
        let old = self == Self::Kubernetes;
        Some(match text {
            "" | "~" | "null" | "Null" | "NULL" => Scalar::Null,
            "true" | "True" | "TRUE" => Scalar::Bool(true),
            "false" | "False" | "FALSE" => Scalar::Bool(false),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old => Scalar::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old => Scalar::Bool(false),
            ".nan" | ".NaN" | ".NAN" => return None,
            _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return None,
            _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
                let number = if old { kubernetes_number(text) } else { core_number(text) };
                number.map_or(Scalar::Text, Scalar::Number)
            }
            _ => Scalar::Text,
        })
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn core_number(text: &str) -> Option<Number> {
    match text.split_at_checked(2) {
        Some(("0x", digits)) => integer(text, digits, 16),
        Some(("0o", digits)) => integer(text, digits, 8),
        _ => integer(text, unsigned(text), 10).or_else(|| float(text)),
    }
}

fn kubernetes_number(text: &str) -> Option<Number> {
    // Before its point a number may have underscores anywhere. One that starts with it has them only between digits.
    if text.starts_with('.') && text.split('_').any(|part| !part.ends_with(|c: char| c.is_ascii_digit())) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let digits = unsigned(&text);
    let whole = match digits.split_at_checked(2) {
        Some(("0x", digits)) => integer(&text, digits, 16),
        Some(("0o", digits)) => integer(&text, digits, 8),
        Some(("0b", digits)) => integer(&text, digits, 2),
        _ => integer(&text, digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    whole.or_else(|| float(&text))
}

/// `digits`, with the sign of `text`.
fn integer(text: &str, digits: &str, radix: u32) -> Option<Number> {
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(size).map(Number::from) } else { Some(size.into()) }
}

/// Rust's syntax for floats is YAML's, but for the words for infinity and NaN, which no `Number` holds.
fn float(text: &str) -> Option<Number> {
    Number::from_f64(text.parse().ok()?)
}

/// A number as Kubernetes writes it when it is a key: a float in single precision, with an exponent if that is long.
pub fn key_text(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()).map(|float| float as f32) else {
        return number.to_string();
    };
    let scientific = format!("{float:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => float.to_string(),
    }
}
