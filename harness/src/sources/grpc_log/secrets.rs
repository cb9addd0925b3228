//! The values that a log says are secret. It also holds them unmarked, wherever a provider takes no secrets.

use model::Method;
use pulumi_stress_proto::special;
use secrets::{holds_secret, is_signature};
use serde_json::{Map, Value};

use super::Entry;

/// A provider's setting with one of these in its name counts as a secret, marked or not.
const CREDENTIALS: [&str; 9] =
    ["auth", "cert", "connection", "credential", "key", "kubeconfig", "pass", "secret", "token"];

/// The text of each secret in an entry.
pub fn secrets_in(entry: &Entry) -> Vec<String> {
    let has_marks = |raw: Option<&serde_json::value::RawValue>| {
        raw.is_some_and(|raw| [special::SIGNATURE, "onfigSecretKeys"].iter().any(|mark| raw.get().contains(mark)))
    };
    let has_settings = matches!(entry.method(), Method::CheckConfig | Method::Configure);
    let request = if has_settings || has_marks(entry.request) { entry.request_tree() } else { Value::Null };
    let response = if has_marks(entry.response) { entry.response_tree() } else { Value::Null };
    let mut texts = Vec::new();
    let settings = ["news", "args"].into_iter().filter(|_| has_settings).filter_map(|key| request[key].as_object());
    settings.for_each(|settings| add_credentials(settings, &mut texts));
    for message in [&request, &response] {
        marked(message, &mut texts);
        for key in message["configSecretKeys"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            leaves(&message["config"][key], &mut texts);
        }
    }
    texts
}

/// A provider's structured settings are JSON inside text, with the marks in it.
fn marked(tree: &Value, texts: &mut Vec<String>) {
    for value in special::descendants(tree) {
        match value {
            _ if holds_secret(value) => leaves(&value["value"], texts),
            Value::String(text) if text.contains(special::SIGNATURE) => {
                serde_json::from_str(text).into_iter().for_each(|inner| marked(&inner, texts));
            }
            _ => {}
        }
    }
}

/// Structured configuration is JSON inside text, and its parts are secret too.
fn leaves(value: &Value, texts: &mut Vec<String>) {
    for value in special::descendants(value) {
        match value {
            Value::Number(number) => texts.push(number.to_string()),
            Value::String(text) if !is_signature(text) && !special::UNKNOWNS.contains(&text.as_str()) => {
                texts.push(text.clone());
                if let Ok(inner @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                    leaves(&inner, texts);
                }
            }
            _ => {}
        }
    }
}

pub fn is_credential(key: &str) -> bool {
    let key = key.to_lowercase();
    CREDENTIALS.iter().any(|word| key.contains(word))
}

/// A default provider's nested settings are JSON inside text. Switches such as `skipCredentialsValidation` are no secrets.
pub fn add_credentials(settings: &Map<String, Value>, secrets: &mut impl Extend<String>) {
    for (key, value) in settings {
        let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let value = parsed.as_ref().filter(|parsed| !parsed.is_number()).unwrap_or(special::revealed(value));
        if is_credential(key) {
            secrets.extend(special::descendants(value).filter_map(Value::as_str).map(str::to_owned));
        } else {
            let nested = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            nested.iter().filter_map(Value::as_object).for_each(|fields| add_credentials(fields, secrets));
        }
    }
}

#[test]
fn finds_credentials_and_marks_in_a_providers_settings() {
    let nested = serde_json::json!({"role": special::secret("marked".into())}).to_string();
    let args = serde_json::json!({"region": "north", "password": "unmarked", "assume": nested});
    let line = serde_json::json!({"method": "/pulumirpc.ResourceProvider/Configure", "request": {"args": args}});
    assert_eq!(secrets_in(&serde_json::from_str(&line.to_string()).unwrap()), ["unmarked", "marked"]);
}
