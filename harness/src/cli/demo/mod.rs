//! `demo`.

use model::Error;
use scenario::Scenario;

use super::{
    Status,
    run::{Cell, run_all},
    shared::{Out, conclude},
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
    out: Out,
}

pub fn run(args: Args) -> Result<Status, Error> {
    let scenarios = SCENARIOS.iter().map(|(name, text)| Scenario::parse(name, text, &std::env::temp_dir()));
    let scenarios = scenarios.collect::<Result<Vec<_>, _>>()?;
    let cells: Vec<_> = scenarios.iter().map(|scenario| Cell { scenario, variables: Default::default() }).collect();
    let mut runner = args.out.runner()?;
    run_all(&mut runner, &cells, 1, 1, &mut Default::default())?;
    conclude(&runner)
}
