//! The resources that the scenario starts with.

use model::urn;
use serde_json::{Map, Value};

use super::Builder;
use crate::analyses::import::{
    recording::{Identity, Recording, identity},
    state_file::Logged,
};

impl Builder<'_> {
    /// Adds a resource that exists before the first step, or a provider, which such a resource may need.
    pub(super) fn add_to_state(&mut self, identity: &Identity, name: &str, recording: &Recording) {
        let mut logged = recording.steps.iter().rev().filter_map(|(_, step)| step.resources.get(identity));
        let registered = logged.find(|resource| !resource.registration.is_null());
        let declared = self.versions.all().filter_map(|version| version.get(identity).copied()).last();
        let (id, inputs, outputs) = match (self.versions.state.get(identity), registered) {
            _ if self.versions.state.is_empty() => return,
            (_, Some(provider)) if urn::is_provider(identity) => {
                (name.to_owned(), self.redactor.settings(name, &provider.inputs).0, Map::new())
            }
            (Some(existing), _) => {
                if existing.outputs.is_none() {
                    self.notes.insert(
                        "the log lacks the old outputs of some resources, so the state repeats their inputs".into(),
                    );
                }
                let [inputs, outputs] = [&existing.inputs, &existing.outputs].map(Option::as_ref);
                let [inputs, outputs] = [inputs.or(outputs), outputs.or(inputs)]
                    .map(|bag| bag.map(|bag| self.redactor.bag(bag)).unwrap_or_default());
                (existing.id.as_ref().map_or(name.to_owned(), |id| self.redactor.text(id)), inputs, outputs)
            }
            (None, _) => return,
        };
        // Its URN must be the one that the scenario gives it.
        let registration = declared.or(registered).map_or(&Value::Null, |resource| &resource.registration);
        let key_of = |urn: &str| self.redactor.keys.get(&self::identity(urn)).map(String::as_str);
        self.state.add_logged(Logged {
            key: &self.redactor.keys[identity],
            type_token: urn::type_of(identity),
            name,
            id,
            inputs,
            outputs,
            parent: registration["parent"].as_str().and_then(key_of),
            provider: registration["provider"].as_str().map(urn::of_reference).and_then(key_of),
            dependencies: registration["dependencies"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .filter_map(key_of)
                .collect(),
        });
    }
}
