//! `cleanup`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use model::{Error, text::printable, units};
use scenario::{Action, Plan, Stack, Step, Variables};
use serde_json::json;

use super::{
    Status, print, provider_args,
    shared::{LimitArgs, Out, conclude},
};
use crate::{
    engine::journal::{JournalHeader, SavedJournal},
    report::summary,
    sources::run::Runner,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress cleanup --list\n  pulumi-stress cleanup")]
pub struct Args {
    /// The runs to clean up, as --list names them [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// List the runs that left resources behind, and delete nothing
    #[arg(long, conflicts_with_all = ["forget", "force"])]
    list: bool,
    /// Drop the record of these runs, and delete no resource
    #[arg(long, requires = "ids", conflicts_with = "force")]
    forget: bool,
    /// Continue even if an environment variable that the run inherited has changed
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    out: Out,
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn run(Args { ids, list, forget, force, limits, out }: Args) -> Result<Status, Error> {
    let mut paths = SavedJournal::paths()?;
    if let Some(id) = ids.iter().find(|id| !paths.iter().any(|path| id_of(path) == **id)) {
        return Err(Error::BadInput(format!("there is no run {id:?}; `pulumi-stress cleanup --list` shows them")));
    }
    paths.retain(|path| ids.is_empty() || ids.contains(&id_of(path)));
    let (mut due, mut status, mut is_quiet) = (Vec::new(), Status::Pass, true);
    for path in paths {
        let line = match SavedJournal::open(&path).transpose() {
            None => continue,
            Some(_) if forget => {
                fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
                "forgotten".into()
            }
            Some(Err(error)) => {
                status = Status::Inconclusive;
                format!("{error:#}")
            }
            Some(Ok(saved)) => {
                let (left, header) = (units::counted(saved.resources() as u64, "resource"), saved.header);
                let mut line = format!("{}, started {}, left {left}", header.scenario, header.started);
                let changed = Vec::from_iter(header.changed_variables()).join(", ");
                if !changed.is_empty() && !force {
                    line += &format!(
                        "\n  It ran with another value of {changed}, and so perhaps in another account or cluster."
                    );
                    line += "\n  Restore the value, or pass --force.";
                    status = if list { status } else { Status::Inconclusive };
                } else if !list {
                    due.push((path.clone(), header));
                }
                line
            }
        };
        is_quiet = false;
        print(&printable(&format!("{}: {line}\n", id_of(&path))))?;
    }
    if is_quiet {
        print("No run that is over has left any resources behind.\n")?;
    }
    if due.is_empty() {
        return Ok(status);
    }
    let mut runner = out.runner()?;
    for (path, header) in due {
        if !runner.interrupts.happened() {
            resume(&mut runner, path, header, &limits)?;
        }
    }
    Ok(status.max(conclude(&mut runner)?))
}

fn resume(runner: &mut Runner, path: PathBuf, header: JournalHeader, limits: &LimitArgs) -> Result<(), Error> {
    let resources = json!({"none": {"type": "pulumi:providers:none"}});
    let scenario = provider_args::parse(&json!({"version": 1, "resources": resources, "limits": {"deadline": "24h"}}))?
        .with_limits(&limits.given);
    let adjust = |plan: &mut Plan| {
        let providers = header.providers.clone();
        let stack = Arc::new(Stack { providers, ..Stack::default() });
        plan.name.clone_from(&header.scenario);
        plan.steps = vec![Step { action: Action::Resume(path.clone()), stack }];
        if header.dir.is_dir() {
            plan.dir.clone_from(&header.dir);
        }
    };
    let run = runner.run_adjusted(&scenario, &Variables::new(), 1, &adjust)?;
    runner.folder.store(&run)?;
    print(&format!("\n{}\n", summary::render(&run, runner.path())))
}
