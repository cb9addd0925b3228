//! Keeps the values of secrets out of everything that is stored or shown.

use std::{borrow::Cow, collections::HashSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use pulumi_stress_proto::special;
use serde_json::Value;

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
    /// Masks `secret` as it is, line by line, escaped as in JSON, and in base64.
    pub fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST || special::UNKNOWNS.contains(&secret) || self.patterns.contains(secret) {
            return;
        }
        let forms = spellings(secret);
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
        if !matcher.is_match(text) {
            return text.into();
        }
        let mut masked = String::new();
        matcher.replace_all_with(text, &mut masked, |_, _, masked| {
            masked.push_str(if masked.ends_with(MASK) { "" } else { MASK });
            true
        });
        masked.into()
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
            match value {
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

fn holds_secret(value: &Value) -> bool {
    special::is_secret(value) || special::signature(value) == Some(special::OUTPUT) && value["secret"] == true
}

fn is_signature(text: &str) -> bool {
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
    fn masks_a_tree_whether_or_not_a_secret_is_marked() {
        let mut tree = json!({"marked": special::secret(json!("hunter2")), "pin": special::secret(json!(1)), "copy": ["x hunter2"]});
        let mut masker = Masker::default();
        masker.add_from(&tree);
        masker.mask_tree(&mut tree);
        assert_eq!(tree, json!({"marked": "[secret]", "pin": "[secret]", "copy": ["x [secret]"]}));
    }
}
