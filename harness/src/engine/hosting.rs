//! A real program's part in a step.

use std::sync::{Arc, OnceLock};

use host::{process::Process, program::Hosting};
use model::timeline::{EventKind, ProgramEvent};
use tokio_util::sync::CancellationToken;

use super::{Deployment, Failed, ORGANIZATION, services::Services};
use crate::rpc::Traffic;

#[derive(Default)]
pub struct Hosted {
    running: OnceLock<(Process, Arc<Traffic>, Services)>,
    /// The program has called SignalAndWaitForShutdown.
    pub signalled: CancellationToken,
    /// The deletes are done, so that call may return.
    pub released: CancellationToken,
}

impl Hosted {
    /// Whether this is the program, and it has said that it is done.
    pub fn has_signalled(&self, caller: &Traffic) -> bool {
        self.signalled.is_cancelled()
            && self.running.get().is_some_and(|(_, traffic, _)| traffic.process == caller.process)
    }

    pub fn kill(&self) {
        if let Some((process, ..)) = self.running.get().filter(|(process, ..)| !process.has_exited()) {
            process.kill();
        }
    }

    /// Runs the program until it has registered everything: it exits, or says so and waits.
    pub(super) async fn run(&self, deployment: &Arc<Deployment>) -> Result<(), Failed> {
        let (Some(program), Some(spec)) = (&deployment.program, &deployment.stack.program) else { return Ok(()) };
        let engine = &deployment.engine;
        let traffic = Traffic::new(&engine.recorder, &engine.response_rules);
        let services = Services::start(deployment, &traffic).await?;
        let (config, secret_keys) = deployment.config.as_text();
        host::process::secrets_in(&spec.environment).iter().for_each(|secret| engine.recorder.add_secret(secret));
        let hosting = Hosting {
            id: traffic.process,
            supervisor: engine.supervisor.clone(),
            recorder: engine.recorder.clone(),
            address: services.address.clone(),
            project: engine.project.clone(),
            stack: engine.stack_name.clone(),
            organization: ORGANIZATION.into(),
            dry_run: deployment.preview,
            parallel: engine.parallel,
            config,
            secret_keys,
            env: engine.sandbox.environment(&spec.environment),
            scratch: engine.sandbox.scratch().to_owned(),
            executable: engine.builtins().ok(),
        };
        let process = program.start(hosting).map_err(|error| deployment.control.inconclusive(error))?;
        self.running.get_or_init(|| (process, traffic, services));
        tokio::select! {
            exited = self.exit(deployment) => exited,
            () = self.signalled.cancelled() => Ok(()),
        }
    }

    /// Lets a program that waits for the deletes go, and waits for it to do so.
    pub(super) async fn release(&self, deployment: &Deployment) -> Result<(), Failed> {
        self.released.cancel();
        self.exit(deployment).await
    }

    async fn exit(&self, deployment: &Deployment) -> Result<(), Failed> {
        let Some((process, ..)) = self.running.get() else { return Ok(()) };
        if deployment.control.stopped.run_until_cancelled(process.exited()).await.is_none() {
            // The watchdog ends a program that does not exit now.
            deployment.engine.recorder.record(EventKind::Program(ProgramEvent::StepFailed { process: process.id() }));
        }
        let exit = process.exited().await;
        if exit.code == Some(0) { Ok(()) } else { Err(deployment.control.fail("the program failed".into())) }
    }
}
