//! Calls that may take longer than `limits.spin` and `limits.stall`.

use model::{
    Method, Micros, Role, micros,
    timeline::{CallStart, Direction, History, ProcessId, WorkloadEvent},
    urn,
};

/// For a provider to respond once its timeout has passed, unless `limits.stall` is shorter.
const AFTER_TIMEOUT: Micros = 10_000_000;

/// A provider may load a schema of thousands of types in any of these, or download another provider.
pub fn is_part_of_startup(method: Method) -> bool {
    use Method::*;
    matches!(method, Parameterize | GetSchema | CheckConfig | CheckConfig2 | DiffConfig | Configure)
}

/// When the oldest call of a provider's start-up that is in flight began. A load's calls are not among them,
/// nor are those of the real CLI, whose user says when they want a report.
pub fn starting_since(history: &History, id: ProcessId) -> Option<Micros> {
    let is_startup =
        |call: &CallStart| call.process == id && call.direction == Direction::To && is_part_of_startup(call.method);
    history
        .open
        .values()
        .find(|(_, call)| is_startup(call))
        .map(|(started, _)| *started)
        .filter(|_| !history.is_under_load() && history.processes.values().all(|process| process.role != Role::Engine))
}

/// Whether a call in flight has been told that it may take longer than it has so far.
pub fn is_within_timeout(history: &History, now: Micros) -> bool {
    let grace = AFTER_TIMEOUT.min(micros(history.info.limits.stall));
    history.workload.all().any(|fact| {
        let WorkloadEvent::Timeout { type_token, method, timeout_us } = fact else { return false };
        let is_meant = |call: &CallStart| {
            call.method == *method && call.urn.as_ref().is_some_and(|urn| urn::type_of(urn) == type_token)
        };
        history
            .open
            .values()
            .any(|(started, call)| is_meant(call) && now < started.saturating_add(*timeout_us).saturating_add(grace))
    })
}

#[cfg(test)]
mod tests {
    use model::{Kind, timeline::EventKind};

    use super::*;
    use crate::invented::*;

    fn stuck_after(method: Method, usage: Usage, timeout_of: Option<Method>) -> (Kind, Micros) {
        let mut run = Invented::new();
        let (aws, type_token) = (run.provider("aws"), urn::type_of(&urn_of("a")).to_owned());
        if let Some(method) = timeout_of {
            run.record(EventKind::Workload(WorkloadEvent::Timeout { type_token, method, timeout_us: 180 * SECOND }));
        }
        run.call(aws, method, "a");
        (run.wait_until_stuck(&[(aws, usage)]).kind, run.history.now / SECOND)
    }

    #[test]
    fn startup_has_a_limit_of_its_own() {
        assert_eq!(stuck_after(Method::GetSchema, BUSY, None), (Kind::Spin, 240));
        assert_eq!(stuck_after(Method::Parameterize, IDLE, None), (Kind::Blocked, 240));
    }

    #[test]
    fn a_call_may_wait_for_as_long_as_its_timeout_but_not_spin() {
        assert_eq!(stuck_after(Method::Delete, IDLE, Some(Method::Delete)), (Kind::Blocked, 190));
        assert_eq!(stuck_after(Method::Delete, IDLE, Some(Method::Create)), (Kind::Blocked, 60));
        assert_eq!(stuck_after(Method::Delete, BUSY, Some(Method::Delete)), (Kind::Spin, 10));
    }
}
