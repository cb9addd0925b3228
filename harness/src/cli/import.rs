//! `import` and `replay`.

use std::path::PathBuf;

use model::{Error, text::printable, units};

use super::{
    Status, print,
    shared::{Out, Settings, conclude},
};
use crate::{analyses::import, report::summary, sources::run::Runner};

pub const CHANGES_REAL_RESOURCES: &str =
    "The scenario's state has the IDs of real resources. With real credentials, its steps change those resources.";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress import grpc.log --anonymize --out report")]
pub struct Args {
    /// A PULUMI_DEBUG_GRPC log, or a `pulumi stack export`
    file: PathBuf,
    /// Also replace names and all other free text, keeping shape and length
    #[arg(long)]
    anonymize: bool,
    /// Keep the providers' settings, except secrets and credentials
    #[arg(long)]
    keep_config: bool,
    /// Write the recorded steps, which create and delete resources, in place of previews
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    out: Out,
}

pub fn run(Args { file, anonymize, keep_config, apply, out }: Args) -> Result<Status, Error> {
    let mut folder = None;
    let open = || Ok(folder.insert(out.folder()?).path().to_owned());
    let imported = import::import(&file, import::Options { anonymize, keep_config, apply }, open)?;
    folder.iter_mut().try_for_each(|folder| folder.save())?;
    let path = imported.scenario.to_string_lossy();
    let word = shlex::try_quote(&path).unwrap_or_default();
    let notes: String = imported.notes.iter().map(|note| format!("  note: {note}\n")).collect();
    let flag = if imported.changes_state { " --allow-changes" } else { "" };
    let (resources, steps) = (units::counted(imported.resources as u64, "resource"), imported.steps.join(", "));
    let mut text = format!("Wrote {path}: {resources}; steps: {steps}\n{notes}\n");
    if imported.changes_state {
        text.extend([CHANGES_REAL_RESOURCES, "\n"]);
    }
    text += &format!("Run it:                           pulumi-stress run {word}{flag}\n");
    if imported.can_be_replayed {
        text += &format!("Compare with the log's responses: pulumi-stress replay {word}{flag}\n");
    }
    print(&printable(&text))?;
    Ok(Status::Pass)
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress replay report/scenario.yaml --set kubernetes_version=4.25.0")]
pub struct ReplayArgs {
    /// A scenario that `import` wrote, with its recorded.jsonl beside it
    #[arg(value_name = "FILE")]
    scenario: PathBuf,
    /// A property path that may differ, with * as a wildcard; repeatable
    #[arg(long, value_name = "PATH")]
    ignore: Vec<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    out: Out,
}

pub fn replay(args: ReplayArgs) -> Result<Status, Error> {
    let scenario = args.settings.load(&args.scenario)?;
    let variables = args.settings.overrides(std::slice::from_ref(&scenario))?;
    scenario.check_to_run(&variables, args.settings.allow_changes)?;
    let mut runner = Runner { allows_changes: args.settings.allow_changes, ..args.out.runner()? };
    let result = import::replay(&mut runner, &scenario, &variables, args.settings.seed, &args.ignore)?;
    runner.folder.store(&result)?;
    print(&(summary::render(&result, runner.path()) + "\n"))?;
    conclude(&mut runner)
}
