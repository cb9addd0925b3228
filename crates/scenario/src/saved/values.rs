//! Turns the values of a saved stack into their wire form.

use std::collections::HashMap;

use model::timeline::{StandIns, WhyEncrypted};
use pulumi_stress_proto::{Bag, MAX_TREE_DEPTH, special};
use secrets::passphrase::{Key, Locked};
use serde::Deserialize;
use serde_json::Value;

/// Leaves room for what a provider wraps around its inputs.
const MAX_DEPTH: usize = MAX_TREE_DEPTH - 500;

pub struct Decoder<'a> {
    /// The stack's `secrets_providers`.
    provider: &'a Value,
    /// Derived for the first ciphertext, since that is slow.
    key: Option<Result<Key, WhyEncrypted>>,
    /// The number of each ciphertext that could not be decrypted.
    stand_ins: HashMap<String, usize>,
}

impl<'a> Decoder<'a> {
    pub fn new(provider: &'a Value) -> Self {
        Self { provider, key: None, stand_ins: HashMap::new() }
    }

    pub fn bag(&mut self, json: &str) -> Result<Bag, String> {
        match self.value(json, 0)? {
            Value::Object(fields) => Ok(Bag::encode(&fields)),
            _ => Err("there is no object".into()),
        }
    }

    pub fn stand_ins(self) -> Option<StandIns> {
        Some(StandIns { count: self.stand_ins.len() as u64, why: self.key?.err()? })
    }

    /// `depth` is that of the place where it stands.
    fn value(&mut self, json: &str, depth: usize) -> Result<Value, String> {
        if depth + nesting(json) > MAX_DEPTH {
            return Err(format!("a value nests deeper than the limit of {MAX_DEPTH} levels"));
        }
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.disable_recursion_limit();
        let mut value = Value::deserialize(&mut parser).map_err(|_| "a value is not valid JSON")?;
        self.convert(&mut value, depth).map(|()| value)
    }

    fn convert(&mut self, value: &mut Value, depth: usize) -> Result<(), String> {
        match (special::signature(value), &*value) {
            (Some(special::SECRET), stored) => *value = special::secret(self.secret(stored, depth + 1)?),
            (Some(special::NON_FINITE), stored) => {
                special::as_non_finite(stored).ok_or("a value is marked as NaN or infinite, but is neither")?;
            }
            _ => match value {
                Value::Object(fields) => fields.values_mut().try_for_each(|field| self.convert(field, depth + 1))?,
                Value::Array(items) => items.iter_mut().try_for_each(|item| self.convert(item, depth + 1))?,
                _ => {}
            },
        }
        Ok(())
    }

    fn secret(&mut self, stored: &Value, depth: usize) -> Result<Value, String> {
        if let Some(json) = stored["plaintext"].as_str() {
            return self.value(json, depth);
        }
        let ciphertext = stored["ciphertext"].as_str().ok_or("a secret has neither `plaintext` nor `ciphertext`")?;
        let Ok(key) = self.key.get_or_insert_with(|| key_of(self.provider)) else {
            let next = self.stand_ins.len() + 1;
            return Ok(format!("stand-in-secret-{}", self.stand_ins.entry(ciphertext.into()).or_insert(next)).into());
        };
        let json = key.decrypt(ciphertext).ok_or("a secret is damaged, or was encrypted for another stack")?;
        self.value(&json, depth)
    }
}

fn key_of(provider: &Value) -> Result<Key, WhyEncrypted> {
    match provider["type"].as_str().unwrap_or("unknown") {
        "passphrase" => {
            Key::from_environment(provider["state"]["salt"].as_str().unwrap_or_default()).map_err(|why| match why {
                Locked::NoPassphrase => WhyEncrypted::NoPassphrase,
                Locked::WrongPassphrase => WhyEncrypted::WrongPassphrase,
            })
        }
        other => Err(WhyEncrypted::OtherProvider(other.into())),
    }
}

/// How deep the brackets of a JSON text go.
fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut is_text, mut bytes) = (0usize, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_text = !is_text,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' if !is_text => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b'}' | b']' if !is_text => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}
