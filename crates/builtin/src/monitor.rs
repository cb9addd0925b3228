//! What a provider says to the resource monitor during Construct.

use std::collections::BTreeMap;

use pulumi_stress_proto::{
    Bag, MAX_MESSAGE_BYTES,
    rpc::{
        ConstructRequest, ConstructResponse, RegisterResourceOutputsRequest, RegisterResourceRequest, Urns,
        resource_monitor_client::ResourceMonitorClient,
    },
};
use tonic::{Status, transport::Channel};

use super::server;

/// A component that is registered, but has no outputs yet.
pub struct Component {
    monitor: ResourceMonitorClient<Channel>,
    urn: String,
}

fn registration() -> RegisterResourceRequest {
    RegisterResourceRequest {
        accept_secrets: true,
        accept_resources: true,
        supports_partial_values: true,
        ..Default::default()
    }
}

impl Component {
    /// Registers the component that `request` asks for, with all of its options.
    pub async fn register(request: ConstructRequest) -> Result<Self, Status> {
        let channel = server::dial(&request.monitor_endpoint)?;
        let mut monitor = ResourceMonitorClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let component = RegisterResourceRequest {
            r#type: request.r#type,
            name: request.name,
            parent: request.parent,
            object: Bag::default().field(),
            protect: request.protect,
            dependencies: request.dependencies,
            providers: request.providers,
            additional_secret_outputs: request.additional_secret_outputs,
            custom_timeouts: request.custom_timeouts,
            deleted_with: request.deleted_with,
            delete_before_replace: request.delete_before_replace.unwrap_or_default(),
            delete_before_replace_defined: request.delete_before_replace.is_some(),
            ignore_changes: request.ignore_changes,
            replace_on_changes: request.replace_on_changes,
            retain_on_delete: request.retain_on_delete,
            hooks: request.resource_hooks,
            replace_with: request.replace_with,
            aliases: request.aliases,
            ..registration()
        };
        let urn = monitor.register_resource(component).await?.into_inner().urn;
        Ok(Self { monitor, urn })
    }

    pub fn urn(&self) -> &str {
        &self.urn
    }

    /// The start of a registration of a custom resource inside this component.
    pub fn child(&self) -> RegisterResourceRequest {
        RegisterResourceRequest { parent: self.urn.clone(), custom: true, ..registration() }
    }

    /// Registers a child. Gives its URN and its ID, which is empty in a creating preview.
    pub async fn add(&self, child: RegisterResourceRequest) -> Result<(String, String), Status> {
        let response = self.monitor.clone().register_resource(child).await?.into_inner();
        Ok((response.urn, response.id))
    }

    /// Registers the outputs, and gives Construct's response.
    pub async fn finish(mut self, state: Bag, sources: BTreeMap<String, Urns>) -> Result<ConstructResponse, Status> {
        let outputs = RegisterResourceOutputsRequest { urn: self.urn.clone(), outputs: state.field() };
        self.monitor.register_resource_outputs(outputs).await?;
        Ok(ConstructResponse { urn: self.urn, state: state.field(), state_dependencies: sources })
    }
}
