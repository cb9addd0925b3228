//! Learns which values bring back a fault that is known already. Each such case costs a launch of the provider and the
//! rest of its batch, and shows nothing new.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::batch::Case;

/// Deeper values are too various to be seen twice.
const MOST_DEPTH: usize = 4;
/// Where so many kinds of value have stopped the provider, one stop is enough to avoid another kind.
const FATAL_KINDS: usize = 2;
/// A feature is avoided if at least one in so many of its cases has stopped the provider.
const RAREST: u64 = 4;

/// A place and the kind of value there, such as `.metadata.name` and a secret, or `.metadata.labels.*` and null.
type Feature<'a> = (String, &'a str);

#[derive(Default)]
pub struct Repeats {
    /// By place, and then by kind.
    counts: HashMap<String, HashMap<String, Counts>>,
    /// The cases since the last stop, and between the few before it.
    run: usize,
    last_runs: VecDeque<usize>,
}

#[derive(Default)]
struct Counts {
    stopped: u64,
    survived: u64,
}

impl Counts {
    fn is_fatal(&self) -> bool {
        self.stopped > 0 && self.stopped * RAREST >= self.stopped + self.survived
    }
}

impl Repeats {
    fn of(&mut self, (place, kind): Feature) -> &mut Counts {
        self.counts.entry(place).or_default().entry(kind.into()).or_default()
    }

    /// The provider has responded to the first inputs of this case.
    pub fn survived(&mut self, case: &Case) {
        self.run += 1;
        features(&case.inputs[..1]).into_iter().for_each(|it| self.of(it).survived += 1);
    }

    pub fn stopped(&mut self, case: &Case) {
        self.last_runs.push_front(std::mem::take(&mut self.run));
        self.last_runs.truncate(3);
        features(&case.inputs).into_iter().for_each(|it| self.of(it).stopped += 1);
    }

    /// How many cases the provider has taken between two stops, of late. None if nothing has stopped it.
    pub fn usual_run(&self) -> Option<usize> {
        self.last_runs.iter().copied().chain([self.run]).max().filter(|_| !self.last_runs.is_empty())
    }

    pub fn is_likely(&self, case: &Case) -> bool {
        features(&case.inputs).iter().any(|(place, kind)| {
            let Some(kinds) = self.counts.get(place) else { return false };
            let is_known = || kinds.values().filter(|counts| counts.is_fatal()).count() > FATAL_KINDS;
            kinds.get(*kind).is_some_and(|counts| counts.is_fatal() && (counts.stopped > 1 || is_known()))
        })
    }
}

fn features(all_inputs: &[Value]) -> HashSet<Feature<'_>> {
    let mut found = HashSet::new();
    all_inputs.iter().for_each(|inputs| add_members("", inputs, MOST_DEPTH, &mut found));
    found
}

fn add_members<'a>(path: &str, value: &'a Value, depth: usize, found: &mut HashSet<Feature<'a>>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.as_str(), field));
    let items = value.as_array().into_iter().flatten().map(|item| ("*", item));
    for (key, member) in fields.chain(items).filter(|_| depth > 0) {
        let (own, kind) = (format!("{path}.{key}"), kind(member));
        add_members(&own, member, depth - 1, found);
        found.extend([(own, kind), (format!("{path}.*"), kind)]);
    }
}

fn kind(value: &Value) -> &str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "text",
        Value::Array(_) => "list",
        Value::Object(fields) => fields.keys().find(|key| key.starts_with("fn::")).map_or("object", String::as_str),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn case(inputs: Value) -> Case {
        Case { token: "a:b:C".into(), inputs: vec![inputs], is_well_typed: false }
    }

    #[test]
    fn only_what_has_stopped_the_provider_twice_and_is_seldom_harmless_is_avoided() {
        let (mut repeats, fatal) = (Repeats::default(), |key: &str| case(json!({"name": "a", "tags": {key: null}})));
        let harmless = case(json!({"name": "b", "tags": {"colour": "red"}}));
        (0..10).for_each(|_| repeats.survived(&harmless));
        repeats.stopped(&fatal("one"));
        assert!(!repeats.is_likely(&fatal("two")));
        repeats.stopped(&fatal("two"));
        assert!(repeats.is_likely(&fatal("three")));
        assert!(!repeats.is_likely(&harmless) && !repeats.is_likely(&case(json!({"name": null}))));
    }

    #[test]
    fn at_a_place_where_other_kinds_were_fatal_each_kind_is_tried_once() {
        let (mut repeats, with) = (Repeats::default(), |value: Value| case(json!({"spec": value})));
        [json!(1), json!("a"), json!(true)].into_iter().for_each(|value| repeats.stopped(&with(value)));
        assert!(repeats.is_likely(&with(json!(false))) && !repeats.is_likely(&with(json!([]))));
    }
}
