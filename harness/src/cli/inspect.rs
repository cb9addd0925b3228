//! `inspect`.

use std::time::Duration;

use model::Error;

use super::{
    Status, print,
    shared::{Out, positive_duration},
};
use crate::{
    report::{inspection, summary},
    sources::{
        inspect::{Inspect, Target},
        run::Interrupts,
    },
    store::{history_of, replace_file},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pulumi-stress inspect\n  pulumi-stress inspect --for 30s 4242")]
pub struct Args {
    /// A `pulumi` command, a provider or a program [default: each of your running `pulumi` commands]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// How long to look for progress
    #[arg(long = "for", value_name = "TIME", default_value = "5s", value_parser = positive_duration)]
    span: Duration,
    /// Send SIGUSR1 to a busy Node process, to read its stack through its inspector. Without this, no signal is sent
    #[arg(long)]
    signal_node: bool,
    #[command(flatten)]
    out: Out,
}

pub fn run(args: Args) -> Result<Status, Error> {
    let (targets, interrupts) = (Target::find(args.pid)?, Interrupts::from_signals()?);
    let (inspect, mut folder) = (Inspect { span: args.span, signal_node: args.signal_node }, args.out.folder()?);
    let mut worst = Status::Pass;
    for target in targets.into_iter().take_while(|_| !interrupts.happened()) {
        let run = inspect.run(target, &mut folder, &interrupts)?;
        folder.store(&run)?;
        let history = history_of(&run, folder.path())?.unwrap_or_default();
        print(&format!("{}\n", inspection::render(&run, &history, folder.path())))?;
        let plain = inspection::render(&run, &history, "".as_ref());
        let summary = summary::folder_of(&run, folder.path()).join("summary.txt");
        replace_file(&summary, console::strip_ansi_codes(&plain).as_bytes())?;
        worst = worst.max(run.verdict.into());
    }
    folder.save()?;
    print(&format!("Saved for a bug report, without arguments, environment or data: {}\n", folder.path().display()))?;
    Ok(if interrupts.happened() { Status::Interrupted } else { worst })
}
