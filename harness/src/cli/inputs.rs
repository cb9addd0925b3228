//! Recognises a file or folder that was given to the wrong command, and says which command takes it.

use std::path::{Path, PathBuf};

use clap::ArgMatches;
use model::Error;

use crate::{
    sources::{event_log, grpc_log},
    store::RESULT_FILE,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    Scenario,
    Project,
    StackFile,
    Plugin,
    StackExport,
    GrpcLog,
    EventLog,
    Results,
}

use Input::*;

/// What an argument takes, by its command and its name. The first is what messages call it.
fn taken(command: &str, argument: &str) -> Option<&'static [Input]> {
    Some(match (command, argument) {
        ("import", "file") => &[GrpcLog, StackExport],
        (_, "paths" | "file") => &[Scenario, Project],
        (_, "scenario") => &[Scenario],
        ("diagnose", "log") => &[GrpcLog, EventLog],
        (_, "log") => &[GrpcLog],
        (_, "state") => &[StackExport],
        (_, "base" | "new" | "baseline" | "folders") => &[Results],
        _ => return None,
    })
}

/// If bad input was something that another command takes, an error that says so. Otherwise `error`.
pub fn explain(error: Error, matches: &ArgMatches) -> Error {
    let (Error::BadInput(_), Some((command, arguments))) = (&error, matches.subcommand()) else { return error };
    let mistaken = arguments.ids().find_map(|argument| {
        let taken = taken(command, argument.as_str())?;
        let mut paths = arguments.try_get_many::<PathBuf>(argument.as_str()).ok()??;
        // With several paths, the error may be about the others too.
        let rest = if paths.len() > 1 { format!("\n\nerror: {error}") } else { String::new() };
        paths.find_map(|path| {
            let found = recognise(path);
            let kind = found.first().filter(|_| !found.iter().any(|kind| taken.contains(kind)))?;
            Some(format!("{} is {}, not {}. {}{rest}", path.display(), kind.name(), taken[0].name(), kind.advice(path)))
        })
    });
    mistaken.map_or(error, Error::BadInput)
}

/// All that `path` is: a folder can be several things. A pipe is not looked into, since that would use it up.
pub fn recognise(path: &Path) -> Vec<Input> {
    if path.is_dir() {
        let has_scenario = || {
            scenario::discover(&[path.to_owned()]).is_ok_and(|all| all.iter().any(|one| recognise(one) != [Project]))
        };
        let kinds = [
            (Results, path.join(RESULT_FILE).is_file() || path.join("events.jsonl").is_file()),
            (Project, scenario::project_file(path).is_some()),
            (Plugin, scenario::PLUGIN_FILES.iter().any(|name| path.join(name).is_file())),
        ];
        let mut kinds: Vec<_> = kinds.into_iter().filter_map(|(kind, is_so)| is_so.then_some(kind)).collect();
        kinds.extend((!kinds.is_empty() && has_scenario()).then_some(Scenario));
        return kinds;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let kind = match &*name {
        _ if !path.is_file() => None,
        _ if scenario::project_file(path).is_some() => Some(Project),
        name if scenario::PLUGIN_FILES.contains(&name) => Some(Plugin),
        name if name.starts_with("Pulumi.") && name.ends_with(".yaml") => Some(StackFile),
        name => by_contents(name, path),
    };
    Vec::from_iter(kind)
}

fn by_contents(name: &str, path: &Path) -> Option<Input> {
    let head = grpc_log::head(path);
    let json = head.replace('\n', "");
    let has_version_1 = ["\"version\":1,", "\"version\":1}"].iter().any(|text| json.contains(text));
    let is_log = json.contains("\"method\":\"/pulumirpc.");
    if head.lines().any(|line| line == "version:1") || json.starts_with("{\"version\":1,") && name != RESULT_FILE {
        return Some(Scenario);
    }
    match json.chars().next()? {
        '{' | '[' if is_log => Some(GrpcLog),
        '{' if event_log::is_entry(head.lines().next()?) => Some(EventLog),
        '{' if grpc_log::is_stack_export(path) && !has_version_1 => Some(StackExport),
        '{' if name == RESULT_FILE || json.contains("\"event\":\"run-started\"") => Some(Results),
        _ => None,
    }
}

impl Input {
    fn name(self) -> &'static str {
        match self {
            Scenario => "a scenario",
            Project => "a Pulumi project",
            StackFile => "a stack's configuration",
            Plugin => "a provider's source code",
            StackExport => "a stack export",
            GrpcLog => "a gRPC log",
            EventLog => "an engine event log",
            Results => "the results of a run",
        }
    }

    fn advice(self, path: &Path) -> String {
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        let folder = path.ancestors().find(|one| one.is_dir()).unwrap_or(".".as_ref());
        let (file, folder) = (quoted(path), folder);
        match self {
            Scenario | Project => format!("To run it, use `pulumi-stress run {file}`."),
            StackFile => format!("To run its project, use `pulumi-stress run {} --stack NAME`.", quoted(folder)),
            Plugin => format!("To test it, name it in a scenario: `providers: {{NAME: {{dir: {}}}}}`.", quoted(folder)),
            StackExport => {
                format!(
                    "To start from it, use `pulumi-stress run PROJECT --state {file}`; `import` makes a scenario of it."
                )
            }
            GrpcLog => format!("To explain it, use `pulumi-stress diagnose {file}`; `import` makes a scenario of it."),
            EventLog => format!("To see which operations never ended, use `pulumi-stress diagnose {file}`."),
            Results => {
                let results = folder.ancestors().find(|one| one.join(RESULT_FILE).is_file()).unwrap_or(folder);
                format!("To read them, use `pulumi-stress report {}`.", quoted(results))
            }
        }
    }
}
