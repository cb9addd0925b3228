//! The uses of Read: refresh, import, and a program's `.get`.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use pulumi_stress_proto::{Bag, special};
use serde_json::json;

use super::{
    Change, Deployment, Failed, diff,
    provider::Provider,
    state::{Goal, Origin, State},
};

/// Pulumi's engine reads these itself.
const STACK_REFERENCE: &str = "pulumi:pulumi:StackReference";

impl Deployment {
    pub async fn refresh(self: &Arc<Self>) -> Result<(), Failed> {
        let states: Vec<_> = self.engine.snapshot.lock().current.values().cloned().collect();
        let reads =
            states.iter().map(async |state| self.control.settle(Some(&state.urn), self.refresh_one(state).await));
        stream::iter(reads).buffer_unordered(self.engine.parallel).count().await;
        let order: indexmap::IndexSet<_> = states.iter().map(|state| &state.urn).collect();
        self.engine.snapshot.lock().reorder(|urn| order.get_index_of(&urn));
        self.control.proceed()
    }

    pub async fn refresh_one(self: &Arc<Self>, old: &Arc<State>) -> Result<(), Failed> {
        let Some(reference) = &old.provider else { return Ok(()) };
        self.control.proceed()?;
        let provider = self.provider(reference).await?;
        let Some(read) = provider.read(&old.urn, old.id(), &old.outputs, Some(&old.inputs)).await? else {
            self.engine.snapshot.lock().remove(old);
            self.count(Change::Gone);
            return Ok(());
        };
        let inputs = read.inputs.unwrap_or_else(|| old.inputs.clone());
        let mut new = State {
            id: Some(read.id),
            inputs,
            outputs: old.with_secrets_marked(&read.outputs)?,
            unfinished: false,
            ..State::clone(old)
        };
        // The Diff runs backwards: would the program's inputs change what was read?
        let diff = match old.is_managed() {
            true => provider.diff(&new, &old.inputs, &old.options.ignore_changes, false).await?,
            false => Default::default(),
        };
        let drifted = diff::has_changes(&diff);
        if drifted {
            self.observers.each(|observer| observer.drifted(&provider, old, &new, &diff));
        }
        new.requested.take_if(|_| drifted || old.unfinished);
        self.engine.snapshot.lock().put(&Arc::new(new));
        self.count(if drifted { Change::Drifted } else { Change::Same });
        Ok(())
    }

    /// Reads the resource that `new` is to adopt, in place of `old`.
    pub(super) async fn import(
        &self,
        provider: &Provider,
        new: &State,
        id: &str,
        old: Option<Arc<State>>,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        let read = provider.read(&new.urn, id, &Bag::default(), None).await?;
        let read = read.ok_or_else(|| {
            Failed::Invalid(format!("cannot import {id:?}: the provider says that it does not exist"))
        })?;
        let inputs = read.inputs.ok_or_else(|| provider.import_without_inputs(&new.urn))?;
        old.inspect(|old| self.delete_later(old));
        let (import_id, outputs) = (Some(id.to_owned()), new.with_secrets_marked(&read.outputs)?);
        Ok(self.commit(State {
            id: Some(read.id),
            import_id,
            inputs,
            outputs,
            origin: Origin::Imported,
            ..new.clone()
        }))
    }

    /// Adds a resource that somebody else manages to the stack.
    pub(super) async fn read_external(self: &Arc<Self>, goal: Goal, id: String) -> Result<Arc<State>, Failed> {
        let urn = self.control.settle(None, self.admit(&goal))?;
        let reading = async {
            if goal.type_token == STACK_REFERENCE {
                let outputs = self.accept(&self.other_stack(&goal.inputs, &id)?)?;
                let (urn, Goal { links, options, .. }) = (urn.clone(), goal);
                let origin = Origin::External;
                return Ok(self.commit(State {
                    urn,
                    id: Some(id),
                    outputs,
                    links,
                    options,
                    origin,
                    ..State::default()
                }));
            }
            let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
            let old = self.old_state(&urn, &goal);
            let (inputs, provider_reference) = (self.accept(&goal.inputs)?, Some(provider.reference.clone()));
            let Goal { links, options, .. } = goal;
            let mut state = State {
                urn: urn.clone(),
                inputs,
                links,
                options,
                provider: provider_reference,
                origin: Origin::External,
                ..State::default()
            };
            state.id = Some(id.clone());
            if id != special::UNKNOWN {
                let _worker = self.control.worker().await?;
                let read = provider.read(&urn, &id, &state.inputs, Some(&state.inputs)).await?;
                let read = read.ok_or_else(|| {
                    Failed::Invalid(format!("cannot read {id:?}: the provider says that it does not exist"))
                })?;
                (state.outputs, state.id) = (state.with_secrets_marked(&read.outputs)?, Some(read.id));
            }
            old.filter(|old| old.is_managed() && old.id != state.id).inspect(|old| self.delete_later(old));
            self.count(Change::Read);
            Ok(self.commit(state))
        };
        self.control.settle(Some(&urn), reading.await)
    }

    /// What Pulumi would get from its backend.
    fn other_stack(&self, inputs: &Bag, id: &str) -> Result<Bag, Failed> {
        let given = inputs.get("name");
        let name = given.as_ref().and_then(|name| name.as_str()).unwrap_or(id);
        let outputs = self.stack.others.get(name).ok_or_else(|| {
            self.control.inconclusive(anyhow::anyhow!(
                "the program reads the stack {name:?}: give its outputs in the scenario, as `stacks: {{{name:?}: {{KEY: VALUE}}}}`"
            ))
        })?;
        let secret = outputs.iter().filter(|(_, value)| special::descendants(value).any(special::is_secret));
        let secret = Vec::from_iter(secret.map(|(key, _)| key));
        Ok(Bag::from_value(&json!({"name": name, "outputs": outputs, "secretOutputNames": secret})))
    }
}
