//! Finds the line at which a program waits in a synchronous call while its requests are being served.

use std::time::{Duration, Instant};

use model::{
    Method, Micros, Role,
    timeline::{CallId, Direction, EventKind, History, ProcessId, TimingEvent},
};
use recorder::Recorder;
use stacks::{Dump, Frame, Language};

use super::Members;
use crate::stack_source::{Effect, StackReader, Threads};

/// The SDKs' functions that do not return until the engine has responded. Node's has none.
const SYNCHRONOUS: [&str; 3] = ["_sync_await", "pulumi.(*Context).Invoke", "pulumi.(*Context).InvokePackage"];
/// A request must have been in flight for this long.
const LONG: Micros = 400_000;
const LEAST_PAUSE: Duration = Duration::from_millis(400);
/// The pause after a reading is at least this many times as long as the reading took.
const PAUSE_FACTOR: u32 = 10;

pub struct SynchronousCalls {
    recorder: Recorder,
    /// The last request during which the program was read.
    seen: Option<CallId>,
    readers: Vec<(i32, StackReader)>,
    next: Instant,
}

impl SynchronousCalls {
    pub fn new(recorder: Recorder) -> Self {
        Self { recorder, seen: None, readers: Vec::new(), next: Instant::now() }
    }

    pub fn look(&mut self, members: &impl Fn() -> Members) {
        let began = Instant::now();
        if began < self.next {
            return;
        }
        let waiting = self.recorder.with_history(|history| long_request(history, self.recorder.now()));
        if let Some((program, call)) = waiting.filter(|(_, call)| self.seen != Some(*call)) {
            self.seen = Some(call);
            let members = Vec::from_iter(members().into_iter().filter(|(process, _)| *process == program));
            self.readers.retain(|(pid, _)| members.iter().any(|(_, member)| member.pid == *pid));
            for (_, member) in members {
                if self.readers.iter().all(|(pid, _)| *pid != member.pid) {
                    self.readers.push((member.pid, StackReader::new(&member, None, Effect::None)));
                }
            }
            let readers = self.readers.iter_mut().map(|(_, reader)| reader);
            let mut readers = readers.filter(|reader| matches!(reader.language(), Language::Python | Language::Go));
            let callers = readers.find_map(|reader| callers(reader.read(Threads::All).ok()?));
            if let Some(site) = callers.and_then(|frames| self.recorder.site(frames)) {
                self.recorder.record(EventKind::Timing(TimingEvent::SynchronousCall { site: site.into() }));
            }
        }
        self.next = Instant::now() + LEAST_PAUSE.max(began.elapsed() * PAUSE_FACTOR).min(LEAST_PAUSE * 5);
    }
}

/// A program's oldest request, if that has been in flight for long.
fn long_request(history: &History, now: Micros) -> Option<(ProcessId, CallId)> {
    let is_program = |id| history.processes.get(id).is_some_and(|one| one.role == Role::Program && one.is_live());
    let mut requests = history.open.values().filter(|(_, call)| call.direction == Direction::From);
    let (at, call) =
        requests.find(|(_, call)| call.method != Method::SignalAndWaitForShutdown && is_program(&call.process))?;
    (now.saturating_sub(*at) >= LONG).then_some((call.process, call.call))
}

/// The frames that led to a synchronous call. In Go only the main goroutine counts: it is the one that declares.
fn callers(dump: Dump) -> Option<Vec<Frame>> {
    let is_main = |frames: &[Frame]| frames.iter().any(|frame| frame.function == "main.main");
    let stacks = dump.groups.into_iter().map(|group| group.stack.0);
    stacks.filter(|frames| dump.language != Language::Go || is_main(frames)).find_map(|mut frames| {
        let call = frames.iter().position(|frame| SYNCHRONOUS.iter().any(|name| frame.function.ends_with(name)))?;
        Some(frames.split_off(call))
    })
}
