//! The command line. Each command has a module with its `Args` and its `run`.

mod baseline;
mod cleanup;
mod compare;
mod conform;
mod demo;
mod describe;
mod diagnose;
mod fuzz;
mod import;
mod init;
mod inputs;
mod inspect;
mod narrow;
mod project;
mod provider;
mod provider_args;
mod report;
mod run;
mod shared;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use model::{Error, text};

/// Plays Pulumi's engine for real providers and programs, and says which process is stuck, where and why.
#[derive(Parser)]
#[command(name = "pulumi-stress", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "\
Exit codes:
  0    every run went as its scenario expects
  1    an unexpected finding, an expected one that did not appear, or a regression
  2    bad usage or bad input; nothing was started
  3    inconclusive: something needed is missing, or the harness itself failed
  130  interrupted; results so far are saved";

#[derive(Subcommand)]
enum Command {
    /// Run embedded scenarios: a healthy provider, one that spins, and one that will not exit
    Demo(demo::Args),
    /// Run scenarios, or a Pulumi project as it is
    Run(run::Args),
    /// Judge one results folder against another
    Compare(compare::Args),
    /// Print one report of saved results, merged
    Report(report::Args),
    /// Check scenarios and report every mistake, without starting anything
    #[command(after_help = "Example:\n  pulumi-stress validate scenarios/")]
    Validate(describe::Args),
    /// Describe scenarios and the runs that each makes
    #[command(after_help = "Example:\n  pulumi-stress list scenarios/")]
    List(describe::Args),
    /// Print the JSON Schema of scenario files, for editors
    #[command(after_help = "Example:\n  pulumi-stress schema > scenario.schema.json")]
    Schema,
    /// Run a scenario at rising values of a variable, and name how its cost grows
    Sweep(narrow::SweepArgs),
    /// Write the smallest scenario that has the same finding
    Shrink(narrow::ShrinkArgs),
    /// Find the first value of a variable, usually a version, that has a finding
    Bisect(narrow::BisectArgs),
    /// Observe a real `pulumi` command, and say which process spins or waits when it stalls
    Watch(watch::Args),
    /// Look at a `pulumi` that is already running, and say which process spins or is waited for
    Inspect(inspect::Args),
    /// Explain a PULUMI_DEBUG_GRPC log, or an engine event log
    Diagnose(diagnose::Args),
    /// Turn a PULUMI_DEBUG_GRPC log or a stack export into a redacted scenario
    Import(import::Args),
    /// Run an imported scenario, and compare the provider's responses with the recorded ones
    Replay(import::ReplayArgs),
    /// Write a scenario for a provider, from its schema
    Init(init::Args),
    /// Take a provider's resource types through their life, and check the protocol's promises
    Conform(conform::Args),
    /// Look for a provider's faults with generated inputs, and shrink each to a scenario
    Fuzz(fuzz::Args),
    /// Delete what runs that were killed, or that could not clean up, have left behind
    Cleanup(cleanup::Args),
    /// Serve the reference provider as an ordinary Pulumi plugin
    Provider(provider::Args),
    #[command(hide = true)]
    LanguageHost { run: String },
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  pulumi-stress completions bash > ~/.local/share/bash-completion/completions/pulumi-stress"
    )]
    Completions { shell: clap_complete::Shell },
}

/// How a command ended, from best to worst. A failure outranks a run that could not tell.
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
            clap_complete::generate(shell, &mut Cli::command(), "pulumi-stress", &mut script);
            print(&String::from_utf8_lossy(&script))?;
            Ok(Status::Pass)
        }
    }
}

/// Writes to standard output. A reader that has seen enough and left is no error.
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
    let matches = Cli::command().get_matches_from(provider::arguments());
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
