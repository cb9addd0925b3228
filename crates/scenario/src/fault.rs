//! The `fault` step: something that goes wrong on the engine's side while a provider works.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use yaml::{Mistake, Node};

use super::{
    Operation, Selection,
    reader::Reader,
    setting::{Setting, Word, section},
};

/// Long enough for a call to reach its handler on a busy machine.
const DEFAULT_AFTER: Duration = Duration::from_millis(250);
const DEFAULT_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);

section! {
    pub struct FaultKeys {
        /// What goes wrong.
        kind: Word<Fault>,
        /// The calls that it is injected into: Check, Diff, Create, Read, Update or Delete. Default: Create.
        method: Operation,
        /// Names of resources, with `*` as a wildcard. Default: the first `parallel`.
        resources: Vec<String>,
        /// For `cancel`, `drop`, `disconnect` and `engine-dies`: how long after the calls are sent. Default: 250ms.
        after: Duration,
        /// For `slow-engine`: how long each response of the Engine service takes. Default: 1s.
        delay: Duration,
        /// For `timeout`: the time that the request allows. Default: 1s.
        timeout: Duration,
        /// For `cancel` and `timeout`: how soon the calls must then end. Default: `limits.exit`. For `engine-dies`: how
        /// soon the provider must exit. Default: 15s.
        within: Duration,
        /// New values of variables, for this step and those after it.
        set: IndexMap<String, Value>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Cancel,
    Drop,
    Disconnect,
    SlowEngine,
    NoEngine,
    EngineDies,
    Timeout,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InjectedFault {
    pub fault: Fault,
    pub operation: Operation,
    pub selection: Selection,
    /// `after`, `delay` or `timeout`, whichever the fault has.
    pub time: Duration,
    pub within: Option<Duration>,
}

/// A fault's kind, or a map that says more.
pub struct FaultStep(pub FaultKeys);

impl Setting for FaultStep {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let keys = if node.text().is_some() { &Node::map(node.at, [("kind".to_owned(), node.clone())]) } else { node };
        FaultKeys::from_node(keys, reader).map(Self)
    }

    fn literal_schema() -> Value {
        json!({ "anyOf": [Word::<Fault>::literal_schema(), FaultKeys::literal_schema()] })
    }
}

pub fn injected(keys: &FaultKeys, reader: &mut Reader) -> Option<InjectedFault> {
    use Operation::*;
    let node = &keys.node;
    reader.require(node, "kind", "a fault");
    let (fault, operation) = (keys.kind?.0, keys.method.unwrap_or(Create));
    let (own_keys, time): (&[&str], _) = match fault {
        Fault::Cancel => (&["after", "within"], keys.after.unwrap_or(DEFAULT_AFTER)),
        Fault::Drop | Fault::Disconnect => (&["after"], keys.after.unwrap_or(DEFAULT_AFTER)),
        Fault::SlowEngine => (&["delay"], keys.delay.unwrap_or(DEFAULT_DELAY)),
        Fault::EngineDies => (&["after", "within"], keys.after.unwrap_or(DEFAULT_AFTER)),
        Fault::NoEngine => (&[], Duration::ZERO),
        Fault::Timeout => (&["timeout", "within"], keys.timeout.unwrap_or(DEFAULT_TIMEOUT)),
    };
    for key in ["after", "delay", "timeout", "within"] {
        if node.get(key).is_some() && !own_keys.contains(&key) {
            reader.report(Mistake::new(node.key_at(key), format!("this kind of fault does not take `{key}`")));
        }
    }
    if fault == Fault::Timeout && time.is_zero() {
        reader.report(Mistake::new(node.value_at("timeout"), "a provider takes a `timeout` of zero for no timeout"));
    }
    let (fits, expected) = match fault {
        Fault::Timeout => (matches!(operation, Create | Update | Delete), "only Create, Update and Delete time out"),
        _ => (
            matches!(operation, Check | Diff | Create | Read | Update | Delete),
            "a fault can be injected into Check, Diff, Create, Read, Update or Delete",
        ),
    };
    if !fits {
        reader.report(Mistake::new(node.value_at("method"), expected));
    }
    let selection = Selection(keys.resources.clone().unwrap_or_default());
    Some(InjectedFault { fault, operation, selection, time, within: keys.within })
}
