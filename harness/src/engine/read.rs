//! The uses of Read while a program runs: import, `.get`, and the question whether a resource exists.

use std::sync::Arc;

use model::urn::{self, Urn};
use pulumi_stress_proto::{Bag, rpc::ReadRequest, special};

use super::{
    Change, Deployment, Failed, builtin,
    provider::Provider,
    state::{Goal, Origin, State},
};
use crate::rpc::methods;

impl Deployment {
    /// Reads the resource that `new` is to adopt, in place of `old`.
    pub(super) async fn import(
        &self,
        provider: &Provider,
        new: &State,
        old: Option<Arc<State>>,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        let (id, nothing) = (new.import_id.as_deref().unwrap_or_default(), &Bag::default());
        let read = provider.read_state(new, id, nothing, nothing, true).await.map_err(|failure| failure.failed)?;
        let mut read = read.ok_or_else(|| {
            Failed::Invalid(format!("cannot import {id:?}: the provider says that it does not exist"))
        })?;
        let inputs = read.inputs.take().ok_or_else(|| provider.import_without_inputs(&new.urn))?;
        let id = Some(if read.id.is_empty() { id } else { &read.id }.to_owned());
        let mut state = State { id, inputs, origin: Origin::Imported, ..new.clone() };
        state.outputs = state.with_secrets_marked(&read.outputs)?;
        old.filter(|old| !old.pending_replacement).inspect(|old| self.delete_later(old));
        Ok(self.commit(state.after(read)))
    }

    /// Adds a resource that somebody else manages to the stack. If a preview cannot read it yet, its ID is empty.
    pub(super) async fn read_external(self: &Arc<Self>, goal: Goal, id: String) -> Result<Arc<State>, Failed> {
        let urn = self.control.settle(None, self.admit(&goal))?;
        self.control.settle(Some(&urn), self.try_read_external(urn.clone(), goal, id).await)
    }

    async fn try_read_external(self: &Arc<Self>, urn: Urn, goal: Goal, id: String) -> Result<Arc<State>, Failed> {
        if id.is_empty() {
            return Err(Failed::Invalid("a resource to read needs an ID".into()));
        }
        let provider = match builtin::serves(&goal.type_token) {
            true => None,
            false => Some(self.provider_for(&goal.type_token, &goal.provider, None).await?),
        };
        self.registrations.lock().refuse_if_migrated(&urn)?;
        let replaced = self.old_state(&urn, &goal)?.filter(|old| old.origin != Origin::External && old.id() != id);
        let is_early = self.preview && self.registrations.lock().has_yet_to_create(&goal.links);
        if replaced.is_some() {
            self.registrations.lock().planned.insert(urn.clone(), Change::Replace);
        }
        let mut state = State {
            urn,
            id: Some(id.clone()),
            inputs: self.accept(&goal.inputs)?,
            links: goal.links,
            options: goal.options,
            provider: provider.as_ref().map(|provider| provider.reference.clone()),
            origin: Origin::External,
            ..State::default()
        };
        let _worker = self.control.worker().await?;
        let read = match provider {
            _ if is_early || id == special::UNKNOWN => {
                state.id = Some(String::new());
                Ok(Default::default())
            }
            None => {
                let outputs = self.builtin_outputs(&state, None)?;
                return Ok(self.commit(State { outputs, ..state }));
            }
            Some(provider) => {
                let read = provider.read_state(&state, &id, &state.inputs, &state.inputs, false).await.transpose();
                read.ok_or_else(|| {
                    Failed::Invalid(format!("cannot read {id:?}: the provider says that it does not exist"))
                })?
            }
        };
        self.count(Change::Read);
        self.keep(read, |read| {
            replaced.inspect(|old| self.delete_later(old));
            let id = if read.id.is_empty() { state.id.clone() } else { Some(read.id) };
            Ok(State { id, outputs: state.with_secrets_marked(&read.outputs)?, unfinished: read.unfinished, ..state })
        })
    }

    /// None if a preview cannot tell. The resource is not added to the stack.
    pub(super) async fn exists(self: &Arc<Self>, goal: Goal, id: &str) -> Result<Option<bool>, Failed> {
        let provider = self.control.settle(None, self.provider_for(&goal.type_token, &goal.provider, None).await)?;
        if id == special::UNKNOWN || !provider.configured {
            return Ok(None);
        }
        let name = format!("__exists__{}", self.registrations.lock().next_existence_check());
        let (stack, project) = (&self.engine.stack_name, &self.engine.project);
        let urn = urn::new(stack, project, goal.links.parent.as_deref(), &goal.type_token, &name);
        let request = provider.read_request(&urn, id, &Bag::default(), Some(&self.accept(&goal.inputs)?))?;
        let request =
            ReadRequest { resource_status_address: String::new(), resource_status_token: String::new(), ..request };
        let response = provider.plugin.call(methods::READ, Some(&urn), &request).await?;
        Ok(response.properties.map_or(Some(false), |outputs| (!Bag::from(outputs).is_empty()).then_some(true)))
    }
}
