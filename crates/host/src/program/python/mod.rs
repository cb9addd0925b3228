//! Python programs: their virtualenv, and the launcher that the SDK's wheel lacks.

mod environment;

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process,
};

use anyhow::Context;
use model::{
    spec::{ProgramSpec, Runtime, SdkFolders},
    timeline::StandIn,
};
use serde_json::json;

use super::{
    Command, Host, Hosting, Probed,
    install::{self, Packages},
    interpreter::{Interpreter, PYTHON},
    probe::Probe,
    project::Project,
};

pub(super) const FILES: &[(&str, &str)] = &embed![
    "launch.py",
    "sitecustomize.py",
    "stress_exceptions.py",
    "stress_origins.py",
    "stress_probe.py",
    "stress_stacks.py",
    "stress_waits.py",
];

/// What protobuf 4 and later say about code that was generated for protobuf 3.
const PROTOBUF_IS_TOO_NEW: &str = "regenerated with protoc >= 3.19";

pub struct Python {
    path: PathBuf,
    /// `sys.path`.
    folders: Vec<PathBuf>,
    not_installed: Option<StandIn>,
}

pub fn prepare(spec: &ProgramSpec, project: &Project, progress: &dyn Fn(&str)) -> anyhow::Result<Python> {
    if spec.packages.is_empty() {
        let path = environment::interpreter(spec.python.as_deref(), project)?;
        let folders = imports_the_sdk(&path).map_err(|error| {
            let cause = error.to_string().lines().last().unwrap_or_default().trim().to_owned();
            anyhow::anyhow!(
                "{} cannot import pulumi ({cause}): {}",
                path.display(),
                environment::how_to_install(project)
            )
        })?;
        let not_installed = environment::check_requirements(project, &path, &folders)?;
        return Ok(Python { path, folders, not_installed });
    }
    let base = PYTHON.find(spec.python.as_deref(), &project.root)?;
    let packages = Packages::new(&spec.packages, &project.root)?;
    let key = packages.key(&format!("{} {}", base.path.display(), base.version));
    let folder = cache::folder("python", &key, |folder| {
        progress(&format!("installing {packages} for Python {}", base.version));
        build(&base, &packages, folder)
            .with_context(|| format!("cannot install {packages} for Python {}", base.version))
    })?;
    let pattern = format!("{}/lib/*/site-packages", glob::Pattern::escape(&folder.to_string_lossy()));
    Ok(Python {
        path: folder.join("bin/python"),
        folders: glob::glob(&pattern)?.flatten().collect(),
        not_installed: None,
    })
}

fn build(base: &Interpreter, packages: &Packages, folder: &Path) -> anyhow::Result<()> {
    install::output(process::Command::new(&base.path).args(["-I", "-m", "venv"]).arg(folder))?;
    let python = folder.join("bin/python");

    // The install hooks of old provider SDKs have the Pulumi CLI download a plugin. This one does nothing.
    let inert = tempfile::tempdir()?;
    fs::write(inert.path().join("pulumi"), "#!/bin/sh\n")?;
    fs::set_permissions(inert.path().join("pulumi"), fs::Permissions::from_mode(0o755))?;
    let users = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([inert.path().to_owned()].into_iter().chain(env::split_paths(&users)))?;

    let pip = |specs: &[String]| {
        let mut pip = process::Command::new(&python);
        // Compiling grpcio takes a quarter of an hour, and old versions of it fail on a new Python anyway.
        pip.args(["-m", "pip", "install", "--quiet", "--no-input", "--prefer-binary", "--only-binary", "grpcio"]);
        pip.args(specs).current_dir(folder).env("PATH", &path).env_remove("PYTHONPATH");
        install::output(&mut pip).map_err(|error| match error.to_string() {
            said if said.contains("grpcio") => {
                anyhow::anyhow!("{said}\nAn old SDK's grpcio has wheels only for the Python versions that were current when it was released: set `python`.")
            }
            _ => error,
        })
    };
    let pins = |name: &str| packages.specs.iter().any(|spec| spec.to_lowercase().starts_with(name));
    let mut specs = packages.specs.clone();
    // Old SDKs import pkg_resources without declaring it, and setuptools has since dropped it.
    specs.extend((!pins("setuptools")).then(|| "setuptools<81".to_owned()));
    pip(&specs)?;

    // They also put no upper bound on protobuf.
    if imports_the_sdk(&python).is_err_and(|error| error.to_string().contains(PROTOBUF_IS_TOO_NEW)) && !pins("protobuf")
    {
        pip(&["protobuf<3.21".to_owned()])?;
    }
    imports_the_sdk(&python).map(drop).context("the result cannot import pulumi")
}

/// Gives `sys.path`.
fn imports_the_sdk(python: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let code = "import pulumi, sys; print(*sys.path, sep='\\n')";
    Ok(install::output(process::Command::new(python).args(["-I", "-B", "-c", code]))?.lines().map(Into::into).collect())
}

impl Python {
    /// With -B, no __pycache__ appears in the user's folder.
    fn with_args(&self, args: impl IntoIterator<Item = std::ffi::OsString>) -> Command {
        let virtualenv = self.path.ancestors().nth(2).filter(|folder| folder.join("pyvenv.cfg").exists());
        let args = ["-u".into(), "-B".into()].into_iter().chain(args).collect();
        Command { program: self.path.clone(), args, virtualenv: virtualenv.map(Into::into), ..Command::default() }
    }
}

impl Host for Python {
    fn dynamic_provider(&self, package: &str) -> Option<Command> {
        (package == "pulumi-python").then(|| self.with_args(["-m".into(), "pulumi.dynamic".into()]))
    }

    fn plugin_command(&self, project: &Project, probed: &Probed) -> anyhow::Result<(Command, PathBuf)> {
        let probe = Probe::install_for(probed, Runtime::Python, project.root.clone(), FILES)?;
        let env = vec![("PYTHONPATH", probe.file("").components().as_path().into())];
        Ok((
            Command { env, probe: Some(probe), ..self.with_args([project.entry.clone().into()]) },
            project.folder().into(),
        ))
    }

    fn not_installed(&self) -> Option<StandIn> {
        self.not_installed.clone()
    }

    fn sdk_folders(&self) -> Option<SdkFolders> {
        Some(SdkFolders::Python(self.folders.clone()))
    }

    fn command(&self, project: &Project, hosting: &Hosting) -> anyhow::Result<Command> {
        let settings = json!({
            "entry": project.entry.to_string_lossy(),
            "monitor": hosting.address,
            "engine": hosting.address,
            "project": hosting.project,
            "stack": hosting.stack,
            "organization": hosting.organization,
            "root_directory": project.root.to_string_lossy(),
            "dry_run": hosting.dry_run,
            "parallel": hosting.parallel,
        });
        let probe = Probe::install(hosting, Runtime::Python, project.root.clone(), FILES)?;
        let command = self.with_args([probe.file("launch.py").into(), settings.to_string().into()]);
        Ok(Command { probe: Some(probe), ..command })
    }
}
