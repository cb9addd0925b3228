//! Inputs that a schema lacks, which most providers would silently ignore.

use std::collections::{BTreeSet, HashMap};

use model::timeline::EngineEvent;
use pulumi_stress_proto::{Bag, Node, special};

use super::schema::{Index, Property, ResourceType};

/// Of one resource.
const MOST_REPORTED: usize = 5;
/// A type may contain itself, and a value may be thousands of levels deep.
const MOST_DEPTH: usize = 10;

struct Walk<'a> {
    index: &'a Index,
    type_token: &'a str,
    found: Vec<EngineEvent>,
}

impl Index {
    /// Their paths have `[*]` for each member of a list or map.
    pub fn stray_inputs(&self, type_token: &str, resource_type: &ResourceType, inputs: &Bag) -> Vec<EngineEvent> {
        let mut walk = Walk { index: self, type_token, found: Vec::new() };
        walk.object(&resource_type.input_properties, inputs.root(), &mut Vec::new());
        walk.found
    }
}

impl<'a> Walk<'a> {
    fn object(&mut self, known: &HashMap<String, Property>, object: Node<'a>, path: &mut Vec<&'a str>) {
        // A type that lists no properties may take any.
        for (key, value) in object.members().filter(|(key, _)| !known.is_empty() && !key.starts_with("__")) {
            path.push(key);
            // A schema cannot have a hyphen in a name, as Kubernetes has in `x-kubernetes-list-type`.
            match known.get(key).or_else(|| known.get(&key.replace('-', "_"))) {
                Some(property) => self.value(property, value, path),
                None if self.found.len() < MOST_REPORTED => {
                    let names = BTreeSet::from_iter(known.keys().map(String::as_str));
                    let similar = yaml::closest(key, names).map(Into::into);
                    let (type_token, input) = (self.type_token.into(), path.join(".").replace(".[*]", "[*]"));
                    self.found.push(EngineEvent::InputNotInSchema { type_token, input, similar });
                }
                None => {}
            }
            path.pop();
        }
    }

    /// A value of the wrong type is left to the provider, and the keys in a secret are not for a message.
    fn value(&mut self, property: &Property, value: Node<'a>, path: &mut Vec<&'a str>) {
        let is_plain_object = || value.is_object() && value.get(special::SIGNATURE).is_none();
        if path.len() >= MOST_DEPTH {
            return;
        }
        if let Some(known) = self.index.properties_of(property).filter(|_| is_plain_object()) {
            return self.object(known, value, path);
        }
        let member = match (&property.items, &property.additional_properties) {
            (Some(item), _) if value.is_array() => item,
            (_, Some(member)) if is_plain_object() => member,
            _ => return,
        };
        path.push("[*]");
        value.members().for_each(|(_, value)| self.value(member, value, path));
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_is_looked_up_through_objects_lists_and_maps_but_not_in_a_secret() {
        let rule = json!({"$ref": "#/types/a:index%2Frule:Rule"});
        let inputs =
            json!({"rules": {"items": rule}, "byName": {"additionalProperties": rule}, "hidden": rule, "tags": {}});
        let index: Index = serde_json::from_value(json!({
            "resources": {"a:index:Wall": {"inputProperties": inputs}},
            "types": {"a:index/rule:Rule": {"properties": {"port": {}, "x_note": {}}}},
        }))
        .unwrap();
        let inputs = Bag::from_value(&json!({
            "rules": [{"port": 1, "x-note": 2}, {"prot": 1}],
            "byName": {"web": {"size": 1}},
            "hidden": special::secret(json!({"other": 1})),
            "tags": {"any": 1},
        }));
        let found = index.stray_inputs("a:Wall", index.find("a:Wall").unwrap().1, &inputs);
        let fact = |input: &str, similar: Option<&str>| EngineEvent::InputNotInSchema {
            type_token: "a:Wall".into(),
            input: input.into(),
            similar: similar.map(Into::into),
        };
        assert_eq!(found.len(), 2, "{found:?}");
        assert!(found.contains(&fact("rules[*].prot", Some("port"))) && found.contains(&fact("byName[*].size", None)));
    }
}
