//! Between a message as the log spells it and as it travels. Property bags go through [`Bag`], which does not recurse.

use std::{collections::HashMap, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::{Buf, Bytes};
use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint, encoded_len_varint, key_len},
};
use prost_types::{
    DescriptorProto, FieldDescriptorProto as Field, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};
use pulumi_stress_proto::{Bag, DESCRIPTORS};
use serde_json::{Map, Value};

const BAG: &str = ".google.protobuf.Struct";

/// Everything by its full name.
#[derive(Default)]
struct Protocol {
    /// The types of the request and the response.
    methods: HashMap<String, [String; 2]>,
    messages: HashMap<String, DescriptorProto>,
    enums: HashMap<String, HashMap<i32, String>>,
}

static PROTOCOL: LazyLock<Protocol> = LazyLock::new(|| {
    let mut protocol = Protocol::default();
    for file in FileDescriptorSet::decode(DESCRIPTORS).expect("our own descriptors are valid").file {
        for service in &file.service {
            protocol.methods.extend(service.method.iter().map(|method| {
                let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
                (path, [method.input_type(), method.output_type()].map(str::to_owned))
            }));
        }
        let scope = format!(".{}", file.package());
        let top = DescriptorProto { nested_type: file.message_type, enum_type: file.enum_type, ..Default::default() };
        protocol.add(scope, top);
    }
    protocol
});

impl Protocol {
    fn add(&mut self, name: String, mut message: DescriptorProto) {
        for kind in &message.enum_type {
            let names = kind.value.iter().map(|value| (value.number(), value.name().to_owned()));
            self.enums.insert(format!("{name}.{}", kind.name()), names.collect());
        }
        for nested in std::mem::take(&mut message.nested_type) {
            self.add(format!("{name}.{}", nested.name()), nested);
        }
        self.messages.insert(name, message);
    }
}

fn fields_of(type_name: &str) -> &'static [Field] {
    PROTOCOL.messages.get(type_name).map_or(&[], |message| &message.field)
}

fn top_fields(path: &str, is_response: bool) -> &'static [Field] {
    PROTOCOL.methods.get(path).map_or(&[], |types| fields_of(&types[usize::from(is_response)]))
}

fn is_map(field: &Field) -> bool {
    let message = PROTOCOL.messages.get(field.type_name());
    message.and_then(|message| message.options.as_ref()).is_some_and(|options| options.map_entry())
}

/// What a message of the log was on the wire.
#[derive(Default)]
pub struct Encoded {
    /// Exact, but for an estimate of the fields that our protocol files lack.
    pub bytes: u64,
    pub bags: Vec<Bag>,
}

impl Encoded {
    pub fn of(path: &str, is_response: bool, message: &Value) -> Self {
        let mut encoded = Self::default();
        encoded.bytes = encoded.message_len(top_fields(path, is_response), message) as u64;
        encoded
    }

    fn message_len(&mut self, fields: &[Field], message: &Value) -> usize {
        let known = |key: &str| fields.iter().find(|field| field.json_name() == key || field.name() == key);
        message.as_object().into_iter().flatten().map(|(key, value)| self.field_len(known(key), value)).sum()
    }

    fn field_len(&mut self, field: Option<&Field>, value: &Value) -> usize {
        let key = key_len(field.map_or(1, |field| field.number().unsigned_abs()));
        let delimited = |length: usize| key + encoded_len_varint(length as u64) + length;
        let (kind, type_name) = field.map_or((None, ""), |field| (Some(field.r#type()), field.type_name()));
        match (value, kind) {
            (Value::Null, _) => 0,
            (Value::Array(items), _) => items.iter().map(|item| self.field_len(field, item)).sum(),
            (Value::Object(fields), _) if type_name == BAG => {
                let bag = Bag::encode(fields);
                let length = bag.bytes().len();
                self.bags.push(bag);
                delimited(length)
            }
            (Value::Object(pairs), _) if field.is_some_and(is_map) => {
                let pair = |(name, value): (&String, &Value)| {
                    let name = 1 + encoded_len_varint(name.len() as u64) + name.len();
                    delimited(name + self.field_len(fields_of(type_name).get(1), value))
                };
                pairs.iter().map(pair).sum()
            }
            (Value::Object(_), _) => delimited(self.message_len(fields_of(type_name), value)),
            (_, Some(Type::Double)) => key + 8,
            (Value::Bool(_), _) | (_, Some(Type::Enum)) => key + 1,
            (Value::String(text), Some(Type::Bytes)) => delimited(text.trim_end_matches('=').len() * 3 / 4),
            (Value::String(text), _) => delimited(text.len()),
            (Value::Number(number), _) => key + encoded_len_varint(number.as_u64().unwrap_or(u64::MAX)),
        }
    }
}

/// A message that we have encoded, as the log spells it.
pub fn to_json(path: &str, is_response: bool, bytes: Bytes) -> Value {
    decode(top_fields(path, is_response), bytes).unwrap_or_default()
}

fn decode(fields: &[Field], mut bytes: Bytes) -> Option<Value> {
    let mut message = Map::new();
    while bytes.has_remaining() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let field = fields.iter().find(|field| field.number().unsigned_abs() == number)?;
        let mut value = match wire_type {
            WireType::Varint => from_varint(field, decode_varint(&mut bytes).ok()?),
            WireType::SixtyFourBit => from_double(bytes.try_get_f64_le().ok()?),
            _ => {
                let length = decode_varint(&mut bytes).ok().filter(|length| *length <= bytes.len() as u64)?;
                from_delimited(field, bytes.split_to(length as usize))?
            }
        };
        let slot = message.entry(field.json_name()).or_insert(Value::Null);
        match slot {
            _ if is_map(field) => {
                let is_text = fields_of(field.type_name()).get(1)?.r#type() == Type::String;
                let default = if is_text { "".into() } else { Map::new().into() };
                let item = value.get_mut("value").map_or(default, Value::take);
                slot[value["key"].as_str().unwrap_or_default()] = item;
            }
            Value::Array(items) => items.push(value),
            _ => *slot = if field.label() == Label::Repeated { vec![value].into() } else { value },
        }
    }
    Some(message.into())
}

fn from_varint(field: &Field, number: u64) -> Value {
    let name = PROTOCOL.enums.get(field.type_name()).and_then(|names| names.get(&(number as i32)));
    match (field.r#type(), name) {
        (Type::Bool, _) => (number != 0).into(),
        (_, Some(name)) => name.as_str().into(),
        _ => (number as i64).into(),
    }
}

/// Go writes a whole number without a fraction.
fn from_double(number: f64) -> Value {
    if number == (number as i64) as f64 { (number as i64).into() } else { number.into() }
}

fn from_delimited(field: &Field, bytes: Bytes) -> Option<Value> {
    match field.r#type() {
        Type::Message if field.type_name() == BAG => Bag::from(bytes).decode().ok().map(Value::from),
        Type::Message => decode(fields_of(field.type_name()), bytes),
        Type::String => Some(String::from_utf8_lossy(&bytes).into()),
        _ => Some(BASE64_STANDARD.encode(bytes).into()),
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
        assert_eq!(Encoded::of(&path, is_response, &spelt).bytes, message.encoded_len() as u64, "{spelt}");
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
}
