//! Downloads, known by their SHA-256 and kept in the cache.

use std::{
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

const KIND: &str = "downloads";
const FILE: &str = "content";

/// The file with this SHA-256: from the cache, else from `PULUMI_STRESS_MIRROR`, else from the first URL that has it.
pub fn fetch(urls: &[String], sha256: &str) -> anyhow::Result<PathBuf> {
    fetch_with(urls, sha256, |url, target| crate::http::save(url, &[], target))
}

/// [`fetch`], for URLs that only `save` knows how to download.
pub fn fetch_with(
    urls: &[String],
    sha256: &str,
    save: impl Fn(&str, &Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let sha256 = checked(sha256)?;
    let folder = crate::folder(KIND, &sha256, |folder| {
        let target = folder.join(FILE);
        if let Some(mirrored) = mirrored(&sha256) {
            fs::copy(&mirrored, &target).with_context(|| format!("cannot copy {} to the cache", mirrored.display()))?;
            return Ok(());
        }
        let mut failures = String::new();
        for url in urls {
            match save(url, &target).and_then(|()| Ok(sha256_of(&target)?)) {
                Ok(found) if found == sha256 => return Ok(()),
                Ok(found) => failures += &format!("\n  {url}: its SHA-256 is {found}"),
                Err(error) => failures += &format!("\n  {url}: {error:#}"),
            }
            _ = fs::remove_file(&target);
        }
        bail!(
            "cannot download the file with SHA-256 {sha256}:{failures}\n\
             Without a network, put a copy in a folder and set PULUMI_STRESS_MIRROR to that folder."
        )
    })?;
    Ok(folder.join(FILE))
}

/// The file with this SHA-256, if it can be had without a network.
pub fn at_hand(sha256: &str) -> Option<PathBuf> {
    let sha256 = checked(sha256).ok()?;
    let cached = crate::root().ok().map(|root| root.join(KIND).join(&sha256).join(FILE));
    cached.filter(|path| sha256_of(path).is_ok_and(|found| found == sha256)).or_else(|| mirrored(&sha256))
}

/// `sha256` in lower case, if it is one.
pub fn checked(sha256: &str) -> anyhow::Result<String> {
    if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        bail!("a SHA-256 is 64 hexadecimal digits");
    }
    Ok(sha256.to_ascii_lowercase())
}

pub fn sha256_of(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (fs::File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// Files in the mirror may have any name. Small ones are tried first, since they are quick to rule out.
fn mirrored(sha256: &str) -> Option<PathBuf> {
    let mirror = env::var_os("PULUMI_STRESS_MIRROR").filter(|folder| !folder.is_empty())?;
    let mut files = files_under(Path::new(&mirror)).ok()?;
    files.sort_by_cached_key(|path| (!path.ends_with(sha256), path.metadata().map_or(0, |metadata| metadata.len())));
    files.into_iter().find(|path| sha256_of(path).is_ok_and(|found| found == sha256))
}

/// Every regular file below `folder`, sorted. Links to folders are not followed, since they may loop.
pub fn files_under(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1) {
        files.extend(Some(entry?.into_path()).filter(|path| path.is_file()));
    }
    files.sort();
    Ok(files)
}
