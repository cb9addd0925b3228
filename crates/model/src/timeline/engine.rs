//! What the engine saw that no call or process shows. Like all events, these may gain fields but never lose them.

use std::hash::Hash;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::ProcessId;
use crate::{Method, Micros};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum EngineEvent {
    /// The program or scenario asked for something that cannot be done, and got this error.
    Rejected {
        urn: Option<String>,
        error: String,
    },
    /// A response listed `failures`.
    InputsRefused {
        process: ProcessId,
        method: Method,
        urn: String,
        failures: Vec<InputFailure>,
    },
    /// A provider's first line was not a port, or its output ended before that line.
    NoPort {
        process: ProcessId,
        first_line: Option<String>,
    },
    /// A provider printed a port, and did not accept a connection on it.
    NotListening {
        process: ProcessId,
        port: u16,
        error: String,
    },
    /// Cancel got no response when the provider was shut down.
    CancelUnanswered {
        process: ProcessId,
        waited_us: Micros,
    },
    /// A provider printed an uncaught exception, and went on serving.
    UncaughtException {
        process: ProcessId,
        lines: Vec<String>,
        site: Option<String>,
        file: Option<String>,
    },
    /// The process behind an attached provider's port cannot be seen.
    NotMeasured {
        process: ProcessId,
        port: u16,
    },
    /// A provider that was looked up is not of the version that the scenario names.
    OtherVersion {
        process: ProcessId,
        found: String,
        wanted: String,
    },
    /// A scenario gives resources of this type an input that its schema lacks. `similar` is one that it has.
    InputNotInSchema {
        type_token: String,
        input: String,
        similar: Option<String>,
    },
    /// A plugin that a provider had started was dead when this call failed, or else when the step ended. Each such call
    /// has one.
    ChildDied {
        process: ProcessId,
        executable: String,
        method: Option<Method>,
        urn: Option<String>,
        error: Option<String>,
    },
    /// A resource names a hook that no running program has registered.
    HookNotRegistered {
        name: String,
    },
    /// A hook failed whose errors are to be ignored.
    HookErrorIgnored {
        name: String,
        error: String,
    },
    /// A program or scenario used an option, or gave it a value, that has no effect here.
    OptionIgnored {
        option: String,
    },
    /// A Read failed in the way that says that the resource exists, and is not as it should be.
    Unhealthy {
        urn: String,
        reasons: Vec<String>,
    },
    /// A preview found that a resource with the option `import` would be replaced, which an `up` refuses.
    ImportNeedsReplacement {
        urn: String,
    },
    /// A process called StartDebugging.
    DebuggerAwaited {
        message: String,
    },
    /// Of the resources that were due to be deleted, some are protected, and others are needed by one that must stay.
    ProtectedKept {
        protected: u64,
        needed: u64,
    },
    /// The journal that `cleanup` reads could not be written.
    JournalUnwritable {
        error: String,
    },
    /// The run ended with resources in its journal.
    JournalKept,
    /// The state that the run starts from lists operations that Pulumi had not finished, each with its URN.
    PendingOperations {
        count: u64,
        first: Vec<(String, String)>,
    },
    StandIns(StandIns),
}

/// Secrets of a saved stack that could not be decrypted, and were given made-up values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StandIns {
    pub count: u64,
    pub why: WhyEncrypted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WhyEncrypted {
    NoPassphrase,
    WrongPassphrase,
    /// The type of the secrets provider, such as `service`.
    OtherProvider(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct InputFailure {
    /// May be empty.
    pub property: String,
    pub reason: String,
}

/// Distinct facts, in the order in which each was first recorded.
#[derive(Debug)]
pub struct Facts<T>(IndexMap<T, bool>);

impl<T> Default for Facts<T> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<T: Hash + Eq> Facts<T> {
    pub(super) fn add(&mut self, fact: T, is_judged: bool) {
        self.0.entry(fact).or_insert(is_judged);
    }

    pub fn contains(&self, fact: &T) -> bool {
        self.0.contains_key(fact)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.keys()
    }

    /// Those from before [`super::History::judged_until`].
    pub fn judged(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter(|(_, is_judged)| **is_judged).map(|(fact, _)| fact)
    }
}
