//! Runs a contender, and tells what it cost.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, ensure};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde_json::Value;

/// In seconds.
#[derive(Clone, Copy)]
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
}

fn children_cpu() -> anyhow::Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// The cost of a command with the children that it waits for, and its output.
pub fn command(command: &mut Command) -> anyhow::Result<(Cost, Vec<u8>)> {
    let (name, before, began) = (command.get_program().display().to_string(), children_cpu()?, Instant::now());
    let output = command.output().with_context(|| format!("cannot run {name}: `make tools` builds it"))?;
    let cost = Cost { cpu: children_cpu()? - before, wall: began.elapsed().as_secs_f64() };
    let said = [output.stdout.as_slice(), &output.stderr].concat();
    ensure!(output.status.success(), "{name} failed:\n{}", String::from_utf8_lossy(&said));
    Ok((cost, output.stdout))
}

/// One command of the harness.
pub struct Ours {
    /// Without its providers, and up to the end of its first run.
    pub cost: Cost,
    pub peak_bytes: f64,
    /// From start to exit, with every process that it started.
    pub whole: Cost,
    /// The first run's result.
    pub run: Value,
}

impl Ours {
    /// The CPU time of a provider or the program, in seconds.
    pub fn cpu_of(&self, name: &str) -> anyhow::Result<f64> {
        let process = self.run["processes"].as_array().into_iter().flatten().find(|process| process["name"] == name);
        process.and_then(|one| one["cpu_seconds"].as_f64()).with_context(|| format!("the result lacks {name}'s cost"))
    }
}

/// The release binary that was built beside the benchmarks.
pub fn own_binary() -> anyhow::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("pulumi-stress"))
}

/// `files` are put beside the scenario.
pub fn ours(scenario: &Value, files: &[(&str, &Value)]) -> anyhow::Result<Ours> {
    run(&own_binary()?, scenario, files, &[])
}

/// `binary run SCENARIO FLAGS...`.
pub fn run(binary: &Path, scenario: &Value, files: &[(&str, &Value)], flags: &[&str]) -> anyhow::Result<Ours> {
    let folder = tempfile::tempdir()?;
    for (name, contents) in files.iter().chain([&("bench.json", scenario)]) {
        fs::write(folder.path().join(name), contents.to_string())?;
    }
    let mut harness = Command::new(binary);
    let (whole, _) = command(harness.args(["run", "bench.json", "--out", "out"]).args(flags).current_dir(&folder))?;
    let run = serde_json::from_slice::<Value>(&fs::read(folder.path().join("out/result.json"))?)?["runs"][0].take();
    let own = run["processes"].as_array().into_iter().flatten().find(|process| process["role"] == "harness");
    let figure = |key: &str| own.and_then(|own| own[key].as_f64()).context("the result lacks the harness's own cost");
    let cost = Cost { cpu: figure("cpu_seconds")?, wall: whole.wall };
    Ok(Ours { cost, peak_bytes: figure("peak_rss_bytes")?, whole, run })
}

/// The most memory that any one process has held, of all that this benchmark has run so far.
pub fn highest_peak_bytes() -> anyhow::Result<f64> {
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok((getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() * unit) as f64)
}

/// The medians of two costs that differ by a few percent, and of their ratio. That takes more rounds than a factor does.
pub fn paired(
    rounds: usize,
    with: impl Fn() -> anyhow::Result<f64>,
    without: impl Fn() -> anyhow::Result<f64>,
) -> anyhow::Result<[f64; 3]> {
    medians(rounds * 3, || {
        let (with, without) = (with()?, without()?);
        Ok([with, without, with / without])
    })
}

/// The median of each figure over some rounds.
pub fn medians<const N: usize>(
    rounds: usize,
    round: impl FnMut() -> anyhow::Result<[f64; N]>,
) -> anyhow::Result<[f64; N]> {
    let mut all = std::iter::repeat_with(round).take(rounds).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|figure| {
        all.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        (all[(rounds - 1) / 2][figure] + all[rounds / 2][figure]) / 2.0
    }))
}
