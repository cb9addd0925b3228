//! The stack's state in the form of `pulumi stack export`, for state migrations and the comparison with the real CLI.

use pulumi_stress_proto::{Bag, special};
use serde_json::{Value, json};

use super::{
    Engine,
    state::{Origin, State},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SecretForm {
    LeftOut,
    PlainText,
}

impl Engine {
    /// Every resource, with its secrets left out.
    pub fn export(&self) -> Vec<Value> {
        let snapshot = self.snapshot.lock();
        let mut resources = Vec::from_iter(snapshot.all().map(|state| resource(state, SecretForm::LeftOut)));
        resources[snapshot.current.len()..].iter_mut().for_each(|replaced| replaced["delete"] = true.into());
        resources
    }
}

pub(super) fn resource(state: &State, secrets: SecretForm) -> Value {
    let State { links, options, .. } = state;
    let (timeouts, hooks) = (options.timeouts, &options.hooks);
    let seconds = |timeout: Option<std::time::Duration>| timeout.map(|timeout| timeout.as_secs_f64());
    let tree = |bag: &Bag| stored(bag.decode().unwrap_or_default().into(), secrets);
    let mut resource = without_unset(json!({
        "urn": state.urn,
        "type": model::urn::type_of(&state.urn),
        "id": state.id(),
        "inputs": tree(&state.inputs),
        "outputs": tree(&state.outputs),
        "parent": links.parent,
        "dependencies": Vec::from_iter(links.dependencies.iter().flat_map(|list| list.iter())),
        "propertyDependencies": links.by_input,
        "provider": state.provider,
        "external": state.origin == Origin::External,
        "initErrors": state.unfinished.then_some(["its last Create or Update failed"]),
        "pendingReplacement": state.pending_replacement,
        "taint": state.tainted,
        "refreshBeforeUpdate": state.refresh_before_update,
        "importID": state.import_id,
        "protect": options.protect,
        "retainOnDelete": options.retain_on_delete,
        "deletedWith": options.deleted_with,
        "replaceWith": options.replace_with,
        "ignoreChanges": options.ignore_changes,
        "replaceOnChanges": options.replace_on_changes,
        "additionalSecretOutputs": options.secret_outputs,
        "customTimeouts": without_unset(json!({
            "create": seconds(timeouts.create),
            "update": seconds(timeouts.update),
            "delete": seconds(timeouts.delete),
            "read": seconds(timeouts.read),
        })),
        "resourceHooks": without_unset(json!({
            "BeforeCreate": hooks.before_create,
            "AfterCreate": hooks.after_create,
            "BeforeUpdate": hooks.before_update,
            "AfterUpdate": hooks.after_update,
            "BeforeDelete": hooks.before_delete,
            "AfterDelete": hooks.after_delete,
            "OnError": hooks.on_error,
        })),
    }));
    resource["custom"] = state.id.is_some().into();
    if !options.replacement_trigger.is_empty() {
        resource["replacementTrigger"] = tree(&options.replacement_trigger)["value"].take();
    }
    resource
}

fn without_unset(mut object: Value) -> Value {
    let unset = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !unset.contains(value)));
    object
}

/// A value as a checkpoint has it.
fn stored(mut value: Value, secrets: SecretForm) -> Value {
    match (special::signature(&value), secrets) {
        (Some(special::SECRET), SecretForm::LeftOut) => return special::secret(Value::Null),
        (Some(special::SECRET), SecretForm::PlainText) => {
            let mut inner = stored(value["value"].take(), secrets);
            inner.sort_all_objects();
            return json!({special::SIGNATURE: special::SECRET, "plaintext": inner.to_string()});
        }
        (Some(special::REFERENCE), _) => {
            let mut reference = special::reference(value["urn"].as_str().unwrap_or_default(), value["id"].as_str());
            reference["packageVersion"] = value["packageVersion"].as_str().unwrap_or_default().into();
            return reference;
        }
        _ => {}
    }
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, stored(field, secrets))).collect(),
        Value::Array(items) => items.into_iter().map(|item| stored(item, secrets)).collect(),
        other => other,
    }
}
