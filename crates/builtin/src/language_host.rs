//! Runs one program through its language host, and ends as the program did. To the engine it is then an ordinary
//! program, with the host and the runtime as its descendants.

use std::{collections::BTreeMap, env, io::Write, path::Path, process::Stdio};

use anyhow::Context;
use model::spec::LanguageRun;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use pulumi_stress_proto::{Bag, MAX_MESSAGE_BYTES};
use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::{Code, Request, Status, client::Grpc, transport::Channel};

use super::server;

/// The parts of Pulumi's LanguageRuntime messages that running a program takes.
#[derive(prost::Message)]
struct Handshake {
    #[prost(string, tag = "1")]
    engine_address: String,
    #[prost(string, tag = "2")]
    root_directory: String,
    #[prost(string, tag = "3")]
    program_directory: String,
}

#[derive(prost::Message)]
struct Program {
    #[prost(string, tag = "1")]
    root_directory: String,
    #[prost(string, tag = "2")]
    program_directory: String,
    #[prost(string, tag = "3")]
    entry_point: String,
    #[prost(bytes = "bytes", optional, tag = "4")]
    options: Option<bytes::Bytes>,
}

#[derive(prost::Message)]
struct Run {
    #[prost(string, tag = "1")]
    project: String,
    #[prost(string, tag = "2")]
    stack: String,
    #[prost(string, tag = "3")]
    pwd: String,
    /// Older hosts read this in place of `info`.
    #[prost(string, tag = "4")]
    program: String,
    #[prost(btree_map = "string, string", tag = "6")]
    config: BTreeMap<String, String>,
    #[prost(bool, tag = "7")]
    dry_run: bool,
    #[prost(int32, tag = "8")]
    parallel: i32,
    #[prost(string, tag = "9")]
    monitor_address: String,
    #[prost(string, repeated, tag = "11")]
    config_secret_keys: Vec<String>,
    #[prost(string, tag = "12")]
    organization: String,
    #[prost(message, optional, tag = "14")]
    info: Option<Program>,
    #[prost(string, tag = "15")]
    loader_target: String,
}

#[derive(prost::Message)]
struct Outcome {
    #[prost(string, tag = "1")]
    error: String,
    /// The program failed, and has logged why.
    #[prost(bool, tag = "2")]
    bail: bool,
}

/// Gives the program's error, which may be empty, or None if it succeeded. The configuration is in the environment.
pub fn run_language_host(run: &LanguageRun) -> anyhow::Result<Option<String>> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let name = run.host.display();
        let host =
            tokio::process::Command::new(&run.host).arg(&run.address).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut host = host.with_context(|| format!("cannot start {name}"))?;
        let mut output = BufReader::new(host.stdout.take().context("it has no output")?);
        let mut line = String::new();
        output.read_line(&mut line).await?;
        let port: u16 = line.trim().parse().with_context(|| format!("{name} printed {line:?} in place of its port"))?;
        // Hosts pass the program's output on here.
        tokio::spawn(async move {
            let mut lines = output.split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                let _ = writeln!(std::io::stdout(), "{}", String::from_utf8_lossy(&line));
            }
        });

        let outcome = drive(run, port).await;
        if let Some(pid) = host.id() {
            kill(Pid::from_raw(pid as i32), Signal::SIGINT)?;
            // If it stays, dropping it kills it, as Pulumi does.
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), host.wait()).await;
        }
        Ok(match outcome? {
            Ok(Outcome { error, bail }) => (bail || !error.is_empty()).then_some(error),
            Err(status) => Some(status.message().to_owned()),
        })
    })
}

async fn drive(run: &LanguageRun, port: u16) -> anyhow::Result<Result<Outcome, Status>> {
    let mut client =
        Grpc::new(server::dial(&format!("127.0.0.1:{port}"))?).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let (folder, entry_point) = match (run.entry.parent(), run.entry.file_name()) {
        (Some(folder), Some(name)) if run.entry.is_file() => (text(folder), text(name.as_ref())),
        _ => (text(&run.entry), ".".to_owned()),
    };
    let handshake = Handshake {
        engine_address: run.address.clone(),
        root_directory: text(&run.root),
        program_directory: folder.clone(),
    };
    match call::<_, ()>(&mut client, "/pulumirpc.LanguageRuntime/Handshake", handshake).await {
        Err(status) if status.code() != Code::Unimplemented => return Ok(Err(status)),
        _ => {}
    }
    let request = Run {
        project: run.project.clone(),
        stack: run.stack.clone(),
        pwd: folder.clone(),
        program: entry_point.clone(),
        config: serde_json::from_str(&env::var("PULUMI_CONFIG")?)?,
        dry_run: run.dry_run,
        parallel: run.parallel.try_into().unwrap_or(i32::MAX),
        monitor_address: run.address.clone(),
        config_secret_keys: serde_json::from_str(&env::var("PULUMI_CONFIG_SECRET_KEYS")?)?,
        organization: run.organization.clone(),
        info: Some(Program {
            root_directory: text(&run.root),
            program_directory: folder,
            entry_point,
            options: Bag::encode(&run.options).field(),
        }),
        loader_target: run.address.clone(),
    };
    Ok(call(&mut client, "/pulumirpc.LanguageRuntime/Run", request).await)
}

async fn call<Q, A>(client: &mut Grpc<Channel>, path: &'static str, request: Q) -> Result<A, Status>
where
    Q: prost::Message + 'static,
    A: prost::Message + Default + 'static,
{
    client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
    let path = tonic::codegen::http::uri::PathAndQuery::from_static(path);
    Ok(client.unary(Request::new(request), path, tonic_prost::ProstCodec::default()).await?.into_inner())
}
