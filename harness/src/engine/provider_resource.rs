//! A provider as a resource. Its Check is CheckConfig, its Diff is DiffConfig, and its Create or Update is Configure.

use std::sync::Arc;

use model::{
    Method,
    timeline::Violation,
    urn::{self, Urn},
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, rpc::*};
use serde_json::Value;
use tonic::{Code, Status};

use super::{
    Deployment, Failed, diff,
    marshal::{self, Keep},
    packages::INTERNAL,
    plugin::Plugin,
    provider::{Provider, Returned},
    registry::{self, PLAIN, public},
    state::State,
};
use crate::rpc::methods;

/// A provider that has had its Handshake, and has no configuration yet.
#[derive(Clone)]
pub struct Unconfigured {
    pub plugin: Arc<Plugin>,
    pub handshake: Option<ProviderHandshakeResponse>,
}

/// Holds the process that the last Check started.
#[derive(Default)]
pub struct ProviderResource(Mutex<Option<Unconfigured>>);

impl ProviderResource {
    pub async fn check(
        &self,
        deployment: &Arc<Deployment>,
        urn: &Urn,
        old: Option<&State>,
        news: &Bag,
    ) -> Result<Bag, Failed> {
        let superseded = self.0.lock().take();
        if let Some(superseded) = superseded {
            superseded.plugin.shut_down().await;
        }
        let loaded = deployment.load(urn::package_of(urn::type_of(urn)), news).await?;
        let checked = loaded.plugin.check_config(urn, old, news).await?;
        *self.0.lock() = Some(loaded);
        Ok(checked)
    }

    pub async fn diff(&self, old: &State, news: &Bag, ignore_changes: &[String]) -> Result<DiffResponse, Failed> {
        let loaded = self.0.lock().clone().expect("Check comes before Diff");
        loaded.plugin.diff_config(&old.urn, old, news, ignore_changes).await
    }

    /// It is configured as it was before, unless the step has needed it already.
    pub async fn keep(&self, deployment: &Arc<Deployment>, urn: &Urn, old: &State) -> Result<(), Failed> {
        if deployment.registry.has(&registry::reference(urn, old.id())) {
            return Ok(());
        }
        self.configure(deployment, urn, old.id().into(), &old.inputs).await.map(drop)
    }

    pub async fn configure(
        &self,
        deployment: &Arc<Deployment>,
        urn: &Urn,
        id: String,
        inputs: &Bag,
    ) -> Result<Returned, Failed> {
        let loaded = self.0.lock().take();
        let loaded = match loaded {
            Some(loaded) => loaded,
            None => deployment.load(urn::package_of(urn::type_of(urn)), inputs).await?,
        };
        let provider = deployment.configure(loaded, urn, &id, inputs).await?;
        // Old states still name it by its old URN.
        let old_urn = deployment.registrations.lock().old_urns.get(urn).cloned();
        for urn in old_urn.iter().chain([urn]) {
            deployment.registry.add(registry::reference(urn, &id), &provider);
        }
        Ok(Returned { id, outputs: public(inputs)?, ..Returned::default() })
    }
}

impl Deployment {
    /// As Pulumi does when it loads a state, gives each provider that has no outputs its inputs.
    pub(super) fn fill_provider_outputs(&self) -> Result<(), Failed> {
        let mut snapshot = self.snapshot();
        let lacks_outputs =
            |state: &&Arc<State>| state.provider.is_none() && state.outputs.is_empty() && urn::is_provider(&state.urn);
        for old in Vec::from_iter(snapshot.all().filter(lacks_outputs).cloned()) {
            snapshot.replace(&old, State { outputs: public(&old.inputs)?, ..State::clone(&old) });
        }
        Ok(())
    }

