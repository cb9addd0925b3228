//! Kubernetes manifests as resources.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use pulumi_stress_proto::Bag;

use super::{discover::is_data_file, file::Manifest, reader::Reader, setting::Placed};
use crate::{
    Error, download,
    yaml::{self, Dialect, Mistake, Node, Numbers, Source, Span},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Network {
    Allowed,
    Forbidden,
}

#[derive(Debug)]
pub struct Object {
    pub type_token: String,
    /// `NAMESPACE/NAME`, or the name alone.
    pub name: String,
    pub inputs: Bag,
    /// Its Namespace and its CRD, where the same manifest has them.
    pub needs: Vec<usize>,
}

/// What an object can be needed as.
#[derive(PartialEq, Eq, Hash)]
enum Foundation {
    Namespace(String),
    /// The CRD of a group and kind.
    Definition(String, String),
}

/// A manifest's files with what to call each, and the annotations to add.
type Key = (Vec<(String, PathBuf)>, Vec<(String, String)>);

/// The manifests of one plan, each read once.
pub struct Manifests {
    network: Network,
    read: HashMap<Key, Arc<[Object]>>,
    /// By SHA-256. None for one that could not be had.
    downloads: HashMap<String, Option<PathBuf>>,
    /// Those that were asked for in vain.
    pub missing: HashSet<String>,
    /// The first download that failed. Mistakes are reported before it.
    pub failure: Option<Error>,
}

impl Manifests {
    pub fn new(network: Network) -> Self {
        Self { network, read: HashMap::new(), downloads: HashMap::new(), missing: HashSet::new(), failure: None }
    }

    /// None if there is a mistake, or if it is not downloaded.
    pub fn objects(&mut self, keys: &Manifest, reader: &mut Reader) -> Option<Arc<[Object]>> {
        reader.at_most_one(&keys.node, &["path", "url"]);
        let sha256 = match &keys.sha256 {
            Some(text) => Some(checked_sha256(text, &keys.node, reader)?),
            None => None,
        };
        let files = match &keys.url {
            Some(urls) => vec![self.download(urls, sha256, &keys.node, reader)?],
            None => local_files(keys, sha256, reader)?,
        };
        let key = (files, keys.annotations.clone().into_iter().flatten().collect());
        if let Some(objects) = self.read.get(&key) {
            return Some(objects.clone());
        }
        let objects = read(&key, keys.node.at, reader)?;
        Some(self.read.entry(key).or_insert(objects).clone())
    }

    fn download(
        &mut self,
        urls: &[Placed<String>],
        sha256: Option<String>,
        node: &Node,
        reader: &mut Reader,
    ) -> Option<(String, PathBuf)> {
        reader.require(node, "sha256", "a manifest with `url`");
        let first = check_urls(urls, node, "for a file, use `path`", reader)?;
        let sha256 = sha256?;
        let path = self.downloads.entry(sha256.clone()).or_insert_with_key(|sha256| {
            if self.network == Network::Forbidden || !reader.mistakes.is_empty() {
                return download::at_hand(sha256);
            }
            let urls: Vec<_> = urls.iter().map(|url| url.1.clone()).collect();
            let place = |error| Mistake::new(first.0, format!("{error:#}")).in_one_line(reader.scenario.origin());
            download::fetch(&urls, sha256)
                .map_err(|error| _ = self.failure.get_or_insert(Error::Inconclusive(place(error))))
                .ok()
        });
        self.missing.extend(path.is_none().then_some(sha256));
        Some((first.1.clone(), path.clone()?))
    }
}

pub fn checked_sha256(text: &str, section: &Node, reader: &mut Reader) -> Option<String> {
    reader.accept(download::checked(text).map_err(|cause| Mistake::new(section.value_at("sha256"), cause.to_string())))
}

/// Gives the first.
pub fn check_urls<'a>(
    urls: &'a [Placed<String>],
    section: &Node,
    help: &str,
    reader: &mut Reader,
) -> Option<&'a Placed<String>> {
    for Placed(at, _) in urls.iter().filter(|url| !url.1.starts_with("https://") && !url.1.starts_with("http://")) {
        reader.report(Mistake::new(*at, "expected a URL that starts with https:// or http://").help(help));
    }
    urls.first().or_else(|| reader.fail(Mistake::new(section.key_at("url"), "the list of URLs is empty")))
}

