//! Inputs that are valid by the schema, and as likely as we can make them to be accepted.

use std::{collections::HashMap, sync::Arc};

use model::{Seed, names::words};
use pulumi_stress_proto::special;
use serde_json::{Value, json};

use super::{
    Object, Package, Properties, Property, Shape, formats, literal, map_texts, merge,
    prose::{self, regex},
};

/// The variable whose change from 1 to 2 updates the samples.
pub const REVISION: &str = "revision";
/// Of the inputs that an update could change.
const MOST_CHANGES: usize = 4;

/// How much of a resource's inputs a sample fills in.
#[derive(Clone, Copy, PartialEq)]
pub enum Fill {
    Required,
    /// Also the secret inputs, and a free-form one such as tags, which holds `${revision}` and a secret.
    Typical,
    /// Also each other input that is no object, with every free text a secret.
    Full,
}

struct Sampler<'a> {
    package: &'a Package,
    seed: Seed,
    /// The objects that are being filled, outermost first.
    open: Vec<Arc<Object>>,
}

/// Lower-case letters, twelve in all: a valid name nearly everywhere, and valid base64 too.
pub fn word(seed: Seed, key: &str) -> String {
    let letters = seed.with(key).bytes().map(|byte| char::from(b'a' + byte % 26));
    "stress".chars().chain(letters).take(12).collect()
}

/// A text that nothing else could say by chance.
pub fn canary(seed: Seed, key: &str) -> String {
    format!("canary0{}", &hex::encode(seed.with(key).bytes())[..17])
}

/// The start of a [`word`] or a [`canary`].
fn generated() -> &'static regex_lite::Regex {
    regex!("stress[a-z]{5}|canary0[0-9a-f]{5}")
}

/// Whether a value is nothing but a [`word`] or a [`canary`], or a list of those.
pub fn is_generated(value: &Value) -> bool {
    let is_whole =
        |text: &str| generated().find(text).is_some_and(|found| found.start() == 0) && !text.contains(['.', '@']);
    match value.get("fn::secret").unwrap_or(value) {
        Value::Array(items) => !items.is_empty() && items.iter().all(is_generated),
        value => value.as_str().is_some_and(is_whole),
    }
}

fn replacement(start: &str, seed: Seed) -> String {
    let other = if start.starts_with("stress") { word(seed, start) } else { canary(seed, start) };
    other[..start.len()].into()
}

/// `inputs` with other generated words, so that they name another resource. Equal words stay equal.
pub fn renamed(inputs: &Value, seed: Seed) -> Value {
    let rename = |text: &str| match text.starts_with("${") {
        true => text.to_owned(),
        false => generated().replace_all(text, |found: &regex_lite::Captures| replacement(&found[0], seed)).into(),
    };
    map_texts(inputs, &rename)
}

/// Each part of a word that [`renamed`] puts in, with the part that it replaces.
pub fn renamings(inputs: &Value, seed: Seed) -> HashMap<String, String> {
    let found = special::descendants(inputs).filter_map(Value::as_str).flat_map(|text| generated().find_iter(text));
    found.map(|start| (replacement(start.as_str(), seed), start.as_str().into())).collect()
}

/// A name for a resource of this type that is not taken.
pub fn resource_name(token: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = token.rsplit(':').next().unwrap_or_default().to_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let mut numbered = (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}{number}") });
    let is_reserved = |name: &str| ["", "index", "tmp", "dir", "step", REVISION].contains(&name);
    numbered.find(|name| !is_taken(name) && !is_reserved(name)).unwrap_or_default()
}

