//! What Pulumi's dynamic Terraform bridge needs of its environment.

use std::{collections::BTreeMap, env, ffi::OsString};

use model::spec::ProviderSpec;

/// Where it keeps the providers that it downloads. By default that is in the home folder, which goes with the run.
const CACHE: &str = "PULUMI_DYNAMIC_TF_PLUGIN_CACHE_DIR";

/// Gives a provider that may be the bridge a cache that lasts: the user's own, or else one in ours.
pub fn add_cache(package: &str, spec: &ProviderSpec, env: &mut BTreeMap<OsString, OsString>) {
    let may_be_bridge =
        package == "terraform-provider" || !spec.parameters.is_empty() || spec.parameterization.is_some();
    let folder = env::var_os(CACHE).or_else(|| Some(cache::root().ok()?.join("terraform-providers").into()));
    if let Some(folder) = folder.filter(|_| may_be_bridge) {
        env.entry(CACHE.into()).or_insert(folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_parameterized_provider_is_told_of_the_cache() {
        let told = |parameters: Vec<String>| {
            let mut env = BTreeMap::new();
            add_cache("tls", &ProviderSpec { parameters, ..ProviderSpec::default() }, &mut env);
            env.contains_key(&OsString::from(CACHE))
        };
        assert_eq!([told(vec!["hashicorp/tls".into()]), told(Vec::new())], [true, false]);
    }
}
