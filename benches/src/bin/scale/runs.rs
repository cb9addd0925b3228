//! Many runs in one command.

use pulumi_stress_benches::{measure, table::Row};
use serde_json::json;

/// Storing the results is part of no run, so this takes the CPU time of the whole command, with its providers.
pub fn repeats(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let scenario = json!({
        "version": 1,
        "providers": {"test": {"builtin": "echo"}},
        "resources": {"item": {"type": "test:index:Item"}},
        "steps": ["up"],
    });
    let binary = measure::own_binary()?;
    let cpu = |count: &str| measure::run(&binary, &scenario, &[], &["--repeat", count]).map(|ran| ran.whole.cpu);
    let [few, many] = measure::medians(rounds, || Ok([cpu("100")?, cpu("1000")?]))?;
    let work = "All processes' CPU for `--repeat 1000` of one resource".into();
    Ok(vec![Row {
        work,
        ours: format!("{many:.2} s"),
        other: format!("100: {few:.2} s"),
        figure: many / few,
        target: 12.0,
    }])
}
