//! The outputs that a Pulumi YAML program refers to. It has no SDK to declare them, so `echo` is told of these.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use yaml::{Data, Node};

use crate::template::{self, Access, Piece};

/// How many variables may stand for one another.
const LONGEST_CHAIN: usize = 20;

struct Finder<'a> {
    root: &'a Node,
    /// By token. A path has keys and indices.
    paths: BTreeMap<String, Vec<Vec<Value>>>,
}

pub fn outputs(root: &Node) -> Value {
    let mut finder = Finder { root, paths: BTreeMap::new() };
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        finder.note(node, Vec::new(), 0);
        match &node.data {
            Data::List(items) => pending.extend(items.iter()),
            Data::Map(entries) => pending.extend(entries.values().map(|entry| &entry.value)),
            Data::Scalar(..) => {}
        }
        // The second argument of these is a list.
        if let Some([first, list]) = node.get("fn::select").or(node.get("fn::join")).and_then(Node::items) {
            let index = first.text().and_then(|text| text.parse::<usize>().ok()).unwrap_or_default();
            finder.note(list, vec![index.into()], 0);
        }
    }
    // The longest first, so that what has parts is not taken for text.
    finder.paths.values_mut().for_each(|paths| paths.sort_by_key(|path| std::cmp::Reverse(path.len())));
    json!(finder.paths)
}

impl Finder<'_> {
    /// Notes that the part of `node` at `path` is used.
    fn note(&mut self, node: &Node, path: Vec<Value>, chain: usize) {
        if let Some(call) = node.get("fn::invoke") {
            let returned = call.get("return").and_then(Node::text).map(Value::from);
            return self.add(call.get("function"), returned.into_iter().chain(path).collect());
        }
        let pieces = node.text().and_then(|text| template::parse(text).ok()).unwrap_or_default();
        let path = if pieces.len() == 1 { path } else { Vec::new() };
        for piece in pieces {
            let Piece::Reference { name, path: steps, .. } = piece else { continue };
            let step = |step| match step {
                Access::Item(index) => Value::from(index),
                Access::Key(key) | Access::Named(key) => key.into(),
            };
            let path: Vec<_> = steps.into_iter().map(step).chain(path.iter().cloned()).collect();
            let root = self.root;
            let named = |section| root.get(section).and_then(|all| all.get(&name));
            if let Some(variable) = named("variables").filter(|_| chain < LONGEST_CHAIN && !path.is_empty()) {
                self.note(variable, path, chain + 1);
            } else if let Some(resource) =
                named("resources").filter(|_| path.first().is_some_and(|key| key != "id" && key != "urn"))
            {
                self.add(resource.get("type"), path);
            }
        }
    }

    fn add(&mut self, token: Option<&Node>, path: Vec<Value>) {
        if let Some(token) = token.and_then(Node::text).filter(|_| !path.is_empty()) {
            let paths = self.paths.entry(token.to_owned()).or_default();
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
}
