//! Results that earlier commands left on disk.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use indexmap::IndexSet;
use model::{Error, result::RunResult, shard};

use crate::store::{RESULT_FILE, Results};

/// How far below a given folder results are looked for: enough for `NIGHT/ARTIFACT/TARGET/SHARD`.
const SEARCH_DEPTH: usize = 4;

/// One results folder.
pub struct Saved {
    pub path: PathBuf,
    pub results: Results,
}

impl Saved {
    /// Each path is a results folder, its `result.json`, or a folder of such folders, as downloaded artifacts are.
    pub fn load(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>, Error> {
        let mut folders = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let bad = |problem: &dyn std::fmt::Display| Error::BadInput(format!("{}: {problem}", path.display()));
            let before = folders.len();
            match (fs::metadata(path).map_err(|error| bad(&error))?.is_dir(), path.parent()) {
                (true, _) => search(path, SEARCH_DEPTH, &mut folders).map_err(|error| bad(&error))?,
                (false, Some(folder)) if path.ends_with(RESULT_FILE) => folders.push(Path::new(".").join(folder)),
                (false, _) => return Err(bad(&format_args!("expected a folder of results, or its {RESULT_FILE}"))),
            }
            if folders.len() == before {
                return Err(bad(&format_args!("there is no {RESULT_FILE} in it, or in its folders")));
            }
        }
        let mut seen = IndexSet::new();
        folders.retain(|folder| seen.insert(folder.canonicalize().unwrap_or(folder.clone())));
        folders.into_iter().map(|path| Ok(Self { results: Results::load(&path)?, path })).collect()
    }

    pub fn is_at(&self, folder: &Path) -> bool {
        self.path.canonicalize().is_ok_and(|own| folder.canonicalize().is_ok_and(|other| own == other))
    }

    /// Where a run's events and evidence are, if they were kept.
    pub fn folder_of(&self, run: &RunResult) -> Option<PathBuf> {
        within(&self.path, run.folder.as_ref()?)
    }
}

pub fn all_runs(saved: &[Saved]) -> impl Iterator<Item = &RunResult> {
    saved.iter().flat_map(|one| &one.results.runs)
}

/// The shards that are missing or incomplete.
pub fn gaps(saved: &[Saved]) -> Vec<String> {
    shard::gaps(saved.iter().filter_map(|one| Some((one.results.shard.as_ref()?, one.results.runs.len()))))
}

/// `name` in `folder`, if it exists and stays inside: results may come from others, and a report is published.
pub fn within(folder: &Path, name: &str) -> Option<PathBuf> {
    let path = folder.join(name);
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    (is_plain && path.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?)).then_some(path)
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if folder.join(RESULT_FILE).exists() {
        found.push(folder.to_owned());
    } else if depth > 0 {
        let mut entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().filter(|path| path.is_dir()).try_for_each(|path| search(path, depth - 1, found))?;
    }
    Ok(())
}
