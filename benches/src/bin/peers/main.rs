//! Runs the harness beside ghz, a bare tonic client and the Pulumi CLI, and prints the table of docs/performance.md.
//!
//! `peers [ROUNDS [PART...]]`. Each round runs every contender once, so all meet the same machine. Figures are medians.

mod check;
mod deploy;
mod measure;
mod probes;
mod provider;

use std::env;

use anyhow::{Context, bail};

/// One line of the table.
struct Row {
    work: String,
    ours: String,
    other: String,
    figure: f64,
    /// The most that `figure` should be.
    target: f64,
}

type Part = fn(usize) -> anyhow::Result<Vec<Row>>;

const PARTS: [(&str, Part); 6] = [
    ("small", check::small),
    ("crd", check::crd),
    ("cli", deploy::beside_the_cli),
    ("scale", deploy::scale),
    ("idle", deploy::idle),
    ("probes", probes::cost),
];

fn ratio(figure: f64) -> String {
    if figure < 0.5 { format!("1/{:.1}", 1.0 / figure).replace(".0", "") } else { format!("{figure:.2}") }
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (rounds, wanted) = match &arguments[..] {
        [role, port, file, calls] if role == "bare" => {
            return check::bare(port.parse()?, file.as_ref(), calls.parse()?);
        }
        [rounds, wanted @ ..] => (rounds.parse().ok().filter(|rounds| *rounds > 0), wanted),
        [] => (Some(3), &[][..]),
    };
    let rounds = rounds.context("expected a number of rounds")?;
    if let Some(unknown) = wanted.iter().find(|name| PARTS.iter().all(|(known, _)| known != name)) {
        bail!("there is no part {unknown}: expected {}", PARTS.map(|(name, _)| name).join(", "));
    }
    println!("| Work | Ours | Compared with | Ratio | Target | |\n|---|---|---|---|---|---|");
    for (name, part) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        for Row { work, ours, other, figure, target } in part(rounds).with_context(|| format!("in the part {name}"))? {
            let verdict = if figure <= target { "met" } else { "missed" };
            println!("| {work} | {ours} | {other} | {} | {} | {verdict} |", ratio(figure), ratio(target));
        }
    }
    Ok(())
}
