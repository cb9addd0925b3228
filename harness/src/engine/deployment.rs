//! One step of a run: what it has registered so far, and how it starts, fails and ends.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures_util::future::join_all;
use host::program::Prepared;
use indexmap::IndexMap;
use model::{
    Finding, Kind, Seed,
    timeline::EventKind,
    urn::{self, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::special;
use scenario::{Action, Stack};
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Engine, Failed, STACK, callbacks::Callbacks, delete::Doomed, hosting::Hosted, load::Survey, marshal,
    plugin::Plugin, registry::Registry, state::State,
};

pub struct Deployment {
    pub(super) engine: Arc<Engine>,
    pub(super) stack: Arc<Stack>,
    pub(super) program: Option<Arc<Prepared>>,
    pub(super) preview: bool,
    pub(super) seed: Seed,
    pub(super) ledger: Mutex<Ledger>,
    pub(super) registry: Registry,
    pub(super) plugins: Mutex<Vec<Arc<Plugin>>>,
    pub(super) hosted: Hosted,
    pub(super) callbacks: Callbacks,
    /// Only in a `load` or `fault` step.
    pub(super) survey: Mutex<Option<Survey>>,
    /// Pulumi plans one resource at a time, so Check and Diff never overlap.
    planner: Semaphore,
    /// `parallel` workers for Create, Read, Update and Delete.
    pool: Semaphore,
    /// After a failure or an interrupt nothing new starts, but what is in flight may finish.
    pub(super) stopped: CancellationToken,
    /// Ends what is in flight.
    abandoned: CancellationToken,
    /// Work for monitor calls, which must go on even if their caller hangs up.
    pub(super) tasks: TaskTracker,
}

/// What the step has seen so far.
#[derive(Default)]
pub(super) struct Ledger {
    /// Each registration in order of arrival; None until it is done.
    pub registered: IndexMap<Urn, Option<Arc<State>>>,
    pub root: Option<Urn>,
    /// Providers by package, which a resource hands down to its children.
    pub inherited: HashMap<Urn, BTreeMap<String, String>>,
    /// All that a remote component holds. To depend on it is to depend on them.
    pub contents: HashMap<Urn, Arc<[Urn]>>,
    /// The new URN of each resource that an alias has renamed, by its old one.
    pub renamed: HashMap<Urn, Urn>,
    /// The aliases of each resource that has some, for its children.
    pub aliases: HashMap<Urn, Vec<Urn>>,
    /// Deleted ahead of a replacement, or in a preview would be.
    pub vacated: HashSet<Urn>,
    pub replaced: HashSet<Urn>,
    pub outputs_registered: HashSet<Urn>,
    pub changes: BTreeMap<&'static str, u64>,
    pub is_upgrade: bool,
    pub conform: super::conform::Progress,
}

impl Deployment {
    /// `index` tells the steps of a run apart, so that each has random seeds of its own.
    pub fn new(
        engine: &Arc<Engine>,
        stack: &Arc<Stack>,
        program: Option<Arc<Prepared>>,
        preview: bool,
        index: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            engine: engine.clone(),
            stack: stack.clone(),
            program,
            preview,
            seed: engine.seed.with((index as u64).to_le_bytes()),
            ledger: Mutex::default(),
            registry: Registry::new(engine.packages.clone()),
            plugins: Mutex::default(),
            hosted: Hosted::default(),
            callbacks: Callbacks::default(),
            survey: Mutex::default(),
            planner: Semaphore::new(1),
            pool: Semaphore::new(engine.parallel.min(Semaphore::MAX_PERMITS)),
            stopped: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Does the step's work. Afterwards, or instead of waiting for it, call [`Self::close`].
    pub async fn perform(self: &Arc<Self>, action: &Action) -> Result<(), Failed> {
        if !matches!(action, Action::Resume(_)) {
            self.begin_journal();
        }
        let done = match action {
            Action::Resume(journal) => self.resume(journal).await,
            Action::Preview | Action::Up => self.converge().await,
            Action::Upgrade => {
                self.ledger.lock().is_upgrade = true;
                self.converge().await
            }
            Action::Conform(step) => Box::pin(self.conform(step)).await,
            Action::Schema(text) => self.read_schema().await.map(|schema| _ = text.set(schema)),
            Action::Refresh => self.refresh().await,
            Action::Destroy => self.delete(Doomed::All).await,
            Action::Load(load) => Box::pin(self.run_load(load)).await,
            Action::Fault(disturbance) => Box::pin(self.disturb(disturbance)).await,
        };
        self.settle(None, done)?;
        self.proceed()
    }

    /// Deletes what the run has created, as far as it can.
    pub async fn clean_up(self: &Arc<Self>) {
        let _ = self.delete(Doomed::Created).await;
    }

    async fn converge(self: &Arc<Self>) -> Result<(), Failed> {
        let (declared, program) = tokio::join!(self.register_declared(&self.stack), self.run_program());
        self.tasks.close();
        self.tasks.wait().await;
        let mut done = declared.and(program).and_then(|()| self.proceed());
        if done.is_ok() {
            done = self.delete(Doomed::Unregistered).await;
        }
        if !self.preview {
            let ledger = self.ledger.lock();
            self.engine.snapshot.lock().reorder(|urn| ledger.registered.get_index_of(urn));
        }
        let done = self.settle(None, done);
        done.and(self.release_program().await)
    }

    /// The user has interrupted: nothing new starts, and providers are asked to give up what they are doing.
    pub async fn interrupt(&self) {
        self.stopped.cancel();
        self.hosted.kill();
        let plugins = self.plugins.lock().clone();
        join_all(plugins.iter().filter(|plugin| plugin.process.is_some()).map(|plugin| plugin.cancel())).await;
    }

    /// Drops what is still in flight, and shuts the providers down.
    pub async fn close(&self) {
        self.stopped.cancel();
        self.abandoned.cancel();
        self.hosted.kill();
        self.tasks.close();
        self.tasks.wait().await;
        let plugins = self.plugins.lock().clone();
        // What never came to serve has no polite way to go.
        for id in self.engine.recorder.with_history(|history| history.still_starting().collect::<Vec<_>>()) {
            self.engine.supervisor.get(id).inspect(|process| process.kill());
        }
        for attached in plugins.iter().filter(|plugin| plugin.process.is_none()) {
            self.engine.supervisor.detach(attached.peer.line.process);
        }
        join_all(plugins.iter().map(|plugin| plugin.shut_down())).await;
        self.engine.supervisor.all_gone().await;
    }

    /// The event that ends the step.
    pub fn summary(&self, failed: bool) -> EventKind {
        let ledger = self.ledger.lock();
        let changes = ledger.changes.iter().map(|(change, count)| (change.to_string(), *count)).collect();
        let resources = if ledger.registered.is_empty() {
            ledger.changes.values().sum()
        } else {
            ledger.registered.values().flatten().filter(|state| state.provider.is_some()).count() as u64
        };
        EventKind::StepEnded { resources, changes, failed }
    }

    /// Does `work` even if nobody waits for it any more, until the step is closed.
    pub(super) async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failed>> + Send + 'static,
    ) -> Result<T, Failed> {
        let done = self.tasks.spawn(self.abandoned.clone().run_until_cancelled_owned(work)).await;
        let done = done.map_err(|panic| self.inconclusive(anyhow::anyhow!("the harness failed: {panic}")))?;
        done.unwrap_or_else(|| Err(Self::halted()))
    }

    pub(super) async fn planning_turn(&self) -> Result<SemaphorePermit<'_>, Failed> {
        self.turn(&self.planner).await
    }

    pub(super) async fn worker(&self) -> Result<SemaphorePermit<'_>, Failed> {
        self.turn(&self.pool).await
    }

    async fn turn<'a>(&self, queue: &'a Semaphore) -> Result<SemaphorePermit<'a>, Failed> {
        let permit = queue.acquire().await.expect("the queue is never closed");
        self.proceed().map(|()| permit)
    }

    /// Fails once the step is stopping.
    pub(super) fn proceed(&self) -> Result<(), Failed> {
        if self.stopped.is_cancelled() { Err(Self::halted()) } else { Ok(()) }
    }

    fn halted() -> Failed {
        Failed::Recorded("the deployment is stopping".into())
    }

    /// Makes a failure the step's, and sees that its cause is on the timeline.
    pub(super) fn settle<T>(&self, urn: Option<&str>, done: Result<T, Failed>) -> Result<T, Failed> {
        done.map_err(|failed| match failed {
            Failed::Invalid(problem) if !self.stopped.is_cancelled() => {
                self.fault(Finding::new(Kind::Error, problem).with_urn(urn.map(Into::into)))
            }
            Failed::Excused(_) if self.engine.audit.is_lenient() => failed,
            failed => self.fail(failed.to_string()),
        })
    }

    /// Fails the step for a cause that is on the timeline.
    pub(super) fn fail(&self, message: String) -> Failed {
        self.stopped.cancel();
        Failed::Recorded(message)
    }

    pub(super) fn fault(&self, finding: Finding) -> Failed {
        let failed = self.fail(finding.message.clone());
        self.engine.recorder.record(EventKind::Fault(Box::new(finding)));
        failed
    }

    pub(super) fn inconclusive(&self, error: anyhow::Error) -> Failed {
        let reason = format!("{error:#}");
        self.engine.recorder.record(EventKind::Inconclusive { reason: reason.clone() });
        self.fail(reason)
    }

    pub(super) fn count(&self, change: &'static str) {
        *self.ledger.lock().changes.entry(change).or_default() += 1;
    }

    /// For a resource's Check. Pulumi draws another for each command, which a pass of `conform` stands for.
    pub(super) fn seed_for(&self, urn: &str) -> Seed {
        match self.ledger.lock().conform.passes {
            0 => self.seed.with(urn),
            pass => self.seed.with(urn).with(pass.to_le_bytes()),
        }
    }

    pub(super) fn urn(&self, parent: Option<&str>, type_token: &str, name: &str) -> Urn {
        urn::new(STACK, &self.engine.project, parent, type_token, name)
    }

    /// The stack's configuration, by `NAMESPACE:KEY`.
    pub(super) fn config(&self) -> Map<String, Value> {
        let defaults = self.program.iter().flat_map(|program| program.config());
        let qualified = |(key, value): (String, Value)| match key.contains(':') {
            true => (key.replacen(":config:", ":", 1), value),
            false => (format!("{}:{key}", self.engine.project), value),
        };
        let mut config: Map<_, _> = defaults.chain(self.stack.config.clone()).map(qualified).collect();
        for (package, spec) in &self.stack.providers {
            config.extend(spec.config.iter().map(|(key, value)| (format!("{package}:{key}"), value.clone())));
        }
        self.engine.recorder.learn_secrets(pulumi_stress_proto::Bag::encode(&config).bytes());
        config
    }

    /// The configuration as programs and components get it: all as text, and the keys that are secret.
    pub(super) fn config_text(&self) -> (BTreeMap<String, String>, Vec<String>) {
        let config = self.config();
        let secret = config.iter().filter(|(_, value)| special::descendants(value).any(special::is_secret));
        let secret_keys = secret.map(|(key, _)| key.clone()).collect();
        (config.iter().map(|(key, value)| (key.clone(), marshal::config_text(value))).collect(), secret_keys)
    }

    /// One package's part of the configuration, by bare key.
    pub(super) fn provider_config(&self, package: &str) -> Map<String, Value> {
        let own =
            |(key, value): (String, Value)| Some((key.strip_prefix(package)?.strip_prefix(':')?.to_owned(), value));
        self.config().into_iter().filter_map(own).collect()
    }
}
