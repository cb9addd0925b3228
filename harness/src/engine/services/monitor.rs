//! The ResourceMonitor service.

use std::sync::Arc;

use model::{Method, timeline::EventKind, urn::Urn};
use pulumi_stress_proto::{
    Bag, Carrier,
    rpc::{resource_monitor_server::ResourceMonitor, *},
    special,
};
use tonic::{Request, Response, Status};

use super::{Caller, goal};
use crate::engine::{
    Deployment, Failed, ORGANIZATION,
    callbacks::{Function, Hook},
    state::{Goal, Options},
};

type Reply<T> = Result<Response<T>, Status>;

/// What this monitor supports, by the names of SupportsFeature and of GetDeploymentInfo.
const FEATURES: [(&str, Feature); 11] = [
    ("secrets", Feature::Secrets),
    ("resourceReferences", Feature::ResourceReferences),
    ("outputValues", Feature::OutputValues),
    ("aliasSpecs", Feature::AliasSpecs),
    ("deletedWith", Feature::DeletedWith),
    ("replaceWith", Feature::ReplaceWith),
    ("transforms", Feature::Transforms),
    ("invokeTransforms", Feature::InvokeTransforms),
    ("parameterization", Feature::Parameterization),
    ("resourceHooks", Feature::ResourceHooks),
    ("errorHooks", Feature::ErrorHooks),
];

impl Caller {
    /// Answers a call that has nothing to wait for.
    async fn at_once<Q: Carrier, A: Carrier>(
        &self,
        method: Method,
        request: Request<Q>,
        respond: impl FnOnce(&Deployment, &Q) -> A,
    ) -> Reply<A> {
        let (deployment, request) = (self.deployment()?, request.into_inner());
        self.line.answer(method, None, &request, async { Ok(respond(&deployment, &request)) }).await.map(Response::new)
    }

    /// Answers a call about a resource or function. Its work goes on even if the caller hangs up.
    async fn in_time<Q: Carrier + Clone, A: Carrier + 'static, Work>(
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
            if method == Method::RegisterResource && deployment.hosted.has_signalled(&self.line) {
                return Err(Status::unavailable("the program has already said that it is finished"));
            }
            Ok(deployment.control.detached(work(deployment.clone(), request.clone())).await?)
        };
        self.line.answer(method, Some(&about), &request, work).await.map(Response::new)
    }

    fn urn(&self, parent: &str, type_token: &str, name: &str) -> Result<Urn, Status> {
        Ok(self.deployment()?.urn(Some(parent).filter(|parent| !parent.is_empty()), type_token, name))
    }

    fn function(&self, callback: Option<&Callback>) -> Function {
        Function { line: self.line.clone(), callback: callback.cloned().unwrap_or_default() }
    }
}

#[tonic::async_trait]
impl ResourceMonitor for Caller {
    async fn get_deployment_info(&self, request: Request<()>) -> Reply<DeploymentInfo> {
        self.at_once(Method::GetDeploymentInfo, request, |deployment, ()| {
            let (config, config_secret_keys) = deployment.config.as_text();
            DeploymentInfo {
                project: deployment.engine.project.clone(),
                stack: deployment.engine.stack_name.clone(),
                organization: ORGANIZATION.into(),
                config,
                config_secret_keys,
                dry_run: deployment.preview,
                parallel: deployment.parallel(),
                supported_features: FEATURES.iter().map(|(_, feature)| (*feature).into()).collect(),
            }
        })
        .await
    }

    async fn supports_feature(&self, request: Request<SupportsFeatureRequest>) -> Reply<SupportsFeatureResponse> {
        let has_support = FEATURES.iter().any(|(name, _)| *name == request.get_ref().id);
        self.at_once(Method::SupportsFeature, request, |_, _| SupportsFeatureResponse { has_support }).await
    }

    async fn register_package(&self, request: Request<RegisterPackageRequest>) -> Reply<RegisterPackageResponse> {
        self.at_once(Method::RegisterPackage, request, |deployment, package| RegisterPackageResponse {
            r#ref: deployment.registry.register_package(package.clone()),
        })
        .await
    }

