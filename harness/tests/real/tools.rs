//! Finds what `make tools` builds. A missing tool fails the test, with what to run.

use std::{env, ffi::OsString, path::PathBuf};

use crate::support::repository;

/// `tools` in the harness's cache.
pub fn folder() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = variable("XDG_CACHE_HOME").unwrap_or_else(|| env::home_dir().unwrap().join(".cache"));
    variable("PULUMI_STRESS_CACHE").unwrap_or_else(|| users.join("pulumi-stress")).join("tools")
}

/// `PATH`, with the built tools first.
pub fn path() -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    env::join_paths([folder().join("bin")].into_iter().chain(env::split_paths(&inherited))).unwrap()
}

/// A built tool, or else a program on `PATH`.
#[track_caller]
pub fn find(name: &str) -> PathBuf {
    let found = which::which_in(name, Some(path()), ".");
    found.unwrap_or_else(|_| panic!("{name} is missing: run `make tools`, which needs Go, Node and micromamba"))
}

/// The folder of manifests that serves the scenarios' URLs without a network.
#[track_caller]
pub fn mirror() -> PathBuf {
    let mirror = env::var_os("PULUMI_STRESS_MIRROR").map(|folder| repository().join(folder));
    mirror.filter(|folder| folder.is_dir()).expect("set PULUMI_STRESS_MIRROR to a folder of manifests")
}
