//! Adapts a bag to what its receiver understands. A bag that needs nothing is passed on without being decoded.

use std::collections::HashMap;

use pulumi_stress_proto::{Bag, MAX_TREE_DEPTH, Malformed, Marks, Node, special};
use serde_json::{Map, Value};

/// Which special values a receiver takes as they are. The others are replaced by what they stand for.
#[derive(Clone, Copy, Debug)]
pub struct Keep {
    pub secrets: bool,
    pub references: bool,
    pub outputs: bool,
    /// Otherwise they are left out.
    pub unknowns: bool,
    /// Otherwise assets and archives shrink to their hash.
    pub contents: bool,
    /// Text that is not UTF-8. Otherwise it is an error.
    pub byte_strings: bool,
}

impl Keep {
    pub const ALL: Keep =
        Keep { secrets: true, references: true, outputs: true, unknowns: true, contents: true, byte_strings: true };
    /// What the engine itself holds.
    pub const STATE: Keep = Keep { outputs: false, ..Keep::ALL };

    pub fn hashes_only(self) -> Self {
        Self { contents: false, ..self }
    }

    pub fn apply(self, bag: &Bag) -> Result<Bag, Malformed> {
        let Marks { secret, reference, output, unknown, asset, byte_string, .. } = bag.scan()?.marks;
        if byte_string && !self.byte_strings {
            return Err(Malformed::ByteString);
        }
        let kept = [
            (secret, self.secrets),
            (reference, self.references),
            (output, self.outputs),
            (unknown, self.unknowns),
            (asset, self.contents),
        ];
        if kept.iter().all(|&(present, kept)| kept || !present) {
            return Ok(bag.clone());
        }
        Ok(Bag::encode(&self.fields(bag.decode()?)))
    }

    fn fields(self, fields: Map<String, Value>) -> Map<String, Value> {
        fields.into_iter().filter_map(|(key, value)| Some((key, self.value(value)?))).collect()
    }

    fn value(self, mut value: Value) -> Option<Value> {
        match special::signature(&value) {
            Some(special::SECRET) => {
                let inner = self.value(value["value"].take())?;
                return Some(if self.secrets { special::secret(inner) } else { inner });
            }
            Some(special::OUTPUT) if !self.outputs => {
                let inner = value.get_mut("value").map_or_else(special::unknown, Value::take);
                return self.value(if value["secret"] == true { special::secret(inner) } else { inner });
            }
            Some(special::REFERENCE) if !self.references => {
                return match value.get_mut("id").map(Value::take) {
                    Some(id) if id == "" => self.value(special::unknown()),
                    Some(id) => self.value(id),
                    None => Some(value["urn"].take()),
                };
            }
            Some(special::ASSET | special::ARCHIVE) if !self.contents && value.get("hash").is_some() => {
                value.as_object_mut()?.retain(|key, _| key == special::SIGNATURE || key == "hash");
            }
            _ => {}
        }
        match value {
            Value::Object(fields) => Some(self.fields(fields).into()),
            Value::Array(items) => Some(items.into_iter().map(|item| self.value(item).unwrap_or_default()).collect()),
            _ => (self.unknowns || !special::is_unknown(&value)).then_some(value),
        }
    }
}

pub fn marks(bag: &Bag) -> Marks {
    bag.scan().map(|scan| scan.marks).unwrap_or_default()
}

/// The path to an unknown value in the bag.
pub fn first_unknown(bag: &Bag) -> Option<String> {
    fn search(node: Node, path: &mut String) -> bool {
        let length = path.len();
        node.as_str().is_some_and(|text| special::UNKNOWNS.contains(&text))
            || node.members().enumerate().any(|(index, (key, member))| {
                path.truncate(length);
                node.extend_path(path, index, key);
                search(member, path)
            })
    }
    let mut path = String::new();
    (bag.scan().ok()?.depth as usize <= MAX_TREE_DEPTH && search(bag.root(), &mut path)).then_some(path)
}

/// Changes a bag through its tree.
pub fn edit(bag: &Bag, change: impl FnOnce(&mut Map<String, Value>)) -> Result<Bag, Malformed> {
    let mut fields = bag.decode()?;
    change(&mut fields);
    Ok(Bag::encode(&fields))
}

/// Changes the fields of each resource reference in a bag.
pub fn edit_references(bag: &Bag, mut change: impl FnMut(&mut Map<String, Value>)) -> Result<Bag, Malformed> {
    if !marks(bag).reference {
        return Ok(bag.clone());
    }
    edit(bag, |fields| {
        let mut pending = Vec::from_iter(fields.values_mut());
        while let Some(value) = pending.pop() {
            match (special::signature(value) == Some(special::REFERENCE), value) {
                (true, Value::Object(reference)) => change(reference),
                (false, Value::Object(fields)) => pending.extend(fields.values_mut()),
                (_, Value::Array(items)) => pending.extend(items),
                _ => {}
            }
        }
    })
}

/// Marks in `response` what was secret under the same names in `sent`, for a provider that got the secrets plain.
pub fn restore_secrets(response: &Bag, sent: &Bag) -> Result<Bag, Malformed> {
    fn restore(response: &mut Map<String, Value>, sent: &Map<String, Value>) {
        for (key, sent) in sent {
            match (response.get_mut(key), sent) {
                (Some(Value::Object(response)), Value::Object(fields)) if special::signature(sent).is_none() => {
                    restore(response, fields)
                }
                (Some(response), _) if special::descendants(sent).any(special::is_secret) => {
                    *response = special::secret(response.take())
                }
                _ => {}
            }
        }
    }
    if !marks(sent).secret {
        return Ok(response.clone());
    }
    let sent = sent.decode()?;
    edit(response, |response| restore(response, &sent))
}

