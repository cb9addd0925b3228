//! The providers that `Pulumi.yaml` names under `plugins` and `packages`, as a scenario's `providers` spell them.

use std::{
    fs::DirEntry,
    path::{Path, PathBuf},
};

use model::Error;
use serde_json::{Map, Value, json};
use yaml::Node;

use super::{
    Project,
    document::{escaped, path_text},
};

pub const PLUGIN_FILES: [&str; 2] = ["PulumiPlugin.yaml", "PulumiPlugin.yml"];

/// Those that are `wanted`, by package. One that comes from a registry is left to be found in Pulumi's plugin folder.
pub fn declared(project: &Project, wanted: impl Fn(&str) -> bool) -> Result<Map<String, Value>, Error> {
    let (root, mut providers) = (&project.file.root, Map::new());
    for (package, entry) in root.get("packages").and_then(Node::entries).into_iter().flatten() {
        let text = |key| entry.value.get(key).and_then(Node::text);
        let Some(source) = entry.value.text().or(text("source")).filter(|_| wanted(package)) else { continue };
        // An `@` before the last slash ends a user's name.
        let versioned = source.rsplit_once('@').filter(|(_, version)| !version.contains('/'));
        let (plugin, version) = versioned.map_or((source, text("version")), |(name, version)| (name, Some(version)));
        let mut provider = if source.starts_with(['.', '/']) {
            local(&project.dir.join(source), package)?
        } else if let Some(repository) = git_repository(plugin) {
            let folder = installed_from_git(repository, version).ok_or_else(|| {
                let folder = project.dir.display();
                Error::Inconclusive(format!(
                    "the package {package} comes from {repository}, and is not installed: run `pulumi install` in {folder}"
                ))
            })?;
            local(&folder, package)?
        } else if plugin.contains('/') {
            continue;
        } else {
            let mut provider = json!({"version": version, "download_url": text("pluginDownloadURL").map(escaped)});
            provider["plugin"] = json!(entry.value.get("parameters").map(|_| plugin));
            provider.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
            provider
        };
        if let Some(parameters) = entry.value.get("parameters").and_then(Node::items) {
            provider["parameters"] = parameters.iter().filter_map(Node::text).map(escaped).collect();
        }
        providers.insert(package.clone(), provider);
    }
    for plugin in root.get("plugins").and_then(|all| all.get("providers")?.items()).unwrap_or_default() {
        if let [Some(package), Some(path)] = ["name", "path"].map(|key| plugin.get(key).and_then(Node::text))
            && wanted(package)
        {
            providers.insert(package.to_owned(), local(&project.dir.join(path), package)?);
        }
    }
    Ok(providers)
}

/// `HOST/PATH` without scheme and credentials, if `source` is a URL.
fn git_repository(source: &str) -> Option<&str> {
    let place = source.split_once("://").map_or(source, |(_, rest)| rest);
    let place = place.split_once('@').map_or(place, |(_, rest)| rest);
    place.split_once('/')?.0.contains('.').then_some(place.trim_end_matches('/'))
}

/// Where `pulumi install` has put the plugin: in a copy of the whole repository, which is named for the URL and for
/// the tag or commit. Without a version, it is the copy that was installed last.
fn installed_from_git(repository: &str, version: Option<&str>) -> Option<PathBuf> {
    let plain = |name: &str| name.replace(".git", "").replace('/', "_");
    let prefix = format!("resource-{}-v", plain(repository));
    let is_wanted = |entry: &DirEntry| {
        let name = plain(&entry.file_name().to_string_lossy());
        let Some(found) = name.strip_prefix(&prefix).filter(|_| entry.path().is_dir()) else { return false };
        version.is_none_or(|wanted| found == wanted.trim_start_matches('v') || found == format!("0.0.0-x{wanted}"))
    };
    let copies = cache::plugin_folder().read_dir().ok()?.flatten().filter(is_wanted);
    let copy = copies.max_by_key(|entry| entry.metadata().and_then(|folder| folder.modified()).ok())?.path();
    // The URL does not show where the repository's name ends and the path inside it starts.
    let inside = repository.match_indices('/').map(|(at, _)| copy.join(&repository[at + 1..]));
    inside.chain([copy.clone()]).find(|folder| PLUGIN_FILES.iter().any(|name| folder.join(name).exists()))
}

/// `path` is an executable, or a folder that holds one or holds source code.
fn local(path: &Path, package: &str) -> Result<Value, Error> {
    let executable = if path.is_dir() { path.join(format!("pulumi-resource-{package}")) } else { path.to_owned() };
    if !executable.exists() && PLUGIN_FILES.iter().any(|name| path.join(name).exists()) {
        return Ok(json!({"dir": path_text(path)?}));
    }
    // The executable may be a link, and go by the name that it is started under.
    let name = escaped(&executable.file_name().unwrap_or_default().to_string_lossy());
    path_text(&executable)?;
    Ok(json!({"command": [format!("{}/{name}", path_text(executable.parent().unwrap_or(path))?)]}))
}
