//! The scenario's providers.

use serde_json::{Map, Value, json};

use super::Builder;
use crate::analyses::import::{
    recording::{RecordedProvider, Recording},
    state_file::STATE_FILE,
};

impl Builder<'_> {
    pub(super) fn provider(&mut self, package: &str, provider: &RecordedProvider, recording: &Recording) -> Value {
        let mut keys = provider.made_from.as_ref().map_or_else(Map::new, |made| self.parameters(package, made));
        // The version of a parameterized package's entry is that of its plugin.
        let plugin = provider.made_from.as_ref().map_or(Some(provider), |(name, _)| recording.providers.get(name));
        let is_valid = |version: &&str| semver::Version::parse(version.trim_start_matches('v')).is_ok();
        let version = plugin.and_then(RecordedProvider::version).filter(is_valid);
        if let Some(version) = version {
            let variable = self.claim(&format!("{package}_version"));
            keys.insert("version".into(), format!("${{{variable}}}").into());
            self.constants.insert(variable, version.into());
        }
        let config = self.settings(package, &provider.config.clone().unwrap_or_default());
        self.state.add_default_provider(package, version, config.clone());
        self.formatter.refers = false;
        keys.extend((!config.is_empty()).then(|| ("config".into(), self.formatter.bag(&config).into())));
        keys.into()
    }

    /// The keys that make `package` as the log did. The parameters can be neither scrambled nor masked and still work.
    fn parameters(&mut self, package: &str, (plugin, request): &(String, Value)) -> Map<String, Value> {
        let (key, parameters) = match &request["value"] {
            Value::Object(made) => {
                ("parameterization", json!({"version": made.get("version"), "value": made.get("value")}))
            }
            _ => ("parameters", request["args"]["args"].clone()),
        };
        if self.options.anonymize || parameters.is_null() || self.redactor.has_secret(&parameters) {
            self.notes
                .insert(format!("{package} is made from the plugin {plugin}: give it its `plugin` and `parameters`"));
            return Map::new();
        }
        self.formatter.refers = false;
        self.formatter.bag(&Map::from_iter([("plugin".into(), plugin.as_str().into()), (key.into(), parameters)]))
    }

    pub(super) fn settings(&mut self, whose: &str, settings: &Map<String, Value>) -> Map<String, Value> {
        let (kept, note) = self.redactor.settings(whose, settings);
        // A provider whose settings differ from those in the state may have all its resources replaced.
        let advice = format!(". What you put back must also go into that provider's `inputs` in {STATE_FILE}");
        self.notes.extend(note.map(|note| if self.versions.state.is_empty() { note } else { note + &advice }));
        kept
    }
}
