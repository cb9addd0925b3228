//! The Engine, ResourceStatus and health services. Their calls do not show progress, so they are not on the
//! timeline; only what is logged is.

use model::{
    Role,
    timeline::{EngineEvent, EventKind, Outlet},
};
use pulumi_stress_proto::{
    health::{HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus, health_server::Health},
    rpc::{engine_server::Engine, resource_status_server::ResourceStatus, *},
};
use tonic::{Request, Response, Status};

use super::Caller;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Engine for Caller {
    async fn log(&self, request: Request<LogRequest>) -> Reply<()> {
        self.wait_for_delay().await;
        let request = request.into_inner();
        let severity = request.severity();
        if severity != LogSeverity::Debug {
            let urn = Some(request.urn).filter(|urn| !urn.is_empty());
            let (process, error) = (self.traffic.process, severity == LogSeverity::Error);
            let role = self.traffic.recorder.with_history(|history| history.processes.get(&process).map(|by| by.role));
            if role == Some(Role::Provider)
                && let Ok(deployment) = self.deployment()
            {
                deployment.observers.each(|one| one.received_text(process, None, Outlet::Log, &request.message));
            }
            self.traffic.recorder.record(EventKind::Log { process, error, urn, message: request.message });
        }
        Ok(Response::new(()))
    }

    async fn get_root_resource(&self, _: Request<GetRootResourceRequest>) -> Reply<GetRootResourceResponse> {
        self.wait_for_delay().await;
        let urn = self.deployment()?.registrations.lock().root.as_deref().unwrap_or_default().into();
        Ok(Response::new(GetRootResourceResponse { urn }))
    }

    async fn set_root_resource(&self, request: Request<SetRootResourceRequest>) -> Reply<SetRootResourceResponse> {
        self.wait_for_delay().await;
        self.deployment()?.registrations.lock().root = Some(request.into_inner().urn.into());
        Ok(Response::new(SetRootResourceResponse {}))
    }

    async fn start_debugging(&self, request: Request<StartDebuggingRequest>) -> Reply<()> {
        let message = request.into_inner().message;
        self.traffic.recorder.record(EventKind::Engine(EngineEvent::DebuggerAwaited { message }));
        Ok(Response::new(()))
    }

    async fn require_pulumi_version(
        &self,
        _: Request<RequirePulumiVersionRequest>,
    ) -> Reply<RequirePulumiVersionResponse> {
        Ok(Response::new(RequirePulumiVersionResponse {}))
    }
}

#[tonic::async_trait]
impl ResourceStatus for Caller {
    async fn publish_view_steps(&self, request: Request<PublishViewStepsRequest>) -> Reply<PublishViewStepsResponse> {
        let PublishViewStepsRequest { token, steps } = request.into_inner();
        self.views.add(token, steps);
        Ok(Response::new(PublishViewStepsResponse {}))
    }
}

#[tonic::async_trait]
impl Health for Caller {
    async fn check(&self, _: Request<HealthCheckRequest>) -> Reply<HealthCheckResponse> {
        Ok(Response::new(HealthCheckResponse { status: ServingStatus::Serving.into() }))
    }
}
