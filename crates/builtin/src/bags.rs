//! Looks into property bags and changes them, decoding no more than it must.

use pulumi_stress_proto::{Bag, Malformed};
use serde_json::{Map, Value};
use tonic::Status;

pub fn refused(malformed: Malformed) -> Status {
    Status::invalid_argument(malformed.to_string())
}

pub fn decoded(bag: &Bag) -> Result<Map<String, Value>, Status> {
    bag.decode().map_err(refused)
}

/// One top-level property. A missing one is null.
pub fn property(bag: &Bag, key: &str) -> Result<Value, Status> {
    bag.get(key).map_or(Ok(Value::Null), |node| node.decode().map_err(refused))
}

/// `bag` with `changes` over it. It is decoded only if it holds one of their keys already.
pub fn overlaid(bag: &Bag, changes: &Bag) -> Result<Bag, Status> {
    let merged = bag.merged(changes);
    if changes.root().members().any(|(key, _)| bag.get(key).is_some()) {
        return Ok(Bag::encode(&decoded(&merged)?));
    }
    Ok(merged)
}

pub fn with(bag: &Bag, key: &str, value: Value) -> Result<Bag, Status> {
    overlaid(bag, &Bag::encode(&Map::from_iter([(key.to_owned(), value)])))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replaced_value_leaves_no_trace_in_the_bytes() {
        let changed = with(&Bag::from_value(&json!({"a": "old", "b": 1})), "a", "new".into()).unwrap();
        assert_eq!(changed, Bag::from_value(&json!({"a": "new", "b": 1})));
    }
}
