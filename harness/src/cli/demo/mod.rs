//! `demo`.

use std::path::Path;

use console::style;
use model::{Error, result::RunResult};
use scenario::Scenario;

use super::{
    Status, print,
    shared::{LimitArgs, Out, conclude},
};
use crate::{
    analyses,
    report::{
        flame, html,
        overview::Overview,
        progress::Preparations,
        summary::{self, Summary},
    },
    sources::run::Runner,
    store::{replace_file, saved::Saved},
};

/// Each scenario's file name, its text, and its title. The last one is profiled.
const SCENARIOS: [(&str, &str, &str); 4] = [
    ("crds.yaml", include_str!("crds.yaml"), "A healthy provider"),
    ("spin.yaml", include_str!("spin.yaml"), "A provider that spins"),
    ("keep-alive.yaml", include_str!("keep-alive.yaml"), "A provider that does not exit"),
    ("slow.yaml", include_str!("slow.yaml"), "A slow provider, with a flame graph"),
];

const INTRODUCTION: &str = "\
This demo acts as Pulumi's engine for a built-in provider, and tells that provider to misbehave.
It takes about ten seconds, uses no network, and creates nothing but a folder of results. It shows:";

const NEXT_STEPS: [&str; 4] = [
    "If a `pulumi up` is stuck now, run this in another terminal:\npulumi-stress inspect",
    "If it is slow:\npulumi-stress watch --profile -- pulumi up",
    "To test a provider that you maintain:\npulumi-stress conform --provider NAME",
    "To write a first scenario for a nightly job:\npulumi-stress init --provider NAME --out stress",
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  pulumi-stress demo")]
pub struct Args {
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    out: Out,
}

pub fn run(args: Args) -> Result<Status, Error> {
    let mut runner = Runner { listener: Box::new(Preparations), ..args.out.runner()? };
    let titles: String = (1..).zip(SCENARIOS).map(|(number, (.., title))| format!("  {number}. {title}\n")).collect();
    print(&format!("{INTRODUCTION}\n{titles}\n"))?;
    for (number, (name, text, title)) in (1..).zip(SCENARIOS) {
        if runner.interrupts.happened() {
            return conclude(&mut runner);
        }
        let scenario = Scenario::parse(name, text, &std::env::temp_dir())?.with_limits(&args.limits.given);
        let heading = style(format!("{number}. {title}")).bold().underlined();
        print(&format!("{heading}\n{}\n\n", scenario.description().unwrap_or_default()))?;
        runner.profile = number == SCENARIOS.len();
        let mut run = runner.run(&scenario, &Default::default(), 1)?;
        runner.folder.store(&run)?;
        // The provider's resources were files in a temporary folder, which is gone.
        run.left_behind.clear();
        let mut summary = Summary::of(&run, runner.path());
        // The tables are shown once.
        summary.tables.retain(|_| number == 1);
        summary.remarks.push(flame_graph(run, runner.path()));
        print(&format!("{summary}\n"))?;
    }
    let status = conclude(&mut runner)?;
    let page = runner.path().join("report.html");
    replace_file(&page, html::render(&Overview::of(&Saved::load(&[runner.path()])?))?.as_bytes())?;
    let report =
        format!("For the timelines, and a flame graph that you can zoom, open this in a browser:\n{}", page.display());
    let steps = Vec::from_iter([report].into_iter().chain(NEXT_STEPS.map(String::from)));
    print(&format!("\n{}\n", summary::next_steps(&steps).join("\n")))?;
    Ok(status)
}

/// No lines if the run has no profile.
fn flame_graph(mut run: RunResult, results: &Path) -> Vec<String> {
    run.location = Some(summary::folder_of(&run, results));
    analyses::flame::of_run(&run, "reference").map(|graph| flame::lines(&graph)).unwrap_or_default()
}
