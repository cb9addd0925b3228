//! Secrets among the values that variables get from outside, as by `--set`.

use pulumi_stress_proto::special;
use secrets::MASK;
use serde_json::{Value, json};

use super::{Scenario, Variables};

const SECRET: &str = "fn::secret";

impl Scenario {
    /// A variable's new value, as this file would have to spell it: a secret stays one, whoever sets it.
    pub fn spelt(&self, name: &str, value: &Value) -> Value {
        let is_declared = self.root.get("variables").and_then(|all| all.get(name)?.get(SECRET)).is_some();
        if is_declared && value.get(SECRET).is_none() { json!({ SECRET: value }) } else { value.clone() }
    }

    /// Variables as they may be printed or stored.
    pub fn shown(&self, variables: &Variables) -> Variables {
        let has_secret = |value: &Value| special::descendants(value).any(|part| part.get(SECRET).is_some());
        let shown =
            |name, value: &Value| if has_secret(&self.spelt(name, value)) { MASK.into() } else { value.clone() };
        variables.iter().map(|(name, value)| (name.clone(), shown(name, value))).collect()
    }
}

/// With the protocol's mark in place of each `fn::secret`.
pub(super) fn marked(value: Value) -> Value {
    match value {
        Value::Object(mut fields) if fields.len() == 1 && fields.contains_key(SECRET) => {
            special::secret(marked(fields[SECRET].take()))
        }
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, marked(field))).collect(),
        Value::Array(items) => items.into_iter().map(marked).collect(),
        plain => plain,
    }
}
