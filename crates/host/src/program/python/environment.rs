//! A project's own Python environment, found as Pulumi finds it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail};
use model::timeline::StandIn;
use regex_lite::Regex;

use crate::program::{install, interpreter::PYTHON, project::Project};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Toolchain {
    Pip,
    Poetry,
    Uv,
}

/// The nearest folder, from the program's upward, that has this file.
fn folder_with<'a>(project: &'a Project, file: &str) -> Option<&'a Path> {
    project.folder().ancestors().find(|folder| folder.join(file).is_file())
}

fn toolchain(project: &Project) -> Toolchain {
    match project.options.toolchain.as_deref() {
        Some("pip") => Toolchain::Pip,
        Some("poetry") => Toolchain::Poetry,
        Some("uv") => Toolchain::Uv,
        _ if folder_with(project, "uv.lock").is_some() => Toolchain::Uv,
        _ if folder_with(project, "poetry.lock").is_some() => Toolchain::Poetry,
        _ => Toolchain::Pip,
    }
}

/// The command that installs the dependencies. `python` is the one in use, if that has Pulumi's SDK already.
fn install_command(project: &Project, python: Option<&Path>) -> String {
    let virtualenv = project.options.virtualenv.as_deref().unwrap_or("venv".as_ref()).display();
    let is_package = !project.root.join("requirements.txt").exists() && project.root.join("pyproject.toml").exists();
    let what = if is_package { "." } else { "-r requirements.txt" };
    match (toolchain(project), python.filter(|python| python.with_file_name("activate").exists())) {
        (Toolchain::Uv, _) => "uv sync".into(),
        (Toolchain::Poetry, _) => "poetry install".into(),
        (Toolchain::Pip, Some(python)) => format!("{} -m pip install {what}", python.display()),
        (Toolchain::Pip, None) => format!("python3 -m venv {virtualenv} && {virtualenv}/bin/pip install {what}"),
    }
}

/// What to tell a user whose dependencies are not installed.
pub fn how_to_install(project: &Project) -> String {
    advice(project, &install_command(project, None))
}

fn advice(project: &Project, command: &str) -> String {
    format!("run `{command}` or `pulumi install` in {}, or list `packages` in a scenario", project.root.display())
}

/// `wanted` is the scenario's `python`. A path there comes before all else, and a version after all environments.
pub fn interpreter(wanted: Option<&str>, project: &Project) -> anyhow::Result<PathBuf> {
    let root = &project.root;
    let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let python_of = |virtualenv: &Path| Some(root.join(virtualenv).join("bin/python")).filter(|path| path.exists());
    let nearby = || [".venv", "venv"].iter().find_map(|name| python_of(name.as_ref()));
    let missing = |virtualenv: &Path| {
        format!(
            "the project's virtualenv {} does not exist: {}",
            root.join(virtualenv).display(),
            how_to_install(project)
        )
    };
    let found = match (toolchain(project), &project.options.virtualenv) {
        _ if wanted.is_some_and(|wanted| wanted.contains('/')) => None,
        (Toolchain::Pip | Toolchain::Uv, Some(virtualenv)) => {
            Some(python_of(virtualenv).with_context(|| missing(virtualenv))?)
        }
        (Toolchain::Uv, None) => {
            let home = folder_with(project, "uv.lock").or(folder_with(project, "pyproject.toml")).unwrap_or(root);
            let virtualenv = home.join(variable("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".into()));
            Some(python_of(&virtualenv).or_else(nearby).with_context(|| missing(&virtualenv))?)
        }
        (Toolchain::Poetry, named) => {
            let home = folder_with(project, "pyproject.toml").unwrap_or(root);
            let known = [named.clone(), variable("VIRTUAL_ENV"), Some(home.join(".venv"))];
            match known.iter().flatten().find_map(|virtualenv| python_of(virtualenv)).or_else(nearby) {
                None => python_of(&poetry_environment(project)?),
                found => found,
            }
        }
        (Toolchain::Pip, None) => match variable("PULUMI_PYTHON_CMD").filter(|_| wanted.is_none()) {
            Some(command) => return Ok(PYTHON.at(&command, root).context("PULUMI_PYTHON_CMD")?.path),
            None => {
                let active = variable("VIRTUAL_ENV").filter(|_| wanted.is_none()).and_then(|active| python_of(&active));
                active.filter(|python| super::imports_the_sdk(python).is_ok()).or_else(nearby)
            }
        },
    };
    Ok(found.map_or_else(|| PYTHON.find(wanted, root), |python| PYTHON.at(&python, root))?.path)
}

fn poetry_environment(project: &Project) -> anyhow::Result<PathBuf> {
    let mut poetry = Command::new(install::tool("poetry", "Poetry, and run `poetry install`")?);
    let path = install::output(poetry.args(["env", "info", "--path"]).current_dir(project.folder()));
    Ok(path.with_context(|| format!("the project has no Poetry environment: {}", how_to_install(project)))?.into())
}

/// Fails if an SDK that the project requires is in none of the `folders` of `sys.path`. Another library may be listed
/// and never imported, so the lack of one is only a fact.
pub fn check_requirements(project: &Project, python: &Path, folders: &[PathBuf]) -> anyhow::Result<Option<StandIn>> {
    let file = folder_with(project, "pyproject.toml").filter(|_| toolchain(project) != Toolchain::Pip);
    let library = if file.is_some() {
        r#"(?m)^\s*"([A-Za-z][\w-]*)(?:\[.*\])?\s*[<>=~!][^;\n]*$"#
    } else {
        r"(?m)^([A-Za-z][\w-]*)(?:\[.*\])?\s*(?:[<>=~!][^;\n]*)?$"
    };
    let file = file.map_or(project.root.join("requirements.txt"), |folder| folder.join("pyproject.toml"));
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let installed: Vec<_> =
        entries.filter_map(|entry| Some(plain(entry.file_name().to_str()?.split(['-', '.']).next()?))).collect();
    let text = fs::read_to_string(file).unwrap_or_default();
    let missing = |requirement: Regex| -> Vec<_> {
        requirement
            .captures_iter(&text)
            .map(|found| plain(&found[1]))
            .filter(|name| !installed.contains(name))
            .collect()
    };
    let sdks = missing(Regex::new(r#"(?m)^\s*"?(pulumi[-_][\w-]+)\s*(?:[<>=~!"][^;\n]*)?$"#)?);
    let (packages, command) = (missing(Regex::new(library)?), install_command(project, Some(python)));
    if !sdks.is_empty() {
        bail!("the project needs {}, which is not installed: {}", sdks.join(", "), advice(project, &command));
    }
    Ok((!packages.is_empty()).then_some(StandIn::NotInstalled { packages, command }))
}
