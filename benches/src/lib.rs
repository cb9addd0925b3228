//! What the benchmarks share.

use std::{env, path::PathBuf};

use anyhow::Context;

/// The SHA-256 of the manifest with cert-manager's six CRDs.
pub const CERT_MANAGER_V1_8_0: &str = "9657b2e29b6f4c54edca3568cb0052b04a0f38550fe9dbba2304aeb96b644134";

/// The `pulumi-stress` that was built with the same profile as the running benchmark.
pub fn executable() -> anyhow::Result<PathBuf> {
    let own = env::current_exe()?;
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join("pulumi-stress")).find(|path| path.is_file());
    found.context("pulumi-stress is not built: run `cargo build --release`")
}
