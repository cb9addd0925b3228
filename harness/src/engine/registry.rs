//! Providers as resources: default and explicit ones, their configuration, and which one serves a resource.

use std::{collections::HashMap, sync::Arc};

use model::{
    Method,
    spec::ProviderSpec,
    timeline::Violation,
    urn::{self, PROVIDER_PREFIX, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, rpc::*, special};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    Deployment, Failed, diff, launch,
    marshal::{self, Keep},
    plugin::Plugin,
    provider::Provider,
    state::{Goal, ProviderChoice, State},
};
use crate::rpc::methods;

/// CheckConfig and DiffConfig come before a provider has said what it accepts, so they get everything plain.
pub const PLAIN: Keep = Keep { secrets: false, references: false, ..Keep::STATE };

/// A provider, once someone has loaded it; all others wait for that.
type Slot = Arc<OnceCell<Result<Arc<Provider>, Failed>>>;

#[derive(Default)]
pub struct Registry {
    by_reference: Mutex<HashMap<String, Slot>>,
    /// By package and version.
    defaults: Mutex<HashMap<(String, Option<String>), Slot>>,
    packages: Packages,
}

/// What RegisterPackage was told; an index is a package's `ref`. It lasts from step to step, as Pulumi's state does,
/// so that a step without the program can still start a parameterized provider.
pub type Packages = Arc<Mutex<Vec<RegisterPackageRequest>>>;

/// A provider that has shaken hands, and has no configuration yet.
struct Unconfigured {
    plugin: Arc<Plugin>,
    handshake: Option<ProviderHandshakeResponse>,
}

