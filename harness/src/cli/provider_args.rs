//! The flags by which `init`, `conform` and `fuzz` name a provider, and what they learn from it first.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context;
use host::plugin::locate;
use model::{Error, Rule, spec::ProviderSpec};
use scenario::{Action, Plan, Scenario, Variables};
use secrets::{find, redact};
use serde_json::{Map, Value, json};

use super::{print, shared::LimitArgs};
use crate::{
    analyses::provider_schema::{self, Package},
    report::summary,
    sources::run::Runner,
};

#[derive(clap::Args)]
pub struct ProviderArgs {
    /// The provider's package name, such as kubernetes; or reference, which is built in
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    provider: String,
    /// Its version [default: the one on PATH, or else the newest that is installed]
    #[arg(long, value_name = "VERSION")]
    provider_version: Option<String>,
    /// An argument that makes the package out of a parameterized provider; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    parameter: Vec<String>,
    /// Configure the provider; repeatable. ${tmp} stands for a throwaway folder
    #[arg(long, value_name = "KEY=VALUE", value_parser = scenario::parse_assignment)]
    config: Vec<(String, Value)>,
    /// Set an environment variable for the provider; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Pass on a variable of your environment, in which * stands for anything; repeatable
    #[arg(long, value_name = "NAME")]
    inherit_env: Vec<String>,
    /// A resource type, by token or by name, in which * stands for anything; repeatable [default: common ones]
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// Give every resource this input, merged into the generated ones; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = scenario::parse_assignment)]
    input: Vec<(String, Value)>,
    /// Decides the generated inputs
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    #[command(flatten)]
    pub limits: LimitArgs,
    /// Starts the provider [default: found as Pulumi finds it]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// The flags of the commands that go on to call the provider with generated inputs.
#[derive(clap::Args)]
pub struct SafetyArgs {
    /// With --inherit-env, go beyond previews: create, update and delete real resources
    #[arg(long)]
    allow_changes: bool,
    /// Make a rule's findings warnings; repeatable
    #[arg(long, value_name = "RULE=REASON", value_parser = waiver)]
    waive: Vec<Value>,
    /// What each Create, Update and Delete is told that it may take [default: 30s for conform, 5s for fuzz]
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    timeout: Option<Duration>,
}

/// A provider whose schema has been read.
pub struct KnownProvider {
    pub package: Arc<Package>,
    /// Those that `--type` names, or else all; the common ones first.
    pub types: Vec<String>,
    pub are_types_named: bool,
    /// The name under `providers`, which a parameterized provider chooses itself.
    pub name: String,
    /// What stands under that name.
    pub keys: Value,
    /// For every resource.
    pub inputs: Value,
    /// The secrets among the values of the flags, as a scenario spells them.
    secrets: Vec<String>,
}

/// Stands for one of the user's secrets in the files that we write.
const WITHHELD: &str = "put the secret here";

fn package_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    is_name.then(|| text.to_owned()).ok_or("expected a package name; a path or a command goes after `--`")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

fn waiver(text: &str) -> Result<Value, String> {
    let pair = text.split_once('=').filter(|(_, reason)| !reason.trim().is_empty());
    let (rule, reason) = pair.ok_or("expected RULE=REASON")?;
    let rule: Rule =
        serde_json::from_value(rule.into()).map_err(|error| error.to_string().replace("variant", "rule"))?;
    Ok(json!({"rule": rule, "reason": provider_schema::literal(&reason.into())}))
}

pub fn positive_time(text: &str) -> Result<Duration, String> {
    let time = scenario::parse_duration(text)?;
    if time.is_zero() { Err("it must be longer than zero".into()) } else { Ok(time) }
}

/// A time as a scenario spells it.
pub fn spelt(time: Duration) -> String {
    if time.subsec_millis() == 0 && time.as_secs() > 0 {
        format!("{}s", time.as_secs())
    } else {
        format!("{}ms", time.as_millis().max(1))
    }
}

impl ProviderArgs {
    /// Whether the provider gets any of the user's environment.
    pub fn inherits(&self) -> bool {
        !self.inherit_env.is_empty()
    }

