//! The providers of a step: which one serves a resource, and how a default one, or one from the state, is started.

use std::{collections::HashMap, sync::Arc};

use model::{
    Method,
    spec::ProviderSpec,
    timeline::Violation,
    urn::{self, PROVIDER_PREFIX, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, rpc::*, special};
use tokio::sync::OnceCell;

use super::{
    Deployment, Failed, builtin, launch,
    marshal::{self, Keep},
    packages::{INTERNAL, PluginRequest},
    provider::Provider,
    provider_resource::Unconfigured,
    snapshot::Snapshot,
    state::{Goal, ProviderChoice, State},
};
use crate::rpc::methods;

/// CheckConfig and DiffConfig come before a provider has said what it accepts, so they get everything plain.
pub const PLAIN: Keep = Keep { secrets: false, references: false, ..Keep::STATE };

/// A provider, once someone has loaded it; all others wait for that.
type ProviderSlot = Arc<OnceCell<Result<Arc<Provider>, Failed>>>;

#[derive(Default)]
pub struct Registry {
    /// The highest version of each package that the state had when the step began.
    newest: HashMap<String, PluginRequest>,
    by_reference: Mutex<HashMap<String, ProviderSlot>>,
    /// By package and name.
    defaults: Mutex<HashMap<(String, String), ProviderSlot>>,
    /// What RegisterPackage was told; an index is a package's `ref`.
    packages: Mutex<Vec<RegisterPackageRequest>>,
}

impl Registry {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let providers = snapshot.all().filter(|state| urn::is_provider(&state.urn));
        let mut packages: Vec<_> = providers
            .map(|state| PluginRequest::recorded(urn::package_of(urn::type_of(&state.urn)), &state.inputs))
            .filter(|package| package.parameterization.is_none())
            .collect();
        packages.sort_by_cached_key(|package| semver::Version::parse(package.version.as_ref()?).ok());
        Self {
            newest: packages.into_iter().map(|package| (package.name.clone(), package)).collect(),
            ..Self::default()
        }
    }

    pub fn register_package(&self, request: RegisterPackageRequest) -> String {
        let mut packages = self.packages.lock();
        let known = packages.iter().position(|package| *package == request);
        known.unwrap_or_else(|| (packages.len(), packages.push(request)).0).to_string()
    }

    /// Makes the next use of each provider start a new process, configured from the state.
    pub fn forget_providers(&self) {
        self.by_reference.lock().clear();
    }

    /// Ends the process of a provider that has been deleted, if it has one.
    pub(super) async fn shut_down(&self, reference: &str) {
        let slot = self.by_reference.lock().remove(reference);
        if let Some(Ok(provider)) = slot.as_ref().and_then(|slot| slot.get()) {
            provider.plugin.shut_down().await;
        }
    }

    pub(super) fn has(&self, reference: &str) -> bool {
        self.by_reference.lock().contains_key(reference)
    }

    pub(super) fn add(&self, reference: String, provider: &Arc<Provider>) {
        self.by_reference.lock().insert(reference, Arc::new(OnceCell::from(Ok(provider.clone()))));
    }

    fn registered(&self, choice: &ProviderChoice) -> Option<RegisterPackageRequest> {
        self.packages.lock().get(choice.package_ref.as_ref()?.parse::<usize>().ok()?).cloned()
    }

    /// A package that adds types to a provider of another one.
    pub(super) fn extension(&self, choice: &ProviderChoice) -> Option<Parameterization> {
        self.registered(choice)?.extension
    }

    /// What a request about a type or function of the package `name` asks for.
    fn package(&self, name: &str, choice: &ProviderChoice) -> PluginRequest {
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        match self.registered(choice) {
            Some(RegisterPackageRequest { name, version, download_url, parameterization, .. }) => PluginRequest {
                name,
                version: given(version),
                download_url: given(download_url),
                parameterization,
                ..PluginRequest::default()
            },
            None => PluginRequest {
                name: name.into(),
                version: choice.version.clone(),
                download_url: choice.download_url.clone(),
                ..PluginRequest::default()
            },
        }
    }

    /// The inputs of an explicit provider, with what its options say about its plugin.
    pub(super) fn with_package(&self, goal: &Goal) -> Result<Bag, Failed> {
        let mut package = self.package(urn::package_of(&goal.type_token), &goal.provider);
        package.env_var_mappings = goal.env_var_mappings.clone();
        // The inputs of a default provider, and of one from a saved stack, name their package already.
        let is_recorded = [INTERNAL, "version"].iter().any(|key| goal.inputs.get(key).is_some());
        if !is_recorded && package.version.is_none() && package.download_url.is_none() {
            self.complete(&mut package);
        }
        Ok(marshal::edit(&goal.inputs, |fields| package.record_in(fields))?)
    }

    /// Takes what a request leaves open from the state.
    fn complete(&self, package: &mut PluginRequest) {
        if let Some(newest) = self.newest.get(&package.name).filter(|_| package.parameterization.is_none()) {
            package.version = package.version.take().or(newest.version.clone());
            package.download_url = package.download_url.take().or(newest.download_url.clone());
        }
    }
}

