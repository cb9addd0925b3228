//! A property bag in wire form.

mod encode;
mod node;
mod path;
mod scan;
mod tree;
mod wire;

use bytes::Bytes;
use serde_json::{Map, Value};

pub use node::{Node, extend_path};
pub use scan::{Marks, Scan};
pub use tree::MAX_TREE_DEPTH;

/// The encoded bytes of a `google.protobuf.Struct`. Cloning shares them.
///
/// `==` compares bytes. Peers order keys as they like, so compare [`Bag::decode`]d trees to learn whether two bags
/// mean the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bag(Bytes);

/// Why bytes are not a usable property bag.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("the property bag is cut off or corrupt at byte {0}")]
    Corrupt(usize),
    #[error("the property bag holds text that is not UTF-8 at byte {0}")]
    NotUtf8(usize),
    #[error("the property bag nests deeper than {MAX_TREE_DEPTH} levels")]
    TooDeep,
    #[error("a value holds bytes that are not UTF-8, which its receiver does not accept")]
    ByteString,
}

/// A bag with at most one property, whose value stays encoded.
#[derive(prost::Message)]
struct Single {
    #[prost(message, optional, tag = "1")]
    property: Option<Property>,
}

#[derive(prost::Message)]
struct Property {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl Bag {
    /// A `google.protobuf.Value` field of a generated message, as the property `value` of a bag. An absent one, or a
    /// null, gives the empty bag.
    pub fn holding(value: Option<Bytes>) -> Self {
        let property = value.map(|value| Property { key: "value".into(), value });
        let bag = Self(prost::Message::encode_to_vec(&Single { property }).into());
        if bag.get("value").is_some_and(|value| value.decode() == Ok(Value::Null)) { Self::default() } else { bag }
    }

    /// The reverse of [`Self::holding`].
    pub fn held(&self) -> Option<Bytes> {
        Some(<Single as prost::Message>::decode(self.0.clone()).ok()?.property?.value)
    }

    /// Encodes an object in linear time, without recursion.
    pub fn encode(fields: &Map<String, Value>) -> Self {
        Self(encode::encode(fields))
    }

    /// Encodes `value` if it is an object; anything else gives the empty bag.
    pub fn from_value(value: &Value) -> Self {
        value.as_object().map(Self::encode).unwrap_or_default()
    }

    /// Builds the tree. Whole numbers become integers, and numbers that JSON lacks become null.
    pub fn decode(&self) -> Result<Map<String, Value>, Malformed> {
        match self.root().decode()? {
            Value::Object(fields) => Ok(fields),
            _ => unreachable!("the root is an object"),
        }
    }

    /// Measures the bag and checks its structure in one pass, without recursion.
    pub fn scan(&self) -> Result<Scan, Malformed> {
        Scan::of(&self.0)
    }

    /// The bag as an object, for lazy access.
    pub fn root(&self) -> Node<'_> {
        Node::root(&self.0)
    }

    /// A top-level property, found without decoding its siblings.
    pub fn get(&self, key: &str) -> Option<Node<'_>> {
        self.root().get(key)
    }

    /// The path to the most deeply nested object or array, such as `spec.versions[0].schema`.
    pub fn deepest_path(&self) -> String {
        self.scan().map(|scan| path::to_offset(self.root(), scan.deepest_offset)).unwrap_or_default()
    }

    /// The path to where the bytes are: the largest property, followed for as long as one child holds most of it.
    pub fn heaviest_path(&self) -> String {
        path::heaviest(self.root())
    }

    /// This bag with the properties of `other` added. Protobuf lets the later of two equal keys win.
    pub fn merged(&self, other: &Bag) -> Bag {
        Self([&self.0[..], &other.0[..]].concat().into())
    }

    /// The bag as the field of a generated message.
    pub fn field(&self) -> Option<Bytes> {
        Some(self.0.clone())
    }

    pub fn bytes(&self) -> &Bytes {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<Bytes> for Bag {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

/// An absent field is the empty bag.
impl From<Option<Bytes>> for Bag {
    fn from(field: Option<Bytes>) -> Self {
        Self(field.unwrap_or_default())
    }
}
