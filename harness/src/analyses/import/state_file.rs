//! Writes redacted resources in the format of `pulumi stack export`, for a scenario's `state`.

use std::collections::HashMap;

use indexmap::IndexMap;
use model::urn::{self, PROVIDER_PREFIX, STACK_TYPE, Urn};
use pulumi_stress_proto::special::{self, SIGNATURE};
use serde_json::{Map, Value, json};

pub const STATE_FILE: &str = "state.json";
/// The stack and the project of a state that is made from a log.
const NAME: &str = "imported";

#[derive(Default)]
pub struct StateFile {
    /// Each with its bags still in wire form.
    resources: IndexMap<String, Value>,
    /// What a reference that holds one of these keys stands for.
    references: HashMap<String, Value>,
}

/// A resource of a log, as the scenario registers it. Others are named by their keys in the scenario.
pub struct Logged<'a> {
    pub key: &'a str,
    pub type_token: &'a str,
    pub name: &'a str,
    pub id: String,
    pub inputs: Map<String, Value>,
    pub outputs: Map<String, Value>,
    pub parent: Option<&'a str>,
    pub provider: Option<&'a str>,
    pub dependencies: Vec<&'a str>,
}

impl StateFile {
    /// `key` is what references to it hold.
    pub fn add(&mut self, key: &str, resource: Value) {
        let reference = special::reference(resource["urn"].as_str().unwrap_or_default(), resource["id"].as_str());
        self.references.insert(key.to_owned(), reference);
        // A replaced resource that is yet to be deleted has the URN of its replacement.
        let suffix = if self.resources.contains_key(key) { self.resources.len().to_string() } else { String::new() };
        self.resources.insert(format!("{key}{suffix}"), resource);
    }

    /// The default provider of a package, which is named by its version.
    pub fn add_default_provider(&mut self, package: &str, version: Option<&str>, mut inputs: Map<String, Value>) {
        let (type_token, version) =
            (format!("{PROVIDER_PREFIX}{package}"), version.map(|it| it.trim_start_matches('v')));
        let name = version.map_or("default".into(), |version| format!("default_{}", version.replace('.', "_")));
        inputs.extend(version.map(|version| ("version".into(), version.into())));
        let urn = urn::new(NAME, NAME, None, &type_token, &name);
        self.add(
            &type_token,
            json!({"urn": urn, "custom": true, "id": "default", "type": type_token, "inputs": inputs}),
        );
    }

    /// Each must come after those that it names.
    pub fn add_logged(&mut self, logged: Logged) {
        let Logged { key, type_token, name, id, inputs, outputs, parent, provider, dependencies } = logged;
        let root = urn::new(NAME, NAME, None, STACK_TYPE, &format!("{NAME}-{NAME}"));
        if !self.resources.contains_key(STACK_TYPE) {
            self.resources.shift_insert(
                0,
                STACK_TYPE.into(),
                json!({"urn": root, "custom": false, "type": STACK_TYPE}),
            );
        }
        let parent = parent.and_then(|key| self.urn_of(key)).unwrap_or(root);
        let urn = urn::new(NAME, NAME, Some(&parent), type_token, name);
        let dependencies = Vec::from_iter(dependencies.into_iter().filter_map(|key| self.urn_of(key)));
        let mut resource = json!({"urn": urn, "custom": true, "id": id, "type": type_token, "parent": parent, "dependencies": dependencies});
        (resource["inputs"], resource["outputs"]) = (inputs.into(), outputs.into());
        let default = format!("{PROVIDER_PREFIX}{}", urn::package_of(type_token));
        if provider.is_none() && !urn::is_provider(&urn) && !self.resources.contains_key(&default) {
            self.add_default_provider(urn::package_of(type_token), None, Map::new());
        }
        if let Some(provider) = self.resources.get(provider.unwrap_or(&default)).filter(|_| !urn::is_provider(&urn)) {
            let [urn, id] = ["urn", "id"].map(|field| provider[field].as_str().unwrap_or_default());
            resource["provider"] = format!("{urn}::{id}").into();
        }
        self.add(key, resource);
    }

    fn urn_of(&self, key: &str) -> Option<Urn> {
        self.resources.get(key)?["urn"].as_str().map(Into::into)
    }

    pub fn text(mut self) -> String {
        let resources = std::mem::take(&mut self.resources).into_values().map(|resource| self.stored(resource));
        format!("{:#}\n", json!({"version": 3, "deployment": {"resources": Value::from_iter(resources)}}))
    }

    /// A state has a secret's contents as JSON within text.
    fn stored(&self, mut value: Value) -> Value {
        match special::signature(&value) {
            Some(special::SECRET) => {
                return json!({SIGNATURE: special::SECRET, "plaintext": self.stored(value["value"].take()).to_string()});
            }
            Some(special::REFERENCE) => {
                let key = value["urn"].as_str().unwrap_or_default();
                return self.references.get(key).cloned().unwrap_or_else(|| key.into());
            }
            _ => {}
        }
        match value {
            Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, self.stored(field))).collect(),
            Value::Array(items) => items.into_iter().map(|item| self.stored(item)).collect(),
            other => other,
        }
    }
}
