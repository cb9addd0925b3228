//! A run in the terminal: its tables, then its findings, then its verdict.

use std::path::Path;

use console::{StyledObject, style};
use model::{
    Finding, Method, Role, Severity, Verdict,
    result::{MethodResult, ProcessResult, RunResult, StepResult},
    text::{clipped, one_line, plain, printable},
    units,
};
use scenario::Variables;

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
const LISTED_FINDINGS: usize = 25;
const HOTTEST_SHOWN: usize = 5;
const LISTED_LEFTOVERS: usize = 10;
/// A log that was appended to for months has thousands of steps. The table has this many from each end.
const STEPS_AT_AN_END: usize = 20;
const LONGEST_LINE: usize = 400;
const MOST_LINES: usize = 60;

/// "cert-manager (maps=1000, seed 1)".
pub fn title(run: &RunResult) -> String {
    let parts: Vec<_> = settings(&run.variables).chain([format!("seed {}", run.seed)]).collect();
    one_line(&format!("{} ({})", run.scenario, parts.join(", ")))
}

/// "cert-manager (maps=1000)".
pub fn cell_title(scenario: &str, variables: &Variables) -> String {
    let parts = Vec::from_iter(settings(variables)).join(", ");
    one_line(&if parts.is_empty() { scenario.to_owned() } else { format!("{scenario} ({parts})") })
}

fn settings(variables: &Variables) -> impl Iterator<Item = String> {
    variables.iter().map(|(name, value)| format!("{name}={}", clipped(&plain(value), 40)))
}

/// "6 create, 2 same".
pub fn changes(changes: &std::collections::BTreeMap<String, u64>) -> String {
    changes.iter().map(|(change, count)| format!("{} {change}", units::grouped(*count))).collect::<Vec<_>>().join(", ")
}

/// All about one run. `results` is the folder that it was saved in.
pub fn render(run: &RunResult, results: &Path) -> String {
    ending_with(run, results, verdict(run))
}

/// The same, with another last line.
pub fn ending_with(run: &RunResult, results: &Path, last: String) -> String {
    let mut blocks: Vec<_> = tables(run).iter().map(Table::lines).collect();
    blocks.last_mut().expect("processes come last").extend(facts(&run.processes));
    blocks.extend(run.loads.iter().map(super::load::lines));
    blocks.push(hottest(&run.processes).lines());
    blocks.push(super::time::lines(run));
    let folder = results.join(run.folder.as_deref().unwrap_or_default());
    blocks.extend(
        run.findings
            .iter()
            .enumerate()
            .filter(|(at, found)| *at < LISTED_FINDINGS || found.expected)
            .map(|(_, found)| finding(found, &folder)),
    );
    let unlisted = run.findings.iter().skip(LISTED_FINDINGS).filter(|found| !found.expected).count() as u64;
    blocks.extend(
        (unlisted > 0).then(|| vec![format!("  … and {} in result.json", units::counted(unlisted, "more finding"))]),
    );
    blocks.push(remarks(run));
    blocks.push(vec![last]);
    let blocks: Vec<_> = blocks.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n").collect();
    blocks.join("\n")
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
    Table::new(&["step", "resources", "time"], rows.into_iter(), 2)
}

/// Housekeeping gets a row only if it failed or was slow.
fn methods(run: &RunResult) -> Table {
    let is_shown = |(name, method): &(&String, &MethodResult)| {
        !(Method::named(name).is_housekeeping() || name.starts_with("LanguageRuntime/"))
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
        row.push(format!("{}/{}", method.max_depth, method.max_response_depth));
        row.extend(
            [latency.p50, latency.p99, latency.max]
                .map(|span| if latency.is_measured() { milliseconds(span) } else { "-".into() }),
        );
        row
    };
    let header = ["method", "calls", "errors", "max request", "max response", "depth", "p50", "p99", "slowest"];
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
    let header = ["process", "role", "CPU", "peak memory", "threads", "descriptors"];
    let is_harness_alone = processes.iter().all(|process| process.role == Role::Harness);
    Table::new(&header, processes.iter().filter(|_| !is_harness_alone).map(row), 2)
}

