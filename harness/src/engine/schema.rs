//! The little that a scenario's resources need from a provider's schema, which Pulumi YAML reads for the same ends.

use std::{collections::HashMap, sync::Arc};

use model::timeline::Cause;
use pulumi_stress_proto::{Bag, rpc::GetSchemaRequest, special};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Deployment, Failed,
    marshal::{self, Keep},
    provider::Provider,
};
use crate::rpc::methods;

/// Package and version.
type Key = (String, Option<String>);

/// The schemas that the run has read.
#[derive(Default)]
pub struct Schemas(tokio::sync::Mutex<HashMap<Key, Arc<Index>>>);

#[derive(Default, Deserialize)]
pub struct Index {
    #[serde(default)]
    resources: HashMap<String, ResourceType>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceType {
    pub is_component: bool,
    input_properties: HashMap<String, Property>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Property {
    r#const: Option<Value>,
    secret: bool,
    plain: bool,
}

impl Index {
    /// The type that `token` names, in full or in Pulumi YAML's short forms, such as `random:RandomPet`.
    pub fn find(&self, token: &str) -> Option<(&String, &ResourceType)> {
        self.resources.get_key_value(token).or_else(|| {
            let (prefix, name) = token.rsplit_once(':')?;
            let module = if prefix.contains(':') { prefix.to_owned() } else { format!("{prefix}:index") };
            let (first, rest) = name.split_at_checked(1)?;
            let forms = [format!("{module}:{name}"), format!("{module}/{}{rest}:{name}", first.to_lowercase())];
            forms.iter().find_map(|form| self.resources.get_key_value(form))
        })
    }
}

impl ResourceType {
    /// Whether the SDKs let no program compute this input.
    pub fn is_fixed(&self, key: &str) -> bool {
        self.input_properties.get(key).is_some_and(|property| property.plain || property.r#const.is_some())
    }

    /// Adds the constants that are missing, such as a Kubernetes object's `kind`, and marks the secret inputs.
    pub fn complete(&self, inputs: &Bag) -> Result<Bag, Failed> {
        let constants =
            self.input_properties.iter().filter_map(|(key, property)| Some((key, property.r#const.as_ref()?)));
        let mut missing: Map<_, _> = constants
            .filter(|(key, _)| inputs.get(key).is_none())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        missing.sort_keys();
        let inputs = if missing.is_empty() { inputs.clone() } else { Bag::encode(&missing).merged(inputs) };
        let is_secret = |key: &str| self.input_properties.get(key).is_some_and(|property| property.secret);
        if !inputs.root().members().any(|(key, _)| is_secret(key)) {
            return Ok(inputs);
        }
        // One mark covers the whole property, as in an SDK, and so those inside it go.
        let mut plain = Keep { secrets: false, ..Keep::ALL }.apply(&inputs)?.decode()?;
        Ok(marshal::edit(&inputs, |fields| {
            for (key, value) in fields.iter_mut().filter(|(key, _)| is_secret(key)) {
                *value = special::secret(plain[key].take());
            }
        })?)
    }
}

impl Schemas {
    /// Asked once in a run. A provider without a usable schema has only plain resources.
    pub async fn of(&self, deployment: &Deployment, package: &str, provider: &Provider) -> Result<Arc<Index>, Failed> {
        let key = (package.to_owned(), deployment.stack.providers.get(package).and_then(|spec| spec.version.clone()));
        let mut schemas = self.0.lock().await;
        if let Some(index) = schemas.get(&key) {
            return Ok(index.clone());
        }
        deployment.control.proceed()?;
        let response =
            provider.plugin.call(methods::GET_SCHEMA.tolerating(|_| true), None, &GetSchemaRequest::default()).await;
        let index = match response {
            Ok(response) => serde_json::from_str(&response.schema).unwrap_or_default(),
            Err(failure) if failure.cause == Cause::Tolerated => Index::default(),
            Err(failure) => return deployment.control.settle(None, Err(failure.into())),
        };
        Ok(schemas.entry(key).or_insert(Arc::new(index)).clone())
    }
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::special::secret;
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_short_tokens_and_completes_their_inputs() {
        let inputs = json!({"kind": {"const": "Pet"}, "legs": {"const": 4}, "pin": {"secret": true}});
        let index: Index =
            serde_json::from_value(json!({"resources": {"zoo:index/housePet:HousePet": {"inputProperties": inputs}}}))
                .unwrap();
        let (token, found) = index.find("zoo:HousePet").unwrap();
        assert_eq!(token, "zoo:index/housePet:HousePet");
        let completed = found.complete(&Bag::from_value(&json!({"legs": 3, "pin": [secret(json!(1))]}))).unwrap();
        assert_eq!(
            Value::from(completed.decode().unwrap()),
            json!({"kind": "Pet", "legs": 3, "pin": secret(json!([1]))})
        );
        assert!(index.find("zoo:Lion").is_none());
    }
}
