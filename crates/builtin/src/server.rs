//! A plugin's side of the wire: its port, its limits, and its calls back to the engine.

use std::{io::Write, net::Ipv4Addr};

use anyhow::Context;
use model::{Error, large_stack};
use nix::sys::signal::{SigHandler, Signal, signal};
use pulumi_stress_proto::{
    MAX_MESSAGE_BYTES,
    rpc::{
        ConfigureResponse, ParameterizeRequest, ParameterizeResponse, PluginInfo, ProviderHandshakeResponse,
        parameterize_request::Parameters,
        resource_provider_server::{ResourceProvider, ResourceProviderServer},
    },
};
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};

/// Go's limit. An error's details travel in a trailer, and may hold a whole resource.
const HEADER_LIST_BYTES: u32 = 16 << 20;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub type Handled<T> = Result<Response<T>, Status>;

/// How many threads a provider serves on.
pub enum Threads {
    /// For one that never blocks. No call then pays for waking another thread.
    One,
    OnePerCore,
}

/// Starts `provider`, prints its port and serves it. The calling thread must have a large stack.
pub fn serve<P: ResourceProvider>(
    threads: Threads,
    provider: impl Future<Output = Result<P, Status>>,
) -> Result<(), Error> {
    // A shell's `&` leaves SIGINT ignored.
    set_disposition(Signal::SIGINT, SigHandler::SigDfl);
    let mut runtime = match threads {
        Threads::One => tokio::runtime::Builder::new_current_thread(),
        Threads::OnePerCore => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.thread_stack_size(large_stack::STACK_BYTES).enable_all().build();
    let served = runtime.context("cannot start the provider's threads")?.block_on(async {
        let provider = provider.await.map_err(|status| anyhow::anyhow!("{}", status.message()))?;
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).context("cannot listen on 127.0.0.1")?;
        writeln!(std::io::stdout(), "{}", incoming.local_addr()?.port()).context("cannot print the port")?;
        let service = ResourceProviderServer::new(provider)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(usize::MAX);
        let server = Server::builder().http2_max_header_list_size(HEADER_LIST_BYTES);
        server
            .serve_with_incoming(service, incoming.with_nodelay(Some(true)))
            .await
            .context("the provider's server failed")
    });
    Ok(served?)
}

/// Ends the process once the engine, having been there, refuses connections. Pulumi's Go SDK does the same.
pub fn exit_with_engine(address: &str) {
    let is_gone = || {
        std::net::TcpStream::connect(address).is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    if !is_gone() {
        while !is_gone() {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        std::process::exit(0);
    }
}

/// Sets what a signal does to `SigDfl` or `SigIgn`.
pub fn set_disposition(of: Signal, disposition: SigHandler) {
    debug_assert!(matches!(disposition, SigHandler::SigDfl | SigHandler::SigIgn));
    // SAFETY: neither disposition runs any code.
    let _ = unsafe { signal(of, disposition) };
}

/// A connection to the engine's `HOST:PORT`, made on first use.
pub fn dial(address: &str) -> Result<Channel, Status> {
    let endpoint = Endpoint::from_shared(format!("http://{address}"))
        .map_err(|_| Status::invalid_argument(format!("{address:?} is not HOST:PORT")))?;
    Ok(endpoint.http2_max_header_list_size(HEADER_LIST_BYTES).connect_lazy())
}

pub fn plugin_info() -> PluginInfo {
    PluginInfo { version: VERSION.into() }
}

pub fn handshake() -> ProviderHandshakeResponse {
    ProviderHandshakeResponse { accept_secrets: true, accept_resources: true, ..Default::default() }
}

pub fn configured() -> ConfigureResponse {
    ConfigureResponse { accept_secrets: true, accept_resources: true, supports_preview: true, ..Default::default() }
}

/// The package that the parameters name: a name, then perhaps a version.
pub fn parameterized(request: &ParameterizeRequest) -> Result<ParameterizeResponse, Status> {
    let (name, version) = match &request.parameters {
        Some(Parameters::Value(value)) => (&value.name, Some(&value.version)),
        Some(Parameters::Args(given)) if !given.args.is_empty() => (&given.args[0], given.args.get(1)),
        _ => return Err(Status::invalid_argument("the parameters are a package name, and perhaps a version")),
    };
    Ok(ParameterizeResponse { name: name.clone(), version: version.map_or(VERSION, String::as_str).into() })
}
