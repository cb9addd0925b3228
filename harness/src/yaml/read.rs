//! Builds trees from the parser's events, without recursion and within limits.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use indexmap::IndexMap;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Tag};

use super::{Data, Dialect, Entry, Mistake, Node, Scalar, Span};
use crate::units;

/// Half of what a property bag may have, which leaves room for the wrappers of secrets.
pub const MAX_NESTING: usize = pulumi_stress_proto::MAX_TREE_DEPTH / 2;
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
    anchor: usize,
    size: Size,
    is_map: bool,
    /// Of a map, keys and values in turn.
    children: Vec<Node>,
}

struct Builder<'a> {
    dialect: Dialect,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    aliased: Size,
    documents: Vec<Node>,
    mistakes: &'a mut Vec<Mistake>,
}

/// The documents of `text` that are not empty. What cannot be read past is the error, and the rest goes to `mistakes`.
pub fn documents(text: &str, dialect: Dialect, mistakes: &mut Vec<Mistake>) -> Result<Vec<Node>, Mistake> {
    refuse_nul(text)?;
    let (open, anchors, aliased, documents) = Default::default();
    let mut builder = Builder { dialect, open, anchors, aliased, documents, mistakes };
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax_mistake(text, &error))?;
        let length =
            if span.start.line() == span.end.line() { span.end.col().saturating_sub(span.start.col()) } else { 0 };
        builder.take(event, place(span.start, length))?;
    }
    Ok(builder.documents)
}

/// The parser would take it for the end of the text.
fn refuse_nul(text: &str) -> Result<(), Mistake> {
    let Some((before, _)) = text.split_once('\0') else { return Ok(()) };
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count();
    let at = place(Marker::new(0, before.split('\n').count(), column), 1);
    Err(Mistake::new(at, "the text holds a NUL character"))
}

fn place(start: Marker, length: usize) -> Span {
    Span { line: start.line() as u32, column: start.col() as u32 + 1, length: length as u32 }
}

fn syntax_mistake(text: &str, error: &ScanError) -> Mistake {
    let at = place(*error.marker(), 1);
    if error.info().contains("recursion limit") {
        return Mistake::new(at, "brackets nest deeper than the limit of 255 levels");
    }
    let mistake = Mistake::new(at, format!("not valid YAML: {}", error.info()));
    let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
    if line.trim_start_matches(' ').starts_with('\t') {
        mistake.help("indent with spaces, not tabs")
    } else if line.contains("${") && error.info().contains("flow") {
        mistake.help("between [ ] or { }, put quotes around text that holds `${...}`")
    } else if line.contains("{{") {
        mistake.help("if this is a template, render it first")
    } else {
        mistake
    }
}

impl Builder<'_> {
    fn take(&mut self, event: Event, at: Span) -> Result<(), Mistake> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let size = Size { values: 1, bytes: text.len(), depth: 0 };
                let data = self.scalar(&text, style, tag.as_deref(), at);
                self.add(Node { at, data }, size, anchor);
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                self.check_depth(1, at)?;
                let (size, is_map) = (Size { values: 1, bytes: 0, depth: 1 }, matches!(event, Event::MappingStart(..)));
                self.open.push(Open { at, anchor, size, is_map, children: Vec::new() });
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { at, anchor, size, is_map, children }) = self.open.pop() else { return Ok(()) };
                // A block map starts where its first key does.
                let at = children.first().map(|first| first.at).filter(|_| at.length == 0).unwrap_or(at);
                let data =
                    if is_map { Data::Map(Arc::new(self.entries(children))) } else { Data::List(children.into()) };
                self.add(Node { at, data }, size, anchor);
            }
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (node, size) = known.ok_or_else(|| Mistake::new(at, "this alias is inside what it stands for"))?;
                self.check_depth(size.depth, at)?;
                self.aliased.add(size);
                if self.aliased.values > MAX_ALIASED.values || self.aliased.bytes > MAX_ALIASED.bytes {
                    let values = units::counted(MAX_ALIASED.values as u64, "value");
                    let bytes = units::bytes(MAX_ALIASED.bytes as u64);
                    return Err(Mistake::new(at, format!("aliases expand past the limit of {values} or {bytes}")));
                }
                self.add(node, size, 0);
            }
            _ => {}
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

    fn add(&mut self, node: Node, size: Size, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.size.add(size);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None => self.documents.push(node),
        }
    }

    fn scalar(&mut self, text: &str, style: ScalarStyle, tag: Option<&Tag>, at: Span) -> Data {
        let meaning = match tag.map(|tag| if tag.is_yaml_core_schema() { tag.suffix.as_str() } else { "str" }) {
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
            None if style == ScalarStyle::Plain => self
                .dialect
                .resolve(text)
                .ok_or_else(|| format!("`{text}` is no number that JSON has; put it in quotes")),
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
