//! Learns what the scenario registers and invokes, by running it with as few calls about resources as can be.

use std::{collections::HashMap, sync::Arc};

use model::urn::{self, Urn};
use pulumi_stress_proto::{Bag, rpc::CallRequest};
use scenario::{Operation, Selection, Stack};

use crate::engine::{
    Deployment, Failed,
    provider::Provider,
    state::{Goal, State},
};

#[derive(Default)]
pub struct Survey {
    /// What does not exist is created. Otherwise it is only imagined, with its inputs for outputs.
    creates: bool,
    /// None once the survey is over.
    found: Option<Found>,
}

#[derive(Default)]
pub(super) struct Found {
    pub resources: Vec<Subject>,
    pub components: Vec<(Arc<Provider>, Goal)>,
    pub invokes: Vec<(Arc<Provider>, Arc<str>, Bag)>,
    pub calls: Vec<(Arc<Provider>, CallRequest)>,
}

/// A resource as it was registered.
pub(super) struct Subject {
    pub provider: Arc<Provider>,
    /// Its inputs are unchecked.
    pub wanted: State,
    /// Its inputs with the values of `update`.
    pub updated: Option<Bag>,
    /// It belongs to somebody else, so nothing may change it.
    pub is_import: bool,
}

impl Deployment {
    /// What `operations` can be about.
    pub(super) async fn survey_for(
        self: &Arc<Self>,
        operations: &[Operation],
        selection: &Selection,
        updated: Option<&Stack>,
    ) -> Result<Found, Failed> {
        // An object can be made on its own only if it is sure to need no other.
        let may_need_others = self.program.is_some() || self.stack.declarations.iter().any(|one| !one.needs.is_empty());
        let creates =
            operations.iter().any(|operation| operation.needs_state() || operation.creates() && may_need_others);
        *self.survey.lock() = Some(Survey { creates, found: Some(Found::default()) });
        let (declared, program) = tokio::join!(self.register_declared(&self.stack), self.run_program());
        self.tasks.close();
        self.tasks.wait().await;
        self.settle(None, declared.and(program)).and(self.release_program().await)?;
        self.proceed()?;

        let mut found = self.end_survey();
        found.resources.retain(|subject| selection.takes(urn::name_of(&subject.wanted.urn)));
        found.components.retain(|(_, goal)| selection.takes(&goal.name));
        found.invokes.retain(|(_, token, _)| selection.takes(token));
        found.calls.retain(|(_, request)| selection.takes(&request.tok));
        if let Some(stack) = updated {
            let mut inputs = self.inputs_in(stack).await?;
            found.resources.iter_mut().for_each(|subject| subject.updated = inputs.remove(&subject.wanted.urn));
        }
        Ok(found)
    }

    /// The inputs that `stack` gives its resources, which changes none of them.
    async fn inputs_in(self: &Arc<Self>, stack: &Stack) -> Result<HashMap<Urn, Bag>, Failed> {
        *self.survey.lock() = Some(Survey { creates: false, found: Some(Found::default()) });
        {
            let mut ledger = self.ledger.lock();
            ledger.registered.clear();
            ledger.outputs_registered.clear();
        }
        self.register_declared(stack).await?;
        Ok(self.end_survey().resources.into_iter().map(|subject| (subject.wanted.urn, subject.wanted.inputs)).collect())
    }

    /// From here on, whatever is registered is imagined and not kept.
    fn end_survey(&self) -> Found {
        self.survey.lock().replace(Survey::default()).and_then(|survey| survey.found).unwrap_or_default()
    }

    fn note(&self, provider: &Provider, add: impl FnOnce(&mut Found)) {
        let mut survey = self.survey.lock();
        survey.as_mut().and_then(|survey| survey.found.as_mut()).filter(|_| provider.configured).map(add);
    }

    /// In a survey, the answer to a registration that needs no call.
    pub(in crate::engine) fn survey_resource(
        &self,
        provider: &Arc<Provider>,
        new: &State,
        old: Option<&Arc<State>>,
        is_import: bool,
    ) -> Option<Arc<State>> {
        let creates = self.survey.lock().as_ref()?.creates;
        self.note(provider, |found| {
            found.resources.push(Subject { provider: provider.clone(), wanted: new.clone(), updated: None, is_import })
        });
        let imagined = || Arc::new(State { id: Some(String::new()), outputs: new.inputs.clone(), ..new.clone() });
        let state = old.cloned().or_else(|| (!creates).then(imagined))?;
        self.ledger.lock().registered.insert(new.urn.clone(), Some(state.clone()));
        Some(state)
    }

    pub(in crate::engine) fn survey_component(&self, provider: &Arc<Provider>, goal: &Goal) {
        self.note(provider, |found| found.components.push((provider.clone(), goal.clone())));
    }

    pub(in crate::engine) fn survey_invoke(&self, provider: &Arc<Provider>, token: &str, arguments: &Bag) {
        self.note(provider, |found| found.invokes.push((provider.clone(), token.into(), arguments.clone())));
    }

    pub(in crate::engine) fn survey_call(&self, provider: &Arc<Provider>, request: &CallRequest) {
        self.note(provider, |found| found.calls.push((provider.clone(), request.clone())));
    }
}
