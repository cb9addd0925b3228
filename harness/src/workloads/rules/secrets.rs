//! `secret-leak`: a secret that went in, and comes out plain.

use std::collections::HashSet;

use indexmap::IndexMap;
use model::{
    Method, Rule,
    timeline::{EventKind, Outlet, ProcessId, RuleBreak, Violation, WorkloadEvent},
    tree,
    urn::Urn,
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, special};
use recorder::Recorder;
use secrets::{Masker, find};
use serde_json::Value;

use super::quota::Quota;
use crate::engine::{
    Change, Observer, marshal,
    plugin::{Plugin, record_break},
    state::State,
};

/// Of one resource.
const MOST_SECRETS: usize = 20;
/// Providers take a longer one apart, as they do a certificate or a file, so it would hardly be found whole.
const LONGEST: usize = 16 << 10;
/// Bounds the memory that a large stack takes.
const MOST_IDS: usize = 20_000;

/// One text inside a secret input.
#[derive(Clone, PartialEq)]
struct Secret {
    /// The input.
    path: String,
    spellings: [String; 3],
}

pub struct SecretLeaks {
    recorder: Recorder,
    watched: Mutex<WatchedSecrets>,
}

struct WatchedSecrets {
    quota: Quota,
    by_urn: IndexMap<Urn, Vec<Secret>>,
    /// Knows every secret that has been watched, and so tells at little cost that a text has none.
    masker: Masker,
    /// Of all resources, whether or not they are watched.
    ids: HashSet<String>,
}

/// The texts outside all secrets, with their paths.
fn plain_texts(root: &Value) -> impl Iterator<Item = (String, &str)> {
    tree::places(root).filter_map(|(place, value)| Some((place.path, value.as_str()?)))
}

/// Also tells whether it has left any out for their number or length.
fn secrets_of(urn: &str, inputs: &Value) -> (Vec<Secret>, bool) {
    let plain: Vec<_> = plain_texts(inputs).map(|(_, text)| text).chain([urn]).collect();
    let (mut secrets, mut is_partial) = (Vec::new(), false);
    for (place, secret) in tree::places(inputs).filter(|(_, value)| special::is_secret(value)) {
        find::texts(secret, &mut |text| {
            if secrets.len() == MOST_SECRETS || text.len() > LONGEST {
                is_partial = true;
            } else if find::is_distinctive(text) && !plain.iter().any(|plain| plain.contains(text)) {
                secrets.push(Secret { path: place.path.clone(), spellings: find::spellings(text) });
            }
        });
    }
    (secrets, is_partial)
}

impl Secret {
    fn is_in(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(spelling))
    }
}

impl SecretLeaks {
    pub fn new(recorder: &Recorder) -> Self {
        let quota = Quota::new(recorder, Rule::SecretLeak);
        let watched = Mutex::new(WatchedSecrets {
            quota,
            by_urn: IndexMap::new(),
            masker: Masker::default(),
            ids: HashSet::new(),
        });
        Self { recorder: recorder.clone(), watched }
    }
}

impl Observer for SecretLeaks {
    /// From now on, these are the secrets of a resource or a provider.
    fn registering(&self, urn: &Urn, inputs: &Bag) {
        let mut watched = self.watched.lock();
        let is_known = watched.by_urn.contains_key(urn);
        if !(is_known || marshal::marks(inputs).secret && watched.quota.admits(urn)) {
            return;
        }
        let (secrets, is_partial) = inputs.decode().map(|inputs| secrets_of(urn, &inputs.into())).unwrap_or_default();
        if is_partial {
            let (most, longest_bytes) = (MOST_SECRETS as u64, LONGEST as u64);
            self.recorder.record(EventKind::Workload(WorkloadEvent::SecretsUnwatched { most, longest_bytes }));
        }
        if (is_known || !secrets.is_empty()) && watched.by_urn.get(urn) != Some(&secrets) {
            secrets.iter().for_each(|secret| watched.masker.add(&secret.spellings[0]));
            watched.by_urn.insert(urn.clone(), secrets);
        }
    }

    /// An ID cannot be secret, so a secret that names its resource is public by the program's choice.
    fn id_assigned(&self, urn: &str, id: &str) {
        if let Some(secrets) = self.watched.lock().by_urn.get_mut(urn) {
            secrets.retain(|secret| !secret.is_in(id));
        }
    }

    fn registered(&self, state: &State, _: Change) {
        let ids = &mut self.watched.lock().ids;
        if ids.len() < MOST_IDS {
            ids.extend(state.id.iter().filter(|id| find::is_distinctive(id)).cloned());
        }
    }

    /// A secret often holds the ID of another resource, and a message may be about that one.
    fn received_text(&self, process: ProcessId, method: Option<Method>, outlet: Outlet, text: &str) {
        let WatchedSecrets { by_urn, masker, ids, .. } = &*self.watched.lock();
        if by_urn.is_empty() || !masker.finds_any(text) {
            return;
        }
        let mut secrets = by_urn.iter().flat_map(|(urn, secrets)| secrets.iter().map(move |secret| (urn, secret)));
        if let Some((urn, Secret { path, .. })) =
            secrets.find(|(_, secret)| secret.is_in(text) && !ids.contains(&secret.spellings[0]))
        {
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
            if let Some((path, _)) = plain_texts(&response).filter(|(_, text)| secret.is_in(text)).min() {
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
    fn a_secret_that_the_program_also_gives_plain_is_not_watched() {
        let inputs =
            json!({"a": secret(json!("shown123")), "b": ["x shown123"], "c": {"d": secret(json!("hidden123"))}});
        assert_eq!(secrets_of("urn", &inputs).0.iter().map(|secret| &secret.path).collect::<Vec<_>>(), ["c.d"]);
    }
}
