//! Which type's output an input is likely to want, as a subnet's `vpcId` wants a VPC's ID.

use std::cmp::Reverse;

use super::{
    Package, Resource, formats,
    names::{self, is_own_name, words},
};

/// Endings that say which property of another resource is meant.
const HANDLES: [&str; 6] = ["id", "identifier", "arn", "name", "url", "link"];
const MOST_TYPES: usize = 3;
/// Among so many types, a word in common with an input is mostly chance.
const MANY_TYPES: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub token: String,
    pub output: String,
    /// Likely enough to be tried before a made-up value is.
    pub is_likely: bool,
}

impl Package {
    /// The outputs that the input `key` of the type `token` may want, the likeliest first.
    pub fn links(&self, token: &str, key: &str) -> Vec<Link> {
        let (own, name) = (names::of_type(token), words(key));
        let handle = name.last().map(String::as_str).filter(|last| HANDLES.contains(last));
        let stem = &name[..name.len() - usize::from(handle.is_some())];
        // A policy or an account's number is a value in itself.
        let is_value = !matches!(handle, Some("arn" | "url" | "name")) && !formats::by_name(key, "").is_empty();
        let may_name_a_type = !is_value && !is_own_name(token, key);

        let mut found = Vec::new();
        for (other, resource) in self.resources.iter().filter(|(other, it)| *other != token && it.is_custom()) {
            let theirs = names::of_type(other);
            let shared = own.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
            let matched = stem.iter().rev().zip(theirs.iter().rev()).take_while(|(a, b)| a == b).count();
            let (outputs, is_likely) = if matched > 0 && may_name_a_type {
                let is_whole = matched + shared >= theirs.len();
                // As `IamRole` is to `roleArn`: only the name of its service is missing.
                let is_nearly_whole = matched + 1 >= theirs.len() && handle == Some("arn");
                let is_likely = shared > 0 && matched == stem.len() || is_whole || is_nearly_whole;
                if !is_likely && shared == 0 && handle.is_none() && self.resources.len() >= MANY_TYPES {
                    continue;
                }
                (resource.handles(key, handle, stem), is_likely)
            } else if self.resources.len() < MANY_TYPES || shared > 0 {
                (resource.computed_like(&name), is_value)
            } else {
                continue;
            };
            let size = (resource.required_inputs.len(), theirs.len());
            let unmatched = theirs.len().saturating_sub(matched + shared);
            let rank = (!is_likely, Reverse(matched), Reverse(shared.min(1)), unmatched, size);
            found.extend((!outputs.is_empty()).then_some((rank, other, outputs, is_likely)));
        }
        found.sort();
        let links = found.into_iter().take(MOST_TYPES).flat_map(|(_, other, outputs, is_likely)| {
            outputs.into_iter().map(move |output| Link { token: other.clone(), output, is_likely })
        });
        links.collect()
    }
}

impl Resource {
    fn is_custom(&self) -> bool {
        !self.is_component && !self.is_overlay
    }

    /// The outputs by which another resource's input `key` could refer to this one.
    fn handles(&self, key: &str, handle: Option<&str>, stem: &[String]) -> Vec<String> {
        let wanted: &[&str] = match handle {
            Some("id" | "identifier") => &["id"],
            Some("link") => &["selfLink", "id"],
            Some(handle) => &[handle, "id"],
            None => &["id", "arn", "name"],
        };
        let last = stem.last().cloned().unwrap_or_default();
        let qualified = |handle: &str| {
            self.outputs.keys().find(|output| words(output) == [last.as_str(), handle]).map(String::as_str)
        };
        let mut outputs = indexmap::IndexSet::new();
        for handle in wanted {
            let exists = *handle == "id" || self.outputs.contains_key(*handle);
            outputs.extend(exists.then_some(*handle).into_iter().chain(qualified(handle)));
        }
        outputs.extend(self.outputs.contains_key(key).then_some(key));
        outputs.into_iter().map(str::to_owned).collect()
    }

    /// The computed outputs whose name `name` ends in, as `caCertPem` does in `certPem`.
    fn computed_like(&self, name: &[String]) -> Vec<String> {
        let computed = self.outputs.keys().filter(|output| !self.input_properties.contains_key(*output));
        computed
            .filter(|output| matches!(words(output), output if output.len() > 1 && name.ends_with(&output)))
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn likely(token: &str, key: &str) -> Option<String> {
        let outputs = |keys: &[&str]| json!({"properties": serde_json::Map::from_iter(keys.iter().map(|key| (key.to_string(), json!({}))))});
        let resources = json!({
            "c:index:Vpc": outputs(&["arn"]),
            "c:index:IamRole": outputs(&["arn", "name"]),
            "c:index:IamPolicy": outputs(&["arn"]),
            "c:index:GlueDatabase": outputs(&["name"]),
            "c:index:StreamDatabase": outputs(&["databaseName"]),
            "c:index:Key": outputs(&["privateKeyPem"]),
        });
        let package = Package::parse(&json!({"resources": resources}).to_string()).unwrap();
        let link = package.links(&format!("c:index:{token}"), key).into_iter().find(|link| link.is_likely)?;
        Some(format!("{}.{}", &link.token[8..], link.output))
    }

    #[test]
    fn an_input_is_fed_by_the_type_or_the_output_that_it_names() {
        for (token, key, source) in [
            ("Subnet", "vpcId", "Vpc.id"),
            ("Task", "executionRoleArns", "IamRole.arn"),
            ("IamRolePolicy", "role", "IamRole.id"),
            ("StreamTable", "databaseName", "StreamDatabase.databaseName"),
            ("Certificate", "caPrivateKeyPem", "Key.privateKeyPem"),
        ] {
            assert_eq!(likely(token, key).as_deref(), Some(source));
        }
    }

    #[test]
    fn a_document_or_a_resources_own_name_is_no_link() {
        assert_eq!([likely("IamUser", "inlinePolicy"), likely("GlueDatabase", "databaseName")], [None, None]);
    }
}
