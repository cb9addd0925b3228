//! Turns the entries of a log into the events of a run.

mod ending;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    ops::RangeInclusive,
    time::SystemTime,
};

use model::{
    Method, Micros, Role, micros,
    timeline::{
        CallEnd, CallError, CallId, CallStart, Cause, CliEvent, Direction, EventKind, OperationFault, PROGRAM,
        ProcessId, Shape, Size, UnfinishedCall,
    },
};
use recorder::Recorder;
use serde_json::Value;

use super::{Entry, Operations, Phase, Service, declared_urn, errors, extremes::Extremes, secrets_in};
use crate::rpc::json::WireMessage;

pub struct Transcriber {
    recorder: Recorder,
    /// The time from which events are counted.
    origin: Option<SystemTime>,
    /// When the entries being added were written, if we saw that happen.
    window: Option<RangeInclusive<Micros>>,
    now: Micros,
    processes: HashMap<String, ProcessId>,
    operations: Operations,
    ongoing: Ongoing,
    hasher: RandomState,
    /// The log has no call IDs, so an end belongs to the oldest start with the same request.
    open: HashMap<u64, VecDeque<Open>>,
    /// Starts without a time, which get that of the next entry.
    undated: Vec<CallStart>,
    next_call: CallId,
    extremes: Extremes,
    has_starts: bool,
    has_undated_starts: bool,
    /// Whatever is left unfinished has been reported already.
    pub is_explained: bool,
}

struct Open {
    start: CallStart,
    /// The operation was cancelled while it was in flight.
    cancelled: bool,
}

/// What is gathered for the end of the current operation.
#[derive(Default)]
struct Ongoing {
    began: Micros,
    /// The time of its latest work. The next operation shows only later.
    latest: Micros,
    is_running: bool,
    has_run: bool,
    failed: bool,
    program_failure: Option<OperationFault>,
    interrupted: Vec<UnfinishedCall>,
    lost: BTreeSet<ProcessId>,
}

