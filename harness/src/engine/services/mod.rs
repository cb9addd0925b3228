//! The services that the engine offers. Each process gets a port of its own, so that every call has a known caller.

mod engine;
mod goal;
mod monitor;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Once, Weak},
};

use anyhow::Context;
use pulumi_stress_proto::{
    MAX_MESSAGE_BYTES,
    health::health_server::HealthServer,
    rpc::{
        engine_server::EngineServer, resource_monitor_server::ResourceMonitorServer,
        resource_status_server::ResourceStatusServer,
    },
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{
    Status,
    transport::{Server, server::TcpIncoming},
};

use super::{Deployment, Failed};
use crate::rpc::{Line, MAX_HEADER_BYTES, WINDOW_BYTES};

/// Serves until it is dropped.
pub struct Services {
    pub address: String,
    _serving: DropGuard,
}

/// What the services know about the process on their port.
#[derive(Clone)]
struct Caller {
    deployment: Weak<Deployment>,
    line: Arc<Line>,
    first_call: Arc<Once>,
}

impl Services {
    pub async fn start(deployment: &Arc<Deployment>, line: &Arc<Line>) -> Result<Self, Failed> {
        let listener = TcpIncoming::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let bound = listener.and_then(|listener| Ok((listener.local_addr()?, listener.with_nodelay(Some(true)))));
        let (address, listener) =
            bound.context("cannot listen on 127.0.0.1").map_err(|error| deployment.inconclusive(error))?;
        let caller =
            Caller { deployment: Arc::downgrade(deployment), line: line.clone(), first_call: Arc::new(Once::new()) };
        let router = Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .http2_max_header_list_size(MAX_HEADER_BYTES)
            // Registrations wait for each other, so any limit on them could deadlock a program.
            .max_concurrent_streams(u32::MAX >> 1)
            .http2_max_pending_accept_reset_streams(Some(usize::MAX))
            .add_service(EngineServer::new(caller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(ResourceMonitorServer::new(caller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(ResourceStatusServer::new(caller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(HealthServer::new(caller));
        let stop = CancellationToken::new();
        tokio::spawn(router.serve_with_incoming_shutdown(listener, stop.clone().cancelled_owned()));
        Ok(Self { address: address.to_string(), _serving: stop.drop_guard() })
    }
}

impl Caller {
    fn deployment(&self) -> Result<Arc<Deployment>, Status> {
        let deployment = self.deployment.upgrade().ok_or_else(|| Status::unavailable("the deployment is over"))?;
        // A program's start-up ends here, and this sample tells what it cost.
        self.first_call.call_once(|| deployment.engine.supervisor.sample());
        Ok(deployment)
    }
}

/// Never UNAVAILABLE, which Node takes for an orderly shutdown, and then keeps quiet about leaked promises.
impl From<Failed> for Status {
    fn from(failed: Failed) -> Self {
        Status::unknown(failed.to_string())
    }
}
