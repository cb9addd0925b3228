//! A scenario together with the files that it needs, so that it runs from a folder of its own.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::Context;
use cache::download;
use scenario::Scenario;
use serde_json::{Map, Value, json};
use walkdir::{DirEntry, WalkDir};

use crate::store::RESULT_FILE;

pub const SCENARIO_FILE: &str = "scenario.yaml";
/// Keys whose files are part of the reproduction. Any other, such as a kubeconfig, may be private, and stays where it is.
const CARRIED: [&str; 6] = ["path", "command", "chart", "fn::fileAsset", "fn::fileArchive", "fn::readFile"];
/// Keys whose text is never a path, whatever files there are.
const NO_PATHS: [&str; 8] = ["name", "description", "type", "builtin", "runtime", "main", "steps", "expect"];
/// Larger files are programs, which nobody wants in a bug report.
const LARGEST_SCRIPT: u64 = 1 << 20;

#[derive(Default)]
pub struct Bundle {
    /// Where each file of the folder comes from.
    copies: BTreeMap<String, PathBuf>,
    /// Installed packages, which are linked and not copied.
    links: BTreeMap<String, PathBuf>,
    /// The documents that each manifest had at first.
    manifests: Map<String, Value>,
    /// What the scenario still needs from outside the folder.
    pub outside: Vec<String>,
}

struct Packer<'a> {
    bundle: Bundle,
    dir: &'a Path,
    carry_commands: bool,
}

impl Bundle {
    /// Gives the tree to shrink: the scenario, with paths that hold in the new folder, and its manifests.
    /// A provider's script that needs its neighbours cannot be carried along: `carry_commands` says whether to try.
    pub fn pack(scenario: &Scenario, mut document: Value, carry_commands: bool) -> anyhow::Result<(Self, Value)> {
        let mut packer = Packer { bundle: Self::default(), dir: scenario.dir(), carry_commands };
        for manifest in document["resources"]
            .as_object_mut()
            .into_iter()
            .flat_map(Map::values_mut)
            .filter_map(|resource| resource.get_mut("manifest"))
        {
            if manifest.get("url").is_some() {
                manifest["path"] = fetch(manifest)?.display().to_string().into();
            }
            manifest.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| key != "url" && key != "sha256"));
        }
        let mut program_dir = None;
        if let Some(program) = document.get_mut("program").and_then(Value::as_object_mut) {
            program_dir = Some(
                program.shift_remove("dir").and_then(|dir| dir.as_str().map(Into::into)).unwrap_or(".".to_owned()),
            );
            for (variable, source) in
                program.shift_remove("downloads").as_ref().and_then(Value::as_object).into_iter().flatten()
            {
                let name = packer.carry(&fetch(source)?, &format!("{}.yaml", variable.to_lowercase()))?;
                program.entry("env").or_insert(json!({}))[variable] = format!("${{dir}}/{name}").into();
            }
        }
        packer.relocate(&mut document, "")?;
        if let Some(dir) = program_dir {
            let place = packer.resolve(&dir).canonicalize();
            document["program"]["dir"] = place.map_or(Ok(dir), |place| packer.carry(&place, "program"))?.into();
        }
        document.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        let tree = json!({ "scenario": document, "manifests": packer.bundle.manifests });
        Ok((packer.bundle, tree))
    }

    /// The paths that it writes.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.copies.keys().chain(self.links.keys()).map(String::as_str).chain([SCENARIO_FILE])
    }

    /// Puts what never changes into `folder`, each text file as `edit` makes it. Tells whether that changed any.
    pub fn unpack(&self, folder: &Path, edit: &dyn Fn(&str) -> String) -> anyhow::Result<bool> {
        let mut has_edited = false;
        for (name, source) in self.copies.iter().chain(&self.links) {
            let target = folder.join(name);
            let mut place = || -> std::io::Result<()> {
                fs::create_dir_all(target.parent().unwrap_or(folder))?;
                if target.symlink_metadata().is_ok() {
                    fs::remove_file(&target)?;
                }
                if self.links.contains_key(name) {
                    return std::os::unix::fs::symlink(source, &target);
                } else if self.manifests.contains_key(name) {
                    return Ok(());
                }
                let text = fs::read_to_string(source).ok();
                let Some(edited) = text.and_then(|text| Some(edit(&text)).filter(|edited| *edited != text)) else {
                    return fs::copy(source, &target).map(drop);
                };
                has_edited = true;
                fs::write(&target, edited).and_then(|()| fs::set_permissions(&target, source.metadata()?.permissions()))
            };
            place().with_context(|| format!("cannot write {}", target.display()))?;
        }
        Ok(has_edited)
    }

    /// Writes the scenario and its manifests as `tree` has them, each whole or not at all. Gives their total size.
    pub fn write(&self, tree: &Value, folder: &Path) -> anyhow::Result<u64> {
        let mut files = vec![(SCENARIO_FILE, yaml::to_string(&tree["scenario"]).into_bytes())];
        for (name, documents) in tree["manifests"].as_object().into_iter().flatten() {
            let text = |document: &Value| {
                if name.ends_with(".json") { format!("{document:#}\n") } else { yaml::to_string(document) }
            };
            let rewritten =
                || documents.as_array().into_iter().flatten().map(text).collect::<Vec<_>>().join("---\n").into_bytes();
            files.push((
                name,
                if self.manifests[name] == *documents { fs::read(&self.copies[name])? } else { rewritten() },
            ));
        }
        files.iter().try_for_each(|(name, contents)| crate::store::replace_file(&folder.join(name), contents))?;
        Ok(files.iter().map(|(_, contents)| contents.len() as u64).sum())
    }
}

