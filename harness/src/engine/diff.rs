//! What the engine makes of a provider's Diff.

use pulumi_stress_proto::{
    Bag, Malformed,
    rpc::{DiffChanges, DiffResponse, property_diff::Kind},
};
use serde_json::Value;

use super::{
    Failed,
    marshal::{self, Keep},
    paths::Path,
};

/// Where the provider leaves the comparison to the engine, compares the inputs.
pub fn decided(mut diff: DiffResponse, old: &Bag, new: &Bag) -> Result<DiffResponse, Malformed> {
    if diff.changes() == DiffChanges::DiffUnknown {
        if old != new {
            let tree = |bag| Keep::STATE.hashes_only().apply(bag)?.decode();
            let (old, new) = (tree(old)?, tree(new)?);
            let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
            // A null and a missing property are the same to Pulumi.
            let differs =
                |key: &&String| old.get(*key).unwrap_or(&Value::Null) != new.get(*key).unwrap_or(&Value::Null);
            diff.diffs = keys.filter(differs).cloned().collect();
        } else {
            diff.diffs.clear();
        }
        diff.set_changes(if diff.diffs.is_empty() { DiffChanges::DiffNone } else { DiffChanges::DiffSome });
    }
    Ok(diff)
}

pub fn has_changes(diff: &DiffResponse) -> bool {
    diff.changes() == DiffChanges::DiffSome
}

pub fn asks_to_replace(diff: &DiffResponse) -> bool {
    let replaces = |kind| matches!(kind, Kind::AddReplace | Kind::DeleteReplace | Kind::UpdateReplace);
    !diff.replaces.is_empty() || diff.detailed_diff.values().any(|property| replaces(property.kind()))
}

/// Whether the provider, or the resource's `replaceOnChanges`, wants a replacement.
pub fn needs_replacement(diff: &DiffResponse, replace_on_changes: &[String]) -> bool {
    let changed = || diff.detailed_diff.keys().chain(diff.diffs.iter().filter(|_| diff.detailed_diff.is_empty()));
    let is_changed = |watched: Path| changed().filter_map(|path| Path::parse(path)).any(|path| watched.overlaps(&path));
    has_changes(diff)
        && (asks_to_replace(diff) || replace_on_changes.iter().filter_map(|path| Path::parse(path)).any(is_changed))
}

/// The new inputs, with the old values at the paths of `ignoreChanges`.
pub fn ignoring(paths: &[String], old: &Bag, new: &Bag) -> Result<Bag, Failed> {
    if paths.is_empty() {
        return Ok(new.clone());
    }
    let parse = |path: &String| {
        Path::parse(path).ok_or_else(|| Failed::Invalid(format!("{path:?} in ignoreChanges is no property path")))
    };
    let (paths, old) = (paths.iter().map(parse).collect::<Result<Vec<_>, _>>()?, Value::from(old.decode()?));
    Ok(marshal::edit(new, |fields| {
        let mut new = Value::from(std::mem::take(fields));
        paths.iter().for_each(|path| path.reset(&old, &mut new));
        if let Value::Object(reset) = new {
            *fields = reset;
        }
    })?)
}
