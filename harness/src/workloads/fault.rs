//! The `fault` step: starts calls, lets the engine misbehave, and sees what the provider makes of it.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{LocalBoxFuture, join_all},
    stream::FuturesUnordered,
};
use model::{
    Kind, Method, micros,
    timeline::{CallStart, Direction, EventKind, LoadEvent, WorkloadEvent},
};
use scenario::{Fault, InjectedFault, Operation};

use super::{
    Workload, Workloads,
    load::{
        LoadSpan, StackBefore,
        discovery::Discovery,
        distinct, idle,
        mix::{FailedCall, nothing_for},
        objects::{LoadObject, ObjectPool},
        repeated::{self, Repeated},
    },
};
use crate::{
    engine::{Deployment, Failed, Observers, plugin::Plugin, timer::timeout},
    rpc::{Peer, methods},
};

/// Providers on Pulumi's Go SDK ask every 5 s whether their engine is there.
const AFTER_ENGINE_DIED: Duration = Duration::from_secs(15);

pub struct FaultInjection<'a> {
    step: &'a InjectedFault,
    discovery: Arc<Discovery>,
}

type FaultedCall<'a> = LocalBoxFuture<'a, Result<(), FailedCall>>;

/// The calls that are open when the fault is injected.
struct InFlight<'a> {
    deployment: &'a Deployment,
    plugins: &'a [Arc<Plugin>],
    open: FuturesUnordered<FaultedCall<'a>>,
    failures: Vec<FailedCall>,
}

impl Workload for FaultInjection<'_> {
    fn observers(&self, run: &Workloads) -> Observers {
        run.observers().with(self.discovery.clone())
    }

    fn run<'a>(&'a self, deployment: &'a Arc<Deployment>) -> LocalBoxFuture<'a, Result<(), Failed>> {
        Box::pin(self.send(deployment))
    }
}

impl<'a> FaultInjection<'a> {
    pub fn new(step: &'a InjectedFault) -> Self {
        Self { step, discovery: Arc::default() }
    }

    async fn send(&self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let (plan, before, operation) = (self.step, StackBefore::of(deployment), self.step.operation);
        let mut inventory = self.discovery.run(deployment, &[operation], &plan.selection, None).await?;
        inventory.resources.truncate(deployment.engine.parallel);
        let plugins = distinct(inventory.resources.iter().map(|resource| &resource.provider.plugin));
        let pool = ObjectPool::new(deployment, inventory.resources.iter());
        let (mut objects, mut requests) = (Vec::new(), Vec::<Box<dyn Repeated>>::new());
        if operation.creates() || operation == Operation::Update {
            objects = pool.idle_objects(operation.needs_state())?.into_objects();
        } else {
            requests = repeated::requests_for(deployment, operation, &inventory).await?;
        }
        let open: FuturesUnordered<_> = requests.iter().map(|request| request.send()).collect();
        for object in &mut objects {
            open.push(prepare(&pool, object, plan).await.map_err(|failure| failure.failed)?);
        }
        if open.is_empty() {
            return Err(nothing_for(operation));
        }

        let span = LoadSpan::start(&deployment.engine.recorder, true);
        InFlight { deployment, plugins: &plugins, open, failures: Vec::new() }.inject(plan).await?;
        drop(span);
        idle::wait(deployment, &plugins).await;
        if matches!(plan.fault, Fault::Drop | Fault::Disconnect) {
            for plugin in plugins.iter().filter(|plugin| plugin.is_serving()) {
                check_serving(deployment, plugin, plan.fault == Fault::Disconnect).await?;
            }
        }

        // Cancel is for good, and the others leave little to rely on, so new processes clean up.
        deployment.restart_providers().await;
        before.restore(deployment).await
    }
}

/// Sees that a provider still responds.
async fn check_serving(deployment: &Deployment, plugin: &Plugin, reconnect: bool) -> Result<(), Failed> {
    if !reconnect {
        return Ok(plugin.call(methods::GET_PLUGIN_INFO, None, &()).await.map(drop)?);
    }
    let recorder = &deployment.engine.recorder;
    let connection = plugin.peer.connection.reopened().await.map_err(|error| {
        let failed = WorkloadEvent::ReconnectFailed { process: plugin.id(), error: error.to_string() };
        recorder.record(EventKind::Workload(failed));
        deployment.control.fail(error.to_string())
    })?;
    let peer = Peer { traffic: plugin.peer.traffic.clone(), connection };
    peer.call(methods::GET_PLUGIN_INFO, None, &()).await?;
    // Its own connection can carry no Cancel.
    if let Some(process) = &plugin.process {
        recorder.record(EventKind::ProcessFinished { process: process.id() });
        process.interrupt();
    }
    Ok(())
}

/// Makes the calls that must come first, and gives the one that meets the fault, which is yet to be sent.
async fn prepare<'a>(
    pool: &'a ObjectPool<'_>,
    object: &'a mut LoadObject,
    plan: &InjectedFault,
) -> Result<FaultedCall<'a>, FailedCall> {
    let old = if plan.operation == Operation::Create { None } else { Some(pool.existing(object).await?) };
    if plan.fault == Fault::Timeout {
        object.limit_to(plan.time);
    }
    Ok(match old {
        None => {
            let inputs = pool.check_new(object).await?;
            Box::pin(pool.create(object, inputs))
        }
        Some(old) if plan.operation == Operation::Update => {
            Box::pin(async move { pool.update(object, &old, old.inputs.clone()).await })
        }
        Some(_) => Box::pin(pool.delete(object)),
    })
}

