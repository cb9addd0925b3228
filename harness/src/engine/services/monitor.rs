//! The ResourceMonitor service.

use std::sync::Arc;

use model::{
    Method,
    timeline::EventKind,
    urn::{self, Urn},
};
use pulumi_stress_proto::{
    Bag, Carrier,
    rpc::{resource_monitor_server::ResourceMonitor, *},
};
use tonic::{Request, Response, Status};

use super::{Caller, goal};
use crate::engine::{
    Deployment, Failed, ORGANIZATION, builtin,
    callbacks::{Hook, ProgramFunction},
    marshal::Keep,
    state::{Goal, Options},
};

type Reply<T> = Result<Response<T>, Status>;

/// What this monitor supports, by the names of GetDeploymentInfo and, for the older ones, of SupportsFeature.
const FEATURES: [(Feature, Option<&str>); 20] = [
    (Feature::Secrets, Some("secrets")),
    (Feature::ResourceReferences, Some("resourceReferences")),
    (Feature::OutputValues, Some("outputValues")),
    (Feature::AliasSpecs, Some("aliasSpecs")),
    (Feature::ReplacementTrigger, Some("replacementTrigger")),
    (Feature::DeletedWith, Some("deletedWith")),
    (Feature::ReplaceWith, Some("replaceWith")),
    (Feature::Transforms, Some("transforms")),
    (Feature::InvokeTransforms, Some("invokeTransforms")),
    (Feature::Parameterization, Some("parameterization")),
    (Feature::ResourceHooks, Some("resourceHooks")),
    (Feature::ErrorHooks, Some("errorHooks")),
    (Feature::SendsOptionsToHooks, Some("sendsOptionsToHooks")),
    (Feature::ByteString, None),
    (Feature::InvokeDependsOn, None),
    (Feature::InvokeParent, None),
    (Feature::StateMigrations, None),
    (Feature::InvokeOutputValues, None),
    (Feature::CallOutputValues, None),
    (Feature::RegisterResourceOutputValues, Some("registerResourceOutputValues")),
];

/// Counts a registration as open under its parent, for as long as this lives.
struct OpenRegistration(Arc<Deployment>, Urn);

impl OpenRegistration {
    fn under(deployment: &Arc<Deployment>, parent: &str) -> Self {
        let open = Self(deployment.clone(), parent.into());
        *deployment.registrations.lock().open.entry(open.1.clone()).or_default() += 1;
        open
    }
}

impl Drop for OpenRegistration {
    fn drop(&mut self) {
        let open = &mut self.0.registrations.lock().open;
        match open.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = open.remove(&self.1),
        }
        self.0.registration_ended.notify_waiters();
    }
}

impl Caller {
    /// Responds to a call that has nothing to wait for.
    async fn respond_at_once<Q: Carrier, A: Carrier>(
        &self,
        method: Method,
        request: Request<Q>,
        respond: impl FnOnce(&Deployment, &Q) -> A,
    ) -> Reply<A> {
        let (deployment, request) = (self.deployment()?, request.into_inner());
        self.traffic
            .respond(method, None, &request, async { Ok(respond(&deployment, &request)) })
            .await
            .map(Response::new)
    }

    /// Responds to a call about a resource or function. Its work goes on even if the caller disconnects.
    async fn respond_detached<Q: Carrier + Clone, A: Carrier + 'static, Work>(
        &self,
        method: Method,
        about: Urn,
        request: Request<Q>,
        work: impl FnOnce(Arc<Deployment>, Q) -> Work,
    ) -> Reply<A>
    where
        Work: Future<Output = Result<A, Failed>> + Send + 'static,
    {
        let (deployment, request) = (self.deployment()?, request.into_inner());
        let work = async {
            if method == Method::RegisterResource && deployment.hosted.has_signalled(&self.traffic) {
                return Err(Status::unavailable("the program has already said that it is finished"));
            }
            Ok(deployment.control.detached(work(deployment.clone(), request.clone())).await?)
        };
        self.traffic.respond(method, Some(&about), &request, work).await.map(Response::new)
    }

    fn urn(&self, parent: &str, type_token: &str, name: &str) -> Result<Urn, Status> {
        Ok(self.deployment()?.urn(Some(parent).filter(|parent| !parent.is_empty()), type_token, name))
    }

    fn function(&self, callback: Option<&Callback>) -> ProgramFunction {
        ProgramFunction { traffic: self.traffic.clone(), callback: callback.cloned().unwrap_or_default() }
    }
}

#[tonic::async_trait]
impl ResourceMonitor for Caller {
    async fn get_deployment_info(&self, request: Request<()>) -> Reply<DeploymentInfo> {
        self.respond_at_once(Method::GetDeploymentInfo, request, |deployment, ()| {
            let (config, config_secret_keys) = deployment.config.as_text();
            DeploymentInfo {
                project: deployment.engine.project.clone(),
                stack: deployment.engine.stack_name.clone(),
                organization: ORGANIZATION.into(),
                config,
                config_secret_keys,
                dry_run: deployment.preview,
                parallel: deployment.parallel(),
                supported_features: FEATURES.iter().map(|(feature, _)| (*feature).into()).collect(),
            }
        })
        .await
    }

