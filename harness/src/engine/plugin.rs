//! The calls to a provider's process, from Handshake to Pulumi's shutdown sequence.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use host::process::{Measured, Process, Supervisor};
use model::{
    Method, micros, text,
    timeline::{Cause, EngineEvent, EventKind, Evidence, InputFailure, Outlet, ProcessId, RuleBreak, Violation},
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Carrier, rpc::*};
use recorder::Recorder;
use tokio::time::sleep;
use tonic::{Code, Status};

use super::{Failed, Observer, Observers, services::Services, timer::timeout};
use crate::rpc::{CallFailure, Peer, Rpc, methods};

/// How long Pulumi waits for Cancel when it shuts a provider down.
const CANCEL: Duration = Duration::from_secs(5);
/// How long Pulumi waits before it connects or sends Handshake again.
pub(super) const RETRY: Duration = Duration::from_millis(10);
/// A dying process drops its connections just before it is seen to exit.
pub(super) const EXIT_GRACE: Duration = Duration::from_secs(2);

/// A provider that serves calls.
pub struct Plugin {
    pub package: String,
    pub peer: Peer,
    /// None for one that we attached to, which we never signal.
    pub process: Option<Process>,
    /// None for an attached one whose process cannot be seen.
    pub measured: Option<Arc<dyn Measured>>,
    pub services: Services,
    pub(super) children: super::children::Children,
    /// Weak, since an observer may hold the plugin.
    pub(super) observers: Weak<Observers>,
}

/// The providers that a step has started.
#[derive(Default)]
pub struct Plugins(Mutex<Vec<Arc<Plugin>>>);

impl Plugins {
    pub fn add(&self, plugin: &Arc<Plugin>) {
        self.0.lock().push(plugin.clone());
    }

    pub async fn cancel(&self) {
        let plugins = self.0.lock().clone();
        join_all(plugins.iter().filter(|plugin| plugin.process.is_some()).map(|plugin| plugin.cancel())).await;
    }

    /// Stops measuring those that we attached to.
    pub fn detach(&self, supervisor: &Supervisor) {
        self.0
            .lock()
            .iter()
            .filter(|plugin| plugin.process.is_none())
            .for_each(|plugin| supervisor.detach(plugin.id()));
    }

    pub async fn shut_down(&self) {
        let plugins = self.0.lock().clone();
        join_all(plugins.iter().map(|plugin| plugin.shut_down())).await;
        self.0.lock().clear();
    }
}

/// Puts a broken rule on the timeline, unless it is there already.
pub fn record_break(recorder: &Recorder, mut broken: RuleBreak) {
    // The timeline holds them masked.
    broken.path.iter_mut().chain([&mut broken.urn]).for_each(|text| *text = recorder.mask(text));
    if !recorder.with_history(|history| history.rule_breaks.contains(&broken)) {
        recorder.record(EventKind::RuleBroken(Box::new(broken)));
    }
}

impl Plugin {
    pub fn id(&self) -> ProcessId {
        self.peer.traffic.process
    }

    pub(super) fn observe(&self, tell: impl Fn(&dyn Observer)) {
        self.observers.upgrade().inspect(|observers| observers.each(tell));
    }

    fn tolerates(&self, method: Method) -> bool {
        self.observers.upgrade().is_some_and(|observers| observers.tolerate(method))
    }

    pub(super) fn record(&self, fact: EngineEvent) {
        self.peer.traffic.recorder.record(EventKind::Engine(fact));
    }

    /// Records a broken rule. Where Pulumi's engine would fail the operation over it, pass the result on.
    pub fn broke(&self, violation: Violation, method: Method, urn: &str, path: Option<String>) -> Failed {
        let error = format!("{} broke the rule {} in {method}", self.package, violation.rule());
        let broken = RuleBreak { process: self.id(), method: Some(method), urn: urn.into(), path, violation };
        record_break(&self.peer.traffic.recorder, broken);
        // Where a refusal would only take its resource out of the step, so does this.
        if self.tolerates(method) { Failed::Tolerated(error) } else { Failed::Recorded(error) }
    }

