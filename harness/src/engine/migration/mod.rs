//! State migrations: functions of a program that rewrite the old state of a resource and of its descendants, before
//! any of them is compared with its goal.

mod validate;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use model::urn::{self, Urn};
use pulumi_stress_proto::{
    Bag,
    rpc::{RegisterResourceRequest, StateMigrationRequest, StateMigrationResponse},
};
use scenario::SavedResource;
use serde_json::Value;

use super::{
    Deployment, Failed,
    callbacks::{Callbacks, ProgramFunction},
    existing,
    export::{self, SecretForm},
    marshal,
    snapshot::Snapshot,
    state::{Goal, State},
};
use crate::rpc::Traffic;

/// For each URN that a migration has removed, the one that takes its place.
type Successors = HashMap<Urn, Urn>;

/// A resource that a migration has returned.
#[derive(Clone)]
struct Migrated {
    state: State,
    /// The resource of the old state whose place in the order it takes.
    place: Urn,
}

impl Callbacks {
    /// A remote component is registered twice. Its provider's migrations run at the second time, and then the program's.
    pub(super) fn migrations_of(
        &self,
        traffic: &Arc<Traffic>,
        urn: &Urn,
        request: &mut RegisterResourceRequest,
    ) -> Vec<ProgramFunction> {
        let own =
            request.state_migrations.drain(..).map(|callback| ProgramFunction { traffic: traffic.clone(), callback });
        let (mut functions, mut waiting) = (Vec::from_iter(own), self.migrations.lock());
        if let Some((later, aliases)) = waiting.remove(urn) {
            functions.extend(later);
            request.aliases.splice(..0, aliases);
        } else if request.remote && !functions.is_empty() {
            waiting.insert(urn.clone(), (std::mem::take(&mut functions), request.aliases.clone()));
        }
        functions
    }
}

impl Deployment {
    pub(super) async fn migrate(&self, urn: &Urn, goal: &Goal) -> Result<(), Failed> {
        if self.registrations.lock().is_destroying || self.old_root(urn, goal).is_none() {
            return Ok(());
        }
        let _alone = (self.control.planning_turn().await?, self.control.all_workers().await?);
        let Some(root) = self.old_root(urn, goal) else { return Ok(()) };
        let before = subtree(&self.snapshot(), root);
        validate::is_unclaimed(urn, &before, &self.registrations.lock()).map_err(invalid)?;

        let unchanged = |state: &Arc<State>| Migrated { state: State::clone(state), place: state.urn.clone() };
        let (mut after, mut all) = (Vec::from_iter(before.iter().map(unchanged)), Successors::new());
        let original = exported(&after);
        for function in &goal.migrations {
            let request =
                StateMigrationRequest { urn: urn.to_string(), old_state: exported(&after).to_string().into() };
            let response: StateMigrationResponse = self.callbacks.call(function, urn, &request).await?;
            let successors: Successors =
                response.successors.into_iter().map(|(old, new)| (old.into(), new.into())).collect();
            if !response.new_state.is_empty() {
                after = self.receive_migrated(&after, &response.new_state, &successors)?;
            } else if !successors.is_empty() {
                return Err(invalid("it names successors, but returns no state".into()));
            }
            all.values_mut().for_each(|new| *new = successors.get(new).unwrap_or(new).clone());
            all.extend(successors);
        }
        if exported(&after) == original {
            return Ok(());
        }

        let (mut registrations, mut snapshot) = (self.registrations.lock(), self.snapshot());
        validate::fits_the_stack(urn, &before, &after, &registrations, &snapshot).map_err(invalid)?;
        let ids = ids_of(&after);
        snapshot.migrate(&before, after.into_iter().map(|Migrated { state, place }| (place, state)).collect());
        if !all.is_empty() {
            for old in Vec::from_iter(snapshot.all().filter(|state| may_refer_to(state, &all)).cloned()) {
                snapshot.replace(&old, with_successors(&old, &all, &ids)?);
            }
        }
        registrations.successors.extend(all);
        registrations.dependents = None;
        Ok(())
    }

