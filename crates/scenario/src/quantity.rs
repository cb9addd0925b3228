//! Counts, sizes and durations as people write them.

use std::time::Duration;

/// Far enough off to mean never, and near enough to add to any clock.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// A whole number, such as `1000`, `100_000` or `1e5`.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    let whole = |number: &f64| number.fract() == 0.0 && (0.0..1e18).contains(number);
    let count = digits.parse().ok().or_else(|| digits.parse().ok().filter(whole).map(|number| number as u64));
    count.ok_or_else(|| "expected a whole number".to_owned())
}

/// `4096`, `4KiB`, `4Ki`, `1.5 MB`. As in Kubernetes, units with an `i` are powers of 1,024, and others of 1,000.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let expected = || "expected a size such as 4096, 4KiB or 1.5MB".to_owned();
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let scale: u64 = match text[number.len()..].trim_end_matches("bytes").trim_end_matches('b') {
        "" => return parse_count(number).map_err(|_| expected()),
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        _ => return Err(expected()),
    };
    let bytes = number.trim().replace('_', "").parse::<f64>().map_err(|_| expected())? * scale as f64;
    if (0.0..1e18).contains(&bytes) { Ok(bytes.round() as u64) } else { Err(expected()) }
}

/// `500ms`, `1.5s`, `1m30s`, `2 minutes`. A bare number could be seconds or milliseconds, so only 0 may be one.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    match text.parse::<f64>() {
        Ok(0.0) => return Ok(Duration::ZERO),
        Ok(1e-9..1e18) => return Err(format!("expected a duration with its unit, such as {text}s or {text}ms")),
        _ => {}
    }
    // In lower case, so that `5M` is not five months.
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err("expected a duration of a year at most".to_owned()),
        Err(_) => Err("expected a duration such as 500ms, 30s or 1m30s".to_owned()),
    }
}
