//! The objects that a step creates, updates and deletes. Each is in one call at a time, as under the real engine.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use model::{
    Method,
    timeline::{EventKind, WorkloadEvent},
    urn::{self, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::Bag;
use scenario::Timeouts;
use serde_json::Value;

use super::{discovery::DeclaredResource, mix::FailedCall};
use crate::engine::{
    Deployment, Failed, diff, marshal,
    provider::{FailedWrite, Provider, Returned},
    state::{Options, State},
};

/// A resource of the scenario, or a copy of one.
pub struct LoadObject {
    pub provider: Arc<Provider>,
    /// Its inputs are unchecked.
    wanted: State,
    /// The unchecked inputs that its next Update aims for, if those differ.
    other: Option<Bag>,
    /// While it exists.
    pub state: Option<Arc<State>>,
    /// How often it has been created, so that each life has a random seed of its own.
    lives: u64,
}

/// Gives out objects in turn, and copies one when all are in use.
pub struct IdleObjects {
    idle: Mutex<VecDeque<LoadObject>>,
}

/// Makes the objects of a step, and the calls about them.
pub struct ObjectPool<'a> {
    deployment: &'a Deployment,
    resources: Vec<&'a DeclaredResource>,
    copies: Mutex<usize>,
    /// The type and ID of each object that exists.
    ids: Mutex<HashSet<(String, String)>>,
    /// Those of the resources that no load may change or delete, each with its URN.
    spared: HashMap<(String, String), Urn>,
    /// Whether two of them have had the same.
    collided: std::sync::Once,
}

impl LoadObject {
    pub fn urn(&self) -> &Urn {
        &self.wanted.urn
    }

    /// Gives each of its later calls this much time.
    pub fn limit_to(&mut self, timeout: Duration) {
        let timeouts = Timeouts { create: Some(timeout), update: Some(timeout), delete: Some(timeout), read: None };
        self.wanted.options = Arc::new(Options { timeouts, ..Options::clone(&self.wanted.options) });
    }

    pub fn failed_call(&self, method: Method, failed: Failed) -> FailedCall {
        FailedCall::new(&self.provider.plugin, method, Some(self.urn()), failed)
    }
}

impl IdleObjects {
    pub fn take(&self, pool: &ObjectPool) -> Result<LoadObject, Failed> {
        let idle = self.idle.lock().pop_front();
        idle.map_or_else(|| pool.copy(), Ok)
    }

    pub fn into_objects(self) -> Vec<LoadObject> {
        self.idle.into_inner().into()
    }

    pub fn put_back(&self, object: LoadObject) {
        self.idle.lock().push_back(object);
    }
}

