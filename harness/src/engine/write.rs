//! Create, Update and Delete of one resource, with its hooks and their retries.

use std::sync::Arc;

use model::urn;
use scenario::Timeouts;

use super::{
    Change, Deployment, Failed, builtin,
    handler::Handler,
    hooks::WriteKind,
    provider::{FailedWrite, Returned},
    registry,
    state::{Options, State},
};

impl Deployment {
    pub(super) async fn create(
        self: &Arc<Self>,
        handler: &Handler,
        new: State,
        delete_first: Vec<Arc<State>>,
        delete_later: Option<Arc<State>>,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        for state in &delete_first {
            self.control.settle(Some(&state.urn), Box::pin(self.delete_early(state)).await)?;
        }
        self.callbacks.hook(WriteKind::Create, true, None, Some(&new)).await?;
        // Until its result is in the state, a Create counts as one that may have made something.
        let pending = (!self.preview && handler.provider().is_some()).then(|| new.urn.clone());
        if pending.is_some() {
            self.snapshot().begin_create(&new);
        }
        let mut made = handler.create(self, &new).await;
        let (mut errors, mut is_uncertain, mut is_update) = (Vec::new(), false, false);
        while let Err(failure) = &mut made {
            is_uncertain |= failure.uncertain && !is_update;
            is_update = failure.partial.is_some();
            match self.callbacks.should_retry(WriteKind::Create, None, Some(&new), &failure.failed, &mut errors).await {
                Ok(true) => {}
                Ok(false) => break,
                Err(failed) => {
                    failure.failed = failed;
                    break;
                }
            }
            made = match failure.partial.take() {
                Some(partial) => Box::pin(self.finish_create(handler, &new, partial)).await,
                None => handler.create(self, &new).await,
            };
        }
        let is_component = matches!(handler, Handler::Component);
        let is_replacement = is_component
            && (delete_later.is_some() || self.registrations.lock().planned.get(&new.urn) == Some(&Change::Replace));
        let state = self.keep(made, |made| {
            delete_later.inspect(|old| self.delete_later(old));
            let id = (!is_component).then(|| made.id.clone());
            Ok(State { id, outputs: new.with_secrets_marked(&made.outputs)?, ..new }.after(made))
        });
        if let Some(urn) = pending.filter(|_| !is_uncertain) {
            self.snapshot().end_create(&urn);
        }
        let state = state?;
        match is_component {
            // Pulumi runs no hook after it has replaced a component.
            true if is_replacement => {}
            true => self.callbacks.await_outputs(&state, None),
            false => self.callbacks.hook(WriteKind::Create, false, None, Some(&state)).await?,
        }
        Ok(state)
    }

    /// A resource that half exists must not be created again, so the retry is an Update.
    async fn finish_create(
        self: &Arc<Self>,
        handler: &Handler,
        new: &State,
        partial: Box<Returned>,
    ) -> Result<Returned, FailedWrite> {
        let timeouts = Timeouts { update: new.options.timeouts.create, ..Timeouts::default() };
        let (id, outputs) = (Some(partial.id.clone()), partial.outputs.clone());
        let half = State { id, outputs, options: Arc::new(Options { timeouts, ..Options::default() }), ..new.clone() };
        let made = handler.update(self, &half, &half).await;
        made.map_err(|failure| FailedWrite { partial: failure.partial.or(Some(partial)), ..failure })
    }

    pub(super) async fn update(
        self: &Arc<Self>,
        handler: &Handler,
        old: &Arc<State>,
        new: State,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        self.callbacks.hook(WriteKind::Update, true, Some(old), Some(&new)).await?;
        let mut errors = Vec::new();
        let made = loop {
            match handler.update(self, old, &new).await {
                Err(failure)
                    if self
                        .callbacks
                        .should_retry(WriteKind::Update, Some(old), Some(&new), &failure.failed, &mut errors)
                        .await? => {}
                made => break made,
            }
        };
        let is_whole = made.is_ok();
        let state = self.keep(made, |made| {
            let state = State { views: old.views.clone(), ..new }.continuing(old, &made.outputs)?.after(made);
            // After half an update the old inputs stand, so that the next Diff still sees the change.
            Ok(if is_whole { state } else { State { inputs: old.inputs.clone(), ..state } })
        })?;
        match handler {
            Handler::Component => self.callbacks.await_outputs(&state, Some(old.clone())),
            _ => self.callbacks.hook(WriteKind::Update, false, Some(old), Some(&state)).await?,
        }
        Ok(state)
    }

    /// Commits what a Create or Update left, even if it failed half-way.
    pub(super) fn keep(
        &self,
        made: Result<Returned, FailedWrite>,
        state: impl FnOnce(Returned) -> Result<State, Failed>,
    ) -> Result<Arc<State>, Failed> {
        match made {
            Ok(made) => Ok(self.commit(state(made)?)),
            Err(FailedWrite { failed, partial, .. }) => {
                if let Some(partial) = partial {
                    self.commit(state(*partial)?);
                }
                // Before the worker is given back, so that nothing else starts.
                self.control.settle(None, Err(failed))
            }
        }
    }

    /// Deletes a resource ahead of its replacement. It stays in the state until then, as one that no longer exists.
    async fn delete_early(self: &Arc<Self>, state: &Arc<State>) -> Result<(), Failed> {
        let owner = state.options.deleted_with.as_ref();
        let goes_with_owner = owner.is_some_and(|owner| self.registrations.lock().deleted_early.contains_key(owner));
        self.delete_through_provider(state, goes_with_owner).await?;
        self.snapshot().await_replacement(state);
        if urn::is_provider(&state.urn) && !self.preview {
            self.registry.shut_down(&registry::reference(&state.urn, state.id())).await;
        }
        self.callbacks.hook(WriteKind::Delete, false, Some(state), None).await
    }

    /// `goes_with_owner` says that its `deletedWith` is deleted too, so that it needs no call.
    pub(super) async fn delete_one(self: &Arc<Self>, state: &Arc<State>, goes_with_owner: bool) -> Result<(), Failed> {
        if state.pending_replacement {
            self.snapshot().remove(state);
            return Ok(());
        }
        self.delete_through_provider(state, goes_with_owner).await?;
        self.snapshot().remove(state);
        self.callbacks.hook(WriteKind::Delete, false, Some(state), None).await
    }

    async fn delete_through_provider(
        self: &Arc<Self>,
        state: &Arc<State>,
        goes_with_owner: bool,
    ) -> Result<(), Failed> {
        self.callbacks.hook(WriteKind::Delete, true, Some(state), None).await?;
        if self.preview || !state.is_managed() || builtin::serves(urn::type_of(&state.urn)) {
            return Ok(());
        }
        if state.options.retain_on_delete {
            self.snapshot().retained.push(state.clone());
        } else if !goes_with_owner && let Some(provider) = self.provider_of(state).await? {
            let mut errors = Vec::new();
            while let Err(failed) = provider.delete(state).await {
                if !self.callbacks.should_retry(WriteKind::Delete, Some(state), None, &failed, &mut errors).await? {
                    return Err(failed);
                }
            }
        }
        Ok(())
    }
}

impl State {
    /// With what a response says beside the ID, the inputs and the outputs.
    pub(super) fn after(mut self, made: Returned) -> State {
        made.views.apply(&mut self.views);
        State { unfinished: made.unfinished, refresh_before_update: made.refresh_before_update, ..self }
    }
}
