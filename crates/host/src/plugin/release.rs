//! Where a provider's released archive is, by the rules of Pulumi's `pluginDownloadURL`.

use std::{env, fs, path::Path};

use anyhow::{Context, bail};
use cache::http;
use model::Target;
use regex_lite::Regex;
use serde::Deserialize;

use super::locate::executable_name;

const OVERRIDES: &str = "PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES";
const GITHUB: &str = "api.github.com";
const BINARY: (&str, &str) = ("Accept", "application/octet-stream");

/// One build of a plugin.
pub struct Release<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub target: Target,
}

/// The part of GitHub's description of a release that lists its files.
#[derive(Deserialize)]
struct Listing {
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    url: String,
}

impl Release<'_> {
    /// The places to try, in order: `given`, or else Pulumi's own, after the user's overrides.
    pub fn sources(&self, given: &[String]) -> anyhow::Result<Vec<String>> {
        self.sources_with(given, &env::var(OVERRIDES).unwrap_or_default())
    }

    fn sources_with(&self, given: &[String], overrides: &str) -> anyhow::Result<Vec<String>> {
        let usual = [format!("github://{GITHUB}/pulumi"), "https://get.pulumi.com/releases/plugins".into()];
        let overrides = parse_overrides(overrides)?;
        let mut sources = Vec::new();
        for source in if given.is_empty() { &usual } else { given } {
            let source = self.with_repository(source);
            let replacement = overrides.iter().find_map(|(pattern, url)| replaced(&source, pattern, url));
            let is_overridden = replacement.is_some();
            sources.push(self.spelt_out(&replacement.unwrap_or(source)));
            // Whoever redirects Pulumi's first place does not want its second one asked.
            if is_overridden && given.is_empty() {
                break;
            }
        }
        Ok(sources)
    }

    fn file(&self) -> String {
        format!("{}-v{}-{}.tar.gz", executable_name(self.name), self.version, self.target.release_name())
    }

    fn with_repository(&self, source: &str) -> String {
        let bare = source.trim_end_matches('/');
        match bare.strip_prefix("github://") {
            Some(rest) if rest.matches('/').count() == 1 => format!("{bare}/pulumi-{}", self.name),
            _ => source.into(),
        }
    }

    /// Fills in the placeholders, and gives an HTTP source its file's name.
    fn spelt_out(&self, source: &str) -> String {
        let platform = self.target.release_name();
        let (os, arch) = platform.split_once('-').unwrap_or_default();
        let version = self.version.replace('+', "%2B");
        let values = [("${NAME}", self.name), ("${VERSION}", &version), ("${OS}", os), ("${ARCH}", arch)];
        let source = values.iter().fold(self.with_repository(source), |url, (name, value)| url.replace(name, value));
        let source = source.trim_end_matches('/');
        let is_folder = source.starts_with("http") && !source.contains(".tar.gz") && !source.ends_with(".tgz");
        if is_folder { format!("{source}/{}", self.file().replace('+', "%2B")) } else { source.into() }
    }

    /// Writes the archive from one of [`Self::sources`] to `target`.
    pub fn save(&self, source: &str, target: &Path) -> anyhow::Result<()> {
        let (scheme, rest) = source.split_once("://").unwrap_or_default();
        match (scheme, &rest.split('/').collect::<Vec<_>>()[..]) {
            ("github", [host, owner, repository]) => {
                self.save_from_github(host, &format!("{owner}/{repository}"), target)
            }
            ("github", _) => bail!("expected github://HOST/OWNER or github://HOST/OWNER/REPOSITORY"),
            ("gitlab", [host, project]) => {
                let (version, file) = (self.version, self.file());
                let url = format!("https://{host}/api/v4/projects/{project}/releases/v{version}/downloads/{file}");
                get(&url, BINARY, token("GITLAB_TOKEN").as_deref(), target)
            }
            ("gitlab", _) => bail!("expected gitlab://HOST/PROJECT_ID"),
            _ => http::save(source, &[], target),
        }
    }

    fn save_from_github(&self, host: &str, repository: &str, target: &Path) -> anyhow::Result<()> {
        let (version, file, token) = (self.version, self.file(), token("GITHUB_TOKEN"));
        if host == GITHUB {
            // A public release is also served outside the API, whose rate limit is low.
            let public = format!("https://github.com/{repository}/releases/download/v{version}/{file}");
            let outcome = http::save(&public, &[], target).context(public);
            if outcome.is_ok() || token.is_none() {
                return outcome;
            }
        }
        let api = format!("https://{host}/");
        let listing = format!("{api}repos/{repository}/releases/tags/v{version}");
        get(&listing, ("Accept", "application/json"), token.as_deref(), target).context(listing)?;
        let Listing { assets } = serde_json::from_slice(&fs::read(target)?).context("that is not a GitHub release")?;
        let asset = assets.iter().find(|asset| asset.name == file);
        let Asset { url, .. } = asset.with_context(|| format!("the release has no file {file}"))?;
        get(url, BINARY, token.as_deref().filter(|_| url.starts_with(&api)), target)
    }
}