impl Deployment {
    /// The provider for a type or function: the explicit one, one that an ancestor hands down, or the default.
    pub(super) async fn provider_for(
        self: &Arc<Self>,
        token: &str,
        choice: &ProviderChoice,
        parent: Option<&Urn>,
    ) -> Result<Arc<Provider>, Failed> {
        let name = urn::package_of(token);
        let inherited = || self.registrations.lock().handed_down(parent?, name);
        let provider = match choice.explicit.clone().or_else(|| choice.by_package.get(name).cloned()).or_else(inherited)
        {
            Some(reference) => self.provider(&reference).await?,
            None => self.default_provider(self.registry.package(name, choice)).await?,
        };
        provider.extend(self.registry.extension(choice).as_ref()).await?;
        Ok(provider)
    }

    /// The provider that a state names. A component, a provider and a resource of Pulumi's own have none.
    pub(super) async fn provider_of(self: &Arc<Self>, state: &State) -> Result<Option<Arc<Provider>>, Failed> {
        let Some(reference) = state.provider.as_ref().filter(|_| !builtin::serves(urn::type_of(&state.urn))) else {
            return Ok(None);
        };
        let provider = self.provider(reference).await?;
        provider.extend(state.options.extension.as_ref()).await?;
        Ok(Some(provider))
    }

    /// The provider that `URN::ID` names. One that this step has not registered is configured from the state.
    pub(super) async fn provider(self: &Arc<Self>, reference: &str) -> Result<Arc<Provider>, Failed> {
        let slot = self.registry.by_reference.lock().entry(reference.to_owned()).or_default().clone();
        let load = async || {
            let old = self.registrations.lock().old_providers.get(urn::of_reference(reference)).cloned();
            let old = old.filter(|old| self::reference(&old.urn, old.id()) == reference);
            let state = self.snapshot().provider(reference).cloned().or(old);
            let state = state.ok_or_else(|| Failed::Invalid(format!("there is no provider {reference}")))?;
            let loaded = self.load(urn::package_of(urn::type_of(&state.urn)), &state.inputs).await?;
            self.configure(loaded, &state.urn, state.id(), &state.inputs).await
        };
        slot.get_or_init(|| Box::pin(load())).await.clone()
    }

    async fn default_provider(self: &Arc<Self>, mut package: PluginRequest) -> Result<Arc<Provider>, Failed> {
        if package.parameterization.is_none() {
            let pinned = self.stack.providers.get(&package.name).and_then(|spec| spec.version.clone());
            package.version = pinned.or(package.version);
        }
        self.registry.complete(&mut package);
        package.download_url = package.download_url.map(|url| url.trim_end_matches('/').to_owned());
        let key = (package.served().to_owned(), package.default_provider_name());
        let slot = self.registry.defaults.lock().entry(key).or_default().clone();
        slot.get_or_init(|| self.register_default(package)).await.clone()
    }

