//! Scenario files: reading, checking, and binding their variables to get a [`Plan`].
//!
//! `file` declares the keys. A `Reader` reads them for one set of variables, and compiles what is only known later
//! into an `Expr`. `bind` and `stack` make the plan of that.

pub mod asset;
mod bind;
mod budget;
mod compile;
mod declare;
mod discover;
mod download_url;
mod expr;
mod fault;
mod file;
mod function;
pub mod generate;
mod limit;
mod load;
mod manifest;
mod matrix;
mod members;
mod object;
mod options;
mod pace;
mod plan;
mod project;
mod quantity;
mod reader;
mod reference;
mod saved;
mod secrets;
mod setting;
mod stack;
mod stand_ins;
pub mod template;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use discover::discover;
pub use fault::{Fault, InjectedFault};
pub use file::schema;
use indexmap::IndexMap;
pub use limit::Limit;
pub use load::{Level, Load, Operation, Selection, Stage};
use model::{Error, Expectation, ScenarioFile, large_stack};
pub use pace::Next;
pub use plan::*;
pub use project::{PLUGIN_FILES, ProjectOptions, project_file};
pub use quantity::{parse_bytes, parse_duration};
pub use saved::{SavedResource, SavedStack};
use serde_json::Value;
use sha2::{Digest, Sha256};
use yaml::{Data, Dialect, Mistake, Mistakes, Node, Numbers, Source, Span};

use self::{bind::Binder, manifest::Network};

/// The newest `version` of the format.
const VERSION: u64 = 1;

pub type Variables = IndexMap<String, Value>;

/// A scenario file, read but not yet checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    source: Arc<Source>,
    root: Node,
    name: String,
    dir: PathBuf,
    file: Option<ScenarioFile>,
    /// It was written for a project.
    is_generated: bool,
    /// It is a Pulumi YAML program, respelt.
    is_pulumi_yaml: bool,
    /// Found while parsing, and reported with the rest.
    mistakes: Vec<Mistake>,
    secret_variables: Vec<String>,
}

/// What makes one run of a scenario.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// These take the place of the scenario's own.
    pub variables: Variables,
    pub seed: u64,
    /// What `${tmp}` stands for.
    pub tmp: PathBuf,
}

/// What a run would do.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The most that a step declares. A program's are not known, nor those of a manifest that is yet to be downloaded.
    pub resources: usize,
    /// Manifests that are yet to be downloaded.
    pub downloads: usize,
    pub has_program: bool,
    /// Those of the steps, each once.
    #[doc(hidden)]
    pub programs: Vec<model::spec::ProgramSpec>,
    #[doc(hidden)]
    pub source_folders: Vec<model::spec::SourceFolder>,
    #[doc(hidden)]
    pub state_change: Option<StateChange>,
    /// By name.
    pub steps: Vec<String>,
    /// As [`Plan::variables`].
    pub variables: Variables,
    pub expect: Vec<Expectation>,
    /// The steepest growth that a sweep may show.
    pub scaling: Option<model::Growth>,
}

impl Scenario {
    /// Reads a scenario file. For a Pulumi project, it gives the scenario that runs that on `echo`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        if let Some(project) = project_file(path) {
            return Self::of_project(&project, &ProjectOptions::default(), None);
        }
        let source = Source::read(&path.display().to_string(), path).map_err(Error::BadInput)?;
        let file = identify(path, &source.text);
        Ok(Self { file, ..Self::from_source(source, path.parent().unwrap_or(path))? })
    }

    /// Reads a scenario whose paths are relative to `dir`. Messages call it `origin`.
    pub fn parse(origin: &str, text: &str, dir: &Path) -> Result<Self, Error> {
        Self::from_source(Source::new(origin, text), dir)
    }

    fn from_source(source: Arc<Source>, dir: &Path) -> Result<Self, Error> {
        let mut mistakes = Vec::new();
        let root = large_stack::run(|| {
            yaml::documents(&source.text, Dialect::Scenario, &mut mistakes).and_then(only_document)
        });
        let root = root.map_err(|mistake| Mistakes::one(&source, mistake))?;
        let stem = Path::new(&source.origin).file_stem().unwrap_or_default().to_string_lossy();
        let name = root.get("name").and_then(Node::text).unwrap_or(&stem).to_owned();
        let dir = std::path::absolute(Path::new(".").join(dir))
            .map_err(|error| Error::BadInput(format!("cannot find the folder of {}: {error}", source.origin)))?;
        let secret_variables = secrets::secret_variables(&root, &source.text);
        Ok(Self {
            source,
            root,
            name,
            dir: dir.components().collect(),
            file: None,
            is_generated: false,
            is_pulumi_yaml: false,
            mistakes,
            secret_variables,
        })
    }

    /// Its `name`, or else its file's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// None if it was not read from a file.
    pub fn file(&self) -> Option<&ScenarioFile> {
        self.file.as_ref()
    }

    pub fn description(&self) -> Option<&str> {
        self.root.get("description")?.text().map(str::trim)
    }

    /// The folder that its paths are relative to, absolute.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What messages call its file.
    pub fn origin(&self) -> &str {
        &self.source.origin
    }

    /// The file as a tree, with nothing interpolated.
    pub fn document(&self) -> Value {
        large_stack::run(|| document(&self.root))
    }

    /// Whether `variables` or `matrix` has this name.
    pub fn declares(&self, name: &str) -> bool {
        self.declared().any(|declared| declared == name)
    }

    /// The names in `variables` and `matrix`. One may come twice.
    pub fn declared(&self) -> impl Iterator<Item = &str> {
        let variables = self.root.get("variables").and_then(Node::entries).into_iter().flat_map(IndexMap::keys);
        variables.map(String::as_str).chain(self.root.get("matrix").into_iter().flat_map(matrix::names))
    }

    /// The variables of each run: a cell of the matrix, and those of `overrides` that this scenario declares.
    pub fn cells(&self, overrides: &Variables) -> Result<Vec<Variables>, Error> {
        self.bound(Network::Forbidden, overrides, |binder| binder.cells(overrides))
    }

    /// Binds the variables, and reads or downloads the manifests.
    pub fn plan(&self, bindings: &Bindings) -> Result<Plan, Error> {
        self.bound(Network::Allowed, &bindings.variables, |binder| Some(binder.bind(bindings.clone())?.0))
    }

    /// Finds every mistake that [`Self::plan`] would, but downloads nothing.
    pub fn check(&self, variables: &Variables) -> Result<Summary, Error> {
        self.bound(Network::Forbidden, variables, |binder| binder.check(variables.clone()))
    }

    /// [`Self::check`], which also refuses a step that could change the resources of `state`, unless that is allowed.
    pub fn check_to_run(&self, variables: &Variables, allows_changes: bool) -> Result<(), Error> {
        self.check(variables)?.state_change.map_or(Ok(()), |change| change.check(self.origin(), allows_changes))
    }

    /// [`Self::cells`], each with its [`Self::check`]. It reads each manifest once, and reports all cells' mistakes.
    pub fn check_cells(&self, overrides: &Variables) -> Result<Vec<(Variables, Summary)>, Error> {
        self.bound(Network::Forbidden, overrides, |binder| Some(binder.check_cells(overrides)))
    }

    fn bound<T: Send>(
        &self,
        network: Network,
        variables: &Variables,
        work: impl FnOnce(&mut Binder) -> Option<T> + Send,
    ) -> Result<T, Error> {
        large_stack::run(|| Binder::new(self, network).finish(work))
            .map_err(|error| self.without_secrets(error, variables))
    }
}

