//! Encodes a JSON tree as a `Struct`.
//!
//! Protobuf puts each length before its contents, so a forward encoder measures every subtree once per ancestor. This
//! one writes from the last byte to the first: when it comes to a length, the contents are already there.

use std::cell::Cell;

use bytes::Bytes;
use serde_json::{Map, Value};

use super::wire::{ARRAY, BOOL, ENTRY_VALUE, ITEM, NULL, NUMBER, OBJECT, STRING};
use crate::special;

/// Room for the tags and lengths around one member: four headers of 11 bytes at most, and a number.
const MEMBER_OVERHEAD: usize = 56;

/// The largest buffer that a thread keeps for its next bag.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    /// Growing a fresh buffer for every bag costs far more than one copy out of a warm one.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

enum Members<'a> {
    Object(serde_json::map::Iter<'a>),
    Array(std::slice::Iter<'a, Value>),
}

impl<'a> Members<'a> {
    fn last(&mut self) -> Option<(Option<&'a str>, &'a Value)> {
        match self {
            Members::Object(fields) => fields.next_back().map(|(key, value)| (Some(key.as_str()), value)),
            Members::Array(items) => items.next_back().map(|value| (None, value)),
        }
    }
}

pub fn encode(fields: &Map<String, Value>) -> Bytes {
    let mut out = Backwards::new();
    let mut members = Members::Object(fields.iter());
    // Each unfinished ancestor, the key of the child being written, and how much was written before that child.
    let mut ancestors = Vec::new();
    loop {
        let Some((key, value)) = Members::last(&mut members) else {
            let Some((parent, key, mark)) = ancestors.pop() else { return out.finish() };
            out.reserve(MEMBER_OVERHEAD + Option::map_or(key, 0, str::len));
            out.header(if matches!(members, Members::Object(_)) { OBJECT } else { ARRAY }, mark);
            out.close_member(key, mark);
            members = parent;
            continue;
        };
        let mark = out.written();
        out.reserve(MEMBER_OVERHEAD + key.map_or(0, str::len) + value.as_str().map_or(0, str::len));
        match value {
            Value::Object(fields) => match special::as_non_finite(value) {
                Some(number) => out.number(number),
                None => {
                    ancestors.push((std::mem::replace(&mut members, Members::Object(fields.iter())), key, mark));
                    continue;
                }
            },
            Value::Array(items) => {
                ancestors.push((std::mem::replace(&mut members, Members::Array(items.iter())), key, mark));
                continue;
            }
            Value::Null => out.put(&[NULL as u8, 0]),
            Value::Bool(flag) => out.put(&[BOOL as u8, u8::from(*flag)]),
            Value::Number(number) => out.number(number.as_f64().unwrap_or_default()),
            Value::String(text) => {
                out.put(text.as_bytes());
                out.header(STRING, mark);
            }
        }
        out.close_member(key, mark);
    }
}

/// A buffer that fills from its end.
struct Backwards {
    buffer: Vec<u8>,
    free: usize,
}

impl Backwards {
    fn new() -> Self {
        let buffer = SPARE.take();
        Self { free: buffer.len(), buffer }
    }

    fn written(&self) -> usize {
        self.buffer.len() - self.free
    }

    #[inline]
    fn reserve(&mut self, bytes: usize) {
        if self.free < bytes {
            self.grow(bytes);
        }
    }

    #[cold]
    fn grow(&mut self, bytes: usize) {
        let written = self.written();
        let size = (written + bytes).max(written * 2).max(512);
        let mut buffer = vec![0; size];
        buffer[size - written..].copy_from_slice(&self.buffer[self.free..]);
        *self = Self { buffer, free: size - written };
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.free -= bytes.len();
        self.buffer[self.free..][..bytes.len()].copy_from_slice(bytes);
    }

    #[inline]
    fn number(&mut self, number: f64) {
        self.put(&number.to_le_bytes());
        self.put(&[NUMBER as u8]);
    }

    /// Makes everything written since `mark` one length-delimited field.
    #[inline]
    fn header(&mut self, tag: u64, mark: usize) {
        let length = self.written() - mark;
        if length < 0x80 {
            self.put(&[tag as u8, length as u8]);
        } else if length < 0x4000 {
            self.put(&[tag as u8, length as u8 | 0x80, (length >> 7) as u8]);
        } else {
            self.free -= prost::length_delimiter_len(length);
            prost::encoding::encode_varint(length as u64, &mut &mut self.buffer[self.free..]);
            self.put(&[tag as u8]);
        }
    }

    /// Makes the `Value` written since `mark` an entry of an object or, without a key, an element of an array.
    #[inline]
    fn close_member(&mut self, key: Option<&str>, mark: usize) {
        if let Some(key) = key {
            self.header(ENTRY_VALUE, mark);
            let before_key = self.written();
            self.put(key.as_bytes());
            self.header(ITEM, before_key);
        }
        self.header(ITEM, mark);
    }

    fn finish(self) -> Bytes {
        if self.buffer.len() > KEPT_BYTES {
            return Bytes::from(self.buffer).slice(self.free..);
        }
        let bag = Bytes::copy_from_slice(&self.buffer[self.free..]);
        SPARE.set(self.buffer);
        bag
    }
}
