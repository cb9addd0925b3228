//! A provider's schema, and values for its resources' inputs. Values are spelt as in a scenario.

pub mod arbitrary;
pub mod formats;
pub mod links;
pub mod prose;
pub mod sample;
pub mod slots;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use model::{Error, text::matches_wildcard};
use serde::Deserialize;
use serde_json::Value;

pub type Properties = IndexMap<String, Arc<Property>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Package {
    pub name: String,
    pub config: Config,
    pub resources: BTreeMap<String, Resource>,
    types: BTreeMap<String, Arc<Object>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub variables: Properties,
    /// Despite its name in the schema, it lists the variables that are required.
    #[serde(rename = "defaults")]
    pub required: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    /// The words of its type's name.
    #[serde(skip)]
    name: Vec<String>,
    pub description: String,
    pub input_properties: Properties,
    pub required_inputs: Vec<String>,
    #[serde(rename = "properties")]
    outputs: BTreeMap<String, serde::de::IgnoredAny>,
    pub is_component: bool,
    /// It exists only in the SDKs.
    is_overlay: bool,
    deprecation_message: String,
}

/// An object or an enumeration.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    properties: Properties,
    required: Vec<String>,
    r#enum: Vec<Choice>,
}

#[derive(Debug, Deserialize)]
struct Choice {
    value: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Property {
    pub description: String,
    pub secret: bool,
    /// Never a secret or unknown.
    pub plain: bool,
    r#type: String,
    #[serde(rename = "$ref")]
    reference: String,
    items: Option<Arc<Property>>,
    additional_properties: Option<Arc<Property>>,
    one_of: Vec<Arc<Property>>,
    r#const: Option<Value>,
    default: Option<Value>,
    deprecation_message: String,
    replace_on_changes: bool,
    will_replace_on_changes: bool,
}

/// What a property holds.
pub enum Shape {
    /// One of these values.
    Among(Vec<Value>),
    Boolean,
    Integer,
    Number,
    Text,
    List(Arc<Property>),
    Map(Arc<Property>),
    Object(Arc<Object>),
    Union(Vec<Arc<Property>>),
    Asset,
    Archive,
    /// Also what another package defines.
    Any,
}

impl Object {
    pub fn has_required(&self) -> bool {
        !self.required.is_empty()
    }
}

impl Package {
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let mut package: Self = serde_json::from_str(text)?;
        package.resources.iter_mut().for_each(|(token, resource)| resource.name = model::names::of_type(token));
        Ok(package)
    }

