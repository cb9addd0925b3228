//! A results folder. No run in it is ever deleted, and the only file that is replaced is our own `result.json`.

use std::{
    fs::{self, File, TryLockError},
    io::{BufWriter, ErrorKind, Write},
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
use secrets::Secrets;

use super::{Conclusion, RESULT_FILE, Results, results::RECENT_FILE};

/// With more runs than this, `result.json` is written only when they have grown by a quarter, and at the end. Writing
/// it for each would take quadratic time.
const FEW_RUNS: usize = 20;

pub struct ResultsFolder {
    path: PathBuf,
    results: Results,
    last_number: u32,
    /// The folder itself, locked against other commands.
    lock: File,
    /// How many runs `result.json` has.
    saved_runs: usize,
    /// Open while it has runs that `result.json` lacks.
    recent: Option<File>,
    /// Of the run that was begun last, until its result is stored.
    recorder: Option<Recorder>,
    /// If there are any, all runs share them. Otherwise each run has its own.
    pub secrets: Option<Secrets>,
}

/// A run that has begun.
pub struct Recording {
    pub recorder: Recorder,
    folder: String,
    location: PathBuf,
}

impl ResultsFolder {
    pub fn open(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))?;
        let lock = File::open(path).with_context(|| format!("cannot open the folder {}", path.display()))?;
        // Some network file systems have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let problem = "another pulumi-stress is writing its results there: choose another folder with --out";
            return Err(Error::BadInput(format!("{}: {problem}", path.display())));
        }
        let mut folder = Self {
            path: path.to_owned(),
            results: Results::new(),
            last_number: 0,
            lock,
            saved_runs: 0,
            recent: None,
            recorder: None,
            secrets: None,
        };
        if path.join(RESULT_FILE).exists() {
            let foreign =
                |error| Error::BadInput(format!("{error}\nIt would be overwritten: choose another folder with --out"));
            let earlier = Results::load(path).map_err(foreign)?;
            // The last runs of a command that was killed must not pass for ours.
            if path.join(RECENT_FILE).exists() {
                folder.replace(earlier)?;
                folder.results = Results::new();
            }
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn results(&self) -> &Results {
        &self.results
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

    /// Starts a run in a folder of its own. Until its result is stored or discarded, it is listed as unfinished, so
    /// that even a kill cannot hide it.
    pub fn begin(&mut self, info: RunInfo) -> Result<Recording, Error> {
        let folder = self.make_run_folder(&info.scenario)?;
        let unwritable = || format!("cannot write to {}", self.path.display());
        let recorder =
            Recorder::start_knowing(&self.path.join(&folder), info, self.secrets.clone().unwrap_or_default())
                .with_context(unwritable)?;
        recorder.flush()?;
        self.recorder = Some(recorder.clone());
        let recording = Recording { recorder, location: self.path.join(&folder), folder };
        let begun = recording.judge();
        self.results.runs.push(begun.clone());
        // So a `result.json` that is out of date always has an unfinished run, and cannot be taken for a pass.
        let is_due = self.results.runs.len() <= FEW_RUNS || self.results.runs.len() * 4 >= self.saved_runs * 5;
        if is_due { self.save() } else { self.append(&begun) }.map(|()| recording)
    }

    /// Stores the result of a run that was begun here, in place of the one that it had. Fails afterwards if its events
    /// could not be written, since those of the next run could not be either.
    pub fn store(&mut self, run: &RunResult) -> Result<(), Error> {
        match self.results.runs.iter_mut().rfind(|earlier| earlier.folder == run.folder) {
            Some(earlier) => earlier.clone_from(run),
            None => self.results.runs.push(run.clone()),
        }
        if self.results.runs.len() < FEW_RUNS { self.save() } else { self.append(run) }?;
        Ok(self.recorder.take().map_or(Ok(()), |recorder| recorder.flush())?)
    }

    /// Takes a run off the list. Its events and evidence stay.
    pub fn discard(&mut self, run: &RunResult) -> Result<(), Error> {
        self.results.runs.retain(|listed| listed.folder != run.folder);
        self.save()
    }

    /// Stores these results in place of all others.
    pub fn replace(&mut self, results: Results) -> Result<(), Error> {
        self.results = results;
        self.save()
    }

    pub fn conclude(&mut self, conclusion: Conclusion) -> Result<(), Error> {
        self.results.add(conclusion);
        self.save()
    }

    pub fn save(&mut self) -> Result<(), Error> {
        replace_with(&self.path.join(RESULT_FILE), |file| {
            serde_json::to_writer_pretty(&mut *file, &self.results)?;
            file.write_all(b"\n")
        })?;
        (self.saved_runs, self.recent) = (self.results.runs.len(), None);
        let recent = self.path.join(RECENT_FILE);
        match fs::remove_file(&recent) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.with_context(|| format!("cannot remove {}", recent.display()))?),
        }
    }

    fn append(&mut self, run: &RunResult) -> Result<(), Error> {
        let path = self.path.join(RECENT_FILE);
        let unwritable = || format!("cannot write {}", path.display());
        let file = match &mut self.recent {
            Some(file) => file,
            none => none.insert(File::create(&path).with_context(unwritable)?),
        };
        let line = serde_json::to_string(run).expect("results are plain data") + "\n";
        Ok(file.write_all(line.as_bytes()).with_context(unwritable)?)
    }
}

