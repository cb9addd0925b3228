//! Inputs that are valid by the schema, and as likely as we can make them to be accepted.

use std::sync::Arc;

use model::Seed;
use serde_json::{Map, Value, json};

use super::{Object, Package, Properties, Property, Resource, Shape, literal};

/// The variable whose change from 1 to 2 updates the samples.
pub const REVISION: &str = "revision";

/// How much of a resource's inputs a sample fills in.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    Required,
    /// Also the secret inputs, and a free-form one such as tags, which holds `${revision}` and a secret.
    Typical,
    /// Also each other input that is no object, with every text a secret.
    Full,
}

struct Sampler<'a> {
    package: &'a Package,
    seed: Seed,
    /// The objects that are being filled, outermost first.
    open: Vec<Arc<Object>>,
}

impl Package {
    /// Texts follow from `seed`, so that samples do not share a name.
    pub fn sample(&self, resource: &Resource, fill: Fill, seed: Seed) -> Value {
        let mut sampler = Sampler { package: self, seed, open: Vec::new() };
        let mut inputs = Map::new();
        for (key, property) in resource.input_properties.iter().filter(|(_, property)| property.r#const.is_none()) {
            let is_required = resource.required_inputs.contains(key);
            let is_wanted = match fill {
                Fill::Required => false,
                Fill::Typical => property.secret,
                Fill::Full => property.secret || self.is_simple(property),
            };
            if is_required || is_wanted && property.deprecation_message.is_empty() {
                let hide = property.secret || fill == Fill::Full && !is_required;
                inputs.extend(sampler.value(key, property, hide).map(|value| (key.clone(), value)));
            }
        }
        let mut inputs = inputs.into();
        if fill != Fill::Required {
            let changing = sampler.free_form(&resource.input_properties, 1).or_else(|| sampler.changing_text(resource));
            changing.inspect(|changing| super::merge(&mut inputs, changing));
        }
        inputs
    }

    /// A value for one property, to show what it takes.
    pub fn example(&self, key: &str, property: &Property, seed: Seed) -> Value {
        Sampler { package: self, seed, open: Vec::new() }.value(key, property, property.secret).unwrap_or_default()
    }

    fn is_simple(&self, property: &Property) -> bool {
        match self.shape(property) {
            Shape::List(member) | Shape::Map(member) => self.is_simple(&member),
            Shape::Object(_) | Shape::Union(_) | Shape::Asset | Shape::Archive => false,
            _ => true,
        }
    }
}

impl Property {
    fn is_updatable(&self) -> bool {
        !self.replace_on_changes && !self.will_replace_on_changes && self.deprecation_message.is_empty()
    }

    /// The engine fills these in, as the SDKs do.
    pub fn is_constant(&self) -> bool {
        self.r#const.is_some()
    }
}

impl Sampler<'_> {
    /// Lower-case letters, twelve in all: a valid name nearly everywhere, and valid base64 too.
    fn word(&self, key: &str) -> String {
        let letters = self.seed.with(key).bytes().map(|byte| char::from(b'a' + byte % 26));
        "stress".chars().chain(letters).take(12).collect()
    }

    /// A secret that nothing else could say by chance.
    fn canary(&self, key: &str) -> Value {
        json!({"fn::secret": format!("canary0{}", &hex::encode(self.seed.with(key).bytes())[..17])})
    }

    fn revised(&self, key: &str) -> Value {
        format!("{}${{{REVISION}}}", &self.word(key)[..11]).into()
    }

    /// None for an object inside itself, which would never end.
    fn value(&mut self, key: &str, property: &Property, hide: bool) -> Option<Value> {
        if let Some(default) = property.default.as_ref().filter(|_| !property.secret) {
            return Some(literal(default));
        }
        Some(match self.package.shape(property) {
            Shape::Among(values) => values.into_iter().next()?,
            Shape::Boolean => false.into(),
            Shape::Integer | Shape::Number => 1.into(),
            Shape::Text | Shape::Any if hide && !property.plain => self.canary(key),
            Shape::Text | Shape::Any => self.word(key).into(),
            Shape::List(item) => self.value(key, &item, hide).into_iter().collect(),
            Shape::Map(member) => {
                self.value(key, &member, hide).map(|value| (self.word(key), value)).into_iter().collect()
            }
            Shape::Union(options) => options.iter().find_map(|option| self.value(key, option, hide))?,
            Shape::Asset => json!({"fn::stringAsset": self.word(key)}),
            Shape::Archive => json!({"fn::assetArchive": {"file": {"fn::stringAsset": self.word(key)}}}),
            Shape::Object(object) if self.open.iter().any(|open| Arc::ptr_eq(open, &object)) => return None,
            Shape::Object(object) => {
                self.open.push(object.clone());
                let needed = object
                    .properties
                    .iter()
                    .filter(|(key, field)| object.required.contains(key) || field.is_constant());
                let fields =
                    needed.filter_map(|(key, field)| Some((key, self.value(key, field, field.secret)?))).collect();
                self.open.pop();
                fields
            }
        })
    }

    /// Sets the input that most likely takes anything: a map of texts or an untyped one, at most `depth` objects down.
    fn free_form(&self, properties: &Properties, depth: usize) -> Option<Value> {
        let mut open: Vec<_> =
            properties.iter().filter(|(_, property)| property.is_updatable() && !property.plain).collect();
        // A short name tends to be the general one: `data` rather than `binaryData`.
        open.sort_by_key(|(key, _)| (!matches!(key.as_str(), "tags" | "labels"), key.len()));
        let takes_text = |property: &Property| matches!(self.package.shape(property), Shape::Text | Shape::Any);
        let direct = open.iter().find(|(_, property)| match self.package.shape(property) {
            Shape::Map(member) => takes_text(&member),
            shape => matches!(shape, Shape::Any),
        });
        if let Some((key, _)) = direct {
            return Some(json!({*key: {REVISION: self.revised(key), "hidden": self.canary("hidden")}}));
        }
        open.iter().find_map(|(key, property)| match self.package.shape(property) {
            Shape::Object(object) if depth > 0 && object.required.is_empty() => {
                Some(json!({*key: self.free_form(&object.properties, depth - 1)?}))
            }
            _ => None,
        })
    }

    /// Failing that, a text changes: a description if there is one, and one that is set anyway before any other.
    fn changing_text(&self, resource: &Resource) -> Option<Value> {
        let is_text = |property: &Property| matches!(self.package.shape(property), Shape::Text) && !property.secret;
        let texts = resource.input_properties.iter().filter(|(_, property)| is_text(property));
        let (key, _) = texts.min_by_key(|(key, property)| {
            (!property.is_updatable(), *key != "description", !resource.required_inputs.contains(key))
        })?;
        Some(json!({key: self.revised(key)}))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::zoo, *};

    fn sample(token: &str, fill: Fill) -> Value {
        let zoo = zoo();
        zoo.sample(&zoo.resources[token], fill, Seed::new(1))
    }

    #[test]
    fn a_type_that_requires_itself_ends() {
        assert_eq!(sample("zoo:tree/v1:Tree", Fill::Required), json!({"root": {"children": [], "size": 1}}));
    }

    #[test]
    fn a_typical_sample_changes_with_the_revision_and_holds_secrets() {
        let inputs = sample("zoo:index:Cage", Fill::Typical);
        assert!(inputs["labels"][REVISION].as_str().unwrap().ends_with("${revision}"));
        assert_ne!(inputs["pin"]["fn::secret"], inputs["labels"]["hidden"]["fn::secret"]);
        assert_eq!(sample("zoo:index:Cage", Fill::Required), json!({}));
    }
}
