//! Chooses what a step deletes and what it must keep, and deletes in waves.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use model::{timeline::EngineEvent, urn::Urn};

use super::{
    Change, Deployment, Failed,
    graph::Graph,
    registrations::Registrations,
    snapshot::Snapshot,
    state::{Origin, State},
};

#[derive(Clone, Copy)]
pub enum DeleteScope<'a> {
    /// After a program: what was replaced, and what it no longer registers.
    Unregistered,
    All,
    /// Only what this run made. A failed Delete stops nothing else.
    Created,
    /// What this run made, apart from these.
    CreatedExcept(&'a HashSet<Urn>),
}

/// What becomes of the resources in a scope.
#[derive(Default)]
pub(super) struct DeletePlan {
    waves: Vec<Vec<Arc<State>>>,
    /// They are protected, or a resource that must stay needs them.
    kept: Vec<Arc<State>>,
}

impl DeletePlan {
    pub(super) fn new(snapshot: &Snapshot, registrations: &Registrations, scope: DeleteScope) -> Self {
        let is_in_scope = |state: &State, is_replaced: bool| match scope {
            DeleteScope::Unregistered => {
                is_replaced
                    || !registrations.registered.contains_key(&state.urn)
                        && !registrations.renamed.contains_key(&state.urn)
            }
            // Pulumi overlooks a `.get` that has just replaced a resource.
            DeleteScope::All => {
                is_replaced || state.origin != Origin::External || !registrations.replaced.contains(&state.urn)
            }
            DeleteScope::Created => snapshot.is_disposable(state),
            DeleteScope::CreatedExcept(others) => snapshot.is_disposable(state) && !others.contains(&state.urn),
        };
        let is_replaced = |at: usize| at >= snapshot.current.len();
        let mut chosen: Vec<_> =
            snapshot.all().enumerate().map(|(at, one)| is_in_scope(one, is_replaced(at))).collect();
        if !chosen.contains(&true) {
            return Self::default();
        }
        let states: Vec<_> = snapshot.all().chain(snapshot.guarded_creates()).collect();
        chosen.resize(states.len(), false);
        // Some providers respond to a Create with an object that exists already, under whatever URN.
        let is_guarded = |state: &&&Arc<State>| state.is_managed() && snapshot.is_guarded(state);
        let guarded: HashSet<_> = states.iter().filter(is_guarded).map(|state| state.identity()).collect();
        let must_stay = |&at: &usize| match scope {
            // A program may drop the protection and replace the resource in one go.
            DeleteScope::Unregistered | DeleteScope::All => {
                states[at].options.protect && chosen[at] && !is_replaced(at)
            }
            _ => snapshot.is_guarded(states[at]) || !guarded.is_empty() && guarded.contains(&states[at].identity()),
        };
        let graph = Graph::of(&Vec::from_iter(states.iter().map(|state| &***state)));
        let needed = graph.needed_by((0..states.len()).filter(must_stay));
        let kept = (0..states.len()).filter(|&at| needed[at] && std::mem::take(&mut chosen[at]));
        let kept = kept.map(|at| states[at].clone()).collect();
        let waves =
            graph.waves(&chosen).into_iter().map(|wave| wave.into_iter().map(|at| states[at].clone()).collect());
        Self { waves: waves.collect(), kept }
    }

    pub(super) fn states(&self) -> impl Iterator<Item = &Arc<State>> {
        self.waves.iter().flatten()
    }

    /// Pulumi fails here. We give only a note, or every program that uses `protect` would get a finding.
    fn kept_event(&self) -> Option<EngineEvent> {
        let protected = self.kept.iter().filter(|state| state.options.protect).count() as u64;
        let needed = self.kept.iter().filter(|state| !state.options.protect && state.is_managed()).count() as u64;
        (protected + needed > 0).then_some(EngineEvent::ProtectedKept { protected, needed })
    }
}

