//! What a program looks up by name, where no type says which names exist: a map's keys, another stack's outputs, and
//! the objects of a Helm chart. The names are read from the program's source, as far as they are written out there.

use std::{collections::HashMap, fs, path::Path};

use model::Seed;
use regex_lite::Regex;
use serde_json::{Map, Value, json};
use walkdir::{DirEntry, WalkDir};

use super::{
    invent::Inventor,
    names::{self, Owner},
    types::{Token, Types, folded},
};

const EXTENSIONS: [&str; 9] = ["ts", "mts", "js", "mjs", "cjs", "py", "go", "java", "cs"];
/// A program may lie at the root of a large repository.
const MOST_ENTRIES: usize = 20_000;
const LARGEST_FILE: u64 = 1 << 20;
/// A longer line is not written by hand.
const LONGEST_LINE: usize = 1_000;
/// A string literal, in any of those languages.
const LITERAL: &str = r#"["'`][\w./-]*["'`]"#;

/// The text of each of the program's own source files that has `word`, in either case.
fn sources(program: &Path, word: &'static str) -> impl Iterator<Item = String> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_installed = || ["node_modules", "vendor"].contains(&&*name) || entry.path().join("pyvenv.cfg").exists();
        entry.depth() == 0 || !name.starts_with('.') && !is_installed()
    };
    let is_source = |entry: &DirEntry| {
        EXTENSIONS.iter().any(|known| entry.path().extension() == Some(known.as_ref()))
            && entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE)
    };
    let entries = WalkDir::new(program).sort_by_file_name().into_iter().filter_entry(is_own).take(MOST_ENTRIES);
    let texts = entries.flatten().filter(is_source).filter_map(|entry| fs::read_to_string(entry.path()).ok());
    texts.filter(move |text| text.to_ascii_lowercase().contains(word))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn unquoted(literal: &str) -> &str {
    &literal[1..literal.len() - 1]
}

/// The keys and indices that a program puts after a property's name, as in `uris["GRAPHQL"]` and `subnets[3]`.
#[derive(Default)]
pub struct Subscripts(HashMap<String, Vec<Value>>);

impl Subscripts {
    pub fn of(program: &Path) -> Self {
        let apply = r"\.apply\(\s*(?:lambda )?\(?\w+\)?\s*(?::|=>)\s*\w+";
        let opening = r"!?(?:\?\.)?\[|\.MapIndex\(pulumi\.String\(";
        let subscript = pattern(&format!(r"\.(\w+)(?:\(\)|{apply})?(?:{opening})({LITERAL}|\d\d?\])"));
        let mut found = HashMap::<_, Vec<_>>::new();
        for text in sources(program, "pulumi") {
            let lines = text.lines().filter(|line| line.len() <= LONGEST_LINE);
            let lines = lines.filter(|line| line.contains('[') || line.contains("MapIndex"));
            for one in lines.flat_map(|line| subscript.captures_iter(line)) {
                let index = one[2].trim_end_matches(']').parse::<u8>();
                found
                    .entry(folded(&one[1]))
                    .or_default()
                    .push(index.map_or_else(|_| unquoted(&one[2]).into(), Value::from));
            }
        }
        Self(found)
    }

    pub fn keys(&self, property: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(&folded(property)).into_iter().flatten().filter_map(Value::as_str)
    }

    /// How many items a list must have.
    pub fn length(&self, property: &str) -> usize {
        let indices = self.0.get(&folded(property)).into_iter().flatten().filter_map(Value::as_u64);
        indices.max().map_or(0, |last| last as usize + 1)
    }
}

/// Made-up outputs of the stack `name`: those that the program in `program` asks any stack for, and those among the
/// paths that a Pulumi YAML program has `referred` to. An output whose name is a plural is a list.
pub fn stack_outputs(name: &str, program: Option<&Path>, referred: &Value, seed: u64) -> Map<String, Value> {
    let method =
        r"(?:get|require)_?(?:string|id)?_?output_?(?:value|details|sync)?(?:async)?\(\s*(?:pulumi\.String\()?";
    let lookup = pattern(&format!(r"(?i)\.(?:{method}|outputs\[)({LITERAL})"));
    let in_yaml = referred.as_array().into_iter().flatten().filter_map(|path| path.as_array()?.split_first());
    let mut paths: Vec<_> = in_yaml.filter(|(first, _)| *first == "outputs").map(|(_, rest)| rest.to_vec()).collect();
    for text in program.into_iter().flat_map(|program| sources(program, "output")) {
        paths.extend(lookup.captures_iter(&text).map(|found| vec![unquoted(&found[1]).into()]));
    }

    let (token, seed) = (Token::new("pulumi:pulumi:Stack"), Seed::new(seed));
    let owner = Owner { token, name: name.rsplit('/').next(), account: seed.with("account"), region: None };
    let inventor = Inventor { types: &mut Types::default(), subscripts: &Subscripts::default(), owner, hides: false };
    let mut outputs = Map::new();
    for mut path in paths {
        if matches!(&path[..], [Value::String(key)] if names::is_plural(key)) {
            path.push((super::invent::TEXTS_IN_A_LIST - 1).into());
        }
        inventor.reach(&path, &mut outputs, seed.with(name));
    }
    outputs
}

