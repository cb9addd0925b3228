//! `fn::generate`: values of a chosen size and shape, the same for a seed on every machine.

mod crd;

use model::units;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use yaml::{Mistake, Node};

use super::{
    expr::VALUE_BYTES,
    reader::Reader,
    setting::{Bytes, Setting, Word, section},
};

const MAX_DEPTH: usize = 4_000;
/// The length of each value of `nested` and `wide`.
const LEAF_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Letters and digits.
    String { bytes: usize },
    /// Objects, one inside the other.
    Nested { depth: usize },
    /// One object of short strings.
    Wide { keys: usize },
    /// A whole CustomResourceDefinition of exactly this depth, and this size when it is encoded.
    Crd { depth: usize, bytes: usize },
}

impl Shape {
    /// The value for a seed and a place. Only a CRD differs by `index`, since each needs a name of its own.
    pub fn generate(self, seed: u64, place: &str, index: usize) -> Value {
        let dice = &mut Dice::new(seed, place);
        match self {
            Self::String { bytes } => dice.text(bytes).into(),
            Self::Nested { depth } => {
                (0..depth).fold(dice.text(LEAF_BYTES).into(), |inner, _| object([("nested", inner)]))
            }
            Self::Wide { keys } => (0..keys).map(|number| (format!("key-{number}"), dice.text(LEAF_BYTES))).collect(),
            Self::Crd { depth, bytes } => {
                let name = format!("{}n{index}", hex::encode(&Sha256::digest(place)[..4]));
                crd::generate(&name, depth, bytes, &mut Dice::new(seed, &name))
            }
        }
    }

    pub(super) fn depth(self) -> usize {
        match self {
            Self::String { .. } => 0,
            Self::Wide { .. } => 1,
            Self::Nested { depth } | Self::Crd { depth, .. } => depth,
        }
    }

    /// Roughly what the value takes in memory.
    pub(super) fn memory(self) -> u64 {
        match self {
            Self::String { bytes } => bytes as u64,
            Self::Nested { depth: values } | Self::Wide { keys: values } => {
                (values as u64).saturating_mul(2 * VALUE_BYTES)
            }
            Self::Crd { bytes, .. } => (bytes as u64).saturating_mul(8),
        }
    }
}

/// Unlike `json!`, this does not copy its values.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Object(Map::from_iter(fields.map(|(key, value)| (key.to_owned(), value))))
}

/// Uses only the generator's raw output, which no release of `rand` changes.
struct Dice(ChaCha8Rng);

impl Dice {
    fn new(seed: u64, place: &str) -> Self {
        Self(ChaCha8Rng::from_seed(
            Sha256::new().chain_update(seed.to_le_bytes()).chain_update(place).finalize().into(),
        ))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn text(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.fill_bytes(&mut bytes);
        for byte in &mut bytes {
            *byte = b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(*byte & 31)];
        }
        String::from_utf8(bytes).expect("the alphabet is ASCII")
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "shape")]
enum ShapeName {
    String,
    Nested,
    Wide,
    Crd,
}

section! {
    struct Keys {
        /// What to make.
        shape: Word<ShapeName>,
        /// For `string` and `crd`.
        bytes: Bytes,
        /// For `nested` and `crd`.
        depth: usize,
        /// For `wide`.
        keys: usize,
    }
}

/// A shape at its place in a scenario.
#[derive(Debug)]
pub(super) struct Generator {
    pub shape: Shape,
    seed: u64,
    place: String,
}

impl Generator {
    pub fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let keys = Keys::read(node, reader)?;
        let node = &keys.node;
        reader.require(node, "shape", "`fn::generate`");
        let name = keys.shape?.0;
        let (bytes, depth) = (keys.bytes.map(|bytes| bytes.0 as usize), keys.depth);
        let (wanted, shape): (&[&str], _) = match name {
            ShapeName::String => (&["bytes"], bytes.map(|bytes| Shape::String { bytes })),
            ShapeName::Nested => (&["depth"], depth.map(|depth| Shape::Nested { depth })),
            ShapeName::Wide => (&["keys"], keys.keys.map(|keys| Shape::Wide { keys })),
            ShapeName::Crd => (
                &["depth", "bytes"],
                Some(Shape::Crd { depth: depth.unwrap_or(crd::USUAL_DEPTH), bytes: bytes.unwrap_or(0) }),
            ),
        };
        if shape.is_none() {
            reader.require(node, wanted[0], "this shape");
        }
        for key in Keys::KEYS[1..].iter().filter(|key| !wanted.contains(key) && node.get(key).is_some()) {
            reader.report(Mistake::new(
                node.key_at(key),
                format!("this shape takes `{}`, but not `{key}`", wanted.join("` and `")),
            ));
        }
        let shape = shape?;
        let least = if matches!(name, ShapeName::Crd) { crd::LEAST_DEPTH } else { 0 };
        if !(least..=MAX_DEPTH).contains(&shape.depth()) {
            let message =
                format!("this shape's depth must be from {least} to the limit of {}", units::grouped(MAX_DEPTH as u64));
            return reader.fail(Mistake::new(node.value_at("depth"), message));
        }
        Some(Self { shape, seed: reader.bindings.seed, place: reader.path.join("\n") })
    }

    pub fn varies(&self) -> bool {
        matches!(self.shape, Shape::Crd { .. })
    }

    pub fn generate(&self, index: usize) -> Value {
        self.shape.generate(self.seed, &self.place, index)
    }
}
