//! The reference provider's schema, and the type checks that follow from it.

use std::sync::LazyLock;

use pulumi_stress_proto::{
    Bag,
    rpc::{CheckFailure, ParameterizeResponse},
    special,
};
use serde_json::Value;
use tonic::Status;

use crate::{bags, server};

const THING: &str = "reference:index:Thing";

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut schema: Value = serde_json::from_str(include_str!("schema.json")).expect("the schema is JSON");
    schema["version"] = server::VERSION.into();
    schema["provider"]["inputProperties"] = schema["config"]["variables"].clone();
    let thing = &mut schema["resources"][THING];
    for (key, declared) in thing["inputProperties"].as_object().cloned().unwrap_or_default() {
        thing["properties"][key] = declared;
    }
    schema
});

/// The schema's text, moved to `package` if the provider was parameterized.
pub fn text(package: Option<&ParameterizeResponse>) -> String {
    fn moved(value: &Value, prefix: &str) -> Value {
        let rename = |text: &str| text.replace("reference:index:", prefix);
        match value {
            Value::String(text) => rename(text).into(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (rename(key), moved(value, prefix))).collect(),
            other => other.clone(),
        }
    }
    let Some(package) = package else { return SCHEMA.to_string() };
    let mut schema = moved(&SCHEMA, &format!("{}:index:", package.name));
    schema["name"] = package.name.clone().into();
    schema["version"] = package.version.clone().into();
    schema["parameterization"] =
        serde_json::json!({"baseProvider": {"name": "reference", "version": server::VERSION}, "parameter": ""});
    schema.to_string()
}

/// What is wrong with a Thing's inputs. No failure quotes a value or a map's key, which may be secret.
pub fn failures(inputs: &Bag) -> Result<Vec<CheckFailure>, Status> {
    let declared = &SCHEMA["resources"][THING]["inputProperties"];
    let mut failures = Vec::new();
    for (key, node) in inputs.root().members().filter(|(key, _)| *key != "value") {
        let Some(declared) = declared.get(key) else { continue };
        if let Err(reason) = conforms(&node.decode().map_err(bags::refused)?, declared) {
            failures.push(CheckFailure { property: key.into(), reason: format!("{key} {reason}") });
        }
    }
    Ok(failures)
}

fn conforms(value: &Value, declared: &Value) -> Result<(), String> {
    let value = special::revealed(value);
    if value.is_null() || special::is_unknown(value) {
        return Ok(());
    }
    let named = declared["$ref"].as_str().and_then(|target| target.strip_prefix("#/types/"));
    let declared = named.map_or(declared, |token| &SCHEMA["types"][token]);
    let within = |place: &str, result: Result<(), String>| {
        result.map_err(|reason| if reason.starts_with("must") { format!("has {place} that {reason}") } else { reason })
    };
    if let Some(choices) = declared["enum"].as_array() {
        let names: Vec<_> = choices.iter().filter_map(|choice| choice["value"].as_str()).collect();
        let chosen = value.as_str().is_some_and(|text| names.contains(&text));
        return if chosen { Ok(()) } else { Err(format!("must be {}", names.join(" or "))) };
    }
    match (declared["type"].as_str().unwrap_or_default(), value) {
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => Ok(()),
        ("integer", Value::Number(number)) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => Ok(()),
        ("array", Value::Array(items)) => {
            items.iter().try_for_each(|item| within("an element", conforms(item, &declared["items"])))
        }
        ("object", Value::Object(fields)) if special::signature(value).is_none() => {
            let mut required = declared["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            if let Some(missing) = required.find(|key| special::revealed(&value[*key]).is_null()) {
                return Err(format!("must have `{missing}`"));
            }
            fields.iter().try_for_each(|(key, field)| match declared["properties"].get(key) {
                Some(declared) => within(&format!("`{key}`"), conforms(field, declared)),
                None => {
                    declared.get("additionalProperties").map_or(Ok(()), |each| within("a value", conforms(field, each)))
                }
            })
        }
        (wanted, _) => Err(format!("must be of type {wanted}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reasons(inputs: Value) -> Vec<String> {
        failures(&Bag::from_value(&inputs)).unwrap().into_iter().map(|failure| failure.reason).collect()
    }

    #[test]
    fn secrets_unknowns_and_nulls_fit_every_type() {
        let (unknown, secret) = (special::unknown(), special::secret(json!(80)));
        let spec = json!({"image": unknown, "sidecars": [unknown, {"image": "a"}]});
        assert_eq!(reasons(json!({"ports": [secret, unknown], "tier": null, "spec": spec, "other": 1})), [""; 0]);
    }

    #[test]
    fn an_ill_typed_input_is_named_but_not_quoted() {
        let tags = special::secret(json!({"hidden": 1}));
        let spec = json!({"image": "a", "sidecars": [{}]});
        assert_eq!(
            reasons(json!({"replicas": 1.5, "tier": "hidden", "tags": tags, "spec": spec})),
            [
                "replicas must be of type integer",
                "tier must be small or large",
                "tags has a value that must be of type string",
                "spec has an element that must have `image`"
            ]
        );
    }

    #[test]
    fn a_parameterized_schema_has_the_new_package_everywhere() {
        let text = text(Some(&ParameterizeResponse { name: "other".into(), version: "2.0.0".into() }));
        assert!(text.contains("#/types/other:index:Spec") && !text.contains("reference:index"));
    }
}
