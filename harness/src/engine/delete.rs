//! Deletes resources in waves, each before all that it needs.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures_util::{StreamExt, stream};
use model::{timeline::EngineEvent, urn::Urn};

use super::{
    Change, Deployment, Failed,
    hooks::Operation,
    state::{Origin, State},
};

#[derive(Clone, Copy, PartialEq)]
pub enum DeleteScope {
    /// After a program: what was replaced, and what it no longer registers.
    Unregistered,
    All,
    /// After a failure: only what this run made. A failed Delete stops nothing else.
    Created,
}

impl Deployment {
    pub async fn delete(self: &Arc<Self>, which: DeleteScope) -> Result<(), Failed> {
        let to_delete = self.in_scope(which);
        if self.preview {
            self.start_providers_to_delete(&to_delete).await?;
        }
        self.delete_these(&to_delete, which).await
    }

    /// A preview deletes nothing, but configures the providers that would.
    async fn start_providers_to_delete(self: &Arc<Self>, to_delete: &[Arc<State>]) -> Result<(), Failed> {
        let references: BTreeSet<_> = {
            let (registrations, snapshot) = (self.registrations.lock(), self.engine.snapshot.lock());
            let replaced = registrations.replaced.iter().filter_map(|urn| snapshot.current.get(urn));
            to_delete
                .iter()
                .chain(replaced)
                .filter(|state| state.is_managed())
                .filter_map(|state| state.provider.clone())
                .collect()
        };
        for reference in references {
            self.control.settle(None, self.provider(&reference).await)?;
        }
        Ok(())
    }

    pub async fn delete_these(self: &Arc<Self>, to_delete: &[Arc<State>], which: DeleteScope) -> Result<(), Failed> {
        let going: HashSet<&str> = to_delete.iter().map(|state| &*state.urn).collect();
        for wave in waves(to_delete) {
            let deletions = wave.into_iter().map(async |state| {
                let is_replaced = self.registrations.lock().replaced.contains(&state.urn);
                let goes_with_owner = state.options.deleted_with.as_deref().is_some_and(|owner| going.contains(owner));
                self.control.proceed()?;
                if goes_with_owner && !self.preview {
                    self.engine.snapshot.lock().remove(state);
                } else if !self.preview {
                    let deleted = self.delete_one(state).await;
                    if which == DeleteScope::Created {
                        deleted
                    } else {
                        self.control.settle(Some(&state.urn), deleted)
                    }?;
                }
                if state.is_managed() && !is_replaced {
                    self.count(Change::Delete);
                }
                Ok::<_, Failed>(())
            });
            stream::iter(deletions).buffer_unordered(self.engine.parallel).count().await;
        }
        self.control.proceed()
    }

    fn in_scope(&self, which: DeleteScope) -> Vec<Arc<State>> {
        let (registrations, snapshot) = (self.registrations.lock(), self.engine.snapshot.lock());
        let is_in_scope = |state: &&Arc<State>| match which {
            DeleteScope::Unregistered => {
                !registrations.registered.contains_key(&state.urn) && !registrations.renamed.contains_key(&state.urn)
            }
            DeleteScope::All | DeleteScope::Created => true,
        };
        let mut to_delete: Vec<_> =
            snapshot.current.values().filter(is_in_scope).chain(&snapshot.pending_delete).cloned().collect();
        to_delete.retain(|state| which != DeleteScope::Created || state.origin != Origin::Imported);
        if to_delete.iter().any(|state| state.options.protect && state.is_managed()) {
            // Pulumi would fail here. Nobody who hands over a program as it is wants that, nor their protection undone.
            self.control.record(EngineEvent::ProtectedKept);
            to_delete.retain(|state| !(state.options.protect && state.is_managed()));
        }
        to_delete
    }

