//! A provider's released archive: how it gets into the cache.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use cache::download;
use flate2::read::MultiGzDecoder;
use model::spec::ProviderSpec;
use semver::Version;
use sha2::{Digest, Sha256};
use tar::EntryType;

use super::{locate::executable_name, release::Release};
use crate::process::emulation;

const KIND: &str = "providers";
/// The archive gets a folder of its own, so that it cannot forge the cache's marks.
const UNPACKED: &str = "plugin";
/// Several times the largest provider.
const MAX_BYTES: u64 = 8 << 30;
const MAX_ENTRIES: usize = 500_000;

struct Archive<'a> {
    release: Release<'a>,
    /// For messages.
    title: String,
    urls: Vec<String>,
    /// Its folder in the cache.
    key: String,
}

impl<'a> Archive<'a> {
    fn of(package: &'a str, spec: &'a ProviderSpec) -> anyhow::Result<Self> {
        // Both become part of a path and of a URL.
        let is_plain = package.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(is_plain, "cannot download the provider {package:?}: that is not a valid package name");
        let version = spec.version.as_deref().unwrap_or_default();
        Version::parse(version).ok().with_context(|| {
            format!("cannot download the provider {package} {version}: its `version` must be exact, such as 4.25.0")
        })?;
        let target = spec.target.unwrap_or_else(emulation::machine);
        let release = Release { name: package, version, target };
        let urls = release.sources(&spec.download_urls)?;
        let origin = spec.sha256.clone().unwrap_or_else(|| hex::encode(Sha256::digest(urls.join(" "))));
        let key = format!("{package}-v{version}-{}-{origin}", target.release_name());
        Ok(Self { release, title: format!("the provider {package} {version} for {target}"), urls, key })
    }
}

/// The executable, if it has been installed.
pub fn cached(package: &str, spec: &ProviderSpec) -> Option<PathBuf> {
    let folder = cache::complete(KIND, &Archive::of(package, spec).ok()?.key)?;
    Some(folder.join(UNPACKED).join(executable_name(package)))
}

pub fn install(package: &str, spec: &ProviderSpec, preparing: &dyn Fn(&str)) -> anyhow::Result<()> {
    let Archive { release, title, urls, key } = Archive::of(package, spec)?;
    if let Some(target) = spec.target {
        emulation::emulator(target).with_context(|| format!("cannot run {title}"))?;
    }
    preparing(&format!("downloading {title}"));
    let installed = cache::folder(KIND, &key, |folder| {
        let unpack = |archive: &Path| unpack(archive, &folder.join(UNPACKED), &executable_name(package));
        if let Some(sha256) = &spec.sha256 {
            return unpack(&download::fetch_with(&urls, sha256, |url, target| release.save(url, target))?);
        }
        let (archive, mut failures) = (folder.join("archive"), String::new());
        for url in &urls {
            let outcome = release.save(url, &archive).and_then(|()| unpack(&archive));
            _ = fs::remove_file(&archive);
            match outcome {
                Ok(()) => return Ok(()),
                Err(error) => failures += &format!("\n  {url}: {error:#}"),
            }
        }
        bail!("it is neither on PATH nor in Pulumi's plugin folder, and no download worked:{failures}")
    });
    installed.map(drop).with_context(|| format!("cannot get {title}"))
}

/// Leaves nothing behind unless it succeeds.
fn unpack(archive: &Path, folder: &Path, executable: &str) -> anyhow::Result<()> {
    fs::create_dir(folder)?;
    let unpacked = extract(archive, &folder.canonicalize()?).context("cannot unpack the archive").and_then(|()| {
        let path = folder.join(executable);
        ensure!(path.is_file(), "the archive has no {executable}");
        Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
    });
    unpacked.inspect_err(|_| _ = fs::remove_dir_all(folder))
}

fn extract(archive: &Path, folder: &Path) -> anyhow::Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(File::open(archive)?));
    archive.set_mask(0o022);
    let (mut bytes, mut links) = (0_u64, Vec::new());
    for (number, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "{path:?} lies outside it");
        bytes = bytes.saturating_add(entry.size());
        ensure!(bytes <= MAX_BYTES && number < MAX_ENTRIES, "it holds more than 8 GiB or {MAX_ENTRIES} files");
        match entry.header().entry_type() {
            EntryType::Symlink => links.push(path),
            EntryType::Regular | EntryType::Directory | EntryType::Link | EntryType::XGlobalHeader => {}
            _ => bail!("{path:?} is neither a file, a folder nor a link"),
        }
        // This refuses to write through a link that leads outside.
        entry.unpack_in(folder)?;
    }
    for link in links {
        let leads_outside = folder.join(&link).canonicalize().is_ok_and(|end| !end.starts_with(folder));
        ensure!(!leads_outside, "the link {link:?} leads outside it");
    }
    // The checksum comes last.
    io::copy(&mut io::Read::take(archive.into_inner(), MAX_BYTES), &mut io::sink())?;
    Ok(())
}
