//! Builds trees from the parser's events, without recursion and within limits.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;
use model::units;

use super::{Data, Dialect, Entry, Mistake, Node, Scalar, Span, event::Event, json, libyaml};

/// Half of what a property bag may have, which leaves room for the wrappers of secrets.
const MAX_NESTING: usize = pulumi_stress_proto::MAX_TREE_DEPTH / 2;
/// What the aliases of one file may stand for, in all.
const MAX_ALIASED: Size = Size { values: 1_000_000, bytes: 64 << 20, depth: MAX_NESTING };

/// Of a node with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, child: Size) {
        self.values += child.values;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// A list or map whose end has not come yet.
struct Open {
    at: Span,
    anchor: Option<String>,
    size: Size,
    is_map: bool,
    /// Of a map, keys and values in turn.
    children: Vec<Node>,
}

struct Builder<'a> {
    dialect: Dialect,
    open: Vec<Open>,
    anchors: HashMap<String, (Node, Size)>,
    aliased: Size,
    documents: Vec<Node>,
    mistakes: &'a mut Vec<Mistake>,
}

/// The documents of `text` that are not empty. What cannot be read past is the error, and the rest goes to `mistakes`.
pub fn documents(text: &str, dialect: Dialect, mistakes: &mut Vec<Mistake>) -> Result<Vec<Node>, Mistake> {
    let (open, anchors, aliased, documents) = Default::default();
    let mut builder = Builder { dialect, open, anchors, aliased, documents, mistakes };
    let sink = &mut |event, at| builder.take(event, at);
    if json::is_json(text) {
        json::parse(text, sink)?;
    } else if dialect == Dialect::Kubernetes && !text.ends_with('\n') {
        // Kubernetes ends every line, which shows in a block of text that comes last.
        libyaml::parse(&format!("{text}\n"), sink)?;
    } else {
        libyaml::parse(text, sink)?;
    }
    Ok(builder.documents)
}

