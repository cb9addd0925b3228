//! What `--profile` costs the processes that it samples.

use serde_json::{Value, json};

use crate::{Row, measure};

const PYTHON: &str = r#"
import json
def encode(n): return json.dumps({"items": [str(i) for i in range(n % 200)]})
sum(len(encode(n)) for n in range(100_000))
"#;

fn provider(package: &str) -> Value {
    json!({
        "version": 1,
        "parallel": 1,
        "providers": {package: {"env": {"MEMORY_FAULT": "work"}}},
        "resources": {"items": {"type": format!("{package}:index:Item"), "count": 40}},
        "steps": ["up"],
    })
}

pub fn cost(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("__main__.py"), PYTHON)?;
    let program = json!({"runtime": "python", "dir": folder.path(), "packages": ["pulumi==3.229.0"]});
    let python = json!({"version": 1, "program": program, "steps": ["up"], "limits": {"spin": "5m"}});
    let targets = [
        ("a Go provider", "gomemory", provider("gomemory")),
        ("a Node provider", "memory", provider("memory")),
        ("a Python program", "program", python),
    ];
    let row = |(what, name, scenario): (&str, &str, Value)| {
        let cpu = |flags: &[&str]| measure::run(&measure::own_binary()?, &scenario, &[], flags)?.cpu_of(name);
        let [profiled, alone, figure] = measure::paired(rounds, || cpu(&["--profile"]), || cpu(&[]))?;
        Ok(Row {
            work: format!("CPU of {what} with `--profile`"),
            ours: format!("{profiled:.2} s"),
            other: format!("without: {alone:.2} s"),
            figure,
            target: 1.03,
        })
    };
    targets.into_iter().map(row).collect()
}
