//! The outputs of other samples that an input may want.

use indexmap::IndexSet;
use model::names::{self, words};
use serde_json::Value;

use super::{complaint::Complaint, reference, repair::Repairer};
use crate::analyses::provider_schema::{
    Shape,
    links::{self, Link},
    sample::is_generated,
    slots::Slot,
};

/// Of the outputs that merely end in the same word as an input.
const MOST_SIMILAR: usize = 3;

impl Repairer<'_> {
    /// References to the outputs that the slot's name suggests, or only to the likely ones.
    pub fn linked(&self, slot: &Slot, only_likely: bool) -> Vec<Value> {
        self.linked_as(slot, &slot.full_name(), only_likely)
    }

    /// References that a complaint about the slot suggests: it may say that an ARN is wanted, or what was not found.
    pub fn linked_by(&self, complaint: &Complaint, slot: &Slot) -> Vec<Value> {
        let (said, name) = (words(complaint.text), slot.full_name());
        let mut found = Vec::new();
        let is_named = complaint.quoted_from(slot).is_some() || complaint.is_absence();
        let named = if is_named { self.package.links_named_in(self.token, &name, &said) } else { Vec::new() };
        if complaint.is_absence() {
            found.extend(self.references(slot, &named));
        }
        if names::contains(&said, &["arn"]) {
            found.extend(self.linked_as(slot, &format!("{} arn", links::stem(&words(&name)).join(" ")), true));
        }
        found.extend(self.linked(slot, true));
        found.extend(self.references(slot, &named));
        found
    }

    /// The value of the same identifier elsewhere: in a sample that is already referred to, as a group and its members
    /// have one `directoryId`, or in another input, as `targetOriginId` has that of an `originId`.
    pub fn shared(&self, slot: &Slot, slots: &[Slot]) -> Option<Value> {
        let name = words(&slot.key);
        let is_identifier = name.len() > 1 && links::stem(&name).len() < name.len();
        let is_shared = is_identifier && !names::is_own_name(self.token, &slot.key);
        let is_defined_by = |other: &&Slot| {
            let theirs = words(&other.key);
            is_shared
                && (2..name.len()).contains(&theirs.len())
                && name.ends_with(&theirs)
                && other.parent.pointer != slot.parent.pointer
        };
        let defined = slots
            .iter()
            .filter(is_defined_by)
            .filter_map(|other| other.value.filter(|value| is_generated(value))?.as_str());
        let outputs = self.outputs_in_use(slot, slots, |output| is_shared && output == slot.key);
        outputs.into_iter().chain(defined.filter_map(|text| self.package.fitted(&slot.property, text))).next()
    }

    /// Other identifiers of the samples that are already referred to, as an API's `rootResourceId` is for `parentId`.
    pub fn similar(&self, slot: &Slot, slots: &[Slot]) -> Vec<Value> {
        let name = words(&slot.key);
        let is_identifier = links::stem(&name).len() < name.len() && !names::is_own_name(self.token, &slot.key);
        let mut found = self.outputs_in_use(slot, slots, |output| is_identifier && words(output).last() == name.last());
        // The longer names are less likely to be the sample's own ID.
        found.sort_by_key(|value| value.to_string().len());
        found.into_iter().rev().take(MOST_SIMILAR).collect()
    }

    fn outputs_in_use(&self, slot: &Slot, slots: &[Slot], is_wanted: impl Fn(&str) -> bool) -> Vec<Value> {
        let others = slots.iter().filter(|other| other.parent.pointer.is_empty() && other.key != slot.key);
        let in_use: IndexSet<_> =
            others.filter_map(|other| other.value).flat_map(reference::all_in).map(|(name, _)| name).collect();
        let links = in_use.into_iter().filter_map(self.type_of).flat_map(|token| {
            let outputs = self.package.resources[&token].outputs().filter(|output| is_wanted(output));
            Vec::from_iter(outputs.map(|output| Link { token: token.clone(), output: output.into(), is_likely: true }))
        });
        self.references(slot, &Vec::from_iter(links))
    }

    fn linked_as(&self, slot: &Slot, name: &str, only_likely: bool) -> Vec<Value> {
        if !self.takes_text(slot) {
            return Vec::new();
        }
        let mut known = self.links.lock();
        let links = known.entry(name.into()).or_insert_with(|| self.package.links(self.token, name));
        self.references(slot, links.iter().filter(|link| link.is_likely || !only_likely))
    }

    fn references<'l>(&self, slot: &Slot, links: impl IntoIterator<Item = &'l Link>) -> Vec<Value> {
        let links = links.into_iter().filter(|_| self.takes_text(slot));
        let references = links.filter_map(|link| Some(reference::spelt(&(self.source)(&link.token)?, &link.output)));
        references.filter_map(|text| self.package.fitted(&slot.property, &text)).collect()
    }

    fn takes_text(&self, slot: &Slot) -> bool {
        matches!(self.package.member_shape(&slot.property), Shape::Text)
    }
}