fn token(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|token| !token.is_empty()).map(|token| format!("Bearer {token}"))
}

/// A token that has expired, or is for another repository, does not stand in the way of a public file.
fn get(url: &str, accept: (&str, &str), authorization: Option<&str>, target: &Path) -> anyhow::Result<()> {
    match authorization.map(|value| http::save(url, &[accept, ("Authorization", value)], target)) {
        Some(Err(error)) if http::is_denied(&error) => {
            http::save(url, &[accept], target).with_context(|| format!("with the token, {error}; without it"))
        }
        Some(outcome) => outcome,
        None => http::save(url, &[accept], target),
    }
}

fn parse_overrides(text: &str) -> anyhow::Result<Vec<(Regex, &str)>> {
    let mut overrides = Vec::new();
    for (number, entry) in (1..).zip(text.split_terminator(',')) {
        let pair = entry.split_once('=').filter(|(pattern, url)| !pattern.is_empty() && !url.is_empty());
        let (pattern, url) = pair.with_context(|| format!("entry {number} of {OVERRIDES} is not REGEX=URL"))?;
        overrides.push((Regex::new(pattern).with_context(|| format!("entry {number} of {OVERRIDES}"))?, url));
    }
    Ok(overrides)
}

/// `url` with the groups of `pattern` for `$1` and `${name}`, if that matches. Other placeholders stay.
fn replaced(source: &str, pattern: &Regex, url: &str) -> Option<String> {
    let (groups, mut url) = (pattern.captures(source)?, url.to_owned());
    for (number, name) in pattern.capture_names().enumerate() {
        let text = groups.get(number).map_or("", |group| group.as_str());
        for placeholder in [format!("${number}")].into_iter().chain(name.map(|name| format!("${{{name}}}"))) {
            url = url.replace(&placeholder, text);
        }
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "pulumi-resource-acme-v1.2.3-linux-arm64.tar.gz";

    fn sources(given: &[&str], overrides: &str) -> anyhow::Result<Vec<String>> {
        let release = Release { name: "acme", version: "1.2.3", target: "linux-arm64".parse().unwrap() };
        release.sources_with(&Vec::from_iter(given.iter().map(|url| url.to_string())), overrides)
    }

    #[test]
    fn a_release_is_sought_where_pulumi_seeks_it() {
        let usual = [
            "github://api.github.com/pulumi/pulumi-acme".into(),
            format!("https://get.pulumi.com/releases/plugins/{FILE}"),
        ];
        assert_eq!(sources(&[], "").unwrap(), usual);
        let given = ["github://api.github.com/acme/tools", "https://example.com/", "https://example.com/a.tar.gz"];
        assert_eq!(sources(&given, "").unwrap(), [given[0], &format!("https://example.com/{FILE}"), given[2]]);
    }

    #[test]
    fn an_override_keeps_its_groups_and_the_placeholders() {
        let overrides =
            "^nothing=x,^github://[^/]+/(?P<owner>[^/]+)/(.+)=https://example.com/${owner}/$2/${VERSION}/${OS}_${ARCH}";
        let expected = format!("https://example.com/pulumi/pulumi-acme/1.2.3/linux_arm64/{FILE}");
        assert_eq!(sources(&[], overrides).unwrap(), [expected]);
        for broken in ["a", "a=b,=c", "(=b"] {
            assert!(sources(&[], broken).unwrap_err().to_string().contains(OVERRIDES));
        }
    }
}
