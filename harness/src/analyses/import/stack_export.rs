//! Makes a redacted copy of a `pulumi stack export`, and a scenario that starts from it.

use std::collections::HashMap;

use indexmap::IndexSet;
use model::urn;
use pulumi_stress_proto::Bag;
use scenario::{SavedResource, SavedStack};
use secrets::find;
use serde_json::{Map, Value, json};

use super::{
    Options,
    document::{Document, header},
    recording::identity,
    redact::Redactor,
    state_file::{STATE_FILE, StateFile},
};

struct Copier {
    redactor: Redactor,
    options: Options,
    /// The redacted form of each URN.
    urns: HashMap<String, String>,
    taken: IndexSet<String>,
    notes: IndexSet<String>,
}

pub fn document(saved: &SavedStack, options: Options) -> Document {
    let types = saved.resources.iter().map(|resource| urn::type_of(&resource.urn));
    let redactor = Redactor::new(secrets_in(saved), types, options);
    let mut copier = Copier { redactor, options, urns: HashMap::new(), taken: IndexSet::new(), notes: IndexSet::new() };
    for resource in &saved.resources {
        let urn = copier.urn(&resource.urn);
        copier.redactor.keys.insert(identity(&resource.urn), urn);
    }
    let mut file = StateFile::default();
    for resource in &saved.resources {
        file.add(&copier.urn(&resource.urn), copier.resource(resource));
    }

    let (mut variables, mut providers) = (Map::new(), Map::new());
    for provider in saved.resources.iter().filter(|resource| urn::is_default_provider(&resource.urn)) {
        let package = urn::package_of(urn::type_of(&provider.urn));
        // The version of a parameterized package is not that of its plugin.
        let is_plain =
            provider.inputs.get("__internal").is_none_or(|internal| internal.get("parameterization").is_none());
        if let Some(version) = provider.inputs.get("version").and_then(|version| version.as_str()).filter(|_| is_plain)
        {
            variables.insert(format!("{package}_version"), version.into());
            providers.insert(package.into(), json!({"version": format!("${{{package}_version}}")}));
        }
    }
    if !saved.pending_operations.is_empty() {
        copier.notes.insert("the stack's pending operations are left out".into());
    }
    if saved.resources.iter().any(|resource| resource.extension.is_some()) {
        copier.notes.insert("the parameters of extension packages are left out".into());
    }
    let notes = Vec::from_iter(copier.notes.into_iter().chain(copier.redactor.notes()));
    let mut scenario =
        json!({"state": STATE_FILE, "variables": variables, "providers": providers, "steps": ["preview"]});
    scenario.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| *value != json!({})));
    let text = header("a stack export", &notes) + &yaml::to_string(&scenario);
    let resources =
        saved.resources.iter().filter(|resource| resource.custom && !urn::is_provider(&resource.urn)).count();
    Document { text, state: Some(file.text()), resources, names: HashMap::new(), steps: vec!["preview"], notes }
}

fn secrets_in(saved: &SavedStack) -> IndexSet<String> {
    let mut secrets = IndexSet::new();
    let add = &mut |text: &str| _ = secrets.insert(text.to_owned());
    for resource in &saved.resources {
        for bag in [&resource.inputs, &resource.outputs, &resource.replacement_trigger].map(fields) {
            if urn::is_provider(&resource.urn) {
                find::credentials(&bag, add);
            }
            let bag = Value::from(bag);
            if urn::type_of(&resource.urn) == find::KUBERNETES_SECRET {
                find::kubernetes_data(&bag, add);
            }
            find::secrets(&bag, add);
        }
    }
    secrets
}

fn fields(bag: &Bag) -> Map<String, Value> {
    bag.decode().unwrap_or_default()
}

