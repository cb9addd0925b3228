//! The Engine, ResourceStatus and health services. Their calls are chatter, not progress, so they are not on the
//! timeline; only what is logged is.

use model::{Role, timeline::EventKind};
use pulumi_stress_proto::{
    health::{HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server::Health},
    rpc::{engine_server::Engine, resource_status_server::ResourceStatus, *},
};
use tonic::{Request, Response, Status};

use super::Caller;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Engine for Caller {
    async fn log(&self, request: Request<LogRequest>) -> Answer<()> {
        self.dawdle().await;
        let request = request.into_inner();
        let severity = request.severity();
        if severity != LogSeverity::Debug {
            let urn = Some(request.urn).filter(|urn| !urn.is_empty());
            let (process, error) = (self.line.process, severity == LogSeverity::Error);
            let provider = self.line.recorder.with_history(|history| {
                history.processes.get(&process).filter(|by| by.role == Role::Provider).map(|by| by.name.clone())
            });
            if let (Some(package), Ok(deployment)) = (provider, self.deployment()) {
                deployment.engine.audit.overhear(&package, None, "a log message", &request.message);
            }
            self.line.recorder.record(EventKind::Log { process, error, urn, message: request.message });
        }
        Ok(Response::new(()))
    }

    async fn get_root_resource(&self, _: Request<GetRootResourceRequest>) -> Answer<GetRootResourceResponse> {
        self.dawdle().await;
        let urn = self.deployment()?.ledger.lock().root.as_deref().unwrap_or_default().into();
        Ok(Response::new(GetRootResourceResponse { urn }))
    }

    async fn set_root_resource(&self, request: Request<SetRootResourceRequest>) -> Answer<SetRootResourceResponse> {
        self.dawdle().await;
        self.deployment()?.ledger.lock().root = Some(request.into_inner().urn.into());
        Ok(Response::new(SetRootResourceResponse {}))
    }

    async fn start_debugging(&self, request: Request<StartDebuggingRequest>) -> Answer<()> {
        self.line
            .recorder
            .record(EventKind::Note { text: format!("waiting for a debugger: {}", request.into_inner().message) });
        Ok(Response::new(()))
    }

    async fn require_pulumi_version(
        &self,
        _: Request<RequirePulumiVersionRequest>,
    ) -> Answer<RequirePulumiVersionResponse> {
        Ok(Response::new(RequirePulumiVersionResponse {}))
    }
}

#[tonic::async_trait]
impl ResourceStatus for Caller {
    async fn publish_view_steps(&self, _: Request<PublishViewStepsRequest>) -> Answer<PublishViewStepsResponse> {
        Ok(Response::new(PublishViewStepsResponse {}))
    }
}

#[tonic::async_trait]
impl Health for Caller {
    async fn check(&self, _: Request<HealthCheckRequest>) -> Answer<HealthCheckResponse> {
        Ok(Response::new(HealthCheckResponse { status: ServingStatus::Serving.into() }))
    }
}
