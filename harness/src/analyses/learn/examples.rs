//! Inputs to start from: those of scenarios, Pulumi YAML programs, gRPC logs, and the examples in a schema.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use model::{Error, Method, Seed, names::is_own_name, urn};
use pulumi_stress_proto::special;
use serde_json::Value;
use yaml::{Dialect, Numbers, Source};

use crate::{
    analyses::provider_schema::{
        Package, is_call, literal, merge,
        prose::{is_harmless, regex},
        sample::{self, Fill},
    },
    sources::grpc_log,
};

/// For each type.
const MOST_EXAMPLES: usize = 3;

/// Inputs as their authors wrote them, by the type as they spelt it.
#[derive(Default)]
pub struct Examples(HashMap<String, Vec<Value>>);

impl Examples {
    /// Each path is a file, or a folder in which files of other kinds are passed over.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut examples = Self::default();
        for path in paths {
            let bad = |cause: String| Error::BadInput(format!("--examples {}: {cause}", path.display()));
            let found = if path.is_dir() {
                let files = cache::download::files_under(path).map_err(|cause| bad(cause.to_string()))?;
                let is_data = |file: &&PathBuf| {
                    file.extension()
                        .is_some_and(|end| ["yaml", "yml", "json", "jsonl"].iter().any(|known| end == *known))
                };
                files.iter().filter(is_data).filter_map(|file| examples.add_file(file).ok()).sum()
            } else {
                examples.add_file(path).map_err(bad)?
            };
            if found == 0 {
                return Err(bad("it has no resource; expected a scenario, a Pulumi YAML program or a gRPC log".into()));
            }
        }
        Ok(examples)
    }

    /// The Pulumi YAML examples in a type's description.
    pub fn in_description(description: &str) -> Self {
        let mut examples = Self::default();
        for block in regex!(r"(?s)```yaml\n(.*?)```").captures_iter(description) {
            examples.add_program(&block[1], is_harmless);
        }
        examples
    }

    /// Gives the number of resources.
    fn add_file(&mut self, path: &Path) -> Result<usize, String> {
        let mut count = 0;
        let as_log = grpc_log::read(path, |entry| {
            if entry.method() == Method::Check {
                let request = entry.request_tree();
                let mut inputs = literal(&request["news"]);
                secrets::redact::whole_secrets(&mut inputs, &mut |secret| *secret = Value::Null);
                count += self.add(urn::type_of(request["urn"].as_str().unwrap_or_default()), &inputs, |_| true);
            }
        });
        if as_log.is_ok() && count > 0 {
            return Ok(count);
        }
        Ok(self.add_program(&Source::read(&path.display().to_string(), path)?.text, |_| true))
    }

    fn add_program(&mut self, text: &str, may_keep: fn(&str) -> bool) -> usize {
        let documents = yaml::documents(text, Dialect::Scenario, &mut Vec::new()).unwrap_or_default();
        let resources =
            documents.iter().filter_map(|root| root.get("resources")?.entries()).flat_map(|all| all.values());
        let resources = resources.map(|entry| entry.value.to_value(Numbers::ByValue));
        resources
            .filter_map(|resource| Some(self.add(resource["type"].as_str()?, &resource["properties"], may_keep)))
            .sum()
    }

    fn add(&mut self, type_token: &str, inputs: &Value, may_keep: fn(&str) -> bool) -> usize {
        let known = self.0.entry(comparable(type_token)).or_default();
        let inputs = constant_parts(inputs, may_keep).filter(|inputs| inputs.is_object() && !known.contains(inputs));
        known.extend(inputs.filter(|_| known.len() < MOST_EXAMPLES));
        1
    }

    /// Those of one type, with its required inputs filled in. They keep neither their secrets nor their names, which
    /// may be those of real resources.
    pub fn of(&self, package: &Package, token: &str, seed: Seed) -> Vec<Value> {
        let completed = |example: &Value| {
            let mut inputs = example.clone();
            let known = &package.resources[token].input_properties;
            inputs.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| known.contains_key(key)));
            let mut own = inputs.clone();
            for slot in package.slots(token, &inputs).iter().filter(|slot| slot.value.is_some()) {
                let is_name = matches!(&*slot.parent.path, "" | "metadata") && is_own_name(token, &slot.key);
                if slot.property.secret {
                    slot.remove().apply(&mut own);
                } else if is_name && slot.value.and_then(Value::as_str).is_some_and(|text| !text.contains('{')) {
                    slot.set(sample::word(seed, &slot.key).into()).apply(&mut own);
                }
            }
            let mut inputs = package.sample(token, Fill::Required, seed);
            merge(&mut inputs, &own);
            inputs
        };
        self.0.get(&comparable(token)).into_iter().flatten().map(completed).collect()
    }
}

/// The same for `aws:s3/bucket:Bucket` and `aws:s3:Bucket`, and for `tls:index:Key` and `tls:Key`.
fn comparable(token: &str) -> String {
    let name = token.rsplit(':').next().unwrap_or_default().to_lowercase();
    token.to_lowercase().replace(&format!("/{name}:"), ":").replace(":index:", ":")
}

/// Without what is secret, unknown, or computed from the rest of its program.
fn constant_parts(value: &Value, may_keep: fn(&str) -> bool) -> Option<Value> {
    let is_constant = |text: &str| !text.replace("$${", "").contains("${");
    match value {
        Value::String(text) => {
            (is_constant(text) && may_keep(text) && !special::is_unknown(value)).then(|| value.clone())
        }
        Value::Array(items) => items.iter().map(|item| constant_parts(item, may_keep)).collect(),
        Value::Object(_) if is_call(value) => {
            let argument = constant_parts(value.get("fn::toJSON")?, may_keep)?;
            (argument == value["fn::toJSON"]).then(|| argument.to_string().into())
        }
        Value::Object(fields) if special::signature(value).is_none() => {
            let fields = fields.iter().filter(|(key, _)| is_constant(key) && !key.starts_with("__"));
            Some(fields.filter_map(|(key, field)| Some((key, constant_parts(field, may_keep)?))).collect())
        }
        Value::Object(_) | Value::Null => None,
        _ => Some(value.clone()),
    }
}
