//! Which plugin a request asks for, and how a provider's inputs record that, so that the state alone can start it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use pulumi_stress_proto::{Bag, rpc::Parameterization};
use serde_json::{Map, Value, json};

/// The key of a provider's inputs that is the engine's own, and that the provider never sees.
pub const INTERNAL: &str = "__internal";

#[derive(Clone, Debug, Default)]
pub struct PluginRequest {
    /// The plugin's name and version.
    pub name: String,
    pub version: Option<String>,
    pub download_url: Option<String>,
    /// Makes the plugin serve a package of another name and version.
    pub parameterization: Option<Parameterization>,
    /// The plugin sees each variable that is a key here under the name that is its value.
    pub env_var_mappings: BTreeMap<String, String>,
}

impl PluginRequest {
    /// The package of the types that it serves.
    pub fn served(&self) -> &str {
        self.parameterization.as_ref().map_or(&self.name, |served| &served.name)
    }

    /// Such as `default_4_32_0`.
    pub fn default_provider_name(&self) -> String {
        let mut name = "default".to_owned();
        if let Some(version) = self.parameterization.as_ref().map(|served| &served.version).or(self.version.as_ref()) {
            name += &format!("_{}", version.trim_start_matches('v').replacen('-', "_", 1).replace(['.', '+'], "_"));
        }
        if let Some(url) = &self.download_url {
            let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.' | '-');
            let parts = url.split('/').filter(|part| !part.is_empty()).map(|part| part.replace(is_foreign, "_"));
            name += &format!("_{}", Vec::from_iter(parts).join("/"));
        }
        name
    }

    pub fn record_in(&self, inputs: &mut Map<String, Value>) {
        let mut internal = Map::new();
        internal.extend(self.download_url.clone().map(|url| ("pluginDownloadURL".into(), url.into())));
        if !self.env_var_mappings.is_empty() {
            internal.insert("envVarMappings".into(), json!(self.env_var_mappings));
        }
        let mut version = self.version.clone();
        if let Some(served) = &self.parameterization {
            internal.insert("name".into(), self.name.clone().into());
            internal.insert("version".into(), version.replace(served.version.clone()).into());
            internal.insert("parameterization".into(), BASE64_STANDARD.encode(&served.value).into());
        }
        if version.is_some() || !internal.is_empty() {
            inputs.insert(INTERNAL.into(), internal.into());
        }
        inputs.extend(version.map(|version| ("version".into(), version.into())));
    }

    /// What [`Self::record_in`] left in the inputs of a provider of the package `served`.
    pub fn recorded(served: &str, inputs: &Bag) -> Self {
        let internal = inputs.get(INTERNAL).and_then(|internal| internal.decode().ok()).unwrap_or_default();
        let text = |key: &str| internal[key].as_str().map(str::to_owned);
        let mut version = inputs.get("version").and_then(|version| version.as_str()).map(str::to_owned);
        let parameterization = text("parameterization").map(|value| Parameterization {
            name: served.into(),
            version: std::mem::replace(&mut version, text("version")).unwrap_or_default(),
            value: BASE64_STANDARD.decode(value).unwrap_or_default().into(),
        });
        Self {
            name: text("name").unwrap_or_else(|| served.into()),
            version,
            download_url: text("pluginDownloadURL"),
            parameterization,
            env_var_mappings: serde_json::from_value(internal["envVarMappings"].clone()).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameterized_package_comes_back_from_its_providers_inputs() {
        let package = PluginRequest {
            name: "bridge".into(),
            version: Some("1.0.0".into()),
            download_url: Some("https://example.test/plugins".into()),
            parameterization: Some(Parameterization {
                name: "tls".into(),
                version: "4.3.0-rc.1".into(),
                value: "p".into(),
            }),
            env_var_mappings: [("MINE".into(), "THEIRS".into())].into(),
        };
        assert_eq!(package.default_provider_name(), "default_4_3_0_rc_1_https_/example.test/plugins");
        let mut inputs = Map::new();
        package.record_in(&mut inputs);
        assert_eq!(inputs["version"], "4.3.0-rc.1");
        assert_eq!(format!("{:?}", PluginRequest::recorded("tls", &Bag::encode(&inputs))), format!("{package:?}"));
    }
}
