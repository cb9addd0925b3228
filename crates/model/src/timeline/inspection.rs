//! What was seen of processes from outside: their stacks, and all that `inspect` observes.

use serde::{Deserialize, Serialize};
use stacks::{Dump, Language, Unreadable};

use super::ProcessId;
use crate::{Job, Micros};

/// The stacks of one process of a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackReading {
    pub process: ProcessId,
    pub pid: i32,
    /// The name of its executable, if it is a child of the process that the findings name.
    pub child: Option<String>,
    pub language: Language,
    /// What was asked is where it uses the CPU, rather than where it waits.
    pub is_of_running: bool,
    /// Reading took a signal, which it outlived.
    pub was_signalled: bool,
    /// Only the few groups that bear on that.
    pub dump: Option<Dump>,
    pub unreadable: Option<Unreadable>,
    /// All its stacks, relative to the run's folder.
    pub file: Option<String>,
}

/// A tree of processes that was observed for a while. Their use of the CPU is in their samples.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inspection {
    pub span: Micros,
    /// Each parent before its children.
    pub processes: Vec<Inspected>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inspected {
    pub process: ProcessId,
    pub pid: i32,
    pub parent: i32,
    pub job: Job,
    /// The process that does the work of the CLI, plugin or program that this one is a part of. It may be itself.
    pub principal: ProcessId,
    /// Without any argument that could be a secret.
    pub command: String,
    pub language: Language,
    /// It was there from the first look to the last.
    pub has_lasted: bool,
    pub has_ended: bool,
    /// Those on which its gRPC calls go.
    pub ports: Vec<u16>,
    /// What went over them meanwhile, where the system tells.
    pub bytes_moved: Option<u64>,
    /// The time since anything last did. None without a connection.
    pub silent_for: Option<Micros>,
    /// The methods that a thread was serving at both the first look and the last.
    pub serving: Vec<String>,
    /// Likewise, the methods of a plugin whose response it was waiting for.
    pub awaiting: Vec<String>,
    /// Its stacks show that some call began or ended meanwhile.
    pub have_calls_changed: bool,
}