impl Transcriber {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            origin: None,
            window: None,
            now: 0,
            processes: HashMap::new(),
            operations: Operations::default(),
            ongoing: Ongoing::default(),
            hasher: RandomState::new(),
            open: HashMap::new(),
            undated: Vec::new(),
            next_call: 0,
            extremes: Extremes::default(),
            has_starts: false,
            has_undated_starts: false,
            is_explained: false,
        }
    }

    /// For a log that is being written: the next entries appeared since the last call of this.
    pub fn advance(&mut self) {
        let now = self.recorder.now();
        // Anew each time, since our clock stands still while we are stopped.
        self.origin = Some(SystemTime::now() - std::time::Duration::from_micros(now));
        self.window = Some(self.window.as_ref().map_or(0, |window| *window.end())..=now);
        self.now = now;
        self.date_starts();
    }

    /// The log tells no instance of a provider from another, so all of one name are one process.
    pub fn process(&mut self, name: &str, role: Role) -> ProcessId {
        *self.processes.entry(name.into()).or_insert_with(|| {
            let process = self.recorder.new_process_id();
            self.recorder
                .record_at(self.now, EventKind::ProcessStarted { process, name: name.into(), role, pid: None });
            self.recorder.record_at(self.now, EventKind::ProcessReady { process });
            process
        })
    }

    /// Whether the log shows calls in flight, as it does since Pulumi 3.207.
    pub fn has_starts(&self) -> bool {
        self.has_starts
    }

    pub fn is_empty(&self) -> bool {
        self.next_call == 0 && !self.ongoing.is_running
    }

    /// Whether a call is in flight or the program runs. Between operations, the CLI may be waiting for its user.
    pub fn is_working(&self) -> bool {
        !self.open.is_empty() || self.ongoing.is_running
    }

    /// Whether the CLI is giving up on calls in flight.
    pub fn is_cancelling(&self) -> bool {
        !self.ongoing.interrupted.is_empty() || self.open.values().flatten().any(|open| open.cancelled)
    }

    /// Tells whether the entry was any work.
    pub fn add(&mut self, entry: &Entry) -> bool {
        let phase = entry.phase();
        if entry.service() == Service::Foreign || phase == Phase::Streamed {
            return false;
        }
        secrets_in(entry).iter().for_each(|secret| self.recorder.add_secret(secret));
        self.has_starts |= phase != Phase::Whole;
        let key = self.hasher.hash_one((&entry.path, entry.about("name"), entry.request.map(|raw| raw.get())));
        let open = if phase == Phase::Started { None } else { self.take_open(key) };
        let is_run = entry.service() == Service::Language && entry.method() == Method::Run;
        let is_new = open.is_none() && !(is_run && phase == Phase::Completed);
        let request = if is_new { entry.request_tree() } else { Value::Null };
        if let Some(ended) = is_new.then(|| self.operations.add(entry, &request)).flatten() {
            self.now = self.ongoing.latest.max(self.ongoing.began);
            self.end_operation(ended, false);
            // Without times, only this keeps the operations apart.
            self.now += Micros::from(self.origin.is_none());
            self.ongoing.began = self.time_of(entry).unwrap_or(self.now);
        }
        if let Some(at) = self.time_of(entry) {
            self.now = at;
            self.date_starts();
        }
        if is_run || entry.service() != Service::Language {
            self.ongoing.latest = self.now;
        }
        if is_run {
            self.add_run(entry);
            return true;
        }
        let open = open.unwrap_or_else(|| self.start(entry, &request));
        if phase == Phase::Started {
            self.open.entry(key).or_default().push_back(open);
        } else {
            self.date_starts();
            self.end(entry, open);
        }
        true
    }

    fn record(&self, what: EventKind) {
        self.recorder.record_at(self.now, what);
    }

    fn record_fault(&self, fault: OperationFault) {
        self.record(EventKind::Cli(CliEvent::Operation { fault }));
    }

    fn time_of(&mut self, entry: &Entry) -> Option<Micros> {
        let logged = entry.time().map(|time| {
            let earliest = time.checked_sub(entry.duration().unwrap_or_default()).unwrap_or(time);
            micros(time.duration_since(*self.origin.get_or_insert(earliest)).unwrap_or_default())
        });
        match &self.window {
            Some(window) => Some(logged.filter(|at| window.contains(at)).unwrap_or(*window.end())),
            None => logged,
        }
    }

    fn date_starts(&mut self) {
        std::mem::take(&mut self.undated).into_iter().for_each(|start| self.record(EventKind::CallStarted(start)));
    }

    fn take_open(&mut self, key: u64) -> Option<Open> {
        let queue = self.open.get_mut(&key)?;
        let open = queue.pop_front();
        if queue.is_empty() {
            self.open.remove(&key);
        }
        open
    }

    /// Run lasts as long as the program, so it is no call that anybody waits for.
    fn add_run(&mut self, entry: &Entry) {
        if let Some(parallelism) = super::origin::of_run(&self.recorder, &entry.request_tree()) {
            self.record(EventKind::Timing(parallelism));
        }
        self.process(PROGRAM, Role::Program);
        self.ongoing.is_running = entry.phase() == Phase::Started;
        self.ongoing.has_run = !self.ongoing.is_running;
        let response = entry.response_tree();
        let failure = response["error"].as_str().filter(|error| !error.is_empty());
        let error = failure.or(entry.error().map(|(_, message)| message)).map(String::from);
        let has_failed = error.is_some() || response["bail"] == true;
        self.ongoing.program_failure = has_failed.then_some(OperationFault::ProgramFailed { error });
    }

    fn start(&mut self, entry: &Entry, request: &Value) -> Open {
        let (service, name) = (entry.service(), entry.method());
        let process = match service {
            Service::Provider => {
                let provider = self.operations.provider(entry, request);
                self.process(&provider, Role::Provider)
            }
            Service::Monitor | Service::Language => self.process(PROGRAM, Role::Program),
            _ if entry.about("mode") == Some("server") => self.process(PROGRAM, Role::Program),
            _ => self.process(entry.about("name").unwrap_or(entry.service_name()), Role::Provider),
        };
        let is_bare = service == Service::Provider
            || service == Service::Monitor && !matches!(name, Method::Invoke | Method::Call);
        let method = if is_bare { name } else { Method::named(&format!("{}/{name}", entry.service_name())) };
        let is_served = service == Service::Monitor || entry.about("mode") == Some("server");
        let direction = if is_served { Direction::From } else { Direction::To };
        let subject =
            request["urn"].as_str().or(request["tok"].as_str()).map(str::to_owned).or_else(|| declared_urn(request));
        let urn = subject.map(|subject| self.recorder.mask(&subject).into());
        let origin = super::origin::of_request(&self.recorder, method, request);
        let mut start =
            CallStart { call: self.next_call, process, direction, method, urn, request: Size::default(), origin };
        self.next_call += 1;
        start.request = self.measure(entry, &start, false, request);

        if service == Service::Provider && name == Method::Cancel {
            let owed = self.open.values_mut().flatten().filter(|open| open.start.process == process);
            owed.filter(|open| open.start.method != Method::Cancel).for_each(|open| open.cancelled = true);
        }
        self.ongoing.is_running &= name != Method::SignalAndWaitForShutdown;
        if entry.phase() == Phase::Started && self.window.is_none() && entry.time().is_none() {
            self.has_undated_starts = true;
            self.undated.push(start.clone());
        } else {
            let took = micros(entry.duration().unwrap_or_default());
            self.recorder.record_at(self.now.saturating_sub(took), EventKind::CallStarted(start.clone()));
        }
        Open { start, cancelled: false }
    }

    fn measure(&mut self, entry: &Entry, call: &CallStart, is_response: bool, message: &Value) -> Size {
        let WireMessage { bytes, bags } = WireMessage::of(&entry.path, is_response, message);
        let size = self.recorder.size_of_bags(call.method, is_response, bytes, &bags);
        if bags.iter().any(|bag| !bag.is_empty()) {
            let part = if is_response { "response" } else { "request" };
            self.extremes.add_message(call, part, &size, || Shape::of_bags(&bags));
        }
        size
    }

    /// How long a call has been in flight, if the log has times.
    fn age(&self, call: CallId) -> Option<Micros> {
        let started = self.recorder.with_history(|history| history.open.get(&call).map(|(at, _)| *at));
        self.origin.and(started).map(|started| self.now.saturating_sub(started))
    }

    fn end(&mut self, entry: &Entry, Open { start, cancelled }: Open) {
        let (response, waited) = (entry.response_tree(), self.age(start.call));
        let size = self.measure(entry, &start, true, &response);
        if start.direction == Direction::To {
            self.extremes.add_call(&start, waited.unwrap_or(0));
        }
        let error = entry.error().map(|(code, message)| {
            let cause = errors::cause(entry, code, message, cancelled);
            Box::new(CallError { code: code.into(), message: message.into(), cause })
        });
        match error.as_ref().map(|error| error.cause) {
            None => self.add_response(entry, &start, &response),
            Some(Cause::Tolerated) => {}
            Some(Cause::Abandoned) => {
                self.ongoing.interrupted.push(UnfinishedCall { start: start.clone(), waited, interrupted: true })
            }
            Some(cause) => {
                self.ongoing.lost.extend((cause == Cause::Lost).then_some(start.process));
                self.ongoing.failed |= !matches!(entry.method(), Method::Invoke | Method::Call);
                self.operations.current.unsettled.swap_remove(start.urn.as_deref().unwrap_or_default());
            }
        }
        self.record(EventKind::CallEnded(CallEnd { call: start.call, response: size, error }));
    }

    fn add_response(&mut self, entry: &Entry, start: &CallStart, response: &Value) {
        let operation = &mut self.operations.current;
        match (entry.service(), entry.method()) {
            (Service::Monitor, Method::RegisterResource) => {
                operation.unsettled.swap_remove(response["urn"].as_str().unwrap_or_default());
            }
            (Service::Language, Method::GetRequiredPlugins | Method::GetRequiredPackages) => {
                self.operations.add_requirements(response)
            }
            (Service::Provider, change @ (Method::Create | Method::Read | Method::Update | Method::Delete)) => {
                *operation.changes.entry(change.name().to_lowercase()).or_default() += 1;
            }
            (Service::Provider, Method::GetPluginInfo) => {
                let version = response["version"].as_str().map(|version| ("version".into(), version.into()));
                self.record(EventKind::Facts { process: start.process, facts: version.into_iter().collect() });
            }
            (Service::Provider, Method::Check | Method::CheckConfig | Method::CheckConfig2) => {
                let text = |failure: &Value, key: &str| failure[key].as_str().unwrap_or_default().to_owned();
                let failures = response["failures"].as_array().into_iter().flatten();
                let failures =
                    Vec::from_iter(failures.map(|failure| (text(failure, "property"), text(failure, "reason"))));
                if !failures.is_empty() {
                    self.ongoing.failed = true;
                    self.record_fault(OperationFault::InputsRejected { call: start.clone(), failures });
                }
            }
            _ => {}
        }
    }
}
