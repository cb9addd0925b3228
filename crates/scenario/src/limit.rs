//! `--limit KEY=VALUE`: one of a scenario's `limits`, given on the command line.

use std::str::FromStr;

use model::Limits;
use serde_json::Value;
use yaml::{Data, Entry, Node, Span};

use super::{Scenario, parse_bytes, parse_duration, quantity::parse_count};

const KEYS: &str = "deadline, start, stall, spin, exit, memory, message_bytes and depth";

/// Its key is known, and its value is valid.
#[derive(Clone, Debug)]
pub struct Limit {
    key: String,
    value: String,
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as stall=2m or memory=1GiB")?;
        let limit = Self { key: key.trim().into(), value: value.trim().into() };
        limit.try_apply(&mut Limits::default()).map(|()| limit)
    }
}

impl Limit {
    pub fn key(&self) -> &str {
        &self.key
    }

    /// As it is written in a scenario.
    pub fn value(&self) -> Value {
        self.value.parse::<u64>().map_or_else(|_| self.value.clone().into(), Value::from)
    }

    pub fn apply(&self, limits: &mut Limits) {
        self.try_apply(limits).expect("it was tried when it was parsed");
    }

    fn try_apply(&self, limits: &mut Limits) -> Result<(), String> {
        let zero = || format!("`{}` must be more than zero", self.key);
        let time = || Some(parse_duration(&self.value)?).filter(|time| !time.is_zero()).ok_or_else(zero);
        match &*self.key {
            "deadline" => limits.deadline = time()?,
            "start" => (limits.start, limits.setup) = (time()?, time()?),
            "stall" => limits.stall = time()?,
            "spin" => limits.spin = time()?,
            "exit" => limits.exit = time()?,
            "memory" => {
                limits.memory_bytes = Some(Some(parse_bytes(&self.value)?).filter(|bytes| *bytes > 0).ok_or_else(zero)?)
            }
            "message_bytes" => limits.message_bytes = parse_bytes(&self.value)?,
            "depth" => limits.depth = Some(parse_count(&self.value)?.try_into().map_err(|_| "it is too large")?),
            key => return Err(format!("there is no limit `{key}`; the limits are {KEYS}")),
        }
        Ok(())
    }
}

impl Scenario {
    /// As if the file had these under `limits`, in place of its own.
    pub fn with_limits(mut self, limits: &[Limit]) -> Self {
        for limit in limits {
            let mut section = self.root.get("limits").cloned().unwrap_or_else(|| Node::map(Span::START, []));
            let value = Node::computed(section.at, &limit.value());
            insert(&mut section, limit.key(), value);
            insert(&mut self.root, "limits", section);
        }
        self
    }

    /// As if the file had these entries under `waive` too, and, if `strict`, that key.
    pub fn with_severities(mut self, waivers: &[Value], strict: bool) -> Self {
        if !waivers.is_empty() {
            let own = self.root.get("waive").map_or(&[][..], |node| node.items().unwrap_or(std::slice::from_ref(node)));
            let mut list = Node::computed(Span::START, &Value::Array(Vec::new()));
            let given = waivers.iter().map(|waiver| Node::computed(Span::START, waiver));
            list.data = Data::List(own.iter().cloned().chain(given).collect::<Vec<_>>().into());
            insert(&mut self.root, "waive", list);
        }
        if strict {
            insert(&mut self.root, "strict", Node::computed(Span::START, &true.into()));
        }
        self
    }
}

/// Does nothing to what is no map, which is a mistake that is reported later.
fn insert(map: &mut Node, key: &str, value: Node) {
    let key_at = map.key_at(key);
    if let Data::Map(entries) = &mut map.data {
        std::sync::Arc::make_mut(entries).insert(key.into(), Entry { key_at, value });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_limit_of_a_scenario_can_be_given_and_means_the_same() {
        let text = "{version: 1, resources: {a: {type: 'a:b:C'}}, limits: {stall: 1h, exit: 9s}}";
        let scenario = Scenario::parse("s.yaml", text, ".".as_ref()).unwrap();
        let limits_of = |scenario: Scenario| scenario.plan(&Default::default()).unwrap().limits;
        let given = [
            "deadline=1h",
            "start=1m",
            "stall=20s",
            "spin=2s",
            "exit=1s",
            "memory=1GiB",
            "message_bytes=1000",
            "depth=9",
        ];
        for limit in given.map(|text| text.parse::<Limit>().unwrap()) {
            let mut expected = limits_of(scenario.clone());
            limit.apply(&mut expected);
            assert_eq!(limits_of(scenario.clone().with_limits(&[limit])), expected);
        }
        for bad in ["stall", "stall=0s", "stall=soon", "memory=0", "depth=-1", "stal=1s"] {
            assert!(bad.parse::<Limit>().is_err(), "{bad}");
        }
    }
}
