//! Reads what the state holds, and brings the state into line with it.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use model::urn::{self, Urn};

use super::{Change, Deployment, Failed, builtin, diff, state::State};

impl Deployment {
    pub async fn refresh(self: &Arc<Self>) -> Result<(), Failed> {
        let states = self.snapshot().all().cloned().collect();
        self.refresh_these(states, true).await
    }

    /// A provider may ask that a resource be read again before each command.
    pub(super) async fn refresh_before_update(self: &Arc<Self>) -> Result<(), Failed> {
        let states: Vec<_> = self.snapshot().all().filter(|state| state.refresh_before_update).cloned().collect();
        if states.is_empty() { Ok(()) } else { self.refresh_these(states, false).await }
    }

    /// An error response fails the step, but only after all the others are read.
    async fn refresh_these(self: &Arc<Self>, states: Vec<Arc<State>>, counts: bool) -> Result<(), Failed> {
        for state in &states {
            self.provider_of(state).await?;
        }
        let before: IndexSet<Urn> = self.snapshot().all().map(|state| state.urn.clone()).collect();
        let reads = states.into_iter().map(async |state| match self.refresh_one(&state).await {
            Ok(change) => {
                change.filter(|_| counts).into_iter().for_each(|change| self.count(change));
                Ok(())
            }
            Err(Failed::Tolerated(_)) if self.control.skips_refused => Ok(()),
            Err(refused @ Failed::Refused(_)) => Err(refused),
            Err(failed) => self.control.settle(Some(&state.urn), Err(failed)),
        });
        let outcomes: Vec<_> = stream::iter(reads).buffer_unordered(self.engine.parallel).collect().await;

        let mut snapshot = self.snapshot();
        snapshot.reorder(|urn| before.get_index_of(urn));
        let mut gone: HashSet<_> = before.into_iter().collect();
        snapshot.all().for_each(|state| _ = gone.remove(&state.urn));
        if !gone.is_empty() {
            let remaining = |urn: &Urn| (!gone.contains(urn)).then(|| urn.clone());
            snapshot.rewrite(|state| {
                let mut kept = state.with_links(remaining);
                kept.links.parent = state.links.parent.as_ref().and_then(remaining);
                kept
            });
        }
        outcomes.into_iter().collect::<Result<(), _>>().and_then(|()| self.control.proceed())
    }

    /// None for what no provider can read.
    pub async fn refresh_one(self: &Arc<Self>, old: &Arc<State>) -> Result<Option<Change>, Failed> {
        self.control.proceed()?;
        if old.pending_replacement || builtin::serves(urn::type_of(&old.urn)) {
            return Ok(None);
        }
        let Some(provider) = self.provider_of(old).await? else { return Ok(None) };
        let read = provider.read_state(old, old.id(), &old.outputs, &old.inputs, true).await;
        let Some(mut read) = read.map_err(|failure| failure.failed)?.filter(|read| !read.id.is_empty()) else {
            self.snapshot().remove(old);
            return Ok(Some(Change::Gone));
        };
        let inputs = read.inputs.take().unwrap_or_else(|| old.inputs.clone());
        let (id, outputs) = (Some(read.id.clone()), read.outputs.clone());
        let mut new = State { id, inputs, outputs, ..State::clone(old) }.after(read);
        // The Diff runs backwards: would the program's inputs change what was read?
        let diff = match old.is_managed() {
            true => provider.diff(&new, &old.inputs, &old.options.ignore_changes, self.preview).await,
            false => Ok(Default::default()),
        };
        new.outputs = new.with_secrets_marked(&new.outputs)?;
        let drift = diff.as_ref().ok().filter(|diff| diff::has_changes(diff));
        if let Some(diff) = drift {
            self.observers.each(|observer| observer.drifted(&provider, old, &new, diff));
        }
        let change = if drift.is_some() { Change::Drifted } else { Change::Same };
        new.requested.take_if(|_| change == Change::Drifted || old.unfinished || new.unfinished);
        self.snapshot().replace(old, new);
        diff.map(|_| Some(change))
    }
}
