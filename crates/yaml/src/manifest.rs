//! Kubernetes manifests.

use serde_json::Value;

use super::{Dialect, Numbers, Source, documents};

/// What `kubernetes:yaml:decode` returns: each document that has an `apiVersion` and a `kind`, with lists unexpanded.
///
/// As in the provider's response, keys whose value is null are left out.
pub fn manifest_objects(text: &str) -> Result<Vec<Value>, String> {
    let mut mistakes = Vec::new();
    let read = documents(&Source::new("", text).text, Dialect::Kubernetes, &mut mistakes);
    let read = read.and_then(|documents| mistakes.into_iter().next().map_or(Ok(documents), Err));
    let documents = read.map_err(|mistake| mistake.in_one_line("manifest"))?;
    let is_object =
        |value: &Value| ["apiVersion", "kind"].iter().all(|key| value[key].as_str().is_some_and(|s| !s.is_empty()));
    Ok(documents
        .iter()
        .map(|document| document.to_value(Numbers::ByValue))
        .filter(is_object)
        .map(without_nulls)
        .collect())
}

fn without_nulls(mut object: Value) -> Value {
    let mut pending = vec![&mut object];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                fields.retain(|_, value| !value.is_null());
                pending.extend(fields.values_mut());
            }
            _ => {}
        }
    }
    object
}