    async fn supports_feature(&self, request: Request<SupportsFeatureRequest>) -> Reply<SupportsFeatureResponse> {
        let has_support = FEATURES.iter().any(|(_, name)| *name == Some(request.get_ref().id.as_str()));
        self.respond_at_once(Method::SupportsFeature, request, |_, _| SupportsFeatureResponse { has_support }).await
    }

    async fn register_package(&self, request: Request<RegisterPackageRequest>) -> Reply<RegisterPackageResponse> {
        self.respond_at_once(Method::RegisterPackage, request, |deployment, package| RegisterPackageResponse {
            r#ref: deployment.registry.register_package(package.clone()),
        })
        .await
    }

    async fn register_resource(&self, request: Request<RegisterResourceRequest>) -> Reply<RegisterResourceResponse> {
        let RegisterResourceRequest { parent, r#type, name, .. } = request.get_ref();
        let (urn, traffic) = (self.urn(parent, r#type, name)?, self.traffic.clone());
        let is_from_node = goal::is_from_node(request.metadata());
        self.respond_detached(
            Method::RegisterResource,
            urn.clone(),
            request,
            move |deployment, mut request| async move {
                let _open = OpenRegistration::under(&deployment, &request.parent);
                deployment.control.settle(Some(&urn), goal::complete(&deployment, &mut request, is_from_node))?;
                deployment
                    .control
                    .settle(Some(&urn), deployment.callbacks.transform(&traffic, &urn, &mut request).await)?;
                let RegisterResourceRequest { remote, custom, supports_partial_values, .. } = request;
                let keep = Keep {
                    secrets: request.accept_secrets,
                    references: request.accept_resources,
                    byte_strings: request.accepts_byte_string,
                    ..Keep::STATE
                };
                let migrations = deployment.callbacks.migrations_of(&traffic, &urn, &mut request);
                let goal = deployment.control.settle(Some(&urn), goal::from_request(&deployment, request))?;
                let goal = Goal { migrations, ..goal };
                let (urn, id, mut outputs, property_dependencies) = if remote {
                    let component = deployment.construct(goal).await?;
                    (component.urn, String::new(), component.outputs, component.output_dependencies)
                } else {
                    let state = deployment.register(goal).await?;
                    let outputs = if custom { state.outputs.clone() } else { Bag::default() };
                    (state.urn.clone(), state.id_for_sdk().to_owned(), outputs, Default::default())
                };
                if !supports_partial_values {
                    outputs = goal::without_partial_values(&outputs)?;
                }
                let (object, unknown) =
                    (keep.apply(&outputs)?.field(), !remote && deployment.registrations.lock().skipped.contains(&urn));
                Ok(RegisterResourceResponse { urn: urn.to_string(), id, object, property_dependencies, unknown })
            },
        )
        .await
    }

    async fn register_resource_outputs(&self, request: Request<RegisterResourceOutputsRequest>) -> Reply<()> {
        let urn = Urn::from(request.get_ref().urn.as_str());
        self.respond_detached(Method::RegisterResourceOutputs, urn.clone(), request, |deployment, request| async move {
            deployment.control.settle(Some(&urn), deployment.register_outputs(&urn, &request.outputs.into()).await)
        })
        .await
    }

    async fn read_resource(&self, request: Request<ReadResourceRequest>) -> Reply<ReadResourceResponse> {
        let ReadResourceRequest { parent, r#type, name, .. } = request.get_ref();
        self.respond_detached(
            Method::ReadResource,
            self.urn(parent, r#type, name)?,
            request,
            |deployment, request| async move {
                let goal = Goal {
                    type_token: request.r#type,
                    name: request.name,
                    custom: true,
                    inputs: request.properties.into(),
                    links: goal::links(request.parent, request.dependencies),
                    provider: goal::choice(
                        request.provider,
                        request.version,
                        request.plugin_download_url,
                        request.package_ref,
                    ),
                    options: Arc::new(Options {
                        secret_outputs: request.additional_secret_outputs,
                        ..Options::default()
                    }),
                    ..Goal::default()
                };
                let state = deployment.read_external(goal, request.id).await?;
                let keep = Keep {
                    secrets: request.accept_secrets,
                    references: request.accept_resources,
                    byte_strings: request.accepts_byte_string,
                    ..Keep::STATE
                };
                let (properties, id) = (keep.apply(&state.outputs)?.field(), state.id().to_owned());
                Ok(ReadResourceResponse { urn: state.urn.to_string(), properties, unknown: id.is_empty(), id })
            },
        )
        .await
    }

    async fn exists_resource(&self, request: Request<ExistsResourceRequest>) -> Reply<ExistsResourceResponse> {
        let ExistsResourceRequest { parent, r#type, id, .. } = request.get_ref();
        let urn = self.urn(parent, r#type, id)?;
        self.respond_detached(Method::ExistsResource, urn, request, |deployment, request| async move {
            let goal = Goal {
                type_token: request.r#type,
                inputs: request.properties.into(),
                links: goal::links(request.parent, Vec::new()),
                provider: goal::choice(
                    request.provider,
                    request.version,
                    request.plugin_download_url,
                    request.package_ref,
                ),
                ..Goal::default()
            };
            let exists = deployment.exists(goal, &request.id).await?;
            Ok(ExistsResourceResponse { exists: exists == Some(true), unknown: exists.is_none() })
        })
        .await
    }

    async fn invoke(&self, request: Request<ResourceInvokeRequest>) -> Reply<ResourceInvokeResponse> {
        let token = request.get_ref().tok.as_str().into();
        self.respond_detached(Method::MonitorInvoke, token, request, |deployment, mut request| async move {
            if request.provider.is_empty() {
                let handed_down =
                    deployment.registrations.lock().handed_down(&request.parent, urn::package_of(&request.tok));
                request.provider = handed_down.unwrap_or_default();
            }
            deployment.callbacks.transform_invoke(&mut request).await?;
            let choice =
                goal::choice(request.provider, request.version, request.plugin_download_url, request.package_ref);
            let depends_on = request.depends_on.into_iter().map(Urn::from).collect();
            let Some(response) = deployment.invoke(&request.tok, &request.args.into(), &choice, depends_on).await?
            else {
                return Ok(ResourceInvokeResponse { unknown: true, ..Default::default() });
            };
            let keep = Keep {
                references: request.accept_resources || request.tok == builtin::GET_RESOURCE,
                outputs: request.accept_output_values,
                byte_strings: request.accepts_byte_string,
                ..Keep::ALL
            };
            let result = keep.apply(&response.r#return.into())?.field();
            Ok(ResourceInvokeResponse { r#return: result, failures: response.failures, unknown: false })
        })
        .await
    }

    async fn call(&self, request: Request<ResourceCallRequest>) -> Reply<CallResponse> {
        let token = request.get_ref().tok.as_str().into();
        self.respond_detached(Method::MonitorCall, token, request, |deployment, request| async move {
            let ResourceCallRequest { provider, version, plugin_download_url, package_ref, .. } = request.clone();
            let keep =
                Keep { outputs: request.accept_output_values, byte_strings: request.accepts_byte_string, ..Keep::ALL };
            let called =
                deployment.call(request, goal::choice(provider, version, plugin_download_url, package_ref)).await;
            let response = deployment.control.settle(None, called)?;
            Ok(CallResponse { r#return: keep.apply(&response.r#return.clone().into())?.field(), ..response })
        })
        .await
    }

    async fn register_stack_transform(&self, request: Request<Callback>) -> Reply<()> {
        self.respond_at_once(Method::RegisterStackTransform, request, |deployment, callback| {
            deployment.callbacks.stack_transforms.lock().push(self.function(Some(callback)));
        })
        .await
    }

    async fn register_stack_invoke_transform(&self, request: Request<Callback>) -> Reply<()> {
        self.respond_at_once(Method::RegisterStackInvokeTransform, request, |deployment, callback| {
            deployment.callbacks.invoke_transforms.lock().push(self.function(Some(callback)));
        })
        .await
    }

    async fn register_resource_hook(&self, request: Request<RegisterResourceHookRequest>) -> Reply<()> {
        self.respond_at_once(Method::RegisterResourceHook, request, |deployment, request| {
            let RegisterResourceHookRequest { on_dry_run, ignore_errors, .. } = *request;
            let hook = Hook { function: self.function(request.callback.as_ref()), on_dry_run, ignore_errors };
            deployment.callbacks.hooks.lock().insert(request.name.clone(), hook);
        })
        .await
    }

    async fn register_error_hook(&self, request: Request<RegisterErrorHookRequest>) -> Reply<()> {
        self.respond_at_once(Method::RegisterErrorHook, request, |deployment, request| {
            deployment
                .callbacks
                .error_hooks
                .lock()
                .insert(request.name.clone(), self.function(request.callback.as_ref()));
        })
        .await
    }

    async fn signal_and_wait_for_shutdown(&self, _: Request<()>) -> Reply<()> {
        let deployment = self.deployment()?;
        let wait = async {
            deployment.hosted.signalled.cancel();
            deployment.hosted.released.cancelled().await;
            Ok(())
        };
        self.traffic.respond(Method::SignalAndWaitForShutdown, None, &(), wait).await?;
        self.traffic.recorder.record(EventKind::ProcessFinished { process: self.traffic.process });
        Ok(Response::new(()))
    }
}
