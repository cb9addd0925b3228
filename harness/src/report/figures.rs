//! A run's tables: its steps, its calls by method, and its processes.

use model::{
    Method, Role,
    result::{HotFunction, MethodResult, ProcessResult, RunResult, StepResult},
    text::{clipped, one_line, printable},
    units,
};

use super::table::Table;

const SLOW_MS: f64 = 1000.0;
const LIFE_CYCLE: [Method; 9] = [
    Method::GetSchema,
    Method::Configure,
    Method::RegisterResource,
    Method::Check,
    Method::Diff,
    Method::Create,
    Method::Read,
    Method::Update,
    Method::Delete,
];
const HOTTEST_SHOWN: usize = 5;
/// A function that took less is not why anything was slow, whatever its share of an idle process.
const LEAST_HOT_SECONDS: f64 = 0.05;
/// A log that was appended to for months has thousands of steps. The table has this many from each end.
const STEPS_AT_AN_END: usize = 20;

/// "6 create, 2 same".
pub fn changes(changes: &std::collections::BTreeMap<String, u64>) -> String {
    changes.iter().map(|(change, count)| format!("{} {change}", units::grouped(*count))).collect::<Vec<_>>().join(", ")
}

/// For a terminal.
pub fn blocks(run: &RunResult) -> Vec<Vec<String>> {
    let mut blocks: Vec<_> = tables(run).iter().map(Table::lines).collect();
    blocks.last_mut().expect("processes come last").extend(facts(&run.processes));
    blocks
}

/// The same in every format. The processes come last.
pub fn tables(run: &RunResult) -> Vec<Table> {
    vec![steps(&run.steps), methods(run), processes(&run.processes)]
}

pub(super) fn milliseconds(span: f64) -> String {
    units::time((span * 1e3) as u64)
}

fn steps(steps: &[StepResult]) -> Table {
    let row = |step: &StepResult| {
        let outcome = [changes(&step.changes), if step.failed { "stopped".into() } else { String::new() }];
        let outcome: Vec<_> = outcome.into_iter().filter(|part| !part.is_empty()).collect();
        vec![
            printable(&step.name),
            outcome.join(", then "),
            if step.seconds > 0.0 { milliseconds(step.seconds * 1e3) } else { "-".into() },
        ]
    };
    let rows: Vec<_> = match steps.len().checked_sub(2 * STEPS_AT_AN_END).filter(|hidden| *hidden > 1) {
        None => steps.iter().map(row).collect(),
        Some(hidden) => {
            let (first, rest) = steps.split_at(STEPS_AT_AN_END);
            let (middle, last) = rest.split_at(hidden);
            let stopped = units::grouped(middle.iter().filter(|step| step.failed).count() as u64);
            let gap = format!("{} more in result.json, of which {stopped} stopped", units::grouped(hidden as u64));
            first.iter().map(row).chain([vec!["…".into(), gap, String::new()]]).chain(last.iter().map(row)).collect()
        }
    };
    Table::new(&["step", "outcome", "time"], rows.into_iter(), 2)
}

/// A call that only sets a process up or shuts it down gets a row if it failed or was slow.
fn methods(run: &RunResult) -> Table {
    let is_shown = |(name, method): &(&String, &MethodResult)| {
        !(Method::named(name).is_setup_or_shutdown() || name.starts_with("LanguageRuntime/"))
            || method.errors > 0
            || method.latency_ms.max > SLOW_MS
    };
    let mut shown: Vec<_> = run.methods.iter().filter(is_shown).collect();
    shown
        .sort_by_key(|(name, _)| LIFE_CYCLE.iter().position(|known| known.name() == *name).unwrap_or(LIFE_CYCLE.len()));
    let row = |(name, method): &(&String, &MethodResult)| {
        let latency = method.latency_ms;
        let mut row = vec![printable(name), units::grouped(method.calls), units::grouped(method.errors)];
        row.extend([method.request_bytes.max, method.response_bytes.max].map(units::bytes));
        row.push(match method.max_depth.max(method.max_response_depth) {
            0 => "-".into(),
            depth => units::counted(depth.into(), "level"),
        });
        row.extend(
            [latency.p50, latency.p99, latency.max]
                .map(|span| if latency.is_measured() { milliseconds(span) } else { "-".into() }),
        );
        row
    };
    let header =
        ["method", "calls", "errors", "max request", "max response", "max nesting", "p50 time", "p99 time", "slowest"];
    Table::new(&header, shown.iter().map(row), 1)
}

fn processes(processes: &[ProcessResult]) -> Table {
    let row = |process: &ProcessResult| {
        let unmeasured = || "not measured".to_owned();
        let count = |count: Option<u32>| count.map_or("-".into(), |count| count.to_string());
        let version = process.facts.get("version").map(|version| format!(" {version}")).unwrap_or_default();
        vec![
            printable(&format!("{}{version}", process.name)),
            process.role.to_string(),
            process.cpu_seconds.map_or_else(unmeasured, |seconds| milliseconds(seconds * 1e3)),
            process.peak_rss_bytes.map_or_else(unmeasured, units::bytes),
            count(process.peak_threads),
            count(process.peak_descriptors),
        ]
    };
    let header = ["process", "role", "CPU time", "peak memory", "peak threads", "peak open files"];
    let is_harness_alone = processes.iter().all(|process| process.role == Role::Harness);
    Table::new(&header, processes.iter().filter(|_| !is_harness_alone).map(row), 2)
}

/// With `--profile`, the functions that took most of each process's CPU time.
pub fn hottest(processes: &[ProcessResult]) -> Table {
    let matters = |function: &&HotFunction| function.share >= 0.02 && function.cpu_seconds >= LEAST_HOT_SECONDS;
    let rows = processes.iter().flat_map(|process| {
        process.hottest.iter().take(HOTTEST_SHOWN).filter(matters).map(|function| {
            let (name, share) = (clipped(&function.name(), 120), format!("{:.0}%", function.share * 100.0));
            vec![one_line(&process.name), one_line(&name), milliseconds(function.cpu_seconds * 1e3), share]
        })
    });
    Table::new(&["process", "hottest functions", "CPU time", "share of its CPU"], rows, 2)
}

fn facts(processes: &[ProcessResult]) -> Vec<String> {
    let mut lines = Vec::new();
    for process in processes {
        let facts: Vec<_> = process
            .facts
            .iter()
            .filter(|(name, _)| *name != "version")
            .map(|(name, fact)| format!("{name} {fact}"))
            .collect();
        lines.extend((!facts.is_empty()).then(|| printable(&format!("  {}: {}", process.name, facts.join(", ")))));
    }
    lines
}