fn fetch(source: &Value) -> anyhow::Result<PathBuf> {
    let urls = source["url"].as_array().cloned().unwrap_or_else(|| vec![source["url"].clone()]);
    let urls: Vec<_> = urls.iter().filter_map(|url| url.as_str().map(str::to_owned)).collect();
    download::fetch(&urls, source["sha256"].as_str().unwrap_or_default())
}

/// A file's Kubernetes objects. A kubeconfig has a `kind` too, but no `metadata`.
fn manifest(path: &Path) -> Option<Vec<Value>> {
    let source = yaml::Source::read("", path).ok()?;
    let objects = source.text.contains("apiVersion").then(|| yaml::manifest_objects(&source.text).ok())??;
    objects.iter().any(|object| object.get("metadata").or(object.get("items")).is_some()).then_some(objects)
}

impl Packer<'_> {
    fn resolve(&self, text: &str) -> PathBuf {
        self.dir.join(text.replace("${dir}", &self.dir.to_string_lossy()))
    }

    /// Rewrites each text that names a file, to name its copy or else the original. `key` is the nearest one above.
    fn relocate(&mut self, value: &mut Value, key: &str) -> anyhow::Result<()> {
        match value {
            _ if NO_PATHS.contains(&key) && !value.is_object() => {}
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.relocate(item, key))?,
            Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| self.relocate(field, key))?,
            Value::String(text) if key == "path" && text.contains(['*', '?', '[']) && !self.resolve(text).exists() => {
                let matches = glob::glob(&self.resolve(text).to_string_lossy()).into_iter().flatten().flatten();
                let names = matches.map(|file| self.carry(&file, "manifests")).collect::<Result<Vec<_>, _>>()?;
                if !names.is_empty() {
                    *value = names.into();
                }
            }
            Value::String(text) if text.contains(['/', '.']) || CARRIED.contains(&key) => {
                let (place, is_relative_to_us) = (self.resolve(text), text.contains("${dir}"));
                let is_script = || {
                    self.carry_commands
                        && place.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SCRIPT)
                };
                let is_system = key == "command" && text.starts_with('/') && !place.starts_with(self.dir);
                let is_carried = if key == "command" { is_script() && !is_system } else { CARRIED.contains(&key) };
                if text.len() < 2 || !place.exists() || is_system {
                    return Ok(());
                } else if is_carried || place.is_file() && key != "command" && manifest(&place).is_some() {
                    let name = self.carry(&place, if key == "path" { "manifests" } else { "files" })?;
                    *text = if key == "path" { name } else { format!("${{dir}}/{name}") };
                } else if is_relative_to_us || matches!(key, "command" | "state") || text.starts_with('.') {
                    *text = place.display().to_string();
                    self.bundle.outside.push(text.clone());
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes a file or folder along, and gives its new path: the old one if that is inside the scenario's folder.
    fn carry(&mut self, source: &Path, otherwise: &str) -> anyhow::Result<String> {
        let own = self.dir.canonicalize().unwrap_or(self.dir.to_owned());
        let inside = [self.dir, &own].iter().find_map(|dir| source.strip_prefix(dir).ok());
        let name = match inside.filter(|path| path.components().all(|part| part != Component::ParentDir)) {
            Some(path) => path.components().collect(),
            None if source.is_dir() || otherwise.ends_with(".yaml") => PathBuf::from(otherwise),
            None => Path::new(otherwise).join(source.file_name().unwrap_or_default()),
        };
        let is_taken =
            |name: &PathBuf| self.bundle.copies.get(&*name.to_string_lossy()).is_some_and(|taken| taken != source);
        let numbered = (2..)
            .map(|number| Path::new(&format!("{otherwise}-{number}")).join(source.file_name().unwrap_or_default()));
        let name = [name].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default();
        self.add(source, &name).with_context(|| format!("cannot read {}", source.display()))?;
        if let Some(packages) = source
            .parent()
            .map(|parent| parent.join("node_modules"))
            .filter(|packages| source.is_file() && packages.is_dir())
        {
            self.add(&packages, &name.with_file_name("node_modules"))?;
        }
        Ok(Some(name.display().to_string()).filter(|name| !name.is_empty()).unwrap_or(".".into()))
    }

    fn add(&mut self, source: &Path, name: &Path) -> std::io::Result<()> {
        let is_wanted = |entry: &DirEntry| entry.depth() == 0 || is_part_of_a_program(entry.path());
        let mut entries = WalkDir::new(source).into_iter().filter_entry(is_wanted);
        while let Some(entry) = entries.next().transpose()? {
            let (path, inner) = (entry.path(), entry.path().strip_prefix(source).unwrap_or(Path::new("")));
            let text = PathBuf::from_iter(name.iter().chain(inner)).display().to_string();
            if is_installed(path) {
                if self.bundle.links.insert(text, path.to_owned()).is_none() {
                    self.bundle.outside.push(path.display().to_string());
                }
                if entry.depth() == 0 || entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if path.is_file() {
                self.bundle.manifests.extend(manifest(path).map(|documents| (text.clone(), documents.into())));
                self.bundle.copies.insert(text, path.to_owned());
            }
        }
        Ok(())
    }
}

fn is_installed(path: &Path) -> bool {
    path.ends_with("node_modules") || path.join("pyvenv.cfg").exists()
}

/// Not hidden files, which may hold credentials, nor results, other scenarios or links to folders.
fn is_part_of_a_program(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_scenario = || {
        name.ends_with(".yaml")
            && Scenario::load(path).is_ok_and(|scenario| scenario.document().get("program").is_some())
    };
    let is_results = path.join(RESULT_FILE).exists()
        || ["pulumi-stress-results", "__pycache__", RESULT_FILE, SCENARIO_FILE].contains(&&*name);
    is_installed(path) || !(name.starts_with('.') || is_results || path.is_symlink() && path.is_dir() || is_scenario())
}
