//! What Pulumi demands of a state migration. Above all, it must not lose a resource, invent one or drop a protection.

use std::{collections::HashMap, sync::Arc};

use model::urn::{self, Urn};
use scenario::SavedResource;

use super::{Migrated, Successors, urns_of};
use crate::engine::{
    existing,
    export::{self, SecretForm},
    registrations::Registrations,
    snapshot::Snapshot,
    state::{Origin, State},
};

fn is_claimed(urn: &Urn, registering: &Urn, registrations: &Registrations) -> bool {
    registrations.renamed.contains_key(urn) || urn != registering && registrations.registered.contains_key(urn)
}

pub fn is_unclaimed(registering: &Urn, before: &[Arc<State>], registrations: &Registrations) -> Result<(), String> {
    before.iter().try_for_each(|state| match state {
        _ if !state.views.is_empty() => Err(format!("{} has views", state.urn)),
        _ if is_claimed(&state.urn, registering, registrations) => Err(format!("{} is registered already", state.urn)),
        _ => Ok(()),
    })
}

/// Gives the returned resources, each with what it takes over from those that it succeeds.
pub fn keeps_each_resource(
    before: &[Migrated],
    returned: &[SavedResource],
    successors: &Successors,
) -> Result<Vec<Migrated>, String> {
    let mut predecessors: HashMap<&Urn, Vec<&Migrated>> = HashMap::new();
    for resource in returned {
        if predecessors.insert(&resource.urn, Vec::new()).is_some() {
            return Err(format!("it returns {} twice", resource.urn));
        }
        if resource.delete || resource.view_of.is_some() {
            return Err(format!("it returns {} as a view, or as a resource to be deleted", resource.urn));
        }
    }
    let old_urns = urns_of(before.iter().map(|old| &old.state));
    if let Some(old) = successors.keys().find(|old| !old_urns.contains(&***old) || predecessors.contains_key(old)) {
        return Err(format!("it names a successor for {old}, which it has not removed"));
    }
    for old in before {
        let urn = &old.state.urn;
        let lost = || format!("it returns neither {urn} nor a successor of it");
        predecessors.get_mut(successors.get(urn).unwrap_or(urn)).ok_or_else(lost)?.push(old);
    }

    // A new component takes its place before the resource that follows it.
    let (mut after, mut place) = (Vec::new(), before[before.len() - 1].place.clone());
    for resource in returned.iter().rev() {
        let (mut state, mut olds) = (existing::state_of(resource), predecessors[&resource.urn].clone());
        if olds.is_empty() && resource.custom {
            // One resource may be split into several with its ID.
            olds.extend(
                before.iter().filter(|old| (&old.state.id, &old.state.provider) == (&state.id, &state.provider)),
            );
        }
        is_faithful(&state, &olds).map_err(|problem| format!("{} {problem}", state.urn))?;
        // If any of them is not the run's own, neither is their successor.
        let main = olds.iter().min_by_key(|old| (old.state.id.is_none(), old.state.origin == Origin::Created));
        state.origin = main.map_or(Origin::Created, |old| old.state.origin);
        Arc::make_mut(&mut state.options).extension = main.and_then(|old| old.state.options.extension.clone());
        state.requested = None;
        place = main.map_or(place, |old| old.place.clone());
        after.push(Migrated { state, place: place.clone() });
    }
    after.reverse();
    Ok(after)
}

fn is_faithful(new: &State, olds: &[&Migrated]) -> Result<(), &'static str> {
    let olds = || olds.iter().map(|old| &old.state);
    let identity = |state: &State| {
        let flags = [state.origin == Origin::External, state.pending_replacement, state.tainted];
        (state.id.clone(), state.provider.clone(), flags)
    };
    let exported = |state| export::resource(state, SecretForm::PlainText);
    let changes_a_provider = olds().chain([new]).any(|state| urn::is_provider(&state.urn))
        && (olds().next().is_none() || olds().any(|old| exported(old) != exported(new)));
    if changes_a_provider {
        Err("is a provider, and a provider must stay as it is")
    } else if olds().any(|old| (old.id.is_some() || old.urn == new.urn) && identity(old) != identity(new)) {
        Err("must keep its ID, its provider, and `external`, `pendingReplacement` and `taint`")
    } else if new.id.is_some() && olds().all(|old| old.id.is_none()) {
        Err("is a new resource, and a migration cannot import one")
    } else if new.options.protect != olds().any(|old| old.options.protect) {
        Err("must keep its `protect`")
    } else if new.options.retain_on_delete != olds().any(|old| old.options.retain_on_delete) {
        Err("must keep its `retainOnDelete`")
    } else {
        Ok(())
    }
}

