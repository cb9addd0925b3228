//! The cache of downloads and environments, which several runs may share.

pub mod download;
pub mod http;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::Context;

const MARKER: &str = ".complete";

/// `PULUMI_STRESS_CACHE`, or else `pulumi-stress` in the user's cache folder.
pub fn root() -> anyhow::Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let root = variable("PULUMI_STRESS_CACHE").or_else(|| Some(users()?.join("pulumi-stress")));
    Ok(std::path::absolute(root.context("there is no home folder for the cache: set PULUMI_STRESS_CACHE")?)?)
}

/// Where the Pulumi CLI installs plugins. We only read it.
pub fn plugin_folder() -> PathBuf {
    let home = env::var_os("PULUMI_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let plugins = home.or_else(|| Some(env::home_dir()?.join(".pulumi"))).unwrap_or_default().join("plugins");
    std::path::absolute(&plugins).unwrap_or(plugins)
}

/// The folder `kind/key` of the cache, if it is complete.
pub fn complete(kind: &str, key: &str) -> Option<PathBuf> {
    Some(root().ok()?.join(kind).join(key)).filter(|folder| folder.join(MARKER).exists())
}

/// The folder `kind/key` of the cache. If it is not complete, `fill` gets it empty, while other runs wait.
///
/// It is filled in place, because a virtualenv cannot be moved; a marker written last says that it is complete.
pub fn folder(kind: &str, key: &str, fill: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<PathBuf> {
    let parent = root()?.join(kind);
    let (folder, marker) = (parent.join(key), parent.join(key).join(MARKER));
    if marker.exists() {
        return Ok(folder);
    }
    let unwritable = || format!("cannot write to the cache at {}; PULUMI_STRESS_CACHE moves it", parent.display());
    fs::create_dir_all(&parent).with_context(unwritable)?;
    let lock = fs::File::create(parent.join(format!("{key}.lock"))).with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;
    if !marker.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(unwritable)?;
        }
        fs::create_dir(&folder).with_context(unwritable)?;
        fill(&folder)?;
        fs::write(&marker, "").with_context(unwritable)?;
    }
    Ok(folder)
}
