//! Texts in the formats that an input's name, or a refusal, calls for.
//!
//! Addresses are from the ranges that are reserved for documentation, and policies grant nothing of use.

use base64::{Engine, prelude::BASE64_STANDARD};
use model::names::{contains, words};
use serde_json::json;

/// The account number that stands in documentation.
const ACCOUNT: &str = "123456789012";
/// PKCS #8 for a P-256 key, up to its 32 bytes.
const KEY_HEADER: &str = "3041020100301306072a8648ce3d020106082a8648ce3d030107042730250201010420";

struct Format {
    /// Endings of the names that call for it.
    names: &'static [&'static str],
    /// Words by which a refusal or a description calls for it.
    mentions: &'static [&'static str],
    /// From the words of the input's name and a unique word. The likeliest comes first.
    values: fn(&[String], &str) -> Vec<String>,
}

fn texts<const N: usize>(values: [&str; N]) -> Vec<String> {
    values.map(str::to_owned).into()
}

const FORMATS: &[Format] = &[
    Format {
        names: &["policy", "policy document", "policy json"],
        mentions: &["policy document", "json policy"],
        values: policies,
    },
    Format {
        names: &["json", "document"],
        mentions: &["json", "beginning of value"],
        values: |key, word| [texts(["{}", "[]", &json!([{"name": word}]).to_string()]), policies(key, word)].concat(),
    },
    Format { names: &["arn"], mentions: &["arn"], values: arns },
    Format { names: &["account id"], mentions: &["account id"], values: |_, _| texts([ACCOUNT]) },
    Format {
        names: &["ipv6 cidr", "ipv6 cidr block"],
        mentions: &["ipv6"],
        values: |_, _| texts(["2001:db8::/56", "2001:db8::1"]),
    },
    Format {
        names: &["cidr", "cidr block", "cidr range", "cidr ipv4"],
        mentions: &["cidr"],
        values: |_, _| texts(["10.0.0.0/16", "192.0.2.0/24"]),
    },
    Format { names: &["ip", "ip address"], mentions: &["ip", "ipv4"], values: |_, _| texts(["192.0.2.1"]) },
    Format {
        names: &["email", "email address"],
        mentions: &["email"],
        values: |_, word| vec![format!("{word}@stress.invalid")],
    },
    Format {
        names: &["url", "uri"],
        mentions: &["url", "uri"],
        values: |_, word| vec![format!("https://stress.invalid/{word}")],
    },
    Format {
        names: &["domain name", "dns name", "hostname", "fqdn"],
        mentions: &["domain", "hostname", "fqdn"],
        values: |_, word| vec![format!("{word}.invalid")],
    },
    Format {
        names: &["time", "timestamp", "date", "rfc3339"],
        mentions: &["rfc3339", "rfc 3339", "timestamp", "iso 8601", "parsing time", "date"],
        values: |_, _| texts(["2099-01-01T00:00:00Z", "2099-01-01", "03:00"]),
    },
    Format {
        names: &["duration", "timeout", "interval", "ttl"],
        mentions: &["duration"],
        values: |_, _| texts(["1s", "60s", "PT1H", "60"]),
    },
    Format {
        names: &["cron", "schedule"],
        mentions: &["cron"],
        values: |_, _| texts(["0 3 1 1 *", "cron(0 3 1 1 ? *)"]),
    },
    Format {
        names: &["uuid", "guid"],
        mentions: &["uuid", "guid"],
        values: |_, _| texts(["00000000-0000-4000-8000-000000000001"]),
    },
    Format { names: &["base64"], mentions: &["base64"], values: |_, word| vec![BASE64_STANDARD.encode(word)] },
    Format {
        names: &["pem", "private key", "public key", "certificate body"],
        mentions: &["pem", "x509"],
        values: pems,
    },
    Format { names: &["content type", "mime type"], mentions: &["mime"], values: |_, _| texts(["text/plain"]) },
    Format { names: &["phone number"], mentions: &["phone", "e 164"], values: |_, _| texts(["+12025550100"]) },
    Format { names: &[], mentions: &["multicast"], values: |_, _| texts(["233.252.0.1"]) },
    Format { names: &[], mentions: &["password"], values: |_, word| vec![format!("{word}-A1")] },
    Format { names: &[], mentions: &["engine"], values: |_, _| texts(["postgres", "mysql", "redis"]) },
    Format { names: &["protocol"], mentions: &["protocol"], values: |_, _| texts(["tcp", "HTTP"]) },
    Format { names: &[], mentions: &["semver", "semantic version"], values: |_, _| texts(["1.0.0"]) },
    Format { names: &[], mentions: &["integer", "numeric", "digit"], values: |_, _| texts(["1"]) },
];

