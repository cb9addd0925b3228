//! Replaces known secrets wherever their text appears.

use std::{borrow::Cow, collections::HashSet, hash::BuildHasher, ops::Range};

use foldhash::quality::RandomState;
use pulumi_stress_proto::special;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    MASK,
    decode::{Base64, Unescaped},
    find,
    fingerprints::Fingerprints,
    merged, quoted, redact,
};

/// A JSON log line may hold an error that quotes JSON with a URL in it.
const MOST_ESCAPINGS: u8 = 3;
/// A longer secret is no part of a query string, where a space becomes `+`.
const LONGEST_IN_QUERY: usize = 4 << 10;
/// The fields of events and results that name our own things, and that other fields or files refer to.
const OWN_FIELDS: [&str; 8] = ["evidence", "file", "folder", "method", "scenario", "signal", "started", "target"];

/// It keeps only hashes of the secrets. Adding one costs time in proportion to its length, and so does masking a text.
#[derive(Default)]
pub struct Masker {
    fingerprints: Fingerprints,
    /// The hashes of whole secrets, since most are seen in many messages.
    added: HashSet<u64, RandomState>,
}

impl Masker {
    /// Masks `secret` as it is, line by line, however it is escaped, and in base64, alone or within a longer text.
    pub fn add(&mut self, secret: &str) {
        if special::UNKNOWNS.contains(&secret) || !self.added.insert(self.added.hasher().hash_one(secret)) {
            return;
        }
        self.fingerprints.insert(secret.as_bytes());
        for line in secret.lines().map(str::trim).filter(|line| line.len() < secret.len()) {
            self.fingerprints.insert(line.as_bytes());
        }
        if secret.len() <= LONGEST_IN_QUERY && secret.contains(' ') && !secret.contains('\n') {
            self.fingerprints.insert(secret.replace(' ', "+").as_bytes());
        }
    }

    /// Masks the text of every secret in a tree.
    pub fn add_from(&mut self, tree: &Value) {
        find::secrets(tree, &mut |secret| self.add(secret));
    }

    /// It changes whenever a secret is added, so that text that was masked before can be masked again.
    pub fn revision(&self) -> usize {
        self.fingerprints.len()
    }

    /// Whether [`Self::mask`] would change `text`.
    pub fn finds_any(&self, text: &str) -> bool {
        matches!(self.mask(text), Cow::Owned(_))
    }

