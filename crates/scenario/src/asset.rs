//! Assets and archives in wire form. Providers tell by the hash whether one has changed.

use std::{
    collections::HashSet,
    fs, io,
    path::{Component, Path, PathBuf},
};

use cache::download;
use pulumi_stress_proto::special::{self, ARCHIVE, ASSET, SIGNATURE};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::function::describe;

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

pub fn from_text(text: &str) -> Value {
    json!({ SIGNATURE: ASSET, "hash": hash(text), "text": text })
}

pub fn from_path(signature: &str, path: &Path) -> Result<Value, String> {
    Ok(json!({ SIGNATURE: signature, "hash": hash_path(signature, path)?, "path": path.to_string_lossy() }))
}

/// Fetching what is remote is left to the provider, so its URI stands for its contents.
pub fn from_uri(signature: &str, uri: &str) -> Result<Value, String> {
    let hash = match uri.split_once("://") {
        Some(("file", path)) => hash_path(signature, Path::new(path))?,
        Some(("http" | "https", _)) => hash(uri),
        _ => return Err("expected a URL that starts with https://, http:// or file://".to_owned()),
    };
    Ok(json!({ SIGNATURE: signature, "hash": hash, "uri": uri }))
}

/// Paths in `assets` are relative to `dir`.
pub fn from_assets(assets: &Value, dir: &Path) -> Result<Value, String> {
    let mut tar = TarHash::default();
    tar.add_members(Path::new(""), assets, dir)?;
    Ok(json!({ SIGNATURE: ARCHIVE, "hash": tar.finish(), "assets": assets }))
}

/// Gives a hash to each asset and archive in a program's value that lacks one, and drops the fields that are an SDK's
/// own. Paths are relative to `dir`.
pub fn add_hashes(value: &mut Value, dir: &Path) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| add_hashes(item, dir))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| add_hashes(field, dir))?,
        _ => {}
    }
    let Some(signature @ (ASSET | ARCHIVE)) = special::signature(value) else { return Ok(()) };
    let is_field = |key: &str| [SIGNATURE, "hash", "text", "path", "uri", "assets"].contains(&key);
    let signature = if signature == ASSET { ASSET } else { ARCHIVE };
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| is_field(key)));
    let given = |key| field(value, key);
    let mut hashed = match (given("hash"), given("path"), given("uri")) {
        (Some(_), ..) => return Ok(()),
        (_, Some(path), _) => from_path(signature, &dir.join(path))?,
        (_, _, Some(uri)) => from_uri(signature, uri)?,
        _ if signature == ARCHIVE => from_assets(value.get("assets").unwrap_or(&json!({})), dir)?,
        _ => from_text(given("text").unwrap_or_default()),
    };
    value["hash"] = hashed["hash"].take();
    Ok(())
}

/// Makes each asset and archive whose path does not exist an empty one, and tells `missing` that path.
pub fn empty_missing(value: &mut Value, dir: &Path, missing: &impl Fn(&str)) {
    if let Some(signature @ (ASSET | ARCHIVE)) = special::signature(value)
        && let Some(path) = field(value, "path").filter(|path| !dir.join(path).exists())
    {
        missing(path);
        *value = if signature == ASSET { from_text("") } else { json!({ SIGNATURE: ARCHIVE, "assets": {} }) };
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| empty_missing(item, dir, missing)),
        Value::Object(fields) => fields.values_mut().for_each(|field| empty_missing(field, dir, missing)),
        _ => {}
    }
}

fn hash_path(signature: &str, path: &Path) -> Result<String, String> {
    let hashed = match path.metadata() {
        Ok(metadata) if metadata.is_dir() && signature == ARCHIVE => {
            let mut tar = TarHash::default();
            tar.add_path(Path::new(""), path).map(|()| tar.finish())
        }
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a file")),
        _ => download::sha256_of(path),
    };
    hashed.map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn field<'a>(asset: &'a Value, key: &str) -> Option<&'a str> {
    asset[key].as_str().filter(|text| !text.is_empty())
}

/// Pulumi's hash of an archive is that of the tar file which Go would write for it.
#[derive(Default)]
struct TarHash {
    hasher: Sha256,
    names: HashSet<PathBuf>,
}

impl TarHash {
    const BLOCK: usize = 512;

    fn add_members(&mut self, root: &Path, assets: &Value, dir: &Path) -> Result<(), String> {
        let members = assets.as_object().ok_or_else(|| format!("expected a map, but found {}", describe(assets)))?;
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(name, _)| *name);
        for (name, member) in members {
            if !matches!(special::signature(member), Some(ASSET | ARCHIVE)) {
                return Err(format!("expected `{name}` to be an asset or an archive, but found {}", describe(member)));
            }
            let (name, uri) = (root.join(name), field(member, "uri"));
            if let Some(path) = field(member, "path").or_else(|| uri?.strip_prefix("file://")) {
                self.add_path(&name, &dir.join(path)).map_err(|cause| format!("cannot read {path}: {cause}"))?;
            } else if let Some(assets) = member.get("assets") {
                self.add_members(&name, assets, dir)?;
            } else {
                self.add(&name, uri.or(field(member, "text")).or(field(member, "hash")).unwrap_or_default().as_bytes());
            }
        }
        Ok(())
    }

    fn add_path(&mut self, name: &Path, path: &Path) -> io::Result<()> {
        if !path.is_dir() {
            return fs::read(path).map(|contents| self.add(name, &contents));
        }
        for file in download::files_under(path)? {
            let inside = file.strip_prefix(path).unwrap_or(&file);
            if !inside.iter().any(|part| part == ".pulumi") {
                self.add(&name.join(inside), &fs::read(&file)?);
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &Path, contents: &[u8]) {
        let name: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
        let header = Self::header(&name.to_string_lossy(), contents.len());
        if self.names.insert(name) {
            self.hasher.update(header);
            self.hasher.update(contents);
            self.hasher.update(vec![0; contents.len().next_multiple_of(Self::BLOCK) - contents.len()]);
        }
    }

    /// In the USTAR format. Go has another for a name that does not fit, so the hash is then not Pulumi's.
    fn header(name: &str, size: usize) -> String {
        let slash = name.match_indices('/').map(|(at, _)| at).take_while(|at| *at <= 155).last();
        let (prefix, name) = slash.filter(|_| name.len() > 100).map_or(("", name), |at| (&name[..at], &name[at + 1..]));
        let (none, mode, zero) = ("", "0000600\0", "0000000\0");
        let before = format!("{name:\0<100}{mode}{zero}{zero}{size:011o}\0{:011}\0", 0);
        let after = format!("0{none:\0<100}ustar\x0000{none:\0<64}{zero}{zero}{prefix:\0<167}");
        let checksum: u32 = before.bytes().chain([b' '; 8]).chain(after.bytes()).map(u32::from).sum();
        format!("{before}{checksum:06o}\0 {after}")
    }

    fn finish(self) -> String {
        hex::encode(self.hasher.chain_update([0; 2 * Self::BLOCK]).finalize())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_and_an_archive_of_its_files_have_pulumis_hash() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("file"), "red").unwrap();
        let whole = from_path(ARCHIVE, folder.path()).unwrap();
        assert_eq!(whole["hash"], "753ad254620bfe930201f1c7ea5076205e83d4f0f8a8491c0d4f14000cfb85e5");
        for assets in [json!({"file": from_text("red")}), json!({".": whole})] {
            assert_eq!(from_assets(&assets, folder.path()).unwrap()["hash"], whole["hash"]);
        }
    }
}