    fn keys(&self) -> Value {
        // The scenarios that we write run in another folder.
        let anchored = |(at, word): (usize, &String)| {
            let is_path = (word.contains('/') || at > 0 && Path::new(word).is_file()) && Path::new(word).exists();
            let path = std::path::absolute(word).ok().filter(|_| is_path);
            path.map_or(word.clone(), |path| path.to_string_lossy().into())
        };
        let variable = |(name, value): &(String, String)| {
            (name.clone(), if find::is_token(value) { json!({find::FUNCTION: value}) } else { value.as_str().into() })
        };
        let is_builtin = self.command.is_empty() && self.provider == "reference";
        let keys = [
            ("builtin", if is_builtin { "reference".into() } else { Value::Null }),
            ("command", provider_schema::literal(&self.command.iter().enumerate().map(anchored).collect())),
            ("version", self.provider_version.clone().into()),
            ("parameters", provider_schema::literal(&self.parameter.clone().into())),
            ("config", self.config.iter().cloned().collect()),
            ("env", provider_schema::literal(&self.env.iter().map(variable).collect())),
            ("inherit_env", self.inherit_env.clone().into()),
        ];
        keys.into_iter().filter(|(_, value)| ![Value::Null, json!([]), json!({})].contains(value)).collect()
    }

    /// Starts the provider for its schema. None if that fails: the run that shows why is then in `runner`'s results.
    pub fn read_schema(&self, runner: &mut Runner) -> Result<Option<KnownProvider>, Error> {
        let (name, mut keys) = (&self.provider, self.keys());
        let resources = json!({"provider": {"type": format!("pulumi:providers:{name}")}});
        let mut document = json!({"version": 1, "name": format!("{name}-schema"), "providers": {name: keys}, "resources": resources, "steps": ["preview"]});
        self.limits.add_to(&mut document);
        let text = Arc::new(OnceLock::new());
        let adjust = |plan: &mut Plan| plan.steps[0].action = Action::Schema(text.clone());
        let run = runner.run_adjusted(&parse(&document)?, &Variables::new(), self.seed, &adjust)?;
        let Some(text) = text.get() else {
            runner.folder.store(&run)?;
            print(&format!("{}\n", summary::render(&run, runner.path())))?;
            return Ok(None);
        };
        // Whatever else went wrong will do so again in the run that counts.
        runner.folder.discard(&run)?;
        let mut package = Package::parse(text).with_context(|| format!("the schema of {name} is not valid"))?;
        if package.name.is_empty() {
            package.name.clone_from(name);
        }
        let types: Vec<_> = package.choose(&self.types)?.into_iter().map(str::to_owned).collect();
        let served = types[0].split(':').next().unwrap_or(name).to_owned();
        if served != *name && keys["command"].is_null() && keys["builtin"].is_null() {
            let spec = ProviderSpec { version: self.provider_version.clone(), ..ProviderSpec::default() };
            let executable = locate::provider(name, &spec)?;
            keys["command"] = provider_schema::literal(&json!([executable]));
        }
        let config = keys.get_mut("config").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in config.filter(|(key, _)| package.config.variables.get(*key).is_some_and(|it| it.secret)) {
            *value = json!({"fn::secret": value.get("fn::secret").unwrap_or(value)});
        }
        let (are_types_named, inputs) = (!self.types.is_empty(), self.input.iter().cloned().collect());
        let secrets = self.secrets(&package, &types, &keys);
        Ok(Some(KnownProvider {
            package: Arc::new(package),
            types,
            are_types_named,
            name: served,
            keys,
            inputs,
            secrets,
        }))
    }

