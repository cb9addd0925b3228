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
    engine::{Change, Failed, Observer, provider::Provider, state::State},
    workloads::refusals::{REFUSABLE, Refusals},
};

pub struct Progress {
    preview_only: bool,
    refusals: Arc<Refusals>,
    expects_refusals: AtomicBool,
    resources: Mutex<IndexMap<Urn, TestedResource>>,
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
        Self { preview_only, refusals: refusals.clone(), expects_refusals: false.into(), resources: Mutex::default() }
    }

    pub fn resources(&self) -> Vec<TestedResource> {
        self.resources.lock().values().cloned().collect()
    }

    pub fn reach(&self, urn: &str, stage: LifeStage) {
        if let Some(resource) = self.resources.lock().get_mut(urn).filter(|_| !self.preview_only) {
            resource.reached.insert(stage);
        }
    }

    /// Makes calls that are meant to provoke refusals, which are therefore not recorded.
    pub async fn expecting_refusals<T>(&self, calls: impl Future<Output = T>) -> T {
        self.expects_refusals.store(true, Ordering::Relaxed);
        let done = calls.await;
        self.expects_refusals.store(false, Ordering::Relaxed);
        done
    }

    /// `refused` gives the type of each resource that was refused.
    pub fn coverage<'a>(&self, refused: impl Iterator<Item = &'a str>, components: usize) -> WorkloadEvent {
        let mut types: IndexMap<String, Option<BTreeSet<LifeStage>>> = IndexMap::new();
        for TestedResource { urn, reached, .. } in self.resources.lock().values() {
            types.entry(urn::type_of(urn).into()).or_default().get_or_insert_default().extend(reached);
        }
        for type_token in BTreeSet::from_iter(refused) {
            types.entry(type_token.into()).or_default();
        }
        let types = types.into_iter().map(|(type_token, reached)| TypeCoverage { type_token, reached }).collect();
        WorkloadEvent::Coverage { types, components: components as u64 }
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
