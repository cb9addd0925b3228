//! The life of a resource, and the promises about it that a fault may break.

use pulumi_stress_proto::{
    Bag,
    rpc::{property_diff::Kind, *},
    special, with_detail,
};
use serde_json::{Map, Value, json};
use tonic::{Code, Status};

use super::{
    diff, schema,
    store::{Record, Store, digest},
};
use crate::{
    bags,
    faults::{self, Fault, Triggered},
};

/// `PACKAGE:index:Thing` has a schema; other types take anything. Older engines send the type only in the URN.
fn is_thing(urn: &str) -> bool {
    urn.split("::").nth(2).is_some_and(|types| types.ends_with(":index:Thing"))
}

fn outputs(id: Option<&str>, record: &Record) -> Result<Bag, Status> {
    let uid = id.map_or_else(special::unknown, |id| digest(&[b"uid", id.as_bytes()], 16).into());
    bags::overlaid(&record.inputs.clone().into(), &Bag::from_value(&json!({"uid": uid, "revision": record.revision})))
}

fn with_secret_password(inputs: Bag) -> Result<Bag, Status> {
    match bags::property(&inputs, "password")? {
        plain @ Value::String(_) => bags::with(&inputs, "password", special::secret(plain)),
        _ => Ok(inputs),
    }
}

/// `inputs` with a default for `key`: the earlier value if there was one, so that a default causes no change.
fn defaulted(inputs: Bag, olds: &Bag, key: &str, fresh: impl FnOnce() -> String) -> Result<Bag, Status> {
    if !bags::property(&inputs, key)?.is_null() {
        return Ok(inputs);
    }
    let earlier = bags::property(olds, key)?;
    bags::with(&inputs, key, if earlier.is_null() { fresh().into() } else { earlier })
}

pub fn check(request: &CheckRequest, triggered: &Triggered) -> Result<CheckResponse, Status> {
    let (olds, mut inputs) = (Bag::from(request.olds.clone()), Bag::from(request.news.clone()));
    inputs.scan().map_err(bags::refused)?;
    if is_thing(&request.urn) {
        let failures = schema::failures(&inputs)?;
        if !failures.is_empty() {
            if triggered.has(Fault::CrashOnIllTyped) {
                faults::crash(&format!("cannot convert the input `{}`", failures[0].property), None, None);
            }
            return Ok(CheckResponse { inputs: inputs.field(), failures });
        }
        let suffix = || digest(&[&request.random_seed, request.urn.as_bytes()], 8);
        let name = request.urn.splitn(4, "::").last().unwrap_or_default();
        inputs = defaulted(with_secret_password(inputs)?, &olds, "name", || format!("{name}-{}", suffix()))?;
    }
    if triggered.has(Fault::UnstableCheck) {
        inputs = defaulted(inputs, &olds, "nonce", || format!("{:016x}", faults::random()))?;
    }
    Ok(CheckResponse { inputs: inputs.field(), failures: Vec::new() })
}

/// The inputs of the last Create or Update. An engine that does not send them sends outputs, which hold them.
fn earlier_inputs(request: &DiffRequest) -> Result<Bag, Status> {
    if let Some(inputs) = &request.old_inputs {
        return Ok(inputs.clone().into());
    }
    let mut outputs = bags::decoded(&request.olds.clone().into())?;
    outputs.retain(|key, _| key != "uid" && key != "revision");
    Ok(Bag::encode(&outputs))
}

pub fn diff(request: &DiffRequest, triggered: &Triggered) -> Result<DiffResponse, Status> {
    let news = Bag::from(request.news.clone());
    let mut response = diff::between(&earlier_inputs(request)?, &news, "key")?;
    if !response.replaces.is_empty() {
        response.delete_before_replace = special::revealed(&bags::property(&news, "deleteBeforeReplace")?) == true;
    }
    if triggered.has(Fault::PerpetualDiff) && !response.diffs.iter().any(|key| key == "value") {
        diff::note(&mut response, "value", vec![("value".into(), Kind::Update)], false);
    }
    Ok(response)
}

