use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use super::{
    template::{self, Access, Piece},
    *,
};

fn access() -> impl Strategy<Value = Access> {
    prop_oneof!["[a-cé .\\[\\]{}\"'\\\\$]{0,5}".prop_map(Access::Key), any::<usize>().prop_map(Access::Item)]
}

/// A scenario that uses most keys.
fn sound() -> Value {
    json!({
        "version": 1,
        "variables": {"n": 2, "v": {"k": ["${n}"]}, "f": {"fn::invoke": {"function": "a:b:c", "arguments": {"x": "${a.id}"}}}},
        "providers": {"a": {"builtin": "echo", "env": {"A": "${n}"}, "config": {"c": {"fn::secret": "s"}}}},
        "resources": {
            "a": {"type": "a:b:C", "properties": {"x": {"fn::generate": {"shape": "nested", "depth": 2}}}},
            "b": {"type": "a:b:C", "count": "${n}", "name": "b${index}", "options": {"dependsOn": ["${a}"], "parent": "${a}"}},
            "c": {"type": "a:b:C", "properties": {"y": {"fn::join": ["-", ["${b[0].id}", "${f.x}", "${v.k[0]}"]]}}},
        },
        "steps": ["up", {"up": {"set": {"n": 3}}}],
        "matrix": {"n": [1, 2], "include": [{"n": 4}]},
        "limits": {"stall": "1s"},
        "expect": [{"kind": "spin", "when": {"n": 1}}],
        "answers": [{"fail": "no"}],
    })
}

/// Replaces the value that `choices` lead to.
fn replace(place: &mut Value, choices: &[usize], value: Value) {
    match (place, choices) {
        (Value::Object(fields), [choice, rest @ ..]) if !fields.is_empty() => {
            let index = choice % fields.len();
            replace(fields.values_mut().nth(index).unwrap(), rest, value);
        }
        (Value::Array(items), [choice, rest @ ..]) if !items.is_empty() => {
            let index = choice % items.len();
            replace(&mut items[index], rest, value);
        }
        (place, _) => *place = value,
    }
}

fn stray() -> impl Strategy<Value = Value> {
    let texts = ["", "${a}", "${b}", "${c.y}", "${b[index]}", "${b[n]}", "${v}", "${f}", "${index}", "${", "x${v}"];
    let others =
        vec![json!(null), json!(0), json!(-1), json!(u64::MAX), json!([]), json!({}), json!([null]), json!([[]])];
    let plain = prop_oneof![select(texts.to_vec()).prop_map(Value::from), select(others)];
    let functions = select([&function::Function::NAMES[..7], &["fn::invoke", "fn::generate"]].concat());
    prop_oneof![3 => plain.clone(), 1 => (functions, plain).prop_map(|(name, argument)| json!({ name: argument }))]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn escaped_text_is_literal(text in "[a${}é]{0,12}") {
        prop_assert_eq!(template::parse(&text.replace("${", "$${")), Ok(vec![Piece::Text(text)]));
    }

    #[test]
    fn a_reference_is_read_as_it_was_written(path in proptest::collection::vec(access(), 0..4)) {
        let text = format!("${{name{}}}", path.iter().map(Access::to_string).collect::<String>());
        prop_assert_eq!(template::parse(&text), Ok(vec![Piece::Reference { name: "name".into(), path, range: 0..text.len() }]));
    }

    #[test]
    fn a_broken_reference_is_blamed_on_its_start(text in "(\\$\\{|[a1é.\\[\\]}\"\\\\ $]){0,12}") {
        if let Err((start, _)) = template::parse(&text) {
            prop_assert!(text[start..].starts_with("${"), "at {}", start);
        }
    }

    #[test]
    fn checking_and_planning_agree(edits in proptest::collection::vec((proptest::collection::vec(0..360usize, 1..6), stray()), 0..3)) {
        let (mut document, is_sound) = (sound(), edits.is_empty());
        edits.into_iter().for_each(|(choices, value)| replace(&mut document, &choices, value));
        let Ok(scenario) = Scenario::parse("test.yaml", &yaml::to_string(&document), Path::new(".")) else { return Ok(()) };
        match (scenario.check(&Variables::new()), scenario.plan(&bindings(1, &[]))) {
            (Ok(_), Ok(plan)) => {
                prop_assert!(members(&plan.steps[0].stack, false).err().is_none_or(|error| !is_sound && error.starts_with("test.yaml:")));
            }
            (Err(Error::BadInput(checked)), Err(Error::BadInput(planned))) => {
                prop_assert!(!is_sound && checked.starts_with("test.yaml:"), "{}", checked);
                prop_assert_eq!(checked, planned);
            }
            disagreement => prop_assert!(false, "{:?}", disagreement),
        }
    }
}
