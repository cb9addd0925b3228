//! The little that a scenario's resources need from a provider's schema, which Pulumi YAML reads for the same ends.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use host::plugin::schema_cache::Build;
use model::timeline::Cause;
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, rpc::GetSchemaRequest, special};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};

use super::{
    Deployment, Failed,
    marshal::{self, Keep},
    plugin::Plugin,
    provider::Provider,
};
use crate::rpc::{CallFailure, methods};

/// For the runs of one command, by [`Build::key`].
static BY_BUILD: Mutex<BTreeMap<String, Arc<Index>>> = Mutex::new(BTreeMap::new());

/// Package and version.
type Key = (String, Option<String>);

/// The schemas that the run has read.
#[derive(Default)]
pub struct Schemas(tokio::sync::Mutex<HashMap<Key, Arc<Index>>>);

#[derive(Default, Deserialize)]
pub struct Index {
    #[serde(default)]
    resources: HashMap<String, ResourceType>,
    #[serde(default)]
    functions: HashMap<String, IgnoredAny>,
    #[serde(default)]
    types: HashMap<String, ObjectType>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectType {
    properties: HashMap<String, Property>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceType {
    pub is_component: bool,
    is_overlay: bool,
    pub(super) input_properties: HashMap<String, Property>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Property {
    #[serde(rename = "$ref")]
    reference: Option<Box<str>>,
    pub items: Option<Box<Property>>,
    pub additional_properties: Option<Box<Property>>,
    r#const: Option<Value>,
    secret: bool,
    plain: bool,
}

impl Index {
    /// Those of the object type that `property` refers to.
    pub(super) fn properties_of(&self, property: &Property) -> Option<&HashMap<String, Property>> {
        let token = property.reference.as_ref()?.strip_prefix("#/types/")?;
        let found = self.types.get(token).or_else(|| self.types.get(&token.replace("%2F", "/")));
        found.map(|object| &object.properties)
    }

    /// The type that `token` names, in full or in Pulumi YAML's short forms, such as `random:RandomPet`.
    pub fn find(&self, token: &str) -> Option<(&String, &ResourceType)> {
        find(&self.resources, token)
    }

    /// The same for a function, such as `aws:getRegion`.
    pub fn function(&self, token: &str) -> Option<&String> {
        find(&self.functions, token).map(|(token, _)| token)
    }
}

fn find<'a, T>(entries: &'a HashMap<String, T>, token: &str) -> Option<(&'a String, &'a T)> {
    entries.get_key_value(token).or_else(|| {
        let (prefix, name) = token.rsplit_once(':')?;
        let module = if prefix.contains(':') { prefix.to_owned() } else { format!("{prefix}:index") };
        let (first, rest) = name.split_at_checked(1)?;
        let forms = [format!("{module}:{name}"), format!("{module}/{}{rest}:{name}", first.to_lowercase())];
        forms.iter().find_map(|form| entries.get_key_value(form))
    })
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
    /// A provider without a usable schema has only plain resources.
    pub async fn of(&self, deployment: &Deployment, package: &str, provider: &Provider) -> Result<Arc<Index>, Failed> {
        let key = (package.to_owned(), deployment.stack.providers.get(package).and_then(|spec| spec.version.clone()));
        let mut schemas = self.0.lock().await;
        if let Some(index) = schemas.get(&key) {
            return Ok(index.clone());
        }
        deployment.control.proceed()?;
        let build = build_of(deployment, package, &provider.plugin).map(|build| build.key);
        let known = build.as_ref().and_then(|build| BY_BUILD.lock().get(build).cloned());
        let index = match known {
            Some(index) => index,
            None => match read(deployment, package, &provider.plugin).await {
                Ok(schema) => {
                    let index = Arc::new(serde_json::from_str::<Index>(&schema).unwrap_or_default());
                    BY_BUILD.lock().extend(build.map(|build| (build, index.clone())));
                    index
                }
                Err(failure) if failure.cause == Cause::Tolerated => Arc::default(),
                Err(failure) => return deployment.control.settle(None, Err(failure.into())),
            },
        };
        Ok(schemas.entry(key).or_insert(index).clone())
    }

    /// The type that `token` names, in a schema that the run has read.
    pub async fn full_token(&self, token: &str) -> Option<String> {
        self.0.lock().await.values().find_map(|index| Some(index.find(token)?.0.clone()))
    }

    /// The types of all the schemas that the run has read.
    pub async fn tokens(&self) -> BTreeSet<String> {
        let schemas = self.0.lock().await;
        let served = schemas.values().flat_map(|index| &index.resources).filter(|(_, found)| !found.is_overlay);
        served.map(|(token, _)| token.clone()).collect()
    }
}

fn build_of(deployment: &Deployment, package: &str, plugin: &Plugin) -> Option<Build> {
    let (engine, spec) = (&deployment.engine, deployment.stack.providers.get(package).cloned().unwrap_or_default());
    // A provider that a program has parameterized, or that we attached to, is not what its name would find.
    let is_as_specified = plugin.process.is_some() && plugin.package == package;
    let folders = [&*engine.dir, engine.sandbox.tmp()];
    is_as_specified.then(|| Build::of(package, &spec, folders, plugin.version().as_deref())).flatten()
}

/// From the cache, if this build of the provider has been asked before.
pub(super) async fn read(deployment: &Deployment, package: &str, plugin: &Plugin) -> Result<String, CallFailure> {
    let build = build_of(deployment, package, plugin);
    if let Some(schema) = build.as_ref().and_then(Build::stored_schema) {
        return Ok(schema);
    }
    let response = plugin.call(methods::GET_SCHEMA.tolerating(|_| true), None, &GetSchemaRequest::default()).await?;
    build.inspect(|build| build.store_schema(&response.schema));
    Ok(response.schema)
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
