//! Takes a plan's steps in turn, and cleans up if one of them fails.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use checks::culprit;
use model::{
    Method,
    timeline::{EventKind, TimingEvent},
};
use scenario::{Action, Step};

use super::{Interrupts, ProgressListener, Ready, watchdog::Watchdog};
use crate::{
    engine::{Deployment, Engine},
    workloads::{Workload, Workloads},
};

/// For the comparison with the real CLI: names a file that gets each step's outcome and state. As after a failed
/// `pulumi` command, the next step then starts from what is left, and nothing is cleaned up.
const STATE_LOG: &str = "PULUMI_STRESS_STATE_LOG";

pub async fn run(
    engine: &Arc<Engine>,
    Ready { plan, programs, .. }: &Ready,
    interrupts: &Interrupts,
    listener: &dyn ProgressListener,
) {
    let recorder = &engine.recorder;
    recorder.record(EventKind::Timing(TimingEvent::Parallelism { allowed: plan.parallel as u64 }));
    let workloads = Workloads::new(plan, recorder);
    for (index, (Step { action, stack }, program)) in plan.steps.iter().zip(programs).enumerate() {
        let expected = (program.is_none() && !matches!(action, Action::Load(_)))
            .then(|| stack.declarations.iter().map(|declaration| declaration.count as u64).sum());
        let watchdog = Watchdog { engine, listener, expected };
        let deploy =
            |preview, index, observers| Deployment::new(engine, stack, program.clone(), preview, index, observers);

        let workload = workloads.for_action(action);
        let failed = loop {
            recorder.record(EventKind::StepStarted { name: action.name().into() });
            let deployment = deploy(action.is_dry(), index, workload.observers(&workloads));
            let done = watchdog.guard(interruptible(engine, &deployment, &*workload, interrupts)).await == Some(true);
            let failed = !(watchdog.close(&deployment).await && done)
                || recorder.with_history(|history| history.has_lost_a_provider());
            workload.conclude(&deployment).await;
            recorder.record(deployment.summary(failed));
            watchdog.report();
            let fault = (failed && !interrupts.happened()).then(|| recorder.with_history(culprit::of_last_step));
            if !fault.flatten().is_some_and(|fault| workload.goes_on_after(&fault)) {
                break failed;
            }
        };
        drop(workload);

        if let Some(log) = std::env::var_os(STATE_LOG) {
            if let Err(error) = append_state(Path::new(&log), engine, failed) {
                recorder.record(EventKind::Inconclusive { reason: format!("cannot write {STATE_LOG}: {error}") });
                break;
            }
            if !interrupts.happened() {
                continue;
            }
        }
        if failed {
            if is_worth_cleaning_up(engine) {
                recorder.record(EventKind::CleanupStarted);
                recorder.record(EventKind::StepStarted { name: "clean-up".into() });
                let deployment = deploy(false, plan.steps.len(), workloads.observers());
                let done = watchdog.guard(interrupts.second.run_until_cancelled(deployment.clean_up())).await;
                let closed = watchdog.close(&deployment).await;
                recorder.record(deployment.summary(!closed || done.flatten().is_none() || engine.needs_clean_up()));
                watchdog.report();
            }
            break;
        }
    }
    engine.list_leftovers(plan.allows_refusals);
}

fn append_state(log: &Path, engine: &Engine, failed: bool) -> io::Result<()> {
    let line = serde_json::json!({"failed": failed, "resources": engine.export()});
    File::options().create(true).append(true).open(log)?.write_all(format!("{line}\n").as_bytes())
}

/// Whether the step succeeded. After an interrupt, calls in flight get `limits.exit` to say what they have made.
async fn interruptible(
    engine: &Engine,
    deployment: &Arc<Deployment>,
    workload: &dyn Workload,
    interrupts: &Interrupts,
) -> bool {
    let mut work = Box::pin(deployment.perform(workload.run(deployment)));
    if let Some(done) = interrupts.first.run_until_cancelled(&mut work).await {
        return done.is_ok();
    }
    engine.recorder.record(EventKind::Interrupted);
    let winding_down = tokio::time::timeout(engine.limits.exit, async { tokio::join!(deployment.interrupt(), work) });
    interrupts.second.run_until_cancelled(winding_down).await;
    false
}

/// A provider that got stuck in Delete would only do so again.
fn is_worth_cleaning_up(engine: &Engine) -> bool {
    let stuck_in_delete = engine.recorder.with_history(|history| {
        let halts = history.halts.iter().filter(|halt| halt.stuck.kind != model::Kind::Deadline);
        halts
            .filter_map(|halt| Some(halt.pending_calls_of(halt.stuck.process?)))
            .flatten()
            .any(|(_, call)| call.method == Method::Delete)
    });
    engine.needs_clean_up() && !stuck_in_delete
}