/// The outputs of a Create or Update, done or previewed.
fn written(id: Option<&str>, mut record: Record, preview: bool, triggered: &Triggered) -> Result<Bag, Status> {
    if preview && triggered.has(Fault::WrongPreview) {
        record.revision += 1;
    }
    let outputs = outputs(id, &record)?;
    if let Some(rule) = triggered.rule(Fault::PartialFailure) {
        let reason = rule.message.as_deref().unwrap_or("the resource exists, but never became ready");
        let id = id.filter(|_| !triggered.has(Fault::NoId)).unwrap_or_default().into();
        let (properties, inputs) = (outputs.field(), Some(record.inputs));
        let detail = ErrorResourceInitFailed {
            refresh_before_update: false,
            id,
            properties,
            inputs,
            reasons: vec![reason.into()],
        };
        return Err(with_detail(Code::Unknown, reason, &detail));
    }
    Ok(outputs)
}

pub fn create(store: &Store, request: &CreateRequest, triggered: &Triggered) -> Result<CreateResponse, Status> {
    let inputs = Bag::from(request.properties.clone());
    let record = Record { inputs: inputs.bytes().clone(), revision: 1 };
    let mut id = None;
    if !request.preview {
        let identity = json!([request.urn, bags::property(&inputs, "key")?, bags::property(&inputs, "name")?]);
        id = Some(store.add(&format!("thing-{}", digest(&[identity.to_string().as_bytes()], 12)), &record)?);
    }
    let properties = written(id.as_deref(), record, request.preview, triggered)?.field();
    let id = id.filter(|_| !triggered.has(Fault::NoId)).unwrap_or_default();
    Ok(CreateResponse { id, properties, ..Default::default() })
}

pub fn update(store: &Store, request: &UpdateRequest, triggered: &Triggered) -> Result<UpdateResponse, Status> {
    let earlier = bags::property(&request.olds.clone().into(), "revision")?;
    let revision = special::revealed(&earlier).as_u64().unwrap_or_default() + 1;
    let record = Record { inputs: request.news.clone().unwrap_or_default(), revision };
    if !request.preview {
        store.put(&request.id, &record)?;
    }
    let properties = written(Some(&request.id), record, request.preview, triggered)?.field();
    Ok(UpdateResponse { properties, ..Default::default() })
}

pub fn read(store: &Store, request: &ReadRequest, triggered: &Triggered) -> Result<ReadResponse, Status> {
    if triggered.has(Fault::Vanish) {
        store.remove(&request.id)?;
    }
    let Some(mut record) = store.get(&request.id)? else { return Ok(ReadResponse::default()) };
    let mut inputs = Bag::from(record.inputs);
    if is_thing(&request.urn) {
        // A seeded resource has not been through Check.
        inputs = defaulted(with_secret_password(inputs)?, &Bag::default(), "name", || request.id.clone())?;
    }
    if let Some(rule) = triggered.rule(Fault::Drift) {
        let changes = rule.properties.clone().map_or_else(|| json!({"value": "drifted"}), Value::Object);
        inputs = bags::overlaid(&inputs, &Bag::from_value(&changes))?;
        store.put(&request.id, &Record { inputs: inputs.bytes().clone(), ..record })?;
    }
    let importing = request.inputs.as_ref().is_none_or(|inputs| inputs.is_empty())
        && request.properties.as_ref().is_none_or(|outputs| outputs.is_empty());
    if importing && triggered.has(Fault::LossyImport) {
        inputs = bags::with(&inputs, "value", "lost in the import".into())?;
    }
    record.inputs = inputs.bytes().clone();
    Ok(ReadResponse {
        id: request.id.clone(),
        properties: outputs(Some(&request.id), &record)?.field(),
        inputs: inputs.field().filter(|_| !(importing && triggered.has(Fault::BrokenImport))),
        ..Default::default()
    })
}

pub fn delete(store: &Store, request: &DeleteRequest, triggered: &Triggered) -> Result<(), Status> {
    if triggered.has(Fault::StillThere) { Ok(()) } else { store.remove(&request.id) }
}

/// Makes a resource exist, as if someone had made it by hand.
pub fn seed(store: &Store, id: &str, inputs: &Map<String, Value>) -> Result<(), Status> {
    store.seed(id, &Record { inputs: Bag::encode(inputs).bytes().clone(), revision: 1 })
}
