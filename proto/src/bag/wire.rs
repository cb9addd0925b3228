//! Reads the three protobuf messages that make up a bag: `Struct`, `ListValue` and `Value`.
//!
//! Positions are offsets into the whole bag, so that an error can name its byte.

use super::Malformed;

pub const VARINT: u64 = 0;
pub const FIXED64: u64 = 1;
pub const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

pub const fn tag(field: u64, wire_type: u64) -> u64 {
    field << 3 | wire_type
}

/// An entry of a `Struct` or an element of a `ListValue`; within an entry, its key.
pub const ITEM: u64 = tag(1, DELIMITED);
pub const ENTRY_VALUE: u64 = tag(2, DELIMITED);
pub const NULL: u64 = tag(1, VARINT);
pub const NUMBER: u64 = tag(2, FIXED64);
pub const STRING: u64 = tag(3, DELIMITED);
pub const BOOL: u64 = tag(4, VARINT);
pub const OBJECT: u64 = tag(5, DELIMITED);
pub const ARRAY: u64 = tag(6, DELIMITED);

/// A range of the bag. Reading from it moves `start`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// What a `Value` holds.
#[derive(Clone, Copy, Debug)]
pub enum ValueKind {
    Null,
    Bool(bool),
    Number(f64),
    String(Span),
    Object(Span),
    Array(Span),
}

/// One member of an object or array.
#[derive(Clone, Copy)]
pub struct Item {
    /// Empty in an array.
    pub key: Span,
    pub kind: ValueKind,
    /// All of its bytes, key included.
    pub whole: Span,
}

/// The tag and contents of the field at `at`, read as a delimited one whose length takes one or two bytes.
/// The caller checks the tag, and where the contents end.
#[inline(always)]
fn short_field(bag: &[u8], at: usize) -> Option<(u64, Span)> {
    let (tag, start, length) = match *bag.get(at..at + 3)? {
        [tag, low @ ..0x80, _] => (tag, at + 2, usize::from(low)),
        [tag, low, high @ ..0x80] => (tag, at + 3, usize::from(low & 0x7f) | usize::from(high) << 7),
        _ => return None,
    };
    Some((tag.into(), Span { start, end: start + length }))
}

impl Span {
    pub fn len(self) -> usize {
        self.end - self.start
    }

    pub fn of(self, bag: &[u8]) -> &[u8] {
        &bag[self.start..self.end]
    }

    pub fn text(self, bag: &[u8]) -> Result<&str, Malformed> {
        std::str::from_utf8(self.of(bag)).map_err(|_| Malformed::NotUtf8(self.start))
    }

