//! The promises that a Node program left unsettled.

use indexmap::IndexMap;
use model::{
    timeline::{ProbeReport, Promises},
    units::counted,
};

use super::{Explanation, listed, waits};

const MOST_LISTED: usize = 4;

pub fn explain(report: &ProbeReport) -> Explanation {
    let count = match report.promises.iter().map(|promises| promises.count as u64).sum() {
        0 => "promises".to_owned(),
        count => counted(count, "promise"),
    };
    let headline = Explanation { lines: vec![format!("the program ended with {count} still active")], site: None };
    Explanation::joined([headline, waits::resources(report), waits::outputs(report), promises(report)])
}

/// The unsettled promises, counted by resource and by the line that made them.
pub fn promises(report: &ProbeReport) -> Explanation {
    let by = |what: &str, name: fn(&Promises) -> Option<String>| {
        let mut counts = IndexMap::<String, usize>::new();
        for promises in &report.promises {
            name(promises).into_iter().for_each(|name| *counts.entry(name).or_default() += promises.count);
        }
        let lines = counts.sorted_by(|_, a, _, b| b.cmp(a)).map(|(name, count)| format!("{count:>4}  {name}"));
        let site = report.promises.iter().find_map(|promises| promises.stack.site());
        Explanation { lines: listed(lines, MOST_LISTED), site }.titled(&format!("unsettled promises by {what}"))
    };
    Explanation::joined([
        by("resource", |promises| promises.resource.as_ref().map(ToString::to_string)),
        by("line", |promises| promises.stack.whence()),
    ])
}
