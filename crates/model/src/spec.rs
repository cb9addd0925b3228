//! What to start and how to treat its responses: the parts of a plan that the host and the RPC layer read.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Method, Target};

/// The key under `providers` that stands for every package that has no key of its own.
pub const EVERY_PACKAGE: &str = "*";
/// As `echo`'s `schema`: the one that the installed provider gives.
pub const INSTALLED_SCHEMA: &str = "installed";

/// A journal stores this, for a later release too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderSpec {
    pub source: ProviderSource,
    pub version: Option<String>,
    /// What its binary must be built for.
    pub target: Option<Target>,
    /// Where its releases are. Empty for Pulumi's own places.
    pub download_urls: Vec<String>,
    /// Of its release's archive.
    pub sha256: Option<String>,
    /// For the default provider. Values may be secrets.
    pub config: Map<String, Value>,
    pub environment: Environment,
    /// Makes this package out of a parameterized provider.
    pub parameters: Vec<String>,
    /// The name of that provider, to which `version` and the download then refer.
    pub plugin: Option<String>,
    /// In place of `parameters`: the package's version, and the value that the provider put in its generated SDK.
    pub parameterization: Option<(String, Vec<u8>)>,
}

impl ProviderSpec {
    /// The file that its `command` starts, without the folder.
    pub fn command_name(&self) -> Option<&str> {
        let ProviderSource::Command(command) = &self.source else { return None };
        command.first()?.rsplit('/').next()
    }

    /// The name of the plugin that serves `package`.
    pub fn plugin_of<'a>(&'a self, package: &'a str) -> &'a str {
        self.plugin.as_deref().unwrap_or(package)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ProviderSource {
    /// Found as Pulumi finds it.
    #[default]
    Lookup,
    /// Runs in the scenario's folder.
    Command(Vec<String>),
    Reference,
    /// With its canned responses, as the `echo` provider reads them.
    Echo(Value),
    Attach(u16),
    Folder(SourceFolder),
}

/// A provider that is source code, with a `PulumiPlugin.yaml`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceFolder {
    /// Absolute.
    pub dir: PathBuf,
    /// Empty for the folder's own environment.
    pub packages: Vec<String>,
}

/// What a process gets beyond `PATH`, the locale and a throwaway home.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub set: BTreeMap<String, String>,
    /// Names, with `*` as a wildcard.
    pub inherit: Vec<String>,
    /// Those values of `set` that are secret.
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProgramSpec {
    /// It runs under its language's own host, even if we could host it.
    pub language_host: bool,
    /// Left out, the folder's `Pulumi.yaml` says.
    pub runtime: Option<Runtime>,
    /// Absolute.
    pub dir: PathBuf,
    /// The entry point, relative to `dir`.
    pub main: Option<String>,
    /// Empty for the folder's own environment.
    pub packages: Vec<String>,
    /// A version such as "3.9", or the path of an interpreter.
    pub python: Option<String>,
    /// The same for Node.
    pub node: Option<String>,
    pub downloads: Vec<Download>,
    pub environment: Environment,
}

/// Where a program finds the SDKs of its providers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SdkFolders {
    /// The `node_modules` folders, nearest first.
    Node(Vec<PathBuf>),
    /// `sys.path`.
    Python(Vec<PathBuf>),
    /// By import path.
    Go(BTreeMap<String, PathBuf>),
}

/// One preview or update of a program, by the language host whose executable is `host`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LanguageRun {
    pub host: PathBuf,
    /// Serves both Engine and ResourceMonitor.
    pub address: String,
    pub organization: String,
    pub project: String,
    pub stack: String,
    pub root: PathBuf,
    /// The file or folder to run.
    pub entry: PathBuf,
    /// The project's `runtime.options`.
    pub options: Map<String, Value>,
    pub dry_run: bool,
    pub parallel: usize,
}

/// A file that a program finds through an environment variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Download {
    pub variable: String,
    pub urls: Vec<String>,
    pub sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Runtime {
    Python,
    Nodejs,
    Go,
}

/// Delays, fails or withholds the responses to some calls, whether a provider or the resource monitor gives them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResponseRule {
    /// Left out, every call about a resource or function.
    pub method: Option<Method>,
    /// A whole URN, resource name or function token, with `*` as a wildcard.
    pub urn: Option<String>,
    pub delay: Duration,
    /// Up to this much more delay, drawn from the seed, the method and the URN.
    pub jitter: Duration,
    /// Fails with this message, and the provider never sees the call.
    pub fail: Option<String>,
    pub withhold: bool,
}
