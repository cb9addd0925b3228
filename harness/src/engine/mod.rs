//! Plays Pulumi's engine. docs/engine.md says what it sends, and where it differs from the real one.
//!
//! An [`Engine`] lasts for a run and holds the stack's state. A [`Deployment`] lasts for a step, like one `pulumi`
//! command, and holds the providers' processes. Scenarios, programs and Construct all register through it. Whatever
//! Pulumi would not do is in `workloads`, which sees the engine through [`Observer`].

mod aliases;
mod builtin;
mod callbacks;
pub mod children;
mod config;
mod construct;
mod control;
mod declared;
pub mod delete;
mod deployment;
mod destroy;
pub mod diff;
mod echo;
mod existing;
mod export;
mod graph;
mod handler;
mod hooks;
mod hosting;
mod invoke;
pub mod journal;
mod launch;
pub mod marshal;
mod migration;
mod observer;
mod output_values;
mod packages;
pub mod paths;
mod plan;
pub mod plugin;
pub mod provider;
mod provider_resource;
mod read;
mod refresh;
mod register;
mod registrations;
pub mod registry;
mod replace;
mod schema;
mod services;
mod snapshot;
pub mod state;
mod stray_inputs;
pub mod timer;
mod transforms;
mod views;
mod write;

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use delete::{DeletePlan, DeleteScope};
pub use deployment::Deployment;
use host::process::{Sandbox, Supervisor};
use model::{
    Limits, Seed,
    timeline::{Cause, EventKind},
    urn::{DEFAULT_STACK, ORGANIZATION},
};
pub use observer::{Observer, Observers};
use parking_lot::Mutex;
use pulumi_stress_proto::Malformed;
use recorder::Recorder;
pub use registrations::Change;
use scenario::{Plan, SavedStack};
use snapshot::Snapshot;
use state::Origin;

use crate::rpc::{CallFailure, ResponseRules};

pub struct Engine {
    pub recorder: Recorder,
    pub supervisor: Supervisor,
    pub limits: Limits,
    pub sandbox: Sandbox,
    response_rules: Arc<ResponseRules>,
    seed: Seed,
    project: String,
    stack_name: String,
    /// The scenario's folder.
    dir: PathBuf,
    pub parallel: usize,
    /// The `pulumi-stress` executable, which serves the built-in providers.
    executable: Option<PathBuf>,
    source_plugins: host::program::SourcePlugins,
    pub snapshot: Mutex<Snapshot>,
    /// The stack before the first step.
    saved: Option<Arc<SavedStack>>,
    pub schemas: schema::Schemas,
}

/// What an [`Engine`] needs beside its plan.
pub struct EngineOptions {
    pub recorder: Recorder,
    pub sandbox: Sandbox,
    pub seed: u64,
    pub project: String,
    pub executable: Option<PathBuf>,
    pub source_plugins: host::program::SourcePlugins,
}

/// Why part of a step did not happen.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failed {
    /// The cause is on the timeline already.
    #[error("{0}")]
    Recorded(String),
    /// The same, and the cause is a provider's error response.
    #[error("{0}")]
    Refused(String),
    /// The program or scenario asked for something that cannot be done.
    #[error("{0}")]
    Invalid(String),
    /// A provider turned something down, where an observer allows that.
    #[error("{0}")]
    Tolerated(String),
}

impl From<CallFailure> for Failed {
    fn from(failure: CallFailure) -> Self {
        let message = failure.status.message().to_owned();
        match failure.cause {
            Cause::Refused => Self::Refused(message),
            Cause::Tolerated => Self::Tolerated(message),
            _ => Self::Recorded(message),
        }
    }
}

impl From<Malformed> for Failed {
    fn from(malformed: Malformed) -> Self {
        Self::Invalid(malformed.to_string())
    }
}

impl Engine {
    pub fn new(
        plan: &Plan,
        EngineOptions { recorder, sandbox, seed, project, executable, source_plugins }: EngineOptions,
    ) -> Arc<Self> {
        let seed = Seed::new(seed);
        let (stack_name, project) = match plan.state.as_ref().and_then(|saved| saved.names()) {
            Some((stack, project)) => (stack.into(), project.into()),
            None => {
                let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.');
                (
                    plan.steps.iter().find_map(|step| step.stack.name.as_deref()).unwrap_or(DEFAULT_STACK).into(),
                    project.replace(is_foreign, "-"),
                )
            }
        };
        let snapshot = plan.state.as_ref().map(|saved| existing::load(saved, &recorder)).unwrap_or_default();
        Arc::new(Self {
            supervisor: Supervisor::new(recorder.clone()),
            recorder,
            limits: plan.limits.clone(),
            sandbox,
            response_rules: Arc::new(ResponseRules::new(plan.answers.clone(), seed)),
            seed,
            project,
            stack_name,
            dir: plan.dir.clone(),
            parallel: plan.parallel,
            executable,
            source_plugins,
            snapshot: Mutex::new(snapshot),
            saved: plan.state.clone(),
            schemas: schema::Schemas::default(),
        })
    }

    fn builtins(&self) -> anyhow::Result<PathBuf> {
        let found = self.executable.clone().or_else(|| which::which("pulumi-stress").ok());
        found.context("the built-in providers need the pulumi-stress executable: install it on PATH")
    }

    /// Whether a clean-up would find anything to delete.
    pub fn needs_clean_up(&self) -> bool {
        !self.due_for_clean_up().is_empty()
    }

    fn due_for_clean_up(&self) -> Vec<Arc<state::State>> {
        let plan = DeletePlan::new(&self.snapshot.lock(), &Default::default(), DeleteScope::Created);
        plan.states().filter(|state| state.is_managed() && !state.options.retain_on_delete).cloned().collect()
    }

    /// Ends the run. Puts on the timeline all that it made and that may still exist. `is_disposable` says that the user wants
    /// none of it kept, even if every step passed.
    pub fn list_leftovers(&self, is_disposable: bool) {
        // A scenario that simply ends without a `destroy` wants its resources kept.
        let has_failed = self.recorder.with_history(|history| history.steps.iter().any(|step| step.failed));
        let unwanted = if has_failed || is_disposable { self.due_for_clean_up() } else { Vec::new() };
        let mut snapshot = std::mem::take(&mut *self.snapshot.lock());
        snapshot.journal.close(&unwanted);
        // Each state is freed once it is listed, so that a large stack is never in memory twice.
        let replaced = Vec::from_iter(snapshot.pending_delete.iter().cloned());
        for state in snapshot.current.into_values().chain(replaced).chain(snapshot.retained) {
            if state.is_managed() && state.origin == Origin::Created {
                self.recorder.record(EventKind::LeftBehind { urn: state.urn.to_string(), id: state.id.clone() });
            }
        }
        for urn in snapshot.pending_creates.into_keys() {
            self.recorder.record(EventKind::LeftBehind { urn: urn.to_string(), id: None });
        }
    }
}
