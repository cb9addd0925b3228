//! What a log shows of the stack's state: the old inputs and outputs in requests, and the new ones in responses.

use indexmap::IndexMap;
use model::Method;
use scenario::Action;
use serde_json::{Map, Value};

use super::recording::{Identity, Recording, identity};
use crate::sources::grpc_log::Entry;

/// A resource that exists. None stands for what the log does not show.
#[derive(Clone, Debug, Default)]
pub struct Existing {
    pub id: Option<String>,
    pub inputs: Option<Map<String, Value>>,
    pub outputs: Option<Map<String, Value>>,
}

pub type OldState = IndexMap<Identity, Existing>;

/// One operation's view of the state.
#[derive(Default)]
pub struct StateChanges {
    /// As the operation found them.
    found: OldState,
    /// As it left them. None for one that it deleted.
    left: IndexMap<Identity, Option<Existing>>,
}

impl Existing {
    fn of(id: &Value, inputs: &Value, outputs: &Value) -> Self {
        let id = id.as_str().filter(|id| !id.is_empty()).map(Into::into);
        Self { id, inputs: inputs.as_object().cloned(), outputs: outputs.as_object().cloned() }
    }

    fn fill_in(&mut self, other: Self) {
        let Self { id, inputs, outputs } = std::mem::take(self);
        *self = Self { id: id.or(other.id), inputs: inputs.or(other.inputs), outputs: outputs.or(other.outputs) };
    }
}

impl StateChanges {
    /// Takes each entry of a provider's call.
    pub fn add(&mut self, entry: &Entry, request: &Value) {
        let Some(resource) = request["urn"].as_str().map(identity) else { return };
        let has = |key: &str| request[key].as_object().is_some_and(|bag| !bag.is_empty());
        let old = |inputs: &str, outputs: &str| Existing::of(&request["id"], &request[inputs], &request[outputs]);
        let found = match entry.method() {
            _ if self.left.contains_key(&resource) => None,
            Method::Check if has("olds") => Some(old("olds", "")),
            Method::Diff | Method::Update => Some(old("oldInputs", "olds")),
            Method::Read if has("inputs") || has("properties") => Some(old("inputs", "properties")),
            Method::Delete => Some(old("oldInputs", "properties")),
            _ => None,
        };
        if let Some(found) = found {
            self.found.entry(resource.clone()).or_default().fill_in(found);
        }
        if entry.response.is_none()
            || !matches!(entry.method(), Method::Create | Method::Update | Method::Read | Method::Delete)
        {
            return;
        }
        let response = entry.response_tree();
        let left = match entry.method() {
            Method::Create => Some(Existing::of(&response["id"], &request["properties"], &response["properties"])),
            Method::Update => Some(Existing::of(&request["id"], &request["news"], &response["properties"])),
            Method::Read => Some(Existing::of(&response["id"], &response["inputs"], &response["properties"]))
                .filter(|read| read.id.is_some()),
            // A replacement that was created first outlives the Delete.
            _ => self.left.get(&resource).cloned().flatten().filter(|new| new.id.as_deref() != request["id"].as_str()),
        };
        self.left.insert(resource, left);
    }
}

/// The resources that there were when the operation at `index` began.
pub fn state_before(recording: &Recording, index: usize) -> OldState {
    let mut state = OldState::new();
    // One that the log shows only later was there all along.
    for (_, step) in &recording.steps {
        let found = step.state.found.iter().filter(|(resource, _)| recording.before.contains_key(*resource));
        found.for_each(|(resource, found)| state.entry(resource.clone()).or_default().fill_in(found.clone()));
    }
    for (at, (action, step)) in recording.steps.iter().enumerate().take(index + 1) {
        for (resource, found) in &step.state.found {
            let known = state.entry(resource.clone()).or_default();
            let earlier = std::mem::replace(known, found.clone());
            known.fill_in(earlier);
        }
        for (resource, left) in step.state.left.iter().filter(|_| at < index && !matches!(action, Action::Preview)) {
            state.insert(resource.clone(), left.clone().unwrap_or_default());
        }
    }
    state.retain(|_, resource| resource.id.is_some() || resource.inputs.is_some() || resource.outputs.is_some());
    state
}
