//! Functions and methods. They take no worker, and their failure is for the caller to handle.

use std::sync::Arc;

use model::urn;
use pulumi_stress_proto::{Bag, rpc::*, special};
use serde_json::json;

use super::{Deployment, Failed, ORGANIZATION, marshal::Keep, state::ProviderChoice};
use crate::rpc::methods;

/// The engine's own function, with which SDKs turn a reference back into a resource.
const GET_RESOURCE: &str = "pulumi:pulumi:getResource";

impl Deployment {
    pub(super) async fn invoke(
        self: &Arc<Self>,
        token: &str,
        arguments: &Bag,
        choice: &ProviderChoice,
    ) -> Result<InvokeResponse, Failed> {
        self.control.proceed()?;
        let arguments = self.accept(arguments)?;
        if token == GET_RESOURCE {
            return Ok(InvokeResponse { r#return: self.get_resource(&arguments)?.field(), failures: Vec::new() });
        }
        let provider = self.control.settle(None, self.provider_for(token, choice, None).await)?;
        self.observers.each(|observer| observer.invoking(&provider, token, &arguments));
        provider.invoke(&token.into(), &arguments, self.preview).await
    }

    fn get_resource(&self, arguments: &Bag) -> Result<Bag, Failed> {
        let urn = arguments.get("urn").and_then(|urn| urn.as_str()).unwrap_or_default();
        let state = self.registrations.lock().get(urn);
        let state = state.ok_or_else(|| Failed::Invalid(format!("unknown resource {urn}")))?;
        let provider = state.provider.as_deref().unwrap_or_default();
        Ok(Bag::from_value(
            &json!({ "urn": urn, "id": state.id(), "provider": provider, "state": state.outputs.decode()? }),
        ))
    }

    pub(super) async fn call(
        self: &Arc<Self>,
        request: ResourceCallRequest,
        mut choice: ProviderChoice,
    ) -> Result<CallResponse, Failed> {
        self.control.proceed()?;
        let arguments = Bag::from(request.args);
        let receiver = arguments.get("__self__").and_then(|receiver| receiver.decode().ok()).unwrap_or_default();
        if let (None, Some(urn)) = (&choice.explicit, special::revealed(&receiver)["urn"].as_str()) {
            let registrations = self.registrations.lock();
            let state = registrations.registered.get(urn).and_then(Option::as_ref);
            choice.explicit = match state {
                Some(state) if urn::is_provider(urn) => Some(super::registry::reference(urn, state.id())),
                _ => state.and_then(|state| state.provider.as_deref().map(Into::into)),
            };
            choice.by_package = registrations.inherited.get(urn).cloned().unwrap_or_default();
        }
        let provider = self.control.settle(None, self.provider_for(&request.tok, &choice, None).await)?;
        if !provider.configured {
            return Ok(CallResponse { r#return: Bag::default().field(), ..Default::default() });
        }
        let (config, config_secret_keys) = self.config.as_text();
        let request = CallRequest {
            args: Keep { outputs: provider.accepts.outputs, ..Keep::ALL }.apply(&arguments)?.field(),
            tok: request.tok,
            arg_dependencies: request.arg_dependencies,
            project: self.engine.project.clone(),
            stack: self.engine.stack_name.clone(),
            organization: ORGANIZATION.into(),
            config,
            config_secret_keys,
            dry_run: self.preview,
            parallel: self.parallel(),
            monitor_endpoint: provider.plugin.services.address.clone(),
            accepts_output_values: true,
        };
        self.observers.each(|observer| observer.calling(&provider, &request));
        let response = provider.plugin.call(methods::CALL, Some(&request.tok.as_str().into()), &request).await?;
        Ok(CallResponse { r#return: Keep::STATE.apply(&response.r#return.clone().into())?.field(), ..response })
    }

    /// `parallel`, as messages carry it.
    pub(super) fn parallel(&self) -> i32 {
        self.engine.parallel.try_into().unwrap_or(i32::MAX)
    }
}
