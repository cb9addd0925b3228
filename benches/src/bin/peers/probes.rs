//! What the probes cost the programs that they are in.

use serde_json::json;

use crate::{Row, measure};

const RESOURCES: usize = 500;

/// Each resource takes an earlier one's output through an `apply`, and another input through a template.
const NODE: &str = r#"
const pulumi = require("@pulumi/pulumi");
const things = [];
for (let n = 0; n < Number(process.env.RESOURCES); n++) {
    const value = n ? things[n >> 1].value.apply((text) => text) : "first";
    things.push(new pulumi.CustomResource("test:index:Thing", `thing-${n}`, { value, label: pulumi.interpolate`of ${value}` }));
}
"#;

const PYTHON: &str = r#"
import os, pulumi
things = []
for n in range(int(os.environ["RESOURCES"])):
    value = things[n // 2].value.apply(lambda text: text) if n else "first"
    inputs = {"value": value, "label": pulumi.Output.concat("of ", value)}
    things.append(pulumi.CustomResource("test:index:Thing", f"thing-{n}", inputs))
"#;

pub fn cost(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let programs = [
        ("Node", "nodejs", "index.js", NODE, "@pulumi/pulumi@3.259.0", 1.05),
        ("Python", "python", "__main__.py", PYTHON, "pulumi==3.229.0", 1.30),
    ];
    let row = |(name, runtime, file, source, sdk, target)| {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(file), source)?;
        let cpu = |is_probed: bool| {
            let mut env = json!({"RESOURCES": RESOURCES.to_string()});
            if !is_probed {
                env["PULUMI_STRESS_PROBE"] = "".into();
            }
            let program = json!({"runtime": runtime, "dir": folder.path(), "packages": [sdk], "env": env});
            let (providers, limits) = (json!({"test": {"builtin": "echo"}}), json!({"spin": "5m"}));
            let scenario =
                json!({"version": 1, "program": program, "providers": providers, "steps": ["up"], "limits": limits});
            measure::ours(&scenario, &[])?.cpu_of("program")
        };
        let [probed, alone, figure] = measure::paired(rounds, || cpu(true), || cpu(false))?;
        Ok(Row {
            work: format!("CPU of a {name} program of {RESOURCES} resources"),
            ours: format!("{probed:.2} s"),
            other: format!("without the probe: {alone:.2} s"),
            figure,
            target,
        })
    };
    programs.into_iter().map(row).collect()
}
