//! Types from the structs of a Go SDK, as Pulumi's generator lays them out.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use super::{Declared, Field, Name, Shape, Signature, Source, Token, entries, file_named, quoted_token};

pub struct Sdks {
    /// The folders of the program's packages that use Pulumi's SDK, by import path.
    packages: BTreeMap<String, PathBuf>,
    /// The text of the `pulumiTypes` files, by their folder.
    types: HashMap<PathBuf, Vec<String>>,
}

/// A source file in `folder`.
struct File<'a> {
    packages: &'a BTreeMap<String, PathBuf>,
    folder: &'a Path,
    text: &'a str,
}

impl Sdks {
    pub fn new(packages: BTreeMap<String, PathBuf>) -> Self {
        Self { packages, types: HashMap::new() }
    }

    /// Some SDKs are many modules, so the file is sought in every package.
    fn read(&self, token: &Token) -> Option<(&Path, String)> {
        let quoted = format!("(\"{}\",", token.text);
        self.packages.values().find_map(|folder| {
            let text = fs::read_to_string(file_named(folder, token.name, ".go")?).ok()?;
            text.contains(&quoted).then_some((&**folder, text))
        })
    }
}

impl Source for Sdks {
    fn resource(&mut self, token: &Token) -> Option<Signature> {
        let (folder, text) = self.read(token)?;
        let file = File { packages: &self.packages, folder, text: &text };
        Some(Signature::new(file.fields(&format!("{}Args", token.name), true), file.fields(token.name, false)?))
    }

    fn function(&mut self, token: &Token) -> Option<Signature> {
        let (folder, text) = self.read(token)?;
        let file = File { packages: &self.packages, folder, text: &text };
        let name = token.method.map_or(String::new(), |_| token.name.to_owned()) + &token.function_name();
        // `getVpc` is `LookupVpc` where the resource has a `GetVpc`.
        [name.clone(), name.replacen("Get", "Lookup", 1)].iter().find_map(|name| {
            let outputs = file.fields(&format!("{name}Result"), false)?;
            Some(Signature::new(file.fields(&format!("{name}Args"), false), outputs))
        })
    }

    fn declared(&mut self, Name { folder, path }: &Name) -> Option<Declared> {
        let texts = self.types.entry(folder.clone()).or_insert_with(|| {
            let files = entries(folder).filter(|(name, _)| name.starts_with("pulumiTypes"));
            files.filter_map(|(_, path)| fs::read_to_string(path).ok()).collect()
        });
        let object = texts.iter().find_map(|text| File { packages: &self.packages, folder, text }.fields(path, false));
        object.map(Declared::Object).or_else(|| {
            let source = fs::read_to_string(file_named(folder, path, ".go")?).ok()?;
            quoted_token(&source, "ctx.Register", path).map(Declared::Resource)
        })
    }
}

impl File<'_> {
    /// The tagged fields of a struct. Those of a resource's arguments are in an unexported one, such as
    /// `iambindingArgs`.
    fn fields(&self, name: &str, is_unexported: bool) -> Option<Vec<Field>> {
        let (first, rest) = name.split_at(name.find(|c: char| !c.is_uppercase()).unwrap_or(name.len()));
        let first = if is_unexported { first.to_lowercase() } else { first.to_owned() };
        let start = memchr::memmem::find(self.text.as_bytes(), format!("\ntype {first}{rest} struct {{").as_bytes())?;
        let lines = self.text[start + 1..].lines().skip(1).take_while(|line| *line != "}");
        Some(lines.filter_map(|line| self.field(line)).collect())
    }

    fn field(&self, line: &str) -> Option<Field> {
        let [_, declared, tag] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let name = tag.strip_prefix("`pulumi:\"")?.strip_suffix("\"`")?;
        let declared = declared.strip_suffix("Output").unwrap_or(declared);
        let shape = self.shape(declared);
        // Go does not say whether a list or a map is optional.
        let is_optional =
            declared.starts_with('*') || declared.ends_with("Ptr") || matches!(shape, Shape::List(_) | Shape::Map);
        Some(Field::new(name, shape, !is_optional))
    }

    fn shape(&self, declared: &str) -> Shape {
        let declared = declared.trim_start_matches('*').trim_end_matches("Ptr");
        if let Some(item) = declared.strip_prefix("[]").or(declared.strip_suffix("Array")) {
            return Shape::List(Box::new(self.shape(item)));
        }
        match declared {
            "string" | "pulumi.String" | "pulumi.ID" => Shape::Text,
            "int" | "float64" | "pulumi.Int" | "pulumi.Float64" => Shape::Number,
            "bool" | "pulumi.Bool" => Shape::Bool,
            _ if declared.starts_with("map[") || declared.ends_with("Map") => Shape::Map,
            _ if declared.starts_with("pulumi.") || declared == "interface{}" => Shape::Any,
            _ => self.name(declared).map_or(Shape::Any, Shape::Named),
        }
    }

    /// `Route` is of this package, and `metav1.Status` of the one imported under that name.
    fn name(&self, declared: &str) -> Option<Name> {
        let Some((alias, name)) = declared.split_once('.') else {
            return Some(Name { folder: self.folder.to_owned(), path: declared.to_owned() });
        };
        let mut imports = self.text.lines().skip_while(|line| *line != "import (").take_while(|line| *line != ")");
        let import = imports.find_map(|line| {
            let (given, import) = line.trim().trim_end_matches('"').split_once('"')?;
            (given.trim() == alias || given.is_empty() && import.rsplit('/').next() == Some(alias)).then_some(import)
        })?;
        Some(Name { folder: self.packages.get(import)?.clone(), path: name.to_owned() })
    }
}
