//! The schema loader, from which a provider gets the schema of another package.

use pulumi_stress_proto::{
    Bag,
    loader::{GetSchemaRequest, GetSchemaResponse, loader_server::Loader},
    rpc,
};
use serde_json::Map;
use tonic::{Request, Response, Status};

use super::{Caller, goal::given};
use crate::{
    engine::{Failed, packages::PluginRequest},
    rpc::methods,
};

#[tonic::async_trait]
impl Loader for Caller {
    /// As in Pulumi, the schema comes from a process of its own, which is never configured.
    async fn get_schema(&self, request: Request<GetSchemaRequest>) -> Result<Response<GetSchemaResponse>, Status> {
        let (deployment, request) = (self.deployment()?, request.into_inner());
        let parameterization = request.parameterization.map(|served| rpc::Parameterization {
            name: served.name,
            version: served.version,
            value: served.value,
        });
        let asked = parameterization.clone().map(|served| rpc::GetSchemaRequest {
            subpackage_name: served.name,
            subpackage_version: served.version,
            ..Default::default()
        });
        let package = PluginRequest {
            name: request.package,
            version: given(request.version),
            parameterization,
            ..PluginRequest::default()
        };
        let mut inputs = Map::new();
        package.record_in(&mut inputs);
        let loading = {
            let deployment = deployment.clone();
            async move {
                let plugin = deployment.load(package.served(), &Bag::encode(&inputs)).await?.plugin;
                let response =
                    plugin.call(methods::GET_SCHEMA.tolerating(|_| true), None, &asked.unwrap_or_default()).await;
                plugin.shut_down().await;
                Ok::<_, Failed>(response?.schema)
            }
        };
        Ok(Response::new(GetSchemaResponse { schema: deployment.control.detached(loading).await?.into() }))
    }
}
