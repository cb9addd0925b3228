//! Values that look like what a property's name suggests. Addresses are those that are reserved for documentation.

use base64::{Engine, prelude::BASE64_STANDARD};
use model::Seed;
use serde_json::{Value, json};

use super::types::Token;

/// The resource or function call that values are made up for.
pub struct Owner<'a> {
    pub token: Token<'a>,
    /// The resource's name. None for a function.
    pub name: Option<&'a str>,
    /// The same for the whole run, as the account is.
    pub account: Seed,
    /// The region in the provider's configuration.
    pub region: Option<&'a str>,
}

/// One property of an [`Owner`].
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub key: &'a str,
    /// The key of the object that it is in. Empty at the top.
    pub parent: &'a str,
    /// Its position, if it is in a list.
    pub index: usize,
    pub seed: Seed,
}

/// The words of a name in camel case or snake case, in lower case, the last in the singular.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), '_');
    for letter in name.chars() {
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if previous.is_alphanumeric() && (previous.is_uppercase() || !letter.is_uppercase()) => {
                word.extend(letter.to_lowercase());
            }
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    let is_singular = |word: &str| word.ends_with("ss") || ["dns", "status", "alias", "redis", "tls"].contains(&word);
    if let Some(last) = words.last_mut().filter(|last| !is_singular(last)) {
        *last = last.strip_suffix("sses").map_or(last.trim_end_matches('s').to_owned(), |stem| format!("{stem}ss"));
    }
    words
}

pub fn is_plural(name: &str) -> bool {
    name.ends_with('s') && words(name).last().is_some_and(|last| !name.to_lowercase().ends_with(last))
}

/// Whether a provider usually fills in a nested property of this name, though its type calls it optional.
pub fn is_usually_computed(Place { key, parent, .. }: Place) -> bool {
    parent == "metadata" && ["name", "namespace", "uid"].contains(&key)
        || ["id", "arn", "fqdn", "clusterIP", "natIp", "networkIp", "principalId"].contains(&key)
}

pub fn number(place: Place) -> Value {
    match words(place.key).last().map(String::as_str) {
        Some("port") => 443.into(),
        Some("timeout" | "ttl" | "second") => 300.into(),
        _ => (1 + place.seed.bytes()[0] % 4).into(),
    }
}

pub fn flag(place: Place) -> Value {
    words(place.key).iter().any(|word| ["enabled", "ready", "available", "active"].contains(&word.as_str())).into()
}

/// For a property that may hold anything.
pub fn anything(place: Place) -> Option<Value> {
    place.key.eq_ignore_ascii_case("kubeconfig").then(kubeconfig)
}

fn kubeconfig() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "echo",
        "clusters": [{"name": "echo", "cluster": {"server": "https://cluster.example.com"}}],
        "contexts": [{"name": "echo", "context": {"cluster": "echo", "user": "echo"}}],
        "users": [{"name": "echo", "user": {}}],
    })
}

pub fn text(owner: &Owner, place: Place) -> String {
    let mut words = words(place.key);
    // `names` says little, but `getAvailabilityZones` says what they are names of.
    if let [only] = &words[..]
        && ["name", "id", "value", "data"].contains(&only.as_str())
        && (owner.name.is_none() || !place.parent.is_empty())
    {
        words.splice(..0, self::words(if place.parent.is_empty() { owner.token.name } else { place.parent }));
    }
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let has = |wanted: &str| words.contains(&wanted);
    let (bytes, kind) = (place.seed.bytes(), owner.token.name.trim_start_matches("get").to_lowercase());
    let (hex, host) = (hex::encode(&bytes[..4]), 1 + bytes[4] % 250);
    let name = format!("{}-{}", owner.name.unwrap_or(&kind), &hex[..7]);
    let domain = format!("{}.example.com", name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    let pem =
        |label: &str| format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(bytes));
    match words[..] {
        ["metadata", "name"] | ["name"] => name,
        [.., "namespace"] => "default".into(),
        [.., "arn"] => {
            let service = owner.token.module.split('/').next().unwrap_or_default();
            format!("arn:aws:{service}:{}:{}:{kind}/{name}", owner.region(), owner.account_number())
        }
        [.., "account" | "owner", "id"] => owner.account_number(),
        [.., scope @ ("subscription" | "tenant"), "id"] => owner.account.with(scope).uuid(),
        [.., "client" | "object" | "principal" | "application", "id"] | [.., "uid" | "uuid" | "guid"] => {
            place.seed.uuid()
        }
        [.., "project"] | [.., "project", "id"] => format!("project-{}", &owner.account_number()[..6]),
        [.., "region" | "location"] | [.., "region", "name" | "id"] => owner.region().into(),
        [.., "zone"] | [.., "availability", "zone", "name"] | ["get", "zone", "name"] => owner.zone(place.index),
        [.., "partition"] | [.., "partition", "id"] => "aws".into(),
        [.., "dns", "suffix"] => "example.com".into(),
        [.., "kubeconfig", "value"] => BASE64_STANDARD.encode(kubeconfig().to_string()),
        [.., "id"] => format!("{}-{hex}", words.iter().rev().nth(1).copied().unwrap_or(&kind)),
        _ if has("kubeconfig") || has("kube") && has("config") => kubeconfig().to_string(),
        [.., "json" | "policy" | "document"] => "{}".into(),
        [.., "url" | "uri" | "link" | "issuer" | "endpoint"] => format!("https://{domain}"),
        _ if has("cidr") && has("ipv6") => format!("2001:db8:{host:x}::/56"),
        _ if has("cidr") => format!("10.{host}.0.0/16"),
        [.., "address", "prefix" | "prefixe"] => format!("10.{host}.0.0/16"),
        _ if has("ipv6") => format!("2001:db8::{host:x}"),
        [.., "ip" | "ipv4"] | [.., "ip" | "ipv4", "address"] => format!("192.0.2.{host}"),
        [.., "email"] => format!("{hex}@example.com"),
        [.., "dns" | "fqdn" | "host" | "hostname" | "domain" | "address" | "server"] => domain,
        [.., "dns" | "host" | "domain", "name"] => domain,
        [.., "pem"] => pem(if has("key") { "PRIVATE KEY" } else { "CERTIFICATE" }),
        _ if has("certificate") => BASE64_STANDARD.encode(pem("CERTIFICATE")),
        [.., "authorization", "token"] => BASE64_STANDARD.encode(format!("user:{hex}")),
        _ if has("base64") || has("b64") => BASE64_STANDARD.encode(&name),
        [.., "private", "key"] => BASE64_STANDARD.encode(json!({"private_key": pem("PRIVATE KEY")}).to_string()),
        [.., "at" | "time" | "date" | "timestamp"] => format!("2024-01-{:02}T12:00:00Z", 1 + host % 28),
        [.., "version"] => format!("1.{}.0", 28 + place.index),
        [.., "status" | "state"] => "ACTIVE".into(),
        [.., "sha256" | "hash" | "digest" | "etag" | "fingerprint"] => hex::encode(bytes),
        [.., "name"] => name,
        _ => format!("{}-{hex}", words.join("-")),
    }
}

