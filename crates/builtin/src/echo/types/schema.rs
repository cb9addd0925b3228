//! Types from a package's schema.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{Declared, Field, Name, Shape, Signature, Source, Token};

/// Entries stay text until they are needed: a cloud's schema has tens of thousands.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Schema {
    resources: HashMap<String, Box<RawValue>>,
    functions: HashMap<String, Box<RawValue>>,
    types: HashMap<String, Box<RawValue>>,
}

/// The entry for a token, which may be in one of Pulumi YAML's short forms.
fn entry(entries: &HashMap<String, Box<RawValue>>, token: &Token) -> Option<Value> {
    let Token { package, module, name, .. } = token;
    let found = entries.get(token.text).or_else(|| {
        let (first, rest) = name.split_at_checked(1)?;
        let bridged = format!("{package}:{module}/{}{rest}:{name}", first.to_lowercase());
        entries.get(&format!("{package}:{module}:{name}")).or(entries.get(&bridged))
    });
    serde_json::from_str(found?.get()).ok()
}

impl Source for Schema {
    fn resource(&mut self, token: &Token) -> Option<Signature> {
        let resource = entry(&self.resources, token)?;
        Some(Signature { inputs: keys(&resource["inputProperties"]), outputs: fields(&resource) })
    }

    fn function(&mut self, token: &Token) -> Option<Signature> {
        let function = entry(&self.functions, token)?;
        let result = function.get("outputs").unwrap_or(&function["returnType"]);
        Some(Signature { inputs: keys(&function["inputs"]["properties"]), outputs: fields(result) })
    }

    fn declared(&mut self, name: &Name) -> Option<Declared> {
        let (section, token) = name.path.split_once("#/")?.1.split_once('/')?;
        let token = percent_encoding::percent_decode_str(token).decode_utf8().ok()?;
        if section == "resources" {
            return Some(Declared::Resource(token.into_owned()));
        }
        let declared: Value = serde_json::from_str(self.types.get(&*token)?.get()).ok()?;
        Some(match declared["enum"].get(0) {
            Some(first) => Declared::Enum(first["value"].clone()),
            None => Declared::Object(fields(&declared)),
        })
    }
}

fn keys(properties: &Value) -> Vec<String> {
    properties.as_object().into_iter().flat_map(Map::keys).cloned().collect()
}

fn fields(object: &Value) -> Vec<Field> {
    let is_required = |name: &str| object["required"].as_array().into_iter().flatten().any(|listed| listed == name);
    let field = |(name, property): (&String, &Value)| Field {
        is_secret: property["secret"] == true,
        ..Field::new(name, shape(property), is_required(name))
    };
    object["properties"].as_object().into_iter().flatten().map(field).collect()
}

fn shape(property: &Value) -> Shape {
    if let Some(constant) = property.get("const") {
        return Shape::Constant(constant.clone());
    }
    match (property["$ref"].as_str(), property["type"].as_str()) {
        (Some(path), _) if path.starts_with("pulumi.json") => Shape::Any,
        (Some(path), _) => Shape::Named(Name { folder: Default::default(), path: path.to_owned() }),
        (_, Some("string")) => Shape::Text,
        (_, Some("integer" | "number")) => Shape::Number,
        (_, Some("boolean")) => Shape::Bool,
        (_, Some("array")) => Shape::List(Box::new(shape(&property["items"]))),
        (_, Some("object")) => Shape::Map,
        _ => property["oneOf"].get(0).map_or(Shape::Any, shape),
    }
}
