//! The wire-form bag against prost, hostile bytes and extreme shapes.

use proptest::prelude::*;
use prost::Message;
use prost_types::{ListValue, Struct, value::Kind};
use pulumi_stress_proto::{Bag, MAX_TREE_DEPTH, Malformed, Marks, rpc, special};
use serde_json::{Map, Value, json};

fn objects() -> impl Strategy<Value = Map<String, Value>> {
    let fields = |value| prop::collection::vec((".{0,8}", value), 0..6).prop_map(Map::from_iter);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<i32>().prop_map(|whole| Value::from(f64::from(whole) + 0.25)),
        ".{0,200}".prop_map(Value::from),
        (16_300..16_400usize).prop_map(|length| Value::from("x".repeat(length))),
    ];
    let value = leaf.prop_recursive(6, 48, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            fields(inner).prop_map(Value::from)
        ]
    });
    fields(value.boxed())
}

fn to_prost(fields: &Map<String, Value>) -> Struct {
    fn convert(value: &Value) -> prost_types::Value {
        let kind = match value {
            Value::Null => Kind::NullValue(0),
            Value::Bool(flag) => Kind::BoolValue(*flag),
            Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap()),
            Value::String(text) => Kind::StringValue(text.clone()),
            Value::Array(items) => Kind::ListValue(ListValue { values: items.iter().map(convert).collect() }),
            Value::Object(fields) => Kind::StructValue(to_prost(fields)),
        };
        prost_types::Value { kind: Some(kind) }
    }
    Struct { fields: fields.iter().map(|(key, value)| (key.clone(), convert(value))).collect() }
}

fn depth(value: &Value) -> u32 {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn bag(bytes: Vec<u8>) -> Bag {
    bytes::Bytes::from(bytes).into()
}

fn chain(depth: usize) -> Value {
    (0..depth).fold(json!("core"), |inner, _| Map::from_iter([("a".to_owned(), inner)]).into())
}

/// Whatever the bytes, nothing panics, and a bag that decodes also scans.
fn exercise(bag: &Bag) {
    let _ = (bag.deepest_path(), bag.heaviest_path(), bag.get("a").map(|node| node.decode()));
    match (bag.scan(), bag.decode()) {
        (Ok(_), Ok(_) | Err(Malformed::NotUtf8(_))) | (Err(_), Err(_)) => {}
        (scan, tree) => panic!("scan and decode disagree: {scan:?}, {tree:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn prost_reads_what_we_write(fields in objects()) {
        prop_assert_eq!(Struct::decode(Bag::encode(&fields).bytes().clone()).unwrap(), to_prost(&fields));
    }

    #[test]
    fn we_read_and_measure_what_prost_writes(fields in objects()) {
        let bag = bag(to_prost(&fields).encode_to_vec());
        prop_assert_eq!(&bag.decode().unwrap(), &fields);
        for (key, value) in &fields {
            prop_assert_eq!(&bag.get(key).unwrap().decode().unwrap(), value);
        }
        let (scan, tree) = (bag.scan().unwrap(), Value::from(fields));
        prop_assert_eq!((scan.depth, scan.nodes), (depth(&tree), special::descendants(&tree).count()));
    }

    #[test]
    fn a_cut_bag_is_refused_exactly_when_prost_refuses_it(fields in objects(), cut in any::<prop::sample::Index>()) {
        let whole = Bag::encode(&fields);
        let cut = whole.bytes().slice(..cut.index(whole.bytes().len() + 1));
        prop_assert_eq!(Bag::from(cut.clone()).scan().is_ok(), Struct::decode(cut.clone()).is_ok());
        exercise(&cut.into());
    }

    #[test]
    fn corrupt_bytes_never_panic(fields in objects(), flips in any::<Vec<(u8, u8)>>(), noise in any::<Vec<u8>>()) {
        let mut bytes = Bag::encode(&fields).bytes().to_vec();
        for (at, byte) in flips.into_iter().take(3) {
            if let Some(slot) = bytes.get_mut(usize::from(at)) {
                *slot = byte;
            }
        }
        exercise(&bag(bytes));
        exercise(&bag(noise));
    }
}

#[test]
fn names_the_deepest_and_the_heaviest_property() {
    let bag = Bag::from_value(&json!({
        "kind": "Thing",
        "data": {"small": "s", "tls.crt": "x".repeat(1000)},
        "spec": {"versions": [{"name": "v1"}, {"schema": {"empty": {}}}], "after": 1},
    }));
    assert_eq!(bag.deepest_path(), "spec.versions[1].schema.empty");
    assert_eq!(bag.heaviest_path(), r#"data["tls.crt"]"#);
    assert_eq!(Bag::default().deepest_path(), "");
}

#[test]
fn notices_special_values() {
    let marks = |value: Value| Bag::from_value(&json!({ "outer": [value] })).scan().unwrap().marks;
    assert_eq!(marks(json!("plain")), Marks::default());
    assert_eq!(marks(special::unknown()), Marks { unknown: true, ..Marks::default() });
    assert_eq!(marks(special::secret(json!(1))), Marks { secret: true, ..Marks::default() });
    assert_eq!(marks(special::reference("urn", None)), Marks { reference: true, ..Marks::default() });
    assert_eq!(marks(json!({ special::SIGNATURE: "new" })), Marks { unrecognised: true, ..Marks::default() });
}

#[test]
fn a_merged_bag_takes_the_later_value() {
    let merged = Bag::from_value(&json!({"a": "old", "b": 1})).merged(&Bag::from_value(&json!({"a": "new"})));
    assert_eq!(merged.get("a").unwrap().as_str(), Some("new"));
    assert_eq!(Value::from(merged.decode().unwrap()), json!({"a": "new", "b": 1}));
}

#[test]
fn depth_2000_passes_and_only_the_tree_has_a_limit() {
    let check = || {
        let tree = chain(2000);
        let bag = Bag::from_value(&tree);
        assert_eq!(bag.scan().unwrap().depth, 2000);
        assert_eq!(bag.deepest_path().split('.').count(), 1999);
        assert_eq!(Value::from(bag.decode().unwrap()), tree);

        assert!(Bag::from_value(&chain(MAX_TREE_DEPTH)).decode().is_ok());
        let deeper = Bag::from_value(&chain(MAX_TREE_DEPTH + 1));
        assert_eq!(deeper.scan().unwrap().depth as usize, MAX_TREE_DEPTH + 1);
        assert_eq!(deeper.decode(), Err(Malformed::TooDeep));
    };
    // serde_json recurses to compare and drop the test's own trees.
    std::thread::Builder::new().stack_size(64 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_100_mib_message_passes_without_a_copy_of_its_bag() {
    let news = Bag::from_value(&json!({"data": {"blob": "x".repeat(100 << 20)}}));
    let wire = bytes::Bytes::from(rpc::CheckRequest { news: news.field(), ..Default::default() }.encode_to_vec());
    let received = Bag::from(rpc::CheckRequest::decode(wire.clone()).unwrap().news);
    assert!(wire.as_ptr_range().contains(&received.bytes().as_ptr()));
    assert!(received.scan().unwrap().bytes > 100 << 20);
    assert_eq!(received.heaviest_path(), "data.blob");
}
