//! `pulumi destroy`. Delete hooks live in the program, so a stack that has some is destroyed as with `--run-program`.

use std::sync::Arc;

use model::urn::{self, Urn};

use super::{
    Deployment, Failed,
    delete::DeleteScope,
    state::{Goal, State},
};

impl Deployment {
    pub async fn destroy(self: &Arc<Self>) -> Result<(), Failed> {
        self.callbacks.require_hooks();
        self.refresh_before_update().await?;
        let has_delete_hooks = |state: &Arc<State>| {
            !state.options.hooks.before_delete.is_empty() || !state.options.hooks.after_delete.is_empty()
        };
        if !self.snapshot().all().any(has_delete_hooks) {
            return self.delete(DeleteScope::All).await;
        }
        if self.program.is_none() {
            return Err(Failed::Invalid("the stack has delete hooks, so `destroy` needs its `program`".into()));
        }
        self.registrations.lock().is_destroying = true;
        self.register_and_delete(DeleteScope::All).await
    }

    /// In a destroy, a resource that exists stays as it is until the program has ended, and no other is made.
    pub(super) fn keep_for_destroy(&self, old: Option<Arc<State>>, new: State) -> Result<Arc<State>, Failed> {
        let Some(old) = old else { return Ok(self.skip(new)) };
        let State { inputs, views, pending_replacement, refresh_before_update, .. } = State::clone(&old);
        let new = State { inputs, views, pending_replacement, refresh_before_update, ..new };
        Ok(self.commit(new.continuing(&old, &old.outputs)?))
    }

    pub(super) fn skip_if_it_needs_skipped(&self, urn: &Urn, goal: &Goal, old: Option<&State>) -> Option<Arc<State>> {
        let registrations = self.registrations.lock();
        if registrations.skipped.is_empty() {
            return None;
        }
        let Goal { links, options, .. } = goal.clone();
        let outputs = old.map(|old| old.outputs.clone()).unwrap_or_default();
        let state = State { urn: urn.clone(), links, options, outputs, ..State::default() };
        let provider = goal.provider.explicit.as_deref().map(urn::of_reference);
        let mut needs = state.needs().chain(provider);
        let is_skipped = needs.any(|need| registrations.skipped.contains(need));
        drop((needs, registrations));
        is_skipped.then(|| self.skip(state))
    }

    fn skip(&self, state: State) -> Arc<State> {
        let (state, mut registrations) = (Arc::new(state), self.registrations.lock());
        registrations.skipped.insert(state.urn.clone());
        registrations.registered.insert(state.urn.clone(), Some(state.clone()));
        state
    }
}
