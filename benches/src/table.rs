//! A table of figures beside their targets, in the form of docs/performance.md.

use anyhow::{Context, bail};

/// One line of the table.
pub struct Row {
    pub work: String,
    pub ours: String,
    pub other: String,
    pub figure: f64,
    /// The most that `figure` should be.
    pub target: f64,
}

/// Measures some rows in this many rounds.
pub type Part = fn(usize) -> anyhow::Result<Vec<Row>>;

fn ratio(figure: f64) -> String {
    if figure < 0.5 { format!("1/{:.1}", 1.0 / figure).replace(".0", "") } else { format!("{figure:.2}") }
}

/// `arguments` are `[ROUNDS [PART...]]`.
pub fn print(parts: &[(&str, Part)], arguments: &[String]) -> anyhow::Result<()> {
    let (rounds, wanted) = match arguments {
        [rounds, wanted @ ..] => (rounds.parse().ok().filter(|rounds| *rounds > 0), wanted),
        [] => (Some(3), &[][..]),
    };
    let rounds = rounds.context("expected a number of rounds")?;
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        bail!("there is no part {unknown}: expected {}", names.join(", "));
    }
    println!("| Work | Ours | Compared with | Ratio | Target | |\n|---|---|---|---|---|---|");
    for (name, part) in parts.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        for Row { work, ours, other, figure, target } in part(rounds).with_context(|| format!("in the part {name}"))? {
            let verdict = if figure <= target { "met" } else { "missed" };
            println!("| {work} | {ours} | {other} | {} | {} | {verdict} |", ratio(figure), ratio(target));
        }
    }
    Ok(())
}