    pub(super) async fn delete_one(self: &Arc<Self>, state: &Arc<State>) -> Result<(), Failed> {
        self.callbacks.hook(Operation::Delete, true, Some(state), None).await?;
        if state.options.retain_on_delete {
            self.engine.snapshot.lock().retained.push(state.clone());
        } else if let Some(reference) = state.provider.as_ref().filter(|_| state.is_managed()) {
            let (provider, mut errors) = (self.provider(reference).await?, Vec::new());
            while let Err(failed) = provider.delete(state).await {
                if !self.callbacks.should_retry(Operation::Delete, Some(state), None, &failed, &mut errors).await? {
                    return Err(failed);
                }
            }
        }
        self.engine.snapshot.lock().remove(state);
        self.callbacks.hook(Operation::Delete, false, Some(state), None).await
    }
}

/// Each wave holds the resources that nothing in it, or in a later one, needs.
fn waves(to_delete: &[Arc<State>]) -> Vec<Vec<&Arc<State>>> {
    // A shared list of dependencies counts as one user of each of its members, for as long as anyone uses the list.
    let mut list_users: HashMap<*const Urn, usize> = HashMap::new();
    let mut users: HashMap<&str, usize> = HashMap::new();
    let mut waiting: HashMap<&str, Vec<&Arc<State>>> = HashMap::new();
    for state in to_delete {
        state.direct_needs().for_each(|need| *users.entry(need).or_default() += 1);
        for list in &state.links.dependencies {
            let count = list_users.entry(list.as_ptr()).or_default();
            *count += 1;
            if *count == 1 {
                list.iter().for_each(|need| *users.entry(need).or_default() += 1);
            }
        }
    }
    let mut wave = Vec::new();
    for state in to_delete.iter().rev() {
        if users.contains_key(&*state.urn) {
            waiting.entry(&state.urn).or_default().push(state)
        } else {
            wave.push(state)
        }
    }

    let (mut waves, mut latest) = (Vec::new(), to_delete.iter().rev());
    loop {
        if wave.is_empty() {
            // A resource and its replacement share a URN, which can close a cycle. The later one goes first.
            match latest.find_map(|state| waiting.remove(&*state.urn)) {
                Some(freed) => wave = freed,
                None => return waves,
            }
        }
        let mut next = Vec::new();
        for state in &wave {
            let lists =
                state.links.dependencies.iter().filter(|list| list_users.get_mut(&list.as_ptr()).is_some_and(release));
            for need in state.direct_needs().chain(lists.flat_map(|list| list.iter().map(|urn| &**urn))) {
                if users.get_mut(need).is_some_and(release) {
                    next.extend(waiting.remove(need).unwrap_or_default());
                }
            }
        }
        waves.push(std::mem::replace(&mut wave, next));
    }
}

/// Whether that was the last user.
fn release(users: &mut usize) -> bool {
    *users -= 1;
    *users == 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::state::Links;

    type Node<'a> = (&'a str, Option<&'a str>, &'a Arc<[Urn]>);

    fn order(resources: &[Node]) -> Vec<String> {
        let state = |&(urn, parent, list): &Node| {
            let links = Links { parent: parent.map(Into::into), dependencies: vec![list.clone()], ..Links::default() };
            Arc::new(State { urn: urn.into(), links, ..State::default() })
        };
        let states: Vec<_> = resources.iter().map(state).collect();
        waves(&states).iter().map(|wave| wave.iter().map(|state| &*state.urn).collect()).collect()
    }

    #[test]
    fn dependents_and_children_go_first() {
        let (none, both): (Arc<[Urn]>, Arc<[Urn]>) = ([].into(), ["a".into(), "b".into()].into());
        let resources =
            [("a", None, &none), ("b", None, &none), ("c", None, &both), ("d", None, &both), ("e", Some("c"), &none)];
        assert_eq!(order(&resources), ["ed", "c", "ab"]);
    }

    #[test]
    fn a_cycle_is_broken_at_its_latest_resource() {
        let (on_a, on_b): (Arc<[Urn]>, Arc<[Urn]>) = (["a".into()].into(), ["b".into()].into());
        assert_eq!(order(&[("a", None, &on_b), ("b", None, &on_a)]), ["b", "a"]);
    }
}
