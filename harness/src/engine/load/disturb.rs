//! The `fault` step: starts calls, lets the engine misbehave, and sees what the provider makes of it.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{LocalBoxFuture, join_all},
    stream::FuturesUnordered,
};
use model::{
    Finding, Kind, Method, micros,
    timeline::{CallStart, Direction, EventKind, LoadEvent},
    units,
};
use scenario::{Disturbance, Fault, Operation};
use tokio::time::timeout;

use super::{
    Span, distinct,
    objects::{Object, Yard},
    repeated::Repeated,
    workload::{Stumble, nothing_for},
};
use crate::{
    engine::{Deployment, Failed, plugin::Plugin},
    rpc::{Peer, methods},
};

type Call<'a> = LocalBoxFuture<'a, Result<(), Stumble>>;

/// The calls that a fault strikes.
struct Struck<'a> {
    deployment: &'a Deployment,
    plugins: &'a [Arc<Plugin>],
    open: FuturesUnordered<Call<'a>>,
    stumbles: Vec<Stumble>,
}

impl Deployment {
    pub(in crate::engine) async fn disturb(self: &Arc<Self>, plan: &Disturbance) -> Result<(), Failed> {
        let (before, operation) = (self.held(), plan.operation);
        let mut found = self.survey_for(&[operation], &plan.selection, None).await?;
        found.resources.truncate(self.engine.parallel);
        let plugins = distinct(found.resources.iter().map(|subject| &subject.provider.plugin));
        let yard = Yard::new(self, found.resources.iter());
        let (mut objects, mut requests) = (Vec::new(), Vec::<Box<dyn Repeated>>::new());
        if operation.creates() || operation == Operation::Update {
            objects = yard.pool(operation.needs_state())?.into_objects();
        } else {
            requests = self.repeatable(operation, &found).await?;
        }
        let open: FuturesUnordered<_> = requests.iter().map(|request| request.send()).collect();
        for object in &mut objects {
            open.push(prepare(&yard, object, plan).await.map_err(|stumble| stumble.failed)?);
        }
        if open.is_empty() {
            return Err(nothing_for(operation));
        }

        let span = Span::start(&self.engine.recorder, true);
        Struck { deployment: self, plugins: &plugins, open, stumbles: Vec::new() }.strike(plan).await?;
        drop(span);
        self.await_rest(&plugins).await;
        if matches!(plan.fault, Fault::Drop | Fault::Disconnect) {
            for plugin in plugins.iter().filter(|plugin| plugin.is_serving()) {
                self.probe(plugin, plan.fault == Fault::Disconnect).await?;
            }
        }

        // Cancel is for good, and the others leave little to rely on, so new processes clean up.
        let used = self.plugins.lock().clone();
        join_all(used.iter().map(|plugin| plugin.shut_down())).await;
        self.plugins.lock().clear();
        self.registry.forget_providers();
        self.delete_all_but(&before).await
    }

    /// Sees that a provider still answers.
    async fn probe(&self, plugin: &Plugin, reconnect: bool) -> Result<(), Failed> {
        if !reconnect {
            return Ok(plugin.call(methods::GET_PLUGIN_INFO, None, &()).await.map(drop)?);
        }
        let connection = plugin.peer.connection.reopened().await.map_err(|error| {
            let message = format!("{} takes no new connection after one was closed: {error}", plugin.package);
            self.fault(Finding::new(Kind::Error, message).with_process(Some(plugin.package.clone())))
        })?;
        let peer = Peer { line: plugin.peer.line.clone(), connection };
        peer.call(methods::GET_PLUGIN_INFO, None, &()).await?;
        // Its own connection can carry no Cancel.
        if let Some(process) = &plugin.process {
            self.engine.recorder.record(EventKind::ProcessFinished { process: process.id() });
            process.interrupt();
        }
        Ok(())
    }
}

/// Makes the calls that must come first, and gives the one to strike, which is yet to be sent.
async fn prepare<'a>(yard: &'a Yard<'_>, object: &'a mut Object, plan: &Disturbance) -> Result<Call<'a>, Stumble> {
    let old = if plan.operation == Operation::Create { None } else { Some(yard.existing(object).await?) };
    if plan.fault == Fault::Timeout {
        object.limit_to(plan.time);
    }
    Ok(match old {
        None => {
            let inputs = yard.check_new(object).await?;
            Box::pin(yard.create(object, inputs))
        }
        Some(old) if plan.operation == Operation::Update => {
            Box::pin(async move { yard.update(object, &old, old.inputs.clone()).await })
        }
        Some(_) => Box::pin(yard.delete(object)),
    })
}

