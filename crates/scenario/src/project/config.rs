//! A stack's configuration file, and `secure:` values wherever they stand.

use model::{
    Seed,
    timeline::{StandIn, Undecrypted},
};
use pulumi_stress_proto::special;
use secrets::passphrase::{Key, Locked};
use serde_json::{Map, Value};
use yaml::{Mistake, Node, Numbers};

use super::{Document, Problem, Project};

/// The values in the file of `stack`, still encrypted.
pub fn of_stack(project: &Project, stack: &str, facts: &mut Vec<StandIn>) -> Result<Map<String, Value>, Problem> {
    let Some(file) = project.stack_file(stack)? else {
        let others: Vec<_> = project.stacks().into_iter().map(|(name, _)| name).collect();
        facts.extend((!others.is_empty()).then(|| StandIn::NoStackFile { stack: stack.into(), others }));
        return Ok(Map::new());
    };
    if let Some(environment) = file.root.get("environment") {
        let imports = environment.get("imports").unwrap_or(environment).items().unwrap_or_default();
        facts.push(StandIn::Environments { names: imports.iter().filter_map(Node::text).map(Into::into).collect() });
    }
    let Some(config) = file.root.get("config") else { return Ok(Map::new()) };
    let not_a_map =
        || file.problem(Mistake::new(config.at, format!("expected a map, but found {}", config.describe())));
    // Pulumi takes a single value as text, exactly as it is spelt.
    let value = |node: &Node| match node.text() {
        Some(text) => text.into(),
        None if node.is_null() => "".into(),
        None => node.to_value(Numbers::ByValue),
    };
    let entries = config.entries().ok_or_else(not_a_map)?;
    Ok(entries.iter().map(|(key, entry)| (project.qualified(key), value(&entry.value))).collect())
}

/// Replaces `secure:` values with secrets.
pub struct Decrypter {
    /// Of the stack, or of every stack of the project if none is named.
    salts: Vec<String>,
}

impl Decrypter {
    pub fn new(project: Option<&Project>, stack: Option<&str>) -> Self {
        let stacks = project.into_iter().flat_map(Project::stacks);
        let files = stacks.filter(|(name, _)| stack.is_none_or(|stack| stack == name));
        let salt = |(_, path): (_, std::path::PathBuf)| {
            Some(Document::read(&path).ok()?.root.get("encryptionsalt")?.text()?.into())
        };
        Self { salts: files.filter_map(salt).collect() }
    }

    /// What cannot be decrypted gets a stand-in, which is the same in every run.
    pub fn reveal(&self, config: &mut Map<String, Value>, facts: &mut Vec<StandIn>) {
        for (key, value) in config {
            let mut pending = vec![value];
            while let Some(value) = pending.pop() {
                let is_alone = value.as_object().is_some_and(|fields| fields.len() == 1);
                if let Some(ciphertext) = value.get("secure").and_then(Value::as_str).filter(|_| is_alone) {
                    let text = self.decrypt(ciphertext).unwrap_or_else(|cause| {
                        facts.push(StandIn::Secure { key: key.clone(), cause });
                        format!("stand-in-{}", hex::encode(&Seed::new(0).with(ciphertext).bytes()[..6]))
                    });
                    *value = special::secret(text.into());
                    continue;
                }
                match value {
                    Value::Array(items) => pending.extend(items),
                    Value::Object(fields) => pending.extend(fields.values_mut()),
                    _ => {}
                }
            }
        }
    }

    fn decrypt(&self, ciphertext: &str) -> Result<String, Undecrypted> {
        let mut cause = Undecrypted::NoSalt;
        for salt in &self.salts {
            cause = cause.max(match Key::from_environment(salt).map(|key| key.decrypt(ciphertext)) {
                Ok(Some(text)) => return Ok(text),
                Ok(None) => Undecrypted::OtherKey,
                Err(Locked::NoPassphrase) => Undecrypted::NoPassphrase,
                Err(Locked::WrongPassphrase) => Undecrypted::WrongPassphrase,
            });
        }
        Err(cause)
    }
}

/// The mistake of a key that is declared `at` some place, and has no value.
pub fn missing(key: &str, at: yaml::Span) -> Mistake {
    Mistake::new(at, format!("the configuration has no value for `{key}`"))
        .help(format!("give it with `--config {key}=VALUE`, in the stack's file, or under a scenario's `config`"))
}
