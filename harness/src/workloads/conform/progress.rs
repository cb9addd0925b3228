//! Follows a `conform` step's resources through their life, and previews each change before it is made.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use model::{
    Method,
    timeline::{LifeStage, TypeCoverage, WorkloadEvent},
    urn::{self, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::Bag;

use crate::{
    engine::{
        Change, Deployment, Failed, Observer,
        provider::Provider,
        state::{Goal, State},
    },
    workloads::refusals::{REFUSABLE, Refusals},
};

pub struct Progress {
    preview_only: bool,
    refusals: Arc<Refusals>,
    expects_refusals: AtomicBool,
    resources: Mutex<IndexMap<Urn, TestedResource>>,
    components: Mutex<IndexMap<TypeAndName, (Arc<Provider>, Goal)>>,
}

type TypeAndName = (String, String);

/// A remote component, as it was first registered.
pub struct TestedComponent {
    pub urn: Urn,
    pub provider: Arc<Provider>,
    pub goal: Goal,
}

/// A resource whose inputs its provider has accepted.
#[derive(Clone)]
pub struct TestedResource {
    pub urn: Urn,
    pub provider: Arc<Provider>,
    /// Before Check.
    pub inputs: Bag,
    pub reached: BTreeSet<LifeStage>,
}

impl Progress {
    pub fn new(preview_only: bool, refusals: &Arc<Refusals>) -> Self {
        Self {
            preview_only,
            refusals: refusals.clone(),
            expects_refusals: false.into(),
            resources: Mutex::default(),
            components: Mutex::default(),
        }
    }

    pub fn resources(&self) -> Vec<TestedResource> {
        self.resources.lock().values().cloned().collect()
    }

    pub fn components(&self, deployment: &Deployment) -> Vec<TestedComponent> {
        let tested = |(provider, goal): &(Arc<Provider>, Goal)| TestedComponent {
            urn: deployment.urn(None, &goal.type_token, &goal.name),
            provider: provider.clone(),
            goal: goal.clone(),
        };
        self.components.lock().values().map(tested).collect()
    }

    /// Whether a resource of this name has passed Check, or a component was sent to its provider.
    pub fn has_seen(&self, name: &str) -> bool {
        self.resources.lock().keys().any(|urn| urn::name_of(urn) == name)
            || self.components.lock().keys().any(|(_, known)| known == name)
    }

    pub fn reach(&self, urn: &str, stage: LifeStage) {
        if let Some(resource) = self.resources.lock().get_mut(urn).filter(|_| !self.preview_only) {
            resource.reached.insert(stage);
        }
    }

    /// Makes calls that are meant to provoke refusals, which are therefore not recorded. Meanwhile, whatever a
    /// component registers is only simulated, with its inputs for outputs.
    pub async fn expecting_refusals<T>(&self, calls: impl Future<Output = T>) -> T {
        self.expects_refusals.store(true, Ordering::Relaxed);
        let done = calls.await;
        self.expects_refusals.store(false, Ordering::Relaxed);
        done
    }

    /// `refused` gives the type of each resource that was refused.
    pub fn coverage(&self, refused: &[String], is_refused: impl Fn(&str) -> bool) -> WorkloadEvent {
        let mut types: IndexMap<String, Option<BTreeSet<LifeStage>>> = IndexMap::new();
        for TestedResource { urn, reached, .. } in self.resources.lock().values() {
            types.entry(urn::type_of(urn).into()).or_default().get_or_insert_default().extend(reached);
        }
        let components = self.components.lock();
        let components = Vec::from_iter(components.keys().filter(|(_, name)| !is_refused(name)));
        for (type_token, _) in &components {
            // The later stages are its children's.
            use LifeStage::*;
            types.insert(type_token.clone(), Some([Create, Refresh, Import, Update, ReadAfterDelete].into()));
        }
        for type_token in BTreeSet::from_iter(refused) {
            types.entry(type_token.into()).or_default();
        }
        let types = types.into_iter().map(|(type_token, reached)| TypeCoverage { type_token, reached }).collect();
        WorkloadEvent::Coverage { types, components: components.len() as u64, previews_only: self.preview_only }
    }
}

impl Observer for Progress {
    fn tolerates(&self, method: Method) -> bool {
        REFUSABLE.contains(&method) || self.refusals.tolerates(method)
    }

    fn refused(&self, method: Method, urn: &str, reason: &str) {
        if !self.expects_refusals.load(Ordering::Relaxed) {
            self.refusals.refused(method, urn, reason);
        }
    }

    fn substitute(&self, _: &Arc<Provider>, new: &State, _: Option<&Arc<State>>, _: bool) -> Option<Arc<State>> {
        let simulated = || Arc::new(State { id: Some(String::new()), outputs: new.inputs.clone(), ..new.clone() });
        self.expects_refusals.load(Ordering::Relaxed).then(simulated)
    }

    fn previews_components(&self) -> bool {
        self.expects_refusals.load(Ordering::Relaxed)
    }

    fn constructing(&self, provider: &Arc<Provider>, goal: &Goal) {
        let key = (goal.type_token.clone(), goal.name.clone());
        self.components.lock().entry(key).or_insert_with(|| (provider.clone(), goal.clone()));
    }

    fn before_write<'a>(
        &'a self,
        provider: &'a Arc<Provider>,
        old: Option<&'a State>,
        new: &'a State,
    ) -> Option<BoxFuture<'a, Result<(), Failed>>> {
        let (urn, inputs) = (new.urn.clone(), new.requested.as_ref()?.inputs.clone());
        let resource =
            TestedResource { urn: urn.clone(), provider: provider.clone(), inputs, reached: BTreeSet::new() };
        self.resources.lock().entry(urn).or_insert(resource);
        let preview = async move {
            let previewed = match old {
                Some(old) => provider.update(old, new, true).await,
                None => provider.create(&new.urn, &new.inputs, new.options.timeouts.create, true).await,
            };
            previewed.map(drop).map_err(|failure| failure.failed)
        };
        (!self.preview_only).then(|| Box::pin(preview) as _)
    }

    fn registered(&self, state: &State, change: Change) {
        let is_update = matches!(change, Change::Update | Change::Replace);
        self.reach(&state.urn, if is_update { LifeStage::Update } else { LifeStage::Create });
    }
}
