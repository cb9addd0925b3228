//! Lazy access to the values inside a bag.

use serde_json::Value;

use super::{
    Malformed, tree,
    wire::{Item, Span, ValueKind},
};
use crate::special;

/// One value inside a bag, still encoded. Corrupt bytes look like the end of their object or array.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    bag: &'a [u8],
    kind: ValueKind,
    pub(super) whole: Span,
}

impl<'a> Node<'a> {
    pub(super) fn root(bag: &'a [u8]) -> Self {
        let whole = Span { start: 0, end: bag.len() };
        Self { bag, kind: ValueKind::Object(whole), whole }
    }

    /// The members of an object, or the elements of an array with empty keys, in wire order.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        let (mut rest, is_object) = self.kind.contents().unwrap_or_default();
        std::iter::from_fn(move || {
            let Item { key, kind, whole } = rest.next_item(self.bag, is_object).ok()??;
            Some((key.text(self.bag).ok()?, Node { bag: self.bag, kind, whole }))
        })
    }

    /// A member of an object.
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        let found = self.members().filter(|(name, _)| *name == key && self.is_object()).last();
        found.map(|(_, node)| node)
    }

    /// Whether it is a secret, or an output value that may be one. A path into it would give its keys away.
    pub fn is_opaque(self) -> bool {
        matches!(self.get(special::SIGNATURE).and_then(Node::as_str), Some(special::SECRET | special::OUTPUT))
    }

    pub fn is_object(self) -> bool {
        matches!(self.kind, ValueKind::Object(_))
    }

    pub fn is_array(self) -> bool {
        matches!(self.kind, ValueKind::Array(_))
    }

    pub fn as_str(self) -> Option<&'a str> {
        match self.kind {
            ValueKind::String(text) => text.text(self.bag).ok(),
            _ => None,
        }
    }

    /// How many bytes of the bag this value and its key take.
    pub fn encoded_len(self) -> usize {
        self.whole.len()
    }

    /// Builds the tree of this value alone.
    pub fn decode(self) -> Result<Value, Malformed> {
        tree::build(self.bag, self.kind)
    }

    /// Extends `path`, which leads to this value, to its member at `index` with `key`, in Pulumi's path syntax.
    pub fn extend_path(self, path: &mut String, index: usize, key: &str) {
        extend_path(path, self.is_array().then_some(index), key);
    }
}

/// Extends a property path to the element at `index`, or else to the member `key`.
pub fn extend_path(path: &mut String, index: Option<usize>, key: &str) {
    let plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '$');
    if let Some(index) = index {
        path.push_str(&format!("[{index}]"));
    } else if key.is_empty() || !key.chars().all(plain) {
        path.push_str(&format!("[{}]", Value::from(key)));
    } else {
        path.push_str(if path.is_empty() { "" } else { "." });
        path.push_str(key);
    }
}
