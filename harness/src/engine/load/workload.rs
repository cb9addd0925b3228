//! Picks a load's next call, and makes it along with those that it cannot do without.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
    time::{Duration, Instant},
};

use model::{Method, timeline::ProcessId};
use scenario::Operation;

use super::{
    distinct,
    objects::{Object, Pool, Yard},
    repeated::Repeated,
    survey::Found,
};
use crate::engine::{Deployment, Failed, plugin::Plugin, state::Goal};

/// A call that failed.
pub struct Stumble {
    pub process: ProcessId,
    pub method: Method,
    pub about: Option<Arc<str>>,
    pub failed: Failed,
}

impl Stumble {
    pub fn new(plugin: &Plugin, method: Method, about: Option<&Arc<str>>, failed: Failed) -> Self {
        Self { process: plugin.peer.line.process, method, about: about.cloned(), failed }
    }
}

pub struct Workload<'a> {
    deployment: &'a Arc<Deployment>,
    found: &'a Found,
    yard: Yard<'a>,
    parts: Vec<Part>,
    /// For each part, how far it is behind its share.
    credit: RefCell<Vec<i64>>,
}

pub struct Part {
    pub operation: Operation,
    weight: i64,
    source: Source,
    turn: Cell<usize>,
}

enum Source {
    Requests(Vec<Box<dyn Repeated>>),
    Objects(Arc<Pool>),
    Components,
}

/// How long the part of some work took that a load is about; None for all of it.
pub type Service = Option<Duration>;

impl<'a> Workload<'a> {
    pub async fn new(
        deployment: &'a Arc<Deployment>,
        found: &'a Found,
        mix: &[(Operation, u32)],
    ) -> Result<Self, Failed> {
        let (yard, mut parts) = (Yard::new(deployment, found.resources.iter()), Vec::<Part>::new());
        for &(operation, weight) in mix {
            // Two pools must not both lend out the same resource.
            let shared = parts.iter().find_map(|part| match &part.source {
                Source::Objects(pool) if part.operation.creates() && operation.creates() => Some(pool.clone()),
                _ => None,
            });
            let source = match (operation, shared) {
                (_, Some(pool)) => Source::Objects(pool),
                (Operation::Construct, _) => Source::Components,
                _ if operation.creates() || operation == Operation::Update => {
                    Source::Objects(Arc::new(yard.pool(operation.needs_state())?))
                }
                _ => Source::Requests(deployment.repeatable(operation, found).await?),
            };
            let is_empty = match &source {
                Source::Requests(requests) => requests.is_empty(),
                Source::Objects(_) => yard.is_empty(),
                Source::Components => found.components.is_empty(),
            };
            if is_empty {
                return Err(nothing_for(operation));
            }
            parts.push(Part { operation, weight: weight.into(), source, turn: Cell::new(0) });
        }
        Ok(Self { deployment, found, yard, credit: RefCell::new(vec![0; parts.len()]), parts })
    }

    /// The providers that get its calls.
    pub fn plugins(&self) -> Vec<Arc<Plugin>> {
        distinct(self.parts.iter().flat_map(|part| -> Vec<_> {
            match &part.source {
                Source::Requests(requests) => requests.iter().map(|request| request.plugin()).collect(),
                Source::Objects(_) => self.found.resources.iter().map(|subject| &subject.provider.plugin).collect(),
                Source::Components => self.found.components.iter().map(|(provider, _)| &provider.plugin).collect(),
            }
        }))
    }

    /// Spreads the parts evenly, and keeps to their weights exactly.
    pub fn pick(&self) -> &Part {
        let mut credit = self.credit.borrow_mut();
        credit.iter_mut().zip(&self.parts).for_each(|(credit, part)| *credit += part.weight);
        let picked = (0..credit.len()).rev().max_by_key(|&part| credit[part]).unwrap_or(0);
        credit[picked] -= self.parts.iter().map(|part| part.weight).sum::<i64>();
        &self.parts[picked]
    }

    pub async fn perform(&self, part: &Part) -> Result<Service, Stumble> {
        let turn = part.turn.replace(part.turn.get().wrapping_add(1));
        match &part.source {
            Source::Requests(requests) => requests[turn % requests.len()].send().await.map(|()| None),
            // Boxed, so that a simple call does not carry room for these.
            Source::Objects(pool) => Box::pin(self.with_object(pool, part.operation)).await,
            Source::Components => Box::pin(self.construct(turn)).await.map(|()| None),
        }
    }

    async fn with_object(&self, pool: &Pool, operation: Operation) -> Result<Service, Stumble> {
        let plugin = &self.found.resources[0].provider.plugin;
        let mut object = pool.lend(&self.yard).map_err(|failed| Stumble::new(plugin, Method::Check, None, failed))?;
        let done = match operation {
            Operation::Update => self.update(&mut object).await.map(Some),
            _ => self.live(&mut object, operation).await,
        };
        pool.take_back(object);
        done
    }

    async fn update(&self, object: &mut Object) -> Result<Duration, Stumble> {
        let old = self.yard.existing(object).await?;
        let inputs = self.yard.check_change(object, &old).await?;
        timed(self.yard.update(object, &old, inputs)).await
    }

    /// One life of an object. What a failure has left of the last one is deleted first.
    async fn live(&self, object: &mut Object, operation: Operation) -> Result<Service, Stumble> {
        self.yard.delete(object).await?;
        let inputs = self.yard.check_new(object).await?;
        let creation = timed(self.yard.create(object, inputs)).await?;
        if operation == Operation::Cycle {
            self.update(object).await?;
        }
        let deletion = timed(self.yard.delete(object)).await?;
        Ok(match operation {
            Operation::Create => Some(creation),
            Operation::Delete => Some(deletion),
            _ => None,
        })
    }

    /// Previews a copy of a component, and forgets all that it has registered.
    async fn construct(&self, turn: usize) -> Result<(), Stumble> {
        let (provider, goal) = &self.found.components[turn % self.found.components.len()];
        let goal = Goal { name: format!("{}-load-{turn}", goal.name), aliases: Vec::new(), ..goal.clone() };
        let urn = self.deployment.urn(goal.links.parent.as_deref(), &goal.type_token, &goal.name);
        let constructed = self.deployment.try_construct(&urn, goal).await;
        let ledger = &mut *self.deployment.ledger.lock();
        let own = constructed.as_ref().map_or(&urn, |component| &component.urn);
        for gone in ledger.contents.remove(own).unwrap_or_default().iter().chain([own]) {
            ledger.registered.shift_remove(gone);
            ledger.inherited.remove(gone);
            ledger.contents.remove(gone);
            ledger.outputs_registered.remove(gone);
        }
        constructed.map(drop).map_err(|failed| Stumble::new(&provider.plugin, Method::Construct, Some(&urn), failed))
    }
}

async fn timed(call: impl Future<Output = Result<(), Stumble>>) -> Result<Duration, Stumble> {
    let began = Instant::now();
    call.await.map(|()| began.elapsed())
}

pub fn nothing_for(operation: Operation) -> Failed {
    let needed = match operation {
        Operation::Invoke => "a function that the scenario invokes, as with `fn::invoke`",
        Operation::Call => "a method that the program calls",
        Operation::Construct => "a component of a provider",
        Operation::Create | Operation::Update | Operation::Delete | Operation::Cycle => "a resource that is no import",
        _ => "a resource",
    };
    Failed::Invalid(format!(
        "there is nothing to send {} about: the step's `resources` must match {needed}",
        operation.method()
    ))
}
