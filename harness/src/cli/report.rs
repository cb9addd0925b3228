//! `report`.

use std::path::PathBuf;

use model::Error;

use super::{Status, print};
use crate::{
    report::{html, junit, markdown, overview::Overview, trace},
    store::saved::Saved,
};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  pulumi-stress report shards/ --format html > report.html

Exits with 0 whatever the runs found, and with 3 if a shard is missing.")]
pub struct Args {
    /// Results folders, or folders of them, such as shards or several nights
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The kind of report
    #[arg(long, value_enum, default_value_t = Format::Markdown)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One page that needs no network, with the matrix and each run's timeline
    Html,
    /// For a job summary
    #[value(alias = "md")]
    Markdown,
    /// A test case for each run
    Junit,
    /// Chrome trace JSON, for ui.perfetto.dev: processes, resources and calls over time
    Trace,
}

pub fn run(args: Args) -> Result<Status, Error> {
    let saved = Saved::load(&args.folders)?;
    let overview = Overview::of(&saved);
    print(&match args.format {
        Format::Html => html::render(&overview)?,
        Format::Markdown => markdown::render(&overview),
        Format::Junit => junit::render(&overview)?,
        Format::Trace => trace::render(&overview)?,
    })?;
    if overview.gaps.is_empty() { Ok(Status::Pass) } else { Err(Error::Inconclusive(overview.gaps.join("; "))) }
}
