//! Python programs: their virtualenv, and the launcher that the SDK's wheel lacks.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, bail, ensure};
use model::{
    Error,
    spec::{ProgramSpec, Runtime},
};
use serde_json::json;

use super::{
    Command, Host, Hosting,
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

pub struct Python(PathBuf);

pub fn prepare(spec: &ProgramSpec, project: &Project, progress: &dyn Fn(&str)) -> anyhow::Result<Python> {
    if project.entry.is_dir() && !project.entry.join("__main__.py").exists() {
        let folder = project.entry.display();
        bail!(Error::BadInput(format!("{folder} has no __main__.py: name the program's file with `main`")));
    }
    if spec.packages.is_empty() {
        let python = own_interpreter(spec, project)?.path;
        imports_the_sdk(&python).with_context(|| {
            let python = python.display();
            format!("{python} cannot import pulumi: install the project's dependencies, or list them in `packages`")
        })?;
        return Ok(Python(python));
    }
    let base = PYTHON.find(spec.python.as_deref(), &project.root)?;
    let packages = Packages::new(&spec.packages, &project.root)?;
    let key = packages.key(&format!("{} {}", base.path.display(), base.version));
    let folder = cache::folder("python", &key, |folder| {
        progress(&format!("installing {packages} for Python {}", base.version));
        build(&base, &packages, folder)
            .with_context(|| format!("cannot install {packages} for Python {}", base.version))
    })?;
    Ok(Python(folder.join("bin/python")))
}

/// The interpreter that `python` names, or else that of the project's virtualenv, or else the usual one.
fn own_interpreter(spec: &ProgramSpec, project: &Project) -> anyhow::Result<Interpreter> {
    let (root, wanted) = (&project.root, spec.python.as_deref());
    let python_of = |virtualenv: &Path| root.join(virtualenv).join("bin/python");
    if wanted.is_some_and(|wanted| wanted.contains('/')) {
        return PYTHON.find(wanted, root);
    }
    if let Some(virtualenv) = &project.options.virtualenv {
        ensure!(
            python_of(virtualenv).exists(),
            "the project's virtualenv {} does not exist: run `pulumi install` there, or list `packages`",
            root.join(virtualenv).display()
        );
        return PYTHON.at(&python_of(virtualenv), root);
    }
    if let Some(python) = [".venv", "venv"].iter().map(|name| python_of(name.as_ref())).find(|path| path.exists()) {
        return PYTHON.at(&python, root);
    }
    if project.options.toolchain.as_deref() == Some("poetry") {
        let mut poetry = process::Command::new(install::tool("poetry", "Poetry")?);
        let virtualenv = install::output(poetry.args(["env", "info", "--path"]).current_dir(root));
        let virtualenv = virtualenv.context("the project has no Poetry environment: run `poetry install` there")?;
        return PYTHON.at(&python_of(virtualenv.as_ref()), root);
    }
    PYTHON.find(wanted, root)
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
                anyhow::anyhow!("{said}\nAn old SDK's grpcio has wheels only for the Pythons of its day: set `python`.")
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
    imports_the_sdk(&python).context("the result cannot import pulumi")
}

fn imports_the_sdk(python: &Path) -> anyhow::Result<()> {
    install::output(process::Command::new(python).args(["-I", "-B", "-c", "import pulumi"])).map(drop)
}

impl Host for Python {
    fn dynamic_provider(&self, package: &str) -> Option<Command> {
        let args = ["-u", "-B", "-m", "pulumi.dynamic"].map(Into::into).into();
        (package == "pulumi-python").then(|| Command { program: self.0.clone(), args, ..Command::default() })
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
        // With -B, no __pycache__ appears in the user's folder.
        let args = vec!["-u".into(), "-B".into(), probe.file("launch.py").into(), settings.to_string().into()];
        Ok(Command { program: self.0.clone(), args, probe: Some(probe), ..Command::default() })
    }
}
