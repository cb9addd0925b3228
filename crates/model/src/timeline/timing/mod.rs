//! Where the time of each step went, folded from its calls in bounded space.

mod blocking;
mod overlap;
mod path;
mod walk;

use std::{collections::BTreeMap, sync::Arc};

use indexmap::{Equivalent, IndexMap};
use serde::{Deserialize, Serialize};

use self::walk::Walk;
pub use self::{
    blocking::Blocking,
    overlap::Overlap,
    path::{Link, PathEntry, Split},
};
use super::{CallStart, CompletedCall, Direction, EventKind, ProcessId};
use crate::{Method, Micros, Role, urn};

/// How many types, functions or sets of arguments are counted separately.
const MOST_TOTALS: usize = 5_000;
/// Stands for the types and functions beyond those.
const OTHERS: &str = "(others)";

/// What a request to the resource monitor says of where it comes from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestOrigin {
    /// The `file:line` that declared the resource, or called the function.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<Arc<str>>,
    /// Of the resources that it depends on, the one that finished last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Arc<str>>,
    /// A salted hash of a function's arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum TimingEvent {
    /// How many calls to Create, Read, Update and Delete the engine allows at once.
    Parallelism { allowed: u64 },
    /// The program's stack shows it waiting in a synchronous call, during which it declares nothing more.
    SynchronousCall { site: Arc<str> },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    pub count: u64,
    pub time: Micros,
    pub longest: Micros,
}

#[derive(Debug, Default)]
pub struct Timing {
    /// Those that have ended, loads aside.
    pub steps: Vec<StepTiming>,
    /// Calls to providers, by method and by the token of their type or function.
    pub calls: IndexMap<(Method, Arc<str>), Total>,
    /// A step's calls of a function, by its token and arguments, as far as they were repeated.
    pub repeats: Vec<Repeat>,
    invokes: IndexMap<(Arc<str>, u64), Repeat>,
    overlaps: IndexMap<(Method, Arc<str>), BTreeMap<ProcessId, Overlap>>,
    blocking: BTreeMap<ProcessId, Blocking>,
    allowed: Option<u64>,
    walk: Walk,
}

#[derive(Debug)]
pub struct StepTiming {
    /// An index into [`super::History::steps`].
    pub step: usize,
    /// The chain of calls and waits that set its length.
    pub path: Vec<PathEntry>,
    /// The whole step.
    pub split: Split,
    /// The sum of the times of its calls to Create, Read, Update and Delete, and the time for which any was in flight.
    pub work: (Micros, Micros),
    pub allowed: Option<u64>,
    /// For each provider, method and type.
    pub overlaps: Vec<(ProcessId, Method, Arc<str>, Overlap)>,
    pub blocking: BTreeMap<ProcessId, Blocking>,
}

#[derive(Clone, Debug)]
pub struct Repeat {
    pub step: usize,
    pub token: Arc<str>,
    pub site: Option<Arc<str>>,
    pub total: Total,
}

/// Looks a method and token up without making a key.
#[derive(Hash)]
struct Key<'a>(Method, &'a str);

impl Equivalent<(Method, Arc<str>)> for Key<'_> {
    fn equivalent(&self, (method, token): &(Method, Arc<str>)) -> bool {
        (self.0, self.1) == (*method, &**token)
    }
}

fn entry<'a, T: Default>(map: &'a mut IndexMap<(Method, Arc<str>), T>, Key(method, token): Key) -> &'a mut T {
    let index = map.get_index_of(&Key(method, token)).unwrap_or_else(|| {
        let token = if map.len() < MOST_TOTALS { token } else { OTHERS };
        let entry = map.entry((method, token.into()));
        let index = entry.index();
        entry.or_default();
        index
    });
    &mut map[index]
}

/// The type of the resource that a call is about, or else the function.
pub fn token_of(subject: &str) -> &str {
    if subject.starts_with("urn:") { urn::type_of(subject) } else { subject }
}

