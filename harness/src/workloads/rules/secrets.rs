//! `secret-leak`: a secret that went in, and comes out plain.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use model::{
    Method,
    timeline::{Outlet, ProcessId, RuleBreak, Violation},
    tree,
    urn::Urn,
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, special};
use recorder::Recorder;
use secrets::spellings;
use serde_json::Value;

use crate::engine::{
    Observer, marshal,
    plugin::{Plugin, record_break},
};

/// A large stack is judged by this many of its resources.
const MOST_RESOURCES: usize = 200;
/// Of one resource.
const MOST_SECRETS: usize = 20;
/// Providers take a longer one apart, as they do a certificate or a file, so it would hardly be found whole.
const LONGEST: usize = 16 << 10;

/// One text inside a secret input.
#[derive(Clone, PartialEq)]
struct Secret {
    /// The input.
    path: String,
    spellings: [String; 3],
}

pub struct SecretLeaks {
    recorder: Recorder,
    watched: Mutex<Watched>,
}

#[derive(Default)]
struct Watched {
    by_urn: HashMap<Urn, Vec<Secret>>,
    /// With the resource and the input of each pattern. Built when it is needed.
    matcher: Option<(AhoCorasick, Vec<(Urn, String)>)>,
}

/// Whether `text` could hardly turn up by itself, as a word, a number or a usual setting could.
fn is_distinctive(text: &str) -> bool {
    let (has_letter, has_digit) = (text.contains(char::is_alphabetic), text.contains(char::is_numeric));
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).count();
    let enough = match (has_letter, has_digit) {
        (true, true) if words == 1 => 8,
        (true, true) => 12,
        (true, false) if words > 2 => 12,
        _ => 20,
    };
    (enough..=LONGEST).contains(&text.len()) && !special::UNKNOWNS.contains(&text)
}

/// The texts outside all secrets, with their paths.
fn plain_texts(root: &Value) -> impl Iterator<Item = (String, &str)> {
    tree::places(root).filter_map(|(place, value)| Some((place.path, value.as_str()?)))
}

fn secrets_of(urn: &str, inputs: &Value) -> Vec<Secret> {
    let plain: Vec<_> = plain_texts(inputs).map(|(_, text)| text).chain([urn]).collect();
    let mut secrets = Vec::new();
    for (place, secret) in tree::places(inputs).filter(|(_, value)| special::is_secret(value)) {
        let signatures: Vec<_> = special::descendants(secret).filter_map(special::signature).collect();
        let texts = special::descendants(secret).filter_map(Value::as_str);
        let texts = texts.filter(|text| is_distinctive(text) && !signatures.contains(text));
        let hidden =
            texts.take(MOST_SECRETS - secrets.len()).filter(|text| !plain.iter().any(|plain| plain.contains(text)));
        secrets.extend(hidden.map(|text| Secret { path: place.path.clone(), spellings: spellings(text) }));
    }
    secrets
}

impl Secret {
    fn is_in(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(spelling))
    }
}

impl SecretLeaks {
    pub fn new(recorder: &Recorder) -> Self {
        Self { recorder: recorder.clone(), watched: Mutex::default() }
    }
}

impl Observer for SecretLeaks {
    /// From now on, these are the secrets of a resource or a provider.
    fn registering(&self, urn: &Urn, inputs: &Bag) {
        let mut watched = self.watched.lock();
        let is_known = watched.by_urn.contains_key(urn);
        if !is_known && (watched.by_urn.len() >= MOST_RESOURCES || !marshal::marks(inputs).secret) {
            return;
        }
        let secrets = inputs.decode().map(|inputs| secrets_of(urn, &inputs.into())).unwrap_or_default();
        if (is_known || !secrets.is_empty()) && watched.by_urn.get(urn) != Some(&secrets) {
            watched.by_urn.insert(urn.clone(), secrets);
            watched.matcher = None;
        }
    }

    /// An ID cannot be secret, so a secret that names its resource is public by the program's choice.
    fn id_assigned(&self, urn: &str, id: &str) {
        let Watched { by_urn, matcher } = &mut *self.watched.lock();
        if let Some(secrets) = by_urn.get_mut(urn).filter(|secrets| secrets.iter().any(|secret| secret.is_in(id))) {
            secrets.retain(|secret| !secret.is_in(id));
            *matcher = None;
        }
    }

    fn received_text(&self, process: ProcessId, method: Option<Method>, outlet: Outlet, text: &str) {
        let Watched { by_urn, matcher } = &mut *self.watched.lock();
        if by_urn.is_empty() {
            return;
        }
        let (matcher, owners) = matcher.get_or_insert_with(|| {
            let secrets = by_urn.iter().flat_map(|(urn, secrets)| secrets.iter().map(move |secret| (urn, secret)));
            let patterns = secrets.flat_map(|(urn, Secret { path, spellings })| {
                spellings.iter().map(|spelling| (spelling, (urn.clone(), path.clone())))
            });
            let (patterns, owners): (Vec<_>, _) = patterns.unzip();
            (AhoCorasick::new(patterns).expect("the patterns are few"), owners)
        });
        if let Some(found) = matcher.find(text) {
            let (urn, path) = &owners[found.pattern()];
            let violation = Violation::SecretInText { outlet, text: text.into() };
            let (urn, path) = (urn.to_string(), Some(path.clone()));
            record_break(&self.recorder, RuleBreak { process, method, urn, path, violation });
        }
    }

    fn received(&self, plugin: &Plugin, method: Method, urn: &str, sent: &Bag, response: &Bag) {
        let secrets = self.watched.lock().by_urn.get(urn).cloned().unwrap_or_default();
        if secrets.is_empty() || !marshal::marks(sent).secret {
            return;
        }
        let (Ok(mut fields), Ok(request)) = (response.decode(), sent.decode()) else { return };
        if method != Method::Check {
            // The engine marks an output that has the name of a secret input.
            fields.retain(|key, _| !request.get(key).is_some_and(special::is_secret));
        }
        let (response, request) = (Value::from(fields), Value::from(request));
        // What the call itself carried plain was revealed earlier, if at all.
        let hidden = secrets.iter().filter(|secret| !plain_texts(&request).any(|(_, text)| secret.is_in(text)));
        for secret in hidden {
            if let Some((path, _)) = plain_texts(&response).find(|(_, text)| secret.is_in(text)) {
                plugin.broke(Violation::SecretInResponse { input: secret.path.clone() }, method, urn, Some(path));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use special::secret;

    use super::*;

    #[test]
    fn words_numbers_and_usual_settings_are_not_watched() {
        let usual = ["true", "password", "IfNotPresent", "application/json", "us-east-1", "192.168.100.200", "8080"];
        assert_eq!(usual.map(is_distinctive), [false; 7]);
        assert_eq!(["hunter22", "not-a-real-token", "AKIA-1234-ABCD"].map(is_distinctive), [true; 3]);
    }

    #[test]
    fn a_secret_that_the_program_also_gives_plain_is_not_watched() {
        let inputs =
            json!({"a": secret(json!("shown123")), "b": ["x shown123"], "c": {"d": secret(json!("hidden123"))}});
        assert_eq!(secrets_of("urn", &inputs).iter().map(|secret| &secret.path).collect::<Vec<_>>(), ["c.d"]);
    }
}