fn local_files(keys: &Manifest, sha256: Option<String>, reader: &mut Reader) -> Option<Vec<(String, PathBuf)>> {
    reader.require(&keys.node, "path", "a manifest without `url`");
    let scenario = reader.scenario;
    let (mut files, mut is_whole) = (IndexMap::new(), true);
    for Placed(at, pattern) in keys.path.as_ref()? {
        let found = reader.accept(matching(scenario.dir(), pattern).map_err(|message| Mistake::new(*at, message)));
        is_whole &= found.is_some();
        for path in found.into_iter().flatten() {
            // As the user would reach it from where they named the scenario.
            let beside =
                Path::new(scenario.origin()).with_file_name(path.strip_prefix(scenario.dir()).unwrap_or(&path));
            files.insert(beside.display().to_string(), path);
        }
    }
    for (name, path) in &files {
        if let Some((wanted, found)) =
            sha256.as_ref().and_then(|wanted| Some((wanted, download::sha256_of(path).ok()?)))
            && *wanted != found
        {
            return reader
                .fail(Mistake::new(keys.node.value_at("sha256"), format!("the SHA-256 of {name} is {found}")));
        }
    }
    is_whole.then(|| files.into_iter().collect())
}

/// The file that `pattern` names, the manifests in that folder, or what it matches as a glob.
fn matching(dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let path = dir.join(pattern);
    let matches = if path.exists() {
        vec![path]
    } else if pattern.contains(['*', '?', '[']) {
        let whole = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern);
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(&whole.to_string_lossy(), options)
            .map_err(|error| format!("not a valid glob: {}", error.msg))?;
        paths.collect::<Result<_, _>>().map_err(|error| error.to_string())?
    } else {
        return Err(format!("there is no file or folder {}", path.display()));
    };
    let mut files = Vec::new();
    for path in matches {
        if path.is_dir() {
            let inside =
                download::files_under(&path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
            let is_hidden = |file: &Path| {
                file.iter().skip(path.iter().count()).any(|part| part.as_encoded_bytes().starts_with(b"."))
            };
            files.extend(inside.into_iter().filter(|file| is_data_file(file) && !is_hidden(file)));
        } else {
            files.push(path);
        }
    }
    if files.is_empty() { Err(format!("no manifest matches `{pattern}` in {}", dir.display())) } else { Ok(files) }
}

fn read((files, annotations): &Key, at: Span, reader: &mut Reader) -> Option<Arc<[Object]>> {
    let (mut collector, mut is_sound) = (Collector::default(), true);
    for (origin, path) in files {
        let source = reader.accept(Source::read(origin, path).map_err(|message| Mistake::new(at, message)))?;
        let mut mistakes = Vec::new();
        let documents = yaml::documents(&source.text, Dialect::Kubernetes, &mut mistakes);
        let mut pending = documents.map_err(|mistake| mistakes.push(mistake)).unwrap_or_default();
        pending.reverse();
        while let Some(node) = pending.pop() {
            match items_of(&node) {
                Some(items) => pending.extend(items.into_iter().rev()),
                None => mistakes.extend(collector.add(&node, origin, annotations).err()),
            }
        }
        is_sound &= mistakes.is_empty();
        mistakes.into_iter().for_each(|mistake| reader.mistakes.add(&source, mistake));
    }
    if is_sound && collector.objects.is_empty() {
        return reader.fail(Mistake::new(at, "this manifest holds no Kubernetes object"));
    }
    is_sound.then(|| collector.finish())
}

/// The objects of a list. Those of a typed list, as the API server gives it, leave out their own type.
fn items_of(node: &Node) -> Option<Vec<Node>> {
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
struct Collector {
    objects: Vec<(Object, [Foundation; 2])>,
    foundations: HashMap<Foundation, usize>,
    /// Where each type and name was first seen.
    places: HashMap<(String, String), String>,
}

impl Collector {
    fn add(&mut self, node: &Node, origin: &str, annotations: &[(String, String)]) -> Result<(), Mistake> {
        if node.entries().is_none() {
            return Err(Mistake::new(node.at, format!("expected a Kubernetes object, but found {}", node.describe())));
        }
        // It lists the files beside it, and is nothing that a cluster holds.
        if node.get("kind").and_then(Node::text) == Some("Kustomization") && node.get("spec").is_none() {
            return Ok(());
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

    fn finish(mut self) -> Arc<[Object]> {
        // Nothing defines the kinds that foundations have, so these never need each other.
        self.foundations.retain(|foundation, _| {
            !matches!(foundation, Foundation::Definition(group, _) if group == "core" || group == "apiextensions.k8s.io")
        });
        let needs =
            |wants: &[Foundation]| wants.iter().filter_map(|want| self.foundations.get(want).copied()).collect();
        self.objects.into_iter().map(|(object, wants)| Object { needs: needs(&wants), ..object }).collect()
    }
}
