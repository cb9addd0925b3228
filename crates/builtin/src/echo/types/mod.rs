//! The types of a package's outputs, from its schema or from the declarations in its installed SDK.

mod go;
mod python;
mod schema;
mod typescript;

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use model::spec::SdkFolders;
pub use schema::Schema;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Text,
    Number,
    Bool,
    Constant(Value),
    List(Box<Shape>),
    Map,
    Named(Name),
    Any,
}

/// A declaration, as the source that gave this name finds it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    folder: PathBuf,
    path: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub is_required: bool,
    pub is_secret: bool,
}

#[derive(Debug, PartialEq)]
pub enum Declared {
    Object(Vec<Field>),
    /// With its type token.
    Resource(String),
    /// With its first value.
    Enum(Value),
}

/// What a resource or function takes and gives.
#[derive(Debug, Default, PartialEq)]
pub struct Signature {
    pub inputs: Vec<String>,
    pub outputs: Vec<Field>,
}

/// `aws:ec2/vpc:Vpc`, or a method's `eks:index:Cluster/getKubeconfig`.
pub struct Token<'a> {
    pub text: &'a str,
    pub package: &'a str,
    pub module: &'a str,
    pub name: &'a str,
    pub method: Option<&'a str>,
}

impl<'a> Token<'a> {
    pub fn new(text: &'a str) -> Self {
        let (package, rest) = text.split_once(':').unwrap_or((text, ""));
        let (module, name) = rest.rsplit_once(':').unwrap_or(("index", rest));
        let (name, method) = name.split_once('/').map_or((name, None), |(name, method)| (name, Some(method)));
        Self { text, package, module, name, method }
    }

    /// The file in which the SDK under `root` declares it.
    fn file(&self, root: &Path, extension: &str) -> Option<PathBuf> {
        let mut parts: Vec<_> = self.module.split('/').filter(|part| *part != "index").collect();
        // Bridged providers end the module with the name.
        if self.module.contains('/') && parts.last().is_some_and(|last| folded(last) == folded(self.name)) {
            parts.pop();
        }
        file_named(&module_folder(root, &parts)?, self.name, extension)
    }

    /// What the SDKs' names for a function's types start with, before `Args` and `Result`.
    fn function_name(&self) -> String {
        let mut letters = self.method.unwrap_or(self.name).chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
    }
}

trait Source: Send {
    fn resource(&mut self, token: &Token) -> Option<Signature>;
    fn function(&mut self, token: &Token) -> Option<Signature>;
    fn declared(&mut self, name: &Name) -> Option<Declared>;
}

/// Reads each declaration once, when it is first needed.
#[derive(Default)]
pub struct Types {
    sources: Vec<Box<dyn Source>>,
    signatures: HashMap<String, Option<Arc<Signature>>>,
    declared: HashMap<Name, Option<Arc<Declared>>>,
}

impl Types {
    /// The schema comes before the SDK.
    pub fn new(schema: Option<Schema>, sdks: Option<SdkFolders>) -> Self {
        let mut sources: Vec<_> = schema.into_iter().map(|schema| Box::new(schema) as Box<dyn Source>).collect();
        sources.extend(sdks.map(|sdks| match sdks {
            SdkFolders::Node(folders) => Box::new(typescript::Sdks::new(folders)) as Box<dyn Source>,
            SdkFolders::Python(folders) => Box::new(python::Sdks::new(folders)),
            SdkFolders::Go(packages) => Box::new(go::Sdks::new(packages)),
        }));
        Self { sources, ..Self::default() }
    }

    pub fn signature(&mut self, token: &str, is_function: bool) -> Option<Arc<Signature>> {
        if let Some(known) = self.signatures.get(token) {
            return known.clone();
        }
        let parsed = Token::new(token);
        let mut sources = self.sources.iter_mut();
        let found = sources.find_map(|one| if is_function { one.function(&parsed) } else { one.resource(&parsed) });
        self.signatures.entry(token.to_owned()).or_insert(found.map(Arc::new)).clone()
    }

    pub fn declared(&mut self, name: &Name) -> Option<Arc<Declared>> {
        let find = || self.sources.iter_mut().find_map(|source| source.declared(name)).map(Arc::new);
        self.declared.entry(name.clone()).or_insert_with(find).clone()
    }
}

impl Field {
    fn new(name: &str, shape: Shape, is_required: bool) -> Self {
        Self { name: name.to_owned(), shape, is_required, is_secret: false }
    }
}

impl Signature {
    fn new(inputs: Option<Vec<Field>>, outputs: Vec<Field>) -> Self {
        Self { inputs: inputs.into_iter().flatten().map(|field| field.name).collect(), outputs }
    }
}

/// Without what differs between the languages' spellings of a name.
pub fn folded(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

/// The SDKs shorten a Kubernetes group such as `networking.k8s.io` to its first word.
fn module_folder(root: &Path, parts: &[&str]) -> Option<PathBuf> {
    parts.iter().try_fold(root.to_owned(), |folder, part| {
        let child = |wanted: String| entries(&folder).find(|(name, path)| folded(name) == wanted && path.is_dir());
        child(folded(part)).or_else(|| child(folded(part.split('.').next()?))).map(|(_, path)| path)
    })
}

fn file_named(folder: &Path, name: &str, extension: &str) -> Option<PathBuf> {
    let wanted = folded(name);
    let is_wanted = |file: &str| file.strip_suffix(extension).is_some_and(|stem| folded(stem) == wanted);
    entries(folder).find(|(file, _)| is_wanted(file)).map(|(_, path)| path)
}

/// The first type token of a resource `name` that some source code quotes. Its aliases may come before it.
fn quoted_token(source: &str, marker: &str, name: &str) -> Option<String> {
    let suffix = format!(":{name}");
    let is_token = |text: &&str| text.ends_with(&suffix) && text.split(':').count() == 3 && !text.contains(' ');
    let mut lines = source.lines().filter(|line| line.contains(marker));
    lines.find_map(|line| line.split(['"', '\'']).find(is_token)).map(str::to_owned)
}

/// What lies between `open` and `close`, if `text` is nothing else.
fn inside<'a>(text: &'a str, open: &str, close: char) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close).map(str::trim)
}

/// Splits `text` at each `separator` that is outside all brackets.
fn split_outside(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from("<[{(".contains(c)) - i32::from(">]})".contains(c));
        c == separator && depth == 0
    };
    text.split(is_separator).map(str::trim).collect()
}

#[cfg(test)]
mod tests;
