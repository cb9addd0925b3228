//! The stack's configuration, in the forms in which programs and providers get it.

use std::collections::BTreeMap;

use host::program::Prepared;
use model::timeline::{EngineEvent, EventKind};
use pulumi_stress_proto::{Bag, special};
use scenario::Stack;
use serde_json::{Map, Value};

use super::{Engine, marshal};

const AUTONAMING: &str = "pulumi:autonaming";
const DISABLED_DEFAULTS: &str = "pulumi:disable-default-providers";
/// These run a program's own code, and so get all of its configuration.
const DYNAMIC_PROVIDERS: [&str; 2] = ["pulumi-nodejs", "pulumi-python"];

/// By `NAMESPACE:KEY`.
pub struct StackConfig(Map<String, Value>);

impl StackConfig {
    /// Its secrets are masked from now on.
    pub fn new(engine: &Engine, stack: &Stack, program: Option<&Prepared>) -> Self {
        let defaults = program.into_iter().flat_map(|program| program.config());
        let qualified = |(key, value): (String, Value)| match key.contains(':') {
            true => (key.replacen(":config:", ":", 1), value),
            false => (format!("{}:{key}", engine.project), value),
        };
        let mut config: Map<_, _> = defaults.chain(stack.config.clone()).map(qualified).collect();
        for (package, spec) in &stack.providers {
            config.extend(spec.config.iter().map(|(key, value)| (format!("{package}:{key}"), value.clone())));
        }
        engine.recorder.learn_secrets(Bag::encode(&config).bytes());
        if config.contains_key(AUTONAMING) {
            engine.recorder.record(EventKind::Engine(EngineEvent::OptionIgnored { option: AUTONAMING.into() }));
        }
        Self(config)
    }

    /// As programs and components get it: all as text, and the keys that are secret.
    pub fn as_text(&self) -> (BTreeMap<String, String>, Vec<String>) {
        let secret = self.0.iter().filter(|(_, value)| special::descendants(value).any(special::is_secret));
        let secret_keys = secret.map(|(key, _)| key.clone()).collect();
        (self.0.iter().map(|(key, value)| (key.clone(), marshal::config_text(value))).collect(), secret_keys)
    }

    /// The inputs of a package's default provider: all as text.
    pub fn of_default_provider(&self, package: &str) -> Map<String, Value> {
        let mut inputs = if DYNAMIC_PROVIDERS.contains(&package) { self.0.clone() } else { self.of_provider(package) };
        for value in inputs.values_mut() {
            let text = Value::from(marshal::config_text(value));
            *value = if special::descendants(value).any(special::is_secret) { special::secret(text) } else { text };
        }
        inputs
    }

    pub fn disables_default_provider(&self, package: &str) -> bool {
        let listed = self.0.get(DISABLED_DEFAULTS).map(marshal::config_text).unwrap_or_default();
        let listed: Vec<String> = serde_json::from_str(&listed).unwrap_or_default();
        listed.iter().any(|name| [package, "*"].contains(&name.trim()))
    }

    /// One package's part, by bare key.
    pub fn of_provider(&self, package: &str) -> Map<String, Value> {
        let own = |(key, value): (&String, &Value)| {
            Some((key.strip_prefix(package)?.strip_prefix(':')?.to_owned(), value.clone()))
        };
        self.0.iter().filter_map(own).collect()
    }
}