    /// Boxed, since it registers a resource in the middle of another's registration.
    fn register_default<'a>(
        self: &'a Arc<Self>,
        package: PluginRequest,
    ) -> futures_util::future::BoxFuture<'a, Result<Arc<Provider>, Failed>> {
        Box::pin(async move {
            let served = package.served();
            if self.config.disables_default_provider(served) {
                let error = format!("pulumi:disable-default-providers forbids the default provider of {served}");
                return Err(Failed::Invalid(error));
            }
            let mut inputs = self.config.of_default_provider(served);
            package.record_in(&mut inputs);
            let goal = Goal {
                type_token: format!("{PROVIDER_PREFIX}{served}"),
                name: package.default_provider_name(),
                custom: true,
                inputs: Bag::encode(&inputs),
                ..Goal::default()
            };
            let state = self.converge(self.admit(&goal)?, goal).await?;
            self.provider(&reference(&state.urn, state.id())).await
        })
    }

    /// The schema of the stack's first provider, which needs no configuration to give it.
    pub async fn read_schema(self: &Arc<Self>) -> Result<String, Failed> {
        let package = self.stack.providers.keys().next().map_or("", String::as_str);
        let plugin = self.load(package, &Bag::default()).await?.plugin;
        super::schema::read(self, package, &plugin).await.map_err(|failure| match failure.into() {
            Failed::Tolerated(reason) => {
                self.control.inconclusive(anyhow::anyhow!("{package} gives no schema: {reason}"))
            }
            failed => failed,
        })
    }

    /// Starts the plugin for a provider of the package `served` that has these inputs.
    pub(super) async fn load(self: &Arc<Self>, served: &str, inputs: &Bag) -> Result<Unconfigured, Failed> {
        self.control.proceed()?;
        let PluginRequest { name, version, parameterization, env_var_mappings, .. } =
            PluginRequest::recorded(served, inputs);
        let mut spec = [served, &name, model::spec::EVERY_PACKAGE]
            .iter()
            .find_map(|name| self.stack.providers.get(*name).cloned())
            .unwrap_or_else(|| unlisted(&name));
        spec.version = spec.version.or(version);
        self.complete_echo(served, &mut spec).await?;
        let (plugin, handshake) = launch::start(self, &name, &spec, &env_var_mappings).await?;

        let args = || {
            parameterize_request::Parameters::Args(parameterize_request::Arguments { args: spec.parameters.clone() })
        };
        let is_named = parameterization.is_some();
        let given = spec.parameterization.clone();
        let given =
            given.map(|(version, value)| Parameterization { name: served.into(), version, value: value.into() });
        let value = parameterization.or(given).map(parameterize_request::Parameters::Value);
        if let Some(parameters) = value.or_else(|| (!spec.parameters.is_empty()).then(args)) {
            let response =
                plugin.call(methods::PARAMETERIZE, None, &ParameterizeRequest { parameters: Some(parameters) }).await?;
            let started = spec.command_name().unwrap_or(spec.plugin_of(&name));
            plugin.record_package(started.trim_start_matches("pulumi-resource-"), &response);
            if is_named && response.name != served {
                let violation = Violation::WrongPackage { wanted: served.into(), returned: response.name };
                let urn = self.urn(None, &format!("{PROVIDER_PREFIX}{served}"), "default");
                return Err(plugin.broke(violation, Method::Parameterize, &urn, None));
            }
        }
        Ok(Unconfigured { plugin, handshake })
    }
}

/// A package that the scenario does not mention is looked up, unless `PULUMI_DEBUG_PROVIDERS` has a port for it.
fn unlisted(package: &str) -> ProviderSpec {
    let attached = std::env::var("PULUMI_DEBUG_PROVIDERS").unwrap_or_default();
    let port =
        attached.split(',').find_map(|entry| entry.trim().strip_prefix(package)?.strip_prefix(':')?.parse().ok());
    ProviderSpec {
        source: port.map(model::spec::ProviderSource::Attach).unwrap_or_default(),
        ..ProviderSpec::default()
    }
}

/// A provider's reference, after the name of its package.
pub(super) fn by_package(reference: String) -> (String, String) {
    (urn::package_of(urn::type_of(urn::of_reference(&reference))).into(), reference)
}

pub(super) fn known(id: &str) -> &str {
    if id.is_empty() { special::UNKNOWN } else { id }
}

pub fn reference(urn: &str, id: &str) -> String {
    format!("{urn}::{}", known(id))
}

/// A provider's inputs without what is the engine's own.
pub fn public(inputs: &Bag) -> Result<Bag, Failed> {
    Ok(marshal::edit(inputs, |fields| _ = fields.shift_remove(INTERNAL))?)
}

impl State {
    /// Programs put a provider's ID into references, so it is never empty.
    pub(super) fn id_for_sdk(&self) -> &str {
        if self.id.is_some() && urn::is_provider(&self.urn) { known(self.id()) } else { self.id() }
    }
}
