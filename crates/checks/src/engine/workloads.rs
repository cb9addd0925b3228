//! Words a [`WorkloadEvent`].

use indexmap::IndexMap;
use model::{
    Finding, Kind, Severity,
    text::clipped,
    timeline::{History, LifeStage, TypeCoverage, WorkloadEvent},
    units, urn,
};

/// Each stage, with what cannot be tested without it.
const STAGES: [(LifeStage, &str); 4] = [
    (LifeStage::Refresh, "refresh"),
    (LifeStage::Import, "import"),
    (LifeStage::Update, "update"),
    (LifeStage::ReadAfterDelete, "Read after Delete"),
];

pub fn finding(history: &History, fact: &WorkloadEvent) -> Option<Finding> {
    let of = |process, kind, problem: String| {
        let name = history.name_of(process);
        Finding::new(kind, format!("{name} {problem}")).with_process(Some(name.into()))
    };
    Some(match fact {
        WorkloadEvent::StillBusy { process, span_us, cpu_us } => {
            let (percent, span) = (cpu_us.saturating_mul(100) / span_us.max(&1), units::time(*span_us));
            of(*process, Kind::Spin, format!("has used {percent}% of a core for {span} since its last call"))
                .with_severity(Severity::Warning)
        }
        WorkloadEvent::ReconnectFailed { process, error } => {
            of(*process, Kind::Error, format!("does not accept a new connection after one was closed: {error}"))
        }
        WorkloadEvent::OutlivedEngine { process, waited_us } => {
            of(*process, Kind::KeepAlive, format!("is still alive {} after its engine died", units::time(*waited_us)))
        }
        WorkloadEvent::FailedUnderFault { process, method, urn, error } => {
            of(*process, Kind::Error, format!("failed {method}: {error}")).with_method(*method).with_urn(urn.clone())
        }
        WorkloadEvent::Overdue { process, method, urn, timeout_us, grace_us } => {
            let (kind, signal) = match timeout_us {
                None => (Kind::CancelIgnored, "Cancel".into()),
                Some(timeout) => (Kind::Contract, format!("its `timeout` of {}", units::time(*timeout))),
            };
            let finding =
                of(*process, kind, format!("had not responded to {method} {} after {signal}", units::time(*grace_us)))
                    .with_method(*method)
                    .with_urn(urn.clone());
            let process = history.processes.get(process)?;
            crate::readings::add(finding, &process.stacks).with_evidence(process)
        }
        _ => return None,
    })
}

pub fn notes(fact: &WorkloadEvent) -> Vec<String> {
    vec![match fact {
        WorkloadEvent::NothingInFlight { method, after_us } => format!(
            "all {method} calls finished in the {} before the fault was injected, so nothing was tested",
            units::time(*after_us)
        ),
        WorkloadEvent::DuplicateId { type_token } => format!(
            "two objects of type {type_token} had the same ID at once, so a call about one may have affected the other; to \
             keep them apart, let the provider name them, or give the resource a `count` of at least the concurrency"
        ),
        WorkloadEvent::PartlyChecked { rule, type_token, checked } => {
            format!("{rule} was checked on only the first {checked} resources of type {type_token}")
        }
        WorkloadEvent::SecretsUnwatched { most, longest_bytes } => format!(
            "secret-leak was not checked on some secrets: the limit is {most} secrets of a resource, of up to {} each",
            units::bytes(*longest_bytes)
        ),
        WorkloadEvent::Refused { method, urn, reason } => {
            let reason = clipped(&reason.split_whitespace().collect::<Vec<_>>().join(" "), 300);
            format!("{method} of {} ({}) was refused: {reason}", urn::name_of(urn), urn::type_of(urn))
        }
        WorkloadEvent::Confirmation { commands, is_shown } => crate::confirmation(commands, *is_shown),
        WorkloadEvent::NotReached { name, type_token, needs } if needs.is_some() => {
            format!("not tested: {name} ({type_token}): {}", crate::types::why_not_reached(needs.as_deref()))
        }
        WorkloadEvent::Coverage { types, .. } => return untested(types),
        _ => return Vec::new(),
    }]
}

/// One note for each set of types that missed the same stages.
fn untested(types: &[TypeCoverage]) -> Vec<String> {
    let mut gaps: IndexMap<String, Vec<&str>> = IndexMap::new();
    for TypeCoverage { type_token, reached } in types {
        let gap = match reached {
            None => "anything".into(),
            Some(reached) if !reached.contains(&LifeStage::Create) => "the rules that need a created resource".into(),
            Some(reached) => {
                let missed = STAGES.iter().filter(|(stage, _)| !reached.contains(stage));
                missed.map(|(_, name)| *name).collect::<Vec<_>>().join(", ")
            }
        };
        gaps.entry(gap).or_default().push(type_token);
    }
    gaps.shift_remove("");
    gaps.iter().map(|(gap, types)| format!("not tested: {gap}, for {}", types.join(", "))).collect()
}

pub fn inconclusive(fact: &WorkloadEvent) -> Option<String> {
    let WorkloadEvent::Coverage { types, components: 0, .. } = fact else { return None };
    let accepted_none = types.iter().all(|coverage| coverage.reached.is_none());
    accepted_none.then(|| "nothing was tested: the provider accepted no resource".into())
}
