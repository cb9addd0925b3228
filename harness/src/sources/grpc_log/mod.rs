//! Pulumi's `PULUMI_DEBUG_GRPC` log, in every generation: reading it, and turning it into events.

mod entry;
mod errors;
mod extremes;
mod operation;
mod origin;
mod reader;
mod responses;
mod secrets;
mod transcriber;

use std::path::Path;

pub use entry::{Entry, Phase, Service};
pub use operation::{InferredCommand, Operations, declared_urn};
pub use reader::{Damage, Lines, head, is_stack_export, read};
pub use responses::responses;
pub use secrets::secrets_in;
pub use transcriber::Transcriber;

use model::{
    Error, Limits,
    result::RunResult,
    timeline::{EventKind, RunInfo},
};

use crate::{sources::run::observed_info, store::ResultsFolder};

/// Judges a saved log as a run. `folder` is opened only once the file has proved to be a log.
pub fn diagnose(
    path: &Path,
    limits: Limits,
    folder: impl FnOnce() -> Result<ResultsFolder, Error>,
) -> Result<(RunResult, ResultsFolder), Error> {
    // A value may be marked as a secret only after an error has quoted it. A pipe cannot be read twice.
    let mut secrets = std::collections::HashSet::new();
    if path.is_file() || !path.exists() || path.is_dir() {
        read(path, |entry| secrets.extend(secrets_in(&entry)))?;
    }
    let mut folder = folder()?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let recording = folder.begin(RunInfo { limits, ..observed_info(model::Observation::GrpcLog, &name) })?;
    let recorder = recording.recorder.clone();
    secrets.iter().for_each(|secret| recorder.add_secret(secret));

    let mut transcriber = Transcriber::new(&recorder);
    let damage = read(path, |entry| _ = transcriber.add(&entry));
    match &damage {
        Ok(damage) => transcriber.finish(damage),
        Err(error) => recorder.record_at(0, EventKind::Inconclusive { reason: error.to_string() }),
    }
    let result = recording.end_at(recorder.with_history(|history| history.now));
    folder.store(&result)?;
    damage.map(|_| (result, folder))
}