    fn shape(&self, property: &Property) -> Shape {
        // The schema's default for the members of a list or map.
        let or_text = |member: &Option<Arc<Property>>| {
            member.clone().unwrap_or_else(|| Arc::new(Property { r#type: "string".into(), ..Property::default() }))
        };
        if let Some(constant) = &property.r#const {
            return Shape::Among(vec![literal(constant)]);
        } else if !property.one_of.is_empty() {
            return Shape::Union(property.one_of.clone());
        }
        match (self.referent(property), property.reference.as_str(), property.r#type.as_str()) {
            (Some((_, object)), ..) if object.r#enum.is_empty() => Shape::Object(object.clone()),
            (Some((_, object)), ..) => {
                Shape::Among(object.r#enum.iter().map(|choice| literal(&choice.value)).collect())
            }
            (_, "pulumi.json#/Asset", _) => Shape::Asset,
            (_, "pulumi.json#/Archive", _) => Shape::Archive,
            (_, "pulumi.json#/Any" | "pulumi.json#/Json", _) => Shape::Any,
            (.., "boolean") => Shape::Boolean,
            (.., "integer") => Shape::Integer,
            (.., "number") => Shape::Number,
            (.., "string") => Shape::Text,
            (.., "array") => Shape::List(or_text(&property.items)),
            (.., "object") => Shape::Map(or_text(&property.additional_properties)),
            _ => Shape::Any,
        }
    }

    fn referent(&self, property: &Property) -> Option<(&String, &Arc<Object>)> {
        let token = property.reference.strip_prefix("#/types/")?;
        self.types.get_key_value(&token.replace("%2F", "/").replace("%2f", "/").replace("%3A", ":"))
    }

    /// The types that the patterns name, or else all that a provider serves; the common ones first.
    pub fn choose(&self, patterns: &[String]) -> Result<Vec<&str>, Error> {
        let served = || self.resources.iter().filter(|(_, resource)| !resource.is_overlay).map(|(token, _)| &**token);
        let name = |token: &str| token.rsplit(':').next().unwrap_or_default().to_owned();
        let is_named =
            |pattern: &str, token: &str| matches_wildcard(pattern, token) || matches_wildcard(pattern, &name(token));
        if let Some(pattern) = patterns.iter().find(|pattern| !served().any(|token| is_named(pattern, token))) {
            let names: Vec<_> =
                served().map(|token| if pattern.contains(':') { token.into() } else { name(token) }).collect();
            let hint =
                yaml::closest(pattern, names.iter().map(String::as_str)).map(|near| format!("; did you mean {near}?"));
            let hint = hint.unwrap_or_default();
            return Err(Error::BadInput(format!("--type {pattern}: {} has no such resource type{hint}", self.name)));
        }
        let is_chosen = |token: &&str| patterns.is_empty() || patterns.iter().any(|pattern| is_named(pattern, token));
        let mut chosen: Vec<_> = served().filter(is_chosen).collect();
        if chosen.is_empty() {
            return Err(Error::Inconclusive(format!("the schema of {} has no resource types", self.name)));
        }
        chosen.sort_by_cached_key(|token| self.obscurity(token));
        Ok(chosen)
    }

    /// A schema does not say what is used most. Types in the main module that stand on their own and need little come
    /// close, and generated inputs suit them best.
    fn obscurity(&self, token: &str) -> impl Ord + use<> {
        let resource = &self.resources[token];
        let module = token.split(':').nth(1).unwrap_or_default();
        let is_main = matches!(module.split('/').next(), Some("index" | "core" | ""));
        let is_unstable = ["alpha", "beta", "preview"].iter().any(|word| module.contains(word));
        // Such as BucketPolicy beside Bucket.
        let extends_another = token.char_indices().any(|(at, _)| self.resources.contains_key(&token[..at]));
        let size = (resource.required_inputs.len(), self.types_used(resource));
        (resource.is_component, !resource.deprecation_message.is_empty(), is_unstable, extends_another, !is_main, size)
    }

    /// Counts far enough to tell small from large.
    fn types_used(&self, resource: &Resource) -> usize {
        let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(resource.input_properties.values()));
        while let Some(property) = pending.pop().filter(|_| seen.len() < 20) {
            pending.extend(property.items.iter().chain(&property.additional_properties).chain(&property.one_of));
            if let Some((_, object)) = self.referent(property).filter(|(token, _)| seen.insert(*token)) {
                pending.extend(object.properties.values());
            }
        }
        seen.len()
    }
}

/// `value`, spelt so that a scenario does not interpolate it.
pub fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.replace("${", "$${"), literal(field))).collect(),
        other => other.clone(),
    }
}

/// `value` with each of its texts changed, but not its keys.
pub fn map_texts(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, change)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, map_texts(field, change))).collect(),
        other => other.clone(),
    }
}

/// Whether it is a function of a scenario's, such as `fn::secret`.
pub fn is_call(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.keys().any(|key| key.starts_with("fn::")))
}

/// Adds the properties of `over` to `base`, object by object. Where `base` holds anything else, `over` wins.
pub fn merge(base: &mut Value, over: &Value) {
    match over.as_object() {
        Some(fields) if base.is_object() && !is_call(base) && !is_call(over) => {
            fields.iter().for_each(|(key, field)| merge(&mut base[key], field));
        }
        _ => base.clone_from(over),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    pub fn zoo() -> Package {
        let node = json!({"$ref": "#/types/zoo:tree%2Fv1:Node"});
        let schema = json!({
            "name": "zoo",
            "types": {"zoo:tree/v1:Node": {
                "properties": {"next": node, "children": {"type": "array", "items": node}, "size": {"type": "integer"}},
                "required": ["next", "children", "size"],
            }},
            "resources": {
                "zoo:index:Cage": {"inputProperties": {
                    "kind": {"const": "Cage"}, "labels": {"type": "object"}, "pin": {"type": "string", "secret": true},
                }},
                "zoo:index:CageDoor": {},
                "zoo:index:Ghost": {"isOverlay": true},
                "zoo:index:Park": {"isComponent": true},
                "zoo:tree/v1:Tree": {"inputProperties": {"root": node}, "requiredInputs": ["root"]},
            },
        });
        Package::parse(&schema.to_string()).unwrap()
    }

    #[test]
    fn common_types_come_first_and_overlays_never() {
        assert_eq!(
            zoo().choose(&[]).unwrap(),
            ["zoo:index:Cage", "zoo:tree/v1:Tree", "zoo:index:CageDoor", "zoo:index:Park"]
        );
        assert_eq!(zoo().choose(&["Cage*".into()]).unwrap(), ["zoo:index:Cage", "zoo:index:CageDoor"]);
        assert!(zoo().choose(&["Tre".into()]).unwrap_err().to_string().ends_with("did you mean Tree?"));
    }
}
