//! What a run used in place of the real thing: the `echo` provider's responses, and configuration that it cannot read.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "kebab-case")]
pub enum StandIn {
    /// `echo` served this package. `entry` is its key under the scenario's `providers`.
    Echo { package: String, entry: String },
    /// The scenario has a canned response.
    Canned { subject: Subject, token: String },
    /// A canned response was sent.
    CannedUsed { subject: Subject, token: String },
    /// A response came from the state or from a recorded log.
    Recorded { token: String },
    /// Parts of a response were made up. `sample` has those of the first such response, as far as they are short.
    MadeUp { subject: Subject, token: String, sample: Map<String, Value> },
    /// No type was known, so the response held only the inputs.
    Untyped { subject: Subject, token: String },
    /// A remote component got none of the children that its provider would have given it.
    Hollow { token: String, name: String },
    /// The program read a stack that the scenario does not give, and got these made-up outputs.
    OtherStack { name: String, outputs: Vec<String> },
    /// An asset or archive whose path does not exist was taken to be empty.
    MissingFile { path: String },
    /// The project lists packages that are not installed, and which the program may not need. `command` installs them.
    NotInstalled { packages: Vec<String>, command: String },
    /// A `secure:` configuration value was not decrypted.
    Secure { key: String, cause: Undecrypted },
    /// The stack imports ESC environments, which were not opened.
    Environments { names: Vec<String> },
    /// The stack has no configuration file, though other stacks of the project have.
    NoStackFile { stack: String, others: Vec<String> },
}

/// What a token names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Function,
    Component,
    Resource,
}

impl Subject {
    /// The key of a provider under which a scenario has canned responses for it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Function => "invokes",
            Self::Component => "components",
            Self::Resource => "outputs",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undecrypted {
    /// No stack file has an `encryptionsalt`: a service or a key management system holds the key.
    NoSalt,
    NoPassphrase,
    WrongPassphrase,
    /// The stack's key does not decrypt it.
    OtherKey,
}
