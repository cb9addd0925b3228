//! References such as `${key-bare.privateKeyPem}`, by which one sample uses another's output.

use pulumi_stress_proto::special;
use serde_json::Value;

use crate::analyses::provider_schema::{map_texts, prose::regex};

pub fn spelt(resource: &str, output: &str) -> String {
    format!("${{{resource}.{output}}}")
}

fn parsed(text: &str) -> Option<(&str, &str)> {
    let groups = regex!(r"^\$\{([a-z0-9]+-[a-z-]*[a-z]\b)\.?(\w*)\}$").captures(text)?;
    Some((groups.get(1)?.as_str(), groups.get(2)?.as_str()))
}

/// Each resource that `inputs` refers to, with the output. That is empty for the resource itself.
pub fn all_in(inputs: &Value) -> impl Iterator<Item = (&str, &str)> {
    special::descendants(inputs).filter_map(|value| parsed(value.as_str()?))
}

/// `inputs`, referring to the resources that `rename` gives.
pub fn retargeted(inputs: &Value, rename: impl Fn(&str) -> String) -> Value {
    map_texts(inputs, &|text| {
        parsed(text).map_or(text.to_owned(), |(resource, output)| spelt(&rename(resource), output))
    })
}
