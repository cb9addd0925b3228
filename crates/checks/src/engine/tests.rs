use model::{Kind, Method, Role, Rule, Severity, Waiver, timeline::*};

use super::*;

const PROCESS: ProcessId = ProcessId(0);

/// Each event goes through its stored form, so these tests cover that too.
fn history(events: impl IntoIterator<Item = EventKind>) -> History {
    let started = EventKind::ProcessStarted { process: PROCESS, name: "zoo".into(), role: Role::Provider, pid: None };
    let mut history = History::default();
    for (at, what) in (0..).zip([started].into_iter().chain(events)) {
        history.apply(serde_json::from_str(&serde_json::to_string(&Event { at, what }).unwrap()).unwrap());
    }
    history
}

fn urn(name: &str) -> String {
    format!("urn:pulumi:s::p::zoo:index:Pet::{name}")
}

fn perpetual_diff(name: &str) -> EventKind {
    let changed = vec!["legs".into(), "tail".into()];
    EventKind::RuleBroken(Box::new(RuleBreak {
        process: PROCESS,
        method: Some(Method::Diff),
        urn: urn(name),
        path: Some("legs".into()),
        violation: Violation::UnaskedChange { occasion: Occasion::Refresh, replaces: true, changed },
    }))
}

#[test]
fn a_broken_rule_names_its_process_call_and_property_once() {
    let found: Vec<_> = findings(&history([perpetual_diff("rex"), perpetual_diff("rex")])).collect();
    let [finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!((finding.kind, finding.rule), (Kind::PerpetualDiff, Some(Rule::PerpetualDiff)));
    assert_eq!((finding.method.as_deref(), finding.path.as_deref()), (Some("Diff"), Some("legs")));
    assert_eq!(
        finding.message,
        "zoo wants to replace a resource in a refresh, although nothing has touched it\nchanged: legs, tail"
    );
}

#[test]
fn any_number_of_waived_breaks_cannot_hide_one_that_is_not_waived() {
    let waived = (0..1000).map(|number| perpetual_diff(&format!("cat-{number}")));
    let mut history = history(waived.chain([perpetual_diff("rex")]));
    let waiver = Waiver {
        rule: Some(Rule::PerpetualDiff),
        kind: None,
        reason: "known".into(),
        urn: Some("cat-*".into()),
        path: None,
    };
    history.info.waivers = vec![waiver];
    let (errors, warnings): (Vec<_>, Vec<_>) = findings(&history).partition(|one| one.severity == Severity::Error);
    assert_eq!(errors.iter().map(|finding| finding.urn.clone()).collect::<Vec<_>>(), [Some(urn("rex"))]);
    assert_eq!((warnings.len(), warnings[0].waived.as_deref()), (1000, Some("known")));
}

#[test]
fn after_an_interrupt_facts_give_notes_but_no_findings() {
    let cancel = EventKind::Engine(EngineEvent::CancelUnanswered { process: PROCESS, waited_us: 5_000_000 });
    let before = history([cancel.clone(), EventKind::Interrupted]);
    let messages: Vec<_> = findings(&before).map(|finding| finding.message).collect();
    assert_eq!(messages, ["zoo did not respond to Cancel within the 5 s that Pulumi waits"]);

    let kept = EventKind::Engine(EngineEvent::JournalKept);
    let after = history([EventKind::Interrupted, cancel, perpetual_diff("rex"), kept]);
    assert_eq!((findings(&after).count(), notes(&after).len()), (0, 1));
}

#[test]
fn refused_inputs_are_listed_and_the_first_is_the_path() {
    let failure = |property: &str, reason: &str| InputFailure { property: property.into(), reason: reason.into() };
    let failures = vec![failure("legs", "too many"), failure("", "no name")];
    let refused = EngineEvent::InputsRefused { process: PROCESS, method: Method::Check, urn: urn("rex"), failures };
    let finding = findings(&history([EventKind::Engine(refused)])).next().unwrap();
    assert_eq!(finding.message, "zoo refused the inputs in Check: legs: too many\nno name");
    assert_eq!(finding.path.as_deref(), Some("legs"));
}

#[test]
fn an_overdue_call_is_judged_by_what_it_ignored() {
    let kind = |timeout_us| {
        let overdue =
            WorkloadEvent::Overdue { process: PROCESS, method: Method::Create, urn: None, timeout_us, grace_us: 1 };
        findings(&history([EventKind::Workload(overdue)])).next().unwrap().kind
    };
    assert_eq!([kind(None), kind(Some(1))], [Kind::CancelIgnored, Kind::Contract]);
}

#[test]
fn coverage_says_what_was_not_tested() {
    use LifeStage::*;
    let coverage = |types: &[(&str, Option<&[LifeStage]>)], components| {
        let types = types.iter().map(|(token, reached)| TypeCoverage {
            type_token: token.to_string(),
            reached: reached.map(|stages| stages.iter().copied().collect()),
        });
        history([EventKind::Workload(WorkloadEvent::Coverage {
            types: types.collect(),
            components,
            previews_only: false,
        })])
    };
    let whole = [Create, Refresh, Import, Update, ReadAfterDelete];
    let mixed = coverage(&[("A", Some(&whole)), ("B", Some(&whole[..3])), ("C", Some(&[])), ("D", None)], 0);
    assert_eq!(
        notes(&mixed),
        [
            "not tested: update, Read after Delete, for B",
            "not tested: the rules that need a created resource, for C",
            "not tested: anything, for D"
        ]
    );
    assert_eq!(inconclusive(&mixed), None);
    assert!(inconclusive(&coverage(&[("D", None)], 0)).is_some());
    assert_eq!(inconclusive(&coverage(&[], 1)), None);
}
