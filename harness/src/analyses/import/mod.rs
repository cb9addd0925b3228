//! Turns a gRPC log into a scenario, and compares a provider's responses with the recorded ones.

mod anonymize;
mod document;
mod exchange;
mod recording;
mod redact;
mod replay;
mod syntax;
mod unfinished;
mod versions;

use std::{
    fs,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
pub use replay::replay;

use model::Error;
use scenario::Scenario;

use self::{document::Document, recording::Recording, redact::Redactor, versions::Versions};
use crate::{sources::grpc_log, store::ResultsFolder};

const SCENARIO_FILE: &str = "scenario.yaml";
/// The providers' responses, redacted as the scenario is. It lies beside that.
const RECORDED_FILE: &str = "recorded.jsonl";

#[derive(Clone, Copy)]
pub struct Options {
    pub anonymize: bool,
    pub keep_config: bool,
    /// The scenario takes the recorded steps, and not only previews.
    pub apply: bool,
}

pub struct Imported {
    pub scenario: PathBuf,
    pub resources: usize,
    pub steps: Vec<&'static str>,
    /// Where the scenario falls short of the log.
    pub notes: Vec<String>,
}

/// `folder` is opened only once there is something to put in it.
pub fn import(
    log: &Path,
    options: Options,
    folder: impl FnOnce() -> Result<ResultsFolder, Error>,
) -> Result<Imported, Error> {
    if log.exists() && !log.is_file() {
        return Err(Error::BadInput(format!("{} is no regular file, and a log is read twice", log.display())));
    }
    let (recording, damage) = Recording::read(log)?;
    let mut redactor = Redactor::new(&recording, options);
    let versions = Versions::of(&recording);
    if versions.resources.is_empty() && recording.invokes.is_empty() {
        return Err(Error::BadInput(format!("{} has no resource or function to import", log.display())));
    }
    let document = Document::new(&recording, &versions, &mut redactor, options);

    let mut folder = folder()?;
    let (scenario, recorded) = (folder.path().join(SCENARIO_FILE), folder.path().join(RECORDED_FILE));
    let is_repeated = fs::read(&scenario).is_ok_and(|earlier| earlier == document.text.as_bytes());
    if let Some(path) = [&scenario, &recorded].into_iter().find(|path| path.exists() && !is_repeated) {
        let path = path.display();
        return Err(Error::BadInput(format!(
            "{path} would be overwritten: remove it, or choose another folder with --out"
        )));
    }
    let unwritable = |path: &Path| format!("cannot write {}", path.display());
    fs::write(&scenario, &document.text).with_context(|| unwritable(&scenario))?;
    let mut file = BufWriter::new(fs::File::create(&recorded).with_context(|| unwritable(&recorded))?);
    let mut written = Ok(());
    grpc_log::read(log, |entry| {
        if let Some(line) = exchange::recorded(&entry, &document.names, &mut redactor).filter(|_| written.is_ok()) {
            written = writeln!(file, "{line}");
        }
    })?;
    written.and_then(|()| file.flush()).with_context(|| unwritable(&recorded))?;
    folder.save()?;

    let checked = Scenario::load(&scenario).and_then(|scenario| scenario.check(&Default::default()));
    checked.map_err(|error| Error::Inconclusive(format!("the scenario is written, but needs fixing:\n{error}")))?;
    let notes = damage.notes().chain(document.notes).collect();
    Ok(Imported { scenario, resources: versions.resources.len(), steps: document.steps, notes })
}