    fn old_root(&self, urn: &Urn, goal: &Goal) -> Option<Arc<State>> {
        let (aliases, snapshot) = (self.aliases(goal, &self.registrations.lock()), self.snapshot());
        [urn].into_iter().chain(&aliases).find_map(|urn| snapshot.current.get(urn)).cloned()
    }

    /// What one migration has made of `before`. The root comes first in both.
    fn receive_migrated(
        &self,
        before: &[Migrated],
        json: &[u8],
        successors: &Successors,
    ) -> Result<Vec<Migrated>, Failed> {
        let returned = SavedResource::parse_list(json).map_err(invalid)?;
        returned.iter().for_each(|resource| existing::learn_secrets(resource, &self.engine.recorder));
        let mut after = validate::keeps_each_resource(before, &returned, successors).map_err(invalid)?;
        let ids = ids_of(&after);
        for Migrated { state, .. } in &mut after {
            *state = with_successors(state, successors, &ids)?;
        }
        let root = successors.get(&before[0].state.urn).unwrap_or(&before[0].state.urn);
        after.sort_by_key(|migrated| migrated.state.urn != *root);
        Ok(after)
    }
}

fn invalid(problem: String) -> Failed {
    Failed::Invalid(format!("the state migration cannot be applied: {problem}"))
}

fn exported(resources: &[Migrated]) -> Value {
    resources.iter().map(|migrated| export::resource(&migrated.state, SecretForm::PlainText)).collect()
}

fn ids_of(resources: &[Migrated]) -> HashMap<Urn, Option<String>> {
    resources.iter().map(|Migrated { state, .. }| (state.urn.clone(), state.id.clone())).collect()
}

/// `root`, and then its descendants in the order of the state.
fn subtree(snapshot: &Snapshot, root: Arc<State>) -> Vec<Arc<State>> {
    let is_descendant = |state: &&Arc<State>| {
        let parent_of = |urn: &&Urn| snapshot.current.get(*urn)?.links.parent.as_ref();
        let mut ancestors = std::iter::successors(state.links.parent.as_ref(), parent_of).take(snapshot.current.len());
        state.urn != root.urn && ancestors.any(|ancestor| *ancestor == root.urn)
    };
    [&root].into_iter().chain(snapshot.current.values().filter(is_descendant)).cloned().collect()
}

fn may_refer_to(state: &State, successors: &Successors) -> bool {
    let bags = [&state.inputs, &state.outputs, &state.options.replacement_trigger];
    state.needs().any(|urn| successors.contains_key(urn)) || bags.iter().any(|bag| marshal::marks(bag).reference)
}

/// With its links and resource references leading to the successors, which have these `ids`.
fn with_successors(
    state: &State,
    successors: &Successors,
    ids: &HashMap<Urn, Option<String>>,
) -> Result<State, Failed> {
    let follow = |bag: &Bag| {
        marshal::edit_references(bag, |reference| {
            if let Some(new) = reference.get("urn").and_then(|urn| successors.get(urn.as_str()?)) {
                reference.retain(|key, _| key != "id" && key != "packageVersion");
                let parts = [("urn", &**new), ("name", urn::name_of(new)), ("type", urn::type_of(new))];
                let id = ids.get(new).and_then(Option::as_deref).map(|id| ("id", id));
                reference.extend(parts.into_iter().chain(id).map(|(key, text)| (key.into(), text.into())));
            }
        })
    };
    let mut state = state.with_links(|urn| Some(successors.get(urn).unwrap_or(urn).clone()));
    (state.inputs, state.outputs) = (follow(&state.inputs)?, follow(&state.outputs)?);
    Arc::make_mut(&mut state.options).replacement_trigger = follow(&state.options.replacement_trigger)?;
    Ok(state)
}

fn urns_of<'a>(states: impl Iterator<Item = &'a State>) -> HashSet<&'a str> {
    states.map(|state| &*state.urn).collect()
}
