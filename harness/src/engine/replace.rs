//! Replacement that deletes first, and must therefore take along what cannot outlive the old resource.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use model::urn::{self, Urn};
use pulumi_stress_proto::special;

use super::{
    Deployment, Failed, builtin, diff,
    handler::Handler,
    marshal,
    snapshot::Snapshot,
    state::{Origin, State},
};

/// By URN, the old states that its replacement could take along, each with its place in the state.
pub struct Dependents(HashMap<Urn, Vec<(usize, Arc<State>)>>);

impl Dependents {
    fn of(snapshot: &Snapshot) -> Self {
        let mut dependents: HashMap<Urn, Vec<_>> = HashMap::new();
        for (place, state) in snapshot.all().enumerate() {
            let (options, provider) = (&state.options, state.provider.as_deref().map(urn::of_reference));
            let sources = state.links.by_input.values().flatten().chain(&options.deleted_with).map(|urn| &**urn);
            for source in sources.chain(options.replace_with.iter().map(String::as_str)).chain(provider) {
                dependents.entry(source.into()).or_default().push((place, state.clone()));
            }
        }
        Self(dependents)
    }
}

impl Deployment {
    /// Finds what would be replaced along with `root`, which is registered as `urn`. Gives it in the order of
    /// deletion, and `root` last.
    pub(super) async fn plan_early_deletes(
        self: &Arc<Self>,
        urn: &Urn,
        root: Arc<State>,
    ) -> Result<Vec<Arc<State>>, Failed> {
        let (mut gone, mut followers) = (HashSet::from([root.urn.clone()]), Vec::new());
        let mut candidates = self.unplanned_dependents(&root.urn);
        while let Some((place, state)) = candidates.pop_first() {
            if self.follows(&state, &gone).await? {
                candidates.extend(self.unplanned_dependents(&state.urn).split_off(&(place + 1)));
                gone.insert(state.urn.clone());
                followers.push(state);
            }
        }
        let is_tied = |state: &Arc<State>| {
            let options = &state.options;
            options.deleted_with.as_ref() == Some(urn) || options.replace_with.iter().any(|leader| **leader == **urn)
        };
        followers.extend(self.unplanned_dependents(urn).into_values().filter(is_tied));

        let mut seen = HashSet::new();
        let mut to_delete: Vec<_> =
            followers.into_iter().rev().filter(|state| seen.insert(Arc::as_ptr(state).addr())).collect();
        to_delete.retain(|state| !state.pending_replacement);
        if let Some(protected) = to_delete.iter().find(|state| state.options.protect) {
            let error = format!("replacing the resource would delete {}, which is protected", protected.urn);
            return Err(Failed::Invalid(error));
        }
        self.provider_of(&root).await?;
        to_delete.extend(Some(root).filter(|root| !root.pending_replacement));
        let mut registrations = self.registrations.lock();
        registrations.deleted_early.extend(to_delete.iter().map(|state| (state.urn.clone(), state.clone())));
        Ok(to_delete)
    }

    /// Those that this step has not yet decided anything about, by their place.
    fn unplanned_dependents(&self, urn: &Urn) -> BTreeMap<usize, Arc<State>> {
        let registrations = &mut *self.registrations.lock();
        let dependents = registrations.dependents.get_or_insert_with(|| Dependents::of(&self.snapshot()));
        let dependents = dependents.0.get(urn).cloned().unwrap_or_default();
        dependents.into_iter().filter(|(_, state)| !registrations.has_decided_on(&state.urn)).collect()
    }

    /// Unless its provider or its owner is `gone`, asks what would happen if every input from one that is changed.
    async fn follows(self: &Arc<Self>, state: &State, gone: &HashSet<Urn>) -> Result<bool, Failed> {
        if state.id.is_none() || state.origin == Origin::External {
            return Ok(false);
        }
        if state.provider.as_deref().is_some_and(|provider| gone.contains(urn::of_reference(provider))) {
            return self.provider_of(state).await.map(|_| true);
        }
        if state.options.deleted_with.as_ref().is_some_and(|owner| gone.contains(owner)) {
            return Ok(true);
        }
        let is_affected = |key: &str| {
            state.links.by_input.get(key).is_some_and(|sources| sources.iter().any(|urn| gone.contains(urn)))
        };
        if !state.inputs.root().members().any(|(key, _)| is_affected(key)) {
            return Ok(false);
        }
        let news = marshal::edit(&state.inputs, |inputs| {
            inputs.iter_mut().filter(|(key, _)| is_affected(key)).for_each(|(_, value)| *value = special::unknown());
        })?;
        let ignore_changes = &state.options.ignore_changes;
        let diff = if builtin::serves(urn::type_of(&state.urn)) {
            Handler::Builtin.diff(state, &news, ignore_changes, true).await?
        } else if let Some(reference) = &state.provider {
            self.provider(reference).await?.diff(state, &news, ignore_changes, true).await?
        } else {
            let itself = self.provider(&super::registry::reference(&state.urn, state.id())).await?;
            itself.plugin.diff_config(&state.urn, state, &news, ignore_changes).await?
        };
        Ok(diff::asks_to_replace(&diff) || diff::needs_replacement(&diff, &state.options.replace_on_changes, false))
    }
}
