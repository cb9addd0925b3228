//! What `watch` and `diagnose` see of the real Pulumi CLI, beyond its calls. Events may gain fields, but never lose them.

use serde::{Deserialize, Serialize};

use super::{CallStart, Halt, History, StackReading, Stuck};
use crate::Micros;

/// The names of the CLI and of the user's program among the processes.
pub const ENGINE: &str = "pulumi";
pub const PROGRAM: &str = "program";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum CliEvent {
    /// It takes the place of a stall that has not ended.
    Stalled {
        stuck: Stuck,
        /// Of the process that is stuck.
        pids: Vec<i32>,
        /// Whether the log shows calls in flight, as it does since Pulumi 3.207.
        logs_starts: bool,
        #[serde(default)]
        stacks: Vec<StackReading>,
    },
    /// The stall has ended.
    Resumed,
    /// The watched command has ended, and not with success.
    CommandFailed {
        code: Option<i32>,
        signal: Option<String>,
    },
    Operation {
        fault: OperationFault,
    },
    /// The source is an engine event log.
    EventLog {
        /// The first line that could not be read, and how many there are.
        damaged: Option<(usize, usize)>,
    },
}

/// What a log shows to have gone wrong with an operation, apart from calls that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OperationFault {
    /// Oldest first.
    CallsUnfinished(Vec<UnfinishedCall>),
    /// The program was started, and neither ended nor waited for anything.
    ProgramUnfinished,
    /// The error is None if the program sent it to the CLI, which does not log it.
    ProgramFailed { error: Option<String> },
    /// In a log without starts: the URNs that were checked, and never returned to the program.
    ResourcesUnfinished(Vec<String>),
    /// The `failures` in a response to Check, each a property and a reason.
    InputsRejected { call: CallStart, failures: Vec<(String, String)> },
    /// In an event log: an error that belongs to no resource's operation.
    ErrorLogged(String),
    /// In an event log: Pulumi's summary is missing, though no resource's operation was in flight.
    NoEnd,
}

/// A call that got no response.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnfinishedCall {
    pub start: CallStart,
    /// How long it was seen to wait, if the log has times.
    pub waited: Option<Micros>,
    /// It ended because the operation was cancelled.
    pub interrupted: bool,
}

#[derive(Debug, Default)]
pub struct CliRecord {
    pub stalls: Vec<Stall>,
    pub faults: Vec<OperationFault>,
    /// If the source is an event log, its `damaged` lines.
    pub event_log: Option<Option<(usize, usize)>>,
    /// The command's exit code, or the signal that ended it.
    pub failure: Option<(Option<i32>, Option<String>)>,
}

#[derive(Debug)]
pub struct Stall {
    pub halt: Halt,
    pub pids: Vec<i32>,
    pub logs_starts: bool,
    pub stacks: Vec<StackReading>,
    pub ended: Option<Micros>,
}

impl CliRecord {
    /// The stall that has not ended.
    pub fn current_stall(&self) -> Option<&Stall> {
        self.stalls.last().filter(|stall| stall.ended.is_none())
    }
}

impl History {
    pub(super) fn add_cli_event(&mut self, at: Micros, event: CliEvent) {
        match event {
            _ if self.judged_until.is_some() => {}
            CliEvent::Stalled { stuck, pids, logs_starts, stacks } => {
                self.cli.stalls.pop_if(|stall| stall.ended.is_none());
                self.cli.stalls.push(Stall {
                    halt: Halt::new(self, at, stuck),
                    pids,
                    logs_starts,
                    stacks,
                    ended: None,
                });
            }
            CliEvent::Resumed => self.cli.stalls.last_mut().into_iter().for_each(|stall| stall.ended = Some(at)),
            CliEvent::CommandFailed { code, signal } => self.cli.failure = Some((code, signal)),
            CliEvent::EventLog { damaged } => self.cli.event_log = Some(damaged),
            CliEvent::Operation { fault } => self.cli.faults.push(fault),
        }
    }
}
