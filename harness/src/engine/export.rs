//! The stack's state in the words of `pulumi stack export`, for the comparison with the real CLI.

use pulumi_stress_proto::{Bag, special};
use serde_json::{Value, json};

use super::{
    Engine,
    state::{Origin, State},
};

impl Engine {
    /// Every resource, with its secrets left out.
    pub fn export(&self) -> Vec<Value> {
        let snapshot = self.snapshot.lock();
        let current = snapshot.current.values().map(|state| resource(state, false));
        current.chain(snapshot.pending_delete.iter().map(|state| resource(state, true))).collect()
    }
}

fn resource(state: &State, is_pending_delete: bool) -> Value {
    let State { links, options, .. } = state;
    json!({
        "urn": state.urn,
        "id": state.id(),
        "custom": state.id.is_some(),
        "delete": is_pending_delete,
        "inputs": without_secrets(&state.inputs),
        "outputs": without_secrets(&state.outputs),
        "parent": links.parent,
        "dependencies": Vec::from_iter(links.dependencies.iter().flat_map(|list| list.iter())),
        "propertyDependencies": links.by_input,
        "provider": state.provider,
        "external": state.origin == Origin::External,
        "initErrors": state.unfinished,
        "pendingReplacement": state.pending_replacement,
        "refreshBeforeUpdate": state.refresh_before_update,
        "replacementTrigger": without_secrets(&options.replacement_trigger)["value"],
        "importID": state.import_id,
        "protect": options.protect,
        "retainOnDelete": options.retain_on_delete,
        "deletedWith": options.deleted_with,
        "replaceWith": options.replace_with,
        "ignoreChanges": options.ignore_changes,
        "replaceOnChanges": options.replace_on_changes,
        "additionalSecretOutputs": options.secret_outputs,
    })
}

fn without_secrets(bag: &Bag) -> Value {
    fn strip(value: &mut Value) {
        match value {
            _ if special::is_secret(value) => *value = special::secret(Value::Null),
            Value::Object(fields) => fields.values_mut().for_each(strip),
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut tree = bag.decode().unwrap_or_default().into();
    strip(&mut tree);
    tree
}
