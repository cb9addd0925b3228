//! The edits that may satisfy a complaint.

use std::collections::HashMap;

use indexmap::IndexSet;
use model::{
    Seed,
    names::{is_own_name, words},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{complaint::Complaint, pattern, reference};
use crate::analyses::provider_schema::{
    Package, Shape, formats,
    links::{self, Link},
    literal,
    prose::{self, regex},
    sample::{self, is_generated},
    slots::{Edit, Slot},
};

/// Of the slots that one complaint mentions, and of the values that it lists.
const MOST_SUSPECTS: usize = 5;
const MOST_LISTED: usize = 3;
/// For a number that is refused without a bound.
const OTHER_NUMBERS: [i64; 5] = [16, 2, 60, 1024, 0];

/// Makes values for the inputs of one type.
pub struct Repairer<'a> {
    pub package: &'a Package,
    pub token: &'a str,
    pub seed: Seed,
    /// The name of a type's resource, if its outputs may be used.
    pub source: &'a dyn Fn(&str) -> Option<String>,
    /// The type of the sample with this name.
    pub type_of: &'a dyn Fn(&str) -> Option<String>,
    pub settings: &'a Value,
    /// Looking through a large schema is slow.
    pub links: &'a Mutex<HashMap<String, Vec<Link>>>,
}

