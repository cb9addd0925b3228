//! Finds the scenario files among everything else that lies in a folder.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use model::Error;
use walkdir::{DirEntry, WalkDir};
use yaml::{Dialect, Source};

use super::file::File;

/// A folder that holds one of these is a chart, a virtualenv, saved results or a build's output.
const FOREIGN_MARKS: [&str; 4] = ["Chart.yaml", "pyvenv.cfg", "result.json", "CACHEDIR.TAG"];
/// Top-level keys of manifests, Pulumi projects and CI workflows.
const FOREIGN_KEYS: [&str; 4] = ["apiVersion", "kind", "runtime", "jobs"];

/// Files as they are given, and the scenarios below each folder in sorted order. None comes twice. A Pulumi project
/// that has no scenario gives its `Pulumi.yaml`.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut found = Vec::new();
    for path in paths {
        let before = found.len();
        if path.metadata().map_err(|cause| unreadable(path, &cause))?.is_dir() {
            search(path, &mut found)?;
            // A project may hold any YAML, and templates that are none.
            if let Some(project) =
                super::project_file(path).filter(|_| !found[before..].iter().any(|one| has_version(one)))
            {
                found.truncate(before);
                found.push(project);
            }
        } else {
            found.push(path.clone());
        }
        if found.len() == before {
            return Err(Error::BadInput(format!("there is no scenario file in {}", path.display())));
        }
    }
    let mut seen = HashSet::new();
    found.retain(|path| seen.insert(identity(path)));
    Ok(found)
}

/// Whether a file that looks like a scenario says that it is one.
fn has_version(path: &Path) -> bool {
    let says = |source: &Source| {
        source.text.replace([' ', '"'], "").split(['\n', ',', '{', '}', '#']).any(|part| part == "version:1")
    };
    path.file_stem().is_some_and(|stem| stem == "scenario") || Source::read("", path).is_ok_and(|source| says(&source))
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn unreadable(path: &Path, cause: &std::io::Error) -> Error {
    Error::BadInput(format!("cannot read {}: {cause}", path.display()))
}

fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<(), Error> {
    let mut visited = HashSet::from([identity(folder)]);
    let is_wanted = |entry: &DirEntry| {
        let is_foreign = || FOREIGN_MARKS.iter().any(|mark| entry.path().join(mark).exists());
        !is_ignored(entry.path())
            && (!entry.file_type().is_dir() || !is_foreign() && visited.insert(identity(entry.path())))
    };
    for entry in
        WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
    {
        match entry.map(DirEntry::into_path) {
            Ok(path) if path.is_file() && is_data_file(&path) && is_scenario(&path) => found.push(path),
            Ok(_) => {}
            // A link that loops or leads nowhere is passed over.
            Err(error) => {
                let path = error.path().unwrap_or(folder);
                if let Some(cause) = error.io_error().filter(|_| path == folder || path.is_dir() && !is_ignored(path)) {
                    return Err(unreadable(path, cause));
                }
            }
        }
    }
    Ok(())
}

fn is_ignored(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || name.starts_with("Pulumi.") || name == "node_modules"
}

pub fn is_data_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// Judges by the top-level keys. A YAML file that cannot be made out counts, so that its mistake is reported.
fn is_scenario(path: &Path) -> bool {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let Ok(source) = Source::read("", path) else { return !is_json };
    // Manifests can be large, and this spares parsing them.
    if source.text.lines().any(|line| line.starts_with("apiVersion:")) {
        return false;
    }
    let Ok(documents) = yaml::documents(&source.text, Dialect::Scenario, &mut Vec::new()) else {
        return !is_json || ["\"version\": 1", "\"version\":1"].iter().any(|start| source.text.contains(start));
    };
    let Some((root, entries)) = documents.first().and_then(|root| Some((root, root.entries()?))) else { return false };
    let ours: Vec<_> = entries.keys().filter_map(|key| yaml::closest(key, File::KEYS.iter().copied())).collect();
    let has_version = root.get("version").and_then(yaml::Node::text).is_some_and(|text| text.parse::<u8>().is_ok());
    let has_work = ["resources", "program", "providers", "steps"].iter().any(|key| ours.contains(key));
    let is_mostly_ours = ours.len() * 2 > entries.len();
    // A chart's values often have `resources` alone, with these keys.
    let is_values = root.get("resources").is_some_and(|node| node.get("limits").or(node.get("requests")).is_some());
    let is_foreign = is_values || FOREIGN_KEYS.iter().any(|key| entries.contains_key(*key));
    has_version && has_work || !is_foreign && is_mostly_ours && (has_version || has_work)
}
