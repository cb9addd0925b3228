//! `watch`. Standard output belongs to the watched command, so all that we say goes to standard error.

use std::{
    ffi::OsString,
    io::{IsTerminal, Write},
    path::Path,
    time::Duration,
};

use model::{Error, Finding, Limits, Verdict};

use super::{
    Status,
    shared::{LimitArgs, Out, positive_duration},
};
use crate::{
    report::summary,
    rpc,
    sources::watch::{Watch, Watched},
    store::RESULT_FILE,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress watch --stall 30s -- pulumi up")]
pub struct Args {
    /// Report a stall when nothing has completed for this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = positive_duration)]
    stall: Duration,
    /// End the command at its first stall. Without this, no signal is ever sent
    #[arg(long)]
    kill: bool,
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
    let watch = Watch { command: args.command, limits, kill: args.kill, keep_log };
    let next = if args.kill { "ending the command" } else { "still watching" };
    let alert = |finding: &Finding| {
        say(&format!("\npulumi-stress: a stall; {next}\n{}\n\n", summary::finding(finding, Path::new("")).join("\n")));
    };
    let Watched { result, interrupted } = watch.run(&mut folder, &alert)?;
    folder.store(&result)?;

    if result.findings.is_empty() && result.verdict == Verdict::Pass && !result.methods.is_empty() {
        say(&format!("{}\n", summary::verdict(&result)));
    } else {
        say(&format!("\n{}", summary::render(&result, folder.path())));
    }
    if let Some(log) = &watch.keep_log {
        say(&format!("Log, with secrets in clear: {}\n", log.display()));
    }
    say(&format!("Results: {}\n", folder.path().join(RESULT_FILE).display()));
    Ok(if interrupted { Status::Interrupted } else { result.verdict.into() })
}

/// Pulumi's display puts the terminal in raw mode, where a line feed alone does not go back to the margin.
fn say(text: &str) {
    let mut stderr = std::io::stderr();
    let text = if stderr.is_terminal() { text.replace('\n', "\r\n") } else { console::strip_ansi_codes(text).into() };
    _ = stderr.write_all(text.as_bytes());
}
