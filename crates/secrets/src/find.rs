//! Says which values are secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use pulumi_stress_proto::{Bag, Node, special};
use serde_json::{Map, Value};

use crate::quoted;

/// The key with which a scenario marks a secret.
pub const FUNCTION: &str = "fn::secret";
/// Its data is secret even where nothing marks it.
pub const KUBERNETES_SECRET: &str = "kubernetes:core/v1:Secret";
/// The maps of a Kubernetes Secret whose values are secret. A manifest cannot mark them, as an SDK does.
pub const KUBERNETES_DATA: [&str; 2] = ["data", "stringData"];
/// A setting or an environment variable with one of these in its name counts as a secret, marked or not.
const CREDENTIALS: [&str; 9] =
    ["auth", "cert", "connection", "credential", "key", "kubeconfig", "pass", "secret", "token"];

/// The key under which a secret holds its contents: on the wire, in an output value or in a scenario.
pub(crate) fn contents_key(value: &Value) -> Option<&'static str> {
    match special::signature(value) {
        Some(special::SECRET) => Some("value"),
        Some(special::OUTPUT) if value["secret"] == true => Some("value"),
        _ => value.get(FUNCTION).map(|_| FUNCTION),
    }
}

/// What `value` holds, if it is marked as a secret.
pub fn contents(value: &Value) -> Option<&Value> {
    Some(&value[contents_key(value)?])
}

pub fn has_secret(tree: &Value) -> bool {
    special::descendants(tree).any(|value| contents(value).is_some())
}

pub fn is_kubernetes_secret(value: &Value) -> bool {
    value["kind"] == "Secret" && value.get("apiVersion").is_none_or(|version| version == "v1")
}

/// Visits the text of each secret in a tree.
pub fn secrets(tree: &Value, visit: &mut dyn FnMut(&str)) {
    let mut pending = vec![tree];
    while let Some(value) = pending.pop() {
        if is_kubernetes_secret(value) {
            kubernetes_data(value, visit);
        }
        match (contents(value), value) {
            (Some(contents), _) => texts(contents, visit),
            // A provider's structured settings are JSON inside text, with the marks in it.
            (_, Value::String(text)) if text.contains(special::SIGNATURE) => {
                structured(text).iter().for_each(|inner| secrets(inner, visit));
            }
            // A chart or a group of objects takes a manifest as text.
            (_, Value::String(text)) if text.contains("Secret") => quoted::values_in_yaml(text).for_each(&mut *visit),
            (_, Value::Array(items)) => pending.extend(items.iter().rev()),
            (_, Value::Object(fields)) => pending.extend(fields.values().rev()),
            _ => {}
        }
    }
}

/// [`secrets`] for a bag, of which it decodes only the secret parts.
pub fn secrets_in_bag(bag: &Bag, visit: &mut dyn FnMut(&str)) {
    let is_marked = |(key, member): (&str, Node)| {
        matches!(
            (key, member.as_str()),
            (special::SIGNATURE, Some(special::SECRET | special::OUTPUT)) | ("kind", Some("Secret"))
        )
    };
    let mut pending = vec![bag.root()];
    while let Some(node) = pending.pop() {
        if node.members().any(is_marked) {
            node.decode().iter().for_each(|value| secrets(value, visit));
        } else {
            pending.extend(node.members().map(|(_, member)| member));
        }
    }
}

/// Visits the data of an object that is known to be a Kubernetes Secret: as it stands, and decoded from base64.
pub fn kubernetes_data(secret: &Value, visit: &mut dyn FnMut(&str)) {
    texts(&secret["stringData"], visit);
    texts(&secret["data"], &mut |encoded| {
        visit(encoded);
        from_base64(encoded).iter().for_each(|decoded| visit(decoded));
    });
}

pub fn from_base64(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Visits each text and number in a value that is secret as a whole. Where a text is JSON, its parts are secret too.
pub fn texts(value: &Value, visit: &mut dyn FnMut(&str)) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        match value {
            Value::Number(number) => visit(&number.to_string()),
            Value::String(text) if !special::is_unknown(value) => {
                visit(text);
                structured(text).iter().for_each(|inner| texts(inner, visit));
            }
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(fields) => {
                fields.keys().filter(|key| is_secret_key(key)).for_each(|key| visit(key));
                let own = fields.iter().rev().filter(|(key, _)| !is_syntax(fields, key));
                pending.extend(own.map(|(_, field)| field));
            }
            _ => {}
        }
    }
}

/// Most keys within a secret are words such as `password`, but a map may also be keyed by tokens.
fn is_secret_key(key: &str) -> bool {
    key.len() >= 12 && key.matches(char::is_numeric).count() >= 3 && is_token(key) && key != special::SIGNATURE
}

/// Whether a member of an object within a secret belongs to the protocol or to the scenario's language, not to the user.
pub(crate) fn is_syntax(fields: &Map<String, Value>, key: &str) -> bool {
    let is_special = fields.contains_key(special::SIGNATURE);
    is_special && matches!(key, special::SIGNATURE | "urn" | "dependencies" | "packageVersion")
        || key.starts_with("fn::")
            && !matches!(key, FUNCTION | "fn::join" | "fn::toBase64" | "fn::toJSON" | "fn::stringAsset")
}

fn structured(text: &str) -> Option<Value> {
    text.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(text).ok())?
}

