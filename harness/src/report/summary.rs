//! A run in the terminal: its verdict, then the findings with their lines of code, what to do next, and the tables.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use console::{StyledObject, style};
use indexmap::IndexSet;
use model::{
    Finding, Severity, Verdict,
    result::{RunResult, TypeStatus},
    text::{clipped, one_line, plain, printable},
    units,
};
use scenario::Variables;

use super::{figures, load, time};

const LISTED_FINDINGS: usize = 25;
const LISTED_LEFTOVERS: usize = 10;
const LONGEST_LINE: usize = 400;
const MOST_LINES: usize = 60;

/// Lines that are printed together, with an empty line after them.
pub type Block = Vec<String>;

/// The parts of a run's summary, in the order in which they are printed. A command may add to each.
#[derive(Default)]
pub struct Summary {
    /// The verdict, in one line.
    pub headline: String,
    pub findings: Vec<Block>,
    /// Notes, and where the time went.
    pub remarks: Vec<Block>,
    /// Sentences. A command to run is on a line of its own.
    pub next_steps: Vec<String>,
    pub tables: Vec<Block>,
}

impl Summary {
    /// `results` is the folder that the run was saved in.
    pub fn of(run: &RunResult, results: &Path) -> Self {
        let mut findings = vec![indented(unmet(run))];
        findings.extend(listed_findings(run, &folder_of(run, results)));
        // A log's notes of several lines are its lists of slow calls and large messages.
        let (lists, notes) = run.notes.iter().partition(|note| run.observed.is_some() && note.contains('\n'));
        let mut remarks = Vec::from_iter(run.loads.iter().map(load::lines));
        remarks.extend([time::lines(run), figures::hottest(&run.processes).lines(), indented(caveats(run, notes))]);
        let mut tables = figures::blocks(run);
        tables.push(indented(lists.into_iter().cloned().collect()));
        Self { headline: verdict(run), findings, remarks, next_steps: checks::next_steps(run), tables }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let next = next_steps(&self.next_steps);
        let blocks = self.findings.iter().chain(&self.remarks).chain([&next]).chain(&self.tables);
        writeln!(out, "{}", self.headline)?;
        blocks.filter(|lines| !lines.is_empty()).try_for_each(|lines| writeln!(out, "\n{}", lines.join("\n")))
    }
}

/// All about one run.
pub fn render(run: &RunResult, results: &Path) -> String {
    Summary::of(run, results).to_string()
}

/// Where the run's events and evidence are.
pub fn folder_of(run: &RunResult, results: &Path) -> PathBuf {
    results.join(run.folder.as_deref().unwrap_or_default())
}

/// A list under a heading, or no lines at all.
pub fn next_steps(steps: &[String]) -> Block {
    let items = steps.iter().map(|step| format!("- {}", printable(step).replace('\n', "\n  ")));
    steps.first().map(|_| style("Next steps").bold().to_string()).into_iter().chain(items).collect()
}

/// "cert-manager (maps=1000, seed 1)". What was only observed has no seed.
pub fn title(run: &RunResult) -> String {
    let seed = run.observed.is_none().then(|| format!("seed {}", run.seed));
    titled(&run.scenario, settings(&run.variables).chain(seed))
}

/// "cert-manager (maps=1000)".
pub fn cell_title(scenario: &str, variables: &Variables) -> String {
    titled(scenario, settings(variables))
}

fn titled(name: &str, parts: impl Iterator<Item = String>) -> String {
    let parts = Vec::from_iter(parts).join(", ");
    one_line(&if parts.is_empty() { name.to_owned() } else { format!("{name} ({parts})") })
}

