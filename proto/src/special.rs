//! Pulumi's special values, which hide in ordinary objects and strings.

use serde_json::{Map, Value, json};

/// The key whose value says what kind of special value an object is.
pub const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
pub const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
pub const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
pub const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
pub const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
pub const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
pub const BYTE_STRING: &str = "803fd3297a5875dc03ca845dda5d2a98";
/// NaN or an infinity. It is a plain number on the wire, and has this signature only in a tree and in a saved stack.
pub const NON_FINITE: &str = "8ad145fe-0d11-4827-bfd7-1abcbf086f5c";

/// An unknown string. SDKs use it for unknowns of every type.
pub const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/// The unknown string, bool, number, array, object, asset and archive.
pub const UNKNOWNS: [&str; 7] = [
    UNKNOWN,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// The signature of a special object.
pub fn signature(value: &Value) -> Option<&str> {
    value.as_object()?.get(SIGNATURE)?.as_str()
}

pub fn unknown() -> Value {
    UNKNOWN.into()
}

pub fn is_unknown(value: &Value) -> bool {
    value.as_str().is_some_and(|text| UNKNOWNS.contains(&text))
}

pub fn is_secret(value: &Value) -> bool {
    signature(value) == Some(SECRET)
}

/// Marks `value` as secret, unless it is already.
pub fn secret(value: Value) -> Value {
    if is_secret(&value) {
        return value;
    }
    Value::Object(Map::from_iter([(SIGNATURE.to_owned(), SECRET.into()), ("value".to_owned(), value)]))
}

/// What a secret holds, or `value` itself if it is none.
pub fn revealed(mut value: &Value) -> &Value {
    while is_secret(value) {
        value = &value["value"];
    }
    value
}

/// A reference to a component (no `id`) or a custom resource (an empty `id` is unknown).
pub fn reference(urn: &str, id: Option<&str>) -> Value {
    let mut value = json!({ SIGNATURE: REFERENCE, "urn": urn });
    if let Some(id) = id {
        value["id"] = id.into();
    }
    value
}

/// A number that JSON cannot hold, as its bits.
pub fn non_finite(number: f64) -> Value {
    json!({ SIGNATURE: NON_FINITE, "value": format!("{:016x}", number.to_bits()) })
}

/// The number that [`non_finite`] has made this value of.
pub fn as_non_finite(value: &Value) -> Option<f64> {
    // Every object that is encoded comes here, and this needs no hash.
    value.as_object().filter(|fields| fields.len() == 2 && fields.values().any(|field| field == NON_FINITE))?;
    let number = f64::from_bits(u64::from_str_radix(value["value"].as_str()?, 16).ok()?);
    (!number.is_finite() && *value == non_finite(number)).then_some(number)
}

/// Every value in a tree, parents first, without recursion.
pub fn descendants(root: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        let value = pending.pop()?;
        match value {
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(fields) => pending.extend(fields.values().rev()),
            _ => {}
        }
        Some(value)
    })
}
