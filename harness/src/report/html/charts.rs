//! SVG paths for a plot that is [`WIDTH`] by 100 units, and is stretched to fit. Labels are HTML, so they do not shrink
//! on a narrow screen.

use model::{Micros, timeline::Latency};

pub const WIDTH: f64 = 1000.0;
const BINS_PER_DECADE: f64 = 10.0;

fn height(value: f64, top: f64) -> f64 {
    100.0 - 100.0 * (value / top.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
}

/// Each point is a share of the width, and a value up to `top`. A single point makes a dot.
pub fn line(points: impl Iterator<Item = (f64, f64)>, top: f64) -> String {
    let points = Vec::from_iter(points.map(|(x, value)| format!("{:.0} {:.0}", x * WIDTH, height(value, top))));
    if points.is_empty() { String::new() } else { format!("M{}h0", points.join("L")) }
}

/// Columns of equal width. Whatever is above zero can be seen, however small.
pub fn columns(values: &[f64], top: f64) -> String {
    let mut path = String::from("M0 100");
    let heights: Vec<_> =
        values.iter().map(|&v| if v > 0.0 { height(v, top).min(88.0).round() } else { 100.0 }).collect();
    let mut done = 0;
    for level in heights.chunk_by(|a, b| a == b) {
        done += level.len();
        path += &format!("V{}H{:.1}", level[0], done as f64 * WIDTH / values.len() as f64);
    }
    path + "V100z"
}

/// The powers of ten, of microseconds, between which these latencies lie.
pub fn decades<'a>(latencies: impl Iterator<Item = &'a Latency> + Clone) -> (u32, u32) {
    let decade = |span: Micros| span.max(1).ilog10();
    let low = latencies.clone().map(|latency| decade(latency.quantile(0.0))).min().unwrap_or(0);
    (low, latencies.map(|latency| decade(latency.quantile(1.0))).max().unwrap_or(0).max(low) + 1)
}

/// On a logarithmic axis.
pub fn histogram(latency: &Latency, (low, high): (u32, u32)) -> String {
    let mut bins = vec![0.0; (f64::from(high - low) * BINS_PER_DECADE) as usize];
    let last = bins.len() - 1;
    for (span, count) in latency.buckets() {
        bins[((((span.max(1) as f64).log10() - f64::from(low)) * BINS_PER_DECADE) as usize).min(last)] += count as f64;
    }
    columns(&bins, bins.iter().copied().fold(0.0, f64::max))
}
