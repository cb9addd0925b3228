//! The secrets that a scenario spells out, or that its variables get from outside, as by `--set`.

use model::{Error, large_stack};
use pulumi_stress_proto::special;
use secrets::{
    MASK, Masker,
    find::{self, FUNCTION},
};
use serde_json::{Value, json};
use yaml::{Data, Node};

use super::{Scenario, Variables};

/// The keys of a step under which variables get new values.
const SETTERS: [&str; 2] = ["set", "update"];

impl Scenario {
    /// Whether a variable is declared as a secret, or is used as one: `{fn::secret: "${name}"}`.
    pub(crate) fn is_secret(&self, name: &str) -> bool {
        self.secret_variables.iter().any(|secret| secret == name)
    }

    /// A variable's new value, as this file would have to spell it: a secret stays one, whoever sets it.
    pub fn spelt(&self, name: &str, value: &Value) -> Value {
        let is_declared = self.root.get("variables").and_then(|all| all.get(name)?.get(FUNCTION)).is_some();
        if is_declared { mark(value.clone()) } else { value.clone() }
    }

    /// The values that a variable is given in turn, as they may be printed or stored. A secret is known by its place.
    #[doc(hidden)]
    pub fn labels<'a>(&self, name: &str, values: impl IntoIterator<Item = &'a Value>) -> Vec<Value> {
        let label = |(value, place): (&Value, u32)| {
            if self.hides(name, value) { format!("{MASK} #{place}").into() } else { value.clone() }
        };
        values.into_iter().zip(1..).map(label).collect()
    }

    fn hides(&self, name: &str, value: &Value) -> bool {
        self.is_secret(name) || find::has_secret(value)
    }

    /// Variables as they may be printed or stored.
    pub fn shown(&self, variables: &Variables) -> Variables {
        let shown = |name, value: &Value| if self.hides(name, value) { MASK.into() } else { value.clone() };
        variables.iter().map(|(name, value)| (name.clone(), shown(name, value))).collect()
    }

    /// Marks each value that this scenario's document gives to a secret variable: in its matrix and its steps too.
    #[doc(hidden)]
    pub fn mark_secret_values(&self, document: &mut Value) {
        let sections = document.as_object_mut().into_iter().flatten();
        let mut pending = Vec::from_iter(sections.filter_map(|(key, section)| match key.as_str() {
            "variables" | "matrix" => Some((section, true)),
            "steps" => Some((section, false)),
            _ => None,
        }));
        while let Some((value, names_variables)) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items.iter_mut().map(|item| (item, names_variables))),
                Value::Object(fields) => {
                    for (key, field) in fields {
                        match key.as_str() {
                            name if names_variables && self.is_secret(name) => *field = mark(field.take()),
                            "include" | "exclude" => pending.push((field, names_variables)),
                            _ if !names_variables => pending.push((field, SETTERS.contains(&key.as_str()))),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// The text of each secret that is known before a run: marked ones, and the credentials in providers' settings.
    #[doc(hidden)]
    pub fn secrets(&self, variables: &Variables) -> Vec<String> {
        let mut found = Vec::new();
        let add = &mut |text: &str| found.extend((!text.contains("${")).then(|| text.to_owned()));
        for (name, value) in variables {
            if self.is_secret(name) { find::texts(value, add) } else { find::secrets(value, add) }
        }
        let settings = self.root.get("providers").and_then(Node::entries).into_iter().flat_map(|all| all.values());
        for (key, entry) in settings.filter_map(|provider| provider.value.get("config")?.entries()).flatten() {
            entry.value.text().into_iter().filter(|text| find::is_unmarked_secret(key, text)).for_each(&mut *add);
        }
        if [FUNCTION, "Secret"].iter().any(|mark| self.source.text.contains(mark)) {
            large_stack::run(|| {
                let mut document = self.document();
                self.mark_secret_values(&mut document);
                find::secrets(&document, add);
            });
        }
        found
    }

    /// A mistake may quote a value that came from a secret variable.
    pub(super) fn without_secrets(&self, error: Error, variables: &Variables) -> Error {
        match error {
            Error::BadInput(text) => Error::BadInput(Masker::from_iter(self.secrets(variables)).mask(&text).into()),
            other => other,
        }
    }
}

/// The names for which [`Scenario::is_secret`] holds.
pub(super) fn secret_variables(root: &Node, text: &str) -> Vec<String> {
    let variables = root.get("variables").and_then(Node::entries).into_iter().flatten();
    let declared = variables.filter(|(_, entry)| entry.value.get(FUNCTION).is_some());
    let mut names = indexmap::IndexSet::<_>::from_iter(declared.map(|(name, _)| name.as_str()));
    let mut pending = Vec::from_iter(text.contains(FUNCTION).then_some(root));
    while let Some(node) = pending.pop() {
        let argument = node.get(FUNCTION).and_then(Node::text);
        names.extend(argument.and_then(|text| text.strip_prefix("${")?.strip_suffix('}')));
        match &node.data {
            Data::List(items) => pending.extend(items.iter()),
            Data::Map(entries) => pending.extend(entries.values().map(|entry| &entry.value)),
            Data::Scalar(..) => {}
        }
    }
    let is_declared = |name: &&str| {
        ["variables", "matrix"]
            .iter()
            .any(|key| root.get(key).is_some_and(|all| all.entries().is_some_and(|all| all.contains_key(*name))))
    };
    names.into_iter().filter(is_declared).map(str::to_owned).collect()
}

fn mark(value: Value) -> Value {
    if value.get(FUNCTION).is_some() { value } else { json!({ FUNCTION: value }) }
}

/// With the protocol's mark in place of each `fn::secret`.
pub(super) fn marked(value: Value) -> Value {
    match value {
        Value::Object(mut fields) if fields.len() == 1 && fields.contains_key(FUNCTION) => {
            special::secret(marked(fields[FUNCTION].take()))
        }
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, marked(field))).collect(),
        Value::Array(items) => items.into_iter().map(marked).collect(),
        plain => plain,
    }
}