impl Builder<'_> {
    fn take(&mut self, event: Event, at: Span) -> Result<(), Mistake> {
        match event {
            Event::Scalar { text, is_plain, tag, anchor } => {
                let size = Size { values: 1, bytes: text.len(), depth: 0 };
                let data = self.scalar(&text, is_plain, tag.as_deref(), at);
                self.add(Node { at, data }, size, anchor);
            }
            Event::Start { is_map, anchor } => {
                self.check_depth(1, at)?;
                let size = Size { values: 1, bytes: 0, depth: 1 };
                self.open.push(Open { at, anchor, size, is_map, children: Vec::new() });
            }
            Event::End => {
                let Some(Open { at, anchor, size, is_map, children }) = self.open.pop() else { return Ok(()) };
                // A block map starts where its first key does.
                let at = children.first().map(|first| first.at).filter(|_| at.length == 0).unwrap_or(at);
                let data =
                    if is_map { Data::Map(Arc::new(self.entries(children))) } else { Data::List(children.into()) };
                self.add(Node { at, data }, size, anchor);
            }
            Event::Alias(anchor) => {
                let unknown = || {
                    let mistake =
                        Mistake::new(at, format!("no anchor `&{anchor}` ends before this alias in its document"));
                    mistake.help("if this is text, put it in quotes")
                };
                let (node, size) = self.anchors.get(&anchor).cloned().ok_or_else(unknown)?;
                self.check_depth(size.depth, at)?;
                self.aliased.add(size);
                if self.aliased.values > MAX_ALIASED.values || self.aliased.bytes > MAX_ALIASED.bytes {
                    let values = units::counted(MAX_ALIASED.values as u64, "value");
                    let bytes = units::bytes(MAX_ALIASED.bytes as u64);
                    return Err(Mistake::new(at, format!("aliases expand past the limit of {values} or {bytes}")));
                }
                self.add(node, size, None);
            }
        }
        Ok(())
    }

    fn check_depth(&self, more: usize, at: Span) -> Result<(), Mistake> {
        if self.open.len() + more <= MAX_NESTING {
            return Ok(());
        }
        Err(Mistake::new(
            at,
            format!("this nests deeper than the limit of {} levels", units::grouped(MAX_NESTING as u64)),
        ))
    }

    fn add(&mut self, node: Node, size: Size, anchor: Option<String>) {
        self.anchors.extend(anchor.map(|anchor| (anchor, (node.clone(), size))));
        if let Some(parent) = self.open.last_mut() {
            parent.size.add(size);
            parent.children.push(node);
        } else {
            self.anchors = HashMap::new();
            self.documents.extend(Some(node).filter(|node| !node.is_null()));
        }
    }

    fn scalar(&mut self, text: &str, is_plain: bool, tag: Option<&str>, at: Span) -> Data {
        let meaning = match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:").unwrap_or("str")) {
            Some("binary") => match BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()) {
                Ok(bytes) => return Data::Scalar(String::from_utf8_lossy(&bytes).into(), Scalar::Computed),
                Err(_) => Err("this is not base64".to_owned()),
            },
            Some(kind @ ("null" | "bool" | "int" | "float")) => match (kind, self.dialect.resolve(text)) {
                ("null", Some(meaning @ Scalar::Null))
                | ("bool", Some(meaning @ Scalar::Bool(_)))
                | ("int" | "float", Some(meaning @ Scalar::Number(_))) => Ok(meaning),
                _ => Err(format!("this is not a valid !!{kind}")),
            },
            None if is_plain => self
                .dialect
                .resolve(text)
                .ok_or_else(|| format!("`{text}` is not a number that JSON can hold; put it in quotes")),
            // Only an unquoted `<<` merges.
            _ if text == "<<" => Ok(Scalar::Computed),
            _ => Ok(Scalar::Text),
        };
        let meaning = meaning.unwrap_or_else(|message| {
            self.mistakes.push(Mistake::new(at, message));
            Scalar::Text
        });
        Data::Scalar(text.into(), meaning)
    }

    fn entries(&mut self, children: Vec<Node>) -> IndexMap<String, Entry> {
        let mut entries: IndexMap<String, Entry> = IndexMap::with_capacity(children.len() / 2);
        let mut merged = Vec::new();
        let mut children = children.into_iter();
        while let Some((key, value)) = children.next().zip(children.next()) {
            if matches!(&key.data, Data::Scalar(text, Scalar::Text) if &**text == "<<") {
                let maps = self.maps_to_merge(&value);
                // Kubernetes applies a merge where it stands, so it overrides the keys before it.
                match self.dialect {
                    Dialect::Kubernetes => entries.extend(maps.into_iter().rev().flatten()),
                    Dialect::Scenario => merged.extend(maps.into_iter().flatten()),
                }
            } else if let Some(name) = self.key_text(&key) {
                let (index, earlier) = entries.insert_full(name, Entry { key_at: key.at, value });
                if let Some(earlier) = earlier.filter(|_| self.dialect == Dialect::Scenario) {
                    let mistake = Mistake::new(entries[index].key_at, format!("{} is given twice", key.describe()));
                    self.mistakes.push(mistake.help(format!("it is also on line {}", earlier.key_at.line)));
                }
            }
        }
        for (key, entry) in merged {
            entries.entry(key).or_insert(entry);
        }
        entries
    }

    fn maps_to_merge(&mut self, value: &Node) -> Vec<IndexMap<String, Entry>> {
        let maps = value.items().unwrap_or(std::slice::from_ref(value)).iter().map(|map| map.entries().cloned());
        maps.collect::<Option<_>>().unwrap_or_else(|| {
            self.mistakes.push(Mistake::new(value.at, "`<<` takes a map, or a list of maps"));
            Vec::new()
        })
    }

    fn key_text(&mut self, key: &Node) -> Option<String> {
        // Copied from a web page, it would silently become a key of the wrong map.
        if key.text().is_some_and(|text| text.starts_with('\u{a0}')) {
            self.mistakes.push(Mistake::new(key.at, "this is indented with no-break spaces").help("use plain spaces"));
        }
        match (&key.data, self.dialect) {
            (Data::Scalar(_, Scalar::Bool(flag)), Dialect::Kubernetes) => Some(flag.to_string()),
            (Data::Scalar(_, Scalar::Number(number)), Dialect::Kubernetes) => Some(super::scalar::key_text(number)),
            (Data::Scalar(text, Scalar::Text | Scalar::Computed), _) | (Data::Scalar(text, _), Dialect::Scenario) => {
                Some(text.to_string())
            }
            _ => {
                let mistake = Mistake::new(key.at, format!("a key must be text, but this is {}", key.describe()));
                let is_template = key.entries().is_some();
                self.mistakes.push(if is_template {
                    mistake.help("if this is a template, render it first")
                } else {
                    mistake
                });
                None
            }
        }
    }
}
