//! The values that a log says are secret. It also holds them unmarked, wherever a provider takes no secrets.

use model::{Method, urn};
use pulumi_stress_proto::special;
use secrets::find;
use serde_json::{Value, value::RawValue};

use super::Entry;

/// A message without any of these has no secret, and need not be parsed.
const MARKS: [&str; 2] = [special::SIGNATURE, "Secret"];

/// The text of each secret in an entry.
pub fn secrets_in(entry: &Entry) -> Vec<String> {
    let has_marks = |raw: Option<&RawValue>| raw.is_some_and(|raw| MARKS.iter().any(|mark| raw.get().contains(mark)));
    let has_settings = matches!(entry.method(), Method::CheckConfig | Method::Configure);
    let request = if has_settings || has_marks(entry.request) { entry.request_tree() } else { Value::Null };
    let response = if has_marks(entry.response) { entry.response_tree() } else { Value::Null };
    let mut texts = Vec::new();
    let add = &mut |text: &str| texts.push(text.to_owned());
    let settings = ["news", "args"].into_iter().filter(|_| has_settings).filter_map(|key| request[key].as_object());
    settings.for_each(|settings| find::credentials(settings, add));
    let type_token = request["urn"].as_str().map(urn::type_of).or(request["type"].as_str());
    for message in [&request, &response] {
        find::secrets(message, add);
        for key in message["configSecretKeys"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            find::texts(&message["config"][key], add);
        }
        let bags = message.as_object().filter(|_| type_token == Some(find::KUBERNETES_SECRET));
        bags.into_iter().flat_map(|fields| fields.values()).for_each(|bag| find::kubernetes_data(bag, add));
    }
    texts
}

#[test]
fn finds_credentials_and_marks_in_a_providers_settings() {
    let nested = serde_json::json!({"role": special::secret("marked".into())}).to_string();
    let args = serde_json::json!({"region": "north", "password": "unmarked", "assume": nested});
    let line = serde_json::json!({"method": "/pulumirpc.ResourceProvider/Configure", "request": {"args": args}});
    assert_eq!(secrets_in(&serde_json::from_str(&line.to_string()).unwrap()), ["unmarked", "marked"]);
}
