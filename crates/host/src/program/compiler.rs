//! The `compiler` of a Pulumi YAML project: a command that prints the program.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;
use model::Error;
use sha2::{Digest, Sha256};

use super::install;
use crate::process::Sandbox;

const PROGRAM: &str = "Main.yaml";

/// Runs `command` in `dir`, without the user's credentials, and gives the file in the cache that holds its output.
pub fn compile(command: &str, dir: &Path, variables: &[(&str, String)]) -> anyhow::Result<PathBuf> {
    let words = shlex::split(command).unwrap_or_default();
    let (name, args) =
        words.split_first().ok_or_else(|| Error::BadInput(format!("the `compiler` {command:?} is no command")))?;
    let executable = match name.contains('/') {
        true => std::path::absolute(dir.join(name))?,
        false => install::tool(name, "it, since it is the project's `compiler`")?,
    };
    let (sandbox, mut compiler) = (Sandbox::create()?, Command::new(executable));
    compiler.args(args).current_dir(dir).env_clear().envs(sandbox.environment(&Default::default()));
    let program = install::output(compiler.envs(variables.iter().cloned()));
    let program = program.with_context(|| format!("cannot compile {}", dir.display()))?;
    let key = hex::encode(&Sha256::digest(&program)[..10]);
    Ok(cache::folder("compiled", &key, |folder| Ok(fs::write(folder.join(PROGRAM), program + "\n")?))?.join(PROGRAM))
}