    /// Fails if a response lists inputs that the provider refuses.
    pub fn refuse_failures(&self, method: Method, urn: &str, failures: &[CheckFailure]) -> Result<(), Failed> {
        if failures.is_empty() {
            return Ok(());
        }
        let describe = |failure: &CheckFailure| match failure.property.as_str() {
            "" => failure.reason.clone(),
            property => format!("{property}: {}", failure.reason),
        };
        let failures = &failures[..failures.len().min(10)];
        let reason = failures.iter().map(describe).collect::<Vec<_>>().join("\n");
        self.observe(|observer| observer.received_text(self.id(), Some(method), Outlet::Failure, &reason));
        if self.tolerates(Method::Check) {
            self.observe(|observer| observer.refused(method, urn, &reason));
            return Err(Failed::Tolerated(reason));
        }
        let failures =
            failures.iter().cloned().map(|CheckFailure { property, reason }| InputFailure { property, reason });
        self.record(EngineEvent::InputsRefused {
            process: self.id(),
            method,
            urn: urn.into(),
            failures: failures.collect(),
        });
        Err(Failed::Recorded(format!("{} refused the inputs in {method}: {reason}", self.package)))
    }

    pub async fn call<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: &Q,
    ) -> Result<A, CallFailure> {
        let (method, may_refuse) = (rpc.method, self.tolerates(rpc.method));
        let mut response = self.peer.call(if may_refuse { rpc.tolerating(|_| true) } else { rpc }, urn, request).await;
        if response.is_ok() && matches!(method, Method::Parameterize | Method::Configure) {
            self.process.iter().for_each(|process| self.children.find(process));
        }
        if let Err(CallFailure { cause, status, .. }) = &mut response {
            let reason = crate::rpc::describe(status);
            if *cause != Cause::Lost
                && !self.was_cancelled()
                && let Some(executable) = self.children.dead_after(&reason).await
            {
                self.record_dead_child(executable, Some((method, urn, status.message())));
                *cause = Cause::Lost;
                return response;
            }
            self.observe(|observer| observer.received_text(self.id(), Some(method), Outlet::Error, &reason));
            if may_refuse && *cause == Cause::Tolerated {
                self.observe(|observer| observer.refused(method, urn.map_or("", |urn| urn), status.message()));
            }
        }
        self.await_exit_if_lost(response).await
    }

    /// Passes a response on, once it is known whether a lost connection was a death.
    pub async fn await_exit_if_lost<A>(&self, response: Result<A, CallFailure>) -> Result<A, CallFailure> {
        if let (Err(CallFailure { cause: Cause::Lost, .. }), Some(process)) = (&response, &self.process) {
            // Unless its exit is recorded before we tell it to stop, a crash would look like an orderly exit.
            timeout(&self.peer.traffic.recorder, EXIT_GRACE, process.exited()).await;
        }
        response
    }

    /// A call that the provider need not implement.
    pub async fn try_call<Q: Carrier, A: Carrier + Default>(
        &self,
        rpc: Rpc<Q, A>,
        urn: Option<&Arc<str>>,
        request: &Q,
    ) -> Result<Option<A>, CallFailure> {
        match self.call(rpc, urn, request).await {
            Err(CallFailure { cause: Cause::Tolerated, .. }) => Ok(None),
            response => response.map(Some),
        }
    }

    pub(super) async fn handshake(
        &self,
        folder: Option<String>,
        patience: Duration,
    ) -> Result<Option<ProviderHandshakeResponse>, CallFailure> {
        let address = self.services.address.clone();
        let request = ProviderHandshakeRequest {
            engine_address: address.clone(),
            root_directory: folder.clone(),
            program_directory: folder,
            configure_with_urn: true,
            supports_views: true,
            supports_refresh_before_update: true,
            invoke_with_preview: true,
            loader_target: Some(address.clone()),
            accepts_byte_string: true,
            sends_old_outputs_to_check: true,
            accepts_outputs_in_invoke: true,
            accepts_outputs_in_call: true,
        };
        // A server that has opened its port may not be serving yet.
        let is_early = |status: &Status| matches!(status.code(), Code::Unimplemented | Code::Unavailable);
        let recorder = &self.peer.traffic.recorder;
        let due = recorder.now() + micros(patience);
        let handshake = loop {
            let rpc = if recorder.now() < due { methods::HANDSHAKE.tolerating(is_early) } else { methods::HANDSHAKE };
            match self.call(rpc, None, &request).await {
                Err(CallFailure { cause: Cause::Tolerated, status, .. }) if status.code() == Code::Unavailable => {
                    sleep(RETRY).await
                }
                Err(CallFailure { cause: Cause::Tolerated, .. }) => break None,
                response => break Some(response?),
            }
        };
        if self.process.is_none() {
            self.call(methods::ATTACH, None, &PluginAttach { address }).await?;
        }
        let PluginInfo { version } = self.call(methods::GET_PLUGIN_INFO, None, &()).await?;
        if !version.is_empty() {
            let traffic = &self.peer.traffic;
            let facts = [("version".to_owned(), text::clipped(&version, 100))].into();
            traffic.recorder.record(EventKind::Facts { process: traffic.process, facts });
        }
        Ok(handshake)
    }

    /// Once it has been parameterized, its version is the package's, and that of the plugin `name` stands beside it.
    pub(super) fn record_package(&self, name: &str, package: &ParameterizeResponse) {
        let plugin = self.version().map_or(name.to_owned(), |version| format!("{name} {version}"));
        let facts = [("version".to_owned(), text::clipped(&package.version, 100)), ("plugin".to_owned(), plugin)];
        self.peer.traffic.recorder.record(EventKind::Facts { process: self.id(), facts: facts.into() });
    }

    /// After Cancel, a provider may end its own plugins.
    fn was_cancelled(&self) -> bool {
        self.peer
            .traffic
            .recorder
            .with_history(|history| history.processes.get(&self.id()).is_none_or(|record| record.cancelled))
    }

    /// The executable whose death has been recorded.
    fn dead_child(&self) -> Option<String> {
        self.peer.traffic.recorder.with_history(|history| {
            history.engine.all().find_map(|fact| match fact {
                EngineEvent::ChildDied { process, executable, .. } if *process == self.id() => Some(executable.clone()),
                _ => None,
            })
        })
    }

    /// `call` is the method that failed of it, with its resource and its error.
    fn record_dead_child(&self, executable: String, call: Option<(Method, Option<&Arc<str>>, &str)>) {
        if call.is_some_and(|(_, urn, _)| urn.is_some()) || self.dead_child().is_none() {
            let (method, error) = call.map(|(method, _, error)| (method, error.to_owned())).unzip();
            let urn = call.and_then(|(_, urn, _)| urn).map(ToString::to_string);
            self.record(EngineEvent::ChildDied { process: self.id(), executable, method, urn, error });
        }
    }

    pub(super) fn version(&self) -> Option<String> {
        self.peer
            .traffic
            .recorder
            .with_history(|history| history.processes.get(&self.id())?.facts.get("version").cloned())
    }

    /// Whether it is running, and we have not told it to stop.
    pub fn is_serving(&self) -> bool {
        let traffic = &self.peer.traffic;
        traffic.recorder.with_history(|history| {
            history.processes.get(&traffic.process).is_some_and(|record| record.is_live() && record.finished.is_none())
        })
    }

    /// Asks the provider to give up its work. Pulumi goes on whatever the response.
    pub async fn cancel(&self) {
        let cancel = self.call(methods::CANCEL.tolerating(|_| true), None, &());
        if timeout(&self.peer.traffic.recorder, CANCEL, cancel).await.is_none() {
            self.record(EngineEvent::CancelUnanswered { process: self.id(), waited_us: micros(CANCEL) });
        }
    }

    /// Cancel, close the connection, SIGINT to the group. If it then stays, the watchdog calls that `keep-alive`.
    pub async fn shut_down(&self) {
        // Cancel is for good, and an attached provider must serve the next step too.
        let Some(process) = &self.process else { return self.peer.connection.close() };
        if self.is_serving() {
            if let Some(executable) = self.children.dead().filter(|_| !self.was_cancelled()) {
                self.record_dead_child(executable, None);
            }
            self.cancel().await;
        }
        self.peer.connection.close();
        if self.is_serving() {
            self.peer.traffic.recorder.record(EventKind::ProcessFinished { process: process.id() });
            process.interrupt();
        }
        process.gone().await;
        self.dead_child().inspect(|executable| self.children.record_last_words(process, executable));
        if let Some(Evidence { lines, site, file, .. }) = process.uncaught_exception() {
            self.record(EngineEvent::UncaughtException { process: self.id(), lines, site, file });
        }
    }
}