impl Struck<'_> {
    async fn strike(mut self, plan: &Disturbance) -> Result<(), Failed> {
        let (method, time) = (plan.operation.method(), units::time(micros(plan.time)));
        let within = plan.within.unwrap_or(self.deployment.engine.limits.exit);
        let grace = units::time(micros(within));
        match plan.fault {
            Fault::SlowEngine => {
                self.plugins.iter().for_each(|plugin| plugin.services.delay_by(plan.time));
                self.answers().await;
                self.plugins.iter().for_each(|plugin| plugin.services.delay_by(Duration::ZERO));
                self.judge_answers(false)?;
            }
            Fault::NoEngine => {
                self.dismiss();
                self.plugins.iter().for_each(|plugin| plugin.services.stop());
                self.answers().await;
            }
            _ if self.end_within(plan.time).await => {
                let text = format!("the `fault` step struck nothing: each {method} was answered within {time}");
                self.deployment.engine.recorder.record(EventKind::Note { text });
                self.judge_answers(plan.fault == Fault::Timeout)?;
            }
            Fault::Drop => self.open.clear(),
            Fault::Disconnect => {
                // No reset is sent for the calls, since the connection has gone first.
                self.dismiss();
                self.plugins.iter().for_each(|plugin| plugin.peer.connection.close());
                self.open.clear();
            }
            Fault::Cancel => {
                let plugins = self.plugins;
                let cancel = methods::CANCEL.tolerating(|_| true);
                let cancels = join_all(plugins.iter().map(|plugin| plugin.call(cancel, None, &())));
                let (_, ended) = tokio::join!(timeout(within, cancels), self.end_within(within));
                if !ended {
                    self.overrun(Kind::CancelIgnored, method, &format!("{grace} after Cancel")).await;
                }
            }
            Fault::Timeout => {
                if !self.end_within(within).await {
                    self.overrun(Kind::Contract, method, &format!("{grace} after its `timeout` of {time}")).await;
                }
            }
        }
        self.judge_answers(true)
    }

    async fn answers(&mut self) {
        while let Some(done) = self.open.next().await {
            self.stumbles.extend(done.err());
        }
    }

    async fn end_within(&mut self, time: Duration) -> bool {
        timeout(time, self.answers()).await.is_ok()
    }

    fn dismiss(&self) {
        for plugin in self.plugins {
            let process = plugin.peer.line.process;
            self.deployment.engine.recorder.record(EventKind::Load(LoadEvent::Dismissed { process }));
        }
    }

    /// Fails for the first call that has failed in a way that the fault does not excuse.
    fn judge_answers(&mut self, may_refuse: bool) -> Result<(), Failed> {
        let recorder = &self.deployment.engine.recorder;
        for Stumble { process, method, about, failed } in self.stumbles.drain(..) {
            let (name, has_left) = recorder.with_history(|history| {
                let has_left = history.processes.get(&process).is_some_and(|record| record.exited_cleanly());
                (history.name_of(process).to_owned(), has_left)
            });
            match failed {
                Failed::Refused(_) if may_refuse => {}
                Failed::Refused(message) => {
                    let finding = Finding::new(Kind::Error, format!("{name} failed {method}: {message}"));
                    let (process, method, urn) = (Some(name), method, about.as_deref().map(Into::into));
                    return Err(self.deployment.fault(finding.with_process(process).with_method(method).with_urn(urn)));
                }
                _ if has_left => {}
                failed => return Err(failed),
            }
        }
        Ok(())
    }

    /// Reports and ends each provider that still owes an answer, with where it is.
    async fn overrun(&mut self, kind: Kind, method: Method, when: &str) {
        let engine = &self.deployment.engine;
        for plugin in self.plugins {
            let id = plugin.peer.line.process;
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
            let finding =
                Finding::new(kind, format!("{} had not answered {method} {when}", plugin.package)).during(&owed);
            let finding = engine.recorder.with_history(|history| {
                history.processes.get(&id).map(|process| finding.of(process).with_evidence(process))
            });
            finding.into_iter().for_each(|finding| engine.recorder.record(EventKind::Fault(Box::new(finding))));
        }
        self.open.clear();
    }
}
