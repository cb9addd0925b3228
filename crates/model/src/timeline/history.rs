//! The events so far, folded into what checks and results need. Its size does not grow with the number of calls.

use std::collections::{BTreeMap, VecDeque};

use super::{failures::Failures, *};
use crate::{Finding, Method, Micros, Role, micros};

/// Of notes, and of a process's logged errors, orphans and evidence, how many of each are kept.
const KEPT: usize = 200;

#[derive(Debug, Default)]
pub struct History {
    pub info: RunInfo,
    /// The time of the latest event.
    pub now: Micros,
    pub steps: Vec<StepRecord>,
    pub processes: BTreeMap<ProcessId, ProcessRecord>,
    /// Calls in flight, oldest first, with their start times.
    pub open: BTreeMap<CallId, (Micros, CallStart)>,
    pub methods: BTreeMap<Method, MethodStats>,
    pub(super) failures: Failures,
    pub last_completed: Option<CompletedCall>,
    /// When anything last moved the run forward.
    pub progress: Micros,
    pub timing: Timing,
    pub loads: Vec<LoadRecord>,
    pub engine: Facts<EngineEvent>,
    pub workload: Facts<WorkloadEvent>,
    /// Each once.
    pub stand_ins: indexmap::IndexSet<StandIn>,
    /// Up to `judged_until`.
    pub rule_breaks: RuleBreaks,
    pub halts: Vec<Halt>,
    pub inspection: Option<Inspection>,
    pub cli: CliRecord,
    pub fuzz: Option<FuzzSummary>,
    /// When the clock stood still, and for how long.
    pub pauses: Vec<(Micros, Micros)>,
    /// The bytes that the processes could hold in all, if that has changed since the run began.
    pub memory_possible: Option<u64>,
    pub faults: Vec<Finding>,
    pub notes: Vec<String>,
    /// Those that came when there was no room for more.
    pub notes_dropped: u64,
    pub inconclusive: Option<String>,
    pub interrupted: bool,
    pub cleanup_started: Option<Micros>,
    /// The first halt, interrupt or clean-up. What goes wrong afterwards is our own doing, or a consequence.
    pub judged_until: Option<Micros>,
    pub left_behind: Vec<(String, Option<String>)>,
    pub ended: bool,
}

#[derive(Debug)]
pub struct StepRecord {
    pub name: String,
    pub started: Micros,
    pub ended: Option<Micros>,
    pub resources: u64,
    pub changes: BTreeMap<String, u64>,
    pub failed: bool,
}

#[derive(Debug)]
pub struct ProcessRecord {
    pub name: String,
    pub role: Role,
    pub started: Micros,
    pub ready: Option<Micros>,
    /// By the last sample before it was ready.
    pub startup_cpu_us: Option<Micros>,
    /// When a provider last responded to a call that sets it up, before it got any other.
    pub configured: Option<Micros>,
    has_had_work: bool,
    pub finished: Option<Micros>,
    pub killed: Option<Micros>,
    detached: bool,
    /// It was sent Cancel, or its engine went away.
    pub cancelled: bool,
    pub exit: Option<(Micros, ProcessExit)>,
    /// How many calls it has not responded to yet.
    owed: usize,
    /// When it last responded to a call or made one, or got one after being idle.
    pub progress: Micros,
    pub last_response: Option<(Micros, CallStart)>,
    /// The samples of the last `limits.spin`, and one before them.
    pub recent: VecDeque<(Micros, Sample)>,
    /// The clock has stood still since its last sample.
    was_paused: bool,
    /// For how long it was seen to be busy while it waited for us, and the cores that it got.
    pub busy_wait: Option<(Micros, f64)>,
    /// The highest value of each measure.
    pub peak: Option<Sample>,
    pub logged_errors: Vec<String>,
    /// The resource that the last of them was about.
    pub last_error_urn: Option<String>,
    pub orphans: Vec<(i32, String)>,
    pub evidence: Vec<Evidence>,
    pub stacks: Vec<StackReading>,
    pub executables: Vec<ExecutableUsage>,
    pub profiles: Vec<ProfileRecord>,
    pub facts: BTreeMap<String, String>,
    pub program: ProgramRecord,
}

