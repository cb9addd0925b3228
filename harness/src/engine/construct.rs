//! Remote components, which a provider builds by registering resources like a program.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use model::{
    Method,
    timeline::Violation,
    urn::{self, Urn},
};
use pulumi_stress_proto::{Bag, rpc::*};

use super::{Deployment, Failed, ORGANIZATION, marshal::Keep, state::Goal};
use crate::rpc::methods;

pub struct Constructed {
    pub urn: Urn,
    pub outputs: Bag,
    pub output_dependencies: BTreeMap<String, Urns>,
}

impl Deployment {
    /// Holds neither the planning turn nor a worker, for the provider needs both while this call is open.
    pub(super) async fn construct(self: &Arc<Self>, goal: Goal) -> Result<Constructed, Failed> {
        let urn = self.urn(goal.links.parent.as_deref(), &goal.type_token, &goal.name);
        self.control.settle(Some(&urn), self.try_construct(&urn, goal).await)
    }

    pub async fn try_construct(self: &Arc<Self>, urn: &Urn, goal: Goal) -> Result<Constructed, Failed> {
        self.control.proceed()?;
        let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
        if !provider.configured {
            let state = self.register(Goal { custom: false, ..goal }).await?;
            return Ok(Constructed {
                urn: state.urn.clone(),
                outputs: Bag::default(),
                output_dependencies: BTreeMap::new(),
            });
        }
        if !provider.accepts.secrets {
            return Err(provider.plugin.broke(Violation::ComponentWithoutSecrets, Method::Construct, urn, None));
        }
        self.observers.each(|observer| observer.constructing(&provider, &goal));
        let Goal { type_token, name, inputs, links, provider: choice, aliases, options, .. } = goal;
        self.accept(&inputs)?;
        let inherited =
            links.parent.as_ref().and_then(|parent| self.registrations.lock().inherited.get(parent).cloned());
        let mut providers = inherited.unwrap_or_default();
        providers.extend(choice.by_package);
        providers.extend(choice.explicit.map(|explicit| (urn::package_of(&type_token).to_owned(), explicit)));
        let texts = |urns: &[Urn]| urns.iter().map(ToString::to_string).collect::<Vec<_>>();
        let timeout = |timeout: Option<Duration>| {
            timeout.map(|timeout| format!("{}s", timeout.as_secs_f64())).unwrap_or_default()
        };
        let (config, config_secret_keys) = self.config.as_text();
        let request = ConstructRequest {
            project: self.engine.project.clone(),
            stack: self.engine.stack_name.clone(),
            organization: ORGANIZATION.into(),
            config,
            config_secret_keys,
            dry_run: self.preview,
            parallel: self.parallel(),
            monitor_endpoint: provider.plugin.services.address.clone(),
            r#type: type_token,
            name,
            parent: links.parent.as_deref().unwrap_or_default().into(),
            inputs: provider.accepts.apply(&inputs)?.field(),
            input_dependencies: links
                .by_input
                .iter()
                .map(|(key, urns)| (key.clone(), Urns { urns: texts(urns) }))
                .collect(),
            dependencies: links.dependencies.iter().flat_map(|list| texts(list)).collect(),
            providers,
            aliases: texts(&aliases).into_iter().map(|urn| Alias { alias: Some(alias::Alias::Urn(urn)) }).collect(),
            protect: options.protect.then_some(true),
            retain_on_delete: options.retain_on_delete.then_some(true),
            delete_before_replace: options.delete_before_replace,
            deleted_with: options.deleted_with.as_deref().unwrap_or_default().into(),
            additional_secret_outputs: options.secret_outputs.clone(),
            ignore_changes: options.ignore_changes.clone(),
            replace_on_changes: options.replace_on_changes.clone(),
            replace_with: options.replace_with.clone(),
            custom_timeouts: Some(CustomTimeouts {
                create: timeout(options.timeouts.create),
                update: timeout(options.timeouts.update),
                delete: timeout(options.timeouts.delete),
                read: String::new(),
            }),
            resource_hooks: Some(options.hooks.clone()).filter(|hooks| *hooks != HookNames::default()),
            accepts_output_values: true,
        };
        let response = provider.plugin.call(methods::CONSTRUCT, Some(urn), &request).await?;
        if !self.registrations.lock().note_contents(&response.urn) {
            let violation = Violation::UnregisteredComponent { returned: response.urn };
            return Err(provider.plugin.broke(violation, Method::Construct, urn, None));
        }
        let outputs = Keep::STATE.apply(&response.state.into())?;
        Ok(Constructed { urn: response.urn.into(), outputs, output_dependencies: response.state_dependencies })
    }
}
