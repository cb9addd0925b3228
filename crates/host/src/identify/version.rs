//! The versions of a running process, from its files. Nothing is run to find them.

use std::{fs, path::Path};

use model::Job;
use stacks::Language;

use super::{Identified, Seen, file_name, names};
use crate::stack_source::{BuildInfo, InspectedProcess};

#[derive(Debug, Default)]
pub struct Versions {
    /// Of the CLI or plugin itself.
    pub own: Option<String>,
    /// Such as `go1.24.1` or `python3.12`.
    pub runtime: Option<String>,
}

impl Versions {
    pub fn of(process: &Identified) -> Self {
        let (subject, seen) =
            (InspectedProcess::new(&process.member, None), Seen::new(&process.member, process.member.arguments()));
        let build = BuildInfo::of(&subject);
        let file = seen.folder.join(names::script(&seen).map_or(&*seen.executable, Path::new));
        let is_plugin = process.is_principal && process.component.job == Job::Provider;
        let own = (is_plugin.then(|| of_plugin_folder(&file)).flatten())
            .or_else(|| of_go(&build.as_ref()?.modules, &process.component.name))
            .or_else(|| of_package(&file).filter(|_| is_plugin && subject.language == Language::Node));
        let runtime = match subject.language {
            Language::Go => build.map(|build| build.go),
            Language::Python => Some(file_name(&subject.executable).into()),
            Language::Node => Some(format!("node{}", of_node(&subject.executable).unwrap_or_default())),
            Language::Java | Language::Native => None,
        };
        Self { own: own.map(|version| version.trim_start_matches('v').into()), runtime }
    }
}

pub(super) fn is_cli(subject: &InspectedProcess) -> bool {
    let is_cli = |path: &str| path.starts_with("github.com/pulumi/pulumi/pkg/") && path.ends_with("/cmd/pulumi");
    BuildInfo::of(subject).is_some_and(|build| field(&build.modules, "path").is_some_and(is_cli))
}

fn field<'a>(modules: &'a str, name: &str) -> Option<&'a str> {
    modules.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'))
}

fn of_plugin_folder(file: &Path) -> Option<String> {
    file.iter().find_map(|folder| Some(folder.to_str()?.strip_prefix("resource-")?.rsplit_once("-v")?.1.into()))
}

/// What the linker was told, or else the version of the module that it was built from.
fn of_go(modules: &str, name: &str) -> Option<String> {
    let flags = modules.lines().find(|line| line.starts_with("build\t-ldflags="));
    let told = flags.and_then(|flags| flags.split_once("ersion.Version=")?.1.split([' ', '"', '\'']).next());
    let versions = modules.lines().filter_map(|line| match line.split('\t').collect::<Vec<_>>()[..] {
        ["mod" | "dep", module, version, ..] if version.starts_with('v') => Some((module, version)),
        _ => None,
    });
    let (main, provider) = (field(modules, "path").unwrap_or_default(), format!("/pulumi-{name}/provider"));
    let own = versions.filter(|(module, _)| main.starts_with(module) || module.contains(&provider));
    told.or(own.max_by_key(|(module, _)| module.len()).map(|(_, version)| version)).map(Into::into)
}

fn of_package(script: &Path) -> Option<String> {
    let text = script.ancestors().take(5).find_map(|folder| fs::read(folder.join("package.json")).ok())?;
    Some(serde_json::from_slice::<serde_json::Value>(&text).ok()?["version"].as_str()?.into())
}

/// From the header that comes with it.
fn of_node(executable: &Path) -> Option<String> {
    let header = fs::read_to_string(executable.parent()?.parent()?.join("include/node/node_version.h")).ok()?;
    let part = |name| header.split_once(&format!("#define NODE_{name}_VERSION "))?.1.lines().next();
    Some(format!("{}.{}.{}", part("MAJOR")?, part("MINOR")?, part("PATCH")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_go_plugins_version_is_what_the_linker_was_told_or_else_its_modules() {
        let modules =
            "path\tacme.dev/a/provider/cmd\nmod\tacme.dev/a/provider\tv1.2.0\th1:\ndep\tacme.dev/b\tv9.0.0\th1:\n";
        assert_eq!(of_go(modules, "a").unwrap(), "v1.2.0");
        assert_eq!(of_go(&modules.replace("v1.2.0", "(devel)"), "a"), None);
        let flags = "build\t-ldflags=\"-s -X acme.dev/a/version.Version=v1.3.0\"\n";
        assert_eq!(of_go(&format!("{modules}{flags}"), "a").unwrap(), "v1.3.0");
    }
}
