//! `conform`.

use std::time::Duration;

use model::{Error, units};
use serde_json::json;

use super::{
    Status, print,
    provider_args::{self, ProviderArgs, SafetyArgs},
    shared::{Out, conclude},
};
use crate::{
    analyses::{learn, provider_schema::sample::REVISION},
    report::{progress, summary::Summary},
};

/// Unless `--type` names them.
const MOST_TYPES: usize = 10;
/// Providers poll until a resource has settled, and for some that takes minutes even on a local stand-in.
const TIMEOUT: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pulumi-stress conform --provider reference
  pulumi-stress conform --provider acme --type Bucket -- node provider.js")]
pub struct Args {
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    safety: SafetyArgs,
    /// The longest that the whole test may take
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = provider_args::positive_time)]
    time: Duration,
    #[command(flatten)]
    out: Out,
}

pub fn run(Args { provider, safety, time, out }: Args) -> Result<Status, Error> {
    let (examples, mut runner) = (safety.examples()?, out.runner()?);
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let (mut document, options) = safety.base_scenario(&known, &format!("{}-conform", known.name), TIMEOUT);
    document["limits"]["deadline"] = provider_args::spelt(time).into();
    provider.limits.add_to(&mut document);
    let preview_only = safety.is_preview_only(&provider);
    let (chosen, all) = (known.chosen(MOST_TYPES), known.types.len());
    if chosen.len() < all {
        let (count, all) = (chosen.len(), units::counted(all as u64, "type"));
        progress::say(&format!("Testing {count} of {all}; --type chooses others:\n  {}", chosen.join("\n  ")));
    }

    let request = known.learning(&provider, chosen, examples, &options, time / 3);
    let (samples, trials) = learn::learn(&mut runner, request, &document, preview_only)?;
    document["variables"] = json!({REVISION: 1});
    document["resources"] = samples.resources(&known.inputs, &options).into();
    let step = if preview_only { json!({"preview_only": true}) } else { json!({"update": {REVISION: 2}}) };
    document["steps"] = json!([{"conform": step}]);
    let scenario = provider_args::parse(&document)?;
    let file = provider_args::save(runner.path(), "scenario", &yaml::to_string(&known.publishable(&document)))?;
    if !runner.interrupts.happened() {
        let run = runner.run(&scenario, &Default::default(), provider.seed)?;
        runner.folder.store(&run)?;
        let mut summary = Summary::of(&run, runner.path());
        summary.remarks.push(provider_args::preview_only_note(preview_only));
        summary
            .next_steps
            .push(format!("To repeat this, or to edit its inputs:\npulumi-stress run {}", file.display()));
        print(&format!("{summary}\n"))?;
    }
    provider_args::keep_if_new(&mut runner, &trials)?;
    conclude(&mut runner)
}