impl InFlight<'_> {
    async fn inject(mut self, plan: &InjectedFault) -> Result<(), Failed> {
        let method = plan.operation.method();
        let within = plan.within.unwrap_or(self.deployment.engine.limits.exit);
        match plan.fault {
            Fault::SlowEngine => {
                self.plugins.iter().for_each(|plugin| plugin.services.delay_by(plan.time));
                self.responses().await;
                self.plugins.iter().for_each(|plugin| plugin.services.delay_by(Duration::ZERO));
                self.check_failures(false)?;
            }
            Fault::NoEngine => {
                self.allow_exit();
                self.plugins.iter().for_each(|plugin| plugin.services.stop());
                self.responses().await;
            }
            Fault::EngineDies => {
                self.end_within(plan.time).await;
                self.check_failures(false)?;
                self.kill_engine(plan.within.unwrap_or(AFTER_ENGINE_DIED)).await;
            }
            _ if self.end_within(plan.time).await => {
                let fact = WorkloadEvent::NothingInFlight { method, after_us: micros(plan.time) };
                self.deployment.engine.recorder.record(EventKind::Workload(fact));
                self.check_failures(plan.fault == Fault::Timeout)?;
            }
            Fault::Drop => self.open.clear(),
            Fault::Disconnect => {
                // No reset is sent for the calls, since the connection has gone first.
                self.allow_exit();
                self.plugins.iter().for_each(|plugin| plugin.peer.connection.close());
                self.open.clear();
            }
            Fault::Cancel => {
                let (plugins, recorder) = (self.plugins, &self.deployment.engine.recorder);
                let cancel = methods::CANCEL.tolerating(|_| true);
                let cancels = join_all(plugins.iter().map(|plugin| plugin.call(cancel, None, &())));
                let (_, ended) = tokio::join!(timeout(recorder, within, cancels), self.end_within(within));
                if !ended {
                    self.end_overdue(method, None, within).await;
                }
            }
            Fault::Timeout => {
                if !self.end_within(within).await {
                    self.end_overdue(method, Some(plan.time), within).await;
                }
            }
        }
        self.check_failures(true)
    }

    /// Closes all that a dead engine would have held open, sends no signal, and waits for the providers to exit.
    async fn kill_engine(&mut self, within: Duration) {
        self.allow_exit();
        for plugin in self.plugins {
            plugin.services.stop();
            plugin.peer.connection.close();
            plugin.process.iter().for_each(|process| process.close_input());
        }
        self.open.clear();
        let processes = Vec::from_iter(self.plugins.iter().filter_map(|plugin| plugin.process.as_ref()));
        timeout(&self.deployment.engine.recorder, within, join_all(processes.iter().map(|process| process.exited())))
            .await;
        for process in processes.iter().filter(|process| !process.has_exited()) {
            let fact = WorkloadEvent::OutlivedEngine { process: process.id(), waited_us: micros(within) };
            self.deployment.engine.recorder.record(EventKind::Workload(fact));
            process.kill();
        }
    }

    async fn responses(&mut self) {
        while let Some(done) = self.open.next().await {
            self.failures.extend(done.err());
        }
    }

    async fn end_within(&mut self, time: Duration) -> bool {
        timeout(&self.deployment.engine.recorder, time, self.responses()).await.is_some()
    }

    fn allow_exit(&self) {
        for plugin in self.plugins {
            let process = plugin.id();
            self.deployment.engine.recorder.record(EventKind::Load(LoadEvent::Dismissed { process }));
        }
    }

    /// Fails for the first call that has failed in a way that the fault does not explain.
    fn check_failures(&mut self, may_refuse: bool) -> Result<(), Failed> {
        let recorder = &self.deployment.engine.recorder;
        for FailedCall { process, method, about, failed } in self.failures.drain(..) {
            let has_exited_cleanly = recorder
                .with_history(|history| history.processes.get(&process).is_some_and(|one| one.exited_cleanly()));
            match failed {
                Failed::Refused(_) if may_refuse => {}
                Failed::Refused(error) => {
                    let urn = about.as_deref().map(Into::into);
                    let fact = WorkloadEvent::FailedUnderFault { process, method, urn, error: error.clone() };
                    recorder.record(EventKind::Workload(fact));
                    return Err(self.deployment.control.fail(error));
                }
                _ if has_exited_cleanly => {}
                failed => return Err(failed),
            }
        }
        Ok(())
    }

    /// Reports and ends each provider that has still not responded, with where it is.
    async fn end_overdue(&mut self, method: Method, timeout: Option<Duration>, grace: Duration) {
        let engine = &self.deployment.engine;
        for plugin in self.plugins {
            let id = plugin.id();
            let is_owed =
                |call: &CallStart| call.process == id && call.direction == Direction::To && call.method == method;
            let owed = engine.recorder.with_history(|history| {
                history.open.values().find(|(_, call)| is_owed(call)).map(|(_, call)| call.clone())
            });
            let Some(owed) = owed else { continue };
            if let Some(process) = &plugin.process {
                engine.recorder.record(EventKind::ProcessKilled { process: id });
                engine.supervisor.inspect(id, Kind::Blocked).await;
                process.kill();
            }
            let (urn, timeout_us) = (owed.urn.as_deref().map(Into::into), timeout.map(micros));
            let fact = WorkloadEvent::Overdue { process: id, method, urn, timeout_us, grace_us: micros(grace) };
            engine.recorder.record(EventKind::Workload(fact));
        }
        self.open.clear();
    }
}
