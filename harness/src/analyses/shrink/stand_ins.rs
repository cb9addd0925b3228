//! Replaces secrets in what `shrink` writes, since its folder is meant for a bug report.

use secrets::{Masker, redact};
use serde_json::Value;

/// As many of these as a secret had bytes are valid wherever it was, even as base64.
const LETTER: &str = "x";
/// A shorter secret, such as `test`, may be part of another word or name by chance.
const SHORTEST_WITHIN_TEXT: usize = 8;

/// The tree of a scenario and its manifests, with stand-ins for what is marked and for what a run found to be secret.
pub fn tree(mut tree: Value, masker: &Masker) -> Value {
    redact::contents(&mut tree, &mut |value| match value {
        Value::String(text) if !text.contains("${") => *text = LETTER.repeat(text.len()),
        Value::Number(_) => *value = 0.into(),
        _ => {}
    });
    redact::leaves(&mut tree, &mut |value| match value {
        Value::String(original) => *original = text(original, masker),
        _ if value.to_string().len() >= SHORTEST_WITHIN_TEXT && masker.finds_any(&value.to_string()) => {
            *value = 0.into()
        }
        _ => {}
    });
    redact::keys(&mut tree, &|key| text(key, masker));
    tree
}

/// A value or a whole file, with stand-ins for the secrets that are known. Its lines stay.
pub fn text(original: &str, masker: &Masker) -> String {
    let mut text = original.to_owned();
    for range in masker.ranges(original) {
        if range.len() >= SHORTEST_WITHIN_TEXT || range.len() == original.trim_end().len() {
            let lines = original[range.clone()].split('\n').map(|line| LETTER.repeat(line.len()));
            text.replace_range(range, &Vec::from_iter(lines).join("\n"));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_short_secret_is_replaced_only_where_it_stands_alone() {
        let masker = Masker::from_iter(["test", "long-password"]);
        let original =
            json!({"type": "test:index:T", "user": "test", "url": "?p=long-password", "n": {"fn::secret": 7}});
        let replaced =
            json!({"type": "test:index:T", "user": "xxxx", "url": "?p=xxxxxxxxxxxxx", "n": {"fn::secret": 0}});
        assert_eq!(tree(original, &masker), replaced);
        assert_eq!(tree(replaced.clone(), &masker), replaced);
    }
}
