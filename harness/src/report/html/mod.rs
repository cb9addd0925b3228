//! A report as one page. It loads nothing, and its only script zooms and searches flame graphs. The charts are drawn
//! here, at a fixed resolution, so the page's size does not grow with the number of calls.

mod charts;
mod flame;
mod run;
mod timeline;

use indexmap::IndexSet;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use model::{
    result::{Comparison, RunResult},
    text::one_line,
};

use super::{
    comparison,
    overview::{Batch, Cell, FIGURES, Overview},
};

/// The name's ending makes the template engine escape every value.
const TEMPLATES: [(&str, &str); 3] = [
    ("page.html", include_str!("page.html")),
    ("parts.html", include_str!("parts.html")),
    ("style.css", include_str!("style.css")),
];
/// Runs beyond these get their tables and findings, but no charts. Failures come first.
const MOST_CHARTED: usize = 300;

pub fn render(overview: &Overview) -> anyhow::Result<String> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    for (name, source) in TEMPLATES {
        templates.add_template(name, source)?;
    }
    let cells = overview.worst_first();
    let mut charts_left = MOST_CHARTED;
    let has_profile = |run: &&RunResult| run.processes.iter().any(|process| !process.profiles.is_empty());
    let has_flames = overview.cells.iter().any(|cell| cell.latest().runs.iter().any(has_profile));
    let page = context! {
        script => has_flames.then(|| context! { code => flame::SCRIPT, source => flame::script_source() }),
        version => env!("CARGO_PKG_VERSION"),
        verdict => overview.verdict().word(),
        tally => overview.tally(),
        warnings => overview.warnings(),
        causes => overview.causes(),
        next_steps => overview.next_steps(),
        conclusions => overview.conclusions,
        vanished => Vec::from_iter(overview.vanished.iter().flat_map(|one| comparison::remarks(one))),
        grid => grid(&overview.cells),
        cells => Vec::from_iter(cells.iter().map(|(id, cell)| section(*id, cell, &mut charts_left))),
    };
    Ok(templates.get_template("page.html")?.render(page)? + "\n")
}

/// A row for each scenario and set of variables, and a column for each platform.
fn grid(cells: &[Cell]) -> Value {
    let mut platforms: IndexSet<_> = cells.iter().map(|cell| &cell.platform).collect();
    platforms.sort_by_key(|platform| platform.ends_with("emulated"));
    let names: IndexSet<_> = cells.iter().map(|cell| &cell.row).collect();
    let mut rows = vec![vec![Value::from(()); platforms.len()]; names.len()];
    for (id, cell) in cells.iter().enumerate() {
        let batch = cell.latest();
        let figures = FIGURES[..3].iter().filter(|figure| batch.figure(figure).is_some());
        if let Some((row, column)) = names.get_index_of(&cell.row).zip(platforms.get_index_of(&cell.platform)) {
            rows[row][column] = context! {
                id,
                verdict => batch.verdict().word(),
                outcome => batch.outcome(),
                compared => batch.comparison.map(|one| one.outcome),
                figures => Vec::from_iter(figures.map(|figure| format!("{} {}", figure.name, batch.shown(figure)))),
            };
        }
    }
    context! { platforms, rows => Vec::from_iter(names.into_iter().zip(rows)) }
}

fn section(id: usize, cell: &Cell, charts_left: &mut usize) -> Value {
    let latest = cell.latest();
    let shown_first = latest.distinct_runs()[0];
    let mut runs = Vec::new();
    for batch in cell.batches.iter().rev() {
        for &one in &batch.runs {
            let is_open = std::ptr::eq(one, shown_first);
            // Repeats and earlier nights leave half of the charts to the cells that follow.
            let is_charted = *charts_left > if is_open { 0 } else { MOST_CHARTED / 2 };
            *charts_left -= usize::from(is_charted);
            let date = (cell.batches.len() > 1).then(|| batch.date());
            runs.push(context! { is_open, date, ..run::view(one, batch.saved, is_charted, is_open && is_charted) });
        }
    }
    context! {
        id,
        row => cell.row,
        platform => cell.platform,
        verdict => latest.verdict().word(),
        machine => latest.runs[0].machine.as_ref().map(|machine| one_line(&machine.to_string())),
        comparison => latest.comparison.map(compared),
        trend => cell.trend().map(|table| context! { table, caveat => cell.trend_caveat(), lines => lines(&cell.batches) }),
        runs,
    }
}

fn compared(one: &Comparison) -> Value {
    context! {
        outcome => one.outcome,
        basis => comparison::basis(one),
        table => comparison::table(one),
        remarks => comparison::remarks(one),
        flames => Vec::from_iter(one.flames.iter().filter_map(flame::view)),
    }
}

/// A small chart of each figure over the nights.
fn lines(batches: &[Batch]) -> Vec<Value> {
    let line = |figure| {
        let values: Vec<_> = batches.iter().map(|batch| batch.figure(figure)).collect();
        let top = values.iter().flatten().copied().reduce(f64::max)?;
        let last = (values.len() - 1) as f64;
        let points = values.iter().enumerate().filter_map(|(night, value)| Some((night as f64 / last, (*value)?)));
        Some(context! { name => figure.name, top => figure.unit.show(top), path => charts::line(points, top) })
    };
    FIGURES.iter().filter_map(line).collect()
}