impl ProcessRecord {
    fn new(name: String, role: Role, at: Micros) -> Self {
        Self {
            name,
            role,
            started: at,
            ready: None,
            startup_cpu_us: None,
            configured: None,
            has_had_work: false,
            finished: None,
            killed: None,
            detached: false,
            cancelled: false,
            exit: None,
            progress: at,
            owed: 0,
            last_response: None,
            recent: VecDeque::new(),
            was_paused: false,
            busy_wait: None,
            peak: None,
            logged_errors: Vec::new(),
            last_error_urn: None,
            orphans: Vec::new(),
            evidence: Vec::new(),
            stacks: Vec::new(),
            executables: Vec::new(),
            profiles: Vec::new(),
            facts: BTreeMap::new(),
            program: ProgramRecord::default(),
        }
    }

    /// Running, still part of the run, and not being killed by us.
    pub fn is_live(&self) -> bool {
        self.exit.is_none() && self.killed.is_none() && !self.detached
    }

    /// It took Cancel, or the loss of its engine, as a reason to exit.
    pub fn exited_cleanly(&self) -> bool {
        self.cancelled && self.exit.as_ref().is_some_and(|(_, exit)| exit.code == Some(0))
    }

    /// A provider that died before it was told to stop, or of a fault on its way out.
    pub fn has_crashed(&self) -> bool {
        let (Role::Provider, Some((at, exit))) = (self.role, &self.exit) else { return false };
        let is_fault = matches!(exit.signal.as_deref(), Some("SIGSEGV" | "SIGABRT" | "SIGBUS" | "SIGILL" | "SIGFPE"));
        let was_asked = self.finished.is_some_and(|finished| finished <= *at) || self.exited_cleanly();
        self.killed.is_none_or(|killed| killed > *at) && (is_fault || !was_asked)
    }

    /// Whether it may have left more descendants than are listed.
    pub fn has_more_orphans(&self) -> bool {
        self.orphans.len() == KEPT
    }

    /// A provider until its first call about a resource or function, and any other process until its own first call.
    pub fn is_starting_up(&self) -> bool {
        if self.role == Role::Provider { !self.has_had_work } else { self.ready.is_none() }
    }

    pub fn cpu_us(&self) -> Option<Micros> {
        self.exit.as_ref().and_then(|(_, exit)| exit.cpu_us).max(self.peak.map(|peak| peak.cpu_us))
    }

    pub fn peak_rss_bytes(&self) -> Option<u64> {
        self.exit.as_ref().and_then(|(_, exit)| exit.peak_rss_bytes).max(self.peak.map(|peak| peak.rss_bytes))
    }

    fn add_sample(&mut self, at: Micros, sample: Sample, window: Micros) {
        if let (true, Some(&(_, last))) = (std::mem::take(&mut self.was_paused), self.recent.back()) {
            // It may have run while the clock stood still, and would then seem to have been busy.
            let queued = sample.queued_us.unwrap_or(0).saturating_sub(last.queued_us.unwrap_or(0));
            for (_, earlier) in &mut self.recent {
                earlier.cpu_us += sample.cpu_us.saturating_sub(last.cpu_us);
                earlier.queued_us = earlier.queued_us.map(|before| before + queued);
            }
        }
        self.recent.push_back((at, sample));
        while self.recent.get(1).is_some_and(|(second, _)| second.saturating_add(window) <= at) {
            self.recent.pop_front();
        }
        let peak = self.peak.unwrap_or(sample);
        self.peak = Some(Sample {
            cpu_us: peak.cpu_us.max(sample.cpu_us),
            rss_bytes: peak.rss_bytes.max(sample.rss_bytes),
            threads: peak.threads.max(sample.threads),
            descriptors: peak.descriptors.max(sample.descriptors),
            sockets: peak.sockets.max(sample.sockets),
            ..sample
        });
    }
}

impl History {
    pub fn name_of(&self, process: ProcessId) -> &str {
        self.processes.get(&process).map_or("an unknown process", |record| &record.name)
    }

    /// The step that was running at some time.
    pub fn step_at(&self, at: Micros) -> Option<&StepRecord> {
        self.steps.iter().rfind(|step| step.started <= at)
    }

    /// Whether a process was launched only to delete what a failed or interrupted run has made.
    pub fn is_for_cleanup(&self, process: ProcessId) -> bool {
        self.processes.get(&process).zip(self.cleanup_started).is_some_and(|(record, at)| record.started >= at)
    }

    /// Live processes that have not come to serve or to call.
    pub fn still_starting(&self) -> impl Iterator<Item = ProcessId> {
        self.processes.iter().filter(|(_, record)| record.is_live() && record.ready.is_none()).map(|(id, _)| *id)
    }

