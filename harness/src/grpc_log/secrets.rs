//! The values that a log says are secret. It also holds them unmarked, wherever a provider takes no secrets.

use pulumi_stress_proto::special;
use serde_json::Value;

use super::Entry;

/// The text of each secret in an entry.
pub fn secrets_in(entry: &Entry) -> Vec<String> {
    let has_marks = |raw: Option<&serde_json::value::RawValue>| {
        raw.is_some_and(|raw| [special::SIGNATURE, "onfigSecretKeys"].iter().any(|mark| raw.get().contains(mark)))
    };
    let request = if has_marks(entry.request) { entry.request_tree() } else { Value::Null };
    let response = if has_marks(entry.response) { entry.response_tree() } else { Value::Null };
    let mut texts = Vec::new();
    for message in [&request, &response] {
        let is_marked = |value: &&Value| {
            special::is_secret(value) || special::signature(value) == Some(special::OUTPUT) && value["secret"] == true
        };
        special::descendants(message).filter(is_marked).for_each(|secret| leaves(&secret["value"], &mut texts));
        for key in message["configSecretKeys"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            leaves(&message["config"][key], &mut texts);
        }
    }
    texts
}

/// Structured configuration is JSON inside text, and its parts are secret too.
fn leaves(value: &Value, texts: &mut Vec<String>) {
    for value in special::descendants(value) {
        match value {
            Value::Number(number) => texts.push(number.to_string()),
            Value::String(text) if !is_marker(text) => {
                texts.push(text.clone());
                if let Ok(inner @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                    leaves(&inner, texts);
                }
            }
            _ => {}
        }
    }
}

fn is_marker(text: &str) -> bool {
    [special::SECRET, special::ASSET, special::ARCHIVE, special::REFERENCE, special::OUTPUT].contains(&text)
        || special::UNKNOWNS.contains(&text)
}