pub fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIALS.iter().any(|word| name.contains(word))
}

/// Visits the unmarked credentials among a provider's settings. A default provider's nested settings are JSON inside
/// text. Switches such as `skipCredentialsValidation` are no secrets.
pub fn credentials(settings: &Map<String, Value>, visit: &mut dyn FnMut(&str)) {
    for (key, value) in settings {
        let parsed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let value = parsed.as_ref().filter(|parsed| !parsed.is_number()).unwrap_or(special::revealed(value));
        if is_credential(key) {
            special::descendants(value).filter_map(Value::as_str).for_each(&mut *visit);
        } else {
            let nested = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            nested.iter().filter_map(Value::as_object).for_each(|fields| credentials(fields, visit));
        }
    }
}

/// Whether a setting that nobody has marked is a credential by its name. A path, a switch or a count is not.
pub fn is_unmarked_credential(name: &str, value: &str) -> bool {
    let is_path = value.starts_with(['/', '.']) && !value.contains(['+', '=']);
    let is_count = value.len() < 8 && value.bytes().all(|byte| byte.is_ascii_digit());
    is_credential(name) && !is_path && !is_count && !["true", "false"].contains(&value)
}

/// Whether such a credential is also masked in text. A stand-in such as `test` would garble paths and messages.
pub fn is_unmarked_secret(name: &str, value: &str) -> bool {
    is_unmarked_credential(name, value) && (value.len() >= 12 || !value.chars().all(char::is_alphabetic))
}

/// Whether a value looks like a token or a password, whatever its name is.
pub fn is_token(value: &str) -> bool {
    let is_one_word =
        !value.starts_with('/') && value.chars().all(|c| c.is_ascii_alphanumeric() || "+/=_-".contains(c));
    is_one_word && is_distinctive(value) || quoted::in_urls(value).next().is_some()
}

/// A secret as it is, escaped as in JSON, and in base64.
pub fn spellings(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    [secret.into(), quoted[1..quoted.len() - 1].into(), BASE64_STANDARD.encode(secret)]
}

/// Whether `text` could hardly turn up by itself, as a word, a number or a usual setting could.
pub fn is_distinctive(text: &str) -> bool {
    let (has_letter, has_digit) = (text.contains(char::is_alphabetic), text.contains(char::is_numeric));
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(3).count();
    let enough = match (has_letter, has_digit) {
        (true, true) if words == 1 => 8,
        (true, true) => 12,
        (true, false) if words > 2 => 12,
        _ => 20,
    };
    text.len() >= enough && !special::UNKNOWNS.contains(&text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use special::{SIGNATURE, secret};

    use super::*;

    fn found(search: impl Fn(&mut dyn FnMut(&str))) -> Vec<String> {
        let mut found = Vec::new();
        search(&mut |text| found.push(text.to_owned()));
        found.sort();
        found
    }

    #[test]
    fn finds_the_same_secrets_in_a_bag_as_in_its_tree() {
        let tree = json!({
            "plain": ["public", {SIGNATURE: special::OUTPUT, "value": "public"}],
            "wire": [{"deep": secret(json!({"key": ["a", 1, true, special::unknown()]}))}],
            "output": {SIGNATURE: special::OUTPUT, "value": "b", "secret": true, "dependencies": ["urn"]},
            "reference": secret(special::reference("urn", Some("c"))),
            "json": secret(json!("[\"d\"]")),
            "object": {"kind": "Secret", "metadata": {"name": "public"}, "data": {"x": "ZQ=="}, "stringData": {"y": "f"}},
        });
        let wanted = ["1", "ZQ==", "[\"d\"]", "a", "b", "c", "d", "e", "f"];
        assert_eq!(found(|visit| secrets(&tree, visit)), wanted);
        assert_eq!(found(|visit| secrets_in_bag(&Bag::from_value(&tree), visit)), wanted);
    }

    #[test]
    fn the_arguments_of_a_scenarios_function_are_secret_only_if_they_end_up_in_its_result() {
        let tree = json!([{FUNCTION: {"fn::generate": {"shape": "string"}}}, {FUNCTION: {"fn::toBase64": "a"}}]);
        assert_eq!(found(|visit| secrets(&tree, visit)), ["a"]);
    }

    #[test]
    fn words_numbers_and_usual_settings_are_not_distinctive() {
        let usual = ["true", "password", "IfNotPresent", "application/json", "us-east-1", "192.168.100.200", "8080"];
        assert_eq!(usual.map(is_distinctive), [false; 7]);
        assert_eq!(["hunter22", "not-a-real-token", "AKIA-1234-ABCD"].map(is_distinctive), [true; 3]);
    }

    #[test]
    fn an_unmarked_value_is_secret_by_its_name_or_by_its_look() {
        let is_secret = |pair: &str| {
            pair.split_once('=').is_some_and(|(name, value)| is_unmarked_secret(name, value) || is_token(value))
        };
        assert_eq!(["API_TOKEN=hunter2", "PAT=ghp_a1b2c3d4e5f6", "DB=pg://me:pw@db/x"].map(is_secret), [true; 3]);
        let plain =
            "REGION=us-east-1 KUBECONFIG=/etc/kube SKIP_AUTH=true TOKEN_TTL=3600 KEY=test URL=http://a:80/b@c F=[{}]";
        assert_eq!(plain.split(' ').find(|pair| is_secret(pair)), None);
    }
}