impl Package {
    fn sampler(&self, seed: Seed) -> Sampler<'_> {
        Sampler { package: self, seed, open: Vec::new() }
    }

    /// Texts follow from `seed`, so that samples do not share a name.
    pub fn sample(&self, token: &str, fill: Fill, seed: Seed) -> Value {
        let resource = &self.resources[token];
        let required = resource
            .input_properties
            .iter()
            .filter(|(key, it)| resource.required_inputs.contains(key) && !it.is_constant());
        let mut inputs =
            required.filter_map(|(key, it)| Some((key, self.sampler(seed).value(key, it, it.secret)?))).collect();
        if fill != Fill::Required {
            let (extras, changes) = (self.extras(token, &inputs, fill, seed), self.changes(token, &inputs, seed));
            [extras].iter().chain(changes.first()).for_each(|more| merge(&mut inputs, more));
        }
        inputs
    }

    /// The optional inputs that `fill` adds to `inputs`. None of them stands for another resource.
    pub fn extras(&self, token: &str, inputs: &Value, fill: Fill, seed: Seed) -> Value {
        let is_wanted = |key: &str, property: &Property| {
            let is_reference = matches!(words(key).last().map(String::as_str), Some("id" | "arn"));
            (property.secret || fill == Fill::Full && self.is_simple(property) && !is_reference)
                && !(property.is_constant() || property.is_deprecated() || self.is_implied(token, key))
        };
        let absent = self.resources[token].input_properties.iter().filter(|(key, _)| inputs.get(key).is_none());
        let wanted = absent.filter(|(key, property)| is_wanted(key, property));
        wanted.filter_map(|(key, property)| Some((key, self.sampler(seed).value(key, property, true)?))).collect()
    }

    /// Inputs that hold `${revision}`, each of which could be merged into `inputs`. The likeliest to be accepted is first.
    pub fn changes(&self, token: &str, inputs: &Value, seed: Seed) -> Vec<Value> {
        let (properties, sampler) = (&self.resources[token].input_properties, self.sampler(seed));
        let change = |(key, property): (&String, &Arc<Property>)| {
            let is_free = |value: &Value| is_generated(value) && value.get("fn::secret").is_none();
            let current = inputs.get(key).cloned().unwrap_or_else(|| self.example(key, property, seed));
            let (has_format, text) = match self.member_shape(property) {
                _ if property.secret || self.is_implied(token, key) => return None,
                Shape::Text if is_free(&current) => (false, sampler.revised(key)),
                // Such as a host name.
                Shape::Text if !current.to_string().contains("arn:") => {
                    let (text, word) = (current.get(0).unwrap_or(&current).as_str()?, word(seed, key));
                    (
                        true,
                        text.contains(&word)
                            .then(|| text.replace(&word, &format!("{}${{{REVISION}}}", &word[..11])))?
                            .into(),
                    )
                }
                Shape::Integer | Shape::Number if current == 1 && inputs.get(key).is_some() => {
                    (true, format!("${{{REVISION}}}").into())
                }
                _ => return None,
            };
            let rank = (!property.is_updatable(), key != "description", inputs.get(key).is_none(), has_format);
            Some((rank, json!({key: if current.is_array() { json!([text]) } else { text }})))
        };
        let mut changes: Vec<_> = properties.iter().filter_map(change).collect();
        changes.sort_by_key(|(rank, _)| *rank);
        sampler
            .free_form(properties, 1)
            .into_iter()
            .chain(changes.into_iter().map(|(_, change)| change))
            .take(MOST_CHANGES)
            .collect()
    }

    /// A value for one property, to show what it takes.
    pub fn example(&self, key: &str, property: &Property, seed: Seed) -> Value {
        self.sampler(seed).value(key, property, property.secret).unwrap_or_default()
    }

    /// A text of the object's, or else a number or a switch, a list or a map of those, or an object.
    fn simplest_field<'a>(&self, object: &'a Object) -> Option<(&'a String, &'a Arc<Property>)> {
        let rank = |field: &Property| match self.shape(field) {
            _ if field.is_deprecated() || field.is_constant() => None,
            Shape::Text | Shape::Among(_) => Some(0),
            Shape::Integer | Shape::Number | Shape::Boolean => Some(1),
            _ if self.is_simple(field) => Some(2),
            _ => matches!(self.member_shape(field), Shape::Object(_)).then_some(3),
        };
        object.properties.iter().filter(|(_, field)| rank(field).is_some()).min_by_key(|(_, field)| rank(field))
    }

    fn is_simple(&self, property: &Property) -> bool {
        match self.shape(property) {
            Shape::List(member) | Shape::Map(member) => self.is_simple(&member),
            Shape::Object(_) | Shape::Union(_) | Shape::Asset | Shape::Archive => false,
            _ => true,
        }
    }

    /// What the name or the description of `outer`, which is `property` or a list of it, suggests.
    pub(super) fn hinted(&self, key: &str, outer: &Property, property: &Property, word: &str) -> Vec<Value> {
        let mut texts = prose::listed_values(&outer.description);
        match self.shape(property) {
            Shape::Text if texts.is_empty() => texts = formats::by_name(key, word).into_iter().take(1).collect(),
            Shape::Integer | Shape::Number | Shape::Boolean => {
                texts.extend(prose::suggested_values(&outer.description))
            }
            Shape::Text => {}
            _ => texts.clear(),
        }
        texts.iter().filter_map(|text| self.fitted(property, text)).map(|value| literal(&value)).collect()
    }
}

