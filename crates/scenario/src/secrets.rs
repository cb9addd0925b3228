//! Secrets among the values that variables get from outside, as by `--set`.

use pulumi_stress_proto::special;
use secrets::{
    MASK,
    find::{FUNCTION, has_secret},
};
use serde_json::{Value, json};

use super::{Scenario, Variables};

impl Scenario {
    /// A variable's new value, as this file would have to spell it: a secret stays one, whoever sets it.
    pub fn spelt(&self, name: &str, value: &Value) -> Value {
        let is_declared = self.root.get("variables").and_then(|all| all.get(name)?.get(FUNCTION)).is_some();
        if is_declared && value.get(FUNCTION).is_none() { json!({ FUNCTION: value }) } else { value.clone() }
    }

    /// Variables as they may be printed or stored.
    pub fn shown(&self, variables: &Variables) -> Variables {
        let shown =
            |name, value: &Value| if has_secret(&self.spelt(name, value)) { MASK.into() } else { value.clone() };
        variables.iter().map(|(name, value)| (name.clone(), shown(name, value))).collect()
    }
}

/// With the protocol's mark in place of each `fn::secret`.
pub(super) fn marked(value: Value) -> Value {
    match value {
        Value::Object(mut fields) if fields.len() == 1 && fields.contains_key(FUNCTION) => {
            special::secret(marked(fields[FUNCTION].take()))
        }
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, marked(field))).collect(),
        Value::Array(items) => items.into_iter().map(marked).collect(),
        plain => plain,
    }
}
