//! What the harness costs as an engine.

use std::{fs, process::Command, time::Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::{
    Row,
    measure::{self, Cost},
    provider::{self, CONFIG_MAP, Provider},
};

const MAPS: usize = 1_000;

fn config_map(index: &str) -> Value {
    let properties = json!({ "metadata": { "name": format!("map-{index}") }, "data": { "key": index } });
    json!({ "type": CONFIG_MAP, "properties": properties })
}

pub fn beside_the_cli(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let mut maps = config_map("n${index}");
    maps["count"] = MAPS.into();
    let scenario = provider::scenario(json!({ "maps": maps }), json!(["preview", "up"]));
    let [cpu, wall, cli_cpu, cli_wall] = measure::medians(rounds, || {
        let (ours, theirs) = (measure::ours(&scenario, &[])?.cost, cli()?);
        Ok([ours.cpu, ours.wall, theirs.cpu, theirs.wall])
    })?;
    let row = |measure: &str, ours: f64, who: &str, other: f64, target| Row {
        work: format!("{measure} of preview and up, 1,000 ConfigMaps"),
        ours: format!("{ours:.2} s"),
        other: format!("{who}: {other:.2} s"),
        figure: ours / other,
        target,
    };
    Ok(vec![
        row("CPU", cpu, "the CLI and its language host", cli_cpu, 1.0 / 20.0),
        row("Wall time", wall, "the CLI", cli_wall, 1.0 / 3.0),
    ])
}

/// The CLI attaches to a provider that is our child, which keeps the provider's CPU time out of the CLI's.
fn cli() -> anyhow::Result<Cost> {
    let folder = tempfile::tempdir()?;
    let (home, rendered) = (folder.path(), folder.path().join("rendered"));
    let resources: Value = (0..MAPS).map(|index| (format!("maps-{index}"), config_map(&format!("n{index}")))).collect();
    let config = json!({ "kubernetes:renderYamlToDirectory": { "value": rendered } });
    let project = json!({ "name": "peers", "runtime": "yaml", "config": config, "resources": resources });
    fs::write(home.join("Pulumi.yaml"), format!("{project:#}"))?;
    let pulumi = |arguments: &[&str]| {
        let mut pulumi = Command::new("pulumi");
        pulumi.args(arguments).arg("--non-interactive").current_dir(home).env_clear();
        pulumi.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", home).env("USER", "peers");
        pulumi.env("PULUMI_BACKEND_URL", format!("file://{}", home.display())).env("PULUMI_CONFIG_PASSPHRASE", "");
        let switches =
            ["SKIP_UPDATE_CHECK", "DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "EXPERIMENTAL", "SKIP_CHECKPOINTS"];
        pulumi.envs(switches.map(|switch| (format!("PULUMI_{switch}"), "true")));
        pulumi
    };
    measure::command(&mut pulumi(&["stack", "init", "stress"]))?;
    let (began, mut cpu) = (Instant::now(), 0.0);
    for arguments in [&["preview"][..], &["up", "--yes", "--skip-preview"]] {
        let provider = Provider::start()?;
        let attached = format!("kubernetes:{}", provider.port);
        cpu += measure::command(pulumi(arguments).args(["--parallel", "8"]).env("PULUMI_DEBUG_PROVIDERS", attached))?
            .0
            .cpu;
    }
    let wall = began.elapsed().as_secs_f64();
    ensure!(fs::read_dir(rendered.join("1-manifest"))?.count() == MAPS, "the CLI did not render every ConfigMap");
    Ok(Cost { cpu, wall })
}

pub fn scale(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let run = |count: u64| {
        let items = json!({ "type": "echo:index:Item", "count": count, "properties": { "value": "item-${index}" } });
        let (providers, limits) = (json!({ "echo": { "builtin": "echo" } }), json!({ "deadline": "1h" }));
        measure::ours(
            &json!({ "version": 1, "providers": providers, "resources": { "items": items }, "limits": limits }),
            &[],
        )
    };
    let [few, many, peak] = measure::medians(rounds, || {
        let (few, many) = (run(10_000)?, run(100_000)?);
        Ok([few.cost.cpu, many.cost.cpu, many.peak_bytes / 1e6])
    })?;
    let row = |measure: &str, ours, other, figure, target| Row {
        work: format!("{measure} for 100,000 resources on `echo`"),
        ours,
        other,
        figure,
        target,
    };
    Ok(vec![
        row("CPU", format!("{many:.1} s"), format!("10,000: {few:.2} s"), many / few, 12.0),
        row("Peak memory", format!("{peak:.0} MB"), "400 MB".into(), peak / 400.0, 1.0),
    ])
}

/// A load with a single call leaves the provider idle, and tells the harness's CPU time meanwhile.
pub fn idle(rounds: usize) -> anyhow::Result<Vec<Row>> {
    let load = json!([{ "load": { "method": "GetPluginInfo", "rate": 0.1, "duration": "10s" } }]);
    let scenario = provider::scenario(json!({ "map": config_map("a") }), load);
    let [share] = measure::medians(rounds, || {
        let stage = measure::ours(&scenario, &[])?.run["loads"][0]["stages"][0].take();
        let figure = |key: &str| stage[key].as_f64().context("the result lacks the load's figures");
        Ok([figure("harness_cpu_seconds")? / figure("seconds")?])
    })?;
    let (work, ours) = ("CPU to sample an idle provider".into(), format!("{:.2}% of a core", share * 100.0));
    Ok(vec![Row { work, ours, other: "a core".into(), figure: share, target: 0.01 }])
}
