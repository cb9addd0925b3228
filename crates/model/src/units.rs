//! Quantities as people read them.

use crate::Micros;

pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 4] = ["KiB", "MiB", "GiB", "TiB"];
    if count < 1024 {
        return format!("{count} B");
    }
    let power = (count.ilog(1024) as usize).min(UNITS.len());
    format!("{} {}", figures(count as f64 / 1024f64.powi(power as i32)), UNITS[power - 1])
}

pub fn time(span: Micros) -> String {
    match span {
        0..1_000 => format!("{span} µs"),
        1_000..999_500 => format!("{} ms", figures(span as f64 / 1e3)),
        999_500..120_000_000 => format!("{} s", figures(span as f64 / 1e6)),
        _ => format!("{} min", figures(span as f64 / 6e7)),
    }
}

/// One decimal below 100, unless it is zero.
fn figures(value: f64) -> String {
    let text = format!("{value:.*}", usize::from(value < 99.95));
    text.strip_suffix(".0").map_or(text.clone(), str::to_owned)
}

/// "1 call", "1,000 calls".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_the_unit_that_reads_best() {
        assert_eq!([146, 4096, 71_633, 400 << 20].map(bytes), ["146 B", "4 KiB", "70 KiB", "400 MiB"]);
        assert_eq!([33, 1_500, 10_000_000, 300_000_000].map(time), ["33 µs", "1.5 ms", "10 s", "5 min"]);
        assert_eq!([999_499, 999_500].map(time), ["999 ms", "1 s"]);
        assert_eq!([counted(1, "call"), counted(1000, "call")], ["1 call", "1,000 calls"]);
    }
}
