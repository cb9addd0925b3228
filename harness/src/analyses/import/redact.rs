//! Takes out of a recorded value all that must not be passed on.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use model::urn;
use pulumi_stress_proto::special::{self, SIGNATURE};
use secrets::{MASK, Masker, find};
use serde_json::{Map, Value, json};

use super::{
    Options,
    anonymize::Anonymizer,
    recording::{Identity, Recording, identity},
};

/// Maps whose keys the user chooses. A name counts if it ends in one of these.
const USERS_MAPS: [&str; 15] = [
    "annotations",
    "data",
    "env",
    "environment",
    "headers",
    "keepers",
    "labels",
    "parameters",
    "selector",
    "settings",
    "tags",
    "tagsall",
    "triggers",
    "values",
    "variables",
];
const SCHEMA_TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

pub struct Redactor {
    masker: Masker,
    /// Each has a stand-in with its number.
    secrets: IndexSet<String>,
    anonymizer: Option<Anonymizer>,
    keep_config: bool,
    /// The parts of type tokens, which an object's `apiVersion` and `kind` repeat.
    public_words: HashSet<String>,
    /// The scenario's key for each imported resource.
    pub keys: HashMap<Identity, String>,
    /// An asset's contents were not in the log.
    lacks_files: bool,
}

impl Redactor {
    pub fn for_log(recording: &Recording, options: Options) -> Self {
        let mut secrets = recording.secrets.clone();
        let explicit = recording.steps.iter().flat_map(|(_, step)| &step.resources);
        let explicit = explicit.filter(|(identity, _)| urn::is_provider(identity)).map(|(_, one)| &one.inputs);
        let settings = recording.settings.iter().filter_map(Value::as_object).chain(explicit);
        settings.for_each(|settings| find::credentials(settings, &mut |secret| _ = secrets.insert(secret.into())));

        let all = recording.steps.iter().flat_map(|(_, step)| step.resources.keys()).chain(recording.before.keys());
        Self::new(secrets, all.map(|identity| urn::type_of(identity)), options)
    }

