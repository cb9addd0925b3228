//! Node programs, in JavaScript or TypeScript.

mod dependencies;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process,
};

use anyhow::Context;
use model::{
    spec::{ProgramSpec, Runtime, SdkFolders},
    timeline::StandIn,
};
use serde_json::json;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::{
    Command, Host, Hosting, Probed,
    install::{self, Packages},
    interpreter::{Interpreter, NODE},
    probe::Probe,
    project::Project,
};

pub(super) const FILES: &[(&str, &str)] = &embed![
    "exceptions.cjs",
    "folder.cjs",
    "handles.cjs",
    "heap.cjs",
    "hooks.cjs",
    "launch.cjs",
    "loader.mjs",
    "loading.cjs",
    "outputs.cjs",
    "preload.cjs",
    "probe.cjs",
    "sampler.cjs",
    "sdk.cjs",
    "stack.cjs",
    "values.cjs",
];

const RUNNER: &str = "node_modules/@pulumi/pulumi/cmd/run/index.js";
/// A project may run only with this set, so the user's value is passed on.
const SKIPS_TYPE_CHECK: &str = "PULUMI_NODEJS_TRANSPILE_ONLY";
const SOURCES: [&str; 8] = ["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"];

pub struct Node {
    node: PathBuf,
    runner: PathBuf,
    /// The project's `nodeargs`.
    args: Vec<String>,
    /// The `node_modules` folders, nearest first.
    folders: Vec<PathBuf>,
    mirror: Option<Mirror>,
    not_installed: Option<StandIn>,
}

/// Node and TypeScript look for packages beside the importing file, so a program with `packages` runs from a copy.
struct Mirror {
    _holder: TempDir,
    root: PathBuf,
    packages: PathBuf,
}

pub fn prepare(spec: &ProgramSpec, project: &Project, progress: &dyn Fn(&str)) -> anyhow::Result<Node> {
    let Interpreter { path: node, version } = NODE.find(spec.node.as_deref(), &project.root)?;
    let args = project.options.nodeargs.as_deref().and_then(shlex::split).unwrap_or_default();
    if spec.packages.is_empty() {
        let (folders, not_installed) =
            dependencies::installed(project.folder(), project.options.packagemanager.as_deref())?;
        let runner = project.folder().ancestors().map(|folder| folder.join(RUNNER)).find(|runner| runner.exists());
        let runner =
            runner.with_context(|| format!("the @pulumi/pulumi in node_modules is incomplete: it lacks {RUNNER}"))?;
        return Ok(Node { node, runner, args, folders, mirror: None, not_installed });
    }

    let packages = Packages::new(&spec.packages, &project.root)?;
    let installed = cache::folder("node", &packages.key(&format!("v{version}")), |folder| {
        progress(&format!("installing {packages} for Node {version}"));
        build(&packages, folder).with_context(|| format!("cannot install {packages}"))
    })?;
    let mirror = Mirror::new(&project.root, installed.join("node_modules"));
    let mirror = mirror.with_context(|| format!("cannot copy the sources in {}", project.root.display()))?;
    Ok(Node {
        node,
        runner: installed.join(RUNNER),
        args,
        folders: vec![mirror.packages.clone()],
        mirror: Some(mirror),
        not_installed: None,
    })
}

fn build(packages: &Packages, folder: &Path) -> anyhow::Result<()> {
    fs::write(folder.join("package.json"), r#"{"private": true}"#)?;
    let mut npm = process::Command::new(install::tool("npm", "it with Node.js")?);
    npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]);
    install::output(npm.args(&packages.specs).current_dir(folder))?;
    anyhow::ensure!(folder.join(RUNNER).exists(), "they do not include @pulumi/pulumi");
    Ok(())
}

impl Node {
    fn search_path(&self) -> Option<(&'static str, OsString)> {
        self.mirror.as_ref().map(|mirror| ("NODE_PATH", mirror.packages.clone().into()))
    }
}

impl Mirror {
    fn new(project: &Path, packages: PathBuf) -> io::Result<Self> {
        let holder = tempfile::Builder::new().prefix(".pulumi-stress-").tempdir()?;
        let root = holder.path().canonicalize()?.join("program");
        copy_sources(project, &root)?;
        symlink(&packages, root.join("node_modules"))?;
        // Without it, the SDK warns, and Node would obey one that it found further up.
        if !root.join("package.json").exists() {
            fs::write(root.join("package.json"), "{}")?;
        }
        Ok(Self { _holder: holder, root, packages })
    }
}