impl Repairer<'_> {
    /// The likeliest first.
    pub fn edits(&self, complaint: &Complaint, slots: &[Slot]) -> Vec<Edit> {
        let suspects: Vec<_> = complaint.suspects(slots).into_iter().take(MOST_SUSPECTS).collect();
        let removals =
            suspects.iter().filter(|slot| slot.value.is_some() && !slot.is_required).map(|slot| slot.remove());
        let mut edits = IndexSet::new();
        if complaint.is_conflict() {
            edits.extend(removals.clone());
        }
        let has_list = !listed(complaint, slots).is_empty();
        if complaint.is_mismatch() && !has_list {
            edits.extend(
                suspects
                    .iter()
                    .filter_map(|slot| complaint.quoted_from(slot))
                    .flat_map(|text| self.copies(text, slots)),
            );
        }
        if complaint.is_omission() || lists_inputs(complaint, slots) {
            let is_empty = |slot: &Slot| slot.value.is_some_and(|value| [json!({}), json!([{}])].contains(value));
            let is_in_empty = |slot: &&Slot| {
                suspects.iter().any(|outer| is_empty(outer) && slot.parent.pointer.starts_with(&outer.place().pointer))
            };
            let absent = suspects.iter().copied().filter(|slot| slot.value.is_none());
            let absent = absent.chain(slots.iter().filter(is_in_empty).take(MOST_SUSPECTS));
            let mut additions: Vec<_> = absent.map(|slot| slot.set(self.first_value(slot))).collect();
            // Another sample may take long to find, and may need this one.
            additions.sort_by_key(|edit| edit.value().is_some_and(|value| reference::all_in(value).next().is_some()));
            edits.extend(additions);
        }
        // A list of values is for one input.
        let is_certain = has_list && suspects.first().is_some_and(|slot| complaint.quoted_from(slot).is_some());
        for slot in suspects.iter().take(if is_certain { 1 } else { MOST_SUSPECTS }) {
            let values = self.values(complaint, slot, slots).into_iter().filter(|value| Some(value) != slot.value);
            edits.extend(values.map(|value| slot.set(value)));
        }
        edits.extend(removals);
        edits.into_iter().collect()
    }

    /// For a refusal that names nothing: each optional input that a provider could well insist on.
    pub fn guesses(&self, slots: &[Slot]) -> Vec<Edit> {
        let rank = |slot: &Slot| match self.package.member_shape(&slot.property) {
            _ if slot.value.is_some() || slot.property.is_deprecated() || slot.key == "timeouts" => None,
            Shape::Object(object) => Some(if object.has_required() { 1 } else { 3 }),
            Shape::Text if is_own_name(self.token, &slot.key) => Some(0),
            Shape::Text => Some(if self.linked(slot, true).is_empty() { 4 } else { 2 }),
            _ => None,
        };
        let mut ranked: Vec<_> = slots.iter().filter_map(|slot| Some((rank(slot)?, slot))).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let made_up = slots.iter().filter(|slot| slot.value.is_some_and(is_generated));
        let similar = made_up.flat_map(|slot| self.similar(slot, slots).into_iter().map(|value| slot.set(value)));
        similar.chain(ranked.into_iter().map(|(_, slot)| slot.set(self.first_value(slot)))).collect()
    }

    /// What the provider's own configuration has for an input of this name, or for a zone of its region.
    pub fn configured(&self, slot: &Slot) -> Vec<Value> {
        let name = words(&slot.key);
        let settings = self.settings.as_object().into_iter().flatten();
        let same = settings
            .filter(|(key, _)| [&name[..], links::stem(&name)].iter().any(|name| name.ends_with(&words(key))))
            .filter_map(|(_, value)| value.as_str());
        let region = self.settings["region"].as_str().filter(|_| name.last().is_some_and(|last| last == "zone"));
        let zones = region.into_iter().flat_map(|region| [format!("{region}a"), format!("{region}-a")]);
        same.map(str::to_owned).chain(zones).filter_map(|text| self.package.fitted(&slot.property, &text)).collect()
    }

    pub fn made_up(&self, slot: &Slot) -> Value {
        self.package.example(&slot.key, &slot.property, self.seed)
    }

    fn first_value(&self, slot: &Slot) -> Value {
        let made_up = self.made_up(slot);
        if made_up == false { true.into() } else { self.linked(slot, true).into_iter().next().unwrap_or(made_up) }
    }

    /// Puts `text` into each other input that could refer to it.
    fn copies(&self, text: &str, slots: &[Slot]) -> Vec<Edit> {
        let rank = |slot: &Slot| {
            ["key", "name", "id"].iter().position(|ending| words(&slot.key).last().is_some_and(|last| last == ending))
        };
        let is_free = |slot: &&Slot| slot.value.is_none_or(|value| is_generated(value) && value != text);
        let mut ranked: Vec<_> = slots.iter().filter(is_free).filter_map(|slot| Some((rank(slot)?, slot))).collect();
        ranked.sort_by_key(|(rank, slot)| (slot.value.is_none(), *rank));
        let edits =
            ranked.into_iter().filter_map(|(_, slot)| Some(slot.set(self.package.fitted(&slot.property, text)?)));
        edits.take(MOST_SUSPECTS).collect()
    }

    fn values(&self, complaint: &Complaint, slot: &Slot, slots: &[Slot]) -> Vec<Value> {
        let fitted = |texts: Vec<String>| -> Vec<Value> {
            texts
                .iter()
                .filter_map(|text| self.package.fitted(&slot.property, text))
                .map(|value| literal(&value))
                .collect()
        };
        let listed = listed(complaint, slots);
        let (word, bounds) = (sample::word(self.seed, &slot.key), complaint.bounds());
        let mut values = fitted(listed.clone());
        match (self.package.member_shape(&slot.property), slot.value) {
            (_, Some(Value::Array(items))) if regex!(r"(?i)\b(element|item|block)").is_match(complaint.text) => {
                let counts = bounds.iter().filter(|count| (1..=20).contains(*count));
                let item = |at: i64| items.first().map(|item| sample::renamed(item, self.seed.with(at.to_le_bytes())));
                values.extend(counts.take(1).map(|count| (0..*count).filter_map(item).collect::<Value>()));
            }
            (Shape::Map(_), Some(map @ Value::Object(fields))) => {
                let (key, member) = fields.iter().next().map_or((&word, &Value::Null), |(key, member)| (key, member));
                let entry = |text: &String| {
                    if complaint.quotes_key_of(map) && member != key {
                        json!({text: member})
                    } else {
                        json!({key: text})
                    }
                };
                values.extend(listed.iter().map(entry).map(|entry| literal(&entry)));
            }
            _ => {}
        }
        match self.package.member_shape(&slot.property) {
            Shape::Boolean => values.push((slot.value != Some(&Value::Bool(true))).into()),
            Shape::Among(choices) => {
                values.extend(fitted(choices.iter().take(MOST_LISTED).map(model::text::plain).collect()))
            }
            Shape::Integer | Shape::Number => {
                values.extend(fitted(bounds.iter().chain(&OTHER_NUMBERS).take(5).map(i64::to_string).collect()));
            }
            Shape::Text if !listed.is_empty() && complaint.quoted_from(slot).is_some() => {}
            Shape::Text | Shape::Any => {
                let is_linked = slot.value.is_some_and(|value| reference::all_in(value).next().is_some());
                let linked = self.linked_by(complaint, slot);
                // An input that refers to a sample is unlikely to do without one.
                values.extend(linked.iter().filter(|_| is_linked).cloned());
                values.extend(self.configured(slot));
                let matching = complaint.pattern().and_then(|pattern| pattern::matching(&pattern, &word));
                values.extend(fitted(matching.into_iter().chain(complaint.affixed(&word)).collect()));
                let lengths = bounds
                    .iter()
                    .filter_map(|length| usize::try_from(*length).ok())
                    .filter(|length| (2..=2048).contains(length));
                let lengths = Vec::from_iter(lengths.take(2));
                // The bounds may have been broken by a name that the provider made up.
                values.extend(fitted(vec![word.clone()]).into_iter().filter(|_| !lengths.is_empty()));
                values.extend(fitted(
                    lengths.iter().map(|length| word.chars().cycle().take(*length).collect()).collect(),
                ));
                values.extend(linked);
                values.extend(self.similar(slot, slots).into_iter().filter(|_| complaint.is_absence()));
                values.extend(fitted(complaint.example().into_iter().collect()));
                values.extend(fitted(formats::mentioned_in(complaint.text, &slot.key, &word)));
                let described = &slot.property.description;
                let quoted = prose::quoted_values(described).into_iter().take(MOST_LISTED);
                values.extend(fitted(prose::suggested_values(described).into_iter().chain(quoted).collect()));
                values.extend(self.linked(slot, false));
                values.extend(fitted(formats::by_name(&slot.key, &word)));
                values.extend(fitted(vec![word]).into_iter().filter(|_| slot.value.is_some()));
            }
            _ => {}
        }
        values.extend(slot.value.is_none().then(|| self.first_value(slot)));
        values
    }
}

/// Whether what a complaint lists is the names of inputs.
fn lists_inputs(complaint: &Complaint, slots: &[Slot]) -> bool {
    let listed = prose::listed_values(complaint.text);
    let is_absent = |name: &String| slots.iter().any(|slot| slot.value.is_none() && words(&slot.key) == words(name));
    listed.len() > 1 && listed.iter().all(is_absent) && !slots.iter().any(|slot| complaint.quoted_from(slot).is_some())
}

/// The first of the values that a complaint lists.
fn listed(complaint: &Complaint, slots: &[Slot]) -> Vec<String> {
    let has_values = !complaint.is_omission() && !complaint.is_conflict() && !lists_inputs(complaint, slots);
    prose::listed_values(complaint.text).into_iter().take(if has_values { MOST_LISTED } else { 0 }).collect()
}
