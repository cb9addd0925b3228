//! Follows what each operation of a step waited for, so that the chain that ends last is its critical path.
//!
//! An operation is a request to the resource monitor, with the provider calls that it causes. A provider call that no
//! request caused, as for a scenario's resources or a Delete, is an operation by itself.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    super::{CallId, CallStart, CompletedCall, Direction, ProcessId},
    path::{Link, Path, PathEntry, Split},
};
use crate::{Method, Micros, Role};

/// At least this many finished resources are remembered, and at most twice as many.
const REMEMBERED: usize = 8_192;
/// A program that sends a request this soon after a dependency has finished was waiting for that.
const REACTION: Micros = 250_000;

/// A time, and how much of the run until then a provider was starting.
#[derive(Clone, Copy, Debug, Default)]
struct Instant {
    at: Micros,
    startup: Micros,
}

/// How the step got to some instant.
#[derive(Clone, Debug, Default)]
struct Point {
    instant: Instant,
    path: Path,
    /// Since the end of `path`.
    rest: Split,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Provider,
    Program,
    Startup,
    Queue,
}

#[derive(Debug)]
struct TimedOperation {
    start: Point,
    link: Link,
}

/// The provider calls about a resource or function for which requests are open.
#[derive(Debug, Default)]
struct Served {
    requests: usize,
    time: Micros,
    slowest: Option<(Micros, Method)>,
    /// The end of the calls that a provider made in its Construct or Call.
    nested: Option<Point>,
}

#[derive(Debug)]
struct Participant {
    role: Role,
    is_starting: bool,
    /// Its latest request, or the latest response to it.
    latest: Option<Point>,
    /// The response to its latest call of a function, until it calls another.
    invoked: Option<Point>,
}

#[derive(Debug, Default)]
pub(super) struct Walk {
    now: Instant,
    /// Providers that have not printed their port, and calls that set one up.
    starting: usize,
    workers: u64,
    work: (Micros, Micros),
    processes: BTreeMap<ProcessId, Participant>,
    operations: HashMap<CallId, TimedOperation>,
    served: HashMap<Arc<str>, Served>,
    /// Two generations, the newer first.
    finished: [HashMap<Arc<str>, Point>; 2],
    /// The point after which the engine could start something by itself.
    engine: Point,
    /// The end of the operation or program that ended last.
    last: Point,
    held: Option<(Micros, Arc<str>)>,
}

impl Point {
    fn until(&self, instant: Instant, activity: Activity) -> Self {
        let (mut rest, time) = (self.rest, instant.at.saturating_sub(self.instant.at));
        // A program goes on with its own work while a provider starts.
        let overlap = if activity == Activity::Program { 0 } else { instant.startup - self.instant.startup };
        let startup = overlap.min(time);
        rest.startup += startup;
        *match activity {
            Activity::Provider => &mut rest.provider,
            Activity::Program => &mut rest.program,
            Activity::Startup => &mut rest.startup,
            Activity::Queue => &mut rest.queue,
        } += time - startup;
        Self { instant, path: self.path.clone(), rest }
    }
}

impl Walk {
    /// A log's events may be a little out of order, so time only moves forwards.
    fn advance(&mut self, at: Micros) -> Instant {
        let passed = at.saturating_sub(self.now.at);
        self.now.at += passed;
        self.now.startup += if self.starting > 0 { passed } else { 0 };
        self.work.0 += passed * self.workers;
        self.work.1 += if self.workers > 0 { passed } else { 0 };
        self.now
    }

    fn point_of(&self, urn: &str) -> Option<(&Arc<str>, &Point)> {
        self.finished.iter().find_map(|generation| generation.get_key_value(urn))
    }

