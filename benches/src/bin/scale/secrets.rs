//! What secrets cost, beside the same values as plain text.

use pulumi_stress_benches::{measure, table::Row};
use serde_json::{Map, Value, json};

const MIB: f64 = (1 << 20) as f64;
/// Runs of the same scenario differ by about this much in their median latency.
const SAME_LATENCY: f64 = 1.2;

/// The provider logs a line during each Create, and every line must be searched for every secret so far.
pub fn many(rounds: usize) -> anyhow::Result<Vec<Row>> {
    compare(rounds, "10,000 secrets with a log line each", |mark| {
        let faults = json!([{"fault": "flood-log", "method": "Create", "count": 1}]);
        let value = mark("pw-${index}-Zx9sEcretTok3n77abcdef-${index}".into());
        let things = json!({"type": "test:index:Thing", "count": 10_000, "properties": {"value": value}});
        (json!({"builtin": "reference", "config": {"faults": faults}}), json!({"things": things}))
    })
}

/// Each line of a key is a secret too.
pub fn keys(rounds: usize) -> anyhow::Result<Vec<Row>> {
    compare(rounds, "1,000 secret keys of 3 KB", |mark| {
        let key = |key: u64| {
            let word = |at: u64| format!("{:016x}", (key << 16 | at).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let lines = (0..48).map(|line| String::from_iter((0..4).map(|at| word(line * 4 + at))) + "\n");
            format!("-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----\n", String::from_iter(lines))
        };
        let item =
            |at| (format!("key-{at}"), json!({"type": "test:index:Item", "properties": {"key": mark(key(at).into())}}));
        (json!({"builtin": "echo"}), Map::from_iter((0..1_000).map(item)).into())
    })
}

pub fn large(rounds: usize) -> anyhow::Result<Vec<Row>> {
    compare(rounds, "one secret of 10 MiB", |mark| {
        let value = mark(json!({"fn::generate": {"shape": "string", "bytes": "10MiB"}}));
        (json!({"builtin": "echo"}), json!({"item": {"type": "test:index:Item", "properties": {"value": value}}}))
    })
}

/// `parts` gives a provider and resources, with the function that it gets applied to each value.
fn compare(
    rounds: usize,
    what: &str,
    parts: impl Fn(fn(Value) -> Value) -> (Value, Value),
) -> anyhow::Result<Vec<Row>> {
    let run = |mark: fn(Value) -> Value| {
        let (provider, resources) = parts(mark);
        let limits = json!({"message_bytes": "64MiB"});
        let scenario = json!({"version": 1, "providers": {"test": provider}, "resources": resources, "steps": ["up"], "limits": limits});
        let ran = measure::ours(&scenario, &[])?;
        let p50 = ran.run["methods"]["Create"]["latency_ms"]["p50"].as_f64().unwrap_or(f64::NAN);
        // The whole command, since a run's files are masked once more after its own cost is recorded.
        anyhow::Ok([ran.whole.cpu, ran.cost.cpu, ran.peak_bytes / MIB, p50])
    };
    let figures: [f64; 8] = measure::medians(rounds, || {
        let both = [run(|value| json!({"fn::secret": value}))?, run(|value| value)?];
        Ok(std::array::from_fn(|at| both[at / 4][at % 4]))
    })?;
    let measures = [
        ("All processes' CPU", "s", 3.0),
        ("The harness's CPU", "s", 3.0),
        ("Peak memory", "MiB", 3.0),
        ("Create's p50", "ms", SAME_LATENCY),
    ];
    let row = |(at, (measure, unit, target)): (usize, (&str, &str, f64))| {
        let (secret, plain, digits) = (figures[at], figures[at + 4], if unit == "MiB" { 0 } else { 2 });
        let (ours, other) = (format!("{secret:.digits$} {unit}"), format!("plain text: {plain:.digits$} {unit}"));
        Row { work: format!("{measure}, {what}"), ours, other, figure: secret / plain, target }
    };
    Ok(measures.into_iter().enumerate().map(row).collect())
}