/// With `--profile`, the functions that took most of each process's CPU time.
pub fn hottest(processes: &[ProcessResult]) -> Table {
    let rows = processes.iter().flat_map(|process| {
        process.hottest.iter().take(HOTTEST_SHOWN).filter(|function| function.share >= 0.02).map(|function| {
            let (name, share) = (clipped(&function.name(), 120), format!("{:.0}%", function.share * 100.0));
            vec![one_line(&process.name), one_line(&name), milliseconds(function.cpu_seconds * 1e3), share]
        })
    });
    Table::new(&["process", "hottest functions", "CPU", "share"], rows, 2)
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

/// "spin (expected)".
pub fn label(finding: &Finding) -> String {
    match (finding.expected, finding.severity) {
        (true, _) => format!("{} (expected)", finding.kind),
        (false, Severity::Warning) => format!("{} (warning)", finding.kind),
        (false, Severity::Error) => finding.kind.to_string(),
    }
}

/// The first line of the message.
pub fn headline(finding: &Finding) -> String {
    one_line(&clipped(finding.message.lines().next().unwrap_or_default(), LONGEST_LINE))
}

/// A run's findings and remarks without colour, and with paths from the results folder.
pub fn plain_findings(run: &RunResult) -> String {
    let folder = Path::new(run.folder.as_deref().unwrap_or_default());
    let lines = run.findings.iter().flat_map(|found| finding(found, folder)).chain(remarks(run));
    Vec::from_iter(lines.map(|line| printable(line.strip_prefix("  ").unwrap_or(&line)))).join("\n")
}

/// `folder` is the run's.
pub fn finding(finding: &Finding, folder: &Path) -> Vec<String> {
    let label = match (finding.expected, finding.severity) {
        (true, _) => style(label(finding)).green(),
        (false, Severity::Warning) => style(label(finding)).yellow(),
        (false, Severity::Error) => style(label(finding)).red(),
    };
    let mut message = finding.message.lines().skip(1).map(|line| clipped(line, LONGEST_LINE));
    let mut details = Vec::new();
    details
        .extend(finding.urn.iter().filter(|urn| !finding.message.contains(*urn)).map(|urn| format!("resource: {urn}")));
    details.extend(finding.path.iter().map(|path| format!("property: {}", clipped(path, LONGEST_LINE))));
    details.extend(finding.rule.map(|rule| format!("rule: {rule}")));
    details.extend(finding.waived.iter().map(|reason| format!("waived: {}", clipped(reason, LONGEST_LINE))));
    details.extend(message.by_ref().take(MOST_LINES));
    details.extend(message.next().map(|_| "… the rest is in result.json".into()));
    details.extend(finding.evidence.iter().map(|file| format!("evidence: {}", folder.join(file).display())));
    let mut lines = vec![format!("  {}: {}", label.bold(), headline(finding))];
    lines.extend(details.iter().map(|line| format!("    {}", printable(line))));
    lines
}

pub fn remarks(run: &RunResult) -> Vec<String> {
    let mut lines: Vec<_> = run.missing.iter().map(|missing| format!("expected, but not found: {missing}")).collect();
    lines.extend(run.notes.iter().map(|note| format!("note: {note}")));
    if !run.types.is_empty() {
        use model::result::TypeStatus::*;
        let count = |status| units::grouped(run.types.values().filter(|found| **found == status).count() as u64);
        lines.push(format!("types: {} tested, {} refused, {} skipped", count(Tested), count(Refused), count(Skipped)));
    }
    if !run.left_behind.is_empty() {
        lines.push(format!("left behind: {}", units::counted(run.left_behind.len() as u64, "resource")));
        lines.extend(run.left_behind.iter().take(LISTED_LEFTOVERS).map(|left| match &left.id {
            Some(id) => format!("  {} (ID {id})", left.urn),
            None => format!("  {} (may exist: its Create gave no ID)", left.urn),
        }));
        lines.extend((run.left_behind.len() > LISTED_LEFTOVERS).then(|| "  … the rest are in result.json".into()));
    }
    lines.extend(run.reason.clone());
    lines.iter().flat_map(|text| text.lines()).map(|line| format!("  {}", printable(line))).collect()
}

/// Of a run's findings: "spin as expected", "orphan", "error (warning)".
pub fn kinds(run: &RunResult) -> Vec<String> {
    let kind = |found: &Finding| if found.expected { format!("{} as expected", found.kind) } else { label(found) };
    let mut kinds: Vec<_> = run.findings.iter().map(kind).collect();
    kinds.dedup();
    kinds
}

/// A step's resources are counted when it ends, which in a killed run it may not have.
pub(super) fn resources(run: &RunResult) -> String {
    if run.unfinished && run.resources == 0 { "cut short".into() } else { units::counted(run.resources, "resource") }
}

pub(super) fn verdict_word(verdict: Verdict) -> StyledObject<&'static str> {
    let word = match verdict {
        Verdict::Pass => style("PASS").green(),
        Verdict::Fail => style("FAIL").red(),
        Verdict::Inconclusive => style("INCONCLUSIVE").yellow(),
    };
    word.bold()
}

/// One line.
pub fn verdict(run: &RunResult) -> String {
    let word = verdict_word(run.verdict);
    let kinds = kinds(run);
    let found = if kinds.is_empty() { "no findings".into() } else { kinds.join(", ") };
    let emulated = if run.emulated { format!(", {} emulated", run.target) } else { String::new() };
    let (resources, time) = (resources(run), milliseconds(run.seconds * 1e3));
    let is_timed = run.methods.is_empty() || run.methods.values().any(|method| method.latency_ms.is_measured());
    let time = if is_timed { format!(" in {time}") } else { String::new() };
    format!("{} {}: {found}; {resources}{time}{emulated}", word, title(run))
}
