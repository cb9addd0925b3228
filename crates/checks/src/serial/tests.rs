//! The critical path and `serial`, on invented histories.

use model::{
    Kind, Method, Micros,
    result::RunResult,
    timeline::{CallEnd, CallId, CallStart, Direction, Event, EventKind, ProcessId, RequestOrigin, Size, TimingEvent},
};

use crate::invented::*;

const MILLISECOND: Micros = 1_000;

struct Stack {
    run: Invented,
    provider: ProcessId,
    program: ProcessId,
    calls: CallId,
}

impl Stack {
    fn new() -> Self {
        let mut run = Invented::new();
        run.record(EventKind::Timing(TimingEvent::Parallelism { allowed: 8 }));
        let (provider, program) = (run.provider("aws"), run.program());
        Self { run, provider, program, calls: 0 }
    }

    fn record(&mut self, after: Micros, what: EventKind) {
        self.run.history.apply(Event { at: self.run.history.now + after, what });
    }

    fn start(&mut self, after: Micros, method: Method, subject: &str, origin: Option<RequestOrigin>) -> CallId {
        let (process, direction) =
            if origin.is_some() { (self.program, Direction::From) } else { (self.provider, Direction::To) };
        self.calls += 1;
        let (call, urn, request, origin) = (self.calls, Some(subject.into()), Size::default(), origin.map(Box::new));
        self.record(
            after,
            EventKind::CallStarted(CallStart { call, process, direction, method, urn, request, origin }),
        );
        call
    }

    fn end(&mut self, after: Micros, call: CallId) {
        self.record(after, EventKind::CallEnded(CallEnd { call, response: Size::default(), error: None }));
    }

    /// The program declares a resource at line 8, whose Create takes `time`.
    fn declare(&mut self, name: &str, dependency: Option<&str>, time: Micros, is_held: bool) {
        let after = dependency.map(|name| urn_of(name).into());
        let origin = RequestOrigin { site: Some("index.js:8".into()), after, arguments: None };
        let request = self.start(MILLISECOND, Method::RegisterResource, &urn_of(name), Some(origin));
        let create = self.start(0, Method::Create, &urn_of(name), None);
        if is_held {
            self.record(0, EventKind::Timing(TimingEvent::SynchronousCall { site: "main.py:7".into() }));
        }
        self.end(time, create);
        self.end(0, request);
    }

    /// Five resources in turn.
    fn five(is_dependent: bool, is_held: bool) -> RunResult {
        let mut stack = Self::new();
        for number in 1..=5 {
            let before = (number - 1).to_string();
            stack.declare(&number.to_string(), is_dependent.then_some(&before), 5 * SECOND, is_held);
        }
        stack.judge()
    }

    /// Eight Creates that start together, and end after these gaps.
    fn together(gaps: [Micros; 8]) -> RunResult {
        let mut stack = Self::new();
        let calls =
            Vec::from_iter((0..8).map(|name| stack.start(10, Method::Create, &urn_of(&name.to_string()), None)));
        calls.into_iter().zip(gaps).for_each(|(call, gap)| stack.end(gap * MILLISECOND, call));
        stack.judge()
    }

    /// After a first Check of 2 ms, each Check starts with the Create before it. These are their times.
    fn alternating(times: &[(Micros, Micros)]) -> RunResult {
        let mut stack = Self::new();
        let first = stack.start(0, Method::Check, &urn_of("0"), None);
        stack.end(2 * MILLISECOND, first);
        for (number, (create_time, check_time)) in times.iter().enumerate() {
            let create = stack.start(0, Method::Create, &urn_of(&number.to_string()), None);
            let check = stack.start(0, Method::Check, &urn_of(&(number + 1).to_string()), None);
            let [sooner, later] = if create_time <= check_time { [create, check] } else { [check, create] };
            stack.end(create_time.min(check_time) * MILLISECOND, sooner);
            stack.end(create_time.abs_diff(*check_time) * MILLISECOND, later);
        }
        stack.judge()
    }

    fn judge(mut self) -> RunResult {
        self.run.end_step(false).judge()
    }
}