fn settings(variables: &Variables) -> impl Iterator<Item = String> {
    variables.iter().map(|(name, value)| format!("{name}={}", clipped(&plain(value), 40)))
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

/// The line of code, unless the headline has it.
fn site(finding: &Finding) -> Option<String> {
    let site = one_line(&clipped(finding.site.as_ref()?, LONGEST_LINE));
    (!headline(finding).contains(&site)).then_some(site)
}

pub fn fails_the_run(finding: &Finding) -> bool {
    finding.severity == Severity::Error && !finding.expected
}

/// Why a run did not pass, or else what it reproduced, in one line.
pub fn cause(run: &RunResult) -> Option<String> {
    let first = |is_meant: fn(&Finding) -> bool| {
        let found = run.findings.iter().find(|found| is_meant(found))?;
        let site = site(found).map(|site| format!(", at {site}")).unwrap_or_default();
        Some(format!("{}: {}{site}", label(found), headline(found)))
    };
    let unmet = || Some(one_line(&clipped(unmet(run).first()?.lines().next()?, LONGEST_LINE)));
    first(fails_the_run).or_else(unmet).or_else(|| first(|found| found.expected))
}

/// A run's findings and remarks without colour, and with paths from the results folder.
pub fn plain_findings(run: &RunResult) -> String {
    let folder = folder_of(run, "".as_ref());
    let lines = run.findings.iter().flat_map(|found| finding(found, &folder)).chain(remarks(run));
    Vec::from_iter(lines.map(|line| printable(line.strip_prefix("  ").unwrap_or(&line)))).join("\n")
}

/// Those that fail the run come first. Expected ones are never left out.
fn listed_findings(run: &RunResult, folder: &Path) -> Vec<Block> {
    let mut all = Vec::from_iter(&run.findings);
    all.sort_by_key(|found| !fails_the_run(found));
    let listed = all.iter().enumerate().filter(|(at, found)| *at < LISTED_FINDINGS || found.expected);
    let mut blocks = Vec::from_iter(listed.map(|(_, found)| finding(found, folder)));
    if let unlisted @ 1.. = (all.len() - blocks.len()) as u64 {
        blocks.push(vec![format!("  … and {} in result.json", units::counted(unlisted, "more finding"))]);
    }
    blocks
}

/// `folder` is the run's.
pub fn finding(finding: &Finding, folder: &Path) -> Block {
    let label = match (finding.expected, finding.severity) {
        (true, _) => style(label(finding)).magenta(),
        (false, Severity::Warning) => style(label(finding)).yellow(),
        (false, Severity::Error) => style(label(finding)).red(),
    };
    let mut message = finding.message.lines().skip(1).map(|line| clipped(line, LONGEST_LINE));
    let mut details = Vec::from_iter(site(finding).map(|site| format!("at: {site}")));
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

/// All that a run has to say beside its findings.
pub fn remarks(run: &RunResult) -> Block {
    indented([unmet(run), caveats(run, run.notes.iter().collect())].concat())
}

fn indented(texts: Vec<String>) -> Block {
    texts.iter().flat_map(|text| text.lines()).map(|line| format!("  {}", printable(line))).collect()
}

/// What keeps a run from passing, other than a finding.
fn unmet(run: &RunResult) -> Vec<String> {
    run.missing.iter().map(|missing| format!("expected, but not found: {missing}")).chain(run.reason.clone()).collect()
}

/// What the verdict does not cover.
fn caveats(run: &RunResult, notes: Vec<&String>) -> Vec<String> {
    let mut lines = Vec::new();
    if !run.types.is_empty() {
        let count = |status| units::grouped(run.types.values().filter(|found| **found == status).count() as u64);
        let [tested, refused, skipped] = [TypeStatus::Tested, TypeStatus::Refused, TypeStatus::Skipped].map(count);
        lines.push(format!("types: {tested} tested, {refused} refused, {skipped} skipped"));
    }
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    if !run.left_behind.is_empty() {
        lines.push(format!("left behind: {}", units::counted(run.left_behind.len() as u64, "resource")));
        lines.extend(run.left_behind.iter().take(LISTED_LEFTOVERS).map(|left| match &left.id {
            Some(id) => format!("  {} (ID {id})", left.urn),
            None => format!("  {} (it may exist: its Create returned no ID)", left.urn),
        }));
        lines.extend((run.left_behind.len() > LISTED_LEFTOVERS).then(|| "  … the rest are in result.json".into()));
    }
    lines
}

/// Of a run's findings: "spin as expected", "orphan", "error (warning)".
pub fn kinds(run: &RunResult) -> Vec<String> {
    let kind = |found: &Finding| if found.expected { format!("{} as expected", found.kind) } else { label(found) };
    IndexSet::<String>::from_iter(run.findings.iter().map(kind)).into_iter().collect()
}

/// A step's resources are counted when it ends, which in a killed run it may not have.
pub(super) fn resources(run: &RunResult) -> String {
    if run.unfinished && run.resources == 0 { "cut short".into() } else { units::counted(run.resources, "resource") }
}

/// A verdict as it is shown, from best to worst. A run that passes by showing an expected fault is not healthy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shown {
    Pass,
    Reproduced,
    Inconclusive,
    Fail,
}

impl Shown {
    pub fn of(run: &RunResult) -> Self {
        let has_expected = run.findings.iter().any(|finding| finding.expected);
        if run.verdict == Verdict::Pass && has_expected { Self::Reproduced } else { run.verdict.into() }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Reproduced => "reproduced",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        }
    }

    /// For a terminal.
    pub fn styled(self) -> StyledObject<String> {
        let word = style(self.word().to_uppercase()).bold();
        match self {
            Self::Pass => word.green(),
            Self::Reproduced => word.magenta(),
            Self::Inconclusive => word.yellow(),
            Self::Fail => word.red(),
        }
    }
}

impl From<Verdict> for Shown {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Fail => Self::Fail,
        }
    }
}

/// "12 runs: 11 passed, 1 failed".
pub fn tally<'a>(runs: impl IntoIterator<Item = &'a RunResult>) -> String {
    let all = Vec::from_iter(runs.into_iter().map(Shown::of));
    let words = [
        (Shown::Pass, "passed"),
        (Shown::Reproduced, "reproduced an expected finding"),
        (Shown::Fail, "failed"),
        (Shown::Inconclusive, "inconclusive"),
    ];
    let counts = words.map(|(shown, word)| (all.iter().filter(|one| **one == shown).count(), word));
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    let text = format!("{}: {}", units::counted(all.len() as u64, "run"), Vec::from_iter(counts).join(", "));
    text.trim_end_matches([':', ' ']).to_owned()
}

/// One line.
pub fn verdict(run: &RunResult) -> String {
    let mut found = kinds(run);
    found.extend(run.missing.iter().map(|missing| format!("{} was not reproduced", missing.kind)));
    found.dedup();
    let found = if found.is_empty() { "no findings".into() } else { found.join(", ") };
    let is_timed = run.methods.is_empty() || run.methods.values().any(|method| method.latency_ms.is_measured());
    let time = figures::milliseconds(run.seconds * 1e3);
    let work = match (run.resources > 0 || run.unfinished, is_timed) {
        (true, true) => format!("; {} in {time}", resources(run)),
        (true, false) => format!("; {}", resources(run)),
        (false, true) => format!("; took {time}"),
        (false, false) => String::new(),
    };
    let emulated = if run.emulated { format!(", {} emulated", run.target) } else { String::new() };
    format!("{} {}: {found}{work}{emulated}", Shown::of(run).styled(), title(run))
}

/// The verdict, with any cause on a second line.
pub fn brief(run: &RunResult) -> String {
    cause(run).into_iter().fold(verdict(run), |verdict, cause| format!("{verdict}\n  {cause}"))
}
