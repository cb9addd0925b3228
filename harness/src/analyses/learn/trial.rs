//! One trial: a sample's inputs as a resource, and what the provider's response means for that sample.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use pulumi_stress_proto::special;
use scenario::{Bindings, Member, Outcome, Resource, Scenario, TrialResult, Variables};
use serde_json::{Value, json};

use super::{
    Sample, declaration,
    learner::{BARE, Item, Learner, REVEALING, Role, Status},
    reference,
};
use crate::analyses::provider_schema::sample::{self, REVISION};

/// A refusal that takes longer is a wait that ran out, and the next trial may wait as long.
const SLOW_REFUSAL: Duration = Duration::from_secs(20);
/// For all the slow refusals of a bare sample. One that only adds optional inputs gets a third of it.
const MOST_WAIT: Duration = Duration::from_secs(270);
/// What the Terraform bridge gives as the ID of a resource that has none.
const NO_ID: &str = "missing ID";
/// A shorter one may be in a refusal by chance.
const SHORTEST_OUTPUT: usize = 6;

pub(super) struct Trial {
    /// Of its resource.
    pub name: String,
    /// What each output and each generated word that was sent stands for.
    originals: Vec<(String, String)>,
    pub began: Instant,
}

impl Learner {
    /// Each trial has names of its own, since a cloud may hold on to those of a failed or deleted resource.
    pub(super) fn trial(&mut self, at: usize, mut variables: Variables, tmp: &Path) -> Option<Resource> {
        self.trials += 1;
        let (name, item) = self.items.get_index(at)?;
        let name = format!("{name}-{}", self.trials);
        let salt = self.request.seed_for(&name);
        let accepted = |need: &String| {
            if let Status::Accepted(outcome) = &self.items[need].status { Some(outcome.urn.clone()) } else { None }
        };
        let depends_on = vec![variables.keys().filter_map(accepted).collect()];
        let sent = |(need, output): (&str, &str)| {
            let text = special::revealed(&variables.get(need)?[output]).as_str()?;
            (text.len() >= SHORTEST_OUTPUT).then(|| (text.to_owned(), reference::spelt(need, output)))
        };
        let mut originals = Vec::from_iter(reference::all_in(&item.search.inputs).filter_map(sent));
        // One may be a part of another.
        originals.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        originals.extend(sample::renamings(&item.search.inputs, salt));
        variables.insert(REVISION.into(), 1.into());
        let declared = declaration(
            &item.token,
            &sample::renamed(&item.search.inputs, salt),
            &self.request.inputs,
            &self.request.options,
        );
        let resource = evaluated(&name, declared, Bindings { variables, seed: self.request.seed, tmp: tmp.into() });
        self.items[at].status = if resource.is_some() {
            Status::Trying(Trial { name, originals, began: Instant::now() })
        } else {
            Status::Refused
        };
        resource.map(|resource| Resource { depends_on, ..resource })
    }

    pub fn hear(&mut self, trial: &str, result: TrialResult) {
        let is_it = |item: &Item| matches!(&item.status, Status::Trying(Trial { name, .. }) if name == trial);
        let Some(at) = self.items.values().position(is_it) else { return };
        let Status::Trying(Trial { originals, began, .. }) =
            std::mem::replace(&mut self.items[at].status, Status::Waiting)
        else {
            return;
        };
        self.items[at].suspected = None;
        match result {
            TrialResult::BrokeRule => self.items[at].status = Status::BrokeRule,
            TrialResult::Accepted(outcome) => {
                let item = &mut self.items[at];
                item.id = id_of(&outcome).filter(|_| !outcome.partial);
                item.status = Status::Accepted(outcome);
                if item.role == Role::Bare && item.depth == 0 {
                    let bare = format!("{}{BARE}", self.stems[&item.token]);
                    self.add_variants(&bare);
                }
            }
            TrialResult::Refused(refusal) => {
                let refusal = originals.iter().fold(refusal, |text, (sent, original)| text.replace(sent, original));
                let Item { token, search, .. } = &self.items[at];
                let is_quoted = |value: &Value| {
                    value["fn::secret"]
                        .as_str()
                        .is_some_and(|secret| secret.starts_with("canary") && refusal.contains(secret))
                };
                if self.revealing.is_none() && special::descendants(&search.inputs).any(is_quoted) {
                    let inputs = sample::renamed(&search.inputs, self.request.seed_for(REVEALING));
                    self.revealing = Some(Sample { token: token.clone(), inputs, is_accepted: false });
                }
                let (refused, took) = (search.inputs.clone(), began.elapsed());
                self.items[at].waited += if took > SLOW_REFUSAL { took } else { Duration::ZERO };
                let most = if self.items[at].role == Role::Bare { MOST_WAIT } else { MOST_WAIT / 3 };
                if self.items[at].waited > most
                    || !self.with_search(at, |search, repairer| search.advance(repairer, &refusal))
                {
                    self.items[at].status = Status::Refused;
                }
                let item = &mut self.items[at];
                if item.search.furthest == refused || item.refusal.is_none() {
                    item.refusal = Some((refusal, took));
                }
            }
        }
    }
}

fn id_of(outcome: &Outcome) -> Option<String> {
    outcome.id.clone().filter(|id| id != NO_ID)
}

/// None if it is missing or empty, and so of no use as an input.
pub(super) fn output_of(outcome: &Outcome, output: &str) -> Option<Value> {
    let value = if output == "id" {
        id_of(outcome).map(Value::from)
    } else {
        outcome.outputs.decode().ok()?.shift_remove(output)
    };
    let value = value.filter(|value| special::revealed(value).as_str().is_some_and(|text| !text.is_empty()));
    value.or_else(|| outcome.partial.then(special::unknown))
}

/// The resource that a scenario with this declaration would register.
pub fn evaluated(name: &str, declaration: Value, bindings: Bindings) -> Option<Resource> {
    let variables: Value = bindings.variables.keys().map(|name| (name, "")).collect();
    let document =
        json!({"version": 1, "variables": variables, "resources": {name: declaration}, "steps": ["preview"]});
    let plan = Scenario::parse("a trial", &yaml::to_string(&document), Path::new(".")).ok()?.plan(&bindings).ok()?;
    match plan.steps[0].stack.declarations.first()?.members.member(0, &|_| Arc::default()).ok()? {
        Member::Resource(resource) => Some(*resource),
        Member::Invoke(_) | Member::Outputs(_) => None,
    }
}
