//! Providers' schemas, kept for as long as the build that gave them is the same.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use model::spec::{ProviderSource, ProviderSpec};
use sha2::{Digest, Sha256};

use super::locate;
use crate::process::binary;

const KIND: &str = "schemas";
const FILE: &str = "schema.json";

/// Stands for a provider's files and parameters.
pub struct Build {
    pub key: String,
    /// A compiled provider's schema follows from those alone. A script's also follows from whatever it imports.
    is_compiled: bool,
}

impl Build {
    /// None for a provider that is built in or attached. `dir` is the scenario's folder, `tmp` the run's, and
    /// `version` what the provider has said of itself.
    pub fn of(package: &str, spec: &ProviderSpec, [dir, tmp]: [&Path; 2], version: Option<&str>) -> Option<Self> {
        let (executable, arguments) = match &spec.source {
            ProviderSource::Lookup => (locate::provider(package, spec).ok()?, &[][..]),
            ProviderSource::Command(command) => {
                let path = spec.environment.set.get("PATH").map(Into::into).or_else(|| env::var_os("PATH"));
                (which::which_in(command.first()?, path, dir).ok()?, &command[1..])
            }
            _ => return None,
        };
        let words = arguments.iter().chain(&spec.parameters);
        let files: Vec<PathBuf> =
            [executable.clone()].into_iter().chain(words.clone().map(|word| dir.join(word))).collect();
        let stamp = |file: &PathBuf| file.metadata().ok().map(|it| (file.clone(), it.len(), it.modified().ok()));
        let stamps = Vec::from_iter(files.iter().filter_map(stamp));
        let identity = format!(
            "{stamps:?} {:?} {:?} {:?} {version:?}",
            Vec::from_iter(words),
            spec.parameterization,
            spec.environment.set
        );
        let key = hex::encode(Sha256::digest(identity.replace(&*tmp.to_string_lossy(), "")));
        let is_compiled = arguments.is_empty()
            && binary::target(&executable).is_some()
            && !spec.parameters.iter().any(|word| dir.join(word).is_dir());
        Some(Self { key, is_compiled })
    }

    pub fn stored_schema(&self) -> Option<String> {
        fs::read_to_string(cache::complete(KIND, &self.key).filter(|_| self.is_compiled)?.join(FILE)).ok()
    }

    /// Without a cache that can be written, the provider is simply asked again.
    pub fn store_schema(&self, schema: &str) {
        if self.is_compiled {
            _ = cache::folder(KIND, &self.key, |folder| Ok(fs::write(folder.join(FILE), schema)?));
        }
    }
}
