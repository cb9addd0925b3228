//! Providers that are source code: a folder with a `PulumiPlugin.yaml`. They are installed and built as programs are.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use model::{
    spec::{ProgramSpec, SourceFolder},
    timeline::ProcessId,
};
use recorder::Recorder;

use super::{Prepared, project::Project};
use crate::process::Launch;

/// Where a probe keeps its files, and whom it reports on.
pub struct Probed<'a> {
    pub id: ProcessId,
    pub recorder: &'a Recorder,
    pub scratch: &'a Path,
}

/// All those of a plan, ready to start.
#[derive(Clone, Default)]
pub struct SourcePlugins(Vec<(SourceFolder, Arc<Prepared>)>);

impl SourcePlugins {
    /// This blocks, perhaps for minutes.
    pub fn prepare(folders: Vec<SourceFolder>, progress: &dyn Fn(&str)) -> anyhow::Result<Self> {
        let prepare = |folder: SourceFolder| {
            let spec = program_spec(&folder);
            let prepared = Prepared::new(&spec, Project::read_plugin(&spec)?, progress)?;
            anyhow::Ok((folder, Arc::new(prepared)))
        };
        folders.into_iter().map(prepare).collect::<Result<_, _>>().map(Self)
    }

    /// Makes `launch`, which has the provider's environment and arguments, start the one in `folder` with its probe.
    pub fn complete(&self, folder: &SourceFolder, launch: &mut Launch, probed: Probed) -> anyhow::Result<()> {
        let (_, prepared) = self.0.iter().find(|(known, _)| known == folder).context("the provider is not prepared")?;
        let (mut command, cwd): (_, PathBuf) = prepared.host.plugin_command(&prepared.project, &probed)?;
        command.complete(&mut launch.env);
        command.args.append(&mut launch.args);
        (launch.program, launch.args, launch.cwd) = (command.program, command.args, cwd);
        launch.inspector = command.probe.map(|probe| Arc::new(probe) as _);
        Ok(())
    }
}

pub(super) fn program_spec(folder: &SourceFolder) -> ProgramSpec {
    ProgramSpec { dir: folder.dir.clone(), packages: folder.packages.clone(), ..ProgramSpec::default() }
}
