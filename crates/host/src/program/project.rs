//! The program's folder, as its scenario and its `Pulumi.yaml` describe it.

use std::path::{Path, PathBuf};

use anyhow::bail;
use model::{
    Error,
    spec::{ProgramSpec, Runtime},
};
use pulumi_stress_proto::special;
use serde::Deserialize;
use serde_json::{Map, Value};
use yaml::{Dialect, Numbers, Source};

pub struct Project {
    pub name: Option<String>,
    /// None for a program that runs under its language's own host.
    pub runtime: Option<Runtime>,
    /// The runtime's name in the project's file.
    pub language: String,
    /// Absolute and without links, as stack traces name it.
    pub root: PathBuf,
    /// The file or folder to run.
    pub entry: PathBuf,
    pub options: Options,
    /// All of `runtime.options`, for a language host.
    pub raw_options: Map<String, Value>,
    pub config: Map<String, Value>,
}

/// Those of `runtime.options` that bear on running a program.
#[derive(Default, Deserialize)]
pub struct Options {
    pub virtualenv: Option<PathBuf>,
    pub toolchain: Option<String>,
    pub typescript: Option<bool>,
    pub tsconfig: Option<String>,
    pub nodeargs: Option<String>,
    pub packagemanager: Option<String>,
    pub binary: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
struct ProjectFile {
    name: Option<String>,
    runtime: Option<RuntimeEntry>,
    main: Option<String>,
    /// Old projects have a folder's name here.
    #[serde(default)]
    config: Value,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`runtime` must be a name, or have `name` and valid `options`")]
enum RuntimeEntry {
    Name(String),
    Detailed { name: String, options: Option<Map<String, Value>> },
}

impl ProjectFile {
    fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let source = Source::read(&name, path)?;
        let documents = yaml::documents(&source.text, Dialect::Scenario, &mut Vec::new());
        let documents = documents.map_err(|mistake| mistake.in_one_line(&name))?;
        let Some(root) = documents.first() else { return Ok(Self::default()) };
        serde_json::from_value(root.to_value(Numbers::AsSpelt)).map_err(|error| format!("{name}: {error}"))
    }
}

impl Project {
    pub fn read(spec: &ProgramSpec) -> anyhow::Result<Self> {
        Self::read_from(spec, "Pulumi")
    }

    pub fn read_plugin(spec: &ProgramSpec) -> anyhow::Result<Self> {
        let plugin = Self::read_from(spec, "PulumiPlugin")?;
        if plugin.runtime.is_none() {
            let (folder, language) = (plugin.root.display(), &plugin.language);
            bail!(Error::BadInput(format!(
                "{folder}: its runtime is {language:?}; only python, nodejs and go providers are started from source"
            )));
        }
        Ok(plugin)
    }

    fn read_from(spec: &ProgramSpec, stem: &str) -> anyhow::Result<Self> {
        let bad = |path: &Path, cause: &dyn std::fmt::Display| Error::BadInput(format!("{}: {cause}", path.display()));
        let root = spec.dir.canonicalize().map_err(|error| bad(&spec.dir, &error))?;
        let path = ["yaml", "yml"]
            .iter()
            .map(|extension| root.join(stem).with_extension(extension))
            .find(|path| path.exists());
        let file: ProjectFile = match &path {
            Some(path) => ProjectFile::read(path).map_err(Error::BadInput)?,
            None => ProjectFile::default(),
        };
        let (named, options) = match file.runtime {
            Some(RuntimeEntry::Name(name)) => (Some(name), None),
            Some(RuntimeEntry::Detailed { name, options }) => (Some(name), options),
            None => (None, None),
        };
        let runtime = match (spec.runtime, named.as_deref()) {
            (_, Some(_)) if spec.language_host => None,
            (Some(runtime), _) => Some(runtime),
            (None, Some("python")) => Some(Runtime::Python),
            (None, Some("nodejs")) => Some(Runtime::Nodejs),
            (None, Some("go")) => Some(Runtime::Go),
            (None, Some(_)) => None,
            (None, None) => {
                bail!(bad(&root, &format!("no {stem}.yaml names the runtime, so `program` needs `runtime`")))
            }
        };
        let raw_options = options.unwrap_or_default();
        let options: Options = match runtime {
            Some(_) => serde_json::from_value(raw_options.clone().into())
                .map_err(|error| bad(&root, &format!("`runtime.options`: {error}")))?,
            None => Options::default(),
        };
        let entry = root.join(spec.main.as_deref().or(file.main.as_deref()).unwrap_or("."));
        let entry = entry.canonicalize().map_err(|error| bad(&entry, &format!("cannot be the program: {error}")))?;
        if runtime == Some(Runtime::Python) && entry.is_dir() && !entry.join("__main__.py").exists() {
            bail!(Error::BadInput(format!(
                "{} has no __main__.py: name the program's file with `main`",
                entry.display()
            )));
        }
        if shlex::split(options.nodeargs.as_deref().unwrap_or_default()).is_none() {
            bail!(bad(&root.join(stem).with_extension("yaml"), &"`nodeargs` has an open quote"));
        }
        let declared = file.config.as_object().into_iter().flatten();
        let config = declared.filter_map(|(key, entry)| Some((key.clone(), default_of(entry)?))).collect();
        Ok(Self {
            name: file.name,
            runtime,
            language: named.unwrap_or_default(),
            root,
            entry,
            options,
            raw_options,
            config,
        })
    }

    /// Where the program runs.
    pub fn folder(&self) -> &Path {
        if self.entry.is_dir() { &self.entry } else { self.entry.parent().unwrap_or(&self.root) }
    }
}

/// An entry of `config` is a value, or a declaration that may have one.
fn default_of(entry: &Value) -> Option<Value> {
    let Some(declaration) = entry.as_object() else { return Some(entry.clone()).filter(|value| !value.is_null()) };
    let value = declaration.get("value").or(declaration.get("default"))?.clone();
    Some(if declaration.get("secret") == Some(&Value::Bool(true)) { special::secret(value) } else { value })
}
