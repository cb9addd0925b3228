//! Inputs for the benchmarks in this repository. Not part of the library's interface.

use cache::download;
use scenario::generate::Shape;
use serde_json::Value;

/// What `fn::generate` makes for the shape `crd`.
pub fn generated_crd(index: usize, depth: usize, bytes: usize) -> Value {
    Shape::Crd { depth, bytes }.generate(1, "bench", index)
}

/// The manifest with this SHA-256, if it can be had without a network.
pub fn mirrored_text(sha256: &str) -> Result<String, String> {
    let path = download::at_hand(sha256).ok_or("it is neither in the cache nor in PULUMI_STRESS_MIRROR")?;
    std::fs::read_to_string(path).map_err(|error| error.to_string())
}

pub fn mirrored_manifest(sha256: &str) -> Result<Vec<Value>, String> {
    manifest_objects(&mirrored_text(sha256)?)
}

pub fn manifest_objects(text: &str) -> Result<Vec<Value>, String> {
    yaml::manifest_objects(text)
}

pub fn manifest_text(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{}", yaml::to_string(object))).collect()
}