impl Deployment {
    pub async fn delete(self: &Arc<Self>, scope: DeleteScope<'_>) -> Result<(), Failed> {
        let plan = {
            let registrations = self.registrations.lock();
            DeletePlan::new(&self.snapshot(), &registrations, scope)
        };
        plan.kept_event().into_iter().for_each(|event| self.control.record(event));
        // Pulumi configures their providers before the first Delete, and in a preview too. It includes those of
        // resources that it has deleted already.
        if matches!(scope, DeleteScope::Unregistered | DeleteScope::All) {
            let deleted_early = Vec::from_iter(self.registrations.lock().deleted_early.values().cloned());
            for state in Vec::from_iter(plan.states().chain(&plan.kept).chain(&deleted_early)) {
                self.control.settle(None, self.provider_of(state).await)?;
            }
        }
        let in_scope = || plan.states().chain(&plan.kept);
        let owners: HashSet<&Urn> = in_scope().filter_map(|state| state.options.deleted_with.as_ref()).collect();
        let owners: HashSet<&Urn> = in_scope().map(|state| &state.urn).filter(|urn| owners.contains(urn)).collect();
        let mut with_owner = Vec::new();
        for wave in &plan.waves {
            let goes_with_owner = |state: &State| {
                state
                    .options
                    .deleted_with
                    .iter()
                    .any(|urn| owners.contains(urn) || self.registrations.lock().deleted_early.contains_key(urn))
            };
            let deletions = wave.iter().map(async |state| {
                self.control.proceed()?;
                match self.delete_one(state, goes_with_owner(state)).await {
                    deleted if matches!(scope, DeleteScope::Created) => deleted?,
                    deleted => self.control.settle(Some(&state.urn), deleted)?,
                }
                if state.is_managed() && !self.registrations.lock().replaced.contains(&state.urn) {
                    self.count(Change::Delete);
                }
                // `delete_one` has remembered one that is retained.
                let has_gone_with_owner = goes_with_owner(state) && !state.options.retain_on_delete;
                Ok::<_, Failed>(has_gone_with_owner.then_some(state))
            });
            let mut deletions = stream::iter(deletions).buffer_unordered(self.engine.parallel);
            while let Some(done) = deletions.next().await {
                with_owner.extend(done.ok().flatten());
            }
        }
        if !self.preview {
            let mut snapshot = self.snapshot();
            snapshot.retain_with_surviving_owners(&with_owner);
            // What these need depends on their order, which the removals have disturbed.
            let order: IndexSet<_> = plan.kept.iter().map(|state| &state.urn).collect();
            if !order.is_empty() {
                snapshot.reorder(|urn| order.get_index_of(&urn));
            }
        }
        self.control.proceed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::state::{Links, Options};

    /// Each resource is a name, the one that it depends on, and one of `protect`, `imported`, `existing`, `replaced`.
    fn plan(resources: &[(&str, &str, &[&str])], scope: DeleteScope) -> String {
        let mut snapshot = Snapshot::default();
        for (name, need, traits) in resources {
            let origins = [("imported", Origin::Imported), ("existing", Origin::Existing)];
            let state = State {
                urn: (*name).into(),
                id: Some(format!("{name} {traits:?}")),
                provider: Some("provider::id".into()),
                links: Links { dependencies: vec![[Urn::from(*need)].into()], ..Links::default() },
                options: Arc::new(Options { protect: traits.contains(&"protect"), ..Options::default() }),
                origin: origins.iter().find(|(name, _)| traits.contains(name)).map_or(Origin::Created, |found| found.1),
                ..State::default()
            };
            snapshot.restore(Arc::new(state), traits.contains(&"replaced"));
        }
        DeletePlan::new(&snapshot, &Registrations::default(), scope).states().map(|state| &*state.urn).collect()
    }

    #[test]
    fn no_scope_takes_a_protected_resource_or_what_it_needs() {
        let resources: [(_, _, &[_]); 5] =
            [("a", "", &[]), ("b", "a", &["imported"]), ("c", "b", &["protect"]), ("d", "c", &[]), ("e", "a", &[])];
        let none = HashSet::new();
        for scope in
            [DeleteScope::Unregistered, DeleteScope::All, DeleteScope::Created, DeleteScope::CreatedExcept(&none)]
        {
            assert_eq!(plan(&resources, scope), "ed");
        }
    }

    #[test]
    fn only_the_program_deletes_a_protected_resource_that_it_has_replaced() {
        let resources: [(_, _, &[_]); 2] = [("a", "", &["protect", "replaced"]), ("a", "", &[])];
        assert_eq!(plan(&resources, DeleteScope::All), "aa");
        assert_eq!(plan(&resources, DeleteScope::Created), "a");
    }

    #[test]
    fn a_clean_up_spares_what_took_the_place_of_an_existing_resource_and_what_that_needs() {
        let resources: [(_, _, &[_]); 5] = [
            ("a", "", &["existing", "replaced"]),
            ("b", "", &[]),
            ("a", "b", &[]),
            ("c", "a", &[]),
            ("d", "", &["imported"]),
        ];
        assert_eq!(plan(&resources, DeleteScope::Created), "c");
    }
}
