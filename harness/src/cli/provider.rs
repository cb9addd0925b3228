//! `provider`: serves a built-in provider as a Pulumi plugin.

use std::{env, ffi::OsString, path::PathBuf};

use model::Error;

use super::Status;

#[derive(clap::Args)]
#[command(after_help = "\
It prints its port, and serves until it is interrupted.

Example:
  pulumi-stress provider --echo

As a plugin for the Pulumi CLI:
  ln -s \"$(command -v pulumi-stress)\" ~/.local/bin/pulumi-resource-reference")]
pub struct Args {
    /// The engine's HOST:PORT, which Pulumi passes to every plugin
    engine: Option<String>,
    /// Serve the echo provider, which accepts any type and returns its inputs [default: the reference provider]
    #[arg(long)]
    echo: bool,
    /// JSON for the echo provider: {"invokes": {TOKEN: RESULT}, "components": {TYPE: OUTPUTS}, "outputs": {TYPE: OUTPUTS}, "schema": FILE, "log": FILE}
    #[arg(long, value_name = "FILE", requires = "echo")]
    canned: Option<PathBuf>,
    #[command(flatten)]
    _logging: Logging,
}

/// The Pulumi CLI passes its own logging flags on to its plugins.
#[derive(clap::Args)]
struct Logging {
    #[arg(long = "logtostderr", hide = true)]
    _to_stderr: bool,
    #[arg(long = "logflow", hide = true)]
    _flow: bool,
    #[arg(short = 'v', hide = true)]
    _verbosity: Option<String>,
    #[arg(long = "tracing", hide = true)]
    _tracing: Option<String>,
}

pub fn run(args: Args) -> Result<Status, Error> {
    if args.echo {
        builtin::serve_echo(args.canned.as_deref(), &crate::sources::grpc_log::responses)
    } else {
        builtin::serve_reference(args.engine)
    }?;
    Ok(Status::Pass)
}

/// The hidden command with which a run drives a language host. `run` is JSON.
pub fn language_host(run: &str) -> Result<Status, Error> {
    let run = serde_json::from_str(run).map_err(|error| Error::BadInput(error.to_string()))?;
    let Some(error) = builtin::run_language_host(&run)? else { return Ok(Status::Pass) };
    eprintln!("{error}");
    Ok(Status::Fail)
}

/// The process's arguments, with `provider` put in if the binary was started under a plugin's name.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = env::args_os().collect();
    let program = arguments.first().map(PathBuf::from).unwrap_or_default();
    if program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"pulumi-resource-")) {
        arguments.insert(1, "provider".into());
    }
    arguments
}
