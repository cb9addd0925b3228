//! Output values, which carry their own dependencies and secrecy, and the one spelling that Pulumi gives them.

use std::collections::{BTreeMap, BTreeSet};

use model::urn;
use pulumi_stress_proto::{Bag, Malformed, rpc::Urns, special};
use serde_json::{Value, json};

use super::marshal::{edit, marks};

/// The bag as Pulumi would send it on. Wrappers inside wrappers are merged, and a reference gets its name and type.
/// Only a value with dependencies is an output value, unless `prefers_outputs` makes secrets and unknowns so too.
pub fn respelled(bag: &Bag, prefers_outputs: bool) -> Result<Bag, Malformed> {
    let marks = marks(bag);
    if !(marks.output || marks.reference || prefers_outputs && (marks.secret || marks.unknown)) {
        return Ok(bag.clone());
    }
    edit(bag, |fields| fields.values_mut().for_each(|value| respell(value, prefers_outputs)))
}

fn respell(value: &mut Value, prefers_outputs: bool) {
    let (mut is_secret, mut dependencies) = (false, BTreeSet::new());
    while let Some(signature @ (special::SECRET | special::OUTPUT)) = special::signature(value) {
        is_secret |= signature == special::SECRET || value["secret"] == true;
        dependencies.extend(own_dependencies(value));
        *value = value.get_mut("value").map_or_else(special::unknown, Value::take);
    }
    let is_reference = special::signature(value).map(|signature| signature == special::REFERENCE);
    match (is_reference, &mut *value) {
        (Some(true), Value::Object(fields)) => {
            let urn = fields.get("urn").and_then(Value::as_str).unwrap_or_default().to_owned();
            fields.entry("name").or_insert_with(|| urn::name_of(&urn).into());
            fields.entry("type").or_insert_with(|| urn::type_of(&urn).into());
            fields.get_mut("id").filter(|id| special::is_unknown(id)).into_iter().for_each(|id| *id = "".into());
            fields.retain(|key, member| key != "packageVersion" || *member != "");
        }
        (None, Value::Object(fields)) => fields.values_mut().for_each(|member| respell(member, prefers_outputs)),
        (None, Value::Array(items)) => items.iter_mut().for_each(|item| respell(item, prefers_outputs)),
        _ => {}
    }
    let is_unknown = special::is_unknown(value);
    if !dependencies.is_empty() || prefers_outputs && (is_secret || is_unknown) {
        let inner =
            std::mem::replace(value, json!({special::SIGNATURE: special::OUTPUT, "dependencies": dependencies}));
        if !is_unknown {
            value["value"] = inner;
        }
        if is_secret {
            value["secret"] = true.into();
        }
    } else if is_secret {
        *value = special::secret(value.take());
    }
}

fn own_dependencies(output: &Value) -> impl Iterator<Item = String> {
    output["dependencies"].as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into)
}

/// For each top-level property, the dependencies of the output values in it.
pub fn dependencies(bag: &Bag) -> Result<BTreeMap<String, BTreeSet<String>>, Malformed> {
    if !marks(bag).output {
        return Ok(bag.root().members().map(|(key, _)| (key.to_owned(), BTreeSet::new())).collect());
    }
    let of = |value: &Value| {
        let outputs = special::descendants(value).filter(|value| special::signature(value) == Some(special::OUTPUT));
        outputs.flat_map(own_dependencies).collect()
    };
    Ok(bag.decode()?.iter().map(|(key, value)| (key.clone(), of(value))).collect())
}

/// Gives every property an entry in `listed`, with the dependencies that its value carries.
pub fn add_dependencies(listed: &mut BTreeMap<String, Urns>, bag: &Bag) -> Result<(), Malformed> {
    for (key, mut carried) in dependencies(bag)? {
        let Urns { urns } = listed.entry(key).or_default();
        if !carried.is_empty() {
            carried.extend(urns.drain(..));
            urns.extend(carried);
        }
    }
    Ok(())
}

/// Makes each property carry the dependencies that `wanted` gives for its key, unless it does already.
pub fn carrying<'a>(bag: &Bag, wanted: impl Fn(&str) -> &'a [String]) -> Result<Bag, Malformed> {
    let carried = dependencies(bag)?;
    let lacks = |key: &String| wanted(key).iter().any(|urn| !carried[key].contains(urn));
    if !carried.keys().any(lacks) {
        return Ok(bag.clone());
    }
    edit(bag, |fields| {
        for (key, value) in fields.iter_mut().filter(|(key, _)| lacks(key)) {
            *value = json!({special::SIGNATURE: special::OUTPUT, "value": value.take(), "dependencies": wanted(key)});
            respell(value, false);
        }
    })
}

/// A provider that takes no output values cannot say what its result depends on, so all of it depends on every argument.
pub fn depending_on_all_of(result: &Bag, arguments: &Bag) -> Result<Bag, Malformed> {
    let all: Vec<_> = dependencies(arguments)?.into_values().flatten().collect();
    carrying(result, |_| all.as_slice())
}

#[cfg(test)]
mod tests {
    use special::{OUTPUT, SIGNATURE, secret, unknown};

    use super::*;

    #[test]
    fn only_a_value_with_dependencies_stays_an_output_unless_outputs_are_preferred() {
        let bag = Bag::from_value(&json!({
            "plain": {SIGNATURE: OUTPUT, "value": 1},
            "merged": secret(json!({SIGNATURE: OUTPUT, "value": 2, "dependencies": ["a"]})),
            "list": [unknown(), secret(json!(3))],
        }));
        let spelled = |prefers_outputs| Value::from(respelled(&bag, prefers_outputs).unwrap().decode().unwrap());
        let merged = json!({SIGNATURE: OUTPUT, "value": 2, "secret": true, "dependencies": ["a"]});
        assert_eq!(spelled(false), json!({"plain": 1, "merged": merged, "list": [unknown(), secret(json!(3))]}));
        let list = json!([
            {SIGNATURE: OUTPUT, "dependencies": []},
            {SIGNATURE: OUTPUT, "value": 3, "secret": true, "dependencies": []},
        ]);
        assert_eq!(spelled(true), json!({"plain": 1, "merged": merged, "list": list}));
    }
}
