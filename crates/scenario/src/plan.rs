//! A scenario with its variables bound: what one run does.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use model::spec::{EVERY_PACKAGE, ProgramSpec, ProviderSource, ProviderSpec, ResponseRule, SourceFolder};
use model::timeline::StandIn;
use model::{Budget, Expectation, Limits, Waiver};
use pulumi_stress_proto::Bag;
use serde_json::{Map, Value};

use super::{InjectedFault, Load, SavedStack};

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
    pub answers: Vec<ResponseRule>,
    pub waivers: Vec<Waiver>,
    pub strict: bool,
    pub allows_refusals: bool,
    /// A call with a shorter timeout may still take this long before it is blocked. No scenario can set it.
    pub least_timeout: Duration,
    /// The stack before the first step.
    pub state: Option<Arc<SavedStack>>,
}

impl Plan {
    /// Sets [`Self::least_timeout`]. The default deadline then leaves room for many calls that take so long.
    pub fn allow_slow_calls(&mut self, time: Duration) {
        self.least_timeout = time;
        if self.limits.deadline == Limits::default().deadline {
            self.limits.deadline += time * 10;
        }
    }

    pub(crate) fn programs(&self) -> Vec<ProgramSpec> {
        let mut programs: Vec<_> = self.steps.iter().filter_map(|step| step.stack.program.clone()).collect();
        programs.dedup();
        programs
    }

    /// Those of the providers that are source code, each once.
    pub fn source_folders(&self) -> Vec<SourceFolder> {
        let mut folders = Vec::new();
        for spec in self.steps.iter().flat_map(|step| step.stack.providers.values()) {
            if let ProviderSource::Folder(folder) = &spec.source
                && !folders.contains(folder)
            {
                folders.push(folder.clone());
            }
        }
        folders
    }

    /// None unless a step could change the resources of `state`, which are real ones.
    pub fn state_change(&self) -> Option<StateChange> {
        let step = self.step_that_changes_state()?.action.name();
        Some(StateChange { step, has_stand_ins: self.state.as_ref()?.stand_ins.is_some() })
    }

    /// The first step that could change the resources of `state` through a provider that is not built in.
    fn step_that_changes_state(&self) -> Option<&Step> {
        let packages: HashSet<_> = self.state.as_ref()?.packages().collect();
        let is_built_in =
            |spec: &ProviderSpec| matches!(spec.source, ProviderSource::Reference | ProviderSource::Echo(_));
        let has_real_provider = |Stack { providers, .. }: &Stack| {
            !providers.values().all(is_built_in)
                || !providers.contains_key(EVERY_PACKAGE)
                    && packages.iter().any(|package| !providers.contains_key(*package))
        };
        let only_reads = |action: &Action| action.is_dry() || matches!(action, Action::Refresh);
        self.steps.iter().find(|step| !only_reads(&step.action) && has_real_provider(&step.stack))
    }
}

/// A step that could change the resources of a scenario's `state`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateChange {
    step: &'static str,
    /// Some of the state's secrets could not be decrypted.
    has_stand_ins: bool,
}

