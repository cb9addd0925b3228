//! A results folder. Nothing in it is ever deleted, and the only file that is replaced is our own `result.json`.

use std::{
    fs,
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use model::{
    Error, Micros,
    result::RunResult,
    text,
    timeline::{EventKind, RunInfo},
};
use recorder::Recorder;

use crate::store::{RESULT_FILE, Results};

pub struct ResultsFolder {
    path: PathBuf,
    pub results: Results,
    last_number: u32,
}

impl ResultsFolder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path.join(RESULT_FILE).exists() {
            let foreign =
                |error| Error::BadInput(format!("{error}\nIt would be overwritten: choose another folder with --out"));
            Results::load(path).map_err(foreign)?;
        }
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))?;
        Ok(Self { path: path.to_owned(), results: Results::new(), last_number: 0 })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes an empty folder for a run, and gives its path from this one.
    pub fn make_run_folder(&mut self, scenario: &str) -> Result<String, Error> {
        let name = text::clipped(scenario, 60).replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let unwritable = || format!("cannot write to {}", self.path.display());
        fs::create_dir_all(self.path.join("runs")).with_context(unwritable)?;
        loop {
            self.last_number += 1;
            let folder = format!("runs/{:03}-{name}", self.last_number);
            match fs::create_dir(self.path.join(&folder)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return Ok(made.map(|()| folder).with_context(unwritable)?),
            }
        }
    }

    /// Starts a run in a folder of its own. It is in `result.json` from now on, so that even a kill cannot hide it.
    pub fn begin(&mut self, info: RunInfo) -> Result<Recorder, Error> {
        let folder = self.make_run_folder(&info.scenario)?;
        let unwritable = || format!("cannot write to {}", self.path.display());
        let recorder = Recorder::start(&self.path.join(&folder), info).with_context(unwritable)?;
        recorder.flush()?;
        let mut begun = recorder.with_history(checks::judge);
        begun.folder = Some(folder);
        self.results.runs.push(begun);
        self.save()?;
        Ok(recorder)
    }

    /// Ends the run that was begun last, and judges it.
    pub fn end(&mut self, recorder: &Recorder) -> Result<RunResult, Error> {
        self.end_at(recorder, recorder.now())
    }

    /// The same, for a run whose times are not ours.
    pub fn end_at(&mut self, recorder: &Recorder, at: Micros) -> Result<RunResult, Error> {
        if let Err(error) = recorder.flush() {
            recorder.record(EventKind::Inconclusive { reason: error.to_string() });
        }
        recorder.record_at(at, EventKind::RunEnded);
        let flushed = recorder.flush();
        let mut result = recorder.with_history(checks::judge);
        result.folder = self.results.runs.pop().and_then(|begun| begun.folder);
        // A value may have turned out to be a secret only after it was printed.
        for text in result.findings.iter_mut().map(|finding| &mut finding.message).chain(&mut result.notes) {
            *text = recorder.mask(text);
        }
        self.results.runs.push(result.clone());
        self.save()?;
        flushed?;
        Ok(result)
    }

    pub fn save(&self) -> Result<(), Error> {
        let json = serde_json::to_string_pretty(&self.results).expect("results are plain data") + "\n";
        Ok(replace_file(&self.path.join(RESULT_FILE), json.as_bytes())?)
    }
}

/// Writes a file whole or not at all.
pub fn replace_file(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let write = || -> anyhow::Result<()> {
        let (readable, folder) = (fs::Permissions::from_mode(0o666), path.parent().unwrap_or(path));
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        file.write_all(contents)?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
