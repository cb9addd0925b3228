//! Types from the annotations of a Python SDK, as Pulumi's generator lays them out.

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

pub struct Sdks {
    /// `sys.path`.
    folders: Vec<PathBuf>,
    /// By Pulumi package.
    roots: HashMap<String, Option<PathBuf>>,
    /// The text of `outputs.py`, by its folder.
    outputs: HashMap<PathBuf, String>,
}

/// A source file in the folder `module`.
struct File<'a> {
    folders: &'a [PathBuf],
    module: &'a Path,
    text: &'a str,
}

impl Sdks {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, roots: HashMap::new(), outputs: HashMap::new() }
    }

    fn signature(&mut self, token: &Token, inputs: &str, outputs: &str) -> Option<Signature> {
        let root = self.roots.entry(token.package.into()).or_insert_with(|| root(&self.folders, token.package));
        let path = token.file(root.as_ref()?, ".py")?;
        let text = fs::read_to_string(&path).ok()?;
        let file = File { folders: &self.folders, module: path.parent()?, text: &text };
        Some(Signature::new(file.fields(inputs), file.fields(outputs)?))
    }
}

/// Pulumi's own SDKs have the package's name. Others say it in `pulumi-plugin.json`.
fn root(folders: &[PathBuf], package: &str) -> Option<PathBuf> {
    let is_for_package = |folder: &PathBuf| {
        let manifest = fs::read(folder.join("pulumi-plugin.json")).unwrap_or_default();
        let plugin = serde_json::from_slice::<Value>(&manifest).unwrap_or_default();
        plugin.get("parameterization").unwrap_or(&plugin)["name"] == package
    };
    let others = || folders.iter().flat_map(|folder| entries(folder)).map(|(_, path)| path).find(is_for_package);
    imported(folders, &format!("pulumi_{}", package.replace('-', "_"))).or_else(others)
}

fn imported(folders: &[PathBuf], name: &str) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|folder| folder.is_dir())
}

impl Source for Sdks {
    fn resource(&mut self, token: &Token) -> Option<Signature> {
        // The name `FooArgs` may be taken by a nested type.
        let plain = self.signature(token, &format!("{}Args", token.name), token.name)?;
        if plain.inputs.is_empty() {
            return self.signature(token, &format!("{}InitArgs", token.name), token.name);
        }
        Some(plain)
    }

    /// A function's arguments have no class, and those that it returns are optional in its result.
    fn function(&mut self, token: &Token) -> Option<Signature> {
        let name = token.function_name();
        self.signature(token, &format!("{name}Args"), &format!("{name}Result"))
    }

    fn declared(&mut self, Name { folder, path }: &Name) -> Option<Declared> {
        let Some(class) = path.strip_prefix("outputs.") else {
            let source = fs::read_to_string(file_named(folder, path, ".py")?).ok()?;
            let created = &source[source.find(&format!("super({path}, __self__).__init__("))?..];
            return quoted_token(created, "", path).map(Declared::Resource);
        };
        let read = || fs::read_to_string(folder.join("outputs.py")).unwrap_or_default();
        let text = self.outputs.entry(folder.clone()).or_insert_with(read);
        File { folders: &self.folders, module: folder, text }.fields(class).map(Declared::Object)
    }
}

impl File<'_> {
    /// The properties of a class that have a `pulumi.getter`.
    fn fields(&self, class: &str) -> Option<Vec<Field>> {
        let heading = format!("class {class}");
        let (start, indent) = memchr::memmem::find_iter(self.text.as_bytes(), &heading).find_map(|at| {
            let before = self.text[..at].rsplit('\n').next()?;
            (before.trim().is_empty() && self.text[at + heading.len()..].starts_with(['(', ':']))
                .then_some((at, before.len()))
        })?;
        let (mut fields, mut getter) = (Vec::new(), None);
        for line in self.text[start..].lines().skip(1) {
            let code = line.trim_start();
            match line.len() - code.len() {
                _ if code.is_empty() => {}
                own if own <= indent && ["class ", "def ", "@"].iter().any(|word| code.starts_with(word)) => break,
                own if own != indent + 4 => {}
                _ if code.starts_with("@pulumi.getter") => getter = Some(code.split('"').nth(1)),
                _ => {
                    let Some((name, returned)) = code.strip_prefix("def ").and_then(|def| def.split_once("(self) -> "))
                    else {
                        continue;
                    };
                    fields.extend(getter.take().map(|spelt| self.field(spelt.unwrap_or(name), returned)));
                }
            }
        }
        Some(fields)
    }

    fn field(&self, name: &str, returned: &str) -> Field {
        let returned = returned.trim_end_matches(':');
        let returned = inside(returned, "pulumi.Output[", ']').unwrap_or(returned);
        let optional = inside(returned, "Optional[", ']');
        Field::new(name, self.shape(optional.unwrap_or(returned)), optional.is_none())
    }

    fn shape(&self, declared: &str) -> Shape {
        if let Some(item) = inside(declared, "Sequence[", ']') {
            return Shape::List(Box::new(self.shape(item)));
        }
        if let Some(choices) = inside(declared, "Union[", ']').or(inside(declared, "Optional[", ']')) {
            return self.shape(split_outside(choices, ',')[0]);
        }
        match declared.rsplit("builtins.").next().filter(|_| !declared.contains('[')).unwrap_or(declared) {
            "str" => Shape::Text,
            "int" | "float" => Shape::Number,
            "bool" => Shape::Bool,
            other if other.starts_with("Mapping[") => Shape::Map,
            other => inside(other, "'", '\'').and_then(|path| self.name(path)).map_or(Shape::Any, Shape::Named),
        }
    }

    /// `outputs.Route` is of this module, `_meta.v1.outputs.Status` and `_root_outputs.Tag` of this SDK, and
    /// `pulumi_aws.ec2.Vpc` of another.
    fn name(&self, path: &str) -> Option<Name> {
        let path = path.replacen("_root_outputs.", "_.outputs.", 1);
        let mut modules: Vec<_> = path.split('.').collect();
        let class = modules.pop()?;
        let path = modules.pop_if(|last| *last == "outputs").map_or(class.to_owned(), |_| format!("outputs.{class}"));
        let own_root = || self.module.ancestors().find(|folder| folder.join("_utilities.py").exists());
        let folder = match modules[..] {
            [] => self.module.to_owned(),
            ["_"] => own_root()?.to_owned(),
            [first, ..] if first.starts_with('_') => module_folder(own_root()?, &modules)?,
            [first, ..] => module_folder(&imported(self.folders, first)?, &modules[1..])?,
        };
        Some(Name { folder, path })
    }
}
