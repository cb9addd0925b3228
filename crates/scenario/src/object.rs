//! The objects of a manifest: their types and names as resources, and which needs which.

use std::{collections::HashMap, sync::Arc};

use pulumi_stress_proto::Bag;
use yaml::{Mistake, Node, Numbers};

#[derive(Debug)]
pub struct Object {
    pub type_token: String,
    /// `NAMESPACE/NAME`, or the name alone.
    name: String,
    pub inputs: Bag,
    /// Its Namespace and its CRD, where the same manifest has them.
    pub needs: Vec<usize>,
}

impl Object {
    pub fn resource_name(&self, prefix: &str) -> String {
        format!("{prefix}:{}", self.name)
    }
}

/// What an object can be needed as.
#[derive(PartialEq, Eq, Hash)]
enum Foundation {
    Namespace(String),
    /// The CRD of a group and kind.
    Definition(String, String),
}

/// The objects of a list. Those of a typed list, as the API server gives it, leave out their own type.
pub fn items_of(node: &Node) -> Option<Vec<Node>> {
    if let Some(items) = node.items() {
        return Some(items.to_vec());
    }
    let kind = node.get("kind")?.text()?.strip_suffix("List")?;
    let items = &node.entries()?.get("items")?.value;
    let typed = |item: &Node| match (item.entries(), node.get("apiVersion")) {
        (Some(entries), Some(version)) if !kind.is_empty() && item.get("kind").is_none() => {
            let implied = [
                ("apiVersion".to_owned(), version.clone()),
                ("kind".to_owned(), Node::computed(item.at, &kind.into())),
            ];
            Node::map(
                item.at,
                implied.into_iter().chain(entries.iter().map(|(key, entry)| (key.clone(), entry.value.clone()))),
            )
        }
        _ => item.clone(),
    };
    if items.is_null() { Some(Vec::new()) } else { Some(items.items()?.iter().map(typed).collect()) }
}

#[derive(Default)]
pub struct Collector {
    objects: Vec<(Object, [Foundation; 2])>,
    foundations: HashMap<Foundation, usize>,
    /// Where each type and name was first seen.
    places: HashMap<(String, String), String>,
}

impl Collector {
    pub fn add(&mut self, node: &Node, origin: &str, annotations: &[(String, String)]) -> Result<(), Mistake> {
        if node.entries().is_none() {
            return Err(Mistake::new(node.at, format!("expected a Kubernetes object, but found {}", node.describe())));
        }
        let text = |path: &[&str]| {
            path.iter().try_fold(node, |node, key| node.get(key))?.text().filter(|text| !text.is_empty())
        };
        let required = |path: &[&str]| {
            text(path).ok_or_else(|| Mistake::new(node.at, format!("this object has no `{}`", path.join("."))))
        };
        let (version, kind, name) =
            (required(&["apiVersion"])?, required(&["kind"])?, required(&["metadata", "name"])?);
        let (group, version) = version.split_once('/').unwrap_or(("core", version));
        let namespace = text(&["metadata", "namespace"]);
        let type_token = format!("kubernetes:{group}/{version}:{kind}");
        let full_name = namespace.map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"));
        let place = format!("{origin}:{}", node.at.line);
        if let Some(first) = self.places.insert((type_token.clone(), full_name.clone()), place) {
            return Err(Mistake::new(node.at, format!("{kind} `{full_name}` is given twice"))
                .help(format!("it is also at {first}")));
        }
        let provides = match (group, kind, text(&["spec", "group"]).zip(text(&["spec", "names", "kind"]))) {
            ("core", "Namespace", _) => Some(Foundation::Namespace(name.to_owned())),
            ("apiextensions.k8s.io", "CustomResourceDefinition", Some((group, kind))) => {
                Some(Foundation::Definition(group.to_owned(), kind.to_owned()))
            }
            _ => None,
        };
        // A Namespace or a CRD is in no namespace, whatever it says.
        let home = namespace.filter(|_| provides.is_none()).unwrap_or_default();
        let wants = [Foundation::Namespace(home.to_owned()), Foundation::Definition(group.to_owned(), kind.to_owned())];
        self.foundations.extend(provides.map(|provides| (provides, self.objects.len())));
        let mut value = node.to_value(Numbers::ByValue);
        for (key, text) in annotations {
            let existing = &mut value["metadata"]["annotations"];
            if !existing.is_object() && !existing.is_null() {
                return Err(Mistake::new(node.value_at("metadata"), "`metadata.annotations` must be a map"));
            }
            existing[key] = text.as_str().into();
        }
        self.objects
            .push((Object { type_token, name: full_name, inputs: Bag::from_value(&value), needs: Vec::new() }, wants));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn finish(mut self) -> Arc<[Object]> {
        // Nothing defines the kinds that foundations have, so these never need each other.
        self.foundations.retain(|foundation, _| {
            !matches!(foundation, Foundation::Definition(group, _) if group == "core" || group == "apiextensions.k8s.io")
        });
        let needs =
            |wants: &[Foundation]| wants.iter().filter_map(|want| self.foundations.get(want).copied()).collect();
        self.objects.into_iter().map(|(object, wants)| Object { needs: needs(&wants), ..object }).collect()
    }
}
