//! What a probe says of its program. Stacks are text, innermost frame first.

use std::fmt;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Those whose registration has begun and not ended.
    pub resources: Vec<Unregistered>,
    /// Python's pending tasks, other than those of `resources`: what each waits for.
    pub tasks: Vec<Item>,
    /// Some of Python's tasks that wait for nothing but their turn.
    pub ready: Vec<Item>,
    /// The unsettled promises that Node's SDK tracks, by its own labels.
    pub promises: Vec<Item>,
    pub threads: Vec<Item>,
    /// What keeps the process alive.
    pub holders: Vec<Item>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
pub struct Resource {
    pub name: String,
    #[serde(rename = "type")]
    pub token: String,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} \"{}\"", self.token, self.name)
    }
}

#[derive(Deserialize)]
pub struct Unregistered {
    #[serde(flatten)]
    pub resource: Resource,
    /// Where it was declared.
    pub stack: String,
    pub waits: Vec<Wait>,
}

#[derive(Deserialize)]
pub struct Wait {
    /// Completes "waits for", and is followed by the resource `on`, if there is one.
    pub why: String,
    /// An index into [`Report::resources`].
    pub on: Option<usize>,
    #[serde(default)]
    pub stack: String,
}

#[derive(Deserialize)]
pub struct Item {
    pub what: String,
    pub resource: Option<Resource>,
    pub stack: String,
}

#[derive(Default, Deserialize)]
pub struct Failure {
    /// The exception's type and message.
    pub summary: String,
    pub stack: String,
    pub resource: Option<Resource>,
    pub subject: Option<Subject>,
}

/// A dictionary in the failing frames that has a key which the exception's message quotes.
#[derive(Deserialize)]
pub struct Subject {
    pub field: String,
    pub variable: String,
    /// Its kind and name, as far as it has them.
    pub object: String,
}
