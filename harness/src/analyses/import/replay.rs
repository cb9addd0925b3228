//! Runs an imported scenario, and reports where the provider now responds differently.

use std::{collections::HashSet, path::Path};

use anyhow::Context;
use checks::replay::{ChangedResponse, Place, Replayed, Shown};
use indexmap::IndexMap;
use model::{Error, Method, result::RunResult, text::matches_wildcard, tree::Difference, urn};
use pulumi_stress_proto::special;
use scenario::{Scenario, Variables};
use secrets::{MASK, Masker};
use serde_json::Value;

use super::{
    RECORDED_FILE,
    exchange::{Exchange, differences},
};
use crate::{
    rpc,
    sources::{grpc_log, run::Runner},
};

/// Where in which response: the method, the type or token, the name, whether a preview, and the path.
type Position = (Method, String, String, bool, String);

/// One way in which a response has changed.
struct ResponseChange {
    subject: String,
    old: Option<Value>,
    new: Option<Value>,
}

struct ResponseComparison {
    changes: IndexMap<Position, ResponseChange>,
    compared: u64,
    /// Calls that have no counterpart with the same inputs in the recording.
    unmatched: u64,
    masker: Masker,
}

/// `ignored` are property paths, with `*` as a wildcard.
pub fn replay(
    runner: &mut Runner,
    scenario: &Scenario,
    variables: &Variables,
    seed: u64,
    ignored: &[String],
) -> Result<RunResult, Error> {
    let path = scenario.dir().join(RECORDED_FILE);
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        let path = path.display();
        return Err(Error::BadInput(format!(
            "there are no recorded responses in {path}; `pulumi-stress import` writes them"
        )));
    }
    let recorded = exchanges(&path, &mut Masker::default())?;
    let (result, mut comparison) = run(runner, scenario, variables, seed, &recorded)?;
    let is_under = |pattern: &String, path: &str| {
        ["", ".*", "[*"].iter().any(|rest| matches_wildcard(&format!("{pattern}{rest}"), path))
    };
    comparison.changes.retain(|(.., path), _| !ignored.iter().any(|pattern| is_under(pattern, path)));

    let mut random = 0;
    if !comparison.changes.is_empty() && result.left_behind.is_empty() && !runner.interrupts.happened() {
        // What differs between two runs of the same provider, such as a generated name, is no change.
        let (second, again) = run(runner, scenario, variables, seed.wrapping_add(1), &recorded)?;
        runner.folder.store(&second)?;
        let before = comparison.changes.len();
        comparison
            .changes
            .retain(|place, change| again.changes.get(place).is_some_and(|other| other.new == change.new));
        random = (before - comparison.changes.len()) as u64;
    }
    let ResponseComparison { compared, unmatched, .. } = comparison;
    Ok(checks::replay::judge(
        result,
        &Replayed { compared, unmatched, random, changes: comparison.changed_responses() },
    ))
}

fn run(
    runner: &mut Runner,
    scenario: &Scenario,
    variables: &Variables,
    seed: u64,
    recorded: &[Exchange],
) -> Result<(RunResult, ResponseComparison), Error> {
    let log = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    rpc::log::redirect(log.path());
    let result = runner.run(scenario, variables, seed)?;
    let mut masker = Masker::default();
    let is_empty = log.as_file().metadata().is_ok_and(|file| file.len() == 0);
    let replayed = if is_empty { Vec::new() } else { exchanges(log.path(), &mut masker)? };
    Ok((result, ResponseComparison::of(recorded, &replayed, masker)))
}

fn exchanges(log: &Path, masker: &mut Masker) -> Result<Vec<Exchange>, Error> {
    let mut all = Vec::new();
    grpc_log::read(log, |entry| {
        grpc_log::secrets_in(&entry).iter().for_each(|secret| masker.add(secret));
        all.extend(Exchange::of(&entry));
    })?;
    Ok(all)
}

/// A resource's calls from one Check to the next, or one call of a function.
fn sequences(calls: &[Exchange]) -> IndexMap<(&str, &str), Vec<Vec<&Exchange>>> {
    let mut sequences: IndexMap<_, Vec<Vec<_>>> = IndexMap::new();
    for call in calls {
        let own = sequences.entry(call.about()).or_default();
        match own
            .last_mut()
            .filter(|_| !matches!(call.method, Method::Check | Method::Invoke | Method::Read | Method::Delete))
        {
            Some(sequence) => sequence.push(call),
            None => own.push(vec![call]),
        }
    }
    sequences
}

