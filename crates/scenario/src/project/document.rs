//! Writes the scenario that runs a project.

use std::path::{Path, PathBuf};

use model::{Error, spec::EVERY_PACKAGE};
use pulumi_stress_proto::special;
use secrets::find::{FUNCTION, is_unmarked_secret};
use serde_json::{Map, Value, json};
use yaml::{Mistake, Mistakes, Node};

use super::{Project, config, plugins};
use crate::{SavedStack, Scenario};

/// The usual name of a project's first stack.
const USUAL_STACK: &str = "dev";
/// The packages that serve dynamic resources.
const DYNAMIC: [&str; 2] = ["pulumi-nodejs", "pulumi-python"];

/// How to run a project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProjectOptions {
    /// Left out, it is `dev`, or else the first stack that has a file.
    pub stack: Option<String>,
    /// A stack export to start from.
    pub state: Option<PathBuf>,
    pub config: Vec<(String, String)>,
    /// Packages whose real provider runs. `dynamic` and `all` stand for several.
    pub real: Vec<String>,
    /// A gRPC log whose responses `echo` repeats.
    pub log: Option<PathBuf>,
    /// `echo` takes its types from the schemas of the installed providers.
    pub asks_for_schemas: bool,
}

/// Runs a command in a folder, with some variables, and gives a file that holds what it printed.
type Compile = fn(&str, &Path, &[(&str, String)]) -> Result<PathBuf, Error>;

impl Scenario {
    /// The scenario that runs the project whose `Pulumi.yaml` is `file`. Without `compile`, a project's `compiler` is
    /// left to the language host.
    #[doc(hidden)]
    pub fn of_project(file: &Path, options: &ProjectOptions, compile: Option<Compile>) -> Result<Self, Error> {
        let project = Project::read(file)?;
        let text = model::large_stack::run(|| {
            document(&project, options, compile).map(|document| yaml::to_string(&document))
        })?;
        let scenario = Self::parse(&format!("the scenario for {}", file.display()), &text, &project.dir)?;
        Ok(Self { is_generated: true, file: crate::identify(file, &project.file.source.text), ..scenario })
    }

    /// Whether it was written for a project, and so is in no file.
    #[doc(hidden)]
    pub fn is_generated(&self) -> bool {
        self.is_generated
    }
}

fn document(project: &Project, options: &ProjectOptions, compile: Option<Compile>) -> Result<Value, Error> {
    let root = &project.file.root;
    for (key, value) in [("name", project.name()), ("runtime", project.runtime())] {
        if value.is_none() {
            Err(project.file.problem(Mistake::new(root.value_at(key), format!("a Pulumi project needs a `{key}`"))))?;
        }
    }
    let stacks = project.stacks();
    let usual = stacks.iter().find(|(name, _)| name == USUAL_STACK).or(stacks.first()).map(|(name, _)| &**name);
    // A full name is `ORGANIZATION/PROJECT/STACK`.
    let named = options.stack.as_deref().and_then(|name| name.rsplit('/').next());
    let unreadable = |path: &Path, cause| Error::BadInput(format!("cannot read {}: {cause}", path.display()));
    let saved = options
        .state
        .as_deref()
        .map(|path| SavedStack::read(path).map_err(|cause| unreadable(path, cause)))
        .transpose()?;
    let saved = saved.as_ref().and_then(|saved| saved.names());
    if let Some((_, of)) = saved.filter(|(_, of)| Some(*of) != project.name()) {
        return Err(Error::BadInput(format!(
            "--state is of the project {of}, but this one is {}",
            project.name().unwrap_or_default()
        )));
    }
    let stack = named.or(saved.map(|(stack, _)| stack)).or(usual).unwrap_or(USUAL_STACK);

    let mut document = json!({
        "version": 1,
        "name": project.name(),
        "program": {"dir": path_text(&project.dir)?, "stack": escaped(stack)},
        "providers": providers(project, options)?,
    });
    let config = given_config(project, stack, options)?;
    if let Some((compile, command)) = compile.zip(project.compiler()) {
        let compiled = compile(command, &project.program_dir(), &compiler_variables(project, stack, &config)?)?;
        document["program"]["main"] = path_text(&compiled)?.into();
    }
    if !config.is_empty() {
        document["config"] = config.into();
    }
    if let Some(state) = &options.state {
        document["state"] = path_text(state)?.into();
    }
    if !matches!(project.runtime(), Some("nodejs" | "python" | "go" | "yaml")) {
        // Its language host compiles it first, and shows no sign of progress meanwhile.
        document["limits"] = json!({"start": "5m", "deadline": "15m"});
    }
    // What a real provider has created must go again, unless it is part of somebody's stack.
    document["steps"] = match (options.real.is_empty(), &options.state) {
        (true, _) => json!(["preview", "up"]),
        (false, None) => json!(["preview", "up", "destroy"]),
        (false, Some(_)) => json!(["preview"]),
    };
    Ok(document)
}