    pub(super) async fn configure(
        &self,
        Unconfigured { plugin, handshake }: Unconfigured,
        urn: &Urn,
        id: &str,
        inputs: &Bag,
    ) -> Result<Arc<Provider>, Failed> {
        let (package, args) = (urn::package_of(urn::type_of(urn)), public(inputs)?);
        let mut config = Value::from(args.decode()?);
        config.sort_all_objects();
        let configured = !marshal::marks(inputs).unknown;
        let mut flags = ConfigureResponse::default();
        if configured {
            let settings = config.as_object().into_iter().flatten().filter(|(key, _)| *key != "version");
            let request = ConfigureRequest {
                variables: settings
                    .map(|(key, value)| (format!("{package}:config:{key}"), marshal::config_text(value)))
                    .collect(),
                args: args.field(),
                accept_secrets: true,
                accept_resources: true,
                sends_old_inputs: true,
                sends_old_inputs_to_delete: true,
                id: Some(registry::known(id).into()),
                urn: Some(urn.to_string()),
                name: Some(urn::name_of(urn).into()),
                r#type: Some(urn::type_of(urn).into()),
            };
            flags = plugin.call(methods::CONFIGURE, Some(urn), &request).await?;
        }
        let ConfigureResponse { accept_secrets, accept_resources, accept_outputs, supports_preview, .. } = flags;
        let supports_preview = supports_preview || handshake.is_some();
        let accepts = handshake.unwrap_or(ProviderHandshakeResponse {
            accept_secrets,
            accept_resources,
            accept_outputs,
            ..Default::default()
        });
        let spec = self.stack.providers.get(package);
        Ok(Arc::new(Provider {
            config_digest: *self
                .engine
                .seed
                .with(format!("{config} {spec:?}"))
                .bytes()
                .first_chunk()
                .expect("it has 32 bytes"),
            plugin,
            reference: registry::reference(urn, id).into(),
            accepts: Keep {
                secrets: accepts.accept_secrets,
                references: accepts.accept_resources,
                outputs: accepts.accept_outputs,
                byte_strings: accepts.accepts_byte_string,
                ..Keep::ALL
            },
            accepts_outputs_in_invoke: accepts.accepts_outputs_in_invoke,
            accepts_outputs_in_call: accepts.accepts_outputs_in_call,
            supports_preview,
            configured,
            token: self.seed.with("token").with(&**urn).uuid(),
            extensions: Default::default(),
        }))
    }

    /// Whether a resource must be replaced because its provider is another.
    pub(super) async fn provider_forces_replacement(&self, old: &State, provider: &Provider) -> Result<bool, Failed> {
        let Some(previous) = &old.provider else { return Ok(true) };
        let (old_urn, new_urn) = (urn::of_reference(previous), urn::of_reference(&provider.reference));
        let (before, now) = {
            let registrations = self.registrations.lock();
            if registrations.renamed.get(old_urn).is_some_and(|renamed| &**renamed == new_urn) {
                return Ok(false);
            }
            let before = registrations.old_providers.get(old_urn).cloned();
            (before.or_else(|| self.snapshot().current.get(old_urn).cloned()), registrations.get(new_urn))
        };
        // One provider takes over from another, as in an upgrade, unless it objects to the old configuration.
        let (Some(before), Some(now)) = (before, now) else { return Ok(true) };
        Ok(diff::asks_to_replace(&provider.plugin.diff_config(&now.urn, &before, &now.inputs, &[]).await?))
    }
}

impl Plugin {
    /// Two providers have released versions that say UNIMPLEMENTED in their own ways.
    fn lacks_config_methods(&self) -> fn(&Status) -> bool {
        match self.package.as_str() {
            "pulumi-nodejs" => |status| matches!(status.code(), Code::Unimplemented | Code::Internal),
            "kubernetes" => |status| status.code() == Code::Unimplemented || status.message().contains("Unimplemented"),
            _ => |status| status.code() == Code::Unimplemented,
        }
    }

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
                let rpc = methods::CHECK_CONFIG.tolerating(self.lacks_config_methods());
                let Some(response) = self.try_call(rpc, Some(urn), &request).await? else {
                    return Ok(news.clone());
                };
                (response.inputs, response.failures)
            }
        };
        self.refuse_failures(Method::CheckConfig, urn, &failures)?;
        let checked = marshal::restore_secrets(&inputs.into(), news)?;
        let version = |bag: &Bag| bag.get("version")?.as_str().map(str::to_owned);
        if let (Some(sent), Some(returned)) = (version(news), version(&checked))
            && sent != returned
        {
            let violation = Violation::ChangedVersion { sent, returned };
            return Err(self.broke(violation, Method::CheckConfig, urn, Some("version".into())));
        }
        let engines_own = news.decode()?.into_iter().filter(|(key, _)| key == "version" || key == INTERNAL);
        Ok(marshal::edit(&checked, |fields| fields.extend(engines_own))?)
    }

    pub(super) async fn diff_config(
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
        let rpc = methods::DIFF_CONFIG.tolerating(self.lacks_config_methods());
        let mut diff = self.try_call(rpc, Some(urn), &request).await?.unwrap_or_default();
        if diff.changes() == DiffChanges::DiffUnknown {
            diff.changes = diff::without_detail(&public(&old.outputs)?, &public(news)?)?.changes;
        }
        Ok(diff)
    }
}
