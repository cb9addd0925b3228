//! Requests that change nothing, so that one can be built once and sent any number of times, even at once.

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use model::{timeline::Cause, urn};
use pulumi_stress_proto::{Carrier, rpc::*};
use scenario::Operation;

use super::{
    discovery::{DeclaredResource, Inventory},
    mix::FailedCall,
};
use crate::{
    engine::{Deployment, Failed, plugin::Plugin, provider::Provider, registry, state::State},
    rpc::{Encoded, Rpc, methods},
};

pub trait Repeated {
    fn send(&self) -> LocalBoxFuture<'_, Result<(), FailedCall>>;

    fn plugin(&self) -> &Arc<Plugin>;
}

struct RepeatedRequest<Q, A> {
    plugin: Arc<Plugin>,
    rpc: Rpc<Q, A>,
    about: Option<Arc<str>>,
    message: Encoded<Q>,
    /// The inputs that a response refuses.
    failures: fn(&A) -> &[CheckFailure],
}

impl<Q: Carrier, A: Carrier + Default> Repeated for RepeatedRequest<Q, A> {
    fn send(&self) -> LocalBoxFuture<'_, Result<(), FailedCall>> {
        Box::pin(async {
            let (plugin, method, about) = (&self.plugin, self.rpc.method, self.about.as_ref());
            let done = match plugin
                .await_exit_if_lost(plugin.peer.call_encoded(self.rpc, about, &self.message).await)
                .await
            {
                Ok(response) => plugin.refuse_failures(method, about.map_or("", |urn| urn), (self.failures)(&response)),
                Err(failure) if failure.cause == Cause::Tolerated => {
                    Err(Failed::Invalid(format!("{} does not implement {method}", plugin.package)))
                }
                Err(failure) => Err(failure.into()),
            };
            done.map_err(|failed| FailedCall::new(plugin, method, about, failed))
        })
    }

    fn plugin(&self) -> &Arc<Plugin> {
        &self.plugin
    }
}

fn request<Q: Carrier + 'static, A: Carrier + Default + 'static>(
    provider: &Provider,
    rpc: Rpc<Q, A>,
    about: Option<&Arc<str>>,
    message: Q,
    failures: fn(&A) -> &[CheckFailure],
) -> Box<dyn Repeated> {
    let message = provider.plugin.peer.encode(message);
    Box::new(RepeatedRequest { plugin: provider.plugin.clone(), rpc, about: about.cloned(), message, failures })
}

/// A request for each resource, function or provider that `operation` can be about.
pub async fn requests_for(
    deployment: &Deployment,
    operation: Operation,
    inventory: &Inventory,
) -> Result<Vec<Box<dyn Repeated>>, Failed> {
    let mut requests = Vec::new();
    match operation {
        Operation::Invoke => {
            for (provider, token, arguments) in &inventory.invokes {
                let message = provider.invoke_request(token, arguments, deployment.preview)?;
                requests.push(request(provider, methods::INVOKE, Some(token), message, |response| &response.failures));
            }
        }
        Operation::Call => {
            for (provider, message) in &inventory.calls {
                let token = message.tok.as_str().into();
                requests.push(request(provider, methods::CALL, Some(&token), message.clone(), |a| &a.failures));
            }
        }
        Operation::Check | Operation::Diff | Operation::Read => {
            for resource in &inventory.resources {
                requests.extend(about_resource(deployment, operation, resource).await?);
            }
        }
        _ => {
            let resources = inventory.resources.iter().map(|resource| &resource.provider);
            let others =
                inventory.components.iter().map(|one| &one.0).chain(inventory.invokes.iter().map(|one| &one.0));
            let mut seen = std::collections::HashSet::new();
            for provider in resources.chain(others).filter(|provider| seen.insert(&provider.reference)) {
                requests.extend(about_provider(deployment, operation, provider)?);
            }
        }
    }
    Ok(requests)
}

async fn about_resource(
    deployment: &Deployment,
    operation: Operation,
    resource: &DeclaredResource,
) -> Result<Option<Box<dyn Repeated>>, Failed> {
    let DeclaredResource { provider, wanted: State { urn, inputs, options, .. }, updated, .. } = resource;
    let (old, seed) = (deployment.engine.snapshot.lock().current.get(urn).cloned(), deployment.seed.with(&**urn));
    Ok(match (operation, old) {
        (Operation::Check, old) => {
            let message = provider.check_request(urn, old.as_deref(), inputs, seed, deployment.preview)?;
            Some(request(provider, methods::CHECK, Some(urn), message, |response| &response.failures))
        }
        (Operation::Diff, Some(old)) => {
            let news = match updated {
                Some(updated) => provider.check(urn, Some(&old), updated, seed, false).await?,
                None => old.inputs.clone(),
            };
            let message = provider.diff_request(&old, &news, &options.ignore_changes, false)?;
            Some(request(provider, methods::DIFF, Some(urn), message, |_| &[]))
        }
        (Operation::Read, Some(old)) => {
            let message = provider.read_request(urn, old.id(), &old.outputs, Some(&old.inputs))?;
            Some(request(provider, methods::READ, Some(urn), message, |_| &[]))
        }
        _ => None,
    })
}

fn about_provider(
    deployment: &Deployment,
    operation: Operation,
    provider: &Provider,
) -> Result<Option<Box<dyn Repeated>>, Failed> {
    let own = deployment.registrations.lock().get(urn::of_reference(&provider.reference));
    let own = own.or_else(|| deployment.engine.snapshot.lock().provider(&provider.reference).cloned());
    let Some(State { urn, inputs, .. }) = own.as_deref() else { return Ok(None) };
    let config = registry::PLAIN.apply(&registry::public(inputs)?)?.field();
    let (text, name, r#type) = Provider::identity(urn);
    Ok(Some(match operation {
        Operation::GetSchema => request(provider, methods::GET_SCHEMA, None, Default::default(), |_| &[]),
        Operation::CheckConfig => {
            let message =
                CheckRequest { urn: text, name, r#type, olds: config.clone(), news: config, ..Default::default() };
            request(provider, methods::CHECK_CONFIG, Some(urn), message, |response| &response.failures)
        }
        Operation::DiffConfig => {
            let (olds, old_inputs, news) = (config.clone(), config.clone(), config);
            let message = DiffRequest { urn: text, name, r#type, olds, old_inputs, news, ..Default::default() };
            request(provider, methods::DIFF_CONFIG, Some(urn), message, |_| &[])
        }
        _ => request(provider, methods::GET_PLUGIN_INFO, None, (), |_| &[]),
    }))
}
