//! The functions that programs have registered, and the way to call them.

use std::{
    collections::HashMap,
    net::ToSocketAddrs,
    sync::{Arc, atomic::AtomicBool},
};

use model::urn::Urn;
use parking_lot::Mutex;
use prost::Message;
use pulumi_stress_proto::{
    Bag,
    rpc::{Alias, Callback, CallbackInvokeRequest},
};
use recorder::Recorder;
use tokio_util::sync::CancellationToken;

use super::{Failed, marshal::Keep, state::State};
use crate::rpc::{Connection, Peer, Traffic, methods};

/// A function, with the process that holds it.
#[derive(Clone)]
pub struct ProgramFunction {
    pub traffic: Arc<Traffic>,
    pub callback: Callback,
}

impl ProgramFunction {
    /// A bag as a field of a request to it.
    pub fn field(&self, bag: &Bag) -> Result<Option<bytes::Bytes>, Failed> {
        Ok(Keep { byte_strings: self.callback.accepts_byte_string, ..Keep::ALL }.apply(bag)?.field())
    }
}

#[derive(Clone)]
pub struct Hook {
    pub function: ProgramFunction,
    pub on_dry_run: bool,
    pub ignore_errors: bool,
}

type MigrationsAndAliases = (Vec<ProgramFunction>, Vec<Alias>);

pub struct Callbacks {
    pub recorder: Recorder,
    pub preview: bool,
    /// The step is stopping.
    pub stopped: CancellationToken,
    pub stack_transforms: Mutex<Vec<ProgramFunction>>,
    pub invoke_transforms: Mutex<Vec<ProgramFunction>>,
    /// A resource's own transforms, then its ancestors', for its children.
    pub transforms: Mutex<HashMap<Urn, Vec<ProgramFunction>>>,
    /// What a program gave each remote component, until its provider registers it.
    pub migrations: Mutex<HashMap<Urn, MigrationsAndAliases>>,
    pub hooks: Mutex<HashMap<String, Hook>>,
    pub error_hooks: Mutex<HashMap<String, ProgramFunction>>,
    /// A hook that no program has registered is an error. Otherwise it is skipped.
    pub hooks_are_required: AtomicBool,
    /// Components whose "after" hooks wait for their outputs, each with its old state.
    unfinished: Mutex<HashMap<Urn, Option<Arc<State>>>>,
    peers: tokio::sync::Mutex<HashMap<String, Arc<Peer>>>,
}

impl Callbacks {
    pub fn new(recorder: &Recorder, preview: bool, stopped: &CancellationToken) -> Self {
        Self {
            recorder: recorder.clone(),
            preview,
            stopped: stopped.clone(),
            stack_transforms: Mutex::default(),
            invoke_transforms: Mutex::default(),
            transforms: Mutex::default(),
            migrations: Mutex::default(),
            hooks: Mutex::default(),
            error_hooks: Mutex::default(),
            hooks_are_required: AtomicBool::new(false),
            unfinished: Mutex::default(),
            peers: Default::default(),
        }
    }

    pub async fn call<A: Message + Default>(
        &self,
        function: &ProgramFunction,
        about: &Arc<str>,
        request: &impl Message,
    ) -> Result<A, Failed> {
        let request =
            CallbackInvokeRequest { token: function.callback.token.clone(), request: request.encode_to_vec().into() };
        let response = self.peer(function).await?.call(methods::CALLBACK, Some(about), &request).await?;
        A::decode(response.response).map_err(|error| {
            Failed::Invalid(format!("the response of a transform, hook or migration is corrupt: {error}"))
        })
    }

    async fn peer(
        &self,
        ProgramFunction { traffic, callback: Callback { target, .. } }: &ProgramFunction,
    ) -> Result<Arc<Peer>, Failed> {
        let mut peers = self.peers.lock().await;
        if let Some(peer) = peers.get(target) {
            return Ok(peer.clone());
        }
        let unreachable = |why: &dyn std::fmt::Display| {
            Failed::Invalid(format!("cannot reach the program's callbacks at {target}: {why}"))
        };
        let mut addresses = target.to_socket_addrs().map_err(|error| unreachable(&error))?;
        let address = addresses.find(|address| address.is_ipv4() && address.ip().is_loopback());
        let connection = Connection::open(address.ok_or_else(|| unreachable(&"that is not this machine"))?).await;
        let peer =
            Arc::new(Peer { traffic: traffic.clone(), connection: connection.map_err(|error| unreachable(&error))? });
        Ok(peers.entry(target.clone()).or_insert(peer).clone())
    }

    pub fn await_outputs(&self, component: &State, old: Option<Arc<State>>) {
        if component.options.hooks != Default::default() {
            self.unfinished.lock().insert(component.urn.clone(), old);
        }
    }

    /// If hooks were waiting for this component, its old state.
    pub fn outputs_arrived(&self, component: &Urn) -> Option<Option<Arc<State>>> {
        self.unfinished.lock().remove(component)
    }
}
