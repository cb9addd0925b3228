//! The steps that are one command of the engine's.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use futures_util::future::LocalBoxFuture;

use super::{Workload, Workloads, rules::UnaskedChanges};
use crate::engine::{Deployment, Failed, Observers};

/// Also `preview`.
pub struct Up;
/// An `up` in which a resource whose inputs are the same must not change, whatever its provider has become.
pub struct Upgrade;
pub struct Refresh;
pub struct Destroy;
/// Reads the first provider's schema into this.
pub struct ReadSchema<'a>(pub &'a OnceLock<String>);
/// Deletes what the journal at this path lists.
pub struct Resume<'a>(pub &'a Path);

impl Workload for Up {
    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(deployment.up())
    }
}

impl Workload for Upgrade {
    fn observers(&self, run: &Workloads) -> Observers {
        run.rules.observers(UnaskedChanges::AcrossUpgrade).with(run.refusals.clone()).with(run.timeouts.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(deployment.up())
    }
}

impl Workload for Refresh {
    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(deployment.refresh())
    }
}

impl Workload for Destroy {
    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(deployment.destroy())
    }
}

impl Workload for ReadSchema<'_> {
    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(async { deployment.read_schema().await.map(|schema| _ = self.0.set(schema)) })
    }
}

impl Workload for Resume<'_> {
    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(deployment.resume(self.0))
    }
}
