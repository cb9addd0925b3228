//! Finds the Python that a scenario asks for.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

use crate::program::install;

/// Where version managers keep interpreters, below the home folder.
const MANAGED: [&str; 4] =
    [".pyenv/versions/*", ".local/share/uv/python/*", ".asdf/installs/python/*", ".local/share/mise/installs/python/*"];

const DESCRIBE: &str = "import platform, sys; print(platform.python_version()); print(sys.executable)";

pub struct Interpreter {
    /// The interpreter itself: a version manager's shim would not work under the program's throwaway home.
    pub path: PathBuf,
    pub version: String,
}

impl Interpreter {
    pub fn at(path: &Path, dir: &Path) -> anyhow::Result<Self> {
        let described = install::output(Command::new(path).args(["-E", "-s", "-c", DESCRIBE]).current_dir(dir));
        let described = described.with_context(|| format!("{} is no working Python", path.display()))?;
        let (version, path) = described.split_once('\n').with_context(|| format!("{} is no Python", path.display()))?;
        Ok(Self { path: path.into(), version: version.into() })
    }

    /// `wanted` is a version such as "3.9", or an interpreter's path or name.
    pub fn find(wanted: Option<&str>, dir: &Path) -> anyhow::Result<Self> {
        let version = wanted.unwrap_or("3");
        if version.contains('/') {
            return Self::at(&dir.join(version), dir);
        }
        if !version.starts_with(|c: char| c.is_ascii_digit()) {
            return Self::at(&install::tool(version, "it, or set `python` to a version or a path")?, dir);
        }
        let name = format!("python{}", version.split('.').take(2).collect::<Vec<_>>().join("."));
        let on_path = [&name, "python3", "python"].into_iter().filter_map(|name| which::which_all(name).ok()).flatten();
        let fits = |found: &Self| format!("{}.", found.version).starts_with(&format!("{version}."));
        // A version manager's folder comes before its shim, which is slow, and fails unless that version is selected.
        let (first, last) = if wanted.is_some() { (managed(&name), vec![]) } else { (vec![], managed(&name)) };
        let mut found = first.into_iter().chain(on_path).chain(last).filter_map(|path| Self::at(&path, dir).ok());
        found.find(fits).with_context(|| {
            format!(
                "the program needs Python {version}, which is neither on PATH nor kept by pyenv, uv, asdf or mise: \
                 install it, as with `uv python install {version}` or `pyenv install {version}`"
            )
        })
    }
}

fn managed(name: &str) -> Vec<PathBuf> {
    let below = |root: Option<PathBuf>, pattern: &str| {
        Some(format!("{}/{pattern}/bin/{name}", glob::Pattern::escape(root?.to_str()?)))
    };
    let moved = [("PYENV_ROOT", "versions/*"), ("UV_PYTHON_INSTALL_DIR", "*"), ("RUNNER_TOOL_CACHE", "Python/*/*")]
        .map(|(variable, pattern)| below(env::var_os(variable).map(PathBuf::from), pattern));
    let patterns = moved.into_iter().chain(MANAGED.map(|pattern| below(env::home_dir(), pattern))).flatten();
    patterns.filter_map(|pattern| glob::glob(&pattern).ok()).flatten().flatten().collect()
}