/// What Pulumi tells a compiler. Its output is stored, so it gets no secret.
fn compiler_variables(
    project: &Project,
    stack: &str,
    given: &Map<String, Value>,
) -> Result<[(&'static str, String); 4], Error> {
    let mut config = config::of_stack(project, stack, &mut Vec::new())?;
    config.extend(given.clone());
    config
        .retain(|_, value| special::descendants(value).all(|part| part.get("secure").or(part.get(FUNCTION)).is_none()));
    config.values_mut().for_each(|value| *value = model::text::plain(value).into());
    Ok([
        ("PULUMI_CONFIG", json!(config).to_string()),
        ("PULUMI_ORGANIZATION", model::urn::ORGANIZATION.into()),
        ("PULUMI_PROJECT", project.name().unwrap_or_default().into()),
        ("PULUMI_STACK", stack.into()),
    ])
}

fn providers(project: &Project, options: &ProjectOptions) -> Result<Map<String, Value>, Error> {
    let mut providers = Map::new();
    if !options.real.iter().any(|name| name == "all") {
        let mut echo = json!({"builtin": "echo"});
        if let Some(log) = &options.log {
            echo["log"] = path_text(log)?.into();
        }
        if options.asks_for_schemas {
            echo["schema"] = model::spec::INSTALLED_SCHEMA.into();
        }
        providers.insert(EVERY_PACKAGE.into(), echo);
    }
    let declared =
        plugins::declared(project, |package| options.real.iter().any(|name| name == package || name == "all"))?;
    for name in &options.real {
        match &**name {
            "all" => providers.extend(declared.clone()),
            "dynamic" => providers.extend(DYNAMIC.map(|package| (package.to_owned(), json!({})))),
            package => _ = providers.insert(package.to_owned(), declared.get(package).cloned().unwrap_or(json!({}))),
        }
    }
    Ok(providers)
}

/// The values of `--config`. It is an error if the project declares a key that nothing gives a value.
fn given_config(project: &Project, stack: &str, options: &ProjectOptions) -> Result<Map<String, Value>, Error> {
    let declared = project.file.root.get("config").and_then(Node::entries);
    let in_file = config::of_stack(project, stack, &mut Vec::new())?;
    let mut given = Map::new();
    for (key, text) in &options.config {
        let qualified = project.qualified(key);
        let declaration = declared.into_iter().flatten().find(|(key, _)| project.qualified(key) == qualified);
        let is_secret = declaration.and_then(|(_, entry)| entry.value.get("secret")?.text()) == Some("true")
            || in_file.get(&qualified).is_some_and(|value| value.get("secure").is_some())
            || is_unmarked_secret(key.rsplit(':').next().unwrap_or(key), text);
        given.insert(qualified, if is_secret { json!({FUNCTION: escaped(text)}) } else { escaped(text).into() });
    }
    let mut mistakes = Mistakes::default();
    for (key, entry) in declared.into_iter().flatten() {
        let has_default =
            entry.value.entries().is_none() || ["default", "value"].iter().any(|key| entry.value.get(key).is_some());
        if !has_default && ![&given, &in_file].iter().any(|values| values.contains_key(&project.qualified(key))) {
            mistakes.add(&project.file.source, config::missing(key, entry.key_at));
        }
    }
    if mistakes.is_empty() { Ok(given) } else { Err(mistakes.into_error()) }
}

/// So that a scenario takes it as it is.
pub(super) fn escaped(text: &str) -> String {
    text.replace("${", "$${")
}

/// Absolute, so that the scenario works wherever it is saved.
pub(super) fn path_text(path: &Path) -> Result<String, Error> {
    let bad = |cause: String| Error::BadInput(format!("cannot use {}: {cause}", path.display()));
    let absolute = path.canonicalize().map_err(|error| bad(error.to_string()))?;
    absolute.to_str().map(escaped).ok_or_else(|| bad("its path is not UTF-8".into()))
}