    /// Whether a provider of the last step has crashed. A step that needed nothing more of it would not notice.
    pub fn has_lost_a_provider(&self) -> bool {
        let began = self.steps.last().map_or(0, |step| step.started);
        self.processes.values().any(|process| process.started >= began && process.has_crashed())
    }

    pub fn apply(&mut self, Event { at, what }: Event) {
        self.now = self.now.max(at);
        self.timing.apply(at, &what, self.steps.last().map(|step| (self.steps.len() - 1, step.started)));
        if matches!(what, EventKind::Stuck(_) | EventKind::Interrupted | EventKind::CleanupStarted) {
            self.judged_until.get_or_insert(at);
        }
        match what {
            EventKind::RunStarted(info) => self.info = *info,
            EventKind::StepStarted { name } => {
                self.steps.push(StepRecord {
                    name,
                    started: at,
                    ended: None,
                    resources: 0,
                    changes: BTreeMap::new(),
                    failed: false,
                });
                self.progress = at;
            }
            EventKind::StepEnded { resources, changes, failed } => {
                if let Some(step) = self.steps.last_mut() {
                    (step.ended, step.resources, step.changes, step.failed) = (Some(at), resources, changes, failed);
                }
                self.progress = at;
            }
            EventKind::ProcessStarted { process, name, role, .. } => {
                self.processes.insert(process, ProcessRecord::new(name, role, at));
                self.progress = at;
            }
            EventKind::ProcessReady { process } => self.note_progress(process, at),
            EventKind::ProcessFinished { process } => self.update(process, |p| _ = p.finished.get_or_insert(at)),
            EventKind::ProcessKilled { process } => self.update(process, |p| _ = p.killed.get_or_insert(at)),
            EventKind::ProcessDetached { process } => self.update(process, |p| p.detached = true),
            EventKind::ProcessExited(exit) => {
                self.update(exit.process, |record| record.exit = Some((at, exit)));
                self.progress = at;
            }
            EventKind::Orphan { process, pid, command } => {
                self.update(process, |p| keep(&mut p.orphans, (pid, command)))
            }
            EventKind::Sample(sample) => {
                let window = micros(self.info.limits.spin);
                self.update(sample.process, |record| record.add_sample(at, sample, window));
            }
            EventKind::Executables { process, usage } => self.update(process, |record| record.executables = usage),
            EventKind::Profile(profile) => self.update(profile.process, |record| record.profiles.push(*profile)),
            EventKind::Timing(_) => {}
            EventKind::CallStarted(start) => self.start_call(at, start),
            EventKind::CallEnded(end) => _ = self.end_call(at, end),
            EventKind::Calls(interval) => self.add_interval(at, *interval),
            EventKind::Log { process, error: true, message, urn, .. } => {
                self.update(process, |record| {
                    keep(&mut record.logged_errors, message);
                    record.last_error_urn = urn;
                });
            }
            EventKind::Log { .. } => {}
            EventKind::Load(event) => self.add_load_event(at, event),
            EventKind::Engine(fact) => self.engine.add(fact, self.judged_until.is_none()),
            EventKind::StandIn(fact) => _ = self.stand_ins.insert(fact),
            EventKind::Workload(fact) => self.workload.add(fact, self.judged_until.is_none()),
            EventKind::RuleBroken(broken) if self.judged_until.is_none() => self.rule_breaks.add(*broken),
            EventKind::RuleBroken(_) => {}
            EventKind::Stacks(reading) => self.update(reading.process, |record| keep(&mut record.stacks, *reading)),
            EventKind::Inspection(inspection) => self.inspection = Some(*inspection),
            EventKind::Program(event) => self.add_program_event(at, event),
            EventKind::Facts { process, facts } => self.update(process, |record| record.facts.extend(facts)),
            EventKind::Stuck(stuck) => {
                self.halts.push(Halt::new(self, at, stuck));
                self.progress = at;
            }
            EventKind::Cli(event) => self.add_cli_event(at, event),
            EventKind::Fuzz(summary) => self.fuzz = Some(*summary),
            EventKind::Paused { span } => {
                self.pauses.push((at, span));
                self.processes.values_mut().for_each(|record| record.was_paused = true);
            }
            EventKind::Memory { held, available } => self.memory_possible = Some(held.saturating_add(available)),
            EventKind::BusyWait { process, since, cores } => {
                self.update(process, |record| record.busy_wait = Some((at.saturating_sub(since), cores)))
            }
            EventKind::Evidence(mut evidence) => {
                evidence.request = evidence.request.or_else(|| self.request_in_first_release(&evidence));
                self.update(evidence.process, |record| {
                    record.program.infer_ending(&evidence);
                    keep(&mut record.evidence, evidence);
                })
            }
            EventKind::Fault(finding) if self.judged_until.is_none() => self.faults.push(*finding),
            EventKind::Fault(_) => {}
            EventKind::Note { text } if self.notes.contains(&text) => {}
            EventKind::Note { .. } if self.notes.len() == KEPT => self.notes_dropped += 1,
            EventKind::Note { text } => self.notes.push(text),
            EventKind::Inconclusive { reason } => _ = self.inconclusive.get_or_insert(reason),
            EventKind::Interrupted => self.interrupted = true,
            EventKind::CleanupStarted => (self.cleanup_started, self.progress) = (Some(at), at),
            EventKind::LeftBehind { urn, id } => self.left_behind.push((urn, id)),
            EventKind::RunEnded => self.ended = true,
        }
    }

