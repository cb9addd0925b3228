//! Compares two sets of inputs, property by property.

use pulumi_stress_proto::{
    Bag,
    rpc::{DiffChanges, DiffResponse, PropertyDiff, property_diff::Kind},
    special,
};
use serde_json::{Map, Value};
use tonic::Status;

use crate::bags;

/// The changes from `old` to `new`. A change of the property `replacing` needs a replacement.
pub fn between(old: &Bag, new: &Bag, replacing: &str) -> Result<DiffResponse, Status> {
    let mut answer =
        DiffResponse { changes: DiffChanges::DiffNone.into(), has_detailed_diff: true, ..Default::default() };
    if old == new {
        return Ok(answer);
    }
    let (old, new) = (bags::decoded(old)?, bags::decoded(new)?);
    for (key, old, new) in pairs(&old, &new) {
        // Becoming secret changes the state, but not the resource.
        let replaces = key == replacing && special::revealed(old) != special::revealed(new);
        let mut changes = Vec::new();
        compare(old, new, &mut step("", key), &mut changes);
        note(&mut answer, key, changes, replaces);
    }
    Ok(answer)
}

/// Adds the changes, by path, of the top-level property `key`.
pub fn note(answer: &mut DiffResponse, key: &str, changes: Vec<(String, Kind)>, replaces: bool) {
    if changes.is_empty() {
        return;
    }
    answer.set_changes(DiffChanges::DiffSome);
    answer.diffs.push(key.into());
    answer.replaces.extend(replaces.then(|| key.into()));
    for (path, kind) in changes {
        let kind = match kind {
            _ if !replaces => kind,
            Kind::Add => Kind::AddReplace,
            Kind::Delete => Kind::DeleteReplace,
            _ => Kind::UpdateReplace,
        };
        answer.detailed_diff.insert(path, PropertyDiff { kind: kind.into(), input_diff: true });
    }
}

/// Each key of either object, with its two values. A missing one is null.
fn pairs<'a>(
    old: &'a Map<String, Value>,
    new: &'a Map<String, Value>,
) -> impl Iterator<Item = (&'a str, &'a Value, &'a Value)> {
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    keys.map(|key| (key.as_str(), old.get(key).unwrap_or(&Value::Null), new.get(key).unwrap_or(&Value::Null)))
}

/// What leads from `path` to its member `key`.
fn step(path: &str, key: &str) -> String {
    let mut step = String::new();
    Bag::default().root().extend_path(&mut step, 0, key);
    if path.is_empty() || step.starts_with('[') { step } else { format!(".{step}") }
}

/// A special value is compared whole: a path into a secret would give its keys away.
fn compare(old: &Value, new: &Value, path: &mut String, changes: &mut Vec<(String, Kind)>) {
    let length = path.len();
    match (old, new) {
        (Value::Object(before), Value::Object(after))
            if special::signature(old).or(special::signature(new)).is_none() =>
        {
            for (key, old, new) in pairs(before, after) {
                path.push_str(&step(path, key));
                compare(old, new, path, changes);
                path.truncate(length);
            }
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            for (index, (old, new)) in before.iter().zip(after).enumerate() {
                path.push_str(&format!("[{index}]"));
                compare(old, new, path, changes);
                path.truncate(length);
            }
        }
        _ if same(old, new) => {}
        (Value::Null, _) => changes.push((path.clone(), Kind::Add)),
        (_, Value::Null) => changes.push((path.clone(), Kind::Delete)),
        _ => changes.push((path.clone(), Kind::Update)),
    }
}

/// The engine sends an old asset or archive as its hash alone.
fn same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(before), Value::Object(after)) => match special::signature(old) {
            Some(special::ASSET | special::ARCHIVE) if old["hash"].is_string() => old["hash"] == new["hash"],
            _ => pairs(before, after).all(|(_, old, new)| same(old, new)),
        },
        (Value::Array(before), Value::Array(after)) => {
            before.len() == after.len() && before.iter().zip(after).all(|(old, new)| same(old, new))
        }
        _ => old == new,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(old: Value, new: Value) -> Vec<String> {
        let answer = between(&Bag::from_value(&old), &Bag::from_value(&new), "key").unwrap();
        assert_eq!(answer.changes() == DiffChanges::DiffNone, answer.detailed_diff.is_empty());
        answer.detailed_diff.iter().map(|(path, change)| format!("{path} {}", change.kind().as_str_name())).collect()
    }

    #[test]
    fn each_change_is_named_by_its_path() {
        let old = json!({"key": "a", "value": {"list": [1, {"a.b": 2}], "gone": true}});
        let new = json!({"value": {"list": [1, {"a.b": 3}], "new": 1}, "key": special::unknown()});
        let wanted = ["key UPDATE_REPLACE", "value.gone DELETE", "value.list[1][\"a.b\"] UPDATE", "value.new ADD"];
        assert_eq!(changes(old, new), wanted);
    }

    #[test]
    fn order_nulls_and_an_assets_contents_are_no_change() {
        let asset = |text| special::secret(json!({special::SIGNATURE: special::ASSET, "hash": "1f", "text": text}));
        assert_eq!(changes(json!({"a": 1, "b": asset("")}), json!({"b": asset("x"), "a": 1, "c": null})), [""; 0]);
    }

    #[test]
    fn a_secret_keeps_its_keys_and_becoming_one_replaces_nothing() {
        let old = json!({"key": "a", "value": special::secret(json!({"hidden": 1}))});
        let new = json!({"key": special::secret(json!("a")), "value": special::secret(json!({"hidden": 2}))});
        assert_eq!(changes(old, new), ["key UPDATE", "value UPDATE"]);
    }
}
