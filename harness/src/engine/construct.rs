//! Remote components, which a provider builds by registering resources like a program.

use std::{collections::BTreeMap, sync::Arc};

use model::{Method, timeline::Violation, urn::Urn};
use pulumi_stress_proto::{Bag, rpc::*};

use super::{
    Deployment, Failed, ORGANIZATION,
    marshal::Keep,
    output_values,
    state::{Goal, Links},
};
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
            let (links, Goal { type_token, name, .. }) =
                (Links { parent: goal.links.parent.clone(), ..Links::default() }, goal);
            let state =
                self.register(self.with_inheritance(Goal { type_token, name, links, ..Goal::default() })).await?;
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
        let Goal { type_token, name, inputs, links, provider: choice, aliases, options, as_given, .. } = goal;
        let inputs = self.accept_as(Keep::ALL, &inputs)?;
        let texts = |urns: &[Urn]| urns.iter().map(ToString::to_string).collect::<Vec<_>>();
        let mut input_dependencies =
            links.by_input.iter().map(|(key, urns)| (key.clone(), Urns { urns: texts(urns) })).collect();
        output_values::add_dependencies(&mut input_dependencies, &inputs)?;
        let trigger = Keep { unknowns: self.preview, ..Keep::ALL }.apply(&options.replacement_trigger)?;
        let (config, config_secret_keys) = self.config.as_text();
        let request = ConstructRequest {
            project: self.engine.project.clone(),
            stack: self.engine.stack_name.clone(),
            organization: ORGANIZATION.into(),
            config,
            config_secret_keys,
            dry_run: self.preview || self.observers.iter().any(|observer| observer.previews_components()),
            parallel: self.parallel(),
            monitor_endpoint: provider.plugin.services.address.clone(),
            r#type: type_token,
            name,
            parent: links.parent.as_deref().unwrap_or_default().into(),
            inputs: output_values::respelled(&provider.accepts.apply(&inputs)?, provider.accepts.outputs)?.field(),
            input_dependencies,
            dependencies: links.dependencies.iter().flat_map(|list| texts(list)).collect(),
            providers: choice.by_package,
            aliases,
            protect: as_given.protect,
            retain_on_delete: as_given.retain_on_delete,
            delete_before_replace: options.delete_before_replace,
            deleted_with: options.deleted_with.as_deref().unwrap_or_default().into(),
            additional_secret_outputs: options.secret_outputs.clone(),
            ignore_changes: options.ignore_changes.clone(),
            replace_on_changes: options.replace_on_changes.clone(),
            replace_with: options.replace_with.clone(),
            custom_timeouts: as_given.timeouts,
            replacement_trigger: trigger.held(),
            resource_hooks: Some(options.hooks.clone()).filter(|hooks| *hooks != HookNames::default()),
            accepts_output_values: true,
        };
        let response = provider.plugin.call(methods::CONSTRUCT, Some(urn), &request).await?;
        if !self.registrations.lock().note_contents(&response.urn) {
            let violation = Violation::UnregisteredComponent { returned: response.urn };
            return Err(provider.plugin.broke(violation, Method::Construct, urn, None));
        }
        let (outputs, mut output_dependencies) = (Bag::from(response.state), response.state_dependencies);
        output_values::add_dependencies(&mut output_dependencies, &outputs)?;
        let outputs = Keep::STATE.apply(&output_values::respelled(&outputs, false)?)?;
        Ok(Constructed { urn: response.urn.into(), outputs, output_dependencies })
    }
}
