//! A report in GitHub's Markdown, for a job summary or a comment.

use model::result::{Outcome, RunResult};

use super::{
    comparison, figures, load,
    overview::{Cell, FIGURES, Overview},
    summary::{self, Shown},
    table::Table,
};

/// GitHub drops a job summary of more than 1 MiB, whole.
const MOST_BYTES: usize = 900 << 10;
const MOST_ROWS: usize = 1_000;

pub fn render(overview: &Overview) -> String {
    let verdict = overview.verdict();
    let mut text = format!("## {} pulumi-stress: {}\n\n{}.\n\n", mark(verdict), verdict.word(), overview.tally());
    text.extend(overview.warnings().iter().map(|warning| format!("> **Incomplete:** {}\n\n", escaped(warning))));
    text.extend(overview.conclusions.iter().map(|conclusion| format!("{}\n\n", escaped(conclusion))));
    text += &list(&overview.causes());
    text.extend(
        Some(list(&overview.next_steps()))
            .filter(|steps| !steps.is_empty())
            .map(|steps| format!("**Next steps**\n\n{steps}")),
    );

    let cells = Vec::from_iter(overview.worst_first().into_iter().map(|(_, cell)| cell));
    text += &table(&matrix(&cells[..cells.len().min(MOST_ROWS)]));
    let vanished = overview.vanished.iter().map(|one| list(&comparison::remarks(one)));
    let mut is_cut = cells.len() > MOST_ROWS;
    for section in cells.iter().map(|cell| details(cell)).chain(vanished) {
        if text.len() + section.len() > MOST_BYTES {
            is_cut = true;
        } else {
            text += &section;
        }
    }
    if is_cut {
        text += "The rest does not fit a job summary. The HTML report has it.\n";
    }
    text.trim_end().to_owned() + "\n"
}

fn mark(verdict: Shown) -> &'static str {
    match verdict {
        Shown::Pass => "✅",
        Shown::Reproduced => "🔁",
        Shown::Fail => "❌",
        Shown::Inconclusive => "⚠️",
    }
}

fn matrix(cells: &[&Cell]) -> Table {
    let is_compared = cells.iter().any(|cell| cell.latest().comparison.is_some());
    let row = |cell: &&Cell| {
        let batch = cell.latest();
        let mut row =
            vec![cell.row.clone(), cell.platform.clone(), format!("{} {}", mark(batch.verdict()), batch.outcome())];
        row.extend(is_compared.then(|| batch.comparison.map_or("-", |one| one.outcome.word()).to_owned()));
        row.extend(FIGURES.iter().map(|figure| batch.shown(figure)));
        row
    };
    let words = &["scenario", "target", "result", "against the baseline"][..3 + usize::from(is_compared)];
    Table::new(&[words, &FIGURES.map(|figure| figure.name)].concat(), cells.iter().map(row), words.len())
}

/// Nothing for a cell that has nothing to add to its row.
fn details(cell: &Cell) -> String {
    let batch = cell.latest();
    let mut text: String = batch.distinct_runs().into_iter().map(findings).collect();
    let first = batch.runs[0];
    text += &table(&figures::hottest(&first.processes));
    for one in &first.loads {
        text += &format!("**Load**, seed {}\n\n{}{}", first.seed, table(&load::table(one)), list(&load::remarks(one)));
    }
    if let Some(one) = batch.comparison.filter(|one| one.outcome != Outcome::New) {
        let remarks = comparison::remarks(one);
        if one.outcome != Outcome::Unchanged || !remarks.is_empty() {
            text += &format!("**Against the baseline: {}.** {}.\n\n", one.outcome.word(), comparison::basis(one));
            text += &(list(&remarks) + &table(&comparison::table(one)));
        }
    }
    if let Some(trend) = cell.trend() {
        text += &format!("**Trend**\n\n{}{}", table(&trend), list(cell.trend_caveat().as_slice()));
    }
    if text.is_empty() { text } else { format!("### {} on {}\n\n{text}", escaped(&cell.row), escaped(&cell.platform)) }
}

fn findings(run: &RunResult) -> String {
    let body = summary::plain_findings(run);
    if body.is_empty() {
        return body;
    }
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let seed = if run.observed.is_none() { format!("Seed {}:\n\n", run.seed) } else { String::new() };
    format!("{seed}{fence}text\n{body}\n{fence}\n\n")
}

fn list(items: &[String]) -> String {
    let lines: String = items.iter().map(|item| format!("- {}\n", escaped(item))).collect();
    if lines.is_empty() { lines } else { lines + "\n" }
}

fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let line = |cells: &Vec<String>| format!("| {} |\n", Vec::from_iter(cells.iter().map(|c| escaped(c))).join(" | "));
    let rule: String =
        (0..table.header.len()).map(|column| if column < table.left { "---|" } else { "--:|" }).collect();
    format!("{}|{rule}\n{}\n", line(&table.header), table.rows.iter().map(line).collect::<String>())
}

/// One line that renders as itself: no markup, HTML, link, mention or formula.
fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_within_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        match c {
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '&' => safe += "&amp;",
            '\n' | '\r' => safe.push(' '),
            // GitHub looks for mentions after it has undone the escapes.
            '@' => safe += "@&#8203;",
            '_' if is_within_word => safe.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => safe.extend(['\\', c]),
            ':' if after.starts_with("//") => safe += "\\:",
            '.' if before.ends_with("www") => safe += "\\.",
            _ => safe.push(c),
        }
    }
    safe
}