    #[inline(always)]
    fn varint(&mut self, bag: &[u8]) -> Option<u64> {
        let mut value = 0;
        let mut shift = 0;
        while self.start < self.end && shift < 64 {
            let byte = *bag.get(self.start)?;
            self.start += 1;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    #[inline(always)]
    fn take(&mut self, length: u64) -> Option<Span> {
        let start = self.start;
        self.start += usize::try_from(length).ok().filter(|&length| length <= self.len())?;
        Some(Span { start, end: self.start })
    }

    #[inline(always)]
    fn delimited(&mut self, bag: &[u8]) -> Option<Span> {
        let length = self.varint(bag)?;
        self.take(length)
    }

    /// Passes over a field that a newer protobuf may have added. Fields 1 to `known` with the wrong type are corrupt.
    #[cold]
    fn skip(mut self, bag: &[u8], tag: u64, known: u64) -> Option<Span> {
        if tag >> 3 <= known || tag > u64::from(u32::MAX) {
            return None;
        }
        match tag & 7 {
            VARINT => self.varint(bag).map(drop),
            FIXED64 => self.take(8).map(drop),
            DELIMITED => self.delimited(bag).map(drop),
            FIXED32 => self.take(4).map(drop),
            _ => None,
        }?;
        Some(self)
    }

    #[inline(always)]
    fn value(mut self, bag: &[u8]) -> Option<ValueKind> {
        let mut kind = ValueKind::Null;
        while self.start < self.end {
            match self.varint(bag)? {
                STRING => kind = ValueKind::String(self.delimited(bag)?),
                OBJECT => kind = ValueKind::Object(self.delimited(bag)?),
                ARRAY => kind = ValueKind::Array(self.delimited(bag)?),
                BOOL => kind = ValueKind::Bool(self.varint(bag)? != 0),
                NUMBER => kind = ValueKind::Number(f64::from_le_bytes(self.take(8)?.of(bag).try_into().ok()?)),
                NULL => kind = self.varint(bag).map(|_| ValueKind::Null)?,
                other => self = self.skip(bag, other, 6)?,
            }
        }
        Some(kind)
    }

    #[inline(always)]
    fn entry(mut self, bag: &[u8]) -> Option<(Span, ValueKind)> {
        let (mut key, mut kind) = (Span::default(), ValueKind::Null);
        while self.start < self.end {
            match self.varint(bag)? {
                ITEM => key = self.delimited(bag)?,
                ENTRY_VALUE => kind = self.delimited(bag)?.value(bag)?,
                other => self = self.skip(bag, other, 2)?,
            }
        }
        Some((key, kind))
    }

    /// The first member, if it is laid out as every encoder does it: a key, then a value, each once and below 16 KiB.
    /// Nearly all are, and this needs no loop.
    #[inline(always)]
    fn usual_item(self, bag: &[u8], is_object: bool) -> Option<Item> {
        let (_, body) = short_field(bag, self.start).filter(|&(tag, body)| tag == ITEM && body.end <= self.end)?;
        let (mut key, mut value) = (Span::default(), body);
        if is_object {
            (_, key) = short_field(bag, body.start).filter(|&(tag, _)| tag == ITEM)?;
            (_, value) =
                short_field(bag, key.end).filter(|&(tag, value)| tag == ENTRY_VALUE && value.end == body.end)?;
        }
        let kind = match short_field(bag, value.start).filter(|(_, contents)| contents.end == value.end) {
            Some((STRING, text)) => ValueKind::String(text),
            Some((OBJECT, contents)) => ValueKind::Object(contents),
            Some((ARRAY, contents)) => ValueKind::Array(contents),
            _ => value.value(bag)?,
        };
        Some(Item { key, kind, whole: Span { start: self.start, end: body.end } })
    }

    /// The next member of the object or array whose contents this span holds.
    #[inline(always)]
    pub fn next_item(&mut self, bag: &[u8], is_object: bool) -> Result<Option<Item>, Malformed> {
        if self.start >= self.end {
            return Ok(None);
        }
        let item = match self.usual_item(bag, is_object) {
            Some(item) => Some(item),
            None => self.any_item(bag, is_object)?,
        };
        self.start = item.map_or(self.end, |item| item.whole.end);
        Ok(item)
    }

    /// The first member, however it is laid out.
    #[inline(always)]
    fn any_item(mut self, bag: &[u8], is_object: bool) -> Result<Option<Item>, Malformed> {
        while self.start < self.end {
            let start = self.start;
            let corrupt = || Malformed::Corrupt(start);
            match self.varint(bag).ok_or_else(corrupt)? {
                ITEM => {
                    let body = self.delimited(bag).ok_or_else(corrupt)?;
                    let member =
                        if is_object { body.entry(bag) } else { body.value(bag).map(|kind| (Span::default(), kind)) };
                    let (key, kind) = member.ok_or_else(corrupt)?;
                    return Ok(Some(Item { key, kind, whole: Span { start, end: body.end } }));
                }
                other => self = self.skip(bag, other, 1).ok_or_else(corrupt)?,
            }
        }
        Ok(None)
    }
}

impl ValueKind {
    /// The contents of an object (`true`) or an array (`false`).
    #[inline(always)]
    pub fn contents(self) -> Option<(Span, bool)> {
        match self {
            ValueKind::Object(span) => Some((span, true)),
            ValueKind::Array(span) => Some((span, false)),
            _ => None,
        }
    }
}
