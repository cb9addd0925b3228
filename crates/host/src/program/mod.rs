//! Hosts a real Pulumi program on its real SDK, in place of the CLI's language hosts.

/// Files beside the caller's, each with its name.
macro_rules! embed {
    ($($name:literal,)*) => { [$(($name, include_str!($name))),*] };
}

mod compiler;
mod go;
mod install;
mod interpreter;
mod language_host;
mod node;
mod plugin;
mod probe;
mod project;
mod python;

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Context;
use serde_json::{Map, Value, json};

use cache::download;
use model::{
    Role,
    spec::{Download, ProgramSpec, Runtime, SdkFolders, SourceFolder},
    timeline::{EventKind, ProcessId, StandIn},
};
use recorder::Recorder;

pub use self::compiler::compile;
pub use self::plugin::{Probed, SourcePlugins};
pub use self::probe::InjectedProbes;
use self::{install::Packages, probe::Probe, project::Project};
use crate::process::{Launch, Process, Supervisor};

/// A program with all that it needs installed or built.
pub struct Prepared {
    project: Project,
    host: Box<dyn Host>,
    /// The path of each download, by its variable.
    downloads: BTreeMap<OsString, OsString>,
}

/// One preview or update of a program.
pub struct Hosting {
    pub id: ProcessId,
    pub supervisor: Supervisor,
    pub recorder: Recorder,
    /// Serves both Engine and ResourceMonitor.
    pub address: String,
    pub project: String,
    pub stack: String,
    pub organization: String,
    pub dry_run: bool,
    pub parallel: usize,
    /// By `NAMESPACE:KEY`.
    pub config: BTreeMap<String, String>,
    pub secret_keys: Vec<String>,
    /// The sandbox, and the program's own `env`.
    pub env: BTreeMap<OsString, OsString>,
    pub scratch: PathBuf,
    /// The `pulumi-stress` executable, which drives a language host.
    pub executable: Option<PathBuf>,
}

/// What differs between the languages.
trait Host: Send + Sync {
    fn command(&self, project: &Project, hosting: &Hosting) -> anyhow::Result<Command>;

    /// How to start `package`, if it is the one that serves this SDK's dynamic resources.
    fn dynamic_provider(&self, _package: &str) -> Option<Command> {
        None
    }

    /// How to start the project as a provider, and in which folder.
    fn plugin_command(&self, project: &Project, _probed: &Probed) -> anyhow::Result<(Command, PathBuf)> {
        anyhow::bail!("a {} provider cannot be started from source", project.language)
    }

    /// A [`StandIn::NotInstalled`], if the project lists libraries that it lacks.
    fn not_installed(&self) -> Option<StandIn> {
        None
    }

    /// Where the SDKs of the program's providers are.
    fn sdk_folders(&self) -> Option<SdkFolders> {
        None
    }
}

#[derive(Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// The scenario's `env` overrides these.
    pub env: Vec<(&'static str, OsString)>,
    /// It is activated, as Pulumi does.
    virtualenv: Option<PathBuf>,
    probe: Option<Probe>,
    /// For the fingerprint, where no probe tells.
    facts: BTreeMap<String, String>,
}

impl Command {
    /// Adds its variables to `env`, whose own come first.
    pub fn complete(&mut self, env: &mut BTreeMap<OsString, OsString>) {
        for (name, value) in self.probe.as_ref().map(Probe::variable).into_iter().chain(self.env.drain(..)) {
            env.entry(name.into()).or_insert(value);
        }
        if let Some(virtualenv) = &self.virtualenv {
            let rest = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
            let path = env::join_paths([virtualenv.join("bin")].into_iter().chain(env::split_paths(&rest)));
            env.extend([("PATH".into(), path.unwrap_or(rest)), ("VIRTUAL_ENV".into(), virtualenv.into())]);
        }
    }
}

/// Finds the interpreter and installs or builds what the program needs. This blocks, perhaps for minutes.
pub fn prepare(spec: &ProgramSpec, progress: &dyn Fn(&str)) -> anyhow::Result<Prepared> {
    Prepared::new(spec, Project::read(spec)?, progress)
}

