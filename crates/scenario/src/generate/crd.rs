//! CustomResourceDefinitions shaped like real ones: a schema of many small, described fields at every level.

use pulumi_stress_proto::Bag;
use serde_json::{Map, Value, json};

use super::{Dice, object};

/// That of cert-manager's.
pub const USUAL_DEPTH: usize = 38;
/// The object, `spec`, `versions`, the version, `schema` and `openAPIV3Schema`.
pub const LEAST_DEPTH: usize = 6;
const GROUP: &str = "stress.example.com";

const WORDS: [&str; 32] = [
    "account", "address", "affinity", "backend", "bundle", "class", "client", "config", "domain", "endpoint", "filter",
    "gateway", "group", "header", "issuer", "label", "limit", "match", "mount", "owner", "policy", "port", "profile",
    "region", "route", "rule", "scope", "selector", "service", "source", "target", "zone",
];

/// It is larger than `bytes` only if `depth` alone takes more.
pub fn generate(name: &str, depth: usize, bytes: usize, dice: &mut Dice) -> Value {
    let levels = depth.saturating_sub(LEAST_DEPTH);
    // The fields that stand beside the deepest path, for each object on it.
    let mut fields = vec![Map::new(); levels / 2];
    let mut size = encoded_len(&definition(name, schema(levels, fields.clone(), String::new())));
    // Each object's lengths may take a few more bytes once it has fields.
    let slack = 12 * fields.len() + 16;
    while !fields.is_empty() {
        let level = dice.below(fields.len());
        let (key, value) = (field_name(fields[level].len(), dice), field(levels - 2 * level - 2, dice));
        let entry = Map::from_iter([(key, value)]);
        size += Bag::encode(&entry).bytes().len();
        if size + slack > bytes {
            break;
        }
        fields[level].extend(entry);
    }
    let mut whole = definition(name, schema(levels, fields, String::new()));
    let description = prose(bytes.saturating_sub(encoded_len(&whole)), dice);
    whole["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = description.into();
    whole
}

fn encoded_len(value: &Value) -> usize {
    Bag::from_value(value).bytes().len()
}

fn definition(name: &str, schema: Value) -> Value {
    let (singular, plural, kind) = (format!("widget{name}"), format!("widget{name}s"), format!("Widget{name}"));
    let mut whole = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{GROUP}") },
        "spec": {
            "group": GROUP,
            "names": { "kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": singular },
            "scope": "Namespaced",
            "versions": [{ "name": "v1", "served": true, "storage": true }],
        },
    });
    whole["spec"]["versions"][0]["schema"] = object([("openAPIV3Schema", schema)]);
    whole
}

/// A schema with `levels` below it. An object's field is two levels down, and a map's values one.
fn schema(levels: usize, fields: Vec<Map<String, Value>>, description: String) -> Value {
    let mut schema = match levels {
        0 => json!({ "type": "object" }),
        1 => json!({ "type": "object", "properties": {} }),
        _ if levels % 2 == 1 => json!({ "type": "object", "additionalProperties": { "type": "string" } }),
        _ => json!({ "type": "string" }),
    };
    for (level, mut fields) in fields.into_iter().enumerate().rev() {
        fields.insert(if level == 0 { "spec" } else { WORDS[level % WORDS.len()] }.to_owned(), schema);
        schema = object([("type", "object".into()), ("properties", fields.into())]);
    }
    schema["description"] = description.into();
    schema
}

fn field_name(number: usize, dice: &mut Dice) -> String {
    let (first, second) = (WORDS[dice.below(WORDS.len())], WORDS[dice.below(WORDS.len())]);
    format!("{first}{}{}{number}", second[..1].to_uppercase(), &second[1..])
}

/// The schema of a field, with at most `room` levels below it.
fn field(room: usize, dice: &mut Dice) -> Value {
    let mut schema = match dice.below(8) {
        0 if room >= 2 => {
            let fields: Map<_, _> =
                (0..2 + dice.below(3)).map(|number| (field_name(number, dice), field(0, dice))).collect();
            json!({ "type": "object", "required": [fields.keys().next()], "properties": fields })
        }
        1 if room >= 1 => json!({ "type": "array", "items": { "type": "string" } }),
        2 if room >= 1 => json!({ "type": "string", "enum": WORDS[dice.below(WORDS.len() - 3)..][..3] }),
        3 => json!({ "type": "integer", "format": "int32" }),
        4 => json!({ "type": "boolean" }),
        _ => json!({ "type": "string" }),
    };
    schema["description"] = prose(20 + dice.below(200), dice).into();
    schema
}

fn prose(length: usize, dice: &mut Dice) -> String {
    let mut text = String::new();
    while text.len() < length {
        text.extend([WORDS[dice.below(WORDS.len())], " "]);
    }
    text.truncate(length);
    text
}