    /// The values of `--config`, `--env` and `--input` that are marked, secret by the schema, or look like credentials.
    fn secrets(&self, package: &Package, types: &[String], keys: &Value) -> Vec<String> {
        let mut found = Vec::new();
        let add = &mut |text: &str| found.push(text.to_owned());
        find::secrets(keys, add);
        let texts = |section: &str| {
            keys[section].as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)))
        };
        let config = texts("config").filter(|(name, text)| find::is_unmarked_secret(name, text));
        let env = texts("env").filter(|(name, text)| find::is_unmarked_credential(name, text));
        config.chain(env).for_each(|(_, text)| add(text));
        for (key, value) in &self.input {
            let is_secret =
                |token: &String| package.resources[token].input_properties.get(key).is_some_and(|input| input.secret);
            if types.iter().any(is_secret) { find::texts(value, add) } else { find::secrets(value, add) }
        }
        found
    }
}

impl SafetyArgs {
    /// Whether only previews are allowed, which it then says.
    pub fn is_preview_only(&self, provider: &ProviderArgs) -> Result<bool, Error> {
        let is_preview_only = provider.inherits() && !self.allow_changes;
        if is_preview_only {
            print(
                "The provider gets some of your environment, so it gets only previews. --allow-changes lifts that.\n",
            )?;
        }
        Ok(is_preview_only)
    }

    /// The keys that every scenario for `known` starts with, and the options of its resources.
    pub fn base_scenario(&self, known: &KnownProvider, name: &str, default_timeout: Duration) -> (Value, Value) {
        let timeout = self.timeout.unwrap_or(default_timeout);
        let mut base_scenario = json!({"version": 1, "name": name, "providers": {&known.name: known.keys}});
        // A provider that heeds its timeout gives up well before it counts as blocked.
        base_scenario["limits"] =
            json!({"stall": spelt(timeout.saturating_mul(2).saturating_add(Duration::from_secs(10)))});
        if !self.waive.is_empty() {
            base_scenario["waive"] = self.waive.clone().into();
        }
        let timeout = spelt(timeout);
        (base_scenario, json!({"customTimeouts": {"create": timeout, "update": timeout, "delete": timeout}}))
    }
}

impl KnownProvider {
    /// The types to work on: all that were named, or else the `most` commonest.
    pub fn chosen(&self, most: usize) -> &[String] {
        &self.types[..if self.are_types_named { self.types.len() } else { self.types.len().min(most) }]
    }

    /// A part of a scenario without the user's secrets, since results get published. Generated secrets stay.
    pub fn publishable(&self, part: &Value) -> Value {
        let mut part = part.clone();
        let is_secret = |value: &Value| self.secrets.contains(&model::text::plain(value));
        let mut withhold = |value: &mut Value| *value = if is_secret(value) { WITHHELD.into() } else { value.take() };
        let mut pending = vec![&mut part];
        while let Some(value) = pending.pop() {
            for (key, field) in value.as_object_mut().into_iter().flatten() {
                match key.as_str() {
                    "config" | "env" | "properties" | "variables" | "steps" => redact::leaves(field, &mut withhold),
                    _ => pending.push(field),
                }
            }
        }
        part
    }

    /// A name for a resource of this type, which `taken` does not have.
    pub fn resource_name(token: &str, taken: &Map<String, Value>) -> String {
        let name = token.rsplit(':').next().unwrap_or_default().to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let mut numbered = (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}{number}") });
        let is_reserved = |name: &str| ["", "index", "tmp", "dir", provider_schema::sample::REVISION].contains(&name);
        numbered.find(|name| !taken.contains_key(name) && !is_reserved(name)).unwrap_or_default()
    }
}

pub fn parse(document: &Value) -> Result<Scenario, Error> {
    Scenario::parse("the scenario made from your flags", &yaml::to_string(document), Path::new("."))
}

/// Writes `STEM.yaml` in `folder`, or `STEM-2.yaml` and so on if that exists: it may have been edited.
pub fn save(folder: &Path, stem: &str, text: &str) -> Result<PathBuf, Error> {
    let name = |number| if number == 1 { format!("{stem}.yaml") } else { format!("{stem}-{number}.yaml") };
    let is_free = |path: &PathBuf| path.symlink_metadata().is_err();
    let path = (1..).map(|number| folder.join(name(number))).find(is_free).unwrap_or_default();
    let written = fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