/// Finds the bad input that [`prepare`] would, and runs nothing. A Python scenario may be kept apart from its program,
/// as a stored one is, and then this gives false.
pub fn check(spec: &ProgramSpec) -> anyhow::Result<bool> {
    let is_apart = spec.runtime == Some(Runtime::Python)
        && spec.main.is_none()
        && spec.dir.read_dir()?.flatten().all(|entry| {
            entry.path().extension().is_none_or(|extension| extension != "py") && entry.file_name() != "Pulumi.yaml"
        });
    let root = if is_apart { spec.dir.clone() } else { Project::read(spec)?.root };
    Packages::new(&spec.packages, &root).map(|_| !is_apart)
}

/// The same, for a provider that is source code.
pub fn check_plugin(folder: &SourceFolder) -> anyhow::Result<()> {
    Packages::new(&folder.packages, &Project::read_plugin(&plugin::program_spec(folder))?.root).map(drop)
}

impl Prepared {
    fn new(spec: &ProgramSpec, project: Project, progress: &dyn Fn(&str)) -> anyhow::Result<Self> {
        let host: Box<dyn Host> = match project.runtime {
            Some(Runtime::Python) => Box::new(python::prepare(spec, &project, progress)?),
            Some(Runtime::Nodejs) => Box::new(node::prepare(spec, &project, progress)?),
            Some(Runtime::Go) => Box::new(go::prepare(spec, &project, progress)?),
            None => Box::new(language_host::prepare(&project)?),
        };
        let fetch = |Download { variable, urls, sha256 }: &Download| {
            let path = download::fetch(urls, sha256).with_context(|| format!("program.downloads.{variable}"))?;
            anyhow::Ok((variable.into(), path.into()))
        };
        Ok(Self { project, host, downloads: spec.downloads.iter().map(fetch).collect::<Result<_, _>>()? })
    }

    pub fn sdk_folders(&self) -> Option<SdkFolders> {
        self.host.sdk_folders()
    }

    /// The name in `Pulumi.yaml`.
    pub fn project(&self) -> Option<&str> {
        self.project.name.as_deref()
    }

    /// The defaults in `Pulumi.yaml`, by `NAMESPACE:KEY` or, for the project's own, by bare key.
    pub fn config(&self) -> Map<String, Value> {
        self.project.config.clone()
    }

    /// A dynamic provider is part of the program's SDK, and runs the program's own code.
    pub fn dynamic_provider(&self, package: &str) -> Option<Command> {
        self.host.dynamic_provider(package)
    }

    pub fn start(&self, hosting: Hosting) -> anyhow::Result<Process> {
        let mut command = self.host.command(&self.project, &hosting)?;
        let common = [
            ("PULUMI_CONFIG", json!(hosting.config).to_string().into()),
            ("PULUMI_CONFIG_SECRET_KEYS", json!(hosting.secret_keys).to_string().into()),
        ];
        let mut env: BTreeMap<_, _> = self.downloads.clone().into_iter().chain(hosting.env).collect();
        command.env.extend(common);
        command.complete(&mut env);
        let launch = Launch {
            id: hosting.id,
            name: "program".into(),
            role: Role::Program,
            program: command.program,
            args: command.args,
            cwd: self.project.folder().to_owned(),
            env,
            on_line: command.probe.as_ref().map(Probe::listener),
            inspector: command.probe.clone().map(|probe| Arc::new(probe) as _),
        };
        let process = hosting.supervisor.spawn(launch).context("cannot start the program")?;
        if let Some(fact) = self.host.not_installed() {
            hosting.recorder.record(EventKind::StandIn(fact));
        }
        if !command.facts.is_empty() {
            hosting.recorder.record(fingerprint(hosting.id, command.facts));
        }
        if let Some(probe) = command.probe {
            tokio::spawn(probe.follow(process.clone()));
        }
        Ok(process)
    }
}

/// Each runtime has its own name for an architecture; results use Rust's.
fn fingerprint(process: ProcessId, mut facts: BTreeMap<String, String>) -> EventKind {
    facts.entry("arch".into()).and_modify(|arch| match arch.as_str() {
        "x64" | "amd64" => *arch = "x86_64".into(),
        "arm64" => *arch = "aarch64".into(),
        _ => {}
    });
    EventKind::Facts { process, facts }
}
