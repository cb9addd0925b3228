//! Builds a JSON tree from wire bytes.

use serde_json::{Map, Number, Value};

use super::{Malformed, wire::ValueKind};
use crate::special;

/// The deepest tree that is built. Cloning, comparing and dropping a tree recurse, so a peer must not choose the depth.
/// Go, the most tolerant runtime, reads 10,000 protobuf levels, which is 5,000 nested arrays.
pub const MAX_TREE_DEPTH: usize = 5_000;

pub fn build(bag: &[u8], root: ValueKind) -> Result<Value, Malformed> {
    let mut value = shallow(bag, root)?;
    let Some((mut rest, _)) = root.contents() else { return Ok(value) };
    // Each unfinished ancestor, what remains of it, and the key of the child being built.
    let mut ancestors = Vec::new();
    loop {
        if let Some(item) = rest.next_item(bag, value.is_object())? {
            let (key, child) = (item.key.text(bag)?, shallow(bag, item.kind)?);
            match item.kind.contents() {
                None => insert(&mut value, key, child),
                Some(_) if ancestors.len() + 2 > MAX_TREE_DEPTH => return Err(Malformed::TooDeep),
                Some((contents, _)) => {
                    ancestors.push((std::mem::replace(&mut value, child), rest, key));
                    rest = contents;
                }
            }
        } else if let Some((parent, remaining, key)) = ancestors.pop() {
            let child = std::mem::replace(&mut value, parent);
            insert(&mut value, key, child);
            rest = remaining;
        } else {
            return Ok(value);
        }
    }
}

fn insert(parent: &mut Value, key: &str, child: Value) {
    match parent {
        Value::Object(fields) => drop(fields.insert(key.to_owned(), child)),
        Value::Array(items) => items.push(child),
        _ => unreachable!("only objects and arrays have members"),
    }
}

/// A scalar, or an empty object or array.
fn shallow(bag: &[u8], kind: ValueKind) -> Result<Value, Malformed> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    Ok(match kind {
        ValueKind::Null => Value::Null,
        ValueKind::Bool(flag) => flag.into(),
        ValueKind::Number(number) if number.fract() == 0.0 && number.abs() <= EXACT => (number as i64).into(),
        ValueKind::Number(number) => {
            Number::from_f64(number).map_or_else(|| special::non_finite(number), Value::Number)
        }
        ValueKind::String(text) => text.text(bag)?.into(),
        ValueKind::Object(_) => Map::new().into(),
        ValueKind::Array(_) => Value::Array(Vec::new()),
    })
}
