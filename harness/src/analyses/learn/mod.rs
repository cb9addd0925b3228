//! Finds inputs that a provider accepts, by trying some and reading its refusals.
//!
//! For each type it first seeks the least that is accepted. It then adds an input that an update can change, and
//! as many optional inputs as the provider takes. An input that wants another type's output gets a sample of that type.

mod complaint;
mod examples;
mod faults;
mod learner;
mod pattern;
mod reference;
mod repair;
mod search;
mod selection;
mod sources;
#[cfg(test)]
mod tests;
mod trial;

use std::{path::Path, sync::Arc, time::Duration};

pub use examples::Examples;
use indexmap::IndexMap;
use learner::Learner;
use model::{
    Error, Seed,
    result::{RunResult, TypeStatus},
};
use scenario::{Action, Plan, Scenario, Variables};
use serde_json::{Map, Value, json};
pub use trial::evaluated;

use super::provider_schema::{Package, merge, sample};
use crate::sources::run::Runner;

pub struct Request {
    pub package: Arc<Package>,
    pub types: Vec<String>,
    /// Whether samples of other types may be made for their outputs.
    pub may_add_types: bool,
    pub examples: Examples,
    /// Of each resource.
    pub options: Value,
    /// Merged into each resource's inputs.
    pub inputs: Value,
    /// The part of the provider's configuration that says where resources go.
    pub settings: Value,
    pub seed: u64,
    /// After this, no more inputs are tried.
    pub time: Duration,
    /// As in [`Plan`].
    pub least_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub token: String,
    /// As a scenario spells them. They may refer to other samples, and to `${revision}`.
    pub inputs: Value,
    pub is_accepted: bool,
}

/// By resource name.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub IndexMap<String, Sample>);

/// A type that is not tested with the others.
#[derive(Debug)]
pub struct LeftOut {
    pub token: String,
    pub status: TypeStatus,
    pub reason: String,
}

pub struct Learnt {
    pub samples: Samples,
    /// For each crash or hang, the samples that caused it, after those that they need. They are not among `samples`.
    pub fatal: Vec<Samples>,
    /// The types that have no sample among `samples`.
    pub left_out: Vec<LeftOut>,
    /// It is not among the runner's results.
    pub run: RunResult,
}

/// Tries inputs, and deletes what that made. It launches the provider again only after a crash or a hang.
/// `base_scenario` has the keys that a scenario for the provider starts with.
pub fn learn(
    runner: &mut Runner,
    request: Request,
    base_scenario: &Value,
    preview_only: bool,
) -> Result<Learnt, Error> {
    let mut document = base_scenario.clone();
    let package = base_scenario["providers"].as_object().and_then(|all| all.keys().next()).map_or("", String::as_str);
    document["resources"] = json!({"provider": {"type": format!("pulumi:providers:{package}")}});
    (document["steps"], document["allow_refusals"]) = (json!(["up"]), true.into());
    document["name"] = format!("{package}-inputs").into();
    waive_orphans(&mut document, "the run that follows reports it");
    // Most trials wait for a cloud.
    document["parallel"] = 32.into();
    let scenario = Scenario::parse("the scenario made from your flags", &yaml::to_string(&document), Path::new("."))?;
    let (seed, least_timeout) = (request.seed, request.least_timeout);
    let learner = Arc::new(parking_lot::Mutex::new(Learner::new(request)));
    let trials = Arc::new(learner::Shared(learner.clone()));
    let adjust = |plan: &mut Plan| {
        plan.steps[0].action = Action::Trials { trials: trials.clone(), preview_only };
        plan.allow_slow_calls(least_timeout);
    };
    let run = runner.run_adjusted(&scenario, &Variables::new(), seed, &adjust)?;
    runner.folder.discard(&run)?;
    let learner = learner.lock();
    Ok(Learnt { samples: learner.samples(), fatal: learner.fatal(), left_out: learner.left_out(), run })
}

/// So that a scenario does not wait for its providers' descendants to exit.
pub fn waive_orphans(document: &mut Value, reason: &str) {
    let earlier = document["waive"].as_array().cloned().unwrap_or_default();
    document["waive"] = earlier.into_iter().chain([json!({"kind": "orphan", "reason": reason})]).collect();
}

impl Samples {
    /// Gives them other generated words, so that they name other resources.
    pub fn rename(&mut self, seed: u64) {
        self.0.values_mut().for_each(|one| one.inputs = sample::renamed(&one.inputs, Seed::new(seed)));
    }

    pub fn has_accepted(&self) -> bool {
        self.0.values().any(|sample| sample.is_accepted)
    }

    /// These samples, and all that they or `inputs` refer to, each after those that it needs.
    pub fn closure<'a>(&'a self, names: impl IntoIterator<Item = &'a str>, inputs: &[&'a Value]) -> Self {
        let mut found = IndexMap::new();
        let referred = inputs.iter().flat_map(|inputs| reference::all_in(inputs)).map(|(name, _)| name);
        for name in names.into_iter().chain(referred) {
            self.add_with_needs(name, &mut Vec::new(), &mut found);
        }
        Self(found)
    }

    fn add_with_needs<'a>(&'a self, name: &'a str, open: &mut Vec<&'a str>, found: &mut IndexMap<String, Sample>) {
        if let Some(sample) = self.0.get(name).filter(|_| !found.contains_key(name) && !open.contains(&name)) {
            open.push(name);
            reference::all_in(&sample.inputs).for_each(|(need, _)| self.add_with_needs(need, open, found));
            found.insert(name.into(), sample.clone());
        }
    }

    /// As a scenario's `resources`, each with `given` among its inputs.
    pub fn resources(&self, given: &Value, options: &Value) -> Map<String, Value> {
        self.0
            .iter()
            .map(|(name, sample)| (name.clone(), declaration(&sample.token, &sample.inputs, given, options)))
            .collect()
    }
}

fn declaration(token: &str, inputs: &Value, given: &Value, options: &Value) -> Value {
    let mut inputs = inputs.clone();
    merge(&mut inputs, given);
    json!({"type": token, "properties": inputs, "options": options})
}

impl Request {
    fn seed_for(&self, name: &str) -> Seed {
        Seed::new(self.seed).with(name)
    }
}
