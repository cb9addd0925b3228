//! Large stacks.

use std::{env, path::PathBuf};

use pulumi_stress_benches::{measure, table::Row};
use serde_json::{Value, json};

const MIB: f64 = (1 << 20) as f64;

fn scenario(provider: Value, resources: Value, steps: Value) -> Value {
    json!({
        "version": 1,
        "variables": {"revision": 1},
        "providers": {"test": provider},
        "resources": resources,
        "steps": steps,
        "limits": {"deadline": "1h"},
    })
}

/// One round, whatever is asked for. The CPU rows need an older binary in `PULUMI_STRESS_BEFORE`.
pub fn million(_: usize) -> anyhow::Result<Vec<Row>> {
    let items = json!({"type": "test:index:Item", "count": 1_000_000, "properties": {"value": "item-${index}"}});
    let scenario = scenario(json!({"builtin": "echo"}), json!({"items": items}), json!(["up"]));
    let costs = |binary: PathBuf| measure::run(&binary, &scenario, &[], &[]).map(|ran| [ran.whole.cpu, ran.cost.cpu]);
    let ours = costs(measure::own_binary()?)?;
    let peak = measure::highest_peak_bytes()? / MIB;
    let work = |measure: &str| format!("{measure} of `up`, a million resources on `echo`");
    let memory = format!("{peak:.0} MiB");
    let mut rows = vec![Row {
        work: work("Peak memory"),
        ours: memory,
        other: "700 MiB".into(),
        figure: peak / 700.0,
        target: 1.0,
    }];
    let Some(older) = env::var_os("PULUMI_STRESS_BEFORE").filter(|path| !path.is_empty()) else {
        eprintln!("To compare the CPU time of a million resources, name an older binary: make bench-scale BEFORE=PATH");
        return Ok(rows);
    };
    let before = costs(std::path::absolute(older)?)?;
    for (index, measure) in ["All processes' CPU", "The harness's CPU"].into_iter().enumerate() {
        let (ours, before) = (ours[index], before[index]);
        let other = format!("the older binary: {before:.1} s");
        rows.push(Row { work: work(measure), ours: format!("{ours:.1} s"), other, figure: ours / before, target: 0.6 });
    }
    Ok(rows)
}

/// Each replacement deletes first, and takes one dependent along.
pub fn replacements(rounds: usize) -> anyhow::Result<Vec<Row>> {
    ten_times(rounds, "delete-first replacements", 2_000, |count| {
        let thing = |key: &str| json!({"type": "test:index:Thing", "count": count / 2, "properties": {"key": key}});
        let mut first = thing("key-${revision}");
        first["options"] = json!({"deleteBeforeReplace": true});
        let provider = json!({"builtin": "reference", "config": {"stateDir": "${tmp}/state"}});
        let steps = json!(["up", {"up": {"set": {"revision": 2}}}]);
        scenario(provider, json!({"first": first, "second": thing("${first[index].id}")}), steps)
    })
}

/// Each has a process of its own, and one resource.
pub fn providers(rounds: usize) -> anyhow::Result<Vec<Row>> {
    ten_times(rounds, "explicit providers", 30, |count| {
        let resources = json!({
            "regions": {"type": "pulumi:providers:test", "count": count, "properties": {"region": "region-${index}"}},
            "items": {"type": "test:index:Item", "count": count, "options": {"provider": "${regions[index]}"}},
        });
        scenario(json!({"builtin": "echo"}), resources, json!(["up", "destroy"]))
    })
}

fn ten_times(rounds: usize, what: &str, few: u64, scenario: impl Fn(u64) -> Value) -> anyhow::Result<Vec<Row>> {
    let cpu = |count| measure::ours(&scenario(count), &[]).map(|ran| ran.cost.cpu);
    let [small, large] = measure::medians(rounds, || Ok([cpu(few)?, cpu(few * 10)?]))?;
    let (work, ours, other) =
        (format!("CPU for {} {what}", few * 10), format!("{large:.2} s"), format!("{few}: {small:.3} s"));
    Ok(vec![Row { work, ours, other, figure: large / small, target: 12.0 }])
}
