//! A comparison in words and as a table, for every format.

use std::collections::BTreeMap;

use console::style;
use model::{
    Finding,
    result::{Change, Comparison, Outcome},
    text::{clipped, one_line},
    units,
};

use super::{summary, table::Table};

/// The table has the others.
const MOST_REGRESSIONS: usize = 5;

pub fn title(comparison: &Comparison) -> String {
    format!("{} on {}", summary::cell_title(&comparison.scenario, &comparison.variables), one_line(&comparison.target))
}

/// What the outcome rests on: "5 runs against 5 in the baseline; metrics: 1 regression, 30 unchanged".
pub fn basis(comparison: &Comparison) -> String {
    let (base, new) = (comparison.base_runs as u64, comparison.new_runs as u64);
    let counts = tally(comparison.metrics.iter().map(|change| change.outcome));
    let runs = format!("{} against {base} in the baseline", units::counted(new, "run"));
    match comparison.outcome {
        Outcome::Vanished => {
            format!("the baseline has {} of it, but it is missing now", units::counted(base, "run"))
        }
        Outcome::New => "the baseline has no run of it".into(),
        _ if counts.is_empty() => runs,
        _ => format!("{runs}; metrics: {counts}"),
    }
}

/// "1 regression, 30 unchanged".
pub fn tally(outcomes: impl Iterator<Item = Outcome>) -> String {
    let mut counts = BTreeMap::<Outcome, u64>::new();
    outcomes.for_each(|outcome| *counts.entry(outcome).or_default() += 1);
    let count = |(outcome, count): (Outcome, u64)| match outcome {
        Outcome::Regression | Outcome::Improvement => units::counted(count, outcome.word()),
        _ => format!("{count} {}", outcome.word()),
    };
    Vec::from_iter(counts.into_iter().map(count)).join(", ")
}

/// Each process's costs, and every other metric that is not known to be unchanged.
pub fn table(comparison: &Comparison) -> Table {
    let is_shown = |change: &&Change| change.process.is_some() || change.outcome != Outcome::Unchanged;
    let mut changes: Vec<_> = comparison.metrics.iter().filter(is_shown).collect();
    changes.sort_by_key(|change| change.outcome);
    let row = |change: &Change| {
        let [base, new] = [change.base, change.new].map(|value| change.unit.show(value));
        let range = change.range().unwrap_or("-".into());
        vec![one_line(&change.name()), change.outcome.word().into(), base, new, change.size(), range]
    };
    let header = ["metric", "outcome", "baseline", "now", "change", "95% confidence interval"];
    Table::new(&header, changes.into_iter().map(row), 2)
}

/// The findings that came and went, and the notes.
pub fn remarks(comparison: &Comparison) -> Vec<String> {
    let listed = |word: &str, findings: &[Finding]| -> Vec<String> {
        let line = |found: &Finding| format!("{word} finding: {}: {}", found.kind, summary::headline(found));
        findings.iter().map(line).collect()
    };
    [
        comparison.causes.iter().map(|cause| one_line(&clipped(&cause.to_string(), 400))).collect(),
        listed("new", &comparison.new_findings),
        listed("fixed", &comparison.fixed_findings),
        listed("vanished", &comparison.vanished_findings),
        comparison.notes.iter().map(|note| format!("note: {}", one_line(&clipped(note, 400)))).collect(),
    ]
    .concat()
}

/// For a terminal: the outcome and its causes, without the table.
pub fn render(comparison: &Comparison) -> String {
    let word = style(comparison.outcome.word().to_uppercase()).bold();
    let word = match comparison.outcome {
        Outcome::Regression => word.red(),
        Outcome::Vanished | Outcome::Inconclusive => word.yellow(),
        Outcome::Improvement | Outcome::Unchanged | Outcome::New => word.green(),
    };
    let mut lines = vec![format!("{word} {}: {}", title(comparison), basis(comparison))];
    let worse = comparison.metrics.iter().filter(|change| change.outcome == Outcome::Regression);
    let worse = worse.take(MOST_REGRESSIONS).map(|change| one_line(&checks::regression::rise(change)));
    lines.extend(worse.chain(remarks(comparison)).map(|remark| format!("  {remark}")));
    lines.join("\n") + "\n"
}

/// For a terminal: the table under its title. Nothing if no metric was compared.
pub fn render_table(comparison: &Comparison) -> String {
    let lines = table(comparison).lines();
    if lines.is_empty() { String::new() } else { format!("{}\n{}\n\n", title(comparison), lines.join("\n")) }
}
