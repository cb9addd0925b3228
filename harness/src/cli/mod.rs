//! The command line. Each command has a module with its `Args` and its `run`.

mod baseline;
mod cleanup;
mod compare;
mod conform;
mod demo;
mod describe;
mod diagnose;
mod fuzz;
mod help;
mod import;
mod init;
mod inputs;
mod inspect;
mod narrow;
mod project;
mod proof;
mod provider;
mod provider_args;
mod report;
mod run;
mod shared;
mod watch;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};
use model::{Error, text};

/// Finds hangs, leaks and slowdowns in Pulumi providers and programs, and names the process, the call and the line.
#[derive(Parser)]
#[command(name = "pulumi-stress", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what pulumi-stress finds, on a built-in provider
    Demo(demo::Args),
    /// Run scenarios, or a Pulumi project without a cloud
    Run(run::Args),
    /// Say why a `pulumi` command that is already running is stuck
    Inspect(inspect::Args),
    /// Run a `pulumi` command, and explain its stalls and its time
    Watch(watch::Args),
    /// Explain a PULUMI_DEBUG_GRPC log or an engine event log
    Diagnose(diagnose::Args),
    /// Turn a gRPC log or a stack export into a redacted scenario
    Import(import::Args),
    /// Compare a provider's responses with those in an imported log
    Replay(import::ReplayArgs),
    /// Check that a provider follows the protocol, from its schema alone
    Conform(conform::Args),
    /// Look for a provider's faults with generated inputs
    Fuzz(fuzz::Args),
    /// Write a first scenario for a provider, from its schema
    Init(init::Args),
    /// Delete the resources that earlier runs left behind
    Cleanup(cleanup::Args),
    /// Compare saved results with a baseline, and fail on a regression
    Compare(compare::Args),
    /// Print saved results as Markdown, HTML, JUnit XML or a trace
    Report(report::Args),
    /// Find the smallest scenario that has the same finding
    Shrink(narrow::ShrinkArgs),
    /// Find the first version, or other value, that has a finding
    Bisect(narrow::BisectArgs),
    /// Measure how CPU time grows with one of a scenario's variables
    Sweep(narrow::SweepArgs),
    /// Report every mistake in scenarios, without running them
    #[command(after_help = "Example:\n  pulumi-stress validate scenarios/")]
    Validate(describe::Args),
    /// Describe scenarios and the runs that each makes
    #[command(after_help = "Example:\n  pulumi-stress list scenarios/")]
    List(describe::Args),
    /// Print the JSON Schema of scenario files, for editors
    #[command(after_help = "Example:\n  pulumi-stress schema > scenario.schema.json")]
    Schema,
    /// Serve a built-in provider as an ordinary Pulumi plugin
    Provider(provider::Args),
    #[command(hide = true)]
    LanguageHost { run: String },
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  pulumi-stress completions bash > ~/.local/share/bash-completion/completions/pulumi-stress"
    )]
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
}

/// How a command ended, from best to worst. A failure is worse than an inconclusive run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Pass,
    Inconclusive,
    Fail,
    Interrupted,
}

fn dispatch(command: Command) -> Result<Status, Error> {
    match command {
        Command::Demo(args) => demo::run(args),
        Command::Run(args) => run::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Report(args) => report::run(args),
        Command::Validate(args) => describe::validate(args),
        Command::List(args) => describe::list(args),
        Command::Schema => describe::schema(),
        Command::Sweep(args) => narrow::sweep(args),
        Command::Shrink(args) => narrow::shrink(args),
        Command::Bisect(args) => narrow::bisect(args),
        Command::Watch(args) => watch::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Diagnose(args) => diagnose::run(args),
        Command::Import(args) => import::run(args),
        Command::Replay(args) => import::replay(args),
        Command::Init(args) => init::run(args),
        Command::Fuzz(args) => fuzz::run(args),
        Command::Cleanup(args) => cleanup::run(args),
        Command::Conform(args) => conform::run(args),
        Command::LanguageHost { run } => provider::language_host(&run),
        Command::Provider(args) => provider::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut help::command(), "pulumi-stress", &mut script);
            print(&String::from_utf8_lossy(&script))?;
            Ok(Status::Pass)
        }
    }
}

/// Writes to standard output. A closed pipe is not an error.
fn print(text: &str) -> Result<(), Error> {
    use std::io::{ErrorKind, Write};
    match std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Inconclusive(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// The whole of the `pulumi-stress` binary.
pub fn main() -> ExitCode {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
    }
    let matches = help::command().get_matches_from(provider::arguments());
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    // The built-in providers need this too: as in Go, a leak of descriptors then shows as growth, not as errors.
    host::open_files::raise();
    let outcome =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| model::large_stack::run(|| dispatch(command))));
    ExitCode::from(match outcome {
        Ok(Ok(Status::Pass)) => 0,
        Ok(Ok(Status::Fail)) => 1,
        Ok(Ok(Status::Inconclusive)) => 3,
        Ok(Ok(Status::Interrupted)) => 130,
        Ok(Err(error)) => {
            let error = model::large_stack::run(|| inputs::explain(error, &matches));
            eprintln!("error: {}", text::printable(&error.to_string()));
            if matches!(error, Error::BadInput(_)) { 2 } else { 3 }
        }
        // The panic has printed itself.
        Err(_) => 3,
    })
}
