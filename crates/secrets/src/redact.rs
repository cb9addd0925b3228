//! Replaces the secrets in a tree.

use serde_json::Value;

use crate::find::{KUBERNETES_DATA, contents_key, is_kubernetes_secret, is_syntax};

/// Lets `replace` change each secret with its mark, and each value of a Kubernetes Secret.
pub fn whole_secrets(tree: &mut Value, replace: &mut dyn FnMut(&mut Value)) {
    let mut pending = vec![(tree, false)];
    while let Some((value, is_data)) = pending.pop() {
        let has_data = is_kubernetes_secret(value);
        match value {
            _ if contents_key(value).is_some() => replace(value),
            Value::Object(entries) if is_data => entries.values_mut().for_each(&mut *replace),
            Value::Object(fields) => {
                let fields = fields.iter_mut();
                pending.extend(fields.map(|(key, field)| (field, has_data && KUBERNETES_DATA.contains(&key.as_str()))));
            }
            Value::Array(items) => pending.extend(items.iter_mut().map(|item| (item, false))),
            _ => {}
        }
    }
}

/// Lets `replace` change each text and number within a secret. The marks and the shape stay.
pub fn contents(tree: &mut Value, replace: &mut dyn FnMut(&mut Value)) {
    whole_secrets(tree, &mut |secret| leaves(secret, replace));
}

/// Lets `replace` change each text and number of the user's in a tree, secret or not.
pub fn leaves(tree: &mut Value, replace: &mut dyn FnMut(&mut Value)) {
    let mut pending = vec![tree];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(_) | Value::Number(_) => replace(value),
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                let is_users = Vec::from_iter(fields.keys().map(|key| !is_syntax(fields, key)));
                pending.extend(
                    fields.values_mut().zip(is_users).filter_map(|(field, is_users)| is_users.then_some(field)),
                );
            }
            _ => {}
        }
    }
}

/// Gives each key in a tree the name that `rename` makes of it.
pub fn keys(tree: &mut Value, rename: &dyn Fn(&str) -> String) {
    let mut pending = vec![tree];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                *fields = std::mem::take(fields).into_iter().map(|(key, field)| (rename(&key), field)).collect();
                pending.extend(fields.values_mut());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::special::secret;
    use serde_json::json;

    use super::*;

    #[test]
    fn replaces_the_contents_of_secrets_and_nothing_else() {
        let tree = |hidden: &str| {
            json!([
                "public",
                secret(json!({"key": [hidden, true]})),
                {"fn::secret": [hidden, {"fn::readFile": "key.pem"}]},
                {"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "data": {"key": hidden}},
                {"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "public"}},
            ])
        };
        let mut redacted = tree("hidden");
        contents(&mut redacted, &mut |value| *value = "x".into());
        assert_eq!(redacted, tree("x"));
    }
}
