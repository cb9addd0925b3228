//! Decides which runs of the baseline each new run is held against.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use indexmap::{IndexMap, IndexSet};
use model::{ScenarioFile, result::RunResult, text::plain};

/// The runs of one cell on both sides. One side may be empty.
#[derive(Default)]
pub struct Pair<'a> {
    pub base: Vec<&'a RunResult>,
    pub new: Vec<&'a RunResult>,
    /// Where the new runs are among all new runs.
    pub places: Vec<usize>,
    /// The scenario's file, if another has the same name.
    pub distinguishing_file: Option<&'a str>,
}

/// A variable, or with None the target.
type Axis<'a> = Option<&'a str>;

fn position(run: &RunResult) -> BTreeMap<Axis<'_>, String> {
    let variables = run.variables.iter().map(|(name, value)| (Some(name.as_str()), plain(value)));
    variables.chain([(None, run.target.clone())]).collect()
}

/// A scenario's name, and the path of its file if that is known.
type ScenarioKey<'a> = (&'a str, Option<&'a str>);

/// The files that have each name, on one side. None stands for results that do not say.
type Files<'a> = BTreeMap<&'a str, IndexSet<Option<&'a ScenarioFile>>>;

fn files<'a>(runs: impl Iterator<Item = &'a RunResult>) -> Files<'a> {
    let mut files = Files::new();
    runs.for_each(|run| _ = files.entry(&run.scenario).or_default().insert(run.file.as_ref()));
    files
}

fn path(file: Option<&ScenarioFile>) -> Option<&str> {
    file.map(|file| &*file.path)
}

/// The new scenarios of which `run` is the baseline.
fn successors<'a>(run: &'a RunResult, base: &Files<'a>, new: &Files<'a>) -> IndexSet<ScenarioKey<'a>> {
    let name = &*run.scenario;
    let only_in = |side: &Files<'a>, other: &Files<'a>| {
        let is_in_other =
            |file: &&ScenarioFile| other.get(name).into_iter().flatten().any(|it| path(*it) == Some(&file.path));
        Vec::from_iter(side.get(name).into_iter().flatten().flatten().copied().filter(|file| !is_in_other(file)))
    };
    let (gone, come) = (only_in(base, new), only_in(new, base));
    // A file has moved if its text is the same, or if it gives a name of its own that no other could claim.
    let has_moved = |old: &ScenarioFile, new: &ScenarioFile| {
        let is_named = Path::new(&old.path).file_stem().is_none_or(|stem| stem != name);
        let is_only = |files: &[&ScenarioFile]| files.iter().filter(|file| file.digest == old.digest).count() == 1;
        gone.contains(&old)
            && come.contains(&new)
            && (old.digest == new.digest && is_only(&gone) && is_only(&come)
                || is_named && gone.len() + come.len() == 2)
    };
    let is_successor = |file: &Option<&ScenarioFile>| {
        run.file.as_ref().zip(*file).is_none_or(|(old, new)| old.path == new.path || has_moved(old, new))
    };
    new.get(name).into_iter().flatten().copied().filter(is_successor).map(|file| (name, path(file))).collect()
}

/// Runs pair up by scenario, variables and target. An axis along which neither side varies is left out of that: it is
/// what the comparison is about, such as last night's version against tonight's.
pub fn pairs<'a>(base: &[&'a RunResult], new: &'a [RunResult]) -> Vec<Pair<'a>> {
    let own = |run: &'a RunResult| (&*run.scenario, path(run.file.as_ref()));
    let (base_files, new_files) = (files(base.iter().copied()), files(new.iter()));
    let base = Vec::from_iter(base.iter().flat_map(|&run| {
        let mut scenarios = successors(run, &base_files, &new_files);
        scenarios.extend(scenarios.is_empty().then(|| own(run)));
        scenarios.into_iter().map(move |scenario| (scenario, run))
    }));
    let mut values: BTreeMap<(ScenarioKey, Axis), [BTreeSet<String>; 2]> = BTreeMap::new();
    for (side, (scenario, run)) in base.iter().map(|one| (0, *one)).chain(new.iter().map(|run| (1, (own(run), run)))) {
        for (axis, value) in position(run) {
            values.entry((scenario, axis)).or_default()[side].insert(value);
        }
    }
    let key = |scenario: ScenarioKey<'a>, run: &'a RunResult| {
        let mut position = position(run);
        position.retain(|axis, _| values[&(scenario, *axis)].iter().any(|side| side.len() > 1));
        (scenario, position)
    };
    let mut pairs: IndexMap<_, Pair> = IndexMap::new();
    for (place, run) in new.iter().enumerate() {
        let pair = pairs.entry(key(own(run), run)).or_default();
        pair.new.push(run);
        pair.places.push(place);
    }
    base.iter().for_each(|&(scenario, run)| pairs.entry(key(scenario, run)).or_default().base.push(run));
    let scenarios = IndexSet::<ScenarioKey>::from_iter(pairs.keys().map(|(scenario, _)| *scenario));
    let has_namesake = |(name, file): ScenarioKey| scenarios.iter().any(|other| other.0 == name && other.1 != file);
    let named = |((scenario, _), pair): ((ScenarioKey<'a>, _), Pair<'a>)| Pair {
        distinguishing_file: scenario.1.filter(|_| has_namesake(scenario)),
        ..pair
    };
    pairs.into_iter().map(named).collect()
}

/// The variables and versions that differ between two runs of a pair.
pub fn differences(base: &RunResult, new: &RunResult) -> Vec<String> {
    let settings = |run: &RunResult| -> BTreeMap<String, String> {
        let variables = run.variables.iter().map(|(name, value)| (name.clone(), plain(value)));
        let versions = run.processes.iter().filter_map(|process| {
            Some((format!("the version of {}", process.name), process.facts.get("version")?.clone()))
        });
        let file = run.file.iter().map(|file| ("the scenario's file".into(), file.path.clone()));
        variables.chain(versions).chain(file).collect()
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
