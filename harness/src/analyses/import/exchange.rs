//! Providers' responses in a form that can be compared, and the differences between two of them.

use std::collections::{BTreeSet, HashMap};

use model::{
    Method,
    tree::{Diff, Difference},
    urn,
};
use pulumi_stress_proto::special;
use secrets::MASK;
use serde_json::{Map, Value, json};

use super::{
    recording::{Identity, identity},
    redact::Redactor,
};
use crate::sources::grpc_log::{Entry, Phase, Service};

const METHODS: [Method; 7] =
    [Method::Check, Method::Diff, Method::Create, Method::Read, Method::Update, Method::Delete, Method::Invoke];
/// A call's inputs are in the first of these that it has.
const ASKED: [&str; 4] = ["news", "properties", "args", "inputs"];
const RETURNED: [&str; 3] = ["inputs", "properties", "return"];

/// One completed call.
pub struct Exchange {
    pub path: String,
    pub method: Method,
    /// A URN or a function's token.
    pub subject: String,
    pub is_preview: bool,
    /// The resource had a state.
    pub has_olds: bool,
    pub asked: Map<String, Value>,
    /// The response's property bag.
    pub returned: Map<String, Value>,
    /// The rest of the response, as far as it is not bound to differ: `error`, `changes`, `replaces` and so on.
    pub outcome: Map<String, Value>,
}

impl Exchange {
    pub fn of(entry: &Entry) -> Option<Self> {
        let has_end = entry.phase() != Phase::Started && (entry.response.is_some() || entry.error().is_some());
        if entry.service() != Service::Provider || !METHODS.contains(&entry.method()) || !has_end {
            return None;
        }
        let (request, response) = (entry.request_tree(), entry.response_tree());
        let bag = |message: &Value, keys: &[&str]| {
            keys.iter().find_map(|key| message[key].as_object()).cloned().unwrap_or_default()
        };
        let sorted = |list: &str, text: fn(&Value) -> &Value| -> Value {
            let texts =
                response[list].as_array().into_iter().flatten().map(|item| text(item).as_str().unwrap_or_default());
            Value::from_iter(texts.collect::<BTreeSet<_>>())
        };
        let mut outcome = Map::from_iter([
            ("error".into(), entry.error().map(|(code, _)| code).into()),
            ("changes".into(), response["changes"].clone()),
            ("deleteBeforeReplace".into(), response["deleteBeforeReplace"].clone()),
            ("replaces".into(), sorted("replaces", |path| path)),
            ("diffs".into(), sorted("diffs", |path| path)),
            ("failures".into(), sorted("failures", |failure| failure.get("property").unwrap_or(failure))),
        ]);
        outcome.retain(|_, value| ![Value::Null, json!([]), json!(false)].contains(value));
        Some(Self {
            path: entry.path.to_string(),
            method: entry.method(),
            subject: request["urn"].as_str().or(request["tok"].as_str())?.into(),
            is_preview: request["preview"] == true && entry.method() != Method::Invoke,
            has_olds: request["olds"].as_object().is_some_and(|olds| !olds.is_empty()),
            asked: bag(&request, &ASKED),
            returned: bag(&response, &RETURNED),
            outcome,
        })
    }

    /// What stays the same from one stack to another: the type and name, or the token.
    pub fn about(&self) -> (&str, &str) {
        if self.method == Method::Invoke {
            (&self.subject, "")
        } else {
            (urn::type_of(&self.subject), urn::name_of(&self.subject))
        }
    }
}

/// A redacted entry with no more than an [`Exchange`] reads. None if it has no counterpart in the scenario.
pub fn recorded(entry: &Entry, names: &HashMap<Identity, String>, redactor: &mut Redactor) -> Option<Value> {
    let mut call =
        Exchange::of(entry).filter(|call| call.outcome.get("error").is_none_or(|code| code != "Canceled"))?;
    let mut request =
        json!({ "preview": call.is_preview, "olds": if call.has_olds { json!({ "any": true }) } else { json!({}) } });
    if call.method == Method::Invoke {
        request["tok"] = call.subject.into();
    } else {
        let name = names.get(&identity(&call.subject))?;
        request["urn"] = Value::from(&*urn::new("recorded", "imported", None, urn::type_of(&call.subject), name));
    }
    request[ASKED[0]] = redactor.bag(&call.asked).into();
    let error = call.outcome.shift_remove("error");
    for path in call.outcome.values_mut().filter_map(Value::as_array_mut).flatten() {
        *path = redactor.path(path.as_str().unwrap_or_default()).into();
    }
    call.outcome.insert(RETURNED[0].into(), redactor.bag(&call.returned).into());
    let mut line = json!({ "method": call.path });
    line["request"] = request;
    match error.as_ref().and_then(Value::as_str) {
        Some(code) => line["errors"] = json!([format!("rpc error: code = {code} desc = {MASK}")]),
        None => line["response"] = call.outcome.into(),
    }
    Some(line)
}

/// What was redacted equals anything of its kind.
pub fn differences<'a>(old: &'a Map<String, Value>, new: &'a Map<String, Value>) -> Vec<Difference<'a>> {
    let is_same = |old: Option<&Value>, new: Option<&Value>| match old.zip(new) {
        Some((Value::String(text), _)) => text.contains(MASK),
        Some((Value::Number(old), Value::Number(new))) => old.as_f64() == new.as_f64(),
        Some((old, new)) => special::signature(old).is_some_and(|kind| special::signature(new) == Some(kind)),
        None => false,
    };
    let diff = Diff { is_same, ignores_secrecy: false, splits_arrays: true };
    diff.of_bags(old, new).filter(|difference| !difference.path.contains(MASK)).collect()
}