impl Total {
    fn add(&mut self, call: &CompletedCall) {
        self.count += 1;
        let time = call.ended.saturating_sub(call.started);
        (self.time, self.longest) = (self.time + time, self.longest.max(time));
    }
}

impl Timing {
    /// Of these resources, the one that finished last, if that was not long ago.
    pub fn finished_last<'a>(&self, urns: impl Iterator<Item = &'a str>) -> Option<Arc<str>> {
        self.walk.finished_last(urns)
    }

    /// Takes the events other than calls. `step` is the index and the start of the latest step.
    pub(super) fn apply(&mut self, at: Micros, event: &EventKind, step: Option<(usize, Micros)>) {
        match event {
            EventKind::ProcessStarted { process, role: role @ (Role::Provider | Role::Program), .. } => {
                self.walk.launch(at, *process, *role)
            }
            EventKind::ProcessReady { process } => self.walk.ready(at, *process),
            EventKind::ProcessExited(exit) => self.walk.exit(at, exit.process),
            EventKind::Timing(TimingEvent::Parallelism { allowed }) => self.allowed = Some(*allowed),
            EventKind::Timing(TimingEvent::SynchronousCall { site }) => self.walk.hold(at, site.clone()),
            EventKind::StepEnded { .. } => {
                step.into_iter().for_each(|(step, started)| self.end_step(step, started, at))
            }
            _ => {}
        }
    }

    pub(super) fn start_call(&mut self, at: Micros, call: &CallStart) {
        self.walk.start_call(at, call);
    }

    pub(super) fn end_call(&mut self, call: &CompletedCall, is_under_load: bool) {
        if !is_under_load {
            self.walk.end_call(call, self.allowed);
        }
        let CallStart { process, method, direction, urn: Some(subject), origin, .. } = &call.start else { return };
        if *direction == Direction::To && !method.is_setup_or_shutdown() {
            entry(&mut self.calls, Key(*method, token_of(subject))).add(call);
        }
        if *direction == Direction::To && (method.takes_a_worker() || *method == Method::Invoke) && !is_under_load {
            entry(&mut self.overlaps, Key(*method, token_of(subject))).entry(*process).or_default().add(call);
        }
        if *direction == Direction::To && !is_under_load {
            if method.takes_a_worker() {
                self.blocking.entry(*process).or_default().add_work(call);
            } else if matches!(method, Method::Check | Method::Diff) {
                self.blocking.entry(*process).or_default().add_planning(call);
            }
        }
        if let Some(RequestOrigin { arguments: Some(arguments), site, .. }) = origin.as_deref() {
            if self.invokes.len() == MOST_TOTALS {
                self.invokes.retain(|_, repeat| repeat.total.count > 1);
                self.invokes.truncate(MOST_TOTALS / 2);
            }
            let first = || Repeat { step: 0, token: subject.clone(), site: site.clone(), total: Total::default() };
            self.invokes.entry((subject.clone(), *arguments)).or_insert_with(first).total.add(call);
        }
    }

    fn end_step(&mut self, step: usize, started: Micros, ended: Micros) {
        let repeated = self.invokes.drain(..).map(|(_, repeat)| repeat).filter(|repeat| repeat.total.count > 1);
        self.repeats.extend(repeated.map(|repeat| Repeat { step, ..repeat }).take(MOST_TOTALS - self.repeats.len()));
        let overlaps = self.overlaps.drain(..).flat_map(|((method, token), by_process)| {
            by_process.into_iter().map(move |(process, overlap)| (process, method, token.clone(), overlap))
        });
        let overlaps = overlaps.filter(|(.., overlap)| overlap.overlapped > 0).collect();
        let (path, split, work) = self.walk.end_step(started, ended);
        let blocking = std::mem::take(&mut self.blocking);
        self.steps.push(StepTiming { step, path, split, work, allowed: self.allowed, overlaps, blocking });
    }
}
