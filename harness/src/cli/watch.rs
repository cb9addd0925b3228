//! `watch`. Standard output belongs to the watched command, so all that we say goes to standard error.

use std::{
    ffi::OsString,
    fs,
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use console::Term;
use model::{
    Error, Finding, Kind, Limits,
    text::one_line,
    timeline::{ENGINE, PROGRAM},
};

use super::{
    Status,
    shared::{LimitArgs, Out, positive_duration},
};
use crate::{
    analyses::import::{self, Imported},
    report::{
        alert,
        summary::{self, Summary},
    },
    rpc,
    sources::watch::{Alert, Watch, Watched},
    store::RESULT_FILE,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pulumi-stress watch -- pulumi up\n  pulumi-stress watch --profile -- pulumi preview"
)]
pub struct Args {
    /// Report a stall when nothing has completed for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = positive_duration)]
    stall: Duration,
    /// End the command at its first stall. Without this or --signal-node, no signal is ever sent
    #[arg(long)]
    kill: bool,
    /// Load a probe into Python and Node programs, which shows their wait cycles and unreported exceptions
    #[arg(long)]
    probe: bool,
    /// Profile the CLI, the program and the providers, and name the functions that use the most CPU
    #[arg(long)]
    profile: bool,
    /// Send SIGUSR1 to a Node process that spins, to read its stack through its inspector. --kill allows that too
    #[arg(long)]
    signal_node: bool,
    /// Keep the providers' settings, except secrets and credentials, in the scenario that is saved after a stall
    #[arg(long)]
    keep_config: bool,
    /// Keep the raw gRPC log as grpc.log in the results. It has secrets in plain text
    #[arg(long)]
    keep_log: bool,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    out: Out,
    /// `pulumi` and its arguments, or a script that runs it
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn limits(args: &Args) -> Result<Limits, Error> {
    let mut limits = Limits { stall: args.stall, ..Limits::default() };
    for limit in &args.limits.given {
        if matches!(limit.key(), "deadline" | "start" | "exit") {
            let problem = "a watched command has only the limits stall, spin, memory, message_bytes and depth";
            return Err(Error::BadInput(format!("--limit {}: {problem}", limit.key())));
        }
        limit.apply(&mut limits);
    }
    let has_own_spin = args.limits.given.iter().any(|limit| limit.key() == "spin");
    Ok(Limits { spin: if has_own_spin { limits.spin } else { limits.stall }, ..limits })
}

pub fn run(args: Args) -> Result<Status, Error> {
    let limits = limits(&args)?;
    let mut folder = args.out.folder()?;
    let keep_log = args.keep_log.then(|| folder.path().join("grpc.log")).or_else(rpc::log::asked_for);
    let Args { command, kill, probe, profile, signal_node, .. } = args;
    let watch = Watch { command, limits, kill, probe, profile, signal_node, keep_log };
    let watched = watch.run(&mut folder, &|stall| show(&stall, kill))?;
    let result = &watched.result;
    folder.store(result)?;

    let mut summary = Summary::of(result, folder.path());
    if watched.has_stalled {
        let run_folder = summary::folder_of(result, folder.path());
        summary.next_steps.extend(next_steps(&watch, &watched, &run_folder, args.keep_config));
    }
    say(&format!("\n{summary}\n"));
    if let Some(log) = &watch.keep_log {
        say(&format!("Log, with secrets in plain text: {}\n", log.display()));
    }
    say(&format!("Results: {}\n", folder.path().join(RESULT_FILE).display()));
    Ok(if watched.interrupted { Status::Interrupted } else { result.verdict.into() })
}

fn show(Alert { finding, pid, folder }: &Alert, kill: bool) {
    let name = one_line(finding.process.as_deref().unwrap_or(ENGINE));
    let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    let next = if kill { "ending the command" } else { "still watching" };
    let text =
        format!("pulumi-stress: a stall in {name}{pid}; {next}\n{}\n", summary::finding(finding, folder).join("\n"));
    // The CLI draws its display only if its own output is a terminal.
    match Term::stderr().size_checked().filter(|_| std::io::stdout().is_terminal() && std::io::stderr().is_terminal()) {
        Some((rows, columns)) => say(&alert::above_the_display(&text, rows, columns)),
        None => say(&format!("\n{text}\n")),
    }
}

/// Saves the log as scenarios in `folder`, since it is about to be deleted, and says how to run them.
fn save_scenarios(log: &Path, folder: &Path, keep_config: bool) -> Result<Vec<String>, Error> {
    let save = |apply, folder: PathBuf| {
        let made = || fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()));
        import::import(log, import::Options { anonymize: false, keep_config, apply }, || {
            Ok(made().map(|()| folder.clone())?)
        })
    };
    let command = |imported: &Imported| {
        let path = imported.scenario.to_string_lossy();
        let word = shlex::try_quote(&path).unwrap_or_default();
        let flag = if imported.changes_state { " --allow-changes" } else { "" };
        format!("pulumi-stress run {word}{flag}")
    };
    let (previews, recorded) = (save(false, folder.to_owned())?, save(true, folder.join("apply"))?);
    let mut steps = vec![format!(
        "The calls to providers are saved as a scenario, without secrets. To preview it:\n{}",
        command(&previews)
    )];
    if recorded.steps != previews.steps {
        steps
            .push(format!("To run the recorded steps, which may create and delete resources:\n{}", command(&recorded)));
    }
    let caveats = recorded.changes_state.then(|| super::import::CHANGES_REAL_RESOURCES.to_owned()).into_iter();
    for caveat in caveats.chain(recorded.notes.iter().map(|note| format!("note: {note}"))) {
        steps.last_mut().expect("there is a first step").extend(["\n", &caveat]);
    }
    Ok(steps)
}

/// What to run after a stall. `folder` is the run's.
fn next_steps(watch: &Watch, watched: &Watched, folder: &Path, keep_config: bool) -> Vec<String> {
    let is_in_the_program =
        |found: &Finding| matches!(found.kind, Kind::Spin | Kind::Blocked) && found.process.as_deref() == Some(PROGRAM);
    let probe = (!watch.probe && watched.result.findings.iter().any(is_in_the_program)).then(|| {
        format!(
            "To see what a Python or Node program waits for, and what it has raised:\npulumi-stress watch --probe -- {} ...",
            watch.name()
        )
    });
    let scenarios = match save_scenarios(watched.log(), folder, keep_config) {
        Ok(steps) => steps,
        // No provider was called, so there is nothing to send again.
        Err(Error::BadInput(_)) if watched.result.resources == 0 => Vec::new(),
        Err(error) => vec![format!("The log could not be saved as a scenario: {error}")],
    };
    probe.into_iter().chain(scenarios).collect()
}

/// Pulumi's display puts the terminal in raw mode, where a line feed alone does not go back to the margin.
fn say(text: &str) {
    let mut stderr = std::io::stderr();
    let text = if stderr.is_terminal() { text.replace('\n', "\r\n") } else { console::strip_ansi_codes(text).into() };
    _ = stderr.write_all(text.as_bytes());
}
