//! Learns what the scenario registers and invokes, by running it with as few calls about resources as can be.

use std::{collections::HashMap, sync::Arc};

use model::urn::{self, Urn};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, rpc::CallRequest};
use scenario::{Operation, Selection, Stack};

use crate::engine::{
    Deployment, Failed, Observer,
    provider::Provider,
    state::{Goal, State},
};

#[derive(Default)]
pub struct Discovery(Mutex<Pass>);

#[derive(Default)]
struct Pass {
    /// What does not exist is created. Otherwise it is only simulated, with its inputs for outputs.
    creates: bool,
    /// None between passes, when whatever is registered is simulated and not kept.
    inventory: Option<Inventory>,
}

#[derive(Default)]
pub struct Inventory {
    pub resources: Vec<DeclaredResource>,
    pub components: Vec<(Arc<Provider>, Goal)>,
    pub invokes: Vec<(Arc<Provider>, Arc<str>, Bag)>,
    pub calls: Vec<(Arc<Provider>, CallRequest)>,
}

/// A resource as it was registered.
pub struct DeclaredResource {
    pub provider: Arc<Provider>,
    /// Its inputs are unchecked.
    pub wanted: State,
    /// Its inputs with the values of `update`.
    pub updated: Option<Bag>,
    /// It belongs to somebody else, so nothing may change it.
    pub is_import: bool,
}

impl Discovery {
    /// What `operations` can be about.
    pub async fn run(
        &self,
        deployment: &Arc<Deployment>,
        operations: &[Operation],
        selection: &Selection,
        updated: Option<&Stack>,
    ) -> Result<Inventory, Failed> {
        // An object can be made on its own only if it is sure to need no other.
        let may_need_others =
            deployment.program.is_some() || deployment.stack.declarations.iter().any(|one| !one.needs.is_empty());
        self.begin(
            operations.iter().any(|operation| operation.needs_state() || operation.creates() && may_need_others),
        );
        deployment.finish_program(deployment.register_all().await).await?;
        deployment.control.proceed()?;

        let mut inventory = self.end();
        inventory.resources.retain(|resource| selection.takes(urn::name_of(&resource.wanted.urn)));
        inventory.components.retain(|(_, goal)| selection.takes(&goal.name));
        inventory.invokes.retain(|(_, token, _)| selection.takes(token));
        inventory.calls.retain(|(_, request)| selection.takes(&request.tok));
        if let Some(stack) = updated {
            let mut inputs = self.inputs_in(deployment, stack).await?;
            inventory.resources.iter_mut().for_each(|resource| resource.updated = inputs.remove(&resource.wanted.urn));
        }
        Ok(inventory)
    }

    /// The inputs that `stack` gives its resources, which changes none of them.
    async fn inputs_in(&self, deployment: &Arc<Deployment>, stack: &Stack) -> Result<HashMap<Urn, Bag>, Failed> {
        self.begin(false);
        deployment.restart();
        deployment.register_declared(stack).await?;
        Ok(self.end().resources.into_iter().map(|resource| (resource.wanted.urn, resource.wanted.inputs)).collect())
    }

    fn begin(&self, creates: bool) {
        *self.0.lock() = Pass { creates, inventory: Some(Inventory::default()) };
    }

    fn end(&self) -> Inventory {
        std::mem::take(&mut *self.0.lock()).inventory.unwrap_or_default()
    }

    fn note(&self, provider: &Provider, add: impl FnOnce(&mut Inventory)) {
        self.0.lock().inventory.as_mut().filter(|_| provider.configured).map(add);
    }
}

impl Observer for Discovery {
    fn substitute(
        &self,
        provider: &Arc<Provider>,
        new: &State,
        old: Option<&Arc<State>>,
        is_import: bool,
    ) -> Option<Arc<State>> {
        self.note(provider, |inventory| {
            let (provider, wanted) = (provider.clone(), new.clone());
            inventory.resources.push(DeclaredResource { provider, wanted, updated: None, is_import })
        });
        let simulated = || Arc::new(State { id: Some(String::new()), outputs: new.inputs.clone(), ..new.clone() });
        old.cloned().or_else(|| (!self.0.lock().creates).then(simulated))
    }

    fn constructing(&self, provider: &Arc<Provider>, goal: &Goal) {
        self.note(provider, |inventory| inventory.components.push((provider.clone(), goal.clone())));
    }

    fn invoking(&self, provider: &Arc<Provider>, token: &str, arguments: &Bag) {
        self.note(provider, |inventory| inventory.invokes.push((provider.clone(), token.into(), arguments.clone())));
    }

    fn calling(&self, provider: &Arc<Provider>, request: &CallRequest) {
        self.note(provider, |inventory| inventory.calls.push((provider.clone(), request.clone())));
    }
}