impl StateChange {
    /// Refuses it unless the user allows it. `origin` names the scenario.
    pub fn check(self, origin: &str, is_allowed: bool) -> Result<(), model::Error> {
        let risk = format!("{origin}: the step `{}` could change or delete the real resources in `state`", self.step);
        Err(model::Error::BadInput(match (is_allowed, self.has_stand_ins) {
            (false, _) => format!("{risk}. Pass --allow-changes, or keep to `preview` and `refresh`"),
            (true, true) => format!(
                "{risk}, and its secrets could not be decrypted, so the provider would get made-up ones. Set \
                 PULUMI_CONFIG_PASSPHRASE, or export the stack with --show-secrets"
            ),
            (true, false) => return Ok(()),
        }))
    }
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
    Fault(InjectedFault),
    /// An `up` in which a resource whose inputs are the same must not change.
    Upgrade,
    Conform(Conform),
    /// Only reads the first provider's schema. No scenario can ask for this.
    Schema(Arc<std::sync::OnceLock<String>>),
    /// Registers what `trials` proposes, and then deletes it. Nor this.
    Trials {
        trials: Arc<dyn Trials>,
        preview_only: bool,
    },
    /// Deletes what the journal at this path lists. No scenario can ask for this either.
    Resume(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Conform {
    pub preview_only: bool,
    /// What the resources are updated to, half-way through their life.
    pub update: Option<Arc<Stack>>,
}

/// A search for inputs that a provider accepts.
pub trait Trials: std::fmt::Debug + Send + Sync {
    /// A resource with a new name, unless the search is over or waits to hear of another. `tmp` is the run's `${tmp}`.
    fn next(&self, tmp: &std::path::Path) -> Option<Resource>;

    /// What became of the resource of this name.
    fn hear(&self, name: &str, result: TrialResult);

    /// The provider has died of `fault` or been killed for it, most likely because of a resource with one of these
    /// names. True if it is to be started again.
    fn resume_after(&self, fault: model::Kind, suspects: &[&str]) -> bool;
}

pub enum TrialResult {
    Accepted(Outcome),
    /// With the provider's reason.
    Refused(String),
    /// The provider broke a rule of the protocol over it.
    BrokeRule,
}

impl Action {
    /// As it is written in a scenario.
    pub fn name(&self) -> &'static str {
        match self {
            Action::Preview => "preview",
            Action::Up => "up",
            Action::Refresh => "refresh",
            Action::Destroy => "destroy",
            Action::Upgrade => "upgrade",
            Action::Conform(_) => "conform",
            Action::Schema(_) => "schema",
            Action::Trials { .. } => "finding inputs",
            Action::Resume(_) => "clean-up",
            Action::Load(_) => "load",
            Action::Fault(_) => "fault",
        }
    }

    /// Whether it changes nothing, and so may hold unknown values.
    pub fn is_dry(&self) -> bool {
        match self {
            Action::Load(load) => load.is_dry(),
            Action::Fault(injected) => injected.operation == super::Operation::Check,
            Action::Conform(conform) => conform.preview_only,
            Action::Trials { preview_only, .. } => *preview_only,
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
    /// `program.stack`.
    pub name: Option<String>,
    /// The name of the Pulumi YAML project that the declarations come from.
    pub project: Option<String>,
    /// Its canned responses, and the configuration that could not be read.
    pub stand_ins: Vec<StandIn>,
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

/// What the engine returned for one member.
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
    /// The stack's outputs.
    Outputs(Bag),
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
    /// `URN::ID` of the providers for it and its descendants.
    pub providers: Vec<String>,
    pub deleted_with: Option<Arc<str>>,
    pub replace_with: Vec<Arc<str>>,
    pub replacement_trigger: Option<Value>,
    pub aliases: Vec<Alias>,
    pub import: Option<String>,
    /// The ID of a resource that is only read.
    pub read: Option<String>,
    pub fixed: Arc<FixedOptions>,
}

/// The options that are known before the run starts.
#[derive(Debug, Default)]
pub struct FixedOptions {
    pub protect: Option<bool>,
    pub retain_on_delete: Option<bool>,
    pub delete_before_replace: Option<bool>,
    pub ignore_changes: Vec<String>,
    pub replace_on_changes: Vec<String>,
    pub additional_secret_outputs: Vec<String>,
    pub hide_diffs: Vec<String>,
    pub timeouts: Timeouts,
    pub version: Option<String>,
    pub plugin_download_url: Option<String>,
    pub env_var_mappings: BTreeMap<String, String>,
}

/// An earlier identity of a resource.
#[derive(Debug)]
pub enum Alias {
    Urn(String),
    /// A part that is empty has not changed. `parent` is a URN.
    Parts {
        name: String,
        type_token: String,
        stack: String,
        project: String,
        parent: Option<String>,
        has_no_parent: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timeouts {
    pub create: Option<Duration>,
    pub update: Option<Duration>,
    pub delete: Option<Duration>,
    pub read: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Invoke {
    pub token: String,
    pub arguments: Bag,
    pub parent: Option<Arc<str>>,
    pub depends_on: Vec<Arc<str>>,
    pub version: Option<String>,
    pub plugin_download_url: Option<String>,
    /// `URN::ID` of an explicit provider.
    pub provider: Option<String>,
}
