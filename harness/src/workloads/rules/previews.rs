//! `wrong-preview`: a result that is not what the preview claimed.

use std::collections::HashMap;

use model::{
    Method, Rule,
    timeline::Violation,
    tree::{self, Place},
    urn::Urn,
};
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, special};
use recorder::Recorder;
use serde_json::Value;

use super::quota::Quota;
use crate::engine::{Observer, provider::Provider, state::State};

/// A Create or Update, and what it gave.
struct Claim {
    config_digest: [u8; 8],
    /// The outputs before an Update.
    before: Option<Bag>,
    inputs: Bag,
    outputs: Bag,
}

/// Remembers what each preview gave, and holds the real call to it.
pub struct PreviewClaims(Mutex<(HashMap<Urn, Claim>, Quota)>);

impl PreviewClaims {
    pub fn new(recorder: &Recorder) -> Self {
        Self(Mutex::new((HashMap::new(), Quota::new(recorder, Rule::WrongPreview))))
    }
}

impl Observer for PreviewClaims {
    fn written(&self, provider: &Provider, urn: &Urn, old: Option<&State>, inputs: &Bag, outputs: &Bag, preview: bool) {
        let before = old.map(|old| old.outputs.clone());
        let now =
            Claim { config_digest: provider.config_digest, before, inputs: inputs.clone(), outputs: outputs.clone() };
        let (claims, quota) = &mut *self.0.lock();
        let earlier = claims.remove(urn);
        if preview && quota.admits(urn) {
            claims.insert(urn.clone(), now);
        } else if !preview && let Some(path) = earlier.and_then(|claim| claim.broken_by(&now)) {
            let method = if old.is_some() { Method::Update } else { Method::Create };
            provider.plugin.broke(Violation::WrongPreview, method, urn, Some(path));
        }
    }
}

impl Claim {
    fn broken_by(&self, real: &Claim) -> Option<String> {
        if self.outputs == real.outputs || self.config_digest != real.config_digest || self.before != real.before {
            return None;
        }
        let decoded = |bag: &Bag| bag.decode().ok().map(Value::from);
        let inputs = decoded(&real.inputs)?;
        if self.inputs != real.inputs && tree::disagreement(&decoded(&self.inputs)?, &inputs).is_some() {
            return None;
        }
        let (claimed, actual) = (decoded(&self.outputs)?, decoded(&real.outputs)?);
        let mut keys = claimed.as_object()?.keys().filter(|key| !key.starts_with("__"));
        keys.find_map(|key| broken(&Place::default().key(key), &inputs[key], &claimed[key], &actual[key]))
    }
}

/// Inside an object only what the inputs set is judged: a server's dry run fills in the rest, such as IDs and times,
/// anew for each call.
fn broken(place: &Place, input: &Value, claimed: &Value, actual: &Value) -> Option<String> {
    let is_hidden = [input, claimed, actual].into_iter().any(special::is_secret);
    let inner = match [input, claimed, actual].map(special::revealed) {
        [_, Value::Null, _] => None,
        [Value::Object(set), claimed @ Value::Object(_), actual] => {
            set.iter().find_map(|(key, input)| broken(&place.key(key), input, &claimed[key], field(actual, key)))
        }
        [Value::Array(set), claimed @ Value::Array(_), actual] => {
            set.iter().enumerate().find_map(|(at, input)| broken(&place.item(at), input, &claimed[at], &actual[at]))
        }
        [_, Value::Object(_) | Value::Array(_), _] => None,
        [_, claimed, actual] => tree::disagreement(claimed, actual).map(|_| place.path.clone()),
    };
    inner.map(|path| if is_hidden { place.path.clone() } else { path })
}

/// Providers respell a key that is no identifier in the SDKs, as `x_kubernetes_list_type`. Its value is still there.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    object.get(key).unwrap_or_else(|| &object[key.replace('-', "_")])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(inputs: Value, outputs: Value) -> Claim {
        Claim {
            config_digest: [0; 8],
            before: None,
            inputs: Bag::from_value(&inputs),
            outputs: Bag::from_value(&outputs),
        }
    }

    #[test]
    fn what_a_server_invents_inside_an_object_is_no_claim() {
        let made = |name, uid| claim(json!({"meta": {"name": "a"}}), json!({"meta": {"name": name, "uid": uid}}));
        assert_eq!(made("a", 1).broken_by(&made("a", 2)), None);
        assert_eq!(made("a", 1).broken_by(&made("b", 1)).unwrap(), "meta.name");
    }

    #[test]
    fn a_respelt_key_keeps_the_claim_if_it_keeps_the_value() {
        let made = |spec| claim(json!({"spec": {"x-y": 1}}), json!({"spec": spec}));
        assert_eq!(made(json!({"x-y": 1})).broken_by(&made(json!({"x_y": 1}))), None);
        for wrong in [json!({"x_y": 2}), json!({})] {
            assert_eq!(made(json!({"x-y": 1})).broken_by(&made(wrong)).unwrap(), "spec.x-y");
        }
    }

    #[test]
    fn a_preview_of_other_inputs_claims_nothing() {
        let made = |size: Value, total| claim(json!({"size": size}), json!({"total": total}));
        assert_eq!(made(json!(1), 1).broken_by(&made(json!(2), 2)), None);
        assert_eq!(made(special::unknown(), 1).broken_by(&made(json!(2), 2)).unwrap(), "total");
    }
}