/// Gives the assets in `response` the contents that they had before they were sent as hashes. As in Pulumi, an archive
/// that comes back as a hash is empty from then on.
pub fn restore_assets(response: Bag, sent: [&Bag; 2]) -> Result<Bag, Malformed> {
    fn key(value: &Value) -> Option<(&str, &str)> {
        let signature = special::signature(value).filter(|kind| [special::ASSET, special::ARCHIVE].contains(kind));
        signature.zip(value.get("hash")?.as_str())
    }
    fn restore(value: &mut Value, whole: &HashMap<(&str, &str), &Value>) {
        let is_bare =
            ["text", "path", "uri", "assets"].iter().all(|part| value.get(part).is_none_or(|given| given == ""));
        match (key(value).and_then(|key| whole.get(&key)).map(|found| (*found).clone()), value) {
            (_, value) if is_bare && special::signature(value) == Some(special::ARCHIVE) => {
                value["assets"] = Value::Object(Default::default());
            }
            (Some(found), value) if is_bare => *value = found,
            (None, Value::Object(fields)) => fields.values_mut().for_each(|member| restore(member, whole)),
            (None, Value::Array(items)) => items.iter_mut().for_each(|item| restore(item, whole)),
            _ => {}
        }
    }
    if !marks(&response).asset {
        return Ok(response);
    }
    let trees = [Value::from(sent[1].decode()?), sent[0].decode()?.into()];
    let assets = trees
        .iter()
        .flat_map(special::descendants)
        .filter(|value| value.as_object().is_some_and(|fields| fields.len() > 2));
    let whole = assets.filter_map(|value| Some((key(value)?, value))).collect();
    edit(&response, |fields| fields.values_mut().for_each(|value| restore(value, &whole)))
}

pub fn is_secret(node: Node) -> bool {
    node.get(special::SIGNATURE).and_then(Node::as_str) == Some(special::SECRET)
}

/// Makes the top-level properties that `chosen` picks secret.
pub fn make_secret(bag: &Bag, chosen: impl Fn(&str) -> bool) -> Result<Bag, Malformed> {
    if !bag.root().members().any(|(key, node)| chosen(key) && !is_secret(node)) {
        return Ok(bag.clone());
    }
    edit(bag, |fields| {
        fields.iter_mut().filter(|(key, _)| chosen(key)).for_each(|(_, value)| *value = special::secret(value.take()));
    })
}

/// A configuration value as Pulumi stores it: text as it is, and anything else as JSON, without marks of secrecy.
pub fn config_text(value: &Value) -> String {
    match (Keep { secrets: false, ..Keep::STATE }).value(value.clone()).unwrap_or_default() {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use special::{SIGNATURE, reference, secret, unknown};

    use super::*;

    fn adapted(keep: Keep, value: Value) -> Value {
        keep.apply(&Bag::from_value(&value)).unwrap().decode().unwrap().into()
    }

    #[test]
    fn replaces_what_the_receiver_does_not_take() {
        let none = Keep {
            secrets: false,
            references: false,
            outputs: false,
            unknowns: false,
            contents: false,
            byte_strings: false,
        };
        let sent = json!({
            "secret": secret(json!({"inner": secret(json!(1))})),
            "custom": reference("urn", Some("id")),
            "component": reference("urn", None),
            "pending": reference("urn", Some("")),
            "output": {SIGNATURE: special::OUTPUT, "value": 2, "secret": true},
            "list": [unknown(), 3],
            "asset": {SIGNATURE: special::ASSET, "hash": "h", "text": "long"},
        });
        let plain = json!({
            "secret": {"inner": 1}, "custom": "id", "component": "urn", "output": 2, "list": [null, 3],
            "asset": {SIGNATURE: special::ASSET, "hash": "h"},
        });
        assert_eq!(adapted(none, sent.clone()), plain);
        assert_eq!(adapted(Keep::ALL, sent.clone()), sent);
        assert_eq!(adapted(Keep::STATE, sent)["output"], secret(json!(2)));
    }

    #[test]
    fn a_bag_that_needs_nothing_is_not_copied() {
        let bag = Bag::from_value(&json!({"a": secret(json!(1))}));
        assert_eq!(Keep { unknowns: false, ..Keep::STATE }.apply(&bag).unwrap().bytes().as_ptr(), bag.bytes().as_ptr());
    }

    #[test]
    fn restores_secrets_inside_objects_and_around_arrays() {
        let sent = Bag::from_value(&json!({"object": {"a": secret(json!(1)), "b": 2}, "list": [secret(json!(3))]}));
        let response = Bag::from_value(&json!({"object": {"a": 1, "b": 2}, "list": [3, 4], "new": 5}));
        let restored = Value::from(restore_secrets(&response, &sent).unwrap().decode().unwrap());
        assert_eq!(
            restored,
            json!({"object": {"a": secret(json!(1)), "b": 2}, "list": secret(json!([3, 4])), "new": 5})
        );
    }
}