impl Copier {
    fn urn(&mut self, original: &str) -> String {
        if let Some(known) = self.urns.get(original) {
            return known.clone();
        }
        let mut parts = original.trim_start_matches("urn:pulumi:").splitn(4, "::");
        let [stack, project, types, name] = [(); 4].map(|()| parts.next().unwrap_or_default());
        let [stack, project] = [stack, project].map(|part| self.redactor.text(part));
        let name = if urn::is_default_provider(original) { name.into() } else { self.redactor.text(name) };
        let mut urn = format!("urn:pulumi:{stack}::{project}::{types}::{name}");
        // Names that differed only in a secret must still differ.
        if !self.taken.insert(urn.clone()) {
            urn += &format!("-{}", self.urns.len());
        }
        self.urns.entry(original.into()).or_insert(urn).clone()
    }

    fn urns(&mut self, urns: &[impl AsRef<str>]) -> Value {
        urns.iter().map(|urn| self.urn(urn.as_ref())).collect()
    }

    fn paths(&mut self, paths: &[String]) -> Value {
        paths.iter().map(|path| self.redactor.path(path)).collect()
    }

    fn resource(&mut self, saved: &SavedResource) -> Value {
        let type_token = urn::type_of(&saved.urn);
        let provider = saved.provider.as_deref().and_then(|reference| reference.rsplit_once("::"));
        let by_input = saved.property_dependencies.iter().flatten();
        let by_input =
            by_input.map(|(key, urns)| (self.redactor.key(key, false), self.urns(urns.as_deref().unwrap_or_default())));
        let by_input = Value::from_iter(by_input);
        let mut resource = json!({
            "urn": self.urn(&saved.urn),
            "custom": saved.custom,
            "id": self.redactor.text(&saved.id),
            "type": type_token,
            "parent": saved.parent.as_deref().map(|urn| self.urn(urn)),
            "provider": provider.map(|(urn, id)| format!("{}::{}", self.urn(urn), self.redactor.text(id))),
            "dependencies": self.urns(saved.dependencies.as_deref().unwrap_or_default()),
            "propertyDependencies": by_input,
            "delete": saved.delete,
            "pendingReplacement": saved.pending_replacement,
            "taint": saved.taint,
            "refreshBeforeUpdate": saved.refresh_before_update,
            "replacementTrigger": self.redactor.bag(&fields(&saved.replacement_trigger)).values().next(),
            "external": saved.external,
            "protect": saved.protect,
            "retainOnDelete": saved.retain_on_delete,
            "deletedWith": saved.deleted_with.as_deref().map(|urn| self.urn(urn)),
            "replaceWith": self.urns(&saved.replace_with),
            "viewOf": saved.view_of.as_deref().map(|urn| self.urn(urn)),
            "importID": saved.import_id.as_deref().map(|id| self.redactor.text(id)),
            "initErrors": Value::from_iter(saved.init_errors.iter().map(|error| self.redactor.text(error))),
            "additionalSecretOutputs": self.paths(&saved.additional_secret_outputs),
            "ignoreChanges": self.paths(&saved.ignore_changes),
            "replaceOnChanges": self.paths(&saved.replace_on_changes),
            "customTimeouts": saved.custom_timeouts,
        });
        let unset = [Value::Null, json!(false), json!(""), json!([]), json!({})];
        resource.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !unset.contains(value)));
        if urn::is_provider(&saved.urn) {
            resource["inputs"] = self.provider_inputs(urn::package_of(type_token), fields(&saved.inputs)).into();
        } else {
            resource["inputs"] = self.redactor.bag(&fields(&saved.inputs)).into();
            resource["outputs"] = self.redactor.bag(&fields(&saved.outputs)).into();
        }
        resource
    }

    /// `version` and `__internal` say which plugin to start, and so stay as they are unless they hold a secret.
    fn provider_inputs(&mut self, package: &str, inputs: Map<String, Value>) -> Map<String, Value> {
        let (mut kept, note) = self.redactor.settings(package, &inputs);
        self.notes.extend(note);
        kept.extend(inputs.get("version").map(|version| ("version".into(), version.clone())));
        match inputs.get("__internal").filter(|internal| **internal != json!({})) {
            Some(internal) if !self.options.anonymize && !self.redactor.has_secret(internal) => {
                kept.insert("__internal".into(), internal.clone());
            }
            Some(_) => {
                _ = self
                    .notes
                    .insert(format!("where the plugin of {package} comes from, and its parameters, are left out"))
            }
            None => {}
        }
        kept
    }
}
