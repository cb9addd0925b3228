//! What a program asks for, and what the engine remembers of one resource.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use model::urn::{self, Urn};
use pulumi_stress_proto::{
    Bag,
    rpc::{Alias, CustomTimeouts, HookNames, Parameterization, View},
};
use scenario::Timeouts;

use super::callbacks::ProgramFunction;

/// A resource as a program registers it.
#[derive(Clone, Default)]
pub struct Goal {
    pub type_token: String,
    pub name: String,
    /// Managed by a provider, unlike a component.
    pub custom: bool,
    pub inputs: Bag,
    pub links: Links,
    pub provider: ProviderChoice,
    pub aliases: Vec<Alias>,
    pub import: Option<String>,
    pub options: Arc<Options>,
    /// Only for a provider.
    pub env_var_mappings: BTreeMap<String, String>,
    pub as_given: GivenOptions,
    /// They rewrite the old state of the resource and of its descendants.
    pub migrations: Vec<ProgramFunction>,
}

/// Some of [`Options`] as the program wrote them. Children and Construct can tell false from unset.
#[derive(Clone, Debug, Default)]
pub struct GivenOptions {
    pub protect: Option<bool>,
    pub retain_on_delete: Option<bool>,
    pub timeouts: Option<CustomTimeouts>,
}

/// How a registration or an invoke names its provider.
#[derive(Clone, Debug, Default)]
pub struct ProviderChoice {
    /// `URN::ID` of an explicit provider.
    pub explicit: Option<String>,
    /// References by package, for this resource and its descendants.
    pub by_package: BTreeMap<String, String>,
    pub version: Option<String>,
    pub download_url: Option<String>,
    /// What RegisterPackage returned.
    pub package_ref: Option<String>,
}

/// What a resource needs to outlive it.
#[derive(Clone, Debug, Default)]
pub struct Links {
    pub parent: Option<Urn>,
    /// In lists, which resources share: thousands may each depend on thousands.
    pub dependencies: Vec<Arc<[Urn]>>,
    /// The resources that each top-level input was computed from.
    pub by_input: BTreeMap<String, Vec<Urn>>,
}

impl Links {
    /// As an SDK sends them: an entry for every input, and one sorted list of all dependencies, those of inputs too.
    pub fn spell_out(&mut self, inputs: &Bag) {
        inputs.root().members().for_each(|(key, _)| _ = self.by_input.entry(key.to_owned()).or_default());
        let all = self.dependencies.iter().flat_map(|list| list.iter()).chain(self.by_input.values().flatten());
        self.dependencies = vec![all.cloned().collect::<BTreeSet<_>>().into_iter().collect()];
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub delete_before_replace: Option<bool>,
    pub ignore_changes: Vec<String>,
    pub replace_on_changes: Vec<String>,
    pub replace_with: Vec<String>,
    pub secret_outputs: Vec<String>,
    pub timeouts: Timeouts,
    pub protect: bool,
    pub retain_on_delete: bool,
    pub deleted_with: Option<Urn>,
    pub hooks: HookNames,
    /// Empty, or its property `value` is the trigger.
    pub replacement_trigger: Bag,
    /// The package that adds its type to its provider.
    pub extension: Option<Parameterization>,
}

/// A resource that exists, or in a preview would.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub urn: Urn,
    /// None for a component; empty while a preview cannot know it.
    pub id: Option<String>,
    pub inputs: Bag,
    pub outputs: Bag,
    pub links: Links,
    /// `URN::ID`, for a custom resource that is no provider itself.
    pub provider: Option<Arc<str>>,
    pub options: Arc<Options>,
    pub origin: Origin,
    /// The ID that it was imported by, which Read may have put into another form.
    pub import_id: Option<String>,
    /// Its last Create or Update failed half-way, so the next `up` updates it even without a diff.
    pub unfinished: bool,
    /// It was deleted ahead of a replacement, which has not been created yet.
    pub pending_replacement: bool,
    /// `pulumi state taint` has marked it, so the next `up` replaces it.
    pub tainted: bool,
    /// Its provider wants it read again before each command.
    pub refresh_before_update: bool,
    pub views: Vec<View>,
    /// None once it has drifted.
    pub requested: Option<Requested>,
}

/// What a resource was last brought into line with.
#[derive(Clone, Debug)]
pub struct Requested {
    /// As the program gave them, before Check.
    pub inputs: Bag,
    /// [`super::provider::Provider::config_digest`].
    pub config_digest: [u8; 8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Created,
    /// A `destroy` deletes it, as Pulumi's would; cleaning up after a failure does not.
    Imported,
    /// Only read, and never changed or deleted.
    External,
    /// From the state that the run started with. Only a step that the user has allowed changes or deletes it.
    Existing,
}

impl State {
    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    /// Its type and ID, which name the object that it stands for.
    pub fn identity(&self) -> (&str, &str) {
        (urn::type_of(&self.urn), self.id())
    }

    /// Whether deleting it takes a call to a provider.
    pub fn is_managed(&self) -> bool {
        self.provider.is_some() && self.origin != Origin::External && !self.pending_replacement
    }

    /// Its parent, and every URN that it depends on.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        let lists = self.links.dependencies.iter().flat_map(|list| list.iter().map(|urn| &**urn));
        self.direct_dependencies().chain(self.links.parent.as_deref()).chain(lists)
    }

    /// The URNs that it depends on one by one, apart from its parent and the lists in `links.dependencies`.
    pub fn direct_dependencies(&self) -> impl Iterator<Item = &str> {
        let inputs = self.links.by_input.values().flatten().map(|urn| &**urn);
        let owners = self.options.replace_with.iter().map(String::as_str).chain(self.options.deleted_with.as_deref());
        owners.chain(self.provider.as_deref().map(urn::of_reference)).chain(inputs)
    }
}
