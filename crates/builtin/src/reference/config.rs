//! The reference provider's configuration. An explicit provider gets it typed, a default one as text.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use pulumi_stress_proto::{
    rpc::{CheckFailure, ConfigureRequest},
    special,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tonic::Status;

use crate::{
    bags,
    faults::{Faults, Time},
};

#[derive(Default)]
pub struct Config {
    pub state_dir: Option<PathBuf>,
    pub existing: BTreeMap<String, Map<String, Value>>,
    pub cpu: Duration,
    pub latency: Duration,
    pub faults: Faults,
}

impl Config {
    /// Reads the settings that are known. Other keys, such as `version` or another provider's, are no concern of ours.
    pub fn read(settings: &Map<String, Value>) -> Result<Self, CheckFailure> {
        let mut config = Self::default();
        for (key, value) in settings {
            let value = special::revealed(value);
            if value.is_null() || special::descendants(value).any(special::is_unknown) {
                continue;
            }
            let failure = |cause| CheckFailure { property: key.clone(), reason: format!("{key}: {cause}") };
            config.set(key, value).map_err(failure)?;
        }
        Ok(config)
    }

    pub fn of(request: &ConfigureRequest) -> Result<Self, Status> {
        let variable = |(name, text): (&String, &String)| Some((name.rsplit(':').next()?.into(), text.clone().into()));
        let mut settings: Map<_, _> = request.variables.iter().filter_map(variable).collect();
        settings.extend(bags::decoded(&request.args.clone().into())?);
        Self::read(&settings).map_err(|failure| Status::invalid_argument(failure.reason))
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<(), serde_json::Error> {
        match key {
            "stateDir" => self.state_dir = Some(PathBuf::deserialize(value)?),
            "existing" => self.existing = structured(value)?,
            "cpu" => self.cpu = Time::deserialize(value)?.0,
            "latency" => self.latency = Time::deserialize(value)?.0,
            "faults" => self.faults = structured(value)?,
            _ => {}
        }
        Ok(())
    }
}

/// An object or array, or its JSON text.
fn structured<T: DeserializeOwned>(value: &Value) -> Result<T, serde_json::Error> {
    value.as_str().map_or_else(|| T::deserialize(value), serde_json::from_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_may_be_typed_text_secret_or_unknown() {
        for existing in [json!({"a": {}}), json!(r#"{"a": {}}"#), special::secret(json!({"a": {}}))] {
            let settings = json!({"existing": existing, "cpu": "2ms", "latency": special::unknown(), "version": "1"});
            let config = Config::read(settings.as_object().unwrap()).unwrap();
            assert_eq!((config.existing.len(), config.cpu.as_millis(), config.latency.as_millis()), (1, 2, 0));
        }
    }

    #[test]
    fn a_bad_setting_is_named() {
        let failure = Config::read(json!({"cpu": "much"}).as_object().unwrap()).err().unwrap();
        assert_eq!(failure.property, "cpu");
    }
}
