//! Which of the calls in flight a provider died of, or got stuck in.

use model::{
    Kind, Method, names,
    timeline::{Cause, Direction, EngineEvent, History, ProcessId, ProcessRecord},
    urn,
};

/// A call that a crash has ended.
#[derive(Clone, Copy)]
pub(crate) struct Ended<'a> {
    pub method: Method,
    pub urn: Option<&'a str>,
}

/// What ended a provider, and the resources that may have caused it.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// URNs. It is empty if the history does not tell.
    pub suspects: Vec<String>,
}

/// How well the last output of a process fits a call: whether its stack is in that method, whether it logged its last
/// error for that resource, and how much of the resource's type the stack spells out. Providers name their functions and
/// files after their types, but may have another name for the service.
pub(crate) fn fit(process: &ProcessRecord) -> impl Fn(Ended) -> (bool, bool, usize) + '_ {
    let died_in = process.evidence.iter().find_map(|evidence| evidence.method);
    let lines = process.evidence.iter().flat_map(|evidence| &evidence.lines);
    let said = Vec::from_iter(lines.flat_map(|line| names::words(line)));
    move |call| {
        let name = call.urn.map(|urn| names::of_type(urn::type_of(urn))).unwrap_or_default();
        let is_whole = name.iter().all(|word| said.contains(word));
        let ending = (2..name.len()).rfind(|count| names::contains(&said, &name[name.len() - count..]));
        let is_logged = call.urn.is_some() && call.urn == process.last_error_urn.as_deref();
        (Some(call.method) == died_in, is_logged, if is_whole { name.len() } else { ending.unwrap_or(0) })
    }
}

/// The calls that failed once the child of this process had died, each with its fact.
pub(crate) fn ended_by_child(history: &History, id: ProcessId) -> impl Iterator<Item = (Ended<'_>, &EngineEvent)> {
    history.engine.all().filter_map(move |fact| match fact {
        EngineEvent::ChildDied { process, method, urn, .. } if *process == id => {
            Some((Ended { method: (*method)?, urn: urn.as_deref() }, fact))
        }
        _ => None,
    })
}

/// None unless a provider crashed or got stuck in the last step.
pub fn of_last_step(history: &History) -> Option<Fault> {
    since(history, history.steps.last()?.started)
}

/// None unless a provider crashed or got stuck in the run.
pub fn of_run(history: &History) -> Option<Fault> {
    since(history, 0)
}

fn since(history: &History, started: u64) -> Option<Fault> {
    let mut launched = history.processes.iter().filter(|(_, process)| process.started >= started);
    let crashed =
        launched.find(|(id, process)| process.has_crashed() || ended_by_child(history, **id).next().is_some());
    if let Some((id, process)) = crashed {
        let lost = history.failed().iter().map(|failed| &failed.first).filter(|call| {
            call.start.process == *id && call.end.error.as_ref().is_some_and(|error| error.cause == Cause::Lost)
        });
        let lost = lost.map(|call| Ended { method: call.start.method, urn: call.start.urn.as_deref() });
        let calls = Vec::from_iter(lost.chain(ended_by_child(history, *id).map(|(call, _)| call)));
        let fit = fit(process);
        let best = calls.iter().map(|call| fit(*call)).max();
        let suspects = calls.iter().filter(|call| Some(fit(**call)) == best).filter_map(|call| call.urn);
        return Some(Fault { kind: Kind::Crash, suspects: suspects.map(Into::into).collect() });
    }
    let halt = history.halts.iter().find(|halt| halt.at >= started)?;
    let open = halt.pending_calls_of(halt.stuck.process?).filter(|(_, call)| call.direction == Direction::To);
    let suspects = open.filter_map(|(_, call)| Some(call.urn.as_ref()?.to_string())).collect();
    matches!(halt.stuck.kind, Kind::Spin | Kind::Blocked | Kind::Memory)
        .then_some(Fault { kind: halt.stuck.kind, suspects })
}

#[cfg(test)]
mod tests {
    use model::timeline::EventKind;

    use super::*;
    use crate::invented::*;

    const TYPES: [&str; 3] =
        ["aws:index/s3BucketAcl:S3BucketAcl", "aws:index/group:Group", "aws:index/iamGroup:IamGroup"];

    fn urns() -> [String; 3] {
        TYPES.map(|type_token| urn::new("dev", "site", None, type_token, "a").to_string())
    }

    fn lost_child(last_words: &str) -> Invented {
        let mut run = Invented::new();
        let process = run.provider("aws");
        for urn in urns() {
            let (executable, method, error) = ("child".into(), Some(Method::Create), Some("EOF".into()));
            run.record(EventKind::Engine(EngineEvent::ChildDied {
                process,
                executable,
                method,
                urn: Some(urn),
                error,
            }));
        }
        run.evidence(process, last_words, |_| {});
        run
    }

    #[test]
    fn a_crash_is_laid_to_the_resource_whose_type_its_stack_names() {
        let run = lost_child("iam.resourceGroupRead at service/iam/group.go:208");
        assert_eq!(of_last_step(&run.history).unwrap().suspects, urns()[2..]);
        let finding = only(run.findings());
        assert_eq!((finding.urn.as_ref(), finding.count), (Some(&urns()[2]), None));
        let run = lost_child("storage.resourceBucketACLCreate at service/storage/acl.go:9");
        assert_eq!(of_last_step(&run.history).unwrap().suspects, urns()[..1]);
    }

    #[test]
    fn a_stack_that_names_no_type_leaves_every_call_a_suspect() {
        let run = lost_child("runtime.mallocgc at runtime/malloc.go:1");
        assert_eq!(of_last_step(&run.history).unwrap().suspects, urns());
        assert_eq!(only(run.findings()).urn.as_ref(), Some(&urns()[0]));
    }

    #[test]
    fn a_crash_is_laid_to_the_resource_for_which_the_provider_logged_its_last_error() {
        let mut run = lost_child("runtime.mallocgc at runtime/malloc.go:1");
        let (process, urn) = (*run.history.processes.keys().next().unwrap(), Some(urns()[1].clone()));
        run.record(EventKind::Log { process, error: true, urn, message: "panic".into() });
        assert_eq!(of_last_step(&run.history).unwrap().suspects, urns()[1..2]);
    }

    #[test]
    fn the_fault_of_an_earlier_step_is_not_the_last_ones() {
        let mut run = Invented::new();
        let aws = run.provider("aws");
        run.call(aws, Method::Create, "a");
        let fault = of_last_step(&run.halt(&[(aws, IDLE)]).history);
        assert_eq!(fault, Some(Fault { kind: Kind::Blocked, suspects: vec![urn_of("a")] }));
        assert_eq!(of_last_step(&run.wait(1, &[]).end_step(true).step("up").history), None);
    }
}