impl ResponseComparison {
    fn of(recorded: &[Exchange], replayed: &[Exchange], masker: Masker) -> Self {
        let mut comparison = Self { changes: IndexMap::new(), compared: 0, unmatched: 0, masker };
        let recorded = sequences(recorded);
        for (about, own) in sequences(replayed) {
            let candidates = recorded.get(&about).map_or(&[][..], Vec::as_slice);
            let mut used = HashSet::new();
            for sequence in own {
                let kinds =
                    |calls: &[&Exchange]| calls.iter().map(|call| (call.method, call.is_preview)).collect::<Vec<_>>();
                let alike = candidates.iter().enumerate().filter(|(_, other)| asks_the_same(other[0], sequence[0]));
                let best = alike.min_by_key(|(index, other)| {
                    (
                        kinds(other) != kinds(&sequence),
                        differences(&other[0].asked, &sequence[0].asked).len(),
                        used.contains(index),
                    )
                });
                used.extend(best.map(|(index, _)| index));
                for call in &sequence {
                    let is_counterpart =
                        |other: &&&Exchange| other.method == call.method && other.is_preview == call.is_preview;
                    match best.and_then(|(_, others)| others.iter().find(is_counterpart)) {
                        Some(counterpart) => comparison.add(counterpart, call),
                        None => comparison.unmatched += 1,
                    }
                }
            }
        }
        comparison
    }

    fn add(&mut self, old: &Exchange, new: &Exchange) {
        self.compared += 1;
        let mut found = differences(&old.outcome, &new.outcome);
        found.iter_mut().for_each(|difference| difference.path.insert(0, '#'));
        if !old.outcome.contains_key("error") && !new.outcome.contains_key("error") {
            // A response that repeats its request has not changed, although the request has.
            let asked = differences(&old.asked, &new.asked);
            let is_echo = |returned: &Difference| {
                asked.iter().any(|asked| {
                    (asked.old, asked.new) == (returned.old, returned.new) && returned.path.ends_with(&asked.path)
                })
            };
            found.extend(
                differences(&old.returned, &new.returned).into_iter().filter(|difference| !is_echo(difference)),
            );
        }
        let (kind, name) = new.about();
        for Difference { path, old: before, new: after } in found {
            let change = ResponseChange { subject: new.subject.clone(), old: before.cloned(), new: after.cloned() };
            self.changes.entry((new.method, kind.into(), name.into(), new.is_preview, path)).or_insert(change);
        }
    }

    /// One for each method, type and path.
    fn changed_responses(mut self) -> Vec<ChangedResponse> {
        let mut groups: IndexMap<_, (ResponseChange, HashSet<String>)> = IndexMap::new();
        for ((method, kind, name, _, path), change) in std::mem::take(&mut self.changes) {
            groups.entry((method, kind, path)).or_insert((change, HashSet::new())).1.insert(name);
        }
        let changed =
            |((method, kind, path), (change, names)): ((Method, String, String), (ResponseChange, HashSet<_>))| {
                let path = self.masker.mask(&path).into_owned();
                ChangedResponse {
                    provider: urn::package_of(&kind).into(),
                    method,
                    urn: self.masker.mask(&change.subject).into_owned(),
                    resources: names.len(),
                    place: path
                        .strip_prefix('#')
                        .map_or(Place::Property(path.clone()), |field| Place::Field(field.into())),
                    old: self.shown(change.old),
                    new: self.shown(change.new),
                }
            };
        groups.into_iter().map(changed).collect()
    }

    fn shown(&self, value: Option<Value>) -> Shown {
        let Some(mut value) = value else { return Shown::Absent };
        if special::is_unknown(&value) {
            return Shown::Unknown;
        }
        self.masker.mask_tree(&mut value);
        if value == MASK { Shown::Secret } else { Shown::Value(value) }
    }
}

/// Other inputs would explain other responses. Read and Delete have none but what the provider gave earlier.
fn asks_the_same(old: &Exchange, new: &Exchange) -> bool {
    let is_open =
        |value: Option<&Value>| value.is_some_and(|value| special::is_unknown(value) || special::is_secret(value));
    let same_inputs =
        || differences(&old.asked, &new.asked).iter().all(|found| is_open(found.old) || is_open(found.new));
    old.method == new.method
        && old.has_olds == new.has_olds
        && (matches!(new.method, Method::Read | Method::Delete) || same_inputs())
}
