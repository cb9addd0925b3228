//! Proptest strategies for a resource's inputs: mostly valid, with something odd here and there.
//!
//! No text looks like a path, a host or a URL, since a provider may well act on one.

use std::sync::Arc;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{Package, Properties, Property, Shape};

type Values = BoxedStrategy<Value>;

/// Makes strategies only as far down as a value goes, so a recursive or huge schema costs nothing.
#[derive(Clone)]
pub struct Arbitrary {
    pub package: Arc<Package>,
    /// From 1 up: how many optional properties and members a value gets, and how far down.
    pub size: usize,
    /// Only a preview can have them.
    pub unknowns: bool,
    /// Nothing is odd, though a value may still be secret or unknown.
    pub is_well_typed: bool,
    /// The names of resources that a value may refer to.
    pub references: Arc<[String]>,
}

/// Required properties are followed this much further down than optional ones.
const EXTRA_DEPTH: usize = 6;
/// With its digits, it is one that `secret-leak` watches when it is inside a secret.
const TEXT: &str = "stress0text";

fn word() -> impl Strategy<Value = String> {
    vec(b'a'..=b'z', 6).prop_map(|letters| format!("stress{}", String::from_utf8_lossy(&letters)))
}

/// Like [`TEXT`].
fn distinctive_word() -> impl Strategy<Value = String> {
    word().prop_map(|word| word + "0000")
}

pub fn secret(value: Value) -> Value {
    json!({"fn::secret": value})
}

pub fn unknown() -> Value {
    json!({"fn::unknown": {}})
}

fn boundary(shape: &Shape) -> Values {
    let values = match shape {
        Shape::Integer | Shape::Number => {
            json!([0, -1, 0.5, 65_536, 2_147_483_648_i64, -2_147_483_649_i64, 9_007_199_254_740_992_i64])
        }
        Shape::List(_) => json!([[], [null], [[]], [{}]]),
        Shape::Map(_) | Shape::Object(_) => json!([{}, {"": ""}, {"stress key": null}, {"stress[0]": {}}]),
        _ => json!(["", " ", "stress\nline", "stress\u{0}", "stréß 😀", "%s%d", "STRESS", "s".repeat(300)]),
    };
    select(values.as_array().cloned().unwrap_or_default()).boxed()
}

/// A small value of any type, which is thus the wrong one for most properties.
fn anything() -> Values {
    let values = json!([TEXT, 7, true, [], [TEXT], [7], {}, {"key": TEXT}, {"key": 7}, {"key": {"key": []}}]);
    select(values.as_array().cloned().unwrap_or_default()).boxed()
}

/// Deep, wide or long. Python's protobuf gives up at a depth of 33.
fn extreme(size: usize) -> Values {
    let generate = |settings: Value| json!({"fn::generate": settings});
    prop_oneof![
        (2..=8 * size).prop_map(move |depth| generate(json!({"shape": "nested", "depth": depth}))),
        (2..=100 * size).prop_map(move |keys| generate(json!({"shape": "wide", "keys": keys}))),
        (1..=4096 * size).prop_map(move |bytes| generate(json!({"shape": "string", "bytes": bytes}))),
    ]
    .boxed()
}

impl Arbitrary {
    pub fn inputs(&self, token: &str) -> Values {
        let resource = &self.package.resources[token];
        self.object(&resource.input_properties, &resource.required_inputs, 0)
    }

    fn object(&self, properties: &Properties, required: &[String], depth: usize) -> Values {
        // At the top, the engine adds the constants.
        let fields = properties.iter().filter(|(_, property)| depth > 0 || !property.is_constant());
        let (needed, optional): (Vec<_>, Vec<_>) = fields
            .map(|(key, property)| (key.clone(), property.clone()))
            .partition(|(key, property)| required.contains(key) || property.is_constant());
        let most = if depth > self.size { 0 } else { optional.len().min(self.size + 1) };
        let this = self.clone();
        let chosen = (
            proptest::sample::subsequence(optional, most.min(1)..=most),
            proptest::bool::weighted(if self.is_well_typed { 1.0 } else { 0.95 }),
        );
        let fields = chosen.prop_flat_map(move |(optional, is_whole)| {
            let fields = needed.iter().skip(usize::from(!is_whole)).chain(&optional);
            fields.map(|(key, property)| (Just(key.clone()), this.value(property, depth + 1))).collect::<Vec<_>>()
        });
        fields.prop_map(Value::from_iter).boxed()
    }

