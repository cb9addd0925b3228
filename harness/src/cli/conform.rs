//! `conform`.

use std::time::Duration;

use model::{Error, Seed, text::printable, units};
use serde_json::{Map, Value, json};

use super::{
    Status, print,
    provider_args::{self, KnownProvider, ProviderArgs, SafetyArgs},
    run::{Cell, run_all},
    shared::{Out, conclude},
};
use crate::analyses::provider_schema::{
    self,
    sample::{Fill, REVISION},
};

/// Unless `--type` names them.
const MOST_TYPES: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(30);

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
    let mut runner = out.runner()?;
    let Some(known) = provider.read_schema(&mut runner)? else { return conclude(&mut runner) };
    let (mut document, options) = safety.base_scenario(&known, &format!("{}-conform", known.name), TIMEOUT);
    document["limits"]["deadline"] = provider_args::spelt(time).into();
    provider.limits.add_to(&mut document);
    document["variables"] = json!({REVISION: 1});
    document["resources"] = resources(&known, &options, Seed::new(provider.seed)).into();
    let step = if safety.is_preview_only(&provider)? {
        json!({"preview_only": true})
    } else {
        json!({"update": {REVISION: 2}})
    };
    document["steps"] = json!([{"conform": step}]);

    let (chosen, all) = (known.chosen(MOST_TYPES), known.types.len());
    if chosen.len() < all {
        let (count, all) = (chosen.len(), units::counted(all as u64, "type"));
        print(&printable(&format!("Testing {count} of {all}; --type chooses others:\n  {}\n", chosen.join("\n  "))))?;
    }
    let scenario = provider_args::parse(&document)?;
    let file = provider_args::save(runner.path(), "scenario", &yaml::to_string(&known.publishable(&document)))?;
    run_all(
        &mut runner,
        &[Cell { scenario: &scenario, variables: Default::default() }],
        provider.seed,
        1,
        &mut Default::default(),
    )?;
    print(&format!("To repeat this, or to give it better inputs: pulumi-stress run {}\n", file.display()))?;
    conclude(&mut runner)
}

/// Up to three of each type, since the more inputs we make up, the likelier a provider is to refuse one.
fn resources(known: &KnownProvider, options: &Value, seed: Seed) -> Map<String, Value> {
    let mut resources = Map::new();
    for token in known.chosen(MOST_TYPES) {
        let (resource, name) = (&known.package.resources[token], KnownProvider::resource_name(token, &resources));
        let mut seen = Vec::new();
        for (fill, suffix) in [(Fill::Typical, ""), (Fill::Required, "-bare"), (Fill::Full, "-full")] {
            let outline = known.package.sample(resource, fill, seed);
            if !seen.contains(&outline) {
                seen.push(outline);
                let name = format!("{name}{suffix}");
                let mut inputs = known.package.sample(resource, fill, seed.with(&name));
                provider_schema::merge(&mut inputs, &known.inputs);
                resources.insert(name, json!({"type": token, "properties": inputs, "options": options}));
            }
        }
    }
    resources
}
