//! The stored form of everything that a run observes: one JSON object a line in `events.jsonl`.
//!
//! Later releases must read these. Add variants, and fields with defaults; never rename or remove.

use std::{collections::BTreeMap, sync::Arc};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CliEvent, FuzzSummary, LoadEvent, stats::MethodStats};
use crate::{Budget, Expectation, Finding, Kind, Limits, Machine, Method, Micros, Role, ScenarioFile};

pub const EVENTS_FORMAT: u32 = 1;

/// One launch of a process. A provider is launched anew for each step, as Pulumi does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProcessId(pub u32);

pub type CallId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Micros,
    #[serde(flatten)]
    pub what: EventKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum EventKind {
    RunStarted(Box<RunInfo>),
    StepStarted {
        name: String,
    },
    StepEnded {
        /// Custom resources that the step held or previewed, providers aside.
        resources: u64,
        /// How many resources were created, updated and so on.
        changes: BTreeMap<String, u64>,
        failed: bool,
    },
    ProcessStarted {
        process: ProcessId,
        name: String,
        role: Role,
        /// None for a process that we only talk to.
        pid: Option<i32>,
    },
    /// A provider printed its port. A program's first call means the same.
    ProcessReady {
        process: ProcessId,
    },
    /// The process has no reason left to live: a provider was told to stop, or a program has nothing unsettled.
    /// Its next call takes this back.
    ProcessFinished {
        process: ProcessId,
    },
    /// We are ending the process; what follows from that is not its fault.
    ProcessKilled {
        process: ProcessId,
    },
    ProcessExited(ProcessExit),
    /// We have let go of a process that we did not start.
    ProcessDetached {
        process: ProcessId,
    },
    /// A descendant was still alive after its process had gone.
    Orphan {
        process: ProcessId,
        pid: i32,
        command: String,
    },
    Sample(Sample),
    /// What each executable in a process's tree has used. It comes just before the process's exit.
    Executables {
        process: ProcessId,
        usage: Vec<super::ExecutableUsage>,
    },
    Profile(Box<super::ProfileRecord>),
    Timing(super::TimingEvent),
    CallStarted(CallStart),
    CallEnded(CallEnd),
    /// Stands for all calls that ended since the last such event, when there are too many to list.
    Calls(Box<Interval>),
    Load(LoadEvent),
    Engine(super::EngineEvent),
    Workload(super::WorkloadEvent),
    StandIn(super::StandIn),
    RuleBroken(Box<super::RuleBreak>),
    Program(super::ProgramEvent),
    Cli(CliEvent),
    Fuzz(Box<FuzzSummary>),
    /// The harness was stopped for this long, which the times of events leave out.
    Paused {
        span: Micros,
    },
    /// The run's processes hold `held` bytes, and the machine or container has `available` more.
    Memory {
        held: u64,
        available: u64,
    },
    /// A process has been busy since `since`, while it was waiting for our response.
    BusyWait {
        process: ProcessId,
        since: Micros,
        cores: f64,
    },
    /// A message to the Engine service, other than a debug one.
    Log {
        process: ProcessId,
        error: bool,
        urn: Option<String>,
        message: String,
    },
    /// Facts for the run's fingerprint, such as a version.
    Facts {
        process: ProcessId,
        facts: BTreeMap<String, String>,
    },
    /// What the watchdog found. The run stops here, apart from cleaning up.
    Stuck(Stuck),
    Evidence(Evidence),
    Stacks(Box<super::StackReading>),
    Inspection(Box<super::Inspection>),
    /// A fault that takes the contents of a message or of a process to see, which the timeline does not keep.
    Fault(Box<Finding>),
    /// Something that the reader of the result should know, which is no fault.
    Note {
        text: String,
    },
    /// Something needed is missing, or the harness failed.
    Inconclusive {
        reason: String,
    },
    Interrupted,
    /// From here on, calls only remove what a failed or interrupted run has made.
    CleanupStarted,
    /// A resource that may still exist.
    LeftBehind {
        urn: String,
        id: Option<String>,
    },
    RunEnded,
}

