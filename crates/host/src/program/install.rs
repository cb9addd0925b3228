//! Runs package managers. They get the user's own environment, which holds the registry's settings.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail};
use model::{Error, text};
use sha2::{Digest, Sha256};

const LINES_OF_A_FAILURE: usize = 12;

/// A scenario's `packages`, ready for an installer that runs in another folder.
pub struct Packages {
    pub specs: Vec<String>,
    digest: Sha256,
}

impl Packages {
    /// An entry that starts with `.` or `/` is an archive, such as a wheel; its contents are part of the cache's key.
    pub fn new(entries: &[String], dir: &Path) -> anyhow::Result<Self> {
        let mut packages = Self { specs: Vec::new(), digest: Sha256::new() };
        let mut sorted: Vec<_> = entries.iter().collect();
        sorted.sort();
        for entry in sorted {
            let bad = |cause: String| Error::BadInput(format!("program.packages: {entry:?} {cause}"));
            if entry.starts_with('-') {
                bail!(bad("is an option, not a package".into()));
            } else if entry.starts_with(['.', '/']) {
                let path = dir.join(entry);
                packages.digest.update(fs::read(&path).map_err(|error| bad(format!("is no archive: {error}")))?);
                packages.specs.push(path.to_string_lossy().into_owned());
            } else {
                packages.specs.push(entry.clone());
            }
            packages.digest.update(format!("{entry}\n"));
        }
        Ok(packages)
    }

    /// The name in the cache of these packages, installed for `platform`.
    pub fn key(&self, platform: &str) -> String {
        hex::encode(&self.digest.clone().chain_update(platform).finalize()[..10])
    }
}

impl std::fmt::Display for Packages {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.specs.join(", "))
    }
}

/// The program `name` on PATH; else an error that says what to install.
pub fn tool(name: &str, install: &str) -> anyhow::Result<PathBuf> {
    which::which(name)
        .ok()
        .with_context(|| format!("the program needs `{name}`, which is not on PATH: install {install}"))
}

/// Runs `command` to its end and gives what it printed. An error has the end of its error output.
pub fn output(command: &mut Command) -> anyhow::Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let output = crate::open_files::restore_for(command)
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        return Ok(stdout.trim().to_owned());
    }
    let complaints = if stderr.trim().is_empty() { &stdout } else { &stderr };
    let lines: Vec<_> = complaints.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(LINES_OF_A_FAILURE)..].iter();
    let shown: String = last.map(|line| format!("\n  {}", text::clipped(&text::printable(line), 300))).collect();
    bail!("{name} ended with {}:{shown}", output.status)
}
