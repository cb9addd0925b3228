//! Finds a provider's executable as Pulumi does.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Context;
use semver::Version;

/// `pulumi-resource-NAME` on PATH, whatever its version; else that version, or the newest, in the plugin folder.
pub fn provider(package: &str, version: Option<&str>) -> anyhow::Result<PathBuf> {
    let executable = format!("pulumi-resource-{package}");
    let ignore_path =
        env::var("PULUMI_IGNORE_AMBIENT_PLUGINS").is_ok_and(|flag| flag == "1" || flag.eq_ignore_ascii_case("true"));
    if !ignore_path && let Ok(found) = which::which(&executable) {
        return Ok(found);
    }
    let home = env::var_os("PULUMI_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".pulumi")));
    let plugins = std::path::absolute(home.unwrap_or_default().join("plugins"))?;
    installed(&plugins, package, version).map(|folder| folder.join(&executable)).with_context(|| {
        let version = version.map(|version| format!(" {version}")).unwrap_or_default();
        format!(
            "the provider {package}{version} is missing: {executable} is neither on PATH nor in {}. Install it with \
             `pulumi plugin install resource {package}{version}`, or give it a `command` or a `builtin` under `providers`",
            plugins.display()
        )
    })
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