/// The objects that the program gets from a chart with `getResource` or `getResourceProperty`. They are taken to be of
/// this `release` if their name has the release's in it, as Helm's convention is.
pub fn chart_objects(program: &Path, release: &str) -> Vec<Value> {
    let lookup = pattern(&format!(r"(?i)\.get_?resource(property)?\(((?:\s*(?:\w+=)?{LITERAL}\s*,?)+)"));
    let literal = pattern(LITERAL);
    let object = |found: regex_lite::Captures| {
        let mut arguments: Vec<_> = literal.find_iter(&found[2]).map(|one| unquoted(one.as_str())).collect();
        arguments.pop_if(|_| found.get(1).is_some());
        let (api_version, kind) = arguments.first()?.rsplit_once('/')?;
        // The languages differ in whether the name or the namespace comes first.
        let mut rest = arguments.split_off(1);
        let at = (0..rest.len()).filter(|at| rest[*at].contains(release)).max_by_key(|at| rest[*at].len())?;
        let mut metadata = json!({"name": rest.remove(at)});
        if let Some(namespace) = rest.first().filter(|namespace| !namespace.is_empty()) {
            metadata["namespace"] = (*namespace).into();
        }
        Some(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
    };
    let mut objects = Vec::new();
    for text in sources(program, "chart") {
        for object in lookup.captures_iter(&text).filter_map(object) {
            if !objects.contains(&object) {
                objects.push(object);
            }
        }
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn program(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        folder
    }

    #[test]
    fn a_stack_has_the_outputs_that_the_programs_own_files_ask_for() {
        let program = program(&[
            ("index.ts", "net.requireOutput('vpcId'); net.getOutput(\n\"subnetIds\"); net.getOutput(`${a}Id`)"),
            ("lib/db.py", "net.get_output(\"db_address\"); net.outputs['status']"),
            ("main.go", "net.GetStringOutput(pulumi.String(\"roleArn\"))"),
            ("node_modules/x/index.js", "net.getOutput('other')"),
            ("env/pyvenv.cfg", ""),
            ("env/x.py", "net.get_output('other')"),
        ]);
        let referred = json!([["outputs", "zone", "id"], ["name"]]);
        let outputs = stack_outputs("acme/net/prod", Some(program.path()), &referred, 1);
        assert_eq!(Vec::from_iter(outputs.keys()), ["zone", "vpcId", "subnetIds", "db_address", "status", "roleArn"]);
        assert!(outputs["vpcId"].as_str().unwrap().starts_with("vpc-"));
        assert!(outputs["subnetIds"][2].as_str().unwrap().starts_with("subnet-"));
        assert!(outputs["db_address"].is_string() && outputs["status"].is_string());
    }

    #[test]
    fn subscripts_are_found_in_each_languages_spelling() {
        let program = program(&[
            ("a.go", r#"api.AllUris.MapIndex(pulumi.String("GO"))"#),
            (
                "b.py",
                "pulumi.export(api.all_uris['PY'], api.all_uris.apply(lambda uris: uris['LAMBDA']), vpc.subnets[3])",
            ),
            ("c.ts", r#"pulumi; api.allUris.apply(all => all!["TS"]); vpc.subnets[1]; vpc.subnets[i]"#),
        ]);
        let subscripts = Subscripts::of(program.path());
        assert_eq!(Vec::from_iter(subscripts.keys("allUris")), ["GO", "PY", "LAMBDA", "TS"]);
        assert_eq!((subscripts.length("subnets"), subscripts.length("allUris")), (4, 0));
    }

    #[test]
    fn a_chart_has_the_objects_that_are_looked_up_under_its_name_in_each_language() {
        let program = program(&[
            ("a.go", r#"chart.GetResource("v1/Service", "blog-web", ""); chart.GetResource("v1/Secret", "shop", "")"#),
            ("b.py", "chart.get_resource('apps/v1/Deployment', 'blog-web', namespace='blog')"),
            ("c.ts", r#"chart.getResourceProperty("apps/v1/Deployment", "blog", "blog-web", "status")"#),
        ]);
        let expected = [
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "blog-web"}}),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "blog-web", "namespace": "blog"}}),
        ];
        assert_eq!(chart_objects(program.path(), "blog"), expected);
    }
}
