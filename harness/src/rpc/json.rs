//! Between a message as Pulumi's gRPC log has it, in JSON, and as it travels.
//!
//! Property bags go through [`Bag`], since protobuf libraries stop at a depth that real bags exceed.

use std::{collections::HashMap, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use prost::{
    Message,
    encoding::{encoded_len_varint, key_len},
};
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value as Field,
    prost_types::FileDescriptorSet,
};
use pulumi_stress_proto::{Bag, DESCRIPTORS};
use serde_json::Value;

const BAG: &str = "google.protobuf.Struct";

/// The types of each method's request and response, by its path.
static METHODS: LazyLock<HashMap<String, [MessageDescriptor; 2]>> = LazyLock::new(|| {
    let mut files = FileDescriptorSet::decode(DESCRIPTORS).expect("our own descriptors are valid");
    // A message without fields keeps its bytes undecoded.
    let messages = files.file.iter_mut().filter(|file| file.package() == "google.protobuf");
    let bags = messages.flat_map(|file| &mut file.message_type).filter(|message| message.name() == "Struct");
    bags.for_each(|bag| bag.field.clear());
    let pool = DescriptorPool::from_file_descriptor_set(files).expect("our own descriptors are valid");
    let mut methods = HashMap::new();
    for service in pool.services() {
        let path = |name: &str| format!("/{}/{name}", service.full_name());
        methods.extend(service.methods().map(|method| (path(method.name()), [method.input(), method.output()])));
    }
    methods
});

fn message_type(path: &str, is_response: bool) -> Option<&'static MessageDescriptor> {
    Some(&METHODS.get(path)?[usize::from(is_response)])
}

/// What a message of the log was on the wire.
#[derive(Default)]
pub struct WireMessage {
    /// Exact, but for an estimate of the fields that our protocol files lack.
    pub bytes: u64,
    pub bags: Vec<Bag>,
}

impl WireMessage {
    pub fn of(path: &str, is_response: bool, message: &Value) -> Self {
        let mut encoded = Self::default();
        encoded.bytes = encoded.message_len(message_type(path, is_response), message) as u64;
        encoded
    }

    fn message_len(&mut self, kind: Option<&MessageDescriptor>, message: &Value) -> usize {
        let known = |key: &str| kind?.get_field_by_json_name(key).or_else(|| kind?.get_field_by_name(key));
        message.as_object().into_iter().flatten().map(|(key, value)| self.field_len(known(key).as_ref(), value)).sum()
    }

    fn field_len(&mut self, field: Option<&FieldDescriptor>, value: &Value) -> usize {
        let key = key_len(field.map_or(1, FieldDescriptor::number));
        let delimited = |length: usize| key + encoded_len_varint(length as u64) + length;
        match (value, field.map(FieldDescriptor::kind)) {
            (Value::Null, _) => 0,
            (Value::Array(items), _) => items.iter().map(|item| self.field_len(field, item)).sum(),
            (Value::Object(fields), Some(Kind::Message(kind))) if kind.full_name() == BAG => {
                let bag = Bag::encode(fields);
                let length = bag.bytes().len();
                self.bags.push(bag);
                delimited(length)
            }
            (Value::Object(pairs), Some(Kind::Message(entry))) if entry.is_map_entry() => {
                let pair = |(name, value): (&String, &Value)| {
                    let name = 1 + encoded_len_varint(name.len() as u64) + name.len();
                    delimited(name + self.field_len(Some(&entry.map_entry_value_field()), value))
                };
                pairs.iter().map(pair).sum()
            }
            (Value::Object(_), kind) => delimited(self.message_len(kind.as_ref().and_then(Kind::as_message), value)),
            (_, Some(Kind::Double)) => key + 8,
            (Value::Bool(_), _) | (_, Some(Kind::Enum(_))) => key + 1,
            (Value::String(text), Some(Kind::Bytes)) => delimited(text.trim_end_matches('=').len() * 3 / 4),
            (Value::String(text), _) => delimited(text.len()),
            (Value::Number(number), _) => key + encoded_len_varint(number.as_u64().unwrap_or(u64::MAX)),
        }
    }
}

