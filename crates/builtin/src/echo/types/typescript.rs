//! Types from the `.d.ts` files of a Node SDK, as Pulumi's generator lays them out.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Declared, Field, Name, Shape, Signature, Source, Token, entries, file_named, inside, module_folder, quoted_token,
    split_outside,
};

const OUTPUTS: &str = "outputs.";

pub struct Sdks {
    /// The `node_modules` folders, nearest first.
    folders: Vec<PathBuf>,
    /// By Pulumi package.
    roots: HashMap<String, Option<PathBuf>>,
    /// By the root of the SDK.
    outputs: HashMap<PathBuf, Outputs>,
}

/// `types/output.d.ts`, and where each interface starts in it, by its path through the namespaces.
struct Outputs {
    text: String,
    starts: HashMap<String, usize>,
}

/// A file of declarations.
struct File<'a> {
    folders: &'a [PathBuf],
    root: &'a Path,
    text: &'a str,
}

impl Sdks {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, roots: HashMap::new(), outputs: HashMap::new() }
    }

    fn read(&mut self, token: &Token) -> Option<(PathBuf, String)> {
        let root = self.roots.entry(token.package.into()).or_insert_with(|| root(&self.folders, token.package));
        let root = root.clone()?;
        let text = fs::read_to_string(token.file(&root, ".d.ts")?).ok()?;
        Some((root, text))
    }
}

/// Pulumi's own SDKs have the package's name. Others say it in `package.json`.
fn root(folders: &[PathBuf], package: &str) -> Option<PathBuf> {
    let is_for_package = |folder: &PathBuf| {
        let manifest = fs::read(folder.join("package.json")).unwrap_or_default();
        let plugin = &serde_json::from_slice::<Value>(&manifest).unwrap_or_default()["pulumi"];
        plugin.get("parameterization").unwrap_or(plugin)["name"] == package
    };
    let in_scope = |(name, path): (String, PathBuf)| match name.starts_with('@') {
        true => entries(&path).map(|(_, path)| path).collect(),
        false => vec![path],
    };
    let own = folders.iter().map(|folder| folder.join("@pulumi").join(package)).find(|folder| folder.is_dir());
    let others = || folders.iter().flat_map(|folder| entries(folder)).flat_map(in_scope).find(is_for_package);
    own.or_else(others).map(compiled)
}

/// An SDK that `pulumi package add` has generated is compiled into `bin`.
fn compiled(root: PathBuf) -> PathBuf {
    if root.join("bin/index.d.ts").exists() { root.join("bin") } else { root }
}

impl Source for Sdks {
    fn resource(&mut self, token: &Token) -> Option<Signature> {
        let (root, text) = self.read(token)?;
        let file = File { folders: &self.folders, root: &root, text: &text };
        let inputs = file.fields_after(&format!("interface {}Args ", token.name));
        Some(Signature::new(inputs, file.fields_after(&format!("declare class {} ", token.name))?))
    }

    fn function(&mut self, token: &Token) -> Option<Signature> {
        let (root, text) = self.read(token)?;
        let (file, name) = (File { folders: &self.folders, root: &root, text: &text }, token.function_name());
        let inputs = file.fields_after(&format!("interface {name}Args "));
        Some(Signature::new(inputs, file.fields_after(&format!("interface {name}Result "))?))
    }

    fn declared(&mut self, Name { folder, path }: &Name) -> Option<Declared> {
        let Some(path) = path.strip_prefix(OUTPUTS) else {
            let mut parts: Vec<_> = path.split('.').collect();
            let name = parts.pop()?;
            let source = fs::read_to_string(file_named(&module_folder(folder, &parts)?, name, ".js")?).ok()?;
            return quoted_token(&source, "__pulumiType", name).map(Declared::Resource);
        };
        let outputs = self.outputs.entry(folder.clone()).or_insert_with(|| Outputs::read(folder));
        let file = File { folders: &self.folders, root: folder, text: &outputs.text };
        Some(Declared::Object(file.fields_at(*outputs.starts.get(path)?)))
    }
}

