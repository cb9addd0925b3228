//! Writes a redacted value in a scenario's syntax, so that it is sent as it was recorded.

use std::collections::HashMap;

use pulumi_stress_proto::special;
use serde_json::{Map, Value, json};

/// A variable that holds `fn`, through which a key can begin with `fn::` and not be a call.
pub const FN_VARIABLE: &str = "fn";

pub fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

#[derive(Default)]
pub struct Formatter {
    /// Texts that stand for an output, each with its `${…}`.
    pub outputs: HashMap<String, String>,
    /// The keys of the resources that may be referred to, each with its `${…}`.
    pub resources: HashMap<String, String>,
    /// Whether to refer to any. A step's `set` cannot.
    pub refers: bool,
    pub uses_fn_variable: bool,
    pub has_unknowns: bool,
}

impl Formatter {
    pub fn bag(&mut self, fields: &Map<String, Value>) -> Map<String, Value> {
        fields.iter().map(|(key, value)| (self.key(key), self.value(value))).collect()
    }

    fn key(&mut self, key: &str) -> String {
        let Some(rest) = key.strip_prefix("fn::") else { return escaped(key) };
        self.uses_fn_variable = true;
        format!("${{{FN_VARIABLE}}}::{}", escaped(rest))
    }

    fn value(&mut self, value: &Value) -> Value {
        match (value, special::signature(value)) {
            (_, Some(special::SECRET)) => json!({ "fn::secret": self.value(&value["value"]) }),
            (_, Some(special::ASSET)) => json!({ "fn::stringAsset": self.value(&value["text"]) }),
            (_, Some(special::ARCHIVE)) => json!({ "fn::assetArchive": self.value(&value["assets"]) }),
            (_, Some(_)) => {
                let key = value["urn"].as_str().unwrap_or_default();
                self.resources.get(key).filter(|_| self.refers).map_or(key, String::as_str).into()
            }
            (Value::Object(fields), _) => self.bag(fields).into(),
            (Value::Array(items), _) => items.iter().map(|item| self.value(item)).collect(),
            (Value::String(text), _) => {
                self.has_unknowns |= special::is_unknown(value);
                self.outputs.get(text).filter(|_| self.refers).cloned().unwrap_or_else(|| escaped(text)).into()
            }
            _ => value.clone(),
        }
    }
}