    /// Whether the log is from the first release, which recorded some things only as text.
    pub fn is_from_first_release(&self) -> bool {
        self.info.format == 1 && self.info.release.is_none()
    }

    /// That release named a saved request only in its title, and saved it just before the call ended.
    fn request_in_first_release(&self, evidence: &Evidence) -> Option<CallId> {
        let method = evidence.title.strip_suffix(" request").filter(|_| self.is_from_first_release())?;
        let mut calls = self.open.values().map(|(_, call)| call);
        calls.find(|call| call.process == evidence.process && call.method.name() == method).map(|call| call.call)
    }

    fn update(&mut self, process: ProcessId, change: impl FnOnce(&mut ProcessRecord)) {
        if let Some(record) = self.processes.get_mut(&process) {
            change(record);
        }
    }

    fn note_progress(&mut self, process: ProcessId, at: Micros) {
        self.progress = at;
        self.update(process, |record| {
            if record.ready.is_none() {
                (record.ready, record.startup_cpu_us) = (Some(at), record.cpu_us());
            }
            record.progress = at;
            if record.role == Role::Program {
                record.finished = None;
            }
        });
    }

    pub fn start_call(&mut self, at: Micros, start: CallStart) {
        if !self.is_under_load() {
            self.timing.start_call(at, &start);
        }
        if start.direction == Direction::From {
            self.note_progress(start.process, at);
        } else {
            self.update(start.process, |record| {
                record.cancelled |= start.method == Method::Cancel;
                record.has_had_work |= !start.method.is_startup() && start.method != Method::Cancel;
                // Time in which it had nothing to do does not count against its next piece of work.
                if record.owed == 0 {
                    record.progress = at;
                }
                record.owed += 1;
            });
        }
        if self.open.is_empty() && self.is_under_load() {
            // The pause before it was the load's own.
            self.progress = at;
        }
        self.open.insert(start.call, (at, start));
    }

    pub fn end_call(&mut self, at: Micros, end: CallEnd) -> Option<&CompletedCall> {
        let (started, start) = self.open.remove(&end.call)?;
        let call = CompletedCall { started, ended: at, start, end };
        self.note_progress(call.start.process, at);
        self.methods.entry(call.start.method).or_default().add(&call);
        self.timing.end_call(&call, self.is_under_load());
        self.note_failure(&call);
        self.update(call.start.process, |record| {
            record.owed = record.owed.saturating_sub(usize::from(call.start.direction == Direction::To));
            if call.start.method.is_startup() && !record.has_had_work {
                record.configured = Some(at);
            }
            if call.end.error.is_none() {
                record.last_response = Some((at, call.start.clone()));
            }
        });
        Some(self.last_completed.insert(call))
    }

    fn add_interval(&mut self, at: Micros, interval: Interval) {
        for (method, stats) in interval.methods {
            self.methods.entry(method).or_default().merge(&stats);
        }
        for call in interval.notable {
            self.note_progress(call.start.process, at);
            self.note_failure(&call);
            self.last_completed = Some(call);
        }
        self.open = interval.open.into_iter().map(|(started, start)| (start.call, (started, start))).collect();
    }
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    if list.len() < KEPT {
        list.push(item);
    }
}
