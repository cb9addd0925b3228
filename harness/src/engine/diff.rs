//! What the engine makes of a provider's Diff, and how it compares inputs itself.

use pulumi_stress_proto::{
    Bag, Malformed, extend_path,
    rpc::{DiffChanges, DiffResponse, PropertyDiff, property_diff::Kind},
    special,
};
use serde_json::Value;

use super::{
    Failed,
    marshal::{self, Keep},
    paths::PropertyPath,
};

/// In `replaceOnChanges`, this stands for a resource that a partial failure left behind.
const UNFINISHED: &str = "#initerror";

/// Where two bags differ: each top-level key, with the innermost paths under it. A null is the same as no property,
/// and assets are compared by their hashes.
pub fn changed_paths(old: &Bag, new: &Bag, secrecy_counts: bool) -> Result<Vec<(String, String)>, Malformed> {
    fn compare(old: &Value, new: &Value, path: &mut String, found: &mut Vec<String>) {
        let length = path.len();
        let mut inside = |index: Option<usize>, key: &str, old: Option<&Value>, new: Option<&Value>| {
            path.truncate(length);
            extend_path(path, index, key);
            compare(old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null), path, found);
        };
        match (old, new) {
            _ if old == new => {}
            (Value::Object(before), Value::Object(after))
                if special::signature(old).or(special::signature(new)).is_none() =>
            {
                let keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
                keys.for_each(|key| inside(None, key, before.get(key), after.get(key)));
            }
            (Value::Array(before), Value::Array(after)) => {
                let shared = before.len().min(after.len());
                (0..shared).for_each(|index| inside(Some(index), "", before.get(index), after.get(index)));
                // An element that only one side has is a change, even if it is null.
                (shared..before.len().max(after.len())).for_each(|index| inside(Some(index), "", None, Some(new)));
            }
            _ => found.push(path.clone()),
        }
    }
    if old == new {
        return Ok(Vec::new());
    }
    let tree = |bag| Keep { secrets: secrecy_counts, ..Keep::STATE }.hashes_only().apply(bag)?.decode();
    let (old, new) = (tree(old)?, tree(new)?);
    let mut changed = Vec::new();
    for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
        let (mut path, mut found) = (String::new(), Vec::new());
        extend_path(&mut path, None, key);
        compare(old.get(key).unwrap_or(&Value::Null), new.get(key).unwrap_or(&Value::Null), &mut path, &mut found);
        changed.extend(found.into_iter().map(|path| (key.clone(), path)));
    }
    Ok(changed)
}

fn changes(any: bool) -> i32 {
    i32::from(if any { DiffChanges::DiffSome } else { DiffChanges::DiffNone })
}

/// Says only whether two bags differ.
pub fn without_detail(old: &Bag, new: &Bag) -> Result<DiffResponse, Malformed> {
    Ok(DiffResponse { changes: changes(!changed_paths(old, new, true)?.is_empty()), ..Default::default() })
}

/// Where the provider leaves the comparison to the engine, compares the inputs.
pub fn decided(
    mut diff: DiffResponse,
    old: &Bag,
    new: &Bag,
    ignore_changes: &[String],
) -> Result<DiffResponse, Failed> {
    if diff.changes() == DiffChanges::DiffUnknown {
        let changed = changed_paths(old, &ignoring(ignore_changes, old, new)?, false)?;
        diff.changes = changes(!changed.is_empty());
        diff.diffs = changed.iter().map(|(key, _)| key.clone()).collect();
        diff.diffs.dedup();
        if !changed.is_empty() {
            let update = PropertyDiff { kind: Kind::Update.into(), input_diff: true };
            (diff.has_detailed_diff, diff.detailed_diff) =
                (true, changed.into_iter().map(|(_, path)| (path, update)).collect());
        }
    }
    Ok(diff)
}

pub fn has_changes(diff: &DiffResponse) -> bool {
    diff.changes() == DiffChanges::DiffSome
}

/// Pulumi looks at `detailedDiff` only if `hasDetailedDiff` is set.
fn details(diff: &DiffResponse) -> impl Iterator<Item = (&String, &PropertyDiff)> {
    diff.detailed_diff.iter().filter(|_| diff.has_detailed_diff)
}

pub fn asks_to_replace(diff: &DiffResponse) -> bool {
    let replaces = |kind| matches!(kind, Kind::AddReplace | Kind::DeleteReplace | Kind::UpdateReplace);
    !diff.replaces.is_empty() || details(diff).any(|(_, property)| replaces(property.kind()))
}

/// Whether the provider, or the resource's `replaceOnChanges`, wants a replacement.
pub fn needs_replacement(diff: &DiffResponse, replace_on_changes: &[String], is_unfinished: bool) -> bool {
    let is_watched = |changed: &str| {
        let mut watched = replace_on_changes.iter().filter_map(|path| PropertyPath::parse(path));
        watched.any(|watched| PropertyPath::parse(changed).is_some_and(|changed| watched.contains(&changed)))
    };
    let mut changed = details(diff).map(|(path, _)| path).chain(&diff.diffs);
    has_changes(diff) && (asks_to_replace(diff) || changed.any(|path| is_watched(path)))
        || is_unfinished && is_watched(UNFINISHED)
}

/// The new inputs, with the old values at the paths of `ignoreChanges`.
pub fn ignoring(paths: &[String], old: &Bag, new: &Bag) -> Result<Bag, Failed> {
    if paths.is_empty() {
        return Ok(new.clone());
    }
    let old = Value::from(old.decode()?);
    Ok(marshal::edit(new, |fields| {
        let mut new = Value::from(std::mem::take(fields));
        paths.iter().filter_map(|path| PropertyPath::parse(path)).for_each(|path| path.reset(&old, &mut new));
        if let Value::Object(reset) = new {
            *fields = reset;
        }
    })?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_engines_own_diff_names_inner_paths_and_ignores_secrecy() {
        let old = Bag::from_value(&json!({"m": {"a": 1, "list": [1]}, "same": 1, "null": null}));
        let new = Bag::from_value(&json!({"m": {"a": 2, "list": [1, null]}, "same": special::secret(json!(1))}));
        let diff = decided(DiffResponse::default(), &old, &new, &[]).unwrap();
        assert_eq!(diff.diffs, ["m"]);
        assert_eq!(Vec::from_iter(diff.detailed_diff.keys()), ["m.a", "m.list[1]"]);
        let replaces = |watched: &str| needs_replacement(&diff, &[watched.into()], false);
        assert_eq!(["m", "m.list[*]", "*", "m.b", "m.a.inner"].map(replaces), [true, true, true, false, false]);
        assert!(!has_changes(&decided(DiffResponse::default(), &old, &new, &["m".into()]).unwrap()));
    }
}