impl Drop for ResultsFolder {
    fn drop(&mut self) {
        // If this fails, the recent runs stay in their own file, where they are found.
        if self.recent.is_some() {
            _ = self.save();
        }
        // A child that another thread is just starting shares the descriptor, and would hold the lock.
        _ = self.lock.unlock();
    }
}

impl Recording {
    /// Relative to the results folder.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// Ends the run, and judges it.
    pub fn end(self) -> RunResult {
        let now = self.recorder.now();
        self.end_at(now)
    }

    /// The same, for a run whose times are not ours.
    pub fn end_at(self, at: Micros) -> RunResult {
        self.recorder.record_at(at, EventKind::RunEnded);
        if let Err(error) = self.recorder.flush() {
            self.recorder.record_at(at, EventKind::Inconclusive { reason: error.to_string() });
        }
        self.judge()
    }

    fn judge(&self) -> RunResult {
        let mut result = self.recorder.with_history(checks::judge);
        // A value may have turned out to be a secret only after it was recorded.
        let masker = self.recorder.secrets().masker();
        // There may be millions of these, too many to make a tree of.
        let mut left_behind = std::mem::take(&mut result.left_behind);
        for text in left_behind.iter_mut().flat_map(|left| left.id.iter_mut().chain([&mut left.urn])) {
            masker.mask_in_place(text);
        }
        let mut result = masker.mask_fields(&result).unwrap_or(result);
        result.left_behind = left_behind;
        (result.folder, result.location) = (Some(self.folder.clone()), Some(self.location.clone()));
        result
    }
}

/// Writes a file whole or not at all.
pub fn replace_file(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    replace_with(path, |file| file.write_all(contents))
}

fn replace_with(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> std::io::Result<()>) -> anyhow::Result<()> {
    let write = || -> anyhow::Result<()> {
        let (readable, folder) = (fs::Permissions::from_mode(0o666), path.parent().unwrap_or(path));
        let file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        let mut buffered = BufWriter::with_capacity(256 << 10, file.as_file());
        fill(&mut buffered)?;
        buffered.into_inner().map_err(|error| error.into_error())?;
        Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use model::Verdict;

    use super::*;
    use crate::sources::run::run_info;

    #[test]
    fn many_runs_are_all_on_disk_at_every_moment_although_the_whole_file_is_seldom_written() {
        let scratch = tempfile::tempdir().unwrap();
        let mut folder = ResultsFolder::open(scratch.path()).unwrap();
        let mut sizes = std::collections::BTreeSet::new();
        for seed in 1..=50 {
            let run = folder.begin(RunInfo { seed, ..run_info("many") }).unwrap().end();
            folder.store(&run).unwrap();
            let loaded = Results::load(scratch.path()).unwrap();
            assert!(loaded.passed() && loaded.runs.iter().map(|run| run.seed).eq(1..=seed));
            sizes.insert(folder.saved_runs);
        }
        assert_eq!(Vec::from_iter(sizes.split_off(&FEW_RUNS)), [20, 25, 32, 40, 50]);
        let stored =
            || serde_json::from_slice::<Results>(&fs::read(scratch.path().join(RESULT_FILE)).unwrap()).unwrap();
        assert_eq!(stored().runs[49].verdict, Verdict::Inconclusive);
        drop(folder);
        assert!(stored().passed() && !scratch.path().join(RECENT_FILE).exists());
    }
}
