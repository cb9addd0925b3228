//! The flags by which `init`, `conform` and `fuzz` name a provider, and what they learn from it first.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context;
use model::{Error, Severity, result::RunResult};
use scenario::{Action, Plan, Scenario, Variables};
use secrets::{find, redact};
use serde_json::{Value, json};

use super::{
    print,
    shared::{LimitArgs, SeverityArgs},
};
use crate::{
    analyses::{
        fuzz::is_same,
        learn::{self, Examples},
        provider_schema::{self, Package},
    },
    report::summary,
    sources::run::Runner,
};

#[derive(clap::Args)]
pub struct ProviderArgs {
    /// The provider's package name, such as kubernetes; or reference, which is built in
    #[arg(long, value_name = "NAME", value_parser = package_name)]
    provider: String,
    /// The provider's version [default: the one on PATH, or else the newest that is installed]
    #[arg(long, value_name = "VERSION")]
    provider_version: Option<String>,
    /// An argument for a parameterized provider, such as terraform-provider; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    parameter: Vec<String>,
    /// Configure the provider; repeatable. ${tmp} stands for a throwaway folder
    #[arg(long, value_name = "KEY=VALUE", value_parser = scenario::parse_assignment)]
    config: Vec<(String, Value)>,
    /// Set an environment variable for the provider; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Pass one of your environment variables to the provider, with * as a wildcard; repeatable
    #[arg(long, value_name = "NAME")]
    inherit_env: Vec<String>,
    /// A resource type to test, by token or by name, with * as a wildcard; repeatable [default: common ones]
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// Give every resource this input, merged into the generated ones; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = scenario::parse_assignment)]
    input: Vec<(String, Value)>,
    /// The seed for the generated inputs
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    #[command(flatten)]
    pub limits: LimitArgs,
    /// The command that starts the provider [default: found as Pulumi finds it]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// The flags of the commands that go on to call the provider with generated inputs.
#[derive(clap::Args)]
pub struct SafetyArgs {
    /// With --inherit-env, also create, update and delete real resources; otherwise only previews are sent
    #[arg(long)]
    allow_changes: bool,
    #[command(flatten)]
    severities: SeverityArgs,
    /// Start from the inputs in a scenario, a Pulumi YAML program or a gRPC log, or in a folder of them; repeatable
    #[arg(long, value_name = "PATH")]
    examples: Vec<PathBuf>,
    /// The timeout of each Create, Update and Delete [default: 3m for conform, 5s for fuzz]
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
    /// The secrets among the values of the flags, as they are written in a scenario.
    secrets: Vec<String>,
}

/// Providers poll until a resource has settled, and for some that takes minutes even on a local stand-in.
pub const CLOUD_TIMEOUT: Duration = Duration::from_secs(180);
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

pub fn positive_time(text: &str) -> Result<Duration, String> {
    let time = scenario::parse_duration(text)?;
    if time.is_zero() { Err("it must be longer than zero".into()) } else { Ok(time) }
}

/// A time as it is written in a scenario.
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
            ("parameters", provider_schema::literal(&self.parameter.iter().map(|word| anchored((0, word))).collect())),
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
        // The limit on each call of the start-up ends the run sooner, and says why.
        document["limits"]["deadline"] = "1h".into();
        self.limits.add_to(&mut document);
        learn::waive_orphans(&mut document, "the run that follows reports it");
        let text = Arc::new(OnceLock::new());
        let adjust = |plan: &mut Plan| plan.steps[0].action = Action::Schema(text.clone());
        let run = runner.run_adjusted(&parse(&document)?, &Variables::new(), self.seed, &adjust)?;
        let Some(text) = text.get() else {
            runner.folder.store(&run)?;
            let mut summary = summary::Summary::of(&run, runner.path());
            summary.next_steps.extend((run.findings.is_empty() && self.command.is_empty()).then(|| {
                "To download a release, pass --provider-version VERSION. To start a build of your own, add its command \
                 after `--`."
                    .into()
            }));
            print(&format!("{summary}\n"))?;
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
        if served != *name && !self.parameter.is_empty() && keys["command"].is_null() && keys["builtin"].is_null() {
            keys["plugin"] = name.clone().into();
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
    pub fn is_preview_only(&self, provider: &ProviderArgs) -> bool {
        provider.inherits() && !self.allow_changes
    }

    /// How long a call may take whose timeout is shorter, if that timeout is not the user's.
    pub fn least_timeout(&self) -> Duration {
        if self.timeout.is_some() { Duration::ZERO } else { CLOUD_TIMEOUT }
    }

    pub fn examples(&self) -> Result<Examples, Error> {
        Examples::read(&self.examples)
    }

    /// The keys that every scenario for `known` starts with, and the options of its resources.
    pub fn base_scenario(&self, known: &KnownProvider, name: &str, default_timeout: Duration) -> (Value, Value) {
        let timeout = self.timeout.unwrap_or(default_timeout);
        let mut base_scenario = json!({"version": 1, "name": name, "providers": {&known.name: known.keys}});
        // For the calls that have no timeout.
        let stall = timeout.saturating_mul(2).min(Duration::from_secs(60)) + Duration::from_secs(10);
        base_scenario["limits"] = json!({"stall": spelt(stall)});
        self.severities.add_to(&mut base_scenario);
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

    /// What to seek inputs for, if that may take `time`.
    pub fn learning(
        &self,
        args: &ProviderArgs,
        types: &[String],
        examples: Examples,
        options: &Value,
        time: Duration,
    ) -> learn::Request {
        learn::Request {
            package: self.package.clone(),
            types: types.into(),
            // In the user's own account, nothing is made that they have not asked for.
            may_add_types: !args.inherits(),
            examples,
            options: options.clone(),
            inputs: self.inputs.clone(),
            settings: ["region", "zone", "location", "project"]
                .iter()
                .map(|key| (*key, self.keys["config"][key].clone()))
                .collect(),
            seed: args.seed,
            time,
            least_timeout: Duration::ZERO,
        }
    }
}

/// For the summary, if only previews were sent.
pub fn preview_only_note(is_preview_only: bool) -> summary::Block {
    let note = "  note: only previews were sent, because --inherit-env may give the provider real credentials. To create, \
                update and delete as well, pass --allow-changes";
    Vec::from_iter(is_preview_only.then(|| note.into()))
}

/// Stores and prints the run that sought inputs, if it shows something that the runs after it have not.
pub fn keep_if_new(runner: &mut Runner, run: &mut RunResult) -> Result<(), Error> {
    // Its notes are the refusals that the search has since repaired.
    run.notes.clear();
    let known = Vec::from_iter(runner.folder.results().runs.iter().flat_map(|run| &run.findings));
    let mut errors = run.findings.iter().filter(|finding| finding.severity == Severity::Error);
    if !run.left_behind.is_empty() || errors.any(|finding| !known.iter().any(|other| is_same(finding, other))) {
        runner.folder.store(run)?;
        print(&format!(
            "This happened earlier, in the search for inputs or in a test that was started again:\n\n{}\n",
            summary::render(run, runner.path())
        ))?;
    }
    Ok(())
}

pub fn parse(document: &Value) -> Result<Scenario, Error> {
    Scenario::parse("the scenario made from your flags", &yaml::to_string(document), Path::new("."))
}

/// Writes `STEM.yaml` in `folder`, or `STEM-2.yaml` and so on if that exists: it may have been edited.
pub fn save(folder: &Path, stem: &str, text: &str) -> Result<PathBuf, Error> {
    let path = free_path(folder, stem, ".yaml");
    let written = fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// `STEM` and `ending` in `folder`, with a number between them if that exists.
pub fn free_path(folder: &Path, stem: &str, ending: &str) -> PathBuf {
    let name = |number| if number == 1 { format!("{stem}{ending}") } else { format!("{stem}-{number}{ending}") };
    (1..).map(|number| folder.join(name(number))).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}
