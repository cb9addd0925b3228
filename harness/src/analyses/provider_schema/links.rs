//! Which type's output an input is likely to want, as a subnet's `vpcId` wants a VPC's ID.

use std::cmp::Reverse;

use model::names::{self, is_own_name, words};

use super::{Package, Resource, formats};

/// Endings that say which property of another resource is meant.
const HANDLES: [&str; 6] = ["id", "identifier", "arn", "name", "url", "link"];
const MOST_TYPES: usize = 3;
/// Of the types that one refusal names.
const MOST_NAMED: usize = 2;
/// Among so many types, a word in common with an input is mostly chance.
const MANY_TYPES: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub token: String,
    pub output: String,
    /// Likely enough to be tried before a made-up value is.
    pub is_likely: bool,
}

fn handle(name: &[String]) -> Option<&str> {
    name.last().map(String::as_str).filter(|last| HANDLES.contains(last))
}

/// The words of a name, without an ending such as `id`.
pub fn stem(name: &[String]) -> &[String] {
    &name[..name.len() - usize::from(handle(name).is_some())]
}

impl Package {
    /// The outputs that the input `key` may want, of the types that a refusal with the words `said` names.
    pub fn links_named_in(&self, token: &str, key: &str, said: &[String]) -> Vec<Link> {
        let (own, name) = (names::of_type(token), words(key));
        let mut found = Vec::new();
        for (other, resource) in self.resources.iter().filter(|(other, it)| *other != token && it.is_custom()) {
            let theirs = &resource.name;
            // Within a service, its name goes without saying.
            let shared = own.iter().zip(theirs).take_while(|(a, b)| a == b).count().min(theirs.len().saturating_sub(1));
            let named = (0..=shared).map(|skipped| &theirs[skipped..]).find(|part| names::contains(said, part));
            let is_other = |part: &&[String]| !own.ends_with(part) && !HANDLES.contains(&part[0].as_str());
            found.extend(named.filter(is_other).map(|part| (Reverse((part.len(), shared)), other, resource)));
        }
        found.sort_by_key(|(rank, ..)| *rank);
        let links = found.into_iter().take(MOST_NAMED).flat_map(|(_, other, resource)| {
            let longer = resource.outputs().find(|output| name.len() > 1 && words(output).ends_with(&name));
            let outputs = longer.map_or_else(|| resource.handles(&name), |output| vec![output.into()]);
            outputs.into_iter().map(|output| Link { token: other.clone(), output, is_likely: true })
        });
        links.collect()
    }

    /// The outputs that the input `key` of the type `token` may want, the likeliest first.
    pub fn links(&self, token: &str, key: &str) -> Vec<Link> {
        let (own, name) = (names::of_type(token), words(key));
        let (handle, stem) = (handle(&name), stem(&name));
        // A policy or an account's number is a value in itself.
        let is_value = !matches!(handle, Some("arn" | "url" | "name")) && !formats::by_name(key, "").is_empty();
        // It may yet be another's, as the `baselineId` of a `DefaultBaseline` is.
        let is_own = is_own_name(token, key);
        let initials: String = stem.iter().filter_map(|word| word.chars().next()).collect();

        let mut found = Vec::new();
        for (other, resource) in self.resources.iter().filter(|(other, it)| *other != token && it.is_custom()) {
            let theirs = &resource.name;
            let shared = own.iter().zip(theirs).take_while(|(a, b)| a == b).count();
            let matched = match &theirs[..] {
                [short] if stem.len() > 1 && *short == initials => stem.len(),
                _ => stem.iter().rev().zip(theirs.iter().rev()).take_while(|(a, b)| a == b).count(),
            };
            let (outputs, is_likely) = if matched > 0 && !is_value {
                let is_whole = matched + shared >= theirs.len();
                // As `IamRole` is to `roleArn`: only the name of its service is missing.
                let is_nearly_whole = matched + 1 >= theirs.len() && handle == Some("arn") && stem != ["resource"];
                let is_likely = shared > 0 && matched == stem.len() || is_whole || is_nearly_whole;
                if !is_likely && shared == 0 && handle.is_none() && self.resources.len() >= MANY_TYPES {
                    continue;
                }
                (resource.handles(&name), is_likely && !is_own)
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
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.outputs.keys().map(String::as_str)
    }

    fn is_custom(&self) -> bool {
        !self.is_component && !self.is_overlay
    }

    /// The outputs by which another resource's input with this name could refer to this one.
    fn handles(&self, name: &[String]) -> Vec<String> {
        let wanted: &[&str] = match handle(name) {
            Some("id" | "identifier") => &["id"],
            Some("link") => &["selfLink", "id"],
            Some(handle) => &[handle, "id"],
            None => &["id", "arn", "name"],
        };
        let last = stem(name).last().cloned().unwrap_or_default();
        let qualified = |handle: &str| {
            self.outputs.keys().find(|output| words(output) == [last.as_str(), handle]).map(String::as_str)
        };
        let same = self.outputs().find(|output| words(output) == name);
        // The ID of a resource within another is often made of both their IDs.
        let mut outputs = indexmap::IndexSet::<&str>::from_iter(same.filter(|_| handle(name).is_some()));
        for handle in wanted {
            let exists = *handle == "id" || self.outputs.contains_key(*handle);
            outputs.extend(exists.then_some(*handle).into_iter().chain(qualified(handle)));
        }
        outputs.extend(same);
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
            "c:index:Lb": outputs(&["arn"]),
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
            ("LbListener", "loadBalancerArn", "Lb.arn"),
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
