//! Turns a gRPC log or a stack export into a scenario, and compares a provider's responses with the recorded ones.

mod anonymize;
mod document;
mod exchange;
mod existing;
mod recording;
mod redact;
mod replay;
mod stack_export;
mod state_file;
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
use scenario::{SavedStack, Scenario};

use self::{document::Document, recording::Recording, redact::Redactor, state_file::STATE_FILE, versions::Versions};
use crate::sources::grpc_log;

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
    /// Where the scenario falls short of what it was made from.
    pub notes: Vec<String>,
    /// There are recorded responses to compare with.
    pub can_be_replayed: bool,
    /// Its steps would change the resources of its state.
    pub changes_state: bool,
}

/// `folder` is asked for only once there is something to put in it.
pub fn import(
    file: &Path,
    options: Options,
    folder: impl FnOnce() -> Result<PathBuf, Error>,
) -> Result<Imported, Error> {
    let bad = |problem: &str| Error::BadInput(format!("{} {problem}", file.display()));
    if file.exists() && !file.is_file() {
        return Err(bad("is not a regular file, and `import` has to read it twice"));
    }
    if grpc_log::is_stack_export(file) {
        if options.apply {
            return Err(bad("is a stack export, which has no recorded steps for --apply"));
        }
        let saved = SavedStack::read(file).map_err(|cause| bad(&format!("cannot be read: {cause}")))?;
        let document = stack_export::document(&saved, options);
        if document.resources == 0 {
            return Err(bad("has no resource to import"));
        }
        return write(document, folder()?, None);
    }

    let (recording, damage) = Recording::read(file)?;
    let mut redactor = Redactor::for_log(&recording, options);
    let versions = Versions::of(&recording, options);
    if versions.resources.is_empty() && recording.invokes.is_empty() {
        return Err(bad("has no resource or function to import"));
    }
    let mut document = Document::new(&recording, &versions, &mut redactor, options);
    document.notes.splice(..0, damage.notes());
    write(document, folder()?, Some((file, redactor)))
}

/// `log` is where the recorded responses come from.
fn write(document: Document, folder: PathBuf, log: Option<(&Path, Redactor)>) -> Result<Imported, Error> {
    let [scenario, recorded, state] = [SCENARIO_FILE, RECORDED_FILE, STATE_FILE].map(|name| folder.join(name));
    let texts = [Some((&scenario, &document.text)), document.state.as_ref().map(|text| (&state, text))];
    let is_repeated =
        |(path, text): (&PathBuf, &String)| fs::read(path).is_ok_and(|earlier| earlier == text.as_bytes());
    let changed = texts.into_iter().flatten().filter(|file| !is_repeated(*file)).map(|(path, _)| path);
    let is_recorded_anew = log.is_some() && !is_repeated((&scenario, &document.text));
    if let Some(path) = changed.chain(is_recorded_anew.then_some(&recorded)).find(|path| path.exists()) {
        let path = path.display();
        return Err(Error::BadInput(format!(
            "{path} would be overwritten: remove it, or choose another folder with --out"
        )));
    }
    let unwritable = |path: &Path| format!("cannot write {}", path.display());
    texts.into_iter().flatten().try_for_each(|(path, text)| fs::write(path, text).with_context(|| unwritable(path)))?;
    let can_be_replayed = log.is_some();
    if let Some((log, mut redactor)) = log {
        let mut file = BufWriter::new(fs::File::create(&recorded).with_context(|| unwritable(&recorded))?);
        let mut written = Ok(());
        grpc_log::read(log, |entry| {
            if let Some(line) = exchange::recorded(&entry, &document.names, &mut redactor).filter(|_| written.is_ok()) {
                written = writeln!(file, "{line}");
            }
        })?;
        written.and_then(|()| file.flush()).with_context(|| unwritable(&recorded))?;
    }

    let checked = Scenario::load(&scenario).and_then(|scenario| scenario.check(&Default::default()));
    checked.map_err(|error| Error::Inconclusive(format!("the scenario is written, but needs fixing:\n{error}")))?;
    let Document { resources, steps, notes, state, .. } = document;
    let changes_state = state.is_some() && steps.iter().any(|step| matches!(*step, "up" | "destroy"));
    Ok(Imported { scenario, resources, steps, notes, can_be_replayed, changes_state })
}