    /// Any kind of value that the engine can send, by itself or inside a list, a map or a secret.
    pub fn oddity(&self) -> Values {
        let asset = json!({"fn::stringAsset": TEXT});
        let mut special = vec![Value::Null, json!({"fn::assetArchive": {"file": asset}}), asset];
        special.extend(self.references.iter().map(|name| format!("${{{name}}}").into()));
        special.extend(self.unknowns.then(unknown));
        let bare = prop_oneof![4 => anything(), 4 => select(special), 1 => boundary(&Shape::Text), 1 => boundary(&Shape::Number)];
        let wrap = |(value, roll)| match roll {
            0 => json!([value]),
            1 => json!({"key": value}),
            2 => secret(value),
            _ => value,
        };
        (bare, 0..8).prop_map(wrap).boxed()
    }

    pub fn value(&self, property: &Arc<Property>, depth: usize) -> Values {
        let (this, property) = (self.clone(), property.clone());
        let choose = move |roll| match roll {
            _ if property.is_constant() => this.valid(&property, depth),
            0..19 if this.is_well_typed => this.valid(&property, depth),
            0..8 => this.oddity(),
            8..13 => boundary(&this.package.shape(&property)),
            13..16 => Just(Value::Null).boxed(),
            16 => extreme(this.size),
            17..19 if !property.plain => anything().prop_map(secret).boxed(),
            19..26 if !property.plain => this.valid(&property, depth).prop_map(secret).boxed(),
            26..33 if !property.plain && this.unknowns => Just(unknown()).boxed(),
            33 if !property.plain && this.unknowns => Just(secret(unknown())).boxed(),
            _ => this.valid(&property, depth),
        };
        (0..100).prop_flat_map(choose).boxed()
    }

    fn valid(&self, property: &Property, depth: usize) -> Values {
        let members = if depth > self.size + 1 { 0..=0 } else { 1..=self.size };
        match self.package.shape(property) {
            Shape::Among(values) => select(values).boxed(),
            Shape::Boolean => any::<bool>().prop_map(Value::from).boxed(),
            Shape::Integer => (0..10).prop_map(Value::from).boxed(),
            Shape::Number => (0..40).prop_map(|quarters| Value::from(f64::from(quarters) / 4.0)).boxed(),
            Shape::Text if property.secret => distinctive_word().prop_map(|word| secret(word.into())).boxed(),
            Shape::Text => word().prop_map(Value::from).boxed(),
            Shape::List(item) => vec(self.value(&item, depth + 1), members).prop_map(Value::from).boxed(),
            Shape::Map(member) => {
                vec((word(), self.value(&member, depth + 1)), members).prop_map(Value::from_iter).boxed()
            }
            Shape::Object(_) if depth > self.size + EXTRA_DEPTH => Just(json!({})).boxed(),
            Shape::Object(object) => self.object(&object.properties, &object.required, depth),
            Shape::Union(options) => {
                let this = self.clone();
                select(options).prop_flat_map(move |option| this.valid(&option, depth)).boxed()
            }
            Shape::Asset => distinctive_word().prop_map(|text| json!({"fn::stringAsset": text})).boxed(),
            Shape::Archive => distinctive_word()
                .prop_map(|text| json!({"fn::assetArchive": {"file": {"fn::stringAsset": text}}}))
                .boxed(),
            Shape::Any => anything(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{strategy::ValueTree, test_runner::TestRunner};

    use super::{super::tests::zoo, *};

    fn drawn(token: &str, unknowns: bool) -> String {
        let (strategy, mut runner) = (
            Arbitrary {
                package: Arc::new(zoo()),
                size: 1,
                unknowns,
                is_well_typed: false,
                references: ["a-bare".into()].into(),
            }
            .inputs(token),
            TestRunner::deterministic(),
        );
        (0..300).map(|_| strategy.new_tree(&mut runner).unwrap().current().to_string()).collect()
    }

    #[test]
    fn a_recursive_type_gets_every_kind_of_oddity() {
        let all = drawn("zoo:tree/v1:Tree", true);
        for part in [
            "fn::secret",
            "fn::unknown",
            "fn::generate",
            "fn::assetArchive",
            "${a-bare}",
            "null",
            r#""size":"stress0text""#,
            r#""size":-1"#,
        ] {
            assert!(all.contains(part), "{part}");
        }
    }

    #[test]
    fn only_a_preview_gets_unknowns_and_constants_are_left_to_the_engine() {
        let all = drawn("zoo:index:Cage", false);
        assert!(all.contains("labels") && !all.contains("fn::unknown") && !all.contains("kind"));
    }
}