impl Property {
    fn is_updatable(&self) -> bool {
        !self.replace_on_changes && !self.will_replace_on_changes && !self.is_deprecated()
    }

    pub fn is_deprecated(&self) -> bool {
        !self.deprecation_message.is_empty()
    }

    /// The engine fills these in, as the SDKs do.
    pub fn is_constant(&self) -> bool {
        self.r#const.is_some()
    }
}

impl Sampler<'_> {
    fn secret(&self, key: &str) -> Value {
        json!({"fn::secret": canary(self.seed, key)})
    }

    fn revised(&self, key: &str) -> Value {
        format!("{}${{{REVISION}}}", &word(self.seed, key)[..11]).into()
    }

    /// None for an object inside itself, which would never end.
    fn value(&mut self, key: &str, property: &Property, hide: bool) -> Option<Value> {
        self.member(key, property, property, hide)
    }

    /// A value of `property`, which is `outer` or a part of it.
    fn member(&mut self, key: &str, outer: &Property, property: &Property, hide: bool) -> Option<Value> {
        let word = word(self.seed, key);
        let default = property.default.as_ref().filter(|_| !property.secret).map(literal);
        if let Some(value) = default.or_else(|| self.package.hinted(key, outer, property, &word).into_iter().next()) {
            return Some(value);
        }
        Some(match self.package.shape(property) {
            Shape::Among(values) => values.into_iter().next()?,
            Shape::Boolean => false.into(),
            // An optional number tends to switch something on, such as the early renewal of a certificate.
            Shape::Integer | Shape::Number => u8::from(!hide || property.secret).into(),
            Shape::Text | Shape::Any if hide && !property.plain => self.secret(key),
            Shape::Text | Shape::Any => word.into(),
            Shape::List(item) => self.member(key, outer, &item, hide).into_iter().collect(),
            Shape::Map(member) => self.value(key, &member, hide).map(|value| (word, value)).into_iter().collect(),
            Shape::Union(options) => options.iter().find_map(|option| self.member(key, outer, option, hide))?,
            Shape::Asset => json!({"fn::stringAsset": word}),
            Shape::Archive => json!({"fn::assetArchive": {"file": {"fn::stringAsset": word}}}),
            Shape::Object(object) if self.open.iter().any(|open| Arc::ptr_eq(open, &object)) => return None,
            Shape::Object(object) => {
                self.open.push(object.clone());
                let needed = object
                    .properties
                    .iter()
                    .filter(|(key, field)| object.required.contains(key) || field.is_constant());
                // Terraform's SDK hands an empty block to a provider as nil, and many a provider panics on that.
                let needed = needed.chain(self.package.simplest_field(&object).filter(|_| !object.has_required()));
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
            return Some(json!({*key: {REVISION: self.revised(key), "hidden": self.secret("hidden")}}));
        }
        open.iter().find_map(|(key, property)| match self.package.shape(property) {
            Shape::Object(object) if depth > 0 && object.required.is_empty() => {
                Some(json!({*key: self.free_form(&object.properties, depth - 1)?}))
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{super::tests::zoo, *};

    fn sample(token: &str, fill: Fill) -> Value {
        zoo().sample(token, fill, Seed::new(1))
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

    #[test]
    fn renaming_keeps_equal_words_equal_and_references_whole() {
        let inputs = renamed(&json!(["stressabcdef", "x/stressabcdef", "${stressabcde-bare.id}"]), Seed::new(1));
        let name = inputs[0].as_str().unwrap();
        assert!(name != "stressabcdef" && is_generated(&inputs[0]));
        assert_eq!(inputs, json!([name, format!("x/{name}"), "${stressabcde-bare.id}"]));
    }
}
