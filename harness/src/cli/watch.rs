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
    text::{one_line, printable},
    timeline::{ENGINE, PROGRAM},
};

use super::{
    Status,
    shared::{LimitArgs, Out, positive_duration},
};
use crate::{
    analyses::import::{self, Imported},
    report::{alert, summary},
    rpc,
    sources::watch::{Alert, Watch, Watched},
    store::RESULT_FILE,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress watch --stall 30s -- pulumi up")]
pub struct Args {
    /// Report a stall when nothing has completed for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = positive_duration)]
    stall: Duration,
    /// End the command at its first stall. Without this or --signal-node, no signal is ever sent
    #[arg(long)]
    kill: bool,
    /// Put a probe into Python and Node programs, to name their wait cycles and the exceptions that they hold
    #[arg(long)]
    probe: bool,
    /// Take CPU profiles of the CLI, the program and the providers, and name the hottest functions
    #[arg(long)]
    profile: bool,
    /// Send SIGUSR1 to a Node process that spins, to read its stack through its inspector. --kill allows that too
    #[arg(long)]
    signal_node: bool,
    /// Keep the providers' settings, except secrets and credentials, in the scenario that is saved after a stall
    #[arg(long)]
    keep_config: bool,
    /// Keep the raw log, which holds secrets in clear, as grpc.log among the results
    #[arg(long)]
    keep_log: bool,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    out: Out,
    /// `pulumi` and its arguments, or anything that runs it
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

    say(&format!("\n{}", summary::render(result, folder.path())));
    if watched.has_stalled {
        let run_folder = folder.path().join(result.folder.as_deref().unwrap_or_default());
        say(&printable(&next_steps(&watch, &watched, &run_folder, args.keep_config)));
    }
    if let Some(log) = &watch.keep_log {
        say(&format!("Log, with secrets in clear: {}\n", log.display()));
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
fn save_scenarios(log: &Path, folder: &Path, keep_config: bool) -> Result<String, Error> {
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
        format!("  pulumi-stress run {word}{flag}\n")
    };
    let (previews, recorded) = (save(false, folder.to_owned())?, save(true, folder.join("apply"))?);
    let mut text = format!(
        "The calls to providers are saved as a scenario, without secrets. To preview it:\n{}",
        command(&previews)
    );
    if recorded.steps != previews.steps {
        text += &format!("To take the recorded steps, which may create and delete resources:\n{}", command(&recorded));
    }
    if recorded.changes_state {
        text += "  Its state has the IDs of real resources. With real credentials, these steps change those.\n";
    }
    Ok(recorded.notes.iter().fold(text, |text, note| format!("{text}  note: {note}\n")))
}

/// What to run after a stall. `folder` is the run's.
fn next_steps(watch: &Watch, watched: &Watched, folder: &Path, keep_config: bool) -> String {
    let mut text = match save_scenarios(watched.log(), folder, keep_config) {
        Ok(text) => format!("\n{text}"),
        // No provider was called, so there is nothing to send again.
        Err(Error::BadInput(_)) if watched.result.resources == 0 => "\n".into(),
        Err(error) => format!("\nThe log could not be saved as a scenario: {error}\n"),
    };
    let is_in_the_program =
        |found: &Finding| matches!(found.kind, Kind::Spin | Kind::Blocked) && found.process.as_deref() == Some(PROGRAM);
    if !watch.probe && watched.result.findings.iter().any(is_in_the_program) {
        text += &format!(
            "To see what a Python or Node program waits for, and what it has raised:\n  pulumi-stress watch --probe -- {} ...\n",
            watch.name()
        );
    }
    text + "\n"
}

/// Pulumi's display puts the terminal in raw mode, where a line feed alone does not go back to the margin.
fn say(text: &str) {
    let mut stderr = std::io::stderr();
    let text = if stderr.is_terminal() { text.replace('\n', "\r\n") } else { console::strip_ansi_codes(text).into() };
    _ = stderr.write_all(text.as_bytes());
}
