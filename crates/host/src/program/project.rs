//! The program's folder, as its scenario and its `Pulumi.yaml` describe it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::bail;
use model::{
    Error,
    spec::{ProgramSpec, Runtime},
};
use pulumi_stress_proto::special;
use serde::Deserialize;
use serde_json::{Map, Value};
use yaml::{Dialect, Numbers};

pub struct Project {
    pub name: Option<String>,
    pub runtime: Runtime,
    /// Absolute and without links, as stack traces name it.
    pub root: PathBuf,
    /// The file or folder to run.
    pub entry: PathBuf,
    pub options: Options,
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
    Detailed { name: String, options: Option<Options> },
}

impl ProjectFile {
    fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let text = fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        let documents = yaml::documents(&text, Dialect::Scenario, &mut Vec::new());
        let documents = documents.map_err(|mistake| mistake.in_one_line(&name))?;
        let Some(root) = documents.first() else { return Ok(Self::default()) };
        serde_json::from_value(root.to_value(Numbers::AsSpelt)).map_err(|error| format!("{name}: {error}"))
    }
}

impl Project {
    pub fn read(spec: &ProgramSpec) -> anyhow::Result<Self> {
        let bad = |path: &Path, cause: &dyn std::fmt::Display| Error::BadInput(format!("{}: {cause}", path.display()));
        let root = spec.dir.canonicalize().map_err(|error| bad(&spec.dir, &error))?;
        let path = ["Pulumi.yaml", "Pulumi.yml"].iter().map(|name| root.join(name)).find(|path| path.exists());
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
            (Some(runtime), _) => runtime,
            (None, Some("python")) => Runtime::Python,
            (None, Some("nodejs")) => Runtime::Nodejs,
            (None, Some("go")) => Runtime::Go,
            (None, Some(other)) => {
                bail!(bad(&root, &format!("its runtime is {other:?}; only python, nodejs and go programs are hosted")))
            }
            (None, None) => bail!(bad(&root, &"no Pulumi.yaml names the runtime, so `program` needs `runtime`")),
        };
        let entry = root.join(spec.main.as_deref().or(file.main.as_deref()).unwrap_or("."));
        let entry = entry.canonicalize().map_err(|error| bad(&entry, &format!("cannot be the program: {error}")))?;
        let declared = file.config.as_object().into_iter().flatten();
        let config = declared.filter_map(|(key, entry)| Some((key.clone(), default_of(entry)?))).collect();
        Ok(Self { name: file.name, runtime, root, entry, options: options.unwrap_or_default(), config })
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
