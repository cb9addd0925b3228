//! Functions and methods. They take no worker.

use std::sync::Arc;

use model::urn::{self, Urn};
use pulumi_stress_proto::{Bag, rpc::*, special};

use super::{Deployment, Failed, builtin, marshal::Keep, output_values, state::ProviderChoice};
use crate::rpc::methods;

impl Deployment {
    /// None if a preview has yet to create something that the call depends on. The result may hold output values. A
    /// failure is for the caller to handle.
    pub(super) async fn invoke(
        self: &Arc<Self>,
        token: &str,
        arguments: &Bag,
        choice: &ProviderChoice,
        mut depends_on: Vec<Urn>,
    ) -> Result<Option<InvokeResponse>, Failed> {
        self.control.proceed()?;
        let arguments = self.accept_as(Keep::ALL, arguments)?;
        if builtin::serves(token) {
            let result = self.invoke_builtin(token, &Keep::STATE.apply(&arguments)?)?;
            return Ok(Some(InvokeResponse { r#return: result.field(), failures: Vec::new() }));
        }
        let provider = self.control.settle(None, self.provider_for(token, choice, None).await)?;
        depends_on.extend(output_values::dependencies(&arguments)?.into_values().flatten().map(Urn::from));
        if self.lacks_any_of(depends_on).await {
            return Ok(None);
        }
        self.observers.each(|observer| observer.invoking(&provider, token, &arguments));
        provider.invoke(&token.into(), &arguments, self.preview).await.map(Some)
    }

    /// Expands the short tokens of a Pulumi YAML program. A scenario's own are sent as they are written.
    pub(super) async fn full_function_token(
        self: &Arc<Self>,
        token: String,
        choice: &ProviderChoice,
    ) -> Result<String, Failed> {
        if self.stack.project.is_none() || builtin::serves(&token) {
            return Ok(token);
        }
        let provider = self.control.settle(None, self.provider_for(&token, choice, None).await)?;
        let schema = self.engine.schemas.of(self, urn::package_of(&token), &provider).await?;
        Ok(schema.function(&token).cloned().unwrap_or(token))
    }

    /// Whether one of these resources, or of the components' descendants, has no ID. It waits for descendants that
    /// are still being registered.
    async fn lacks_any_of(&self, resources: Vec<Urn>) -> bool {
        loop {
            let changed = self.registration_ended.notified();
            if let Some(lacks) = self.registrations.lock().lacks_any_of(&resources) {
                return lacks;
            }
            changed.await;
        }
    }

    /// The result may hold output values. A failure is the step's.
    pub(super) async fn call(
        self: &Arc<Self>,
        request: ResourceCallRequest,
        mut choice: ProviderChoice,
    ) -> Result<CallResponse, Failed> {
        self.control.proceed()?;
        let arguments = self.accept_as(Keep::ALL, &request.args.into())?;
        let receiver = arguments.get("__self__").and_then(|receiver| receiver.decode().ok()).unwrap_or_default();
        if let Some(urn) = special::revealed(&receiver)["urn"].as_str()
            && let Some(state) = self.registrations.lock().get(urn)
        {
            choice.explicit = match urn::is_provider(urn) {
                true => Some(super::registry::reference(urn, state.id())),
                false => choice.explicit.or(state.provider.as_deref().map(Into::into)),
            };
        }
        let provider = self.provider_for(&request.tok, &choice, None).await?;
        if !provider.configured {
            return Ok(CallResponse { r#return: Bag::default().field(), ..Default::default() });
        }
        let mut arg_dependencies = request.arg_dependencies;
        output_values::add_dependencies(&mut arg_dependencies, &arguments)?;
        let keep = Keep {
            outputs: provider.accepts_outputs_in_call,
            byte_strings: provider.accepts.byte_strings,
            ..Keep::ALL
        };
        let request = CallRequest {
            args: keep.apply(&arguments)?.field(),
            tok: request.tok,
            arg_dependencies,
            project: self.engine.project.clone(),
            stack: self.engine.stack_name.clone(),
            config: self.config.as_text().0,
            dry_run: self.preview,
            parallel: self.parallel(),
            monitor_endpoint: provider.plugin.services.address.clone(),
            accepts_output_values: true,
            ..Default::default()
        };
        self.observers.each(|observer| observer.calling(&provider, &request));
        let mut response = provider.plugin.call(methods::CALL, Some(&request.tok.as_str().into()), &request).await?;
        let mut result = Keep { unknowns: self.preview, ..Keep::ALL }.apply(&response.r#return.take().into())?;
        if !provider.accepts_outputs_in_call {
            result = output_values::depending_on_all_of(&result, &arguments)?;
        }
        output_values::add_dependencies(&mut response.return_dependencies, &result)?;
        Ok(CallResponse { r#return: result.field(), ..response })
    }

    /// `parallel`, as messages carry it.
    pub(super) fn parallel(&self) -> i32 {
        self.engine.parallel.try_into().unwrap_or(i32::MAX)
    }
}