/// For an identity, for a resource, and for who may assume a role.
fn policies(key: &[String], _: &str) -> Vec<String> {
    let action = "sts:GetCallerIdentity";
    let mut statements = [
        json!({"Effect": "Allow", "Action": action, "Resource": "*"}),
        json!({"Effect": "Deny", "Principal": "*", "Action": action, "Resource": "*"}),
        json!({"Effect": "Deny", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}),
    ];
    if key.iter().any(|word| word == "assume" || word == "trust") {
        statements.reverse();
    }
    statements.map(|statement| json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()).into()
}

/// The words before `Arn` are the best guess at a service and a kind of resource.
fn arns(key: &[String], word: &str) -> Vec<String> {
    let stem = key.strip_suffix(&["arn".to_owned()]).unwrap_or(key);
    let (service, kind) = (stem.first().map_or("stress", String::as_str), stem.last().map_or("stress", String::as_str));
    let mut arns =
        [format!("arn:aws:iam::{ACCOUNT}:role/{word}"), format!("arn:aws:{service}:us-east-1:{ACCOUNT}:{kind}/{word}")];
    if !["role", "principal"].contains(&kind) {
        arns.reverse();
    }
    arns.into()
}

/// One key, whose bytes are all sevens, with its public half and a certificate that it has signed for itself.
fn pems(key: &[String], _: &str) -> Vec<String> {
    let der = BASE64_STANDARD.encode([hex::decode(KEY_HEADER).unwrap_or_default(), vec![7; 32]].concat());
    let private = format!("-----BEGIN PRIVATE KEY-----\n{}\n{}\n-----END PRIVATE KEY-----\n", &der[..64], &der[64..]);
    let mut pems = texts([include_str!("certificate.pem"), &private, include_str!("public_key.pem")]);
    if contains(key, &["key"]) {
        pems.rotate_left(if contains(key, &["public"]) { 2 } else { 1 });
    }
    pems
}

fn values_where(key: &str, word: &str, is_meant: impl Fn(&Format) -> bool) -> Vec<String> {
    FORMATS.iter().filter(|format| is_meant(format)).flat_map(|format| (format.values)(&words(key), word)).collect()
}

/// Values in the formats that an input's name suggests. `word` makes them unique where they can be.
pub fn by_name(key: &str, word: &str) -> Vec<String> {
    let name = words(key);
    values_where(key, word, |format| format.names.iter().any(|ending| name.ends_with(&words(ending))))
}

/// Values for the input `key`, in the formats that `text` speaks of.
pub fn mentioned_in(text: &str, key: &str, word: &str) -> Vec<String> {
    let text = words(text);
    values_where(key, word, |format| format.mentions.iter().any(|mention| contains(&text, &words(mention))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_suggests_its_format_by_its_ending() {
        for (key, start) in [
            ("executionRoleArns", "arn:aws:iam::"),
            ("cidr_block", "10.0.0.0/16"),
            ("startTime", "2099-01-01T"),
            ("caPrivateKeyPem", "-----BEGIN PRIVATE KEY"),
            ("certPem", "-----BEGIN CERTIFICATE"),
            ("policy", r#"{"Version""#),
        ] {
            assert!(by_name(key, "word")[0].starts_with(start), "{key}");
        }
        assert!(
            by_name("assumeRolePolicy", "word")[0].contains("Principal") && by_name("policyName", "word").is_empty()
        );
        assert_eq!(mentioned_in("is not a valid CIDR block", "range", "word")[0], "10.0.0.0/16");
    }
}
