//! Decides which runs of the baseline each new run is held against.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use model::{result::RunResult, text::plain};

/// The runs of one cell on both sides. One side may be empty.
#[derive(Default)]
pub struct Pair<'a> {
    pub base: Vec<&'a RunResult>,
    pub new: Vec<&'a RunResult>,
    /// Where the new runs are among all new runs.
    pub places: Vec<usize>,
}

/// A variable, or with None the target.
type Axis<'a> = Option<&'a str>;

fn position(run: &RunResult) -> BTreeMap<Axis<'_>, String> {
    let variables = run.variables.iter().map(|(name, value)| (Some(name.as_str()), plain(value)));
    variables.chain([(None, run.target.clone())]).collect()
}

/// Runs pair up by scenario, variables and target. An axis along which neither side varies is left out of that: it is
/// what the comparison is about, such as last night's version against tonight's.
pub fn pairs<'a>(base: &[&'a RunResult], new: &'a [RunResult]) -> Vec<Pair<'a>> {
    let mut values: BTreeMap<(&str, Axis), [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, run) in base.iter().map(|run| (0, *run)).chain(new.iter().map(|run| (1, run))) {
        for (axis, value) in position(run) {
            values.entry((&run.scenario, axis)).or_default()[side].insert(value);
        }
    }
    let key = |run: &'a RunResult| {
        let mut position = position(run);
        position.retain(|axis, _| values[&(run.scenario.as_str(), *axis)].iter().any(|side| side.len() > 1));
        (&run.scenario, position)
    };
    let mut pairs: IndexMap<_, Pair> = IndexMap::new();
    for (place, run) in new.iter().enumerate() {
        let pair = pairs.entry(key(run)).or_default();
        pair.new.push(run);
        pair.places.push(place);
    }
    base.iter().for_each(|run| pairs.entry(key(run)).or_default().base.push(run));
    pairs.into_values().collect()
}

/// The variables and versions that differ between two runs of a pair.
pub fn differences(base: &RunResult, new: &RunResult) -> Vec<String> {
    let settings = |run: &RunResult| -> BTreeMap<String, String> {
        let variables = run.variables.iter().map(|(name, value)| (name.clone(), plain(value)));
        let versions = run.processes.iter().filter_map(|process| {
            Some((format!("the version of {}", process.name), process.facts.get("version")?.clone()))
        });
        variables.chain(versions).collect()
    };
    let before = settings(base);
    let changed = |(name, now): (String, String)| {
        before.get(&name).filter(|then| **then != now).map(|then| format!("{name} was {then}, and is {now}"))
    };
    settings(new).into_iter().filter_map(changed).collect()
}

/// Why these runs' timings cannot be compared, if they cannot.
pub fn unlike<'a>(mut runs: impl Iterator<Item = &'a RunResult>) -> Option<String> {
    let first = runs.next()?;
    let machine = |run: &RunResult| run.machine.as_ref().map_or("not recorded".into(), ToString::to_string);
    runs.find_map(|run| {
        if run.target != first.target {
            Some(format!("the targets differ ({} and {})", first.platform(), run.platform()))
        } else if run.emulated != first.emulated {
            Some("some runs are emulated, and others native".into())
        } else {
            (run.machine != first.machine)
                .then(|| format!("the machines differ ({}; {})", machine(first), machine(run)))
        }
    })
}