    async fn register_resource(&self, request: Request<RegisterResourceRequest>) -> Reply<RegisterResourceResponse> {
        let RegisterResourceRequest { parent, r#type, name, .. } = request.get_ref();
        let (urn, line) = (self.urn(parent, r#type, name)?, self.line.clone());
        self.in_time(Method::RegisterResource, urn.clone(), request, move |deployment, mut request| async move {
            deployment.control.settle(Some(&urn), deployment.callbacks.transform(&line, &urn, &mut request).await)?;
            let RegisterResourceRequest { remote, accept_secrets, accept_resources, supports_partial_values, .. } =
                request;
            let goal = deployment.control.settle(Some(&urn), goal::from_request(&deployment, request))?;
            let (urn, id, outputs, property_dependencies) = if remote {
                let component = deployment.construct(goal).await?;
                (component.urn, String::new(), component.outputs, component.output_dependencies)
            } else {
                let state = deployment.register(goal).await?;
                (state.urn.clone(), state.id().to_owned(), state.outputs.clone(), Default::default())
            };
            let object = goal::for_sdk(&outputs, accept_secrets, accept_resources, supports_partial_values)?.field();
            Ok(RegisterResourceResponse { urn: urn.to_string(), id, object, property_dependencies })
        })
        .await
    }

    async fn register_resource_outputs(&self, request: Request<RegisterResourceOutputsRequest>) -> Reply<()> {
        let urn = Urn::from(request.get_ref().urn.as_str());
        self.in_time(Method::RegisterResourceOutputs, urn.clone(), request, |deployment, request| async move {
            deployment.control.settle(Some(&urn), deployment.register_outputs(&urn, &request.outputs.into()).await)
        })
        .await
    }

    async fn read_resource(&self, request: Request<ReadResourceRequest>) -> Reply<ReadResourceResponse> {
        let ReadResourceRequest { parent, r#type, name, .. } = request.get_ref();
        self.in_time(Method::ReadResource, self.urn(parent, r#type, name)?, request, |deployment, request| async move {
            let goal = Goal {
                type_token: request.r#type,
                name: request.name,
                custom: true,
                inputs: request.properties.into(),
                links: goal::links(request.parent, request.dependencies),
                provider: goal::choice(request.provider, request.version, request.package_ref),
                options: Arc::new(Options { secret_outputs: request.additional_secret_outputs, ..Options::default() }),
                ..Goal::default()
            };
            let state = deployment.read_external(goal, request.id).await?;
            let properties =
                goal::for_sdk(&state.outputs, request.accept_secrets, request.accept_resources, true)?.field();
            Ok(ReadResourceResponse { urn: state.urn.to_string(), properties })
        })
        .await
    }

    async fn exists_resource(&self, request: Request<ExistsResourceRequest>) -> Reply<ExistsResourceResponse> {
        let ExistsResourceRequest { parent, r#type, id, .. } = request.get_ref();
        let urn = self.urn(parent, r#type, id)?;
        self.in_time(Method::ExistsResource, urn.clone(), request, |deployment, request| async move {
            let (choice, parent) = (
                goal::choice(request.provider, request.version, request.package_ref),
                goal::given(request.parent).map(Urn::from),
            );
            let provider = deployment
                .control
                .settle(Some(&urn), deployment.provider_for(&request.r#type, &choice, parent.as_ref()).await)?;
            if request.id == special::UNKNOWN || !provider.configured {
                return Ok(ExistsResourceResponse { exists: false, unknown: true });
            }
            let properties = deployment.accept(&request.properties.into())?;
            let exists = provider.read(&urn, &request.id, &properties, Some(&properties)).await?.is_some();
            Ok(ExistsResourceResponse { exists, unknown: false })
        })
        .await
    }

    async fn invoke(&self, request: Request<ResourceInvokeRequest>) -> Reply<InvokeResponse> {
        let token = request.get_ref().tok.as_str().into();
        self.in_time(Method::MonitorInvoke, token, request, |deployment, mut request| async move {
            deployment.callbacks.transform_invoke(&mut request).await?;
            let choice = goal::choice(request.provider, request.version, request.package_ref);
            let InvokeResponse { r#return, failures } =
                deployment.invoke(&request.tok, &request.args.into(), &choice).await?;
            Ok(InvokeResponse {
                r#return: goal::for_sdk(&Bag::from(r#return), true, request.accept_resources, true)?.field(),
                failures,
            })
        })
        .await
    }

    async fn call(&self, request: Request<ResourceCallRequest>) -> Reply<CallResponse> {
        let token = request.get_ref().tok.as_str().into();
        self.in_time(Method::MonitorCall, token, request, |deployment, request| async move {
            let choice = goal::choice(request.provider.clone(), request.version.clone(), request.package_ref.clone());
            deployment.call(request, choice).await
        })
        .await
    }

    async fn register_stack_transform(&self, request: Request<Callback>) -> Reply<()> {
        self.at_once(Method::RegisterStackTransform, request, |deployment, callback| {
            deployment.callbacks.stack_transforms.lock().push(self.function(Some(callback)));
        })
        .await
    }

    async fn register_stack_invoke_transform(&self, request: Request<Callback>) -> Reply<()> {
        self.at_once(Method::RegisterStackInvokeTransform, request, |deployment, callback| {
            deployment.callbacks.invoke_transforms.lock().push(self.function(Some(callback)));
        })
        .await
    }

    async fn register_resource_hook(&self, request: Request<RegisterResourceHookRequest>) -> Reply<()> {
        self.at_once(Method::RegisterResourceHook, request, |deployment, request| {
            let RegisterResourceHookRequest { on_dry_run, ignore_errors, .. } = *request;
            let hook = Hook { function: self.function(request.callback.as_ref()), on_dry_run, ignore_errors };
            deployment.callbacks.hooks.lock().insert(request.name.clone(), hook);
        })
        .await
    }

    async fn register_error_hook(&self, request: Request<RegisterErrorHookRequest>) -> Reply<()> {
        self.at_once(Method::RegisterErrorHook, request, |deployment, request| {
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
        self.line.answer(Method::SignalAndWaitForShutdown, None, &(), wait).await?;
        self.line.recorder.record(EventKind::ProcessFinished { process: self.line.process });
        Ok(Response::new(()))
    }
}
