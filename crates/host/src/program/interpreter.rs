//! Finds the Python or the Node that a scenario asks for.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;

use super::install;

/// What differs between the interpreters.
pub struct Family {
    name: &'static str,
    /// In a scenario's `program`.
    key: &'static str,
    /// Its names on PATH. The first may also have a version after it.
    commands: &'static [&'static str],
    /// How every version begins that will do when none is asked for.
    any_version: &'static str,
    /// Arguments that make it print its version and its path, a line each.
    describe: &'static [&'static str],
    /// Where version managers keep it: a variable that names a folder, and the installations below that.
    managed: &'static [(&'static str, &'static str)],
    managers: &'static str,
    installers: [&'static str; 2],
}

pub const PYTHON: Family = Family {
    name: "Python",
    key: "python",
    commands: &["python", "python3"],
    any_version: "3.",
    describe: &["-E", "-s", "-c", "import platform, sys; print(platform.python_version()); print(sys.executable)"],
    managed: &[
        ("PYENV_ROOT", "versions/*"),
        ("UV_PYTHON_INSTALL_DIR", "*"),
        ("RUNNER_TOOL_CACHE", "Python/*/*"),
        ("HOME", ".pyenv/versions/*"),
        ("HOME", ".local/share/uv/python/*"),
        ("HOME", ".asdf/installs/python/*"),
        ("HOME", ".local/share/mise/installs/python/*"),
    ],
    managers: "pyenv, uv, asdf or mise",
    installers: ["uv python install", "pyenv install"],
};

pub const NODE: Family = Family {
    name: "Node",
    key: "node",
    commands: &["node", "nodejs"],
    any_version: "",
    describe: &["-p", "`${process.versions.node}\\n${process.execPath}`"],
    managed: &[
        ("NVM_DIR", "versions/node/*"),
        ("FNM_DIR", "node-versions/*/installation"),
        ("VOLTA_HOME", "tools/image/node/*"),
        ("NODENV_ROOT", "versions/*"),
        ("RUNNER_TOOL_CACHE", "node/*/*"),
        ("HOME", ".nvm/versions/node/*"),
        ("HOME", ".local/share/fnm/node-versions/*/installation"),
        ("HOME", "Library/Application Support/fnm/node-versions/*/installation"),
        ("HOME", ".volta/tools/image/node/*"),
        ("HOME", ".nodenv/versions/*"),
        ("HOME", ".asdf/installs/nodejs/*"),
        ("HOME", ".local/share/mise/installs/node/*"),
    ],
    managers: "nvm, fnm, Volta, nodenv, asdf or mise",
    installers: ["nvm install", "fnm install"],
};

pub struct Interpreter {
    /// The interpreter itself: a version manager's shim would not work under the program's throwaway home.
    pub path: PathBuf,
    pub version: String,
}

impl Family {
    pub fn at(&self, path: &Path, dir: &Path) -> anyhow::Result<Interpreter> {
        let described = install::output(Command::new(path).args(self.describe).current_dir(dir));
        let described = described.with_context(|| format!("{} is not a working {}", path.display(), self.name))?;
        let parts = described.split_once('\n').with_context(|| format!("{} is no {}", path.display(), self.name))?;
        Ok(Interpreter { version: parts.0.into(), path: parts.1.into() })
    }

    /// `wanted` is a version such as "3.9", or an interpreter's path or name.
    pub fn find(&self, wanted: Option<&str>, dir: &Path) -> anyhow::Result<Interpreter> {
        let Self { name, key, commands, managers, installers: [one, other], .. } = self;
        let is_version = |text: &&str| text.starts_with(|c: char| c.is_ascii_digit());
        let version = match wanted.map(|wanted| wanted.strip_prefix('v').filter(is_version).unwrap_or(wanted)) {
            Some(path) if path.contains('/') => return self.at(&dir.join(path), dir),
            Some(command) if !is_version(&command) => {
                return self.at(&install::tool(command, &format!("it, or set `{key}` to a version or a path"))?, dir);
            }
            version => version,
        };
        let prefix = version.map_or(self.any_version.into(), |version| format!("{version}."));
        let parts: Vec<_> = prefix.split_terminator('.').take(2).collect();
        let versioned = (1..=parts.len()).rev().map(|count| format!("{}{}", commands[0], parts[..count].join(".")));
        let names: Vec<_> = versioned.chain(commands.iter().map(ToString::to_string)).collect();
        let on_path = names.iter().filter_map(|name| which::which_all(name).ok()).flatten();

        // A version manager's folder comes before its shim, which is slow, and fails unless that version is selected.
        let managed = self.managed(&prefix);
        let (first, last) = if version.is_some() { (managed, vec![]) } else { (vec![], managed) };
        let mut found = first.into_iter().chain(on_path).chain(last).filter_map(|path| self.at(&path, dir).ok());
        found.find(|found| format!("{}.", found.version).starts_with(&prefix)).with_context(|| {
            let Some(version) = version else {
                return format!("the program needs {name}, which is not on PATH: install it");
            };
            format!(
                "the program needs {name} {version}, which is neither on PATH nor installed by {managers}: install it, as \
                 with `{one} {version}` or `{other} {version}`"
            )
        })
    }

    /// The installations whose path has this beginning of a version.
    fn managed(&self, prefix: &str) -> Vec<PathBuf> {
        let patterns = self.managed.iter().filter_map(|(variable, below)| {
            let root = glob::Pattern::escape(&env::var(variable).ok()?);
            Some(format!("{root}/{below}/bin/{}", self.commands[0]))
        });
        let all = patterns.filter_map(|pattern| glob::glob(&pattern).ok()).flatten().flatten();
        all.filter(|path| path.to_string_lossy().contains(prefix.trim_end_matches('.'))).collect()
    }
}
