//! A comparison in words and as a table, for every format.

use console::style;
use model::{
    Finding,
    result::{Change, Comparison, Outcome},
    text::{clipped, one_line},
    units,
};

use super::{summary, table::Table};

pub fn title(comparison: &Comparison) -> String {
    format!("{} on {}", summary::cell_title(&comparison.scenario, &comparison.variables), one_line(&comparison.target))
}

/// What the outcome rests on: "5 runs against 5: 1 regression, 30 unchanged".
pub fn basis(comparison: &Comparison) -> String {
    let (base, new) = (comparison.base_runs as u64, comparison.new_runs as u64);
    let count = |outcome: Outcome| {
        let count = comparison.metrics.iter().filter(|change| change.outcome == outcome).count() as u64;
        (count > 0).then(|| match outcome {
            Outcome::Regression | Outcome::Improvement => units::counted(count, outcome.word()),
            _ => format!("{count} {}", outcome.word()),
        })
    };
    let outcomes = [Outcome::Regression, Outcome::Improvement, Outcome::Inconclusive, Outcome::Unchanged];
    let counts: Vec<_> = outcomes.into_iter().filter_map(count).collect();
    let runs = format!("{} against {base}", units::counted(new, "run"));
    match comparison.outcome {
        Outcome::Vanished => format!("the baseline has {} of it, but it is missing now", units::counted(base, "run")),
        Outcome::New => "the baseline has no run of it".into(),
        _ if counts.is_empty() => runs,
        _ => format!("{runs}; of the metrics, {}", counts.join(", ")),
    }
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
    let header = ["metric", "outcome", "baseline", "now", "change", "95% interval"];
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

/// For a terminal.
pub fn render(comparison: &Comparison) -> String {
    let word = style(comparison.outcome.word().to_uppercase()).bold();
    let word = match comparison.outcome {
        Outcome::Regression => word.red(),
        Outcome::Vanished | Outcome::Inconclusive => word.yellow(),
        Outcome::Improvement | Outcome::Unchanged | Outcome::New => word.green(),
    };
    let mut lines = vec![format!("{word} {}: {}", title(comparison), basis(comparison))];
    lines.extend(table(comparison).lines());
    lines.extend(remarks(comparison).iter().map(|remark| format!("  {remark}")));
    lines.join("\n") + "\n"
}
