//! Builds histories for tests, here and in the reports, event by event, with no process and no waiting.

use model::{
    Expectation, Finding, Kind, Method, Micros, Role,
    result::RunResult,
    timeline::{
        CallEnd, CallError, CallId, CallStart, Cause, Direction, Event, EventKind, Evidence, History, ProcessExit,
        ProcessId, Sample, Size, Stuck,
    },
    urn,
};

use crate::stuck;

pub const MIB: u64 = 1 << 20;
pub const SECOND: Micros = 1_000_000;
const TICK: Micros = SECOND / 4;

/// A run with the default limits. Change `history.info` for others. Each event takes a millisecond.
#[derive(Default)]
pub struct Invented {
    pub history: History,
    calls: CallId,
}

/// What a process does while time passes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cores: f64,
    /// The share of the time for which it waits for a CPU.
    pub queued: f64,
    pub bytes_per_second: u64,
}

pub const IDLE: Usage = Usage { cores: 0.0, queued: 0.0, bytes_per_second: 0 };
pub const BUSY: Usage = Usage { cores: 1.0, ..IDLE };

/// The URN of the resource with this name.
pub fn urn_of(name: &str) -> String {
    urn::new("dev", "site", None, "aws:s3:Bucket", name).to_string()
}

/// The only one of `findings`.
#[track_caller]
pub fn only(mut findings: Vec<Finding>) -> Finding {
    assert_eq!(findings.len(), 1, "{findings:#?}");
    findings.remove(0)
}

#[track_caller]
pub fn assert_says(finding: &Finding, text: &str) {
    assert!(finding.message.contains(text), "{text:?} is not in:\n{}", finding.message);
}

impl Invented {
    /// It is in the step `up`.
    pub fn new() -> Self {
        let mut run = Self::default();
        run.step("up");
        run
    }

    pub fn record(&mut self, what: EventKind) -> &mut Self {
        self.history.apply(Event { at: self.history.now + 1_000, what });
        self
    }

    /// Call it before the events that it is about.
    pub fn expect(&mut self, kind: Kind, texts: &[&str]) -> &mut Self {
        self.history.info.expect.push(Expectation { kind, text: texts.iter().map(|&text| text.into()).collect() });
        self
    }

    pub fn step(&mut self, name: &str) -> &mut Self {
        self.record(EventKind::StepStarted { name: name.into() })
    }

    pub fn end_step(&mut self, failed: bool) -> &mut Self {
        self.record(EventKind::StepEnded { resources: 1, changes: Default::default(), failed })
    }

    /// Fails the step, and starts the clean-up.
    pub fn clean_up(&mut self) -> &mut Self {
        self.end_step(true).record(EventKind::CleanupStarted).step("clean-up")
    }

    /// A process that has not printed its port, or made a call, yet.
    pub fn start(&mut self, name: &str, role: Role) -> ProcessId {
        let process = ProcessId(self.history.processes.len() as u32);
        self.record(EventKind::ProcessStarted { process, name: name.into(), role, pid: None });
        process
    }

    pub fn ready(&mut self, name: &str, role: Role) -> ProcessId {
        let process = self.start(name, role);
        self.record(EventKind::ProcessReady { process });
        process
    }

    pub fn provider(&mut self, name: &str) -> ProcessId {
        self.ready(name, Role::Provider)
    }

    pub fn program(&mut self) -> ProcessId {
        self.ready("program", Role::Program)
    }

    pub fn exit(&mut self, process: ProcessId, code: i32) -> &mut Self {
        let exit = ProcessExit { process, code: Some(code), signal: None, cpu_us: None, peak_rss_bytes: None };
        self.record(EventKind::ProcessExited(exit))
    }

    /// We call the process, about the resource with this name.
    pub fn call(&mut self, process: ProcessId, method: Method, name: &str) -> CallId {
        self.start_call(process, Direction::To, method, name, Size::default())
    }