/// What a run was asked to do, and where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInfo {
    pub format: u32,
    /// The harness's version. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub scenario: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<ScenarioFile>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<crate::Observation>,
    pub variables: IndexMap<String, Value>,
    pub seed: u64,
    pub target: String,
    pub emulated: bool,
    #[serde(default)]
    pub machine: Option<Machine>,
    /// The bytes of memory that the machine or container had left when the run began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_available: Option<u64>,
    /// RFC 3339.
    pub started: String,
    pub limits: Limits,
    #[serde(default)]
    pub budget: Budget,
    pub expect: Vec<Expectation>,
    #[serde(default)]
    pub waivers: Vec<crate::Waiver>,
    /// Warnings count as errors.
    #[serde(default)]
    pub strict: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessExit {
    pub process: ProcessId,
    pub code: Option<i32>,
    /// Such as `SIGSEGV`.
    pub signal: Option<String>,
    /// The totals of the whole tree, as the kernel counted them.
    pub cpu_us: Option<Micros>,
    pub peak_rss_bytes: Option<u64>,
}

/// The state of a process and all its descendants. Times are totals since its start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub process: ProcessId,
    pub cpu_us: Micros,
    /// Time spent wanting a CPU without getting one, where the system counts it.
    pub queued_us: Option<Micros>,
    /// A thread was running, or ready to, at this instant.
    pub runnable: bool,
    /// Suspended, as by SIGSTOP.
    pub stopped: bool,
    pub rss_bytes: u64,
    pub threads: u32,
    pub descriptors: Option<u32>,
    /// Those descriptors that are sockets.
    pub sockets: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// The engine calls the process.
    To,
    /// The process calls the engine.
    From,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallStart {
    pub call: CallId,
    pub process: ProcessId,
    pub direction: Direction,
    pub method: Method,
    /// The resource, or else the token of the function.
    pub urn: Option<Arc<str>>,
    pub request: Size,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<super::RequestOrigin>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallEnd {
    pub call: CallId,
    pub response: Size,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<CallError>>,
}

/// The measurements of one message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    pub bytes: u64,
    /// Of its deepest property bag; 0 without one.
    pub depth: u32,
    /// Only for a message larger or deeper than all before it, in its method and direction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Box<Shape>>,
}

/// Where a message's bytes and depth are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shape {
    pub heaviest_path: String,
    pub deepest_path: String,
    /// Bytes by property path in the largest bag, largest first. The parts do not overlap.
    pub parts: Vec<(String, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallError {
    /// The gRPC status code, such as `Unimplemented`.
    pub code: String,
    pub message: String,
    pub cause: Cause,
}

/// Why a call has no valid response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The peer responded with an error.
    Refused,
    /// An error that the protocol allows here, such as UNIMPLEMENTED to Handshake.
    Tolerated,
    /// The connection failed.
    Lost,
    /// The response is not a valid message.
    Garbled,
    /// The response is larger than the engine accepts.
    TooLarge,
    /// The caller stopped waiting.
    Abandoned,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interval {
    pub since: Micros,
    pub methods: BTreeMap<Method, MethodStats>,
    /// The slowest call, and the first few that failed.
    pub notable: Vec<CompletedCall>,
    /// The oldest calls that are in flight at the end, with their start times.
    pub open: Vec<(Micros, CallStart)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompletedCall {
    pub started: Micros,
    pub ended: Micros,
    pub start: CallStart,
    pub end: CallEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    /// `spin`, `blocked`, `keep-alive`, `memory` or `deadline`.
    pub kind: Kind,
    pub process: Option<ProcessId>,
    /// When it last made progress.
    pub since: Micros,
    /// The cores that it got, on average, over the last part of that time.
    pub cores: Option<f64>,
}

/// What was seen of a process that is stuck or has failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub process: ProcessId,
    /// Such as "hottest frames".
    pub title: String,
    /// The few lines that matter, for the finding's message. May be empty.
    pub lines: Vec<String>,
    /// The line of code responsible, as `file:line`.
    pub site: Option<String>,
    /// The method that a stack shows the process to have died in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    /// The call whose request it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<CallId>,
    /// The whole of it, relative to the run's folder.
    pub file: Option<String>,
}
