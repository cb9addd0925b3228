//! `secret-leak`: a secret that went in, and comes out plain.

use std::{collections::HashMap, sync::Arc};

use aho_corasick::AhoCorasick;
use host::process::LineListener;
use model::{Method, Rule, tree, urn::Urn};
use pulumi_stress_proto::{Bag, special};
use secrets::spellings;
use serde_json::Value;

use super::Audit;
use crate::engine::{marshal, plugin::Plugin};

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

#[derive(Default)]
pub struct Watched {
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

impl Audit {
    /// From now on, these are the secrets of a resource or a provider.
    pub fn watch_secrets(&self, urn: &Urn, inputs: &Bag) {
        let mut watched = self.secrets.lock();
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
    pub fn excuse_id(&self, urn: &str, id: &str) {
        let Watched { by_urn, matcher } = &mut *self.secrets.lock();
        if let Some(secrets) = by_urn.get_mut(urn).filter(|secrets| secrets.iter().any(|secret| secret.is_in(id))) {
            secrets.retain(|secret| !secret.is_in(id));
            *matcher = None;
        }
    }

    /// Looks for secrets in what a provider says. `outlet` is such as "a log message".
    pub fn overhear(&self, package: &str, method: Option<Method>, outlet: &str, text: &str) {
        let Watched { by_urn, matcher } = &mut *self.secrets.lock();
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
            let shown = model::text::clipped(self.recorder.mask(text).trim(), 300);
            let problem = format!("revealed a secret input in {outlet}\n{shown}");
            self.report(Rule::SecretLeak, package, method, (urn, Some(path.clone())), &problem);
        }
    }

    /// Hears a provider's standard output and error.
    pub fn listener(self: &Arc<Self>, package: &str) -> LineListener {
        let (audit, package) = (self.clone(), package.to_owned());
        Box::new(move |_, line| audit.overhear(&package, None, "its output", line))
    }
}

impl Plugin {
    /// Looks for secrets in an answer to a call that carried `sent`.
    pub(in crate::engine) fn audit_answer(&self, method: Method, urn: &str, sent: &Bag, answer: &Bag) {
        let secrets = self.audit.secrets.lock().by_urn.get(urn).cloned().unwrap_or_default();
        if secrets.is_empty() || !marshal::marks(sent).secret {
            return;
        }
        let (Ok(mut fields), Ok(request)) = (answer.decode(), sent.decode()) else { return };
        if method != Method::Check {
            // The engine marks an output that has the name of a secret input.
            fields.retain(|key, _| !request.get(key).is_some_and(special::is_secret));
        }
        let (answer, request) = (Value::from(fields), Value::from(request));
        // What the call itself carried plain was revealed earlier, if at all.
        let hidden = secrets.iter().filter(|secret| !plain_texts(&request).any(|(_, text)| secret.is_in(text)));
        for secret in hidden {
            if let Some((path, _)) = plain_texts(&answer).find(|(_, text)| secret.is_in(text)) {
                let problem = format!("answered {method} with the secret input `{}` in plain text", secret.path);
                self.breach(Rule::SecretLeak, method, urn, Some(path), &problem);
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
