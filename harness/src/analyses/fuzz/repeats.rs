//! Learns which values bring back a fault that is known already. Each such case costs a launch of the provider and the
//! rest of its batch, and shows nothing new.

use std::collections::{HashMap, HashSet, VecDeque};

use secrets::find;
use serde_json::Value;

/// Deeper values are too various to be seen twice.
const MOST_DEPTH: usize = 4;
/// Where so many kinds of value have stopped the provider, one stop is enough to avoid another kind.
const FATAL_KINDS: usize = 2;
/// A feature is avoided if at least one in so many of its cases has stopped the provider.
const RAREST: u64 = 4;

/// A place and the kind of value there, such as `.metadata.name` and a secret text, or `.metadata.labels.*` and null.
type Feature = (String, String);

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
        self.counts.entry(place).or_default().entry(kind).or_default()
    }

    /// The provider has responded to these inputs.
    pub fn survived(&mut self, inputs: &Value) {
        self.run += 1;
        features(inputs).into_iter().for_each(|it| self.of(it).survived += 1);
    }

    pub fn stopped(&mut self, inputs: &Value) {
        self.last_runs.push_front(std::mem::take(&mut self.run));
        self.last_runs.truncate(3);
        features(inputs).into_iter().for_each(|it| self.of(it).stopped += 1);
    }

    /// How many cases the provider has taken between two stops, of late. None if nothing has stopped it.
    pub fn usual_run(&self) -> Option<usize> {
        self.last_runs.iter().copied().chain([self.run]).max().filter(|_| !self.last_runs.is_empty())
    }

    pub fn is_likely(&self, inputs: &Value) -> bool {
        let is_fatal = |(place, kind): &Feature| {
            let Some(kinds) = self.counts.get(place) else { return false };
            let is_known = || kinds.values().filter(|counts| counts.is_fatal()).count() > FATAL_KINDS;
            kinds.get(kind).is_some_and(|counts| counts.is_fatal() && (counts.stopped > 1 || is_known()))
        };
        !self.last_runs.is_empty() && features(inputs).iter().any(is_fatal)
    }
}

fn features(inputs: &Value) -> HashSet<Feature> {
    let mut found = HashSet::new();
    add_members(Some(""), inputs, MOST_DEPTH, &mut found);
    found
}

/// `path` is None below [`MOST_DEPTH`].
fn add_members(path: Option<&str>, value: &Value, depth: usize, found: &mut HashSet<Feature>) {
    let path = path.filter(|_| depth > 0);
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.as_str(), field));
    let items = value.as_array().map_or(&[][..], Vec::as_slice);
    for (key, member) in fields.chain(items.iter().map(|item| ("*", item))) {
        let (own, plain) = (path.map(|path| format!("{path}.{key}")), revealed(member));
        add_members(own.as_deref(), plain, depth.saturating_sub(1), found);
        for place in own.into_iter().chain(path.map(|path| format!("{path}.*"))) {
            // What is fatal in plain text is mostly so in a secret too, but not the other way round.
            found.extend(find::contents(member).map(|_| (place.clone(), format!("secret {}", kind(plain)))));
            found.insert((place, kind(plain).into()));
        }
    }
    // Code that takes all members to be like the first fails wherever the list is.
    let mut kinds = items.iter().map(|item| kind(revealed(item)));
    let first = kinds.next().unwrap_or_default();
    found.extend(kinds.filter(|other| *other != first).map(|other| (format!("after {first} in a list"), other.into())));
}

fn revealed(value: &Value) -> &Value {
    find::contents(value).map_or(value, revealed)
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
    use crate::analyses::provider_schema::arbitrary::secret;

    #[test]
    fn only_what_has_stopped_the_provider_twice_and_is_seldom_harmless_is_avoided() {
        let (mut repeats, fatal) = (Repeats::default(), |key: &str| json!({"name": "a", "tags": {key: null}}));
        let harmless = json!({"name": "b", "tags": {"colour": "red"}});
        (0..10).for_each(|_| repeats.survived(&harmless));
        repeats.stopped(&fatal("one"));
        assert!(!repeats.is_likely(&fatal("two")));
        repeats.stopped(&fatal("two"));
        assert!(repeats.is_likely(&fatal("three")));
        assert!(!repeats.is_likely(&harmless) && !repeats.is_likely(&json!({"name": null})));
    }

    #[test]
    fn at_a_place_where_other_kinds_were_fatal_each_kind_is_tried_once() {
        let (mut repeats, with) = (Repeats::default(), |value: Value| json!({"spec": value}));
        [json!(1), json!("a"), json!(true)].into_iter().for_each(|value| repeats.stopped(&with(value)));
        assert!(repeats.is_likely(&with(json!(false))) && !repeats.is_likely(&with(json!([]))));
    }

    #[test]
    fn a_secret_is_avoided_for_what_it_holds_and_for_being_one() {
        let mut repeats = Repeats::default();
        (0..10).for_each(|_| repeats.survived(&json!({"name": "a", "spec": secret(json!({}))})));
        for fatal in [json!({"spec": 1}), json!({"name": secret("a".into())})] {
            (0..2).for_each(|_| repeats.stopped(&fatal));
        }
        assert!(repeats.is_likely(&json!({"spec": secret(2.into())})));
        assert!(repeats.is_likely(&json!({"name": secret("b".into())})));
        assert!(!repeats.is_likely(&json!({"name": "b", "spec": secret(json!({}))})));
    }

    #[test]
    fn a_mixed_list_that_was_fatal_at_two_places_is_avoided_at_all() {
        let mut repeats = Repeats::default();
        (0..10).for_each(|_| repeats.survived(&json!({"rules": [{}], "ports": [{}]})));
        repeats.stopped(&json!({"rules": [{}, 1]}));
        repeats.stopped(&json!({"ports": [{}, {}, 2]}));
        assert!(repeats.is_likely(&json!({"a": {"b": {"c": {"d": {"e": [{}, 3]}}}}})));
        assert!(!repeats.is_likely(&json!({"hosts": [{}, {}], "names": ["a", 1]})));
    }
}