#[test]
fn a_chain_of_dependencies_is_explained_and_is_no_finding() {
    let run = Stack::five(true, true);
    assert_eq!(run.findings, []);
    let path = &run.time.critical_path;
    assert!(path.iter().map(|one| one.urn.clone()).eq((1..=5).map(|name| urn_of(&name.to_string()))));
    assert_eq!((&*path[4].method, path[4].site.as_deref(), path[4].dependent), ("Create", Some("index.js:8"), true));
    let time = &run.time.steps[0];
    assert_eq!((time.provider_seconds, time.program_seconds), (25.0, 0.004));
    assert_eq!((time.parallelism, time.parallelism_allowed), (Some(1.0), Some(8)));
    let sum = time.provider_seconds + time.program_seconds + time.startup_seconds + time.queue_seconds;
    assert!((sum - run.steps[0].seconds).abs() < 1e-6, "{time:?}");
    assert_eq!(
        (&*run.time.calls[0].token, run.time.calls[0].count, run.time.calls[0].seconds),
        ("aws:s3:Bucket", 5, 25.0)
    );
}

#[test]
fn independent_resources_in_turn_are_serial_only_if_the_program_was_held() {
    let finding = only(Stack::five(false, true).findings);
    assert_eq!((finding.kind, finding.site.as_deref()), (Kind::Serial, Some("main.py:7")));
    assert_says(&finding, "5 independent Creates ran one after the other");
    assert_says(&finding, "save about 20 s");
    // Each may have been declared in an `apply` of the one before it, which the engine does not see.
    assert_eq!(Stack::five(false, false).findings, []);
}

#[test]
fn a_provider_is_serial_if_its_responses_come_one_call_apart() {
    let finding = only(Stack::together([500, 510, 495, 500, 520, 500, 505, 500]).findings);
    assert_says(&finding, "aws serves one Create of aws:s3:Bucket at a time");
    assert_eq!(Stack::together([4_000, 1, 1, 1, 1, 1, 1, 1]).findings, []);
    assert_eq!(Stack::together([900, 150, 700, 30, 1_100, 400, 60, 800]).findings, []);
}

#[test]
fn a_provider_is_serial_if_each_check_waits_for_a_create() {
    let finding = only(Stack::alternating(&[(500, 502), (900, 901), (200, 203), (700, 702)]).findings);
    assert_says(&finding, "aws serves one Create of aws:s3:Bucket at a time: it responded to 4 Check or Diff calls");
    // Check is slow by itself, or does not wait, or waits with a fast Create for a CPU.
    assert_eq!(Stack::alternating(&[(100, 900); 8]).findings, []);
    assert_eq!(Stack::alternating(&[(900, 2); 8]).findings, []);
    assert_eq!(Stack::alternating(&[(1, 2), (900, 901), (900, 901), (900, 901), (900, 901)]).findings, []);
}

#[test]
fn waiting_for_a_worker_is_queueing() {
    let mut stack = Stack::new();
    for wave in 0..3 {
        let delete = |number| stack.start(0, Method::Delete, &urn_of(&format!("{wave}-{number}")), None);
        let calls = Vec::from_iter((0..8).map(delete));
        stack.end(SECOND, calls[0]);
        let next = (wave < 2).then(|| stack.start(0, Method::Delete, &urn_of(&wave.to_string()), None));
        calls[1..].iter().for_each(|call| stack.end(0, *call));
        next.into_iter().for_each(|call| stack.end(SECOND, call));
    }
    let time = stack.judge().time.steps.remove(0);
    assert_eq!((time.provider_seconds, time.queue_seconds.round()), (3.0, 2.0));
}

#[test]
fn calls_with_the_same_arguments_are_counted() {
    let mut stack = Stack::new();
    for arguments in [7, 7, 9, 7] {
        let origin = RequestOrigin { arguments: Some(arguments), ..RequestOrigin::default() };
        let call = stack.start(MILLISECOND, Method::MonitorInvoke, "aws:index:getRegion", Some(origin));
        stack.end(SECOND, call);
    }
    let time = stack.judge().time;
    assert_eq!(Vec::from_iter(time.repeated.iter().map(|one| (one.count, one.seconds))), [(3, 3.0)]);
    assert_eq!(Vec::from_iter(time.critical_path.iter().map(|one| &*one.method)), ["Invoke"; 4]);
}

#[test]
fn a_very_long_chain_keeps_its_count_and_its_time_in_a_short_list() {
    let mut stack = Stack::new();
    for number in 1..=20_000 {
        stack.declare(&number.to_string(), Some(&(number - 1).to_string()), 10 * MILLISECOND, false);
    }
    let path = stack.judge().time.critical_path;
    assert_eq!((path.len(), path.iter().map(|one| one.count).sum::<u64>()), (1_000, 20_000));
    assert_eq!(path.iter().map(|one| one.provider_seconds).sum::<f64>().round(), 200.0);
}