    pub fn new<'a>(secrets: IndexSet<String>, types: impl Iterator<Item = &'a str>, options: Options) -> Self {
        let decoded = secrets.iter().filter_map(|secret| find::from_base64(secret));
        let masker = secrets.iter().cloned().chain(decoded).collect();
        let public_words =
            types.flat_map(|token| token.split(':')).map(|part| part.trim_start_matches("core/").to_owned()).collect();
        let (anonymizer, keep_config) = (options.anonymize.then(Anonymizer::new), options.keep_config);
        Self { masker, secrets, anonymizer, keep_config, public_words, keys: HashMap::new(), lacks_files: false }
    }

    /// What the reader should know of all that has been redacted so far.
    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let notes = [
            (self.lacks_files, "the contents of some assets and archives are not recorded, so they are empty"),
            (self.anonymizer.is_some(), "type tokens, property names, numbers and versions are not anonymized"),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned())
    }

    pub fn has_secret(&self, value: &Value) -> bool {
        find::has_secret(value)
            || special::descendants(value).filter_map(Value::as_str).any(|text| self.masker.finds_any(text))
    }

    pub fn text(&mut self, text: &str) -> String {
        if special::UNKNOWNS.contains(&text) {
            return text.into();
        }
        let masked = if !text.is_empty() && self.secrets.contains(text) { MASK.into() } else { self.masker.mask(text) };
        match &mut self.anonymizer {
            Some(anonymizer) => masked.split(MASK).map(|part| anonymizer.text(part)).collect::<Vec<_>>().join(MASK),
            None => masked.into(),
        }
    }

    /// What takes the place of a secret. It is valid base64, which some secrets must be, and differs where they did.
    fn stand_in(&mut self, secret: &str) -> String {
        format!("redacted{:04}", self.secrets.insert_full(secret.to_owned()).0 % 10_000)
    }

    /// What a text may have become: within a secret, and elsewhere.
    pub fn forms(&mut self, text: &str) -> Vec<String> {
        let forms = [self.secrets.contains(text).then(|| self.stand_in(text)), Some(self.text(text))];
        forms.into_iter().flatten().filter(|form| !form.contains(MASK)).collect()
    }

    /// The name of a property is the provider's own word, and it would refuse another.
    pub fn key(&mut self, key: &str, is_users: bool) -> String {
        let bare = key
            .strip_prefix("x-kubernetes-")
            .map_or(key.trim_start_matches(['_', '$']).into(), |rest| rest.replace('-', ""));
        let is_name = bare.starts_with(|c: char| c.is_ascii_lowercase())
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_syntax = matches!(key, "matchLabels" | "matchExpressions" | "variables");
        if is_name && !is_users || is_syntax { self.masker.mask(key).into() } else { self.text(key) }
    }

    /// A property path, such as `tags["team"]`.
    pub fn path(&mut self, path: &str) -> String {
        let (mut redacted, mut is_users) = (String::new(), false);
        for piece in path.split_inclusive(['.', '[', ']', '"']) {
            let part = piece.trim_end_matches(['.', '[', ']', '"']);
            let is_index = redacted.ends_with('[') && part.parse::<usize>().is_ok();
            redacted += &if is_index { part.into() } else { self.key(part, is_users) };
            redacted += &piece[part.len()..];
            is_users |= has_users_keys(part);
        }
        redacted
    }

    /// In wire form still, except that a reference holds the scenario's key for its resource.
    pub fn bag(&mut self, fields: &Map<String, Value>) -> Map<String, Value> {
        self.fields(fields, Place::default())
    }

    /// The settings of a provider that may be passed on, and a note that names the others. A made-up setting would only
    /// be refused, so those are left out.
    pub fn settings(&mut self, whose: &str, settings: &Map<String, Value>) -> (Map<String, Value>, Option<String>) {
        let settings =
            settings.clone().into_iter().filter(|(key, _)| !matches!(key.as_str(), "version" | "__internal"));
        let (kept, left_out): (Vec<_>, Vec<_>) =
            settings.partition(|(key, value)| self.keep_config && !find::is_credential(key) && !self.has_secret(value));
        let names = Vec::from_iter(left_out.iter().map(|(key, _)| self.key(key, false)));
        let note =
            (!names.is_empty()).then(|| format!("the configuration of {whose} is redacted: {}", names.join(", ")));
        (self.bag(&Map::from_iter(kept)), note)
    }

    fn fields(&mut self, fields: &Map<String, Value>, place: Place) -> Map<String, Value> {
        let (mut redacted, is_kubernetes_secret) =
            (Map::new(), fields.get("kind").is_some_and(|kind| kind == "Secret"));
        for (key, value) in fields {
            let is_public = value.as_str().is_some_and(|text| match key.as_str() {
                "apiVersion" | "kind" => self.public_words.contains(text),
                "type" => SCHEMA_TYPES.contains(&text),
                _ => false,
            });
            let has_users_keys =
                has_users_keys(key) || key == "properties" && fields.get("type").is_some_and(|kind| kind == "object");
            let value =
                if is_public && !place.is_secret && !value.as_str().is_some_and(|text| self.secrets.contains(text)) {
                    value.clone()
                } else {
                    let is_data = is_kubernetes_secret && find::KUBERNETES_DATA.contains(&key.as_str());
                    self.value(value, Place { has_users_keys, is_secret: place.is_secret || is_data })
                };
            let mut key = self.key(key, place.has_users_keys);
            while redacted.contains_key(&key) {
                key.push('_');
            }
            redacted.insert(key, value);
        }
        redacted
    }

    fn value(&mut self, value: &Value, place: Place) -> Value {
        match (value, special::signature(value)) {
            (_, Some(signature)) => self.special(signature, value, place),
            (Value::Object(fields), _) => self.fields(fields, place).into(),
            (Value::Array(items), _) => {
                items.iter().map(|item| self.value(item, Place { has_users_keys: false, ..place })).collect()
            }
            (Value::String(text), _) if place.is_secret && !special::is_unknown(value) => self.stand_in(text).into(),
            (Value::String(text), _) => self.text(text).into(),
            (Value::Number(number), _) if place.is_secret || self.masker.mask(&number.to_string()) == MASK => 0.into(),
            (Value::Bool(_), _) if place.is_secret => false.into(),
            _ => value.clone(),
        }
    }

    fn special(&mut self, signature: &str, value: &Value, place: Place) -> Value {
        let secretly = Place { is_secret: true, ..place };
        match (signature, value.get("value")) {
            (special::NON_FINITE, _) if place.is_secret => 0.into(),
            (special::NON_FINITE, _) if special::as_non_finite(value).is_some() => value.clone(),
            (special::OUTPUT, None) => special::unknown(),
            (special::OUTPUT, Some(inner)) if value["secret"] != true => self.value(inner, place),
            (special::SECRET | special::OUTPUT, _) => special::secret(self.value(&value["value"], secretly)),
            (special::REFERENCE, _) => match self.keys.get(&identity(value["urn"].as_str().unwrap_or_default())) {
                Some(key) => special::reference(key, None),
                None => self.value(&value["id"], place),
            },
            (special::ASSET, _) => {
                self.lacks_files |= value.get("text").is_none();
                json!({ SIGNATURE: signature, "text": self.value(value.get("text").unwrap_or(&"".into()), place) })
            }
            (special::ARCHIVE, _) => {
                self.lacks_files |= value.get("assets").is_none();
                let members =
                    value["assets"].as_object().map(|all| self.fields(all, Place { has_users_keys: true, ..place }));
                json!({ SIGNATURE: signature, "assets": members.unwrap_or_default() })
            }
            _ => self.value(&value["value"], place),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    is_secret: bool,
    has_users_keys: bool,
}

fn has_users_keys(property: &str) -> bool {
    let property = property.to_lowercase();
    property != "metadata" && USERS_MAPS.iter().any(|name| property.ends_with(name))
}