    /// The process calls us.
    pub fn request(&mut self, process: ProcessId, method: Method, name: &str) -> CallId {
        self.start_call(process, Direction::From, method, name, Size::default())
    }

    pub fn start_call(
        &mut self,
        process: ProcessId,
        direction: Direction,
        method: Method,
        name: &str,
        request: Size,
    ) -> CallId {
        let (call, urn) = (self.calls, Some(urn_of(name).into()));
        self.calls += 1;
        self.record(EventKind::CallStarted(CallStart { call, process, direction, method, urn, request, origin: None }));
        call
    }

    pub fn respond(&mut self, call: CallId) -> &mut Self {
        self.record(EventKind::CallEnded(CallEnd { call, response: Size::default(), error: None }))
    }

    pub fn fail(&mut self, call: CallId, cause: Cause, message: &str) -> &mut Self {
        let error = Some(Box::new(CallError { code: "Unknown".into(), message: message.into(), cause }));
        self.record(EventKind::CallEnded(CallEnd { call, response: Size::default(), error }))
    }

    /// A whole call, to which the process responds with an error.
    pub fn refuse(&mut self, process: ProcessId, method: Method, name: &str, message: &str) -> &mut Self {
        let call = self.call(process, method, name);
        self.fail(call, Cause::Refused, message)
    }

    /// Evidence with one line, which `change` may fill in further.
    pub fn evidence(&mut self, process: ProcessId, line: &str, change: impl FnOnce(&mut Evidence)) -> &mut Self {
        let stored = serde_json::json!({"process": process, "title": "last output", "lines": [line]});
        let mut evidence = serde_json::from_value(stored).unwrap();
        change(&mut evidence);
        self.record(EventKind::Evidence(evidence))
    }

    /// Lets time pass, and samples these processes as the watchdog does.
    pub fn wait(&mut self, seconds: u64, usages: &[(ProcessId, Usage)]) -> &mut Self {
        (0..seconds * SECOND / TICK).for_each(|_| self.tick(usages));
        self
    }

    /// Lets time pass until the run is stuck. Does not record that.
    pub fn wait_until_stuck(&mut self, usages: &[(ProcessId, Usage)]) -> Stuck {
        loop {
            self.tick(usages);
            if let Some(stuck) = stuck::find(&self.history, self.history.now) {
                return stuck;
            }
        }
    }

    /// Lets time pass until the watchdog ends the step, and kills the process that is stuck.
    pub fn halt(&mut self, usages: &[(ProcessId, Usage)]) -> &mut Self {
        let stuck = self.wait_until_stuck(usages);
        let killed = stuck.process.filter(|_| stuck.kind != Kind::Deadline);
        self.record(EventKind::Stuck(stuck));
        killed.into_iter().for_each(|process| _ = self.record(EventKind::ProcessKilled { process }));
        self
    }

    fn tick(&mut self, usages: &[(ProcessId, Usage)]) {
        let at = self.history.now + TICK;
        for &(process, Usage { cores, queued, bytes_per_second }) in usages {
            let last = self.history.processes[&process].recent.back().map(|(_, sample)| *sample);
            let sample = Sample {
                process,
                cpu_us: last.map_or(0, |last| last.cpu_us) + (cores * TICK as f64) as Micros,
                queued_us: Some(last.and_then(|last| last.queued_us).unwrap_or(0) + (queued * TICK as f64) as Micros),
                runnable: false,
                stopped: false,
                rss_bytes: last.map_or(20 * MIB, |last| last.rss_bytes) + bytes_per_second * TICK / SECOND,
                threads: 1,
                descriptors: None,
                sockets: None,
            };
            self.history.apply(Event { at, what: EventKind::Sample(sample) });
        }
        self.history.now = at;
    }

    pub fn findings(&self) -> Vec<Finding> {
        crate::findings(&self.history)
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.findings().iter().map(|finding| finding.kind).collect()
    }

    /// Ends the run.
    pub fn judge(&mut self) -> RunResult {
        crate::judge(&self.record(EventKind::RunEnded).history)
    }
}
