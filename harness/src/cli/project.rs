//! The flags with which `run` takes a Pulumi project, and the scenario that it saves for one.

use std::path::{Path, PathBuf};

use model::Error;
use scenario::{ProjectOptions, Scenario};

/// What a saved scenario has in place of a secret from the command line.
const LEFT_OUT: &str = "put-the-secret-here";

#[derive(clap::Args)]
#[group(id = "project")]
#[command(next_help_heading = "For a Pulumi project")]
pub struct Args {
    /// The stack whose Pulumi.NAME.yaml is read [default: dev, or else the first that has a file]
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// Set a configuration value; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_config)]
    config: Vec<(String, String)>,
    /// Start from this `pulumi stack export`
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Have the stand-in provider, echo, repeat the responses in this PULUMI_DEBUG_GRPC log
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Ask each installed provider for its schema, so that echo can generate outputs of the right types
    #[arg(long)]
    schemas: bool,
    /// Use the real provider for this package, for `dynamic` resources, or for `all`; repeatable. Real providers make real changes
    #[arg(long, value_name = "PACKAGE")]
    real: Vec<String>,
}

fn parse_config(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Args {
    /// It is an error to give one of these flags if none of `paths` is a project.
    pub fn options(self, paths: &[PathBuf]) -> Result<ProjectOptions, Error> {
        let Self { stack, config, state, log, schemas, real } = self;
        let options = ProjectOptions { stack, state, config, real, log, asks_for_schemas: schemas };
        if options != ProjectOptions::default() && paths.iter().all(|path| scenario::project_file(path).is_none()) {
            return Err(Error::BadInput(
                "--stack, --config, --state, --log, --schemas and --real are for a Pulumi project, and only scenarios \
                 were given. A scenario has `program.stack`, `config`, `state` and `providers` for them. To run the \
                 project in a folder that also has a scenario, name its Pulumi.yaml"
                    .into(),
            ));
        }
        if let Some(log) = &options.log {
            crate::sources::grpc_log::read(log, |_| {})?;
        }
        Ok(options)
    }
}

/// The scenario for the project in `file`. This runs the project's `compiler`, if it has one.
pub fn load(file: &Path, options: &ProjectOptions) -> Result<Scenario, Error> {
    Scenario::of_project(
        file,
        options,
        Some(|command, dir, variables| Ok(host::program::compile(command, dir, variables)?)),
    )
}

/// Saves a project's scenario in a results folder, without the secrets that `--config` gave, and over no other file.
pub fn save(scenario: &Scenario, folder: &Path) -> Result<PathBuf, Error> {
    let mut document = scenario.document();
    secrets::redact::contents(&mut document, &mut |secret| *secret = LEFT_OUT.into());
    super::provider_args::save(folder, "scenario", &yaml::to_string(&document))
}
