//! Go programs. They are built into the cache, and the folder's go.mod is never changed.

mod overlay;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, ensure};
use model::spec::{ProgramSpec, Runtime, SdkFolders};

pub(super) use self::overlay::stack;
use super::{
    Command, Host, Hosting, Probed,
    install::{self, Packages},
    probe::Probe,
    project::Project,
};

const SDK: &str = "github.com/pulumi/pulumi/sdk/v3";

pub struct Go {
    executable: PathBuf,
    facts: BTreeMap<String, String>,
    /// The folders of the packages that use Pulumi's SDK, by import path.
    packages: BTreeMap<String, PathBuf>,
}

pub fn prepare(spec: &ProgramSpec, project: &Project, progress: &dyn Fn(&str)) -> anyhow::Result<Go> {
    if let Some(binary) = &project.options.binary {
        let executable = project.root.join(binary);
        ensure!(executable.is_file(), "the project's `binary`, {}, does not exist: build it", executable.display());
        return Ok(Go { facts: facts(&executable), executable, packages: BTreeMap::new() });
    }
    let go = install::tool("go", "Go, from https://go.dev/dl")?;
    let dir = project.folder();
    let run = |verb: &str, flags: &[String], rest: &[String]| {
        install::output(process::Command::new(&go).arg(verb).args(flags).args(rest).current_dir(dir))
    };
    let packages = Packages::new(&spec.packages, &project.root)?;
    let module = dir.ancestors().map(|folder| folder.join("go.mod")).find(|path| path.exists());
    let requirements = module.as_ref().map_or(Ok("module program\n".into()), fs::read_to_string)?;
    let is_pinned = !spec.packages.is_empty();
    ensure!(module.is_some() || is_pinned, "{} has no go.mod: add one, or list {SDK} in `packages`", dir.display());

    // Go then reads and writes the go.mod in the cache, and takes the folder for a module even if it has none.
    let flags = |folder: &Path, scratch: &Path, mut overlay: BTreeMap<PathBuf, PathBuf>| {
        overlay.extend(module.is_none().then(|| (dir.join("go.mod"), folder.join("go.mod"))));
        fs::write(scratch.join("overlay.json"), serde_json::to_string(&BTreeMap::from([("Replace", overlay)]))?)?;
        let mut flags = vec![format!("-overlay={}", scratch.join("overlay.json").display())];
        flags.extend(is_pinned.then(|| format!("-modfile={}", folder.join("go.mod").display())));
        anyhow::Ok(flags)
    };
    let folder = cache::folder("go", &packages.key(&format!("{}\n{requirements}", dir.display())), |folder| {
        if is_pinned {
            progress(&format!("fetching {packages}"));
            fs::write(folder.join("go.mod"), &requirements)?;
            let flags = flags(folder, folder, BTreeMap::new())?;
            run("get", &flags, &packages.specs).with_context(|| format!("cannot install {packages}"))?;
        }
        Ok(())
    })?;
    progress(&format!("building {}", dir.display()));
    let (executable, scratch) = (folder.join("program"), tempfile::tempdir()?);
    let mut target = vec!["-buildvcs=false".into(), format!("-o={}", executable.display())];
    target.extend(is_pinned.then(|| "-mod=mod".into()));
    let build = |overlay| run("build", &flags(&folder, scratch.path(), overlay)?, &target);
    // An old SDK lacks what the probe calls, and a mistake in the program should be shown in the program's own words.
    let built = build(overlay::write(dir, scratch.path())?).or_else(|_| build(BTreeMap::new()));
    built.with_context(|| format!("cannot build {}", dir.display()))?;
    let format = format!(
        r#"-f={{{{range .Imports}}}}{{{{if eq . "{SDK}/go/pulumi"}}}}{{{{$.ImportPath}}}} {{{{$.Dir}}}}{{{{end}}}}{{{{end}}}}"#
    );
    let listed = run(
        "list",
        &flags(&folder, scratch.path(), BTreeMap::new())?,
        &["-buildvcs=false".into(), "-deps".into(), format],
    );
    let listed = listed.unwrap_or_default();
    let packages =
        listed.lines().filter_map(|line| line.split_once(' ')).map(|(path, folder)| (path.into(), folder.into()));
    Ok(Go { facts: facts(&executable), executable, packages: packages.collect() })
}

/// What the executable says of its own build, if Go is there to read it.
fn facts(executable: &Path) -> BTreeMap<String, String> {
    let info = install::output(process::Command::new("go").args(["version", "-m"]).arg(executable)).unwrap_or_default();
    let after = |marker: &str| Some(info.split_once(marker)?.1.split_whitespace().next()?.to_owned());
    let facts = [
        ("arch", after("GOARCH=")),
        ("runtime", after(": go").map(|version| format!("Go {version}"))),
        ("sdk", after(&format!("dep\t{SDK}\t")).map(|version| format!("{SDK} {version}"))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

impl Host for Go {
    /// It needs no probe: its goroutines are read from outside.
    fn plugin_command(&self, project: &Project, _: &Probed) -> anyhow::Result<(Command, PathBuf)> {
        Ok((Command { program: self.executable.clone(), ..Command::default() }, project.folder().into()))
    }

    fn sdk_folders(&self) -> Option<SdkFolders> {
        Some(SdkFolders::Go(self.packages.clone()))
    }

    fn command(&self, project: &Project, hosting: &Hosting) -> anyhow::Result<Command> {
        let env = vec![
            ("PULUMI_MONITOR", hosting.address.clone().into()),
            ("PULUMI_ENGINE", hosting.address.clone().into()),
            ("PULUMI_PROJECT", hosting.project.clone().into()),
            ("PULUMI_STACK", hosting.stack.clone().into()),
            ("PULUMI_ORGANIZATION", hosting.organization.clone().into()),
            ("PULUMI_ROOT_DIRECTORY", project.root.clone().into()),
            ("PULUMI_DRY_RUN", hosting.dry_run.to_string().into()),
            ("PULUMI_PARALLEL", hosting.parallel.to_string().into()),
        ];
        let probe = Some(Probe::install(hosting, Runtime::Go, project.root.clone(), &[])?);
        Ok(Command { program: self.executable.clone(), env, probe, facts: self.facts.clone(), ..Command::default() })
    }
}
