use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

fn read(text: &str, dialect: Dialect) -> Result<Vec<Value>, Mistake> {
    let mut mistakes = Vec::new();
    let read = documents(&Source::new("", text).text, dialect, &mut mistakes)?;
    mistakes.into_iter().next().map_or(Ok(read.iter().map(|node| node.to_value(Numbers::ByValue)).collect()), Err)
}

fn kubernetes(text: &str) -> Value {
    read(text, Dialect::Kubernetes).unwrap().remove(0)
}

#[test]
fn scalars_mean_what_they_mean_to_kubernetes() {
    let text =
        "[yes, On, n, 'yes', 0755, 0o17, 089, 0x1F, 0b11, 1_000, 1e3, .5, -0x10, =, 2024-01-02, 1:30, ~, !!str 1]";
    let meant = json!([
        true,
        true,
        false,
        "yes",
        493,
        15,
        89.0,
        31,
        3,
        1000,
        1e3,
        0.5,
        -16,
        "=",
        "2024-01-02",
        "1:30",
        null,
        "1"
    ]);
    assert_eq!(kubernetes(text), meant);
    let keys = kubernetes("{on: a, 010: b, 1.50: c, 1e7: d, 'no': e}");
    assert_eq!(keys, json!({"true": "a", "8": "b", "1.5": "c", "1e+07": "d", "no": "e"}));
}

#[test]
fn a_scenario_has_no_surprising_scalars() {
    let read = read("{on: [yes, no, 0755, 1_000, true, 0x10]}", Dialect::Scenario).unwrap();
    assert_eq!(read, [json!({"on": ["yes", "no", 755, "1_000", true, 16]})]);
}

#[test]
fn a_merge_overrides_earlier_keys_only_for_kubernetes() {
    let text = "a: &a {x: 1, y1: 1, z: 1}\nb: &b {z: 2, w: 2}\nc: {x: 0, <<: [*a, *b], y1: 0, '<<': 3}";
    assert_eq!(kubernetes(text)["c"], json!({"x": 1, "y1": 0, "z": 1, "w": 2, "<<": 3}));
    assert_eq!(read(text, Dialect::Scenario).unwrap()[0]["c"], json!({"x": 0, "y1": 0, "z": 1, "w": 2, "<<": 3}));
}

#[test]
fn a_key_given_twice_is_a_mistake_only_in_a_scenario() {
    assert_eq!(kubernetes("a: 1\na: 2"), json!({"a": 2}));
    assert_eq!(read("a: 1\na: 2", Dialect::Scenario).unwrap_err().at, Span { line: 2, column: 1, length: 1 });
}

#[test]
fn quotes_and_brackets_may_close_at_the_margin() {
    let text = "a:\n  b: 'text\n\n'\n  c: [\n  1,\n]\n  d: |\n    last";
    assert_eq!(kubernetes(text), json!({"a": {"b": "text\n", "c": [1], "d": "last\n"}}));
}

#[test]
fn json_may_have_tabs_surrogates_and_several_values() {
    let text = "\t{\"a\"\n\t:\t\"\\ud83d\\ude00\\\\\"}{\"b\": [1e3, null, \"\"]}";
    assert_eq!(read(text, Dialect::Kubernetes).unwrap(), [json!({"a": "😀\\"}), json!({"b": [1e3, null, ""]})]);
    let twice = read("{\"é\": 1,\n \"é\": 1, \"b\": 2}", Dialect::Scenario).unwrap_err();
    assert_eq!(twice.at, Span { line: 2, column: 2, length: 3 });
}

#[test]
fn decoding_drops_what_is_no_object_and_keeps_lists_whole() {
    let text = "---\n# nothing\n---\nkind: A\n---\n{apiVersion: v1, kind: List, items: [], none: ~}\n";
    assert_eq!(manifest_objects(text).unwrap(), [json!({"apiVersion": "v1", "kind": "List", "items": []})]);
    assert!(manifest_objects("a: .inf").unwrap_err().starts_with("manifest:1:4: "));
    assert!(manifest_objects("a: &a 1\n---\nb: *a").unwrap_err().starts_with("manifest:3:4: no anchor"));
}

#[test]
fn a_tree_2000_deep_is_written_and_read_back() {
    model::large_stack::run(|| {
        let tree = (0..1000).fold(json!(1), |inner, _| Value::from_iter([("a", Value::Array(vec![inner]))]));
        assert!(read(&to_string(&tree), Dialect::Scenario).unwrap() == [tree]);
    });
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => "[-a-c0-9 .:#_,$<{}\\[\\]'\"\\\\\n\t]{0,8}",
        4 => proptest::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter),
        4 => "yes|null|~|<<|---|3\\.10|1e3|0x1|\\.inf|\\$\\{a\\}|\u{85}|\u{2028}",
        1 => Just("k".repeat(1100)),
    ]
}

fn tree() -> impl Strategy<Value = Value> {
    let scalars = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    let nested = scalars.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            proptest::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    nested.prop_map(|value| json!({ "root": value }))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_read_back(tree in tree()) {
        for text in [to_string(&tree), to_string(&tree).replace('\n', "\r\n"), format!("{tree:#}")] {
            for dialect in [Dialect::Scenario, Dialect::Kubernetes] {
                prop_assert_eq!(read(&text, dialect), Ok(vec![tree.clone()]), "{}", text);
            }
        }
    }

    #[test]
    fn any_text_is_read_or_gets_a_mistake_in_it(text in "(a|é|1|: |- |\\? |\n|  |\t|[\\[\\]{},'\"|>#%\\\\\0]|&a |\\*a|<<|!!int |!%C3|---){0,30}") {
        if let Err(mistake) = read(&text, Dialect::Kubernetes) {
            prop_assert!((1..=text.lines().count() + 2).contains(&(mistake.at.line as usize)), "{:?}", mistake);
            prop_assert!(Mistakes::one(&Source::new("file", &text), mistake).to_string().starts_with("file:"));
        }
    }
}