impl Registry {
    pub fn new(packages: Packages) -> Self {
        Self { packages, ..Self::default() }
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

    /// The version of the package that a request asks for.
    pub fn version(&self, choice: &ProviderChoice) -> Option<String> {
        let registered = choice
            .package_ref
            .as_ref()
            .and_then(|index| self.packages.lock().get(index.parse::<usize>().ok()?).cloned());
        let version = registered.map(|package| package.parameterization.map_or(package.version, |made| made.version));
        version.or(choice.version.clone()).filter(|version| !version.is_empty())
    }

    /// The one of this version, or else the latest to be registered.
    fn parameterized(&self, name: &str, version: Option<&str>) -> Option<RegisterPackageRequest> {
        let packages = self.packages.lock();
        let made = packages.iter().filter_map(|package| Some((package, package.parameterization.as_ref()?)));
        let best = made.filter(|(_, made)| made.name == name).max_by_key(|(_, made)| Some(&*made.version) == version);
        best.map(|(package, _)| package.clone())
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
        let package = urn::package_of(token);
        let inherited = || self.registrations.lock().inherited.get(parent?)?.get(package).cloned();
        if let Some(reference) =
            choice.explicit.clone().or_else(|| choice.by_package.get(package).cloned()).or_else(inherited)
        {
            return self.provider(&reference).await;
        }
        let version =
            self.stack.providers.get(package).and_then(|spec| spec.version.clone()).or(self.registry.version(choice));
        let slot = self.registry.defaults.lock().entry((package.to_owned(), version.clone())).or_default().clone();
        // Boxed, so that the futures of all later resources do not carry room for this.
        slot.get_or_init(|| Box::pin(self.register_default(package, version))).await.clone()
    }

    /// The provider that `URN::ID` names. One that this step has not registered is configured from the state.
    pub(super) async fn provider(self: &Arc<Self>, reference: &str) -> Result<Arc<Provider>, Failed> {
        let slot = self.registry.by_reference.lock().entry(reference.to_owned()).or_default().clone();
        let load = async || {
            let state = self.engine.snapshot.lock().provider(reference).cloned();
            let state = state.ok_or_else(|| Failed::Invalid(format!("there is no provider {reference}")))?;
            self.configure(self.load(&state.urn, &state.inputs).await?, &state.urn, state.id(), &state.inputs).await
        };
        slot.get_or_init(|| Box::pin(load())).await.clone()
    }

    async fn register_default(
        self: &Arc<Self>,
        package: &str,
        version: Option<String>,
    ) -> Result<Arc<Provider>, Failed> {
        let mut inputs = self.config.of_provider(package);
        for value in inputs.values_mut() {
            let text = Value::from(marshal::config_text(value));
            *value = if special::descendants(value).any(special::is_secret) { special::secret(text) } else { text };
        }
        let mut name = "default".to_owned();
        if let Some(version) = version {
            name = format!("default_{}", version.trim_start_matches('v').replace(['.', '-', '+'], "_"));
            inputs.insert("version".into(), version.into());
        }
        let goal = Goal {
            type_token: format!("{PROVIDER_PREFIX}{package}"),
            name,
            custom: true,
            inputs: Bag::encode(&inputs),
            ..Goal::default()
        };
        let urn = self.admit(&goal)?;
        let state = self.register_provider(urn, goal).await?;
        self.provider(&reference(&state.urn, state.id())).await
    }

    pub(super) async fn register_provider(self: &Arc<Self>, urn: Urn, goal: Goal) -> Result<Arc<State>, Failed> {
        let old = self.old_state(&urn, &goal);
        self.observers.each(|observer| observer.registering(&urn, &goal.inputs));
        let mut news = goal.inputs.clone();
        if let Some(version) = self.registry.version(&goal.provider).filter(|_| news.get("version").is_none()) {
            news = marshal::edit(&news, |fields| _ = fields.insert("version".into(), version.into()))?;
        }
        if let Some(old) = &old {
            news = diff::ignoring(&goal.options.ignore_changes, &old.inputs, &news)?;
        }
        let mut loaded = self.load(&urn, &news).await?;
        let mut inputs = loaded.plugin.check_config(&urn, old.as_deref(), &news).await?;
        let mut kept_id = None;
        if let Some(old) = &old {
            let diff = loaded.plugin.diff_config(&urn, old, &inputs, &goal.options.ignore_changes).await?;
            if diff::needs_replacement(&diff, &goal.options.replace_on_changes) {
                loaded.plugin.shut_down().await;
                loaded = self.load(&urn, &news).await?;
                inputs = loaded.plugin.check_config(&urn, None, &news).await?;
                self.delete_later(old);
            } else {
                kept_id = old.id.clone();
            }
        }
        let id = kept_id.unwrap_or_else(|| if self.preview { String::new() } else { self.seed.with(&*urn).uuid() });
        let provider = self.configure(loaded, &urn, &id, &inputs).await?;
        let slot = Arc::new(OnceCell::from(Ok(provider.clone())));
        self.registry.by_reference.lock().insert(provider.reference.to_string(), slot);
        let Goal { links, options, .. } = goal;
        Ok(self.commit(State {
            urn,
            id: Some(id),
            outputs: inputs.clone(),
            inputs,
            links,
            options,
            ..State::default()
        }))
    }

    /// Whether a resource must be replaced because its provider is another.
    pub(super) async fn provider_forces_replacement(&self, old: &State, provider: &Provider) -> Result<bool, Failed> {
        let Some(previous) = old.provider.as_ref().filter(|previous| **previous != provider.reference) else {
            return Ok(false);
        };
        let new_urn = urn::of_reference(&provider.reference);
        // An alias may have renamed it, but it keeps its ID.
        if previous.rsplit("::").next() == provider.reference.rsplit("::").next() {
            return Ok(false);
        }
        // One provider takes over from another, as in an upgrade, unless it objects to the old configuration.
        let before = self.engine.snapshot.lock().provider(previous).cloned();
        let now = self.registrations.lock().get(new_urn);
        let (Some(before), Some(now)) = (before, now) else { return Ok(true) };
        Ok(diff::asks_to_replace(&provider.plugin.diff_config(&now.urn, &before, &now.inputs, &[]).await?))
    }

    /// The schema of the stack's first provider, which needs no configuration to give it.
    pub async fn read_schema(self: &Arc<Self>) -> Result<String, Failed> {
        let package = self.stack.providers.keys().next().map_or("", String::as_str);
        let urn = self.urn(None, &format!("{PROVIDER_PREFIX}{package}"), "default");
        let plugin = self.load(&urn, &Bag::default()).await?.plugin;
        let response = plugin.call(methods::GET_SCHEMA.tolerating(|_| true), None, &GetSchemaRequest::default()).await;
        response.map(|response| response.schema).map_err(|failure| match failure.into() {
            Failed::Tolerated(reason) => {
                self.control.inconclusive(anyhow::anyhow!("{package} gives no schema: {reason}"))
            }
            failed => failed,
        })
    }

    async fn load(self: &Arc<Self>, urn: &Urn, inputs: &Bag) -> Result<Unconfigured, Failed> {
        self.control.proceed()?;
        let package = urn::package_of(urn::type_of(urn));
        let made = self.registry.parameterized(package, inputs.get("version").and_then(|version| version.as_str()));
        let base = made.as_ref().map_or(package, |made| &made.name);
        let mut spec = [package, base]
            .iter()
            .find_map(|name| self.stack.providers.get(*name).cloned())
            .unwrap_or_else(|| unlisted(base));
        let asked = made.as_ref().map(|made| &*made.version).or_else(|| inputs.get("version")?.as_str());
        spec.version = spec.version.or(asked.map(Into::into));
        let (plugin, handshake) = launch::start(self, base, &spec).await?;

        let args = || {
            parameterize_request::Parameters::Args(parameterize_request::Arguments { args: spec.parameters.clone() })
        };
        let given = spec.parameterization.clone();
        let given =
            given.map(|(version, value)| Parameterization { name: package.into(), version, value: value.into() });
        let value = made
            .as_ref()
            .and_then(|made| made.parameterization.clone())
            .or(given)
            .map(parameterize_request::Parameters::Value);
        if let Some(parameters) = value.or_else(|| (!spec.parameters.is_empty()).then(args)) {
            let response =
                plugin.call(methods::PARAMETERIZE, None, &ParameterizeRequest { parameters: Some(parameters) }).await?;
            if made.is_some() && response.name != package {
                let violation = Violation::WrongPackage { wanted: package.into(), returned: response.name };
                return Err(plugin.broke(violation, Method::Parameterize, urn, None));
            }
        }
        Ok(Unconfigured { plugin, handshake })
    }

    async fn configure(
        &self,
        loaded: Unconfigured,
        urn: &Urn,
        id: &str,
        inputs: &Bag,
    ) -> Result<Arc<Provider>, Failed> {
        let Unconfigured { plugin, handshake } = loaded;
        let configured = !marshal::marks(inputs).unknown;
        let mut flags = ConfigureResponse::default();
        if configured {
            let package = urn::package_of(urn::type_of(urn));
            let args = public(inputs)?;
            let settings = args.decode()?.into_iter().filter(|(key, _)| key != "version");
            let request = ConfigureRequest {
                variables: settings
                    .map(|(key, value)| (format!("{package}:config:{key}"), marshal::config_text(&value)))
                    .collect(),
                args: args.field(),
                accept_secrets: true,
                accept_resources: true,
                sends_old_inputs: true,
                sends_old_inputs_to_delete: true,
                id: Some(known(id).into()),
                urn: Some(urn.to_string()),
                name: Some(urn::name_of(urn).into()),
                r#type: Some(urn::type_of(urn).into()),
            };
            flags = plugin.call(methods::CONFIGURE, Some(urn), &request).await?;
        }
        if let Some(ProviderHandshakeResponse { accept_secrets, accept_resources, accept_outputs, .. }) = handshake {
            flags =
                ConfigureResponse { accept_secrets, accept_resources, accept_outputs, supports_preview: true, ..flags };
        }
        let mut config = Value::from(inputs.decode()?);
        config.sort_all_objects();
        let spec = self.stack.providers.get(urn::package_of(urn::type_of(urn)));
        Ok(Arc::new(Provider {
            config_digest: self.engine.seed.with(format!("{config} {spec:?}")).bytes(),
            plugin,
            reference: reference(urn, id).into(),
            accepts: Keep {
                secrets: flags.accept_secrets,
                references: flags.accept_resources,
                outputs: flags.accept_outputs,
                ..Keep::ALL
            },
            supports_preview: flags.supports_preview,
            configured,
            token: self.seed.with("token").with(&**urn).uuid(),
        }))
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

fn known(id: &str) -> &str {
    if id.is_empty() { special::UNKNOWN } else { id }
}

pub fn reference(urn: &str, id: &str) -> String {
    format!("{urn}::{}", known(id))
}

/// A provider's inputs without `__internal`, which is the engine's own.
pub fn public(inputs: &Bag) -> Result<Bag, Failed> {
    Ok(marshal::edit(inputs, |fields| _ = fields.shift_remove("__internal"))?)
}

impl Plugin {
    async fn check_config(&self, urn: &Urn, old: Option<&State>, news: &Bag) -> Result<Bag, Failed> {
        let old_inputs = PLAIN.apply(&public(&old.map(|old| old.inputs.clone()).unwrap_or_default())?)?.field();
        let (name, r#type, new_inputs) =
            (urn::name_of(urn).into(), urn::type_of(urn).into(), PLAIN.apply(&public(news)?)?.field());
        let request = CheckConfigRequest { urn: urn.to_string(), name, r#type, old_inputs, new_inputs };
        let (inputs, failures) = match self.try_call(methods::CHECK_CONFIG_2, Some(urn), &request).await? {
            Some(response) => (response.inputs, response.failures),
            None => {
                let CheckConfigRequest { urn: text, name, r#type, old_inputs: olds, new_inputs } = request;
                let request = CheckRequest { urn: text, name, r#type, olds, news: new_inputs, ..Default::default() };
                let Some(response) = self.try_call(methods::CHECK_CONFIG, Some(urn), &request).await? else {
                    return Ok(news.clone());
                };
                (response.inputs, response.failures)
            }
        };
        self.refuse_failures(Method::CheckConfig, urn, &failures)?;
        let checked = marshal::restore_secrets(&inputs.into(), news)?;
        let version = |bag: &Bag| bag.get("version")?.as_str().map(str::to_owned);
        match (version(news), version(&checked)) {
            (Some(sent), Some(returned)) if sent != returned => {
                let violation = Violation::ChangedVersion { sent, returned };
                Err(self.broke(violation, Method::CheckConfig, urn, Some("version".into())))
            }
            (Some(sent), None) => {
                Ok(marshal::edit(&checked, |fields| _ = fields.insert("version".into(), sent.into()))?)
            }
            _ => Ok(checked),
        }
    }

    async fn diff_config(
        &self,
        urn: &Urn,
        old: &State,
        news: &Bag,
        ignore_changes: &[String],
    ) -> Result<DiffResponse, Failed> {
        let plain = |bag| Ok::<_, Failed>(PLAIN.apply(&public(bag)?)?.field());
        let request = DiffRequest {
            urn: urn.to_string(),
            name: urn::name_of(urn).into(),
            r#type: urn::type_of(urn).into(),
            olds: plain(&old.outputs)?,
            old_inputs: plain(&old.inputs)?,
            news: plain(news)?,
            ignore_changes: ignore_changes.to_vec(),
            ..Default::default()
        };
        let response = self.try_call(methods::DIFF_CONFIG, Some(urn), &request).await?;
        Ok(diff::decided(response.unwrap_or_default(), &old.inputs, news)?)
    }
}