impl Owner<'_> {
    /// The resource's ID, in a cloud whose IDs programs take apart.
    pub fn structured_id(&self) -> Option<String> {
        let Token { package: "azure" | "azure-native", module, name: kind, .. } = self.token else { return None };
        let (subscription, name) = (self.account.with("subscription").uuid(), self.name?);
        let groups = format!("/subscriptions/{subscription}/resourceGroups");
        Some(match (kind, module.split('/').next()?) {
            ("ResourceGroup", _) => format!("{groups}/{name}"),
            (_, service) => format!("{groups}/default/providers/Microsoft.{service}/{kind}/{name}"),
        })
    }

    fn account_number(&self) -> String {
        self.account.bytes()[..12].iter().map(|byte| char::from(b'1' + byte % 9)).collect()
    }

    fn region(&self) -> &str {
        self.region.unwrap_or(match self.token.package {
            "gcp" | "google-native" => "us-central1",
            "azure" | "azure-native" => "eastus",
            _ => "us-east-1",
        })
    }

    fn zone(&self, index: usize) -> String {
        let dash = if matches!(self.token.package, "gcp" | "google-native") { "-" } else { "" };
        format!("{}{dash}{}", self.region(), char::from(b'a' + (index % 26) as u8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made(token: &str, name: Option<&str>, parent: &str, key: &str, index: usize) -> String {
        let owner = Owner { token: Token::new(token), name, account: Seed::new(1), region: Some("eu-west-2") };
        text(&owner, Place { key, parent, index, seed: Seed::new(2) })
    }

    #[test]
    fn a_value_looks_like_its_name() {
        let of_bucket = |parent, key| made("aws:s3/bucket:Bucket", Some("logs"), parent, key, 0);
        assert!(of_bucket("", "arn").starts_with("arn:aws:s3:eu-west-2:"));
        assert!(of_bucket("metadata", "name").starts_with("logs-"));
        assert!(of_bucket("", "subnetIds").starts_with("subnet-"));
        assert!(of_bucket("", "bucketDomainName").ends_with(".example.com"));
        for key in ["publicIp", "clusterIP", "ip_addresses"] {
            assert!(of_bucket("", key).parse::<std::net::Ipv4Addr>().is_ok(), "{key}");
        }
        let decoded = |text| String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
        assert!(decoded(of_bucket("certificateAuthority", "data")).starts_with("-----BEGIN CERTIFICATE"));
        assert!(decoded(of_bucket("kubeconfigs", "value")).contains("current-context"));
    }

    #[test]
    fn an_azure_id_starts_with_the_subscription_that_functions_give() {
        let id = |token| {
            Owner { token: Token::new(token), name: Some("a"), account: Seed::new(1), region: None }.structured_id()
        };
        let subscription = made("azure:core/getClientConfig:getClientConfig", None, "", "subscriptionId", 0);
        assert_eq!(
            id("azure-native:resources:ResourceGroup"),
            Some(format!("/subscriptions/{subscription}/resourceGroups/a"))
        );
        assert_eq!(id("azure:network/subnet:Subnet").unwrap().split('/').count(), 9);
        assert_eq!(id("aws:s3/bucket:Bucket"), None);
    }

    #[test]
    fn a_function_says_what_its_names_are_of() {
        assert_eq!(made("aws:index/getAvailabilityZones:getAvailabilityZones", None, "", "names", 1), "eu-west-2b");
        assert_eq!(made("aws:index/getRegion:getRegion", None, "", "name", 0), "eu-west-2");
    }
}
