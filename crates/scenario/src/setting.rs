//! The types that a scenario's keys can have. Each reads itself, reports its own mistakes, and gives its JSON Schema.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use yaml::{Mistake, Node, Numbers, Span};

use super::{quantity, reader::Reader};

pub trait Setting: Sized {
    /// Reads a node whose own variables are filled in. None means that a mistake has been reported.
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self>;

    /// The schema of the value, written out in full.
    fn literal_schema() -> Value;

    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let node = reader.expand(node)?;
        Self::from_node(&node, reader)
    }

    fn schema() -> Value {
        json!({ "anyOf": [Self::literal_schema(), { "$ref": "#/$defs/computed" }] })
    }
}

/// Declares a map with fixed keys. A field gives the key's parsing, suggestions for a misspelling, and its schema,
/// described by its doc comment. Each field is an `Option`; `node` has the places of keys and values.
macro_rules! section {
    ($(
        $(#[doc = $about:literal])*
        $visibility:vis struct $name:ident {
            $($(#[doc = $doc:literal])+ $field:ident $(as $key:literal)?: $type:ty,)*
        }
    )*) => {$(
        $(#[doc = $about])*
        $visibility struct $name {
            pub node: yaml::Node,
            $($(#[doc = $doc])+ pub $field: Option<$type>,)*
        }

        impl $name {
            pub const KEYS: &[&str] = &[$([$($key,)? stringify!($field)][0]),*];
        }

        impl $crate::setting::Setting for $name {
            fn from_node(node: &yaml::Node, reader: &mut $crate::reader::Reader) -> Option<Self> {
                reader.check_keys(node, Self::KEYS)?;
                let section = Self {
                    node: node.clone(),
                    $($field: reader.field(node, [$($key,)? stringify!($field)][0]),)*
                };
                // A field that only the schema needs is not dead.
                _ = (&section.node, $(&section.$field),*);
                Some(section)
            }

            fn literal_schema() -> serde_json::Value {
                let fields = [$((<$type as $crate::setting::Setting>::schema(), concat!($($doc),+))),*];
                $crate::setting::section_schema(Self::KEYS, fields)
            }
        }
    )*};
}
pub(super) use section;

pub fn section_schema(keys: &[&str], fields: impl IntoIterator<Item = (Value, &'static str)>) -> Value {
    let described = keys.iter().zip(fields).map(|(key, (mut schema, description))| {
        schema["description"] = description.trim().into();
        (*key, schema)
    });
    let properties: Value = described.collect();
    json!({ "type": "object", "properties": properties, "patternProperties": { "^x-": {} }, "additionalProperties": false })
}

/// A size, such as `4KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

/// Declares settings that are parsed from a scalar's text.
macro_rules! scalars {
    ($($type:ty: $json:expr, $parse:expr;)*) => {$(
        impl Setting for $type {
            fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
                let parse: fn(&str) -> Result<Self, String> = $parse;
                let text = reader.scalar(node)?;
                parse(text).map_or_else(|expected| reader.expected(node, &expected), Some)
            }

            fn literal_schema() -> Value {
                json!({ "type": $json })
            }
        }
    )*};
}

scalars! {
    String: ["string", "number", "boolean"], |text| Ok(text.to_owned());
    u64: "integer", quantity::parse_count;
    usize: "integer", |text| narrowed(text, usize::MAX);
    u32: "integer", |text| narrowed(text, u32::MAX);
    u16: "integer", |text| narrowed(text, u16::MAX);
    f64: "number", |text| text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a number".into());
    Bytes: ["string", "integer"], |text| quantity::parse_bytes(text).map(Bytes);
    Duration: ["string", "integer"], quantity::parse_duration;
    model::Target: "string", str::parse;
    bool: "boolean", |text| match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err("expected true or false".to_owned()),
    };
}

fn narrowed<T: TryFrom<u64> + std::fmt::Display>(text: &str, most: T) -> Result<T, String> {
    quantity::parse_count(text)?.try_into().map_err(|_| format!("expected {most} at most"))
}

/// One of the words of an enum, as serde spells them.
#[derive(Clone, Copy, Debug)]
pub struct Word<T>(pub T);

fn words<T: JsonSchema>() -> Vec<String> {
    let schema = schemars::schema_for!(T).to_value();
    let choices = pulumi_stress_proto::special::descendants(&schema)
        .flat_map(|part| part["enum"].as_array().map_or(std::slice::from_ref(&part["const"]), Vec::as_slice));
    choices.filter_map(Value::as_str).map(str::to_owned).collect()
}

impl<T: JsonSchema + DeserializeOwned> Setting for Word<T> {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let text = reader.scalar(node)?;
        serde_json::from_value(text.into()).ok().map(Word).or_else(|| {
            let what = T::schema_name().to_lowercase();
            reader.fail(Mistake::unknown(node.at, &what, text, words::<T>().iter().map(String::as_str)))
        })
    }

    fn literal_schema() -> Value {
        json!({ "enum": words::<T>() })
    }
}

/// A list, or its only item. Items with mistakes are left out, so that the others are still checked.
impl<T: Setting> Setting for Vec<T> {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let Some(items) = node.items() else { return Some(vec![T::from_node(node, reader)?]) };
        let read = |(index, item): (usize, _)| reader.under(&index.to_string(), |reader| T::read(item, reader));
        let read: Vec<_> = items.iter().enumerate().filter_map(read).collect();
        (items.is_empty() || !read.is_empty()).then_some(read)
    }

    fn literal_schema() -> Value {
        json!({ "anyOf": [{ "type": "array", "items": T::schema() }, T::literal_schema()] })
    }
}

/// A map whose keys are the user's own.
impl<T: Setting> Setting for IndexMap<String, T> {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let entries = node.entries().or_else(|| reader.expected(node, "expected a map"))?;
        let mut read = Self::with_capacity(entries.len());
        for (key, entry) in entries {
            read.extend(reader.under(key, |reader| T::read(&entry.value, reader)).map(|value| (key.clone(), value)));
        }
        Some(read)
    }

    fn literal_schema() -> Value {
        json!({ "type": "object", "additionalProperties": T::schema() })
    }
}

/// Any value that is known before the run starts.
impl Setting for Value {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        reader.constant(node)
    }

    fn from_node(node: &Node, _: &mut Reader) -> Option<Self> {
        Some(node.to_value(Numbers::AsSpelt))
    }

    fn literal_schema() -> Value {
        json!({})
    }

    fn schema() -> Value {
        Self::literal_schema()
    }
}

/// Left as it was written, to be read later.
impl Setting for Node {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        Self::from_node(node, reader)
    }

    fn from_node(node: &Node, _: &mut Reader) -> Option<Self> {
        Some(node.clone())
    }

    fn literal_schema() -> Value {
        json!({})
    }

    fn schema() -> Value {
        Self::literal_schema()
    }
}

/// A value with its place, for a mistake that only shows later.
pub struct Placed<T>(pub Span, pub T);

impl<T: Setting> Setting for Placed<T> {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        Some(Self(node.at, T::from_node(node, reader)?))
    }

    fn literal_schema() -> Value {
        T::literal_schema()
    }
}
