//! Picks a load's next call, and makes it along with those that it cannot do without.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::{Duration, Instant},
};

use model::{Method, timeline::ProcessId};
use scenario::Operation;

use super::{
    discovery::Inventory,
    distinct,
    objects::{IdleObjects, LoadObject, ObjectPool},
    repeated::{self, Repeated},
};
use crate::engine::{Deployment, Failed, plugin::Plugin, state::Goal};

/// A call that failed.
pub struct FailedCall {
    pub process: ProcessId,
    pub method: Method,
    pub about: Option<Arc<str>>,
    pub failed: Failed,
}

impl FailedCall {
    pub fn new(plugin: &Plugin, method: Method, about: Option<&Arc<str>>, failed: Failed) -> Self {
        Self { process: plugin.id(), method, about: about.cloned(), failed }
    }
}

pub struct CallMix<'a> {
    deployment: &'a Arc<Deployment>,
    inventory: &'a Inventory,
    pool: ObjectPool<'a>,
    parts: Vec<MixPart>,
    /// For each part, how far it is behind its share.
    credit: RefCell<Vec<i64>>,
}

pub struct MixPart {
    pub operation: Operation,
    weight: i64,
    source: CallSource,
    turn: Cell<usize>,
}

enum CallSource {
    Requests(Vec<Box<dyn Repeated>>),
    Objects(Arc<IdleObjects>),
    Components,
}

/// How long the part of some work took that a load is about; None for all of it.
pub type ServiceTime = Option<Duration>;

impl<'a> CallMix<'a> {
    pub async fn new(
        deployment: &'a Arc<Deployment>,
        inventory: &'a Inventory,
        mix: &[(Operation, u32)],
    ) -> Result<Self, Failed> {
        let (pool, mut parts) = (ObjectPool::new(deployment, inventory.resources.iter()), Vec::<MixPart>::new());
        for &(operation, weight) in mix {
            // Two pools must not both use the same resource.
            let shared = parts.iter().find_map(|part| match &part.source {
                CallSource::Objects(idle) if part.operation.creates() && operation.creates() => Some(idle.clone()),
                _ => None,
            });
            let source = match (operation, shared) {
                (_, Some(idle)) => CallSource::Objects(idle),
                (Operation::Construct, _) => CallSource::Components,
                _ if operation.creates() || operation == Operation::Update => {
                    CallSource::Objects(Arc::new(pool.idle_objects(operation.needs_state())?))
                }
                _ => CallSource::Requests(repeated::requests_for(deployment, operation, inventory).await?),
            };
            let is_empty = match &source {
                CallSource::Requests(requests) => requests.is_empty(),
                CallSource::Objects(_) => pool.is_empty(),
                CallSource::Components => inventory.components.is_empty(),
            };
            if is_empty {
                return Err(nothing_for(operation));
            }
            parts.push(MixPart { operation, weight: weight.into(), source, turn: Cell::new(0) });
        }
        Ok(Self { deployment, inventory, pool, credit: RefCell::new(vec![0; parts.len()]), parts })
    }

    /// The providers that get its calls.
    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        distinct(self.parts.iter().flat_map(|part| -> Vec<_> {
            match &part.source {
                CallSource::Requests(requests) => requests.iter().map(|request| request.plugin()).collect(),
                CallSource::Objects(_) => {
                    self.inventory.resources.iter().map(|resource| &resource.provider.plugin).collect()
                }
                CallSource::Components => {
                    self.inventory.components.iter().map(|(provider, _)| &provider.plugin).collect()
                }
            }
        }))
    }

    /// Spreads the parts evenly, and keeps to their weights exactly.
    pub fn pick(&self) -> &MixPart {
        let mut credit = self.credit.borrow_mut();
        credit.iter_mut().zip(&self.parts).for_each(|(credit, part)| *credit += part.weight);
        let picked = (0..credit.len()).rev().max_by_key(|&part| credit[part]).unwrap_or(0);
        credit[picked] -= self.parts.iter().map(|part| part.weight).sum::<i64>();
        &self.parts[picked]
    }

    pub async fn perform(&self, part: &MixPart) -> Result<ServiceTime, FailedCall> {
        let turn = part.turn.replace(part.turn.get().wrapping_add(1));
        match &part.source {
            CallSource::Requests(requests) => requests[turn % requests.len()].send().await.map(|()| None),
            // Boxed, so that a simple call does not carry room for these.
            CallSource::Objects(idle) => Box::pin(self.with_object(idle, part.operation)).await,
            CallSource::Components => Box::pin(self.construct(turn)).await.map(|()| None),
        }
    }

    async fn with_object(&self, idle: &IdleObjects, operation: Operation) -> Result<ServiceTime, FailedCall> {
        let plugin = &self.inventory.resources[0].provider.plugin;
        let mut object =
            idle.take(&self.pool).map_err(|failed| FailedCall::new(plugin, Method::Check, None, failed))?;
        let done = match operation {
            Operation::Update => self.update(&mut object).await.map(Some),
            _ => self.live(&mut object, operation).await,
        };
        idle.put_back(object);
        done
    }

    async fn update(&self, object: &mut LoadObject) -> Result<Duration, FailedCall> {
        let old = self.pool.existing(object).await?;
        let inputs = self.pool.check_change(object, &old).await?;
        timed(self.pool.update(object, &old, inputs)).await
    }

    /// One life of an object. What a failure has left of the last one is deleted first.
    async fn live(&self, object: &mut LoadObject, operation: Operation) -> Result<ServiceTime, FailedCall> {
        self.pool.delete(object).await?;
        let inputs = self.pool.check_new(object).await?;
        let creation = timed(self.pool.create(object, inputs)).await?;
        if operation == Operation::Cycle {
            self.update(object).await?;
        }
        let deletion = timed(self.pool.delete(object)).await?;
        Ok(match operation {
            Operation::Create => Some(creation),
            Operation::Delete => Some(deletion),
            _ => None,
        })
    }

    /// Previews a copy of a component, and forgets all that it has registered.
    async fn construct(&self, turn: usize) -> Result<(), FailedCall> {
        let (provider, goal) = &self.inventory.components[turn % self.inventory.components.len()];
        let goal = Goal { name: format!("{}-load-{turn}", goal.name), aliases: Vec::new(), ..goal.clone() };
        let urn = self.deployment.urn(goal.links.parent.as_deref(), &goal.type_token, &goal.name);
        let constructed = self.deployment.try_construct(&urn, goal).await;
        let own = constructed.as_ref().map_or(&urn, |component| &component.urn);
        self.deployment.registrations.lock().forget_component(own);
        constructed.map(drop).map_err(|failed| FailedCall::new(&provider.plugin, Method::Construct, Some(&urn), failed))
    }
}

async fn timed(call: impl Future<Output = Result<(), FailedCall>>) -> Result<Duration, FailedCall> {
    let began = Instant::now();
    call.await.map(|()| began.elapsed())
}

pub fn nothing_for(operation: Operation) -> Failed {
    let needed = match operation {
        Operation::Invoke => "a function that the scenario invokes, as with `fn::invoke`",
        Operation::Call => "a method that the program calls",
        Operation::Construct => "a component of a provider",
        Operation::Create | Operation::Update | Operation::Delete | Operation::Cycle => {
            "a resource that was not imported"
        }
        _ => "a resource",
    };
    Failed::Invalid(format!(
        "there is nothing to send {} about: the step's `resources` must match {needed}",
        operation.method()
    ))
}
