//! Compares two sets of inputs, property by property.

use model::tree::{Diff, Difference, are_null};
use pulumi_stress_proto::{
    Bag,
    rpc::{DiffChanges, DiffResponse, PropertyDiff, property_diff::Kind},
    special,
};
use serde_json::Value;
use tonic::Status;

use crate::bags;

/// The changes from `old` to `new`. A change of the property `replacing` needs a replacement.
pub fn between(old: &Bag, new: &Bag, replacing: &str) -> Result<DiffResponse, Status> {
    let mut response =
        DiffResponse { changes: DiffChanges::DiffNone.into(), has_detailed_diff: true, ..Default::default() };
    if old == new {
        return Ok(response);
    }
    let (old, new) = (bags::decoded(old)?, bags::decoded(new)?);
    for (key, differences) in (Diff { is_same, ..Diff::PLAIN }).by_property(&old, &new) {
        // Becoming secret changes the state, but not the resource.
        let replaces = key == replacing && old.get(key).map(special::revealed) != new.get(key).map(special::revealed);
        note(&mut response, key, differences.into_iter().map(change).collect(), replaces);
    }
    Ok(response)
}

/// Adds the changes, by path, of the top-level property `key`.
pub fn note(response: &mut DiffResponse, key: &str, changes: Vec<(String, Kind)>, replaces: bool) {
    response.set_changes(DiffChanges::DiffSome);
    response.diffs.push(key.into());
    response.replaces.extend(replaces.then(|| key.into()));
    for (path, kind) in changes {
        let kind = match kind {
            _ if !replaces => kind,
            Kind::Add => Kind::AddReplace,
            Kind::Delete => Kind::DeleteReplace,
            _ => Kind::UpdateReplace,
        };
        response.detailed_diff.insert(path, PropertyDiff { kind: kind.into(), input_diff: true });
    }
}

fn change(Difference { path, old, new }: Difference) -> (String, Kind) {
    match [old, new].map(|value| value.is_none_or(Value::is_null)) {
        [true, _] => (path, Kind::Add),
        [_, true] => (path, Kind::Delete),
        _ => (path, Kind::Update),
    }
}

/// The engine sends an old asset or archive as its hash alone.
fn is_same(old: Option<&Value>, new: Option<&Value>) -> bool {
    let has_same_hash = |(old, new): (&Value, &Value)| {
        matches!(special::signature(old), Some(special::ASSET | special::ARCHIVE))
            && old["hash"].is_string()
            && old["hash"] == new["hash"]
    };
    are_null(old, new) || old.zip(new).is_some_and(has_same_hash)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(old: Value, new: Value) -> Vec<String> {
        let response = between(&Bag::from_value(&old), &Bag::from_value(&new), "key").unwrap();
        assert_eq!(response.changes() == DiffChanges::DiffNone, response.detailed_diff.is_empty());
        response.detailed_diff.iter().map(|(path, change)| format!("{path} {}", change.kind().as_str_name())).collect()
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
