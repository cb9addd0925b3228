//! Finds, downloads and reads the files of a `manifest`.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use cache::download;
use indexmap::IndexMap;
use model::Error;
use yaml::{Dialect, Mistake, Node, Source, Span};

use super::{
    discover::is_data_file,
    file::Manifest,
    object::{Collector, Object, items_of},
    reader::Reader,
    setting::Placed,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Network {
    Allowed,
    Forbidden,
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
            // It lists the files beside it, and is nothing that a cluster holds.
            let is_kustomization = |file: &Path| file.file_stem().is_some_and(|stem| stem == "kustomization");
            files.extend(
                inside.into_iter().filter(|file| is_data_file(file) && !is_hidden(file) && !is_kustomization(file)),
            );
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
    if is_sound && collector.is_empty() {
        return reader.fail(Mistake::new(at, "this manifest holds no Kubernetes object"));
    }
    is_sound.then(|| collector.finish())
}
