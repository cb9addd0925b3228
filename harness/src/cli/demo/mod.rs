//! `demo`.

use model::Error;
use scenario::Scenario;

use super::{
    Status,
    run::{Cell, run_all},
    shared::{LimitArgs, Out, conclude},
};

const SCENARIOS: [(&str, &str); 3] = [
    ("crds.yaml", include_str!("crds.yaml")),
    ("spin.yaml", include_str!("spin.yaml")),
    ("keep-alive.yaml", include_str!("keep-alive.yaml")),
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
    let scenarios = SCENARIOS.iter().map(|(name, text)| Scenario::parse(name, text, &std::env::temp_dir()));
    let scenarios =
        scenarios.map(|scenario| Ok(scenario?.with_limits(&args.limits.given))).collect::<Result<Vec<_>, Error>>()?;
    let cells: Vec<_> = scenarios.iter().map(|scenario| Cell { scenario, variables: Default::default() }).collect();
    let mut runner = args.out.runner()?;
    run_all(&mut runner, &cells, 1, 1, &mut Default::default())?;
    conclude(&mut runner)
}