/// The path is the same in every checkout of a repository, and from every working directory.
fn identify(path: &Path, text: &str) -> Option<ScenarioFile> {
    let absolute = std::path::absolute(path).ok()?;
    let absolute = absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?);
    let checkout = absolute.ancestors().skip(1).find(|folder| folder.join(".git").exists());
    let path = checkout.and_then(|root| absolute.strip_prefix(root).ok()).unwrap_or(&absolute);
    // Long enough to tell a few files apart, and too short to confirm a guess at a secret in one.
    Some(ScenarioFile { path: path.to_string_lossy().into(), digest: hex::encode(&Sha256::digest(text)[..2]) })
}

/// The root of a file that claims to be a scenario that we can read.
fn only_document(documents: Vec<Node>) -> Result<Node, Mistake> {
    let mut documents = documents.into_iter();
    let start = "a scenario starts with `version: 1`, and has `resources` or a `program`";
    let root = documents.next().ok_or_else(|| Mistake::new(Span::START, "the file is empty").help(start))?;
    if root.entries().is_none() {
        return Err(Mistake::new(root.at, format!("expected a scenario, but found {}", root.describe())).help(start));
    }
    if root.get("apiVersion").is_some() && root.get("version").is_none() {
        let mistake = Mistake::new(root.key_at("apiVersion"), "this is a Kubernetes manifest, not a scenario");
        return Err(mistake.help("name it in a scenario: `resources: {app: {manifest: {path: FILE}}}`"));
    }
    if let Some(second) = documents.next() {
        return Err(Mistake::new(second.at, "a scenario file holds one document, but this is a second"));
    }
    match root.get("version").and_then(Node::text).and_then(|text| text.parse::<u64>().ok()) {
        Some(version) if version > VERSION => {
            let message = format!("this scenario has version {version}, but this release reads only version {VERSION}");
            Err(Mistake::new(root.value_at("version"), message).help("upgrade pulumi-stress"))
        }
        _ => Ok(root),
    }
}

fn document(node: &Node) -> Value {
    let field = |key: &str, value: &Node| match compile::numbers_under(key, Numbers::AsSpelt) {
        Numbers::ByValue => value.to_value(Numbers::ByValue),
        Numbers::AsSpelt => document(value),
    };
    match &node.data {
        Data::Map(entries) => entries.iter().map(|(key, entry)| (key, field(key, &entry.value))).collect(),
        Data::List(items) => items.iter().map(document).collect(),
        Data::Scalar(..) => node.to_value(Numbers::AsSpelt),
    }
}

/// Reads `NAME=VALUE` from the command line.
pub fn parse_assignment(text: &str) -> Result<(String, Value), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), parse_value(value))),
        _ => Err("expected NAME=VALUE".to_owned()),
    }
}

/// A number, `true`, `false`, or YAML in brackets or quotes. Anything else is text, and so is `3.10`.
pub fn parse_value(text: &str) -> Value {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    let mut mistakes = Vec::new();
    if (text.starts_with(['[', '{', '"', '\'']) || text.chars().all(is_word))
        && let Ok([node]) = yaml::documents(text, Dialect::Scenario, &mut mistakes).as_deref()
        && mistakes.is_empty()
        && (node.text().is_some() || text.starts_with(['[', '{']))
    {
        return node.to_value(Numbers::AsSpelt);
    }
    text.into()
}

#[cfg(test)]
mod tests;