/// Copies what Node would trace back to its real folder, and links to the rest.
fn copy_sources(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    let mut entries = WalkDir::new(from).min_depth(1).into_iter().filter_entry(|one| one.file_name() != "node_modules");
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let (name, path, is_folder) = (entry.file_name(), entry.path(), entry.file_type().is_dir());
        let copy = to.join(path.strip_prefix(from).map_err(io::Error::other)?);
        let is_source = name == "package.json" || SOURCES.iter().any(|known| path.extension() == Some(known.as_ref()));
        if is_folder && !name.as_encoded_bytes().starts_with(b".") {
            fs::create_dir(copy)?;
        } else if is_source && path.is_file() {
            fs::copy(path, copy)?;
        } else {
            symlink(path, copy)?;
            if is_folder {
                entries.skip_current_dir();
            }
        }
    }
    Ok(())
}

impl Host for Node {
    fn dynamic_provider(&self, package: &str) -> Option<Command> {
        let args = vec![self.runner.parent()?.with_file_name("dynamic-provider").into()];
        let env = Vec::from_iter(self.search_path());
        (package == "pulumi-nodejs").then(|| Command { program: self.node.clone(), args, env, ..Command::default() })
    }

    fn plugin_command(&self, project: &Project, probed: &Probed) -> anyhow::Result<(Command, PathBuf)> {
        let sources = self.mirror.as_ref().map_or(&project.root, |mirror| &mirror.root);
        let probe = Probe::install_for(probed, Runtime::Nodejs, sources.clone(), FILES)?;
        let runner = self.runner.ancestors().nth(2).context("the SDK has no folder")?.join("run-plugin/index.js");
        let mut args: Vec<OsString> = self.args.iter().map(OsString::from).collect();
        args.extend([probe.file("launch.cjs").into(), runner.into(), sources.into()]);
        let env = Vec::from_iter(self.search_path());
        Ok((
            Command { program: self.node.clone(), args, env, probe: Some(probe), ..Command::default() },
            sources.clone(),
        ))
    }

    fn not_installed(&self) -> Option<StandIn> {
        self.not_installed.clone()
    }

    fn sdk_folders(&self) -> Option<SdkFolders> {
        Some(SdkFolders::Node(self.folders.clone()))
    }

    fn command(&self, project: &Project, hosting: &Hosting) -> anyhow::Result<Command> {
        let sources = self.mirror.as_ref().map_or(&project.root, |mirror| &mirror.root);
        let probe = Probe::install(hosting, Runtime::Nodejs, sources.clone(), FILES)?;
        let mut args: Vec<OsString> = self.args.iter().map(OsString::from).collect();
        args.extend([probe.file("launch.cjs").into(), self.runner.clone().into()]);
        let flags = [
            ("monitor", hosting.address.clone()),
            ("engine", hosting.address.clone()),
            ("organization", hosting.organization.clone()),
            ("project", hosting.project.clone()),
            ("stack", hosting.stack.clone()),
            ("root-directory", project.root.to_string_lossy().into_owned()),
            ("parallel", hosting.parallel.to_string()),
        ];
        args.extend(flags.map(|(flag, value)| format!("--{flag}={value}").into()));
        args.extend(hosting.dry_run.then(|| "--dry-run".into()));
        let entry = project.entry.strip_prefix(&project.root).map(|within| sources.join(within));
        args.push(match entry.unwrap_or_else(|_| project.entry.clone()) {
            // Only for this does the SDK use the `exports` of package.json.
            entry if entry == project.folder() => ".".into(),
            entry => entry.into(),
        });

        let config: BTreeMap<_, _> =
            hosting.config.iter().map(|(key, value)| (key.replacen(':', ":config:", 1), value)).collect();
        let mut env = vec![
            ("PULUMI_CONFIG", json!(config).to_string().into()),
            ("PULUMI_NODEJS_TYPESCRIPT", project.options.typescript.unwrap_or(true).to_string().into()),
        ];
        env.extend(project.options.tsconfig.as_ref().map(|path| ("PULUMI_NODEJS_TSCONFIG_PATH", path.into())));
        env.extend(std::env::var_os(SKIPS_TYPE_CHECK).map(|value| (SKIPS_TYPE_CHECK, value)));
        env.extend(self.search_path());
        Ok(Command { program: self.node.clone(), args, env, probe: Some(probe), ..Command::default() })
    }
}
