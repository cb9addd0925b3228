//! Pulumi YAML's functions, as far as they only compute.

use std::{borrow::Cow, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use model::units;
use pulumi_stress_proto::special;
use serde_json::Value;

use super::{asset, quantity};

/// The longest text that is built: more than any message may hold.
const MAX_TEXT_BYTES: usize = 1 << 30;

const MAX_PARTS: usize = 1_000_000;

/// A function, and the folder that its paths are relative to.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    dir: PathBuf,
    /// JSON is written as Pulumi YAML writes it, which Go does.
    is_pulumi_yaml: bool,
}

impl Function {
    pub const NAMES: [&str; 15] = [
        "fn::secret",
        "fn::unknown",
        "fn::join",
        "fn::split",
        "fn::select",
        "fn::toJSON",
        "fn::toBase64",
        "fn::fromBase64",
        "fn::readFile",
        "fn::stringAsset",
        "fn::fileAsset",
        "fn::remoteAsset",
        "fn::fileArchive",
        "fn::remoteArchive",
        "fn::assetArchive",
    ];

    pub fn named(name: &str, scenario: &super::Scenario) -> Option<Self> {
        let (dir, is_pulumi_yaml) = (scenario.dir.clone(), scenario.is_pulumi_yaml);
        Some(Self { name: Self::NAMES.into_iter().find(|known| *known == name)?, dir, is_pulumi_yaml })
    }

    pub fn is_secret(&self) -> bool {
        self.name == "fn::secret"
    }

    /// An estimate. JSON may escape every character, so JSON inside JSON doubles at each level.
    pub fn result_bytes(&self, argument_bytes: u64) -> u64 {
        argument_bytes.saturating_add(match self.name {
            "fn::toJSON" => argument_bytes,
            "fn::toBase64" => argument_bytes / 3,
            _ => 0,
        })
    }

    pub fn apply(&self, argument: Value) -> Result<Value, String> {
        let result = match self.name {
            "fn::secret" => Ok(special::secret(argument)),
            "fn::unknown" => Ok(special::unknown()),
            _ => plainly(argument, |argument| self.apply_plain(&argument)),
        };
        result.map_err(|cause| format!("{}: {cause}", self.name))
    }

    fn apply_plain(&self, argument: &Value) -> Result<Value, String> {
        let pair = |what: &str| match argument.as_array().map(Vec::as_slice) {
            Some([first, second]) => Ok((text_of(first)?, second)),
            _ => Err(format!("expected a list of two: {what}")),
        };
        let text = || text_of(argument);
        match self.name {
            "fn::join" => pair("a delimiter and a list").and_then(|(delimiter, items)| join(&delimiter, items)),
            "fn::split" => {
                let (delimiter, text) = pair("a delimiter and a text")?;
                let text = text_of(text)?;
                if text.split(&*delimiter).nth(MAX_PARTS).is_some() {
                    return Err(format!("this exceeds the limit of {}", units::counted(MAX_PARTS as u64, "part")));
                }
                Ok(text.split(&*delimiter).filter(|part| !(delimiter.is_empty() && part.is_empty())).collect())
            }
            "fn::select" => {
                let (index, items) = pair("an index and a list")?;
                let (index, items) = (quantity::parse_count(&index)?, list_of(items)?);
                let beyond =
                    || format!("the index is beyond the list's {}", units::counted(items.len() as u64, "item"));
                items.get(index as usize).cloned().ok_or_else(beyond)
            }
            "fn::toJSON" if self.is_pulumi_yaml => {
                let mut sorted = argument.clone();
                sorted.sort_all_objects();
                Ok(sorted.to_string().replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into())
            }
            "fn::toJSON" => Ok(argument.to_string().into()),
            "fn::toBase64" => Ok(BASE64_STANDARD.encode(&*text()?).into()),
            "fn::fromBase64" => {
                let bytes = BASE64_STANDARD.decode(&*text()?).map_err(|_| "this is not base64")?;
                Ok(String::from_utf8(bytes).map_err(|_| "the decoded text is not UTF-8")?.into())
            }
            "fn::readFile" => {
                let name = text()?;
                let bytes =
                    yaml::read_file(&self.dir.join(&*name)).map_err(|cause| format!("cannot read {name}: {cause}"))?;
                Ok(String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8"))?.into())
            }
            "fn::stringAsset" => Ok(asset::from_text(&text()?)),
            "fn::fileAsset" => asset::from_path(special::ASSET, &self.dir.join(&*text()?)),
            "fn::fileArchive" => asset::from_path(special::ARCHIVE, &self.dir.join(&*text()?)),
            "fn::remoteAsset" => asset::from_uri(special::ASSET, &text()?),
            "fn::remoteArchive" => asset::from_uri(special::ARCHIVE, &text()?),
            _ => asset::from_assets(argument, &self.dir),
        }
    }
}

/// Does `work` on `argument` with its secrets revealed. The result is secret or unknown if any part of that is.
pub fn plainly(mut argument: Value, work: impl FnOnce(Value) -> Result<Value, String>) -> Result<Value, String> {
    let (mut is_secret, mut is_unknown, mut pending) = (false, false, vec![&mut argument]);
    while let Some(value) = pending.pop() {
        while special::is_secret(value) {
            (is_secret, *value) = (true, value["value"].take());
        }
        is_unknown |= special::is_unknown(value);
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    let result = if is_unknown { special::unknown() } else { work(argument)? };
    Ok(if is_secret { special::secret(result) } else { result })
}

pub fn join(delimiter: &str, items: &Value) -> Result<Value, String> {
    let texts = list_of(items)?.iter().map(text_of).collect::<Result<Vec<_>, _>>()?;
    if texts.iter().map(|text| text.len() + delimiter.len()).sum::<usize>() > MAX_TEXT_BYTES {
        return Err(format!("the text is longer than the limit of {}", units::bytes(MAX_TEXT_BYTES as u64)));
    }
    Ok(texts.join(delimiter).into())
}

fn list_of(value: &Value) -> Result<&Vec<Value>, String> {
    value.as_array().ok_or_else(|| format!("expected a list, but found {}", describe(value)))
}

pub fn text_of(value: &Value) -> Result<Cow<'_, str>, String> {
    match value {
        Value::String(text) => Ok(text.into()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
        _ => Err(format!("expected text, but found {}", describe(value))),
    }
}

/// The kind of a value. The value itself may be secret.
pub fn describe(value: &Value) -> &'static str {
    match (value, special::signature(value)) {
        (_, Some(special::REFERENCE)) => "a resource",
        (_, Some(special::SECRET)) => "a secret",
        (_, Some(special::ASSET | special::ARCHIVE)) => "an asset",
        (Value::Null, _) => "nothing",
        (Value::Bool(_), _) => "a boolean",
        (Value::Number(_), _) => "a number",
        (Value::String(_), _) => "text",
        (Value::Array(_), _) => "a list",
        (Value::Object(_), _) => "a map",
    }
}
