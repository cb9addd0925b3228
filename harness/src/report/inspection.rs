//! What `inspect` saw, in the terminal: a summary whose only table is the tree of processes.

use std::path::Path;

use model::{
    Job, Verdict,
    result::RunResult,
    text::{clipped, one_line},
    timeline::{History, Inspected, ProcessRecord},
    units,
};

use super::{
    summary::{self, Shown, Summary},
    table::Table,
};

const MOST_ROWS: usize = 40;
const DEEPEST_INDENT: usize = 8;

/// `results` is the folder that the run was saved in.
pub fn render(run: &RunResult, history: &History, results: &Path) -> String {
    Summary { headline: verdict(run), tables: vec![tree(history)], ..Summary::of(run, results) }.to_string()
}

fn tree(history: &History) -> Vec<String> {
    let all = history.inspection.as_ref().map_or(&[][..], |inspection| &inspection.processes);
    let is_root = |process: &&Inspected| all.iter().all(|other| other.pid != process.parent);
    let (mut pending, mut rows): (Vec<_>, _) =
        (all.iter().rev().filter(is_root).map(|it| (it, 0)).collect(), Vec::new());
    while let Some((process, depth)) = pending.pop() {
        rows.extend(history.processes.get(&process.process).map(|record| row(process, record, depth)));
        pending.extend(all.iter().rev().filter(|it| it.parent == process.pid).map(|child| (child, depth + 1)));
    }
    let hidden = rows.len().saturating_sub(MOST_ROWS);
    let header = ["process", "role", "version", "state", "pid", "CPU now", "CPU time", "memory"];
    let mut lines = Table::new(&header, rows.into_iter().take(MOST_ROWS), 4).lines();
    lines.extend((hidden > 0).then(|| format!("  and {hidden} more, in result.json")));
    lines
}

fn row(process: &Inspected, record: &ProcessRecord, depth: usize) -> Vec<String> {
    let role = match process.job {
        _ if process.principal != process.process => "-",
        Job::Cli => "CLI",
        Job::LanguageHost => "language host",
        Job::Program => "program",
        Job::Provider => "provider",
        Job::Analyzer => "policy pack",
        Job::Other => "-",
    };
    let version = match ["version", "runtime"].map(|name| record.facts.get(name)) {
        [Some(own), Some(runtime)] => format!("{} ({runtime})", clipped(own, 20)),
        [own, runtime] => own.or(runtime).map_or("-".into(), String::clone),
    };
    let last = record.recent.back().map(|(_, sample)| sample);
    let state = match (&process.serving[..], &process.awaiting[..]) {
        _ if process.has_ended => "ended".into(),
        _ if !process.has_lasted => "started".into(),
        _ if last.is_some_and(|sample| sample.stopped) => "stopped".into(),
        (_, [_, ..]) => format!("awaits {}", process.awaiting.join(", ")),
        ([_, ..], _) => format!("in {}", process.serving.join(", ")),
        _ if checks::inspection::is_busy(record) => "busy".into(),
        _ if process.have_calls_changed || process.bytes_moved > Some(0) => "active".into(),
        _ => "waiting".into(),
    };
    let unknown = || "-".to_owned();
    vec![
        format!("{}{}", "  ".repeat(depth.min(DEEPEST_INDENT)), one_line(&clipped(&record.name, 40))),
        role.into(),
        one_line(&version),
        one_line(&clipped(&state, 30)),
        process.pid.to_string(),
        checks::inspection::cores(record).map_or_else(unknown, |cores| format!("{:.0}%", cores * 100.0)),
        record.cpu_us().map_or_else(unknown, units::time),
        last.map_or_else(unknown, |sample| units::bytes(sample.rss_bytes)),
    ]
}

fn verdict(run: &RunResult) -> String {
    let (word, kinds) = (Shown::of(run).styled(), summary::kinds(run));
    let found = match run.verdict {
        Verdict::Inconclusive => String::new(),
        _ if kinds.is_empty() => ": no process spins or is blocked".into(),
        _ => format!(": {}", kinds.join(", ")),
    };
    format!("{} {}{found}", word, one_line(&run.scenario))
}
