//! A scenario with its variables bound: what one run does.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use pulumi_stress_proto::Bag;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Disturbance, Load};
use crate::process::Target;
use crate::rule::Waiver;
use crate::terms::{Budget, Expectation, Limits};

#[derive(Debug)]
pub struct Plan {
    pub name: String,
    /// As the run begins, for the result. Secrets are masked.
    pub variables: IndexMap<String, Value>,
    /// The scenario's folder, absolute.
    pub dir: PathBuf,
    pub steps: Vec<Step>,
    pub parallel: usize,
    pub limits: Limits,
    pub budget: Budget,
    pub expect: Vec<Expectation>,
    pub answers: Vec<AnswerRule>,
    pub waivers: Vec<Waiver>,
    pub allows_refusals: bool,
}

#[derive(Debug)]
pub struct Step {
    pub action: Action,
    /// With every `set` up to this step applied. Steps without one share it.
    pub stack: Arc<Stack>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Preview,
    Up,
    Refresh,
    Destroy,
    Load(Load),
    Fault(Disturbance),
    /// An `up` in which a resource whose inputs are the same must not change.
    Upgrade,
    Conform(Conform),
    /// Only reads the first provider's schema. No scenario spells this.
    Schema(Arc<std::sync::OnceLock<String>>),
    /// Deletes what the journal at this path lists. No scenario spells this either.
    Resume(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Conform {
    pub preview_only: bool,
    /// What the resources are updated to, half-way through their life.
    pub update: Option<Arc<Stack>>,
}

impl Action {
    /// As a scenario spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Action::Preview => "preview",
            Action::Up => "up",
            Action::Refresh => "refresh",
            Action::Destroy => "destroy",
            Action::Upgrade => "upgrade",
            Action::Conform(_) => "conform",
            Action::Schema(_) => "schema",
            Action::Resume(_) => "clean-up",
            Action::Load(_) => "load",
            Action::Fault(_) => "fault",
        }
    }

    /// Whether it changes nothing, and so may hold unknown values.
    pub fn is_dry(&self) -> bool {
        match self {
            Action::Load(load) => load.is_dry(),
            Action::Fault(disturbance) => disturbance.operation == super::Operation::Check,
            Action::Conform(conform) => conform.preview_only,
            other => matches!(other, Action::Preview),
        }
    }
}

/// What a step should bring about.
#[derive(Debug, Default)]
pub struct Stack {
    /// By package name.
    pub providers: IndexMap<String, ProviderSpec>,
    /// Each comes after all that it needs.
    pub declarations: Vec<Declaration>,
    pub program: Option<ProgramSpec>,
    /// Stack configuration, by `NAMESPACE:KEY` or, for the project's own, by bare key. Values may be secrets.
    pub config: Map<String, Value>,
    /// The outputs of other stacks, by name.
    pub others: IndexMap<String, IndexMap<String, Value>>,
}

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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ProviderSource {
    /// Found as Pulumi finds it.
    #[default]
    Lookup,
    /// Runs in the scenario's folder.
    Command(Vec<String>),
    Reference,
    /// With its canned answers, as the `echo` provider reads them.
    Echo(Value),
    Attach(u16),
}

/// What a process gets beyond `PATH`, the locale and a throwaway home.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub set: BTreeMap<String, String>,
    /// Names, in which `*` stands for anything.
    pub inherit: Vec<String>,
    /// Those values of `set` that are secret.
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProgramSpec {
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
    pub downloads: Vec<Download>,
    pub environment: Environment,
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

/// Tampers with the answers to some calls, whether a provider or the resource monitor gives them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AnswerRule {
    /// Left out, every call about a resource or function.
    pub method: Option<String>,
    /// A whole URN, resource name or function token, in which `*` stands for anything.
    pub urn: Option<String>,
    pub delay: Duration,
    /// Up to this much more delay, drawn from the seed, the method and the URN.
    pub jitter: Duration,
    /// Fails with this message, and the provider never sees the call.
    pub fail: Option<String>,
    pub withhold: bool,
}

/// Resources, or invokes, that can all start once the same earlier declarations are done.
///
/// Members are built one at a time, when their turn comes, so that 100,000 of them cost no memory beforehand.
#[derive(Debug)]
pub struct Declaration {
    /// Indices into [`Stack::declarations`].
    pub needs: Vec<usize>,
    pub count: usize,
    pub members: Box<dyn Members>,
}

pub trait Members: std::fmt::Debug + Send + Sync {
    /// The member at `index`. `done` gives the outcome of each member of a declaration that this one needs.
    /// An error names the place in the scenario, such as a reference to an output that does not exist.
    fn member(&self, index: usize, done: &dyn Fn(usize) -> Arc<[Outcome]>) -> Result<Member, String>;
}

/// What the engine answered for one member.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Empty for an invoke.
    pub urn: Arc<str>,
    /// None for a component or an invoke. In a creating preview it is the unknown sentinel.
    pub id: Option<String>,
    /// A resource's outputs, or an invoke's result.
    pub outputs: Bag,
    /// In a preview, a missing output is unknown rather than a mistake.
    pub partial: bool,
}

#[derive(Debug)]
pub enum Member {
    Resource(Box<Resource>),
    Invoke(Invoke),
}

#[derive(Debug, Default)]
pub struct Resource {
    pub name: String,
    /// As written. `pulumi:providers:PACKAGE` makes an explicit provider.
    pub type_token: String,
    /// From a manifest: complete as it is, so the provider's schema is not consulted.
    pub verbatim: bool,
    /// Secrets, unknowns, references and assets, with their hashes, are in wire form.
    pub inputs: Bag,
    /// The URNs that each top-level input was computed from.
    pub input_dependencies: BTreeMap<String, Vec<Arc<str>>>,
    pub parent: Option<Arc<str>>,
    /// `URN::ID` of an explicit provider.
    pub provider: Option<String>,
    /// The URNs of `dependsOn`, a list for each entry. Members share the lists.
    pub depends_on: Vec<Arc<[Arc<str>]>>,
    pub delete_before_replace: Option<bool>,
    pub ignore_changes: Vec<String>,
    pub timeouts: Timeouts,
    pub import: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timeouts {
    pub create: Option<Duration>,
    pub update: Option<Duration>,
    pub delete: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Invoke {
    pub token: String,
    pub arguments: Bag,
    /// `URN::ID` of an explicit provider.
    pub provider: Option<String>,
}