    pub fn finished_last<'a>(&self, urns: impl Iterator<Item = &'a str>) -> Option<Arc<str>> {
        let known = urns.filter_map(|urn| self.point_of(urn));
        known.max_by_key(|(_, point)| point.instant.at).map(|(urn, _)| urn.clone())
    }

    pub fn launch(&mut self, at: Micros, process: ProcessId, role: Role) {
        self.advance(at);
        let is_starting = role == Role::Provider;
        self.starting += usize::from(is_starting);
        self.processes.insert(process, Participant { role, is_starting, latest: None, invoked: None });
    }

    pub fn ready(&mut self, at: Micros, process: ProcessId) {
        self.advance(at);
        let was_starting = self.processes.get_mut(&process).is_some_and(|one| std::mem::take(&mut one.is_starting));
        self.starting -= usize::from(was_starting);
    }

    pub fn exit(&mut self, at: Micros, process: ProcessId) {
        self.ready(at, process);
        self.end_program(process);
        self.processes.remove(&process);
    }

    pub fn hold(&mut self, at: Micros, site: Arc<str>) {
        self.held = Some((at, site));
    }

    fn end_program(&mut self, process: ProcessId) {
        let program = self.processes.get_mut(&process).filter(|one| one.role == Role::Program);
        if let Some(latest) = program.and_then(|program| program.latest.take()) {
            self.last = latest.until(self.now, Activity::Program);
            self.engine = self.last.clone();
        }
    }

    pub fn start_call(&mut self, at: Micros, call: &CallStart) {
        let now = self.advance(at);
        if call.direction == Direction::From {
            return self.start_request(call);
        }
        self.starting += usize::from(call.method.is_startup());
        self.workers += u64::from(call.method.takes_a_worker());
        let Some(subject) = call.urn.as_ref().filter(|_| !call.method.is_startup()) else { return };
        let is_requested = self.served.contains_key(subject);
        if is_requested && !call.method.waits_for_other_calls() {
            return;
        }
        // Create follows the resource's own Check, however long ago that was. A Delete waits for everything else.
        let is_continued = subject.starts_with("urn:") && call.method != Method::Delete;
        let own = self.point_of(subject).map(|(_, point)| point).filter(|_| is_continued);
        let asked = || self.processes.values().filter_map(|one| one.latest.as_ref()).max_by_key(|one| one.instant.at);
        let start =
            own.or_else(|| asked().filter(|_| is_requested)).unwrap_or(&self.engine).until(now, Activity::Queue);
        if let Some(provider) = self.processes.get_mut(&call.process).filter(|_| call.method.waits_for_other_calls()) {
            provider.latest = Some(start.clone());
        }
        if !is_requested {
            self.operations.insert(call.call, TimedOperation { start, link: Link::Sequence });
        }
    }

    fn start_request(&mut self, call: &CallStart) {
        if call.method == Method::SignalAndWaitForShutdown {
            return self.end_program(call.process);
        }
        // In a loop of awaited functions, each follows the one before it, whatever else has happened meanwhile.
        let caller = self.processes.get_mut(&call.process).filter(|_| call.method == Method::MonitorInvoke);
        let invoked =
            caller.and_then(|one| one.invoked.take()).filter(|point| self.now.at - point.instant.at <= REACTION);
        let Some(Participant { role, latest, .. }) = self.processes.get(&call.process) else { return };
        let activity = if *role == Role::Program { Activity::Program } else { Activity::Provider };
        let dependency = call.origin.as_ref().and_then(|origin| self.point_of(origin.after.as_ref()?));
        let dependency = dependency.map(|(_, point)| point).filter(|point| self.now.at - point.instant.at <= REACTION);
        let link = if dependency.is_some() { Link::Dependency } else { Link::Sequence };
        let start = match dependency.or(invoked.as_ref()).or(latest.as_ref()) {
            Some(point) => point.until(self.now, activity),
            None => self.engine.until(self.now, Activity::Startup),
        };
        self.processes.entry(call.process).and_modify(|one| one.latest = Some(start.clone()));
        if let Some(subject) = call.urn.as_ref().filter(|_| !call.method.is_setup_or_shutdown()) {
            self.served.entry(subject.clone()).or_default().requests += 1;
            self.operations.insert(call.call, TimedOperation { start, link });
        }
    }

    /// `allowed` is the number of the engine's workers.
    pub fn end_call(&mut self, completed: &CompletedCall, allowed: Option<u64>) {
        let (now, call) = (self.advance(completed.ended), &completed.start);
        let is_to_provider = call.direction == Direction::To;
        let had_no_free_worker = call.method.takes_a_worker() && allowed.is_some_and(|all| self.workers >= all);
        if is_to_provider {
            self.starting = self.starting.saturating_sub(usize::from(call.method.is_startup()));
            self.workers = self.workers.saturating_sub(u64::from(call.method.takes_a_worker()));
        }
        let Some(subject) = &call.urn else { return };
        let nested = || self.processes.get(&call.process).and_then(|provider| provider.latest.clone());
        let nested = call.method.waits_for_other_calls().then(nested).flatten();
        let Some(operation) = self.operations.remove(&call.call) else {
            if let Some(served) = self.served.get_mut(subject).filter(|_| is_to_provider && !call.method.is_startup()) {
                let time = completed.ended.saturating_sub(completed.started);
                served.slowest = served.slowest.max(Some((time, call.method)));
                (served.time, served.nested) = (served.time + time, nested);
            }
            return;
        };

        let (method, end) = match is_to_provider {
            true => (call.method, nested.as_ref().unwrap_or(&operation.start).until(now, Activity::Provider)),
            false => self.end_request(call, subject, &operation.start),
        };
        let span = (operation.start.instant.at, now.at);
        let entry = PathEntry {
            method,
            subject: subject.clone(),
            site: call.origin.as_ref().and_then(|origin| origin.site.clone()),
            link: operation.link,
            count: 1,
            split: end.rest,
            span,
            held_at: self.held.as_ref().filter(|(at, _)| *at >= span.0).map(|(_, site)| site.clone()),
        };
        self.last = Point { instant: now, path: end.path.then(entry), rest: Split::default() };
        // What starts now was waiting for a worker, not for this resource.
        self.engine = if had_no_free_worker { operation.start.until(now, Activity::Queue) } else { self.last.clone() };
        if let Some(caller) = self.processes.get_mut(&call.process).filter(|_| !is_to_provider) {
            caller.latest = Some(self.last.clone());
            if call.method == Method::MonitorInvoke {
                caller.invoked = caller.latest.clone();
            }
        }
        if self.finished[0].len() == REMEMBERED {
            self.finished.swap(0, 1);
            self.finished[0].clear();
        }
        self.finished[0].insert(subject.clone(), self.last.clone());
    }

    /// The method that stands for a request, and how it got to its end.
    fn end_request(&mut self, call: &CallStart, subject: &Arc<str>, start: &Point) -> (Method, Point) {
        let mut served = self.served.remove(subject).unwrap_or_default();
        let method = served.slowest.map_or(call.method, |(_, method)| method);
        let end = match served.nested.take() {
            Some(nested) => nested.until(self.now, Activity::Provider),
            // Several calls of one function may be in flight, and none waits in the engine.
            None if !subject.starts_with("urn:") => start.until(self.now, Activity::Provider),
            None => {
                let mut end = start.until(self.now, Activity::Queue);
                // Its own calls count in full, also while another provider starts.
                let from_queue = served.time.min(end.rest.queue - start.rest.queue);
                let from_startup = (served.time - from_queue).min(end.rest.startup - start.rest.startup);
                end.rest.queue -= from_queue;
                end.rest.startup -= from_startup;
                end.rest.provider += from_queue + from_startup;
                end
            }
        };
        if served.requests > 1 {
            self.served.insert(subject.clone(), Served { requests: served.requests - 1, ..served });
        }
        (method, end)
    }

    /// The critical path, the whole step's time, and [`super::StepTiming::work`].
    pub fn end_step(&mut self, started: Micros, ended: Micros) -> (Vec<PathEntry>, Split, (Micros, Micros)) {
        let now = self.advance(ended);
        let is_waiting = self.workers > 0 || !self.operations.is_empty();
        let end = self.last.until(now, if is_waiting { Activity::Provider } else { Activity::Startup });
        let (mut path, mut split) = (end.path.entries(), end.rest);
        path.iter().for_each(|entry| split += entry.split);
        // The walk began where the step before it ended. A log tells only afterwards when this one began.
        let early = split.total().saturating_sub(ended.saturating_sub(started));
        for part in path.first_mut().map(|first| &mut first.split).into_iter().chain([&mut split]) {
            let from_startup = early.min(part.startup);
            part.startup -= from_startup;
            part.queue = part.queue.saturating_sub(early - from_startup);
        }
        let mut processes = std::mem::take(&mut self.processes);
        processes.values_mut().for_each(|one| (one.is_starting, one.latest, one.invoked) = (false, None, None));
        let (work, start) = (self.work, Point { instant: now, ..Point::default() });
        *self = Self { now, processes, engine: start.clone(), last: start, ..Self::default() };
        (path, split, work)
    }
}
