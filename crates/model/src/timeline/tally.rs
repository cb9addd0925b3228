//! Counts failures by their cause, so that a thousand of one kind cannot push out the only one of another.

use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
};

use crate::urn;

/// How many different causes one group lists. Further ones are counted together.
const MOST_CAUSES: usize = 1_000;
/// A word of hexadecimal digits and separators that is this long is an ID, a time or an address.
const SHORTEST_ID: usize = 12;
/// Stands for the part of a text that differs from one resource or call to the next.
const VARYING: &str = "\0";

/// The first item of each cause, in order of arrival. Items of different groups never have the same cause.
#[derive(Debug)]
pub struct Tally<Group, T> {
    entries: Vec<Counted<T>>,
    groups: HashMap<Group, Causes>,
    hasher: RandomState,
}

#[derive(Debug)]
pub struct Counted<T> {
    pub first: T,
    /// Including the first.
    pub count: u64,
    /// It stands for all causes of its group that came too late to be listed.
    pub is_overflow: bool,
}

/// Indices into the entries.
#[derive(Debug, Default)]
struct Causes {
    by_hash: HashMap<u64, usize>,
    listed: usize,
    overflow: Option<usize>,
}

impl<Group, T> Default for Tally<Group, T> {
    fn default() -> Self {
        Self { entries: Vec::new(), groups: HashMap::new(), hasher: RandomState::new() }
    }
}

impl<Group: Hash + Eq, T> Tally<Group, T> {
    /// Counts one failure of the resource `urn`. `item` is called only if no earlier one had the same `cause`.
    pub fn add(&mut self, group: Group, cause: &str, urn: Option<&str>, item: impl FnOnce() -> T) -> &mut Counted<T> {
        // A resource's name may also be an ordinary word of the text, so the exact text counts too.
        let hashes = [self.hasher.hash_one(cause), self.hasher.hash_one(generalised(cause, urn))];
        let causes = self.groups.entry(group).or_default();
        let known = hashes.iter().find_map(|hash| causes.by_hash.get(hash).copied());
        let index = known.or(causes.overflow).unwrap_or_else(|| {
            let (index, is_overflow) = (self.entries.len(), causes.listed == MOST_CAUSES);
            if is_overflow {
                causes.overflow = Some(index);
            } else {
                causes.listed += 1;
                causes.by_hash.extend(hashes.map(|hash| (hash, index)));
            }
            self.entries.push(Counted { first: item(), count: 0, is_overflow });
            index
        });
        self.entries[index].count += 1;
        &mut self.entries[index]
    }
}

impl<Group, T> Tally<Group, T> {
    pub fn entries(&self) -> &[Counted<T>] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<Counted<T>> {
        self.entries
    }
}

/// `text` without URNs, IDs, times and the name of the resource `urn`. Short numbers stay: 403 is not 500.
fn generalised(text: &str, urn: Option<&str>) -> String {
    let text = match urn.map(|urn| (urn, urn::name_of(urn))) {
        Some((urn, name)) if !name.is_empty() => without_name(&text.replace(urn, VARYING), name),
        _ => text.to_owned(),
    };
    let is_in_word = |c: char| c.is_alphanumeric() || "-:.".contains(c);
    let is_id = |word: &str| {
        let word = word.trim_end_matches([':', '.']);
        let is_hex = |word: &str| {
            word.len() >= SHORTEST_ID && word.chars().all(|c| c.is_ascii_hexdigit() || "-:.TZ".contains(c))
        };
        // As in `vpc-0a1b2c3d4e5f60718`.
        is_hex(word) || word.rsplit('-').next().is_some_and(is_hex)
    };
    let (mut general, mut previous) = (String::with_capacity(text.len()), "");
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        let word = piece.trim_end_matches(|c| !is_in_word(c));
        general += if is_id(word) || previous.eq_ignore_ascii_case("RequestID:") { VARYING } else { word };
        previous = word;
        general += &piece[word.len()..];
    }
    general
}

/// Also takes the random suffix that a provider adds to a name.
fn without_name(text: &str, name: &str) -> String {
    let (mut general, mut copied) = (String::with_capacity(text.len()), 0);
    for (start, _) in text.match_indices(name) {
        let rest = &text[start + name.len()..];
        let suffix = rest.strip_prefix('-').unwrap_or(rest);
        let after_suffix = suffix.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        let rest = if (7..=8).contains(&(suffix.len() - after_suffix.len())) { after_suffix } else { rest };
        if start >= copied
            && !text[..start].ends_with(char::is_alphanumeric)
            && !rest.starts_with(char::is_alphanumeric)
        {
            general += &text[copied..start];
            general += VARYING;
            copied = text.len() - rest.len();
        }
    }
    general + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts after each resource has failed with its text.
    fn counts(failures: &[(&str, &str)]) -> Vec<u64> {
        let mut tally = Tally::default();
        for (name, text) in failures {
            tally.add((), text, Some(&urn::new("dev", "site", None, "a:b:C", name)), || ());
        }
        tally.entries().iter().map(|entry| entry.count).collect()
    }

    #[test]
    fn texts_that_differ_only_in_their_resource_or_in_ids_have_one_cause() {
        assert_eq!(counts(&[("logs", "logs-1a2b3c4 exists"), ("site", "site-99ffee0 exists")]), [2]);
        assert_eq!(counts(&[("a", "not a valid region"), ("b", "not a valid region")]), [2]);
        let request = |id: u8| format!("throttled at 2026-03-01T02:17:0{id}Z, request {id}f3a9c1e-77b2-4c1d-9e0{id}");
        assert_eq!(counts(&[("a", &request(1)), ("b", &request(2))]), [2]);
        let gone = |id: u8| format!("server s-7b5d98dfd07bca3c{id} is gone, RequestID: WIu8SOMo{id}x, sorry");
        assert_eq!(counts(&[("a", &gone(1)), ("b", &gone(2))]), [2]);
    }

    #[test]
    fn other_words_or_codes_are_other_causes() {
        assert_eq!(counts(&[("a", "HTTP 403"), ("a", "HTTP 500"), ("b", "HTTP 403")]), [2, 1]);
        assert_eq!(counts(&[("a", "at handlers.go:1204"), ("b", "at handlers.go:1310")]), [1, 1]);
    }

    #[test]
    fn a_full_group_counts_the_rest_and_leaves_other_groups_their_room() {
        let mut tally = Tally::default();
        (0..MOST_CAUSES + 50).for_each(|number| _ = tally.add("noise", &format!("error {number}"), None, || number));
        tally.add("noise", "error 7", None, || 7);
        tally.add("other", "error 7", None, || 0);
        let [.., overflow, other] = tally.entries() else { panic!() };
        assert_eq!((overflow.first, overflow.count, overflow.is_overflow), (MOST_CAUSES, 50, true));
        assert_eq!((tally.entries()[7].count, other.count, other.is_overflow), (2, 1, false));
    }
}
