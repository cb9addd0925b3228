//! A provider's `download_url`, in which Pulumi's own placeholders are not variables.

use serde_json::Value;
use yaml::{Mistake, Node};

use super::{reader::Reader, setting::Setting};

const PLACEHOLDERS: [&str; 4] = ["NAME", "VERSION", "OS", "ARCH"];
const SCHEMES: [&str; 4] = ["https://", "http://", "github://", "gitlab://"];

pub struct DownloadUrl(pub String);

impl Setting for DownloadUrl {
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let url = String::from_node(node, reader)?;
        if SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return Some(Self(url));
        }
        reader.fail(Mistake::new(node.at, format!("expected a URL that starts with one of {}", SCHEMES.join(", "))))
    }

    fn literal_schema() -> Value {
        String::literal_schema()
    }
}

/// Whether `${name}`, under the keys of `path`, is left for the download to fill in.
pub fn is_placeholder(name: &str, path: &[String]) -> bool {
    PLACEHOLDERS.contains(&name) && matches!(path, [top, _, key, ..] if top == "providers" && key == "download_url")
}