/// A message that we have encoded, as the log has it.
pub fn to_json(path: &str, is_response: bool, bytes: Bytes) -> Value {
    let message = message_type(path, is_response).and_then(|kind| DynamicMessage::decode(kind.clone(), bytes).ok());
    message.as_ref().map(message_json).unwrap_or_default()
}

fn message_json(message: &DynamicMessage) -> Value {
    if message.descriptor().full_name() == BAG {
        return Bag::from(Bytes::from(message.encode_to_vec())).decode().map(Value::from).unwrap_or_default();
    }
    message.fields().map(|(field, value)| (field.json_name().to_owned(), field_json(&field.kind(), value))).collect()
}

fn field_json(kind: &Kind, value: &Field) -> Value {
    match (value, kind) {
        (Field::Message(message), _) => message_json(message),
        (Field::List(items), _) => items.iter().map(|item| field_json(kind, item)).collect(),
        (Field::Map(pairs), Kind::Message(entry)) => {
            let (mut pairs, kind) = (Vec::from_iter(pairs), entry.map_entry_value_field().kind());
            pairs.sort_by_key(|(key, _)| *key);
            pairs.into_iter().map(|(key, value)| (key.as_str().unwrap_or_default(), field_json(&kind, value))).collect()
        }
        (Field::EnumNumber(number), Kind::Enum(names)) => {
            names.get_value(*number).map_or((*number).into(), |known| known.name().into())
        }
        (Field::String(text), _) => text.as_str().into(),
        (Field::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes).into(),
        (Field::Bool(flag), _) => (*flag).into(),
        // Go writes a whole number without a fraction.
        (Field::F64(number), _) if number.fract() == 0.0 => (*number as i64).into(),
        (Field::F64(number), _) => (*number).into(),
        _ => value.as_i32().map(i64::from).or(value.as_u32().map(i64::from)).or(value.as_i64()).into(),
    }
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::rpc::{CheckRequest, DiffResponse, PropertyDiff};
    use serde_json::json;

    use super::*;

    fn round_trip(method: &str, is_response: bool, message: &impl Message) -> Value {
        let path = format!("/pulumirpc.ResourceProvider/{method}");
        let spelt = to_json(&path, is_response, message.encode_to_vec().into());
        assert_eq!(WireMessage::of(&path, is_response, &spelt).bytes, message.encoded_len() as u64, "{spelt}");
        spelt
    }

    #[test]
    fn a_logged_message_measures_what_it_did_on_the_wire() {
        let news = json!({"a": [1.5, null, {"b": "x".repeat(300)}]});
        let (random_seed, bag) = (Bytes::from_static(&[0; 4]), Bag::from_value(&news).field());
        let check = CheckRequest { urn: "u".into(), news: bag, random_seed, ..Default::default() };
        assert_eq!(round_trip("Check", false, &check), json!({"urn": "u", "news": news, "randomSeed": "AAAAAA=="}));

        let detailed_diff = [("a".to_owned(), PropertyDiff { kind: 4, input_diff: true })].into();
        let diff =
            DiffResponse { changes: 2, diffs: vec!["a".into(), "b".into()], detailed_diff, ..Default::default() };
        assert_eq!(
            round_trip("Diff", true, &diff),
            json!({"changes": "DIFF_SOME", "diffs": ["a", "b"], "detailedDiff": {"a": {"kind": "UPDATE", "inputDiff": true}}})
        );
    }

    #[test]
    fn a_bag_may_be_deeper_than_protobuf_libraries_allow() {
        let news = (0..200).fold(json!({}), |inner, _| json!({ "a": inner }));
        let check = CheckRequest { news: Bag::from_value(&news).field(), ..Default::default() };
        assert!(round_trip("Check", false, &check)["news"] == news);
    }
}