    /// Masking a text twice gives the same as masking it once.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.ranges(text);
        if found.is_empty() {
            return text.into();
        }
        found.extend(text.match_indices(MASK).map(|(start, _)| start..start + MASK.len()));
        let (mut masked, mut done) = (String::new(), 0);
        for range in merged(found) {
            masked += &text[done..range.start];
            masked += MASK;
            done = range.end;
        }
        masked += &text[done..];
        if masked == text { text.into() } else { masked.into() }
    }

    /// Where the secrets in a text are, in order and apart from each other.
    pub fn ranges(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::from_iter(quoted::in_program(text).chain(quoted::in_urls(text)));
        if self.revision() > 0 {
            self.find(text.as_bytes(), MOST_ESCAPINGS, &mut |range| {
                let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
                // A secret that repeats itself is found at every byte.
                match found.last_mut() {
                    Some(last) if last.contains(&range.start) => last.end = last.end.max(range.end),
                    _ => found.push(range),
                }
            });
        }
        merged(found)
    }

    fn find(&self, text: &[u8], escapings: u8, found: &mut dyn FnMut(Range<usize>)) {
        self.fingerprints.find(text, &mut |range| found(range));
        match Unescaped::of(text).filter(|_| escapings > 0) {
            Some(plain) => self.find(&plain.bytes, escapings - 1, &mut |range| found(plain.source(range))),
            None => Base64::each(text, |plain| {
                self.fingerprints.find(plain.bytes, &mut |range| found(plain.source(range)));
            }),
        }
    }

    /// Tells whether there was a secret.
    pub fn mask_in_place(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask(text) else { return false };
        *text = masked;
        true
    }

    /// Masks a tree of properties: secrets whole, and their text wherever it reappears unmarked, in keys too.
    pub fn mask_tree(&self, tree: &mut Value) {
        redact::whole_secrets(tree, &mut |secret| *secret = MASK.into());
        redact::keys(tree, &|key| self.mask(key).into_owned());
        let mut pending = vec![tree];
        while let Some(value) = pending.pop() {
            match value {
                Value::Number(number) if self.mask(&number.to_string()) == MASK => *value = MASK.into(),
                Value::String(text) => _ = self.mask_in_place(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
    }

    /// Masks every text in an event, a result or the like, so that a field is safe without anybody listing it.
    /// None if it has no secret.
    pub fn mask_fields<T: Serialize + DeserializeOwned>(&self, record: &T) -> Option<T> {
        let tree = serde_json::to_value(record).ok()?;
        // A secret such as "error" may be in the name of a variant, which must stay what it is.
        let is_variant = |text: &str| text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
        let all = self.masked_fields(tree.clone(), |_| false)?;
        T::deserialize(all).ok().or_else(|| T::deserialize(self.masked_fields(tree, is_variant)?).ok())
    }

    fn masked_fields(&self, mut tree: Value, is_spared: impl Fn(&str) -> bool) -> Option<Value> {
        let (mut pending, mut has_changed) = (vec![("", &mut tree)], false);
        while let Some((key, value)) = pending.pop() {
            match value {
                Value::String(text) if !OWN_FIELDS.contains(&key) && !is_spared(text) => {
                    has_changed |= self.mask_in_place(text);
                }
                Value::Array(items) => pending.extend(items.iter_mut().map(|item| (key, item))),
                Value::Object(fields) => pending.extend(fields.iter_mut().map(|(key, field)| (key.as_str(), field))),
                _ => {}
            }
        }
        has_changed.then_some(tree)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Masker {
    fn from_iter<I: IntoIterator<Item = S>>(secrets: I) -> Self {
        let mut masker = Self::default();
        secrets.into_iter().for_each(|secret| masker.add(secret.as_ref()));
        masker
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use model::{Finding, Kind};
    use serde_json::json;

    use super::*;

    #[test]
    fn masks_a_secret_in_each_of_its_spellings() {
        let mut masker = Masker::default();
        masker.add_from(&json!({"a": special::secret(json!({"key": "first line\nsecond \"line\""})), "b": "public"}));
        assert_eq!(masker.mask("got first line\nsecond \"line\"."), "got [secret].");
        assert_eq!(masker.mask(r#"{"k":"first line\nsecond \"line\""}"#), r#"{"k":"[secret]"}"#);
        assert_eq!(masker.mask("> second \"line\""), "> [secret]");
        assert_eq!(masker.mask("Zmlyc3QgbGluZQpzZWNvbmQgImxpbmUi public"), "[secret] public");
    }

    #[test]
    fn masks_a_secret_however_it_is_escaped_or_aligned_in_base64() {
        let (secret, mut masker) = ("Tr0ub&3/é 😀-end", Masker::default());
        masker.add(secret);
        for escaped in [
            r"Tr0ub\u00263/é 😀-end",
            r"Tr0ub&3\/\u00e9 \ud83d\ude00-end",
            r"Tr0ub&3/\xc3\xa9 \xf0\x9f\x98\x80-end",
            "Tr0ub%263%2F%C3%A9%20%F0%9F%98%80-end",
            "Tr0ub&3%2f%c3%a9+😀-end",
        ] {
            assert_eq!(masker.mask(&format!(r"5% é\u12 {escaped}%4")), r"5% é\u12 [secret]%4", "{escaped}");
        }
        for user in ["root:", "admin:", "nobody:"] {
            let masked = masker.mask(&BASE64_STANDARD.encode(format!("{user}{secret}\nmore"))).into_owned();
            // What is left of the secret is two bytes at either end, at most.
            let (before, after) = masked.split_once(MASK).unwrap();
            assert!(before.len() <= user.len().div_ceil(3) * 4 && after.len() <= 12, "{masked}");
        }
    }

    #[test]
    fn masks_a_secret_number_and_the_data_of_a_kubernetes_secret() {
        let object = |text| json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"key": text}});
        let mut tree = json!([special::secret(json!(918273)), 918273, "pin=918273", object("hush")]);
        let mut masker = Masker::default();
        masker.add_from(&tree);
        masker.mask_tree(&mut tree);
        assert_eq!(tree, json!([MASK, MASK, "pin=[secret]", object(MASK)]));
    }

    #[test]
    fn masks_a_tree_whether_or_not_a_secret_is_marked() {
        let mut tree = json!({"marked": special::secret(json!("hunter2")), "pin": special::secret(json!(1)), "copy": ["x hunter2"]});
        let mut masker = Masker::default();
        masker.add_from(&tree);
        masker.mask_tree(&mut tree);
        assert_eq!(tree, json!({"marked": "[secret]", "pin": "[secret]", "copy": ["x [secret]"]}));
    }

    #[test]
    fn masks_a_secret_that_is_encoded_more_than_once() {
        let masker = Masker::from_iter(["a\"b\\c>>>??"]);
        let twice = json!(json!("a\"b\\c>>>??").to_string()).to_string();
        assert_eq!(masker.mask(&twice), r#""\"[secret]\"""#);
        assert_eq!(masker.mask("q=YSJiXGM%2BPj4%2FPw%3D%3D&r"), "q=[secret]&r");
        assert_eq!(Masker::from_iter(["hush"]).mask("/v1/aHVzaA== and aHVzaA"), "/v1/[secret] and [secret]");
    }

    #[test]
    fn masks_an_excerpt_of_a_long_secret() {
        let long = String::from_iter((0..1000).map(|n| format!("{n:04}")));
        let masked = Masker::from_iter([&long]).mask(&long[1001..1300]).into_owned();
        assert!(masked.contains(MASK) && masked.len() < 2 * 64, "{masked}");
    }

    #[test]
    fn masking_twice_changes_nothing_more() {
        let masker = Masker::from_iter(["secret", "cret]"]);
        assert_eq!(masker.mask("a secret"), "a [secret]");
        assert!(!masker.finds_any("a [secret]"));
    }

    #[test]
    fn masks_a_key() {
        let mut tree = json!({"users": {"hunter2": 1, "other": 2}});
        Masker::from_iter(["hunter2"]).mask_tree(&mut tree);
        assert_eq!(tree, json!({"users": {MASK: 1, "other": 2}}));
    }

    #[test]
    fn masks_every_field_of_a_record_but_keeps_its_variants() {
        let finding = |text: &str| {
            let place = Some(format!("a.{text}"));
            Finding::new(Kind::Error, format!("an {text}")).with_path(place.clone()).with_site(place)
        };
        for secret in ["hunter2", "error"] {
            assert_eq!(Masker::from_iter([secret]).mask_fields(&finding(secret)), Some(finding(MASK)));
        }
        assert_eq!(Masker::from_iter(["hunter2"]).mask_fields(&finding("other")), None);
    }
}
