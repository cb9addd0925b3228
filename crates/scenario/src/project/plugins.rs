//! The providers that `Pulumi.yaml` names under `plugins` and `packages`, as a scenario's `providers` spell them.

use std::path::Path;

use model::Error;
use serde_json::{Map, Value, json};
use yaml::Node;

use super::{
    Project,
    document::{escaped, path_text},
};

pub const PLUGIN_FILES: [&str; 2] = ["PulumiPlugin.yaml", "PulumiPlugin.yml"];

/// By package. One that comes from a Git repository or a registry is left to be found in Pulumi's plugin folder.
pub fn declared(project: &Project) -> Result<Map<String, Value>, Error> {
    let (root, mut providers) = (&project.file.root, Map::new());
    for (package, entry) in root.get("packages").and_then(Node::entries).into_iter().flatten() {
        let text = |key| entry.value.get(key).and_then(Node::text);
        let Some(source) = entry.value.text().or(text("source")) else { continue };
        let mut provider = if source.starts_with(['.', '/']) {
            local(&project.dir.join(source), package)?
        } else {
            let (plugin, version) =
                source.split_once('@').map_or((source, text("version")), |(name, version)| (name, Some(version)));
            if plugin.contains('/') {
                continue;
            }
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
        if let [Some(package), Some(path)] = ["name", "path"].map(|key| plugin.get(key).and_then(Node::text)) {
            providers.insert(package.to_owned(), local(&project.dir.join(path), package)?);
        }
    }
    Ok(providers)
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
