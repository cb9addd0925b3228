//! The tree of a document.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Number, Value};

/// Where something stands. Lines and columns count from 1, and columns and lengths are in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub line: u32,
    pub column: u32,
    pub length: u32,
}

impl Span {
    pub const START: Self = Self { line: 1, column: 1, length: 1 };
}

/// Cloning shares the contents, so an alias costs nothing until it is expanded.
#[derive(Clone, Debug)]
pub struct Node {
    pub at: Span,
    pub data: Data,
}

#[derive(Clone, Debug)]
pub enum Data {
    /// As it was spelt, and what that means.
    Scalar(Arc<str>, Scalar),
    List(Arc<[Node]>),
    Map(Arc<IndexMap<String, Entry>>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar {
    Null,
    Bool(bool),
    Number(Number),
    Text,
    /// Text that was computed rather than written, and so is never interpolated.
    Computed,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key_at: Span,
    pub value: Node,
}

/// What becomes of a number that would be written differently from how it was spelt, such as `3.10`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numbers {
    ByValue,
    /// It stays text, since it may be a version.
    AsSpelt,
}

impl Node {
    pub fn map(at: Span, entries: impl IntoIterator<Item = (String, Node)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key, Entry { key_at: at, value }));
        Self { at, data: Data::Map(Arc::new(entries.collect())) }
    }

    /// A computed value, all of which stands `at` one place.
    pub fn computed(at: Span, value: &Value) -> Self {
        let data = match value {
            Value::Null => Data::Scalar("null".into(), Scalar::Null),
            Value::Bool(flag) => Data::Scalar(flag.to_string().into(), Scalar::Bool(*flag)),
            Value::Number(number) => Data::Scalar(number.to_string().into(), Scalar::Number(number.clone())),
            Value::String(text) => Data::Scalar(text.as_str().into(), Scalar::Computed),
            Value::Array(items) => Data::List(items.iter().map(|item| Self::computed(at, item)).collect()),
            Value::Object(fields) => {
                return Self::map(at, fields.iter().map(|(key, value)| (key.clone(), Self::computed(at, value))));
            }
        };
        Self { at, data }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Scalar(_, Scalar::Null))
    }

    /// The spelling of any scalar but null.
    pub fn text(&self) -> Option<&str> {
        match &self.data {
            Data::Scalar(text, _) if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Data::List(items) = &self.data { Some(items) } else { None }
    }

    pub fn entries(&self) -> Option<&IndexMap<String, Entry>> {
        if let Data::Map(entries) = &self.data { Some(entries) } else { None }
    }

    /// The value of `key`, unless that is null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.entries()?.get(key)?.value).filter(|value| !value.is_null())
    }

    /// Where `key` stands, or else this node.
    pub fn key_at(&self, key: &str) -> Span {
        self.entries().and_then(|entries| entries.get(key)).map_or(self.at, |entry| entry.key_at)
    }

    /// Where the value of `key` stands, or else this node.
    pub fn value_at(&self, key: &str) -> Span {
        self.get(key).map_or(self.at, |value| value.at)
    }

    /// What this is, for a message.
    pub fn describe(&self) -> String {
        match &self.data {
            Data::Scalar(_, Scalar::Null) => "nothing".to_owned(),
            Data::Scalar(text, _) => format!("`{}`", model::text::clipped(text, 60)),
            Data::List(_) => "a list".to_owned(),
            Data::Map(_) => "a map".to_owned(),
        }
    }

    pub fn to_value(&self, numbers: Numbers) -> Value {
        match &self.data {
            Data::Scalar(_, Scalar::Null) => Value::Null,
            Data::Scalar(_, Scalar::Bool(flag)) => Value::Bool(*flag),
            Data::Scalar(text, Scalar::Number(number))
                if numbers == Numbers::ByValue || number.to_string() == **text =>
            {
                Value::Number(number.clone())
            }
            Data::Scalar(text, _) => Value::String(text.to_string()),
            Data::List(items) => items.iter().map(|item| item.to_value(numbers)).collect(),
            Data::Map(entries) => entries.iter().map(|(key, entry)| (key, entry.value.to_value(numbers))).collect(),
        }
    }
}
