//! What Pulumi's dynamic Terraform bridge needs of its environment.

use std::{collections::BTreeMap, env, ffi::OsString, fs, path::Path};

use model::spec::ProviderSpec;

/// Where it keeps the providers that it downloads. By default that is in the home folder, which goes with the run.
const CACHE: &str = "PULUMI_DYNAMIC_TF_PLUGIN_CACHE_DIR";

/// Gives a provider that may be the bridge a cache that lasts: the user's own, or else one in ours. Unless the scenario
/// sets up Terraform's logging itself, the bridge also writes its child's errors to `log`: it would drop a panic.
pub fn prepare(package: &str, spec: &ProviderSpec, log: &Path, env: &mut BTreeMap<OsString, OsString>) {
    if package != "terraform-provider" && spec.parameters.is_empty() && spec.parameterization.is_none() {
        return;
    }
    if let Some(folder) = env::var_os(CACHE).or_else(|| Some(cache::root().ok()?.join("terraform-providers").into())) {
        env.entry(CACHE.into()).or_insert(folder);
    }
    if !env.keys().any(|name| name.as_encoded_bytes().starts_with(b"TF_LOG")) {
        env.extend([("TF_LOG_PROVIDER".into(), "ERROR".into()), ("TF_LOG_PATH".into(), log.into())]);
    }
}

/// What the bridge's child has printed, without the time and the name that the log puts before each line.
pub fn child_errors(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let own_part = |line: &str| match line.split_once(" [ERROR] provider.") {
        Some((_, named)) => format!("{}\n", named.split_once(": ").unwrap_or_default().1),
        None => format!("{line}\n"),
    };
    String::from_utf8_lossy(&bytes).lines().map(own_part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepared(parameters: &[&str], set: &[&str]) -> Vec<OsString> {
        let mut env = set.iter().map(|name| (name.into(), "mine".into())).collect();
        let spec =
            ProviderSpec { parameters: parameters.iter().map(|text| text.to_string()).collect(), ..Default::default() };
        prepare("tls", &spec, Path::new("log"), &mut env);
        env.into_keys().collect()
    }

    #[test]
    fn only_a_parameterized_provider_is_told_of_the_cache_and_the_log() {
        assert_eq!(prepared(&["hashicorp/tls"], &[]), [CACHE, "TF_LOG_PATH", "TF_LOG_PROVIDER"]);
        assert_eq!(prepared(&["hashicorp/tls"], &["TF_LOG"]), [CACHE, "TF_LOG"]);
        assert_eq!(prepared(&[], &[]), [""; 0]);
    }
}
