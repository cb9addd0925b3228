//! Keeps the values of secrets out of everything that is stored or shown.

use std::{borrow::Cow, collections::HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use pulumi_stress_proto::special;
use serde_json::Value;

use super::escapes;

/// Masking a shorter secret, such as "1" or "on", would garble every message and so give it away.
const SHORTEST: usize = 4;
/// Of a longer secret, each piece of this length is masked by itself, so that an excerpt is caught too.
const PIECE: usize = 256;
pub const MASK: &str = "[secret]";

#[derive(Default)]
pub struct Masker {
    patterns: HashSet<String>,
    /// Built when it is needed, since most secrets never meet any text.
    matcher: Option<AhoCorasick>,
}

impl Masker {
    /// Masks `secret` as it is, line by line, however it is escaped, and in base64, alone or within a longer text.
    pub fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST || special::UNKNOWNS.contains(&secret) || self.patterns.contains(secret) {
            return;
        }
        let forms = spellings(secret).into_iter().chain([secret.replace(' ', "+")]).chain(within_base64(secret));
        let forms = Vec::from_iter(forms);
        for mut form in forms.iter().map(String::as_str).chain(secret.lines().map(str::trim)) {
            while form.len() >= SHORTEST {
                let length = if form.len() < 2 * PIECE { form.len() } else { form.floor_char_boundary(PIECE) };
                if self.patterns.insert(form[..length].to_owned()) {
                    self.matcher = None;
                }
                form = &form[length..];
            }
        }
    }

    /// Masks the text of every secret in a tree.
    pub fn add_from(&mut self, tree: &Value) {
        for secret in special::descendants(tree).filter(|value| holds_secret(value)) {
            for value in special::descendants(&secret["value"]) {
                match value {
                    Value::String(text) if !is_signature(text) => self.add(text),
                    Value::Number(number) => self.add(&number.to_string()),
                    _ => {}
                }
            }
        }
    }

    pub fn mask<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if self.patterns.is_empty() {
            return text.into();
        }
        let matcher = self.matcher.get_or_insert_with(|| {
            let builder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.patterns);
            builder.expect("the patterns are short")
        });
        let mut found: Vec<_> = matcher.find_iter(text).map(|found| (found.start(), found.end())).collect();
        if text.contains(['%', '\\']) {
            let (plain, offsets) = escapes::undone(text);
            found.extend(matcher.find_iter(&plain).map(|found| (offsets[found.start()], offsets[found.end()])));
            found.sort_unstable();
        }
        if found.is_empty() {
            return text.into();
        }
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in found {
            masked += text.get(done..start).unwrap_or_default();
            masked += if masked.ends_with(MASK) { "" } else { MASK };
            done = done.max(text.ceil_char_boundary(end));
        }
        (masked + &text[done..]).into()
    }

    pub fn mask_in_place(&mut self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Masks a tree: secrets whole, and their text wherever it reappears unmarked.
    pub fn mask_tree(&mut self, tree: &mut Value) {
        let mut pending = vec![tree];
        while let Some(value) = pending.pop() {
            if holds_secret(value) {
                *value = MASK.into();
                continue;
            }
            // A manifest cannot mark these, as an SDK does.
            if value["apiVersion"] == "v1" && value["kind"] == "Secret" {
                for key in ["data", "stringData"] {
                    let entries = value.get_mut(key).and_then(Value::as_object_mut);
                    entries.into_iter().flat_map(|all| all.values_mut()).for_each(|entry| *entry = MASK.into());
                }
            }
            match value {
                Value::Number(number) if self.mask(&number.to_string()) == MASK => *value = MASK.into(),
                Value::String(text) => self.mask_in_place(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
    }
}

/// A secret as it is, escaped as in JSON, and in base64.
pub fn spellings(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    [secret.into(), quoted[1..quoted.len() - 1].into(), BASE64_STANDARD.encode(secret)]
}

/// The characters that depend on the secret alone, for each place that it can have in a group of three bytes.
fn within_base64(secret: &str) -> impl Iterator<Item = String> {
    let whole_groups = move |skipped: usize| {
        let rest = &secret.as_bytes()[skipped..];
        BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3])
    };
    // Fewer characters would turn up in other base64 by chance.
    (0..3).map(whole_groups).filter(|encoded| encoded.len() >= 8)
}

pub fn holds_secret(value: &Value) -> bool {
    special::is_secret(value) || special::signature(value) == Some(special::OUTPUT) && value["secret"] == true
}

pub fn is_signature(text: &str) -> bool {
    [special::SECRET, special::ASSET, special::ARCHIVE, special::REFERENCE, special::OUTPUT].contains(&text)
}

#[cfg(test)]
mod tests {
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
}
