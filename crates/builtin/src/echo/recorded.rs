//! Real responses, from a state or a log, that `echo` repeats.

use std::collections::HashMap;

use model::urn;
use serde_json::{Map, Value};

type Fields = Map<String, Value>;

#[derive(Default)]
pub struct Recorded {
    /// By type and name, which stay the same from one stack to another.
    resources: HashMap<(String, String), Fields>,
    /// Arguments and results, by token.
    functions: HashMap<String, Vec<(Fields, Fields)>>,
}

impl Recorded {
    /// Takes the place of what was known of this resource.
    pub fn add_resource(&mut self, urn: &str, outputs: Fields) {
        self.resources.insert(identity(urn), outputs);
    }

    pub fn add_call(&mut self, token: &str, arguments: Fields, result: Fields) {
        let calls = self.functions.entry(token.to_owned()).or_default();
        calls.retain(|(earlier, _)| *earlier != arguments);
        calls.push((arguments, result));
    }

    pub(super) fn resource(&self, urn: &str) -> Option<&Fields> {
        if self.resources.is_empty() { None } else { self.resources.get(&identity(urn)) }
    }

    /// The result of the call that shares the most arguments with this one.
    pub(super) fn call(&self, token: &str, arguments: &Fields) -> Option<&Fields> {
        let likeness = |recorded: &Fields| {
            (recorded == arguments, recorded.iter().filter(|(key, value)| arguments.get(*key) == Some(value)).count())
        };
        self.functions.get(token)?.iter().max_by_key(|(recorded, _)| likeness(recorded)).map(|(_, result)| result)
    }
}

fn identity(urn: &str) -> (String, String) {
    (urn::type_of(urn).to_owned(), urn::name_of(urn).to_owned())
}
