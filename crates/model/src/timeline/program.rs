//! What the probe inside a program has seen. The probes write these same names.
//!
//! A stack here has only the innermost frame of each file. The report's `file` has the rest.

use std::fmt;

use serde::{Deserialize, Serialize};
use stacks::Stack;

use super::{Evidence, History, ProcessId};
use crate::{Kind, Micros};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "kebab-case")]
pub enum ProgramEvent {
    /// The program's step has failed, so it has nothing left to do but exit.
    StepFailed { process: ProcessId },
    /// The probe was asked, because the program is stuck.
    Snapshot { process: ProcessId, report: Box<ProbeReport> },
    /// The program has ended by itself.
    Ending { process: ProcessId, report: Box<ProbeReport> },
}

#[derive(Debug, Default)]
pub struct ProgramRecord {
    pub step_failed: Option<Micros>,
    pub snapshots: Vec<(Micros, ProbeReport)>,
    pub ending: Option<Box<ProbeReport>>,
    /// From a log that was written before endings were stored as facts: the finding's kind, and its finished text.
    pub worded_ending: Option<(Kind, Evidence)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProbeReport {
    /// Exceptions that nobody has dealt with, the earliest first.
    pub raised: Vec<Exception>,
    /// The exception that the SDK gave as the reason for the program's end.
    pub failure: Option<Exception>,
    /// Those whose registration has begun and not ended.
    pub resources: Vec<Unregistered>,
    /// Python's pending tasks, other than those of `resources`.
    pub tasks: Vec<Wait>,
    /// Some of Python's tasks that wait for nothing but their turn.
    pub ready_tasks: Vec<Stack>,
    /// Node's unsettled outputs that wait for no other output.
    pub outputs: Vec<Wait>,
    /// Where those were declared that wait for nothing at all, and so are being worked on.
    pub ready_outputs: Vec<Stack>,
    /// The unsettled promises that Node's SDK tracks.
    pub promises: Vec<Promises>,
    /// The SDK has said that promises leaked.
    pub has_leaked: bool,
    pub threads: Vec<Thread>,
    /// Python's event loop has ended for good, and the interpreter is shutting down.
    pub has_loop_stopped: bool,
    /// What keeps the process alive.
    pub holders: Vec<Holder>,
    /// Samples of the running threads, each with how often it was seen.
    pub samples: Vec<(Stack, usize)>,
    /// Where a fatal signal, or the limit of the heap, found the program.
    pub died_at: Stack,
    /// What V8 printed as its reason to abort.
    pub fatal_line: Option<String>,
    /// The whole of it, relative to the run's folder.
    pub file: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ResourceName {
    pub name: String,
    #[serde(rename = "type")]
    pub token: String,
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\"", self.token, self.name)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exception {
    /// Its type and message; of a plain object, the fields.
    pub summary: String,
    pub is_plain_object: bool,
    pub holder: Option<HeldBy>,
    pub stack: Stack,
    /// Where the output, task or resource that it came out of was declared.
    pub declared: Stack,
    pub resource: Option<ResourceName>,
    pub field: Option<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeldBy {
    Sdk,
    /// One that nothing has awaited.
    Task,
    /// It is an unhandled rejection, or has ended a thread or a callback.
    Nobody,
}

/// A dictionary in the failing frames that has a key which the exception's message quotes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub key: String,
    pub variable: String,
    /// Its kind and name, as far as it has them.
    pub object: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unregistered {
    pub resource: ResourceName,
    /// Where it was declared.
    pub stack: Stack,
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wait {
    /// Which part of a resource waits, where that is known.
    pub through: Option<Dependency>,
    pub on: Awaited,
    /// The `await` or the output that is nearest to `on`.
    #[serde(default)]
    pub stack: Stack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Dependency {
    Parent,
    Provider,
    DependsOn,
    Input(String),
}

/// Where a chain of waits ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Awaited {
    Resource {
        /// Into [`ProbeReport::resources`].
        index: usize,
        output: Option<String>,
        /// The dependency is on this ancestor of it.
        component: Option<String>,
    },
    /// To a call to the engine.
    Response,
    /// An output that an exception has ended, or has left unresolved for good.
    Failed,
    /// An output whose source is not known.
    Output,
    /// The promise that a callback of `apply` returned.
    Apply,
    Promise,
    Future,
    Timer {
        seconds: String,
    },
    /// Such as `asyncio.Event.wait`.
    Primitive {
        name: String,
    },
    Tasks,
    Thread,
    /// A call is queued, because all the threads of the event loop's pool are taken.
    Pool {
        threads: Option<u32>,
    },
}

impl Wait {
    pub fn resource_index(&self) -> Option<usize> {
        if let Awaited::Resource { index, .. } = self.on { Some(index) } else { None }
    }
}

/// Those of one resource and one line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Promises {
    pub count: usize,
    pub resource: Option<ResourceName>,
    #[serde(default)]
    pub stack: Stack,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    /// None for the main thread.
    pub name: Option<String>,
    pub stack: Stack,
    /// The resource that the SDK's frames are working on.
    pub resource: Option<ResourceName>,
    /// It keeps the event loop, or the whole interpreter, from running.
    pub is_synchronous: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub what: Handle,
    /// Where it was made; of a thread, where it is.
    pub stack: Stack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Handle {
    Timer {
        ms: Option<f64>,
    },
    Interval {
        ms: f64,
    },
    Immediate,
    Server {
        port: Option<u16>,
        path: Option<String>,
    },
    /// An incoming connection, whose server is closed.
    Client,
    Connection {
        peer: String,
    },
    Pipe,
    Child {
        program: String,
    },
    Watcher,
    Worker,
    /// I/O in progress, by the name of Node's class.
    Request {
        name: String,
    },
    Other {
        name: String,
    },
    /// One of Python's that is no daemon.
    Thread {
        name: String,
    },
    ExitHandler,
}

impl ProgramRecord {
    /// Older logs tell a program's ending by one of two titles of evidence.
    pub(super) fn infer_ending(&mut self, evidence: &Evidence) {
        let kind = match evidence.title.as_str() {
            "exception" => Kind::Error,
            "leaked promises" => Kind::PromiseLeak,
            _ => return,
        };
        self.worded_ending = Some((kind, evidence.clone()));
    }
}

impl History {
    pub(super) fn add_program_event(&mut self, at: Micros, event: ProgramEvent) {
        let (ProgramEvent::StepFailed { process }
        | ProgramEvent::Snapshot { process, .. }
        | ProgramEvent::Ending { process, .. }) = event;
        let Some(record) = self.processes.get_mut(&process).map(|record| &mut record.program) else { return };
        match event {
            ProgramEvent::StepFailed { .. } => _ = record.step_failed.get_or_insert(at),
            ProgramEvent::Snapshot { report, .. } => record.snapshots.push((at, *report)),
            ProgramEvent::Ending { report, .. } => record.ending = Some(report),
        }
    }
}
