//! A program that does not exit after its step has failed. Under Pulumi, the command would never return.

use model::{
    Kind, Micros, micros,
    timeline::{History, Stuck},
};

use crate::stuck::demand;

/// It has `limits.exit`, once no call is in flight. One that is busy, or has nothing left to do, is judged by the usual limits.
pub fn find(history: &History, now: Micros) -> Option<Stuck> {
    let waiting = history.processes.iter().filter(|(_, process)| process.is_live() && process.finished.is_none());
    waiting.filter(|_| history.open.is_empty()).find_map(|(id, process)| {
        let since = process.program.step_failed?.max(history.progress);
        let demand = demand(process, since).filter(|demand| !demand.busy)?;
        let is_due = now.saturating_sub(since) >= micros(history.info.limits.exit);
        is_due.then_some(Stuck { kind: Kind::Blocked, process: Some(*id), since, cores: Some(demand.cores) })
    })
}

/// Whether the run was halted for a program whose step had already failed.
pub fn is_halt_after_failure(history: &History) -> bool {
    history.halts.first().is_some_and(|halt| {
        let process = halt.stuck.process.and_then(|id| history.processes.get(&id));
        process.and_then(|process| process.program.step_failed).is_some_and(|failed| failed <= halt.at)
    })
}

#[cfg(test)]
mod tests {
    use model::{
        Method,
        timeline::{EventKind, ProcessId, ProgramEvent},
    };

    use super::*;
    use crate::invented::*;

    fn after_a_failure() -> (Invented, ProcessId, ProcessId) {
        let mut run = Invented::new();
        let (process, aws) = (run.program(), run.provider("aws"));
        run.refuse(aws, Method::Create, "a", "no room")
            .record(EventKind::Program(ProgramEvent::StepFailed { process }));
        (run, process, aws)
    }

    #[test]
    fn a_hang_after_an_error_is_a_second_finding() {
        for (usage, kind, seconds) in [(IDLE, Kind::Blocked, 5), (BUSY, Kind::Spin, 10)] {
            let (mut run, program, _) = after_a_failure();
            assert_eq!(run.halt(&[(program, usage)]).kinds(), [Kind::Error, kind]);
            assert_eq!(run.history.now / SECOND, seconds);
        }
    }

    #[test]
    fn a_program_may_wait_for_the_calls_in_flight() {
        let (mut run, program, aws) = after_a_failure();
        let call = run.call(aws, Method::Create, "b");
        assert_eq!(find(&run.wait(30, &[(program, IDLE)]).history, 30 * SECOND), None);
        assert_eq!(run.respond(call).wait(4, &[(program, IDLE)]).exit(program, 1).kinds(), [Kind::Error]);
    }

    #[test]
    fn a_hang_after_our_own_failure_is_no_finding() {
        let mut run = Invented::new();
        let process = run.program();
        run.record(EventKind::Inconclusive { reason: "no such stack".into() });
        run.record(EventKind::Program(ProgramEvent::StepFailed { process }));
        assert_eq!(run.halt(&[(process, IDLE)]).kinds(), []);
    }
}