/// Whether `after` is one tree in the place of `before`, and needs nothing that the stack lacks.
pub fn fits_the_stack(
    registering: &Urn,
    before: &[Arc<State>],
    after: &[Migrated],
    registrations: &Registrations,
    snapshot: &Snapshot,
) -> Result<(), String> {
    let old_urns = urns_of(before.iter().map(|state| &**state));
    let is_inside = |state: &&Arc<State>| state.links.parent.as_deref().is_some_and(|parent| old_urns.contains(parent));
    if let Some(replaced) = snapshot.pending_delete.iter().find(is_inside) {
        return Err(format!("{} has been replaced, and must be deleted first", replaced.urn));
    }
    let by_urn: HashMap<_, _> = after.iter().map(|new| (&*new.state.urn, &new.state)).collect();
    let root = match [registering, &before[0].urn].map(|urn| by_urn.get(&**urn)) {
        [Some(new), Some(old)] if new.urn != old.urn => return Err(format!("it returns {registering} under two URNs")),
        [new, old] => new.or(old).ok_or_else(|| format!("it does not return {registering}"))?,
    };
    if root.links.parent != before[0].links.parent {
        return Err(format!("it changes the parent of {}", root.urn));
    }
    let is_elsewhere = |urn: &str| !old_urns.contains(urn) && snapshot.current.contains_key(urn);
    for Migrated { state, .. } in after {
        let (urn, parent) = (&state.urn, state.links.parent.as_deref());
        let (stack, project) = urn::stack_and_project(registering).unwrap_or_default();
        let expected = urn::new(stack, project, parent, urn::type_of(urn), urn::name_of(urn));
        let parent_of = |state: &&State| by_urn.get(state.links.parent.as_deref()?).copied();
        if *urn != expected {
            return Err(format!("with its parent, {urn} would have to be {expected}"));
        } else if is_claimed(urn, registering, registrations) || is_elsewhere(urn) {
            return Err(format!("the stack has {urn} already"));
        } else if !std::iter::successors(Some(state), parent_of).take(after.len()).any(|one| one.urn == root.urn) {
            return Err(format!("{urn} is not a descendant of {}", root.urn));
        }
        let is_known =
            |need: &&str| by_urn.contains_key(need) || is_elsewhere(need) || registrations.renamed.contains_key(*need);
        if let Some(missing) = state.needs().find(|need| !is_known(need)) {
            return Err(format!("{urn} needs {missing}, which is not in the stack"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const OLD: &str = "urn:pulumi:dev::site::a:b:C::old";
    const NEW: &str = "urn:pulumi:dev::site::a:b:C::new";

    /// What comes of a migration that renames a protected resource of a saved stack, and makes these changes to it.
    fn renamed(changes: Value, successors: &[(&str, &str)]) -> Result<Vec<Migrated>, String> {
        let parse = |resource: &Value| SavedResource::parse_list(json!([resource]).to_string().as_bytes()).unwrap();
        let mut resource = json!({"urn": OLD, "custom": true, "id": "1", "provider": "p::1", "protect": true});
        let before = [Migrated { state: existing::state_of(&parse(&resource)[0]), place: OLD.into() }];
        resource["urn"] = NEW.into();
        resource.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let successors = successors.iter().map(|&(old, new)| (old.into(), new.into())).collect();
        keeps_each_resource(&before, &parse(&resource), &successors)
    }

    #[test]
    fn a_successor_is_no_more_the_runs_own_than_its_predecessor() {
        let after = renamed(json!({"inputs": {"added": 1}}), &[(OLD, NEW)]).unwrap();
        assert_eq!((after[0].state.origin, &*after[0].place), (Origin::Existing, OLD));
    }

    #[test]
    fn a_migration_cannot_lose_a_resource_or_its_protection() {
        let problem = |changes, successors| renamed(changes, successors).err().unwrap();
        assert!(problem(json!({}), &[]).contains("neither"));
        assert!(problem(json!({"protect": false}), &[(OLD, NEW)]).contains("`protect`"));
        assert!(problem(json!({"retainOnDelete": true}), &[(OLD, NEW)]).contains("`retainOnDelete`"));
        for change in [json!({"id": "2"}), json!({"external": true}), json!({"custom": false})] {
            assert!(problem(change, &[(OLD, NEW)]).contains("its ID"));
        }
    }
}
