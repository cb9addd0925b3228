//! `diagnose`.

use std::path::PathBuf;

use model::{Error, Limits};
use scenario::parse_bytes;

use super::{Status, inputs, print, shared::Out};
use crate::{
    report::summary,
    sources::{event_log, grpc_log},
    store::RESULT_FILE,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  PULUMI_DEBUG_GRPC=grpc.log pulumi up\n  pulumi-stress diagnose grpc.log")]
pub struct Args {
    /// A PULUMI_DEBUG_GRPC log, as JSON lines or an array, or the file of `pulumi --event-log`; either may be gzipped
    log: PathBuf,
    /// Report a message larger than this [default: 400MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    message_bytes: Option<u64>,
    /// Report a property bag deeper than this
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    #[command(flatten)]
    out: Out,
}

pub fn run(args: Args) -> Result<Status, Error> {
    let default = Limits::default();
    let limits =
        Limits { message_bytes: args.message_bytes.unwrap_or(default.message_bytes), depth: args.depth, ..default };
    let (result, folder) = if inputs::recognise(&args.log) == [inputs::Input::EventLog] {
        event_log::diagnose(&args.log, args.out.folder()?)?
    } else {
        grpc_log::diagnose(&args.log, limits, || args.out.folder())?
    };
    let results = folder.path().join(RESULT_FILE);
    print(&format!("{}\nResults: {}\n", summary::render(&result, folder.path()), results.display()))?;
    Ok(result.verdict.into())
}
