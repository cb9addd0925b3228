//! One step of a run: its parts, and how it starts and ends.

use std::{path::Path, sync::Arc};

use host::program::Prepared;
use model::{
    Method, Seed,
    timeline::EventKind,
    urn::{self, Urn},
};
use parking_lot::{Mutex, MutexGuard};
use scenario::Stack;
use tokio::sync::Notify;

use super::{
    Change, Engine, Failed, Observers, callbacks::Callbacks, config::StackConfig, control::Control,
    delete::DeleteScope, existing, hosting::Hosted, plugin::Plugins, registrations::Registrations, registry::Registry,
    snapshot::Snapshot,
};

pub struct Deployment {
    pub engine: Arc<Engine>,
    pub stack: Arc<Stack>,
    pub program: Option<Arc<Prepared>>,
    pub preview: bool,
    pub seed: Seed,
    pub control: Control,
    pub registrations: Mutex<Registrations>,
    pub(super) registration_ended: Notify,
    /// A preview changes this copy of the state, and leaves the engine's as it is.
    scratch: Option<Mutex<Snapshot>>,
    pub(super) config: StackConfig,
    pub(super) registry: Registry,
    pub(super) plugins: Plugins,
    pub(super) hosted: Hosted,
    pub(super) callbacks: Callbacks,
    pub(super) observers: Arc<Observers>,
}

impl Deployment {
    /// `index` tells the steps of a run apart, so that each has random seeds of its own.
    pub fn new(
        engine: &Arc<Engine>,
        stack: &Arc<Stack>,
        program: Option<Arc<Prepared>>,
        preview: bool,
        index: usize,
        observers: Observers,
    ) -> Arc<Self> {
        let control = Control::new(&engine.recorder, engine.parallel, observers.tolerate(Method::Check));
        let registry = Registry::new(&engine.snapshot.lock());
        Arc::new(Self {
            engine: engine.clone(),
            stack: stack.clone(),
            config: StackConfig::new(engine, stack, program.as_deref()),
            program,
            preview,
            seed: engine.seed.with((index as u64).to_le_bytes()),
            registrations: Mutex::default(),
            registration_ended: Notify::new(),
            scratch: preview.then(|| Mutex::new(engine.snapshot.lock().scratch())),
            registry,
            plugins: Plugins::default(),
            hosted: Hosted::default(),
            callbacks: Callbacks::new(&engine.recorder, preview, &control.stopped),
            control,
            observers: Arc::new(observers),
        })
    }

    /// The state that this step reads and changes. Lock the registrations first, if both are needed.
    pub(super) fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.scratch.as_ref().unwrap_or(&self.engine.snapshot).lock()
    }

    /// Lets everything be registered again, as by another command.
    pub fn restart(&self) {
        self.registrations.lock().restart();
        if let Some(scratch) = &self.scratch {
            *scratch.lock() = self.engine.snapshot.lock().scratch();
        }
    }

    /// Does the step's work. Afterwards, or instead of waiting for it, call [`Self::close`].
    pub async fn perform(&self, work: impl Future<Output = Result<(), Failed>>) -> Result<(), Failed> {
        self.begin_journal();
        self.control.settle(None, self.fill_provider_outputs())?;
        self.control.settle(None, work.await)?;
        self.control.proceed()
    }

    /// `pulumi up`, or its preview.
    pub async fn up(self: &Arc<Self>) -> Result<(), Failed> {
        // The hooks of a saved stack are in its program, and a preview is useful without them.
        if self.program.is_some() || !self.preview {
            self.callbacks.require_hooks();
        }
        self.refresh_before_update().await?;
        self.register_and_delete(DeleteScope::Unregistered).await
    }

    pub(super) async fn register_and_delete(self: &Arc<Self>, scope: DeleteScope<'_>) -> Result<(), Failed> {
        let mut done = self.register_all().await.and_then(|()| self.control.proceed());
        if done.is_ok() {
            done = self.delete(scope).await;
        }
        self.follow_renames();
        {
            let registrations = self.registrations.lock();
            self.snapshot().reorder(|urn| registrations.registered.get_index_of(urn));
            if registrations.fails_at_end {
                done = done.and(Err(Failed::Recorded("the preview failed".into())));
            }
        }
        self.finish_program(done).await
    }

    /// Runs the scenario's resources and its program until both have registered everything.
    pub async fn register_all(self: &Arc<Self>) -> Result<(), Failed> {
        let has_no_program = self.program.is_none() && self.stack.declarations.is_empty();
        if let Some(saved) = self.engine.saved.as_ref().filter(|_| has_no_program) {
            return existing::register_again(self, saved).await;
        }
        let (declared, program) = tokio::join!(self.register_declared(&self.stack), self.hosted.run(self));
        self.control.drain().await;
        declared.and(program)
    }

    /// Lets the program exit after [`Self::register_all`], and waits for that. `done` is the outcome so far.
    pub async fn finish_program(&self, done: Result<(), Failed>) -> Result<(), Failed> {
        let done = self.control.settle(None, done);
        done.and(self.hosted.release(self).await)
    }

    /// Deletes what the run has created, as far as it can.
    pub async fn clean_up(self: &Arc<Self>) {
        let _ = self.delete(DeleteScope::Created).await;
    }

    /// Shuts the providers down. The next use of each starts a new process, configured from the state.
    pub async fn restart_providers(&self) {
        self.plugins.shut_down().await;
        self.registry.forget_providers();
    }

    /// The user has interrupted: nothing new starts, and providers are asked to give up what they are doing.
    pub async fn interrupt(&self) {
        self.control.stopped.cancel();
        self.hosted.kill();
        self.plugins.cancel().await;
    }

    /// Drops what is still in flight, and shuts the providers down.
    pub async fn close(&self) {
        let Engine { recorder, supervisor, .. } = &*self.engine;
        self.control.abandon();
        self.hosted.kill();
        self.control.drain().await;
        // A process that never began to serve cannot be asked to stop.
        for id in recorder.with_history(|history| history.still_starting().collect::<Vec<_>>()) {
            supervisor.get(id).inspect(|process| process.kill());
        }
        self.plugins.detach(supervisor);
        self.plugins.shut_down().await;
        supervisor.all_gone().await;
    }

    /// The event that ends the step.
    pub fn summary(&self, failed: bool) -> EventKind {
        self.registrations.lock().summary(failed)
    }

    pub(super) fn count(&self, change: Change) {
        self.registrations.lock().count(change);
    }

    /// For a resource's Check. Pulumi draws another for each command.
    pub fn seed_for(&self, urn: &str) -> Seed {
        match self.registrations.lock().restarts {
            0 => self.seed.with(urn),
            restarts => self.seed.with(urn).with(restarts.to_le_bytes()),
        }
    }

    pub fn urn(&self, parent: Option<&str>, type_token: &str, name: &str) -> Urn {
        urn::new(&self.engine.stack_name, &self.engine.project, parent, type_token, name)
    }

    pub(super) fn program_dir(&self) -> &Path {
        self.stack.program.as_ref().map_or(&self.engine.dir, |program| &program.dir)
    }
}
