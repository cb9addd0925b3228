//! Reads 10,000 goroutines from a stripped Go program, and prints the table of docs/performance.md. It needs Go.
//!
//! One more goroutine does nothing but read the clock, and reports the longest gap that it saw.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use host::{
    process::Tree,
    stack_source::{Effect, StackReader, Threads},
};
use nix::sys::signal::Signal;

const GOROUTINES: usize = 10_000;
const ROUNDS: usize = 21;
const LONGEST_READ: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_millis(20);

fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (program, repository) = (folder.path().join("goroutines"), Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let mut build = Command::new("go");
    build.args(["build", "-ldflags=-s -w", "-o"]).arg(&program).env("CGO_ENABLED", "0");
    build.arg(repository.join("harness/tests/real/fixtures/goroutines/main.go"));
    ensure!(build.status().context("cannot run go")?.success(), "the Go program did not build");

    let mut command = Command::new(program);
    command.args([&GOROUTINES.to_string(), "gaps"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let (mut input, output) = (child.stdin.take().context("no stdin")?, child.stdout.take().context("no stdout")?);
    let mut lines = BufReader::new(output).lines();
    lines.next();
    let mut longest_gap = || -> anyhow::Result<Duration> {
        input.write_all(b"\n")?;
        Ok(Duration::from_nanos(lines.next().context("the Go program has ended")??.parse()?))
    };
    let member = Tree::single(child.id() as i32).context("the Go program has ended")?.members().remove(0);

    let (mut reads, mut holds, mut quiet_gaps) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        longest_gap()?;
        let began = Instant::now();
        let dump =
            StackReader::new(&member, None, Effect::None).read(Threads::All).map_err(|why| anyhow!("{why:?}"))?;
        let took = began.elapsed();
        holds.push(longest_gap()?);
        ensure!(dump.groups[0].count == GOROUTINES && dump.running()[0].is_running, "goroutines were missed");
        reads.push(took);
        sleep(took);
        quiet_gaps.push(longest_gap()?);
    }
    let began = Instant::now();
    member.signal(Signal::SIGQUIT);
    child.stderr.take().context("no stderr")?.read_to_end(&mut Vec::new())?;
    let printing = began.elapsed();
    child.wait()?;

    println!("| Of {ROUNDS} rounds | Median | Longest | Target for the median |\n|---|---|---|---|");
    let row = |title: &str, mut times: Vec<Duration>, target: Option<Duration>| {
        times.sort();
        let (median, shown) = (times[ROUNDS / 2], target.map(|target| format!("{target:?}")).unwrap_or_default());
        println!("| {title} | {median:.1?} | {:.1?} | {shown} |", times[ROUNDS - 1]);
        target.is_none_or(|target| median < target)
    };
    let are_met = [
        row("Opening the process and reading every stack", reads, Some(LONGEST_READ)),
        row("Its longest pause meanwhile", holds, Some(LONGEST_HOLD)),
        row("Its longest pause in the same time, when it is not read", quiet_gaps, None),
    ];
    println!("\nSIGQUIT's dump took {printing:.1?}.");
    ensure!(are_met == [true; 3], "a target was missed");
    Ok(())
}
