//! Replacement that deletes first, and must therefore take along what cannot outlive the old resource.

use std::{collections::HashSet, sync::Arc};

use model::urn;
use pulumi_stress_proto::special;

use super::{Deployment, Failed, diff, marshal, state::State};

impl Deployment {
    /// Finds the dependents that would be replaced along with `root`. Gives them in order of deletion, and `root` last.
    pub(super) async fn plan_early_deletes(self: &Arc<Self>, root: Arc<State>) -> Result<Vec<Arc<State>>, Failed> {
        let later: Vec<_> = {
            let (registrations, snapshot) = (self.registrations.lock(), self.engine.snapshot.lock());
            let is_settled = |state: &State| {
                matches!(registrations.registered.get(&state.urn), Some(Some(_)))
                    || registrations.deleted_early.contains(&state.urn)
            };
            let could_follow =
                |state: &&Arc<State>| state.is_managed() && !state.links.by_input.is_empty() && !is_settled(state);
            snapshot.current.values().filter(could_follow).cloned().collect()
        };
        let mut gone = HashSet::from([root.urn.clone()]);
        let mut to_delete = vec![root];
        for state in later {
            if !gone.contains(&state.urn) && self.follows(&state, &gone).await? {
                gone.insert(state.urn.clone());
                to_delete.push(state);
            }
        }
        let mut registrations = self.registrations.lock();
        registrations.replaced.extend(gone.iter().cloned());
        registrations.deleted_early.extend(gone);
        to_delete.reverse();
        Ok(to_delete)
    }

    /// Asks the provider what it would do if every input from a resource that is `gone` changed.
    async fn follows(self: &Arc<Self>, state: &State, gone: &HashSet<urn::Urn>) -> Result<bool, Failed> {
        let affected =
            state.links.by_input.iter().filter(|(_, sources)| sources.iter().any(|source| gone.contains(source)));
        let affected: Vec<_> = affected.map(|(key, _)| key).collect();
        let (Some(reference), false) = (&state.provider, affected.is_empty()) else { return Ok(false) };
        let news = marshal::edit(&state.inputs, |inputs| {
            inputs
                .iter_mut()
                .filter(|(key, _)| affected.contains(key))
                .for_each(|(_, value)| *value = special::unknown());
        })?;
        Ok(diff::asks_to_replace(&self.provider(reference).await?.diff(state, &news, &[], true).await?))
    }

    pub(super) async fn delete_ahead(self: &Arc<Self>, to_delete: Vec<Arc<State>>) -> Result<(), Failed> {
        if self.preview {
            return Ok(());
        }
        let _worker = self.control.worker().await?;
        for state in to_delete {
            self.control.settle(Some(&state.urn), self.delete_one(&state).await)?;
        }
        Ok(())
    }
}