impl Outputs {
    fn read(root: &Path) -> Self {
        let text = fs::read_to_string(root.join("types/output.d.ts")).unwrap_or_default();
        let (mut starts, mut namespaces) = (HashMap::new(), Vec::<(usize, &str)>::new());
        for end in memchr::memmem::find_iter(text.as_bytes(), " {\n") {
            let start = text[..end].rfind('\n').map_or(0, |newline| newline + 1);
            let line = text[start..end].trim_start();
            let indent = end - start - line.len();
            let line = line.trim_start_matches("export ").trim_start_matches("declare ");
            let Some((keyword @ ("namespace" | "interface"), name)) = line.split_once(' ') else { continue };
            namespaces.retain(|(outer, _)| *outer < indent);
            if keyword == "namespace" {
                namespaces.push((indent, name));
            } else {
                let path: Vec<_> = namespaces.iter().map(|(_, name)| *name).chain([name]).collect();
                starts.insert(path.join("."), start);
            }
        }
        Self { text, starts }
    }
}

impl File<'_> {
    fn fields_after(&self, heading: &str) -> Option<Vec<Field>> {
        let is_declaration = |at: &usize| {
            let before = self.text[..*at].rsplit('\n').next().unwrap_or_default();
            ["", "export"].contains(&before.trim())
        };
        self.text.match_indices(heading).map(|(at, _)| at).find(is_declaration).map(|at| self.fields_at(at))
    }

    /// The fields of the class or interface whose first line is at `start`.
    fn fields_at(&self, start: usize) -> Vec<Field> {
        let mut depth = 1;
        let is_within = |line: &&str| {
            depth += line.matches('{').count() as i32 - line.matches('}').count() as i32;
            depth > 0
        };
        let lines = self.text[start..].lines().skip(1).map(str::trim).filter(|line| !line.starts_with(['/', '*']));
        let body: String = lines.take_while(is_within).collect();
        split_outside(&body, ';').into_iter().filter_map(|member| self.field(member)).collect()
    }

    fn field(&self, member: &str) -> Option<Field> {
        let (name, declared) = member.trim_start_matches("readonly ").split_once(": ")?;
        let bare = name.trim_end_matches('?').trim_matches('"');
        let declared = inside(declared, "pulumi.Output<", '>').unwrap_or(declared);
        let is_required = !name.ends_with('?') && !declared.ends_with("| undefined");
        (!name.contains(['(', ' '])).then(|| Field::new(bare, self.shape(declared), is_required))
    }

    fn shape(&self, declared: &str) -> Shape {
        let first = split_outside(declared, '|')[0];
        if let Some(item) = first.strip_suffix("[]") {
            return Shape::List(Box::new(self.shape(inside(item, "(", ')').unwrap_or(item))));
        }
        match first {
            "string" => Shape::Text,
            "number" => Shape::Number,
            "boolean" => Shape::Bool,
            _ if first.starts_with('{') => Shape::Map,
            _ if first.starts_with('"') => Shape::Constant(first.trim_matches('"').into()),
            _ if first.starts_with("enums.") => Shape::Text,
            _ if first == "any" || first.starts_with("pulumi.") => Shape::Any,
            _ => Shape::Named(self.name(first)),
        }
    }

    /// `outputs.ec2.Route` and `Vpc` are of this SDK. `pulumiAws.ec2.Vpc` is of the one imported under that name.
    fn name(&self, path: &str) -> Name {
        let imported = path.split_once('.').and_then(|(alias, rest)| {
            let mut imports = self.text.lines().take_while(|line| line.starts_with("import "));
            let from =
                imports.find_map(|line| line.strip_prefix("import * as ")?.strip_prefix(alias)?.strip_prefix(" from "));
            let package = from?.trim_matches(['"', ';']);
            let mut folders = self.folders.iter().map(|folder| folder.join(package));
            let folder = folders.find(|folder| !package.starts_with('.') && folder.is_dir())?;
            Some(Name { folder: compiled(folder), path: rest.replacen("types.output.", OUTPUTS, 1) })
        });
        imported.unwrap_or_else(|| Name { folder: self.root.to_owned(), path: path.to_owned() })
    }
}