impl<'a> ObjectPool<'a> {
    pub fn new(deployment: &'a Deployment, resources: impl Iterator<Item = &'a DeclaredResource>) -> Self {
        let snapshot = deployment.engine.snapshot.lock();
        let ids = Mutex::new(snapshot.all().filter(|state| state.is_managed()).map(|state| identity(state)).collect());
        let resources = resources.filter(|resource| !resource.is_import).collect();
        let spared = snapshot.spared().map(|state| (identity(state), state.urn.clone())).collect();
        Self { deployment, resources, copies: Mutex::new(0), ids, spared, collided: std::sync::Once::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.resources.is_empty()
    }

    /// One object for each resource: the resource itself if whether it exists is as `existing` says and the step may
    /// change it, or else a copy.
    pub fn idle_objects(&self, existing: bool) -> Result<IdleObjects, Failed> {
        let object = |resource: &&DeclaredResource| {
            let state = self.deployment.engine.snapshot.lock().current.get(&resource.wanted.urn).cloned();
            let (provider, wanted, other) =
                (resource.provider.clone(), resource.wanted.clone(), resource.updated.clone());
            let is_ours = !wanted.options.protect
                && !wanted.options.retain_on_delete
                && state.as_ref().is_none_or(|state| !self.spared.contains_key(&identity(state)));
            match is_ours && state.is_some() == existing {
                true => Ok(LoadObject { provider, wanted, other, state, lives: 0 }),
                false => self.copy_of(resource),
            }
        };
        Ok(IdleObjects { idle: Mutex::new(self.resources.iter().map(object).collect::<Result<_, _>>()?) })
    }

    fn copy(&self) -> Result<LoadObject, Failed> {
        let turn = *self.copies.lock();
        self.copy_of(self.resources[turn % self.resources.len()])
    }

    fn copy_of(
        &self,
        DeclaredResource { provider, wanted, updated, .. }: &DeclaredResource,
    ) -> Result<LoadObject, Failed> {
        let suffix = {
            let mut copies = self.copies.lock();
            *copies += 1;
            format!("-load-{copies}")
        };
        // A copy is ours to delete, whatever its original's options say.
        let options = Options { timeouts: wanted.options.timeouts, ..Options::default() };
        let wanted = State {
            urn: format!("{}{suffix}", wanted.urn).into(),
            inputs: renamed(&wanted.inputs, &suffix)?,
            options: Arc::new(options),
            ..wanted.clone()
        };
        let other = updated.as_ref().map(|inputs| renamed(inputs, &suffix)).transpose()?;
        Ok(LoadObject { provider: provider.clone(), wanted, other, state: None, lives: 0 })
    }

    /// The checked inputs for its next Create.
    pub async fn check_new(&self, object: &mut LoadObject) -> Result<Bag, FailedCall> {
        object.lives += 1;
        let seed = self.deployment.seed.with(&**object.urn()).with(object.lives.to_le_bytes());
        let checked = object.provider.check(object.urn(), None, &object.wanted.inputs, seed, false).await;
        checked.map_err(|failed| object.failed_call(Method::Check, failed))
    }

    pub async fn create(&self, object: &mut LoadObject, inputs: Bag) -> Result<(), FailedCall> {
        let (snapshot, urn) = (&self.deployment.engine.snapshot, object.urn().clone());
        snapshot.lock().begin_create(&object.wanted);
        let made = object.provider.create(&urn, &inputs, object.wanted.options.timeouts.create, false).await;
        let is_uncertain = matches!(made, Err(FailedWrite { uncertain: true, .. }));
        let kept = self.keep_created(object, inputs, made);
        if !is_uncertain {
            snapshot.lock().end_create(&urn);
        }
        kept
    }

    fn keep_created(
        &self,
        object: &mut LoadObject,
        inputs: Bag,
        made: Result<Returned, FailedWrite>,
    ) -> Result<(), FailedCall> {
        let (made, done) = split(made);
        if let Some(Returned { id, outputs, .. }) = made {
            let state = State { id: Some(id), inputs, outputs, unfinished: done.is_err(), ..object.wanted.clone() };
            if let Some(original) = self.spared.get(&identity(&state)) {
                let problem = format!(
                    "Create returned the ID of {original}, which a load must not change or delete; let the provider \
                     name the resource, or leave it out of the step's `resources`"
                );
                return Err(object.failed_call(Method::Create, Failed::Invalid(problem)));
            }
            if !self.ids.lock().insert(identity(&state)) {
                self.collided.call_once(|| self.note_collision(&state));
            }
            self.keep(object, state);
        }
        done.map_err(|failed| object.failed_call(Method::Create, failed))
    }

    /// The checked inputs for its next Update: those of `update` and the scenario's own in turn.
    pub async fn check_change(&self, object: &mut LoadObject, old: &State) -> Result<Bag, FailedCall> {
        let Some(other) = &mut object.other else { return Ok(old.inputs.clone()) };
        std::mem::swap(other, &mut object.wanted.inputs);
        let (provider, seed) = (&object.provider, self.deployment.seed.with(&*old.urn));
        let checked = provider.check(&old.urn, Some(old), &object.wanted.inputs, seed, false).await;
        let checked = checked.map_err(|failed| object.failed_call(Method::Check, failed))?;
        let diff = provider
            .diff(old, &checked, &[], false)
            .await
            .map_err(|failed| object.failed_call(Method::Diff, failed))?;
        if diff::asks_to_replace(&diff) {
            let problem = "the values of the load's `update` replace this resource, so Pulumi would send no Update";
            return Err(object.failed_call(Method::Diff, Failed::Invalid(problem.into())));
        }
        Ok(checked)
    }

    pub async fn update(&self, object: &mut LoadObject, old: &State, inputs: Bag) -> Result<(), FailedCall> {
        let new = State { inputs, options: object.wanted.options.clone(), ..old.clone() };
        let (made, done) = split(object.provider.update(old, &new, false).await);
        if let Some(Returned { outputs, .. }) = made {
            let inputs = if done.is_ok() { new.inputs } else { old.inputs.clone() };
            self.keep(object, State { inputs, outputs, unfinished: done.is_err(), ..old.clone() });
        }
        done.map_err(|failed| object.failed_call(Method::Update, failed))
    }

    /// Does nothing unless it exists.
    pub async fn delete(&self, object: &mut LoadObject) -> Result<(), FailedCall> {
        let Some(state) = object.state.clone() else { return Ok(()) };
        let to_delete = State { options: object.wanted.options.clone(), ..State::clone(&state) };
        object.provider.delete(&to_delete).await.map_err(|failed| object.failed_call(Method::Delete, failed))?;
        self.deployment.engine.snapshot.lock().remove(&state);
        self.ids.lock().remove(&identity(&state));
        object.state = None;
        Ok(())
    }

    /// Creates it, unless it exists.
    pub async fn existing(&self, object: &mut LoadObject) -> Result<Arc<State>, FailedCall> {
        if object.state.is_none() {
            let inputs = self.check_new(object).await?;
            self.create(object, inputs).await?;
        }
        Ok(object.state.clone().expect("a Create that succeeds leaves a state"))
    }

    /// On the stack, it is cleaned up or listed like any other resource.
    fn keep(&self, object: &mut LoadObject, state: State) {
        self.deployment.engine.snapshot.lock().put(object.state.insert(Arc::new(state)));
    }

    fn note_collision(&self, state: &State) {
        let type_token = urn::type_of(&state.urn).into();
        self.deployment.engine.recorder.record(EventKind::Workload(WorkloadEvent::DuplicateId { type_token }));
    }
}

fn identity(state: &State) -> (String, String) {
    let (type_token, id) = state.identity();
    (type_token.into(), id.into())
}

/// What a call has left, and whether it succeeded.
fn split(made: Result<Returned, FailedWrite>) -> (Option<Returned>, Result<(), Failed>) {
    match made {
        Ok(made) => (Some(made), Ok(())),
        Err(FailedWrite { failed, partial, .. }) => (partial.map(|made| *made), Err(failed)),
    }
}

/// Inputs for a copy. Where they leave the name to the provider, the copy's own URN and seed give it another.
fn renamed(inputs: &Bag, suffix: &str) -> Result<Bag, Failed> {
    Ok(marshal::edit(inputs, |fields| {
        let name = match fields.contains_key("metadata") && fields["metadata"].get("name").is_some() {
            true => fields["metadata"].get_mut("name"),
            false => fields.get_mut("name"),
        };
        if let Some(Value::String(name)) = name {
            name.push_str(suffix);
        }
    })?)
}
