//! What the benchmarks share.

pub mod measure;
pub mod table;

/// The SHA-256 of the manifest with cert-manager's six CRDs.
pub const CERT_MANAGER_V1_8_0: &str = "9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134";
