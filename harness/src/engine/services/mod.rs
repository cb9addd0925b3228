//! The services that the engine offers. Each process gets a port of its own, so that every call has a known caller.

mod engine;
mod goal;
mod loader;
mod monitor;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Once, Weak},
    time::Duration,
};

use anyhow::Context;
use parking_lot::Mutex;
use pulumi_stress_proto::{
    MAX_MESSAGE_BYTES,
    health::health_server::HealthServer,
    loader::loader_server::LoaderServer,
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

use super::{Deployment, Failed, views::Published};
use crate::rpc::{MAX_HEADER_BYTES, Traffic, WINDOW_BYTES};

/// Serves until it is dropped.
pub struct Services {
    pub address: String,
    pub views: Arc<Published>,
    serving: DropGuard,
    delay: Arc<Mutex<Duration>>,
}

/// What the services know about the process on their port.
#[derive(Clone)]
struct Caller {
    deployment: Weak<Deployment>,
    traffic: Arc<Traffic>,
    views: Arc<Published>,
    first_call: Arc<Once>,
    /// Of each response of the Engine service.
    delay: Arc<Mutex<Duration>>,
}

impl Services {
    pub async fn start(deployment: &Arc<Deployment>, traffic: &Arc<Traffic>) -> Result<Self, Failed> {
        let listener = TcpIncoming::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
        let bound = listener.and_then(|listener| Ok((listener.local_addr()?, listener.with_nodelay(Some(true)))));
        let (address, listener) =
            bound.context("cannot listen on 127.0.0.1").map_err(|error| deployment.control.inconclusive(error))?;
        let delay = Arc::<Mutex<Duration>>::default();
        let views = Arc::<Published>::default();
        let caller = Caller {
            views: views.clone(),
            deployment: Arc::downgrade(deployment),
            traffic: traffic.clone(),
            first_call: Arc::new(Once::new()),
            delay: delay.clone(),
        };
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
            .add_service(LoaderServer::new(caller.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES))
            .add_service(HealthServer::new(caller));
        let stop = CancellationToken::new();
        tokio::spawn(router.serve_with_incoming_shutdown(listener, stop.clone().cancelled_owned()));
        Ok(Self { address: address.to_string(), views, serving: stop.drop_guard(), delay })
    }

    /// Makes the Engine service slow.
    pub fn delay_by(&self, delay: Duration) {
        *self.delay.lock() = delay;
    }

    /// Closes the port and its connections.
    pub fn stop(&self) {
        self.serving.token().cancel();
    }
}

impl Caller {
    async fn wait_for_delay(&self) {
        let delay = *self.delay.lock();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    fn deployment(&self) -> Result<Arc<Deployment>, Status> {
        let deployment = self.deployment.upgrade().ok_or_else(|| Status::unavailable("the deployment is over"))?;
        // A program's start-up ends here, and this sample tells what it cost.
        self.first_call.call_once(|| deployment.engine.supervisor.sample_one(self.traffic.process));
        Ok(deployment)
    }
}

/// Never UNAVAILABLE, which Node takes for an orderly shutdown, and then keeps quiet about leaked promises.
impl From<Failed> for Status {
    fn from(failed: Failed) -> Self {
        Status::unknown(failed.to_string())
    }
}
