//! Results that earlier commands left on disk.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use indexmap::IndexSet;
use model::{Error, result::RunResult, shard};
use walkdir::WalkDir;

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
                (true, _) => search(path, &mut folders).map_err(|error| bad(&error))?,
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

fn search(root: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries = WalkDir::new(root).max_depth(SEARCH_DEPTH).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() && entry.path().join(RESULT_FILE).exists() => {
                found.push(entry.into_path());
                entries.skip_current_dir();
            }
            // A link that loops or leads nowhere is passed over.
            Err(error) if error.loop_ancestor().is_none() && error.path().is_some_and(Path::is_dir) => {
                return Err(error.into());
            }
            _ => {}
        }
    }
    Ok(())
}
