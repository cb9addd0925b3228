//! Finds a provider's executable as Pulumi does, and tells what it is built for.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use cache::plugin_folder;
use model::{
    Target,
    spec::{ProviderSource, ProviderSpec},
};
use semver::Version;

use super::download;
use crate::process::{Platform, binary, emulation};

/// Downloads what these providers lack, and tells where the run really happens. Commands are found from `dir`.
pub fn prepare<'a>(
    providers: impl Iterator<Item = (&'a String, &'a ProviderSpec)>,
    dir: &Path,
    preparing: &dyn Fn(&str),
) -> anyhow::Result<Platform> {
    let mut targets = Vec::new();
    for (package, spec) in providers {
        let built_for = match &spec.source {
            ProviderSource::Lookup => {
                if spec.version.is_some() && find(package, spec).is_none() {
                    download::install(spec.plugin_of(package), spec, preparing)?;
                }
                find(package, spec).and_then(|executable| binary::target(&executable))
            }
            ProviderSource::Command(command) => {
                let path = spec.environment.set.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
                command.first().and_then(|program| binary::target(&which::which_in(program, path, dir).ok()?))
            }
            ProviderSource::Reference | ProviderSource::Echo(_) => Some(Target::OWN),
            ProviderSource::Attach(_) | ProviderSource::Folder(_) => None,
        };
        if let Some(found) = built_for {
            let wanted = spec.target.unwrap_or(found);
            ensure!(found == wanted, "the provider {package} is built for {found}, but its `target` is {wanted}");
            emulation::emulator(found).with_context(|| format!("cannot run the provider {package}"))?;
        }
        // Of a script or an attached provider, we know only what the scenario says.
        targets.extend(built_for.or(spec.target));
    }
    Ok(Platform::of(&targets))
}

/// The executable for a provider without a `command`. It needs no network.
pub fn provider(package: &str, spec: &ProviderSpec) -> anyhow::Result<PathBuf> {
    find(package, spec).with_context(|| {
        let package = spec.plugin_of(package);
        let version = spec.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        let target = spec.target.map(|target| format!(" for {target}")).unwrap_or_default();
        format!(
            "the provider {package}{version}{target} is missing: {} is neither on PATH nor in {}. Install it with \
             `pulumi plugin install resource {package}{version}`, or give it a `version` to download, a `command` or \
             a `builtin` under `providers`",
            executable_name(package),
            plugin_folder().display()
        )
    })
}

pub(super) fn executable_name(package: &str) -> String {
    format!("pulumi-resource-{package}")
}

/// On PATH, whatever its version; else that version, or the newest, in the plugin folder; else among our downloads.
fn find(package: &str, spec: &ProviderSpec) -> Option<PathBuf> {
    let package = spec.plugin_of(package);
    let name = executable_name(package);
    let is_set = |flag: String| flag == "1" || flag.eq_ignore_ascii_case("true");
    // A scenario that names an archive does not want whatever is on PATH.
    let names_an_archive = spec.sha256.is_some() || !spec.download_urls.is_empty();
    let ignores_path = names_an_archive || env::var("PULUMI_IGNORE_AMBIENT_PLUGINS").is_ok_and(is_set);
    let ambient = which::which_all(&name).into_iter().flatten().filter(|_| !ignores_path);
    let installed = installed(&plugin_folder(), package, spec.version.as_deref()).map(|folder| folder.join(&name));
    let fits = |executable: &PathBuf| {
        spec.target.is_none_or(|wanted| binary::target(executable).unwrap_or_else(emulation::machine) == wanted)
    };
    ambient.chain(installed).find(fits).or_else(|| download::cached(package, spec))
}

/// The executable of a language's host: on PATH, beside the Pulumi CLI, or in the plugin folder.
pub fn language_host(language: &str) -> anyhow::Result<PathBuf> {
    let name = format!("pulumi-language-{language}");
    let beside_cli = || Some(which::which("pulumi").ok()?.canonicalize().ok()?.with_file_name(&name));
    let installed = || Some(newest(&plugin_folder(), &format!("language-{language}-v"), "")?.join(&name));
    let found = which::which(&name).ok().into_iter().chain(beside_cli()).chain(installed()).find(|path| path.is_file());
    found.filter(|_| !language.contains('/')).with_context(|| {
        format!("the program needs {name}, which comes with the Pulumi CLI: install that, or put {name} on PATH")
    })
}

/// The newest schema of a package that the Pulumi CLI has kept.
pub fn cached_schema(package: &str) -> Option<PathBuf> {
    newest(&plugin_folder().with_file_name("schemas"), &format!("{package}-"), ".json")
}

/// Of the entries whose name is a version between `prefix` and `suffix`.
fn newest(folder: &Path, prefix: &str, suffix: &str) -> Option<PathBuf> {
    let versioned = folder.read_dir().ok()?.flatten().filter_map(|entry| {
        let version = Version::parse(entry.file_name().to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?).ok()?;
        Some((version, entry.path()))
    });
    versioned.max().map(|(_, path)| path)
}

fn installed(plugins: &Path, package: &str, wanted: Option<&str>) -> Option<PathBuf> {
    let prefix = format!("resource-{package}-v");
    let wanted = wanted.map(|version| Version::parse(version.trim_start_matches('v')).ok());
    let candidates = plugins.read_dir().ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let version = Version::parse(name.strip_prefix(&prefix)?).ok()?;
        let is_whole = entry.path().is_dir() && !plugins.join(format!("{name}.partial")).exists();
        let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.as_ref() == Some(&version));
        (is_whole && is_wanted).then(|| (version.pre.is_empty(), version, entry.path()))
    });
    candidates.max().map(|(_, _, folder)| folder)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn takes_the_exact_version_or_the_newest_stable_one_that_is_whole() {
        let plugins = tempfile::tempdir().unwrap();
        for name in ["aws-v1.9.0", "aws-v1.10.0", "aws-v2.0.0-alpha.1", "aws-v3.0.0", "aws-native-v9.0.0"] {
            fs::create_dir(plugins.path().join(format!("resource-{name}"))).unwrap();
        }
        fs::write(plugins.path().join("resource-aws-v3.0.0.partial"), "").unwrap();
        let found = |version| Some(installed(plugins.path(), "aws", version)?.file_name()?.to_str()?.to_owned());
        assert_eq!(found(None).as_deref(), Some("resource-aws-v1.10.0"));
        assert_eq!(found(Some("1.9.0")).as_deref(), Some("resource-aws-v1.9.0"));
        assert_eq!(found(Some("3.0.0")), None);
    }
}
