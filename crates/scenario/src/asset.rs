//! Assets and archives in wire form. Providers tell by the hash whether one has changed.

use std::{io, path::Path};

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

pub fn from_assets(assets: &Value) -> Result<Value, String> {
    let members = assets.as_object().ok_or_else(|| format!("expected a map, but found {}", describe(assets)))?;
    let mut lines = Vec::new();
    for (name, member) in members {
        if !matches!(special::signature(member), Some(ASSET | ARCHIVE)) {
            return Err(format!("expected `{name}` to be an asset or an archive, but found {}", describe(member)));
        }
        lines.push(format!("{} {name}\n", member["hash"]));
    }
    lines.sort();
    Ok(json!({ SIGNATURE: ARCHIVE, "hash": hash(&lines.concat()), "assets": assets }))
}

/// Gives a hash to each asset and archive in a program's value that lacks one. Paths are relative to `dir`.
pub fn add_hashes(value: &mut Value, dir: &Path) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| add_hashes(item, dir))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| add_hashes(field, dir))?,
        _ => {}
    }
    let Some(signature @ (ASSET | ARCHIVE)) = special::signature(value) else { return Ok(()) };
    let given = |key: &str| value[key].as_str().filter(|text| !text.is_empty());
    let mut hashed = match (given("hash"), given("path"), given("uri")) {
        (Some(_), ..) => return Ok(()),
        (_, Some(path), _) => from_path(signature, &dir.join(path))?,
        (_, _, Some(uri)) => from_uri(signature, uri)?,
        _ if signature == ARCHIVE => from_assets(value.get("assets").unwrap_or(&json!({})))?,
        _ => from_text(given("text").unwrap_or_default()),
    };
    value["hash"] = hashed["hash"].take();
    Ok(())
}

fn hash_path(signature: &str, path: &Path) -> Result<String, String> {
    let hashed = match path.metadata() {
        Ok(metadata) if metadata.is_dir() && signature == ARCHIVE => hash_folder(path),
        Ok(metadata) if !metadata.is_file() => Err(io::Error::other("it is not a file")),
        _ => download::sha256_of(path),
    };
    hashed.map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn hash_folder(folder: &Path) -> io::Result<String> {
    let mut lines = String::new();
    for file in download::files_under(folder)? {
        lines += &format!("{} {}\n", download::sha256_of(&file)?, file.strip_prefix(folder).unwrap_or(&file).display());
    }
    Ok(hash(&lines))
}
