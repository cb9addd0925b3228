//! Reads a scenario's settings under one set of variables, and gathers the mistakes.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use pulumi_stress_proto::special;
use serde_json::Value;
use yaml::{Data, Entry, Mistake, Mistakes, Node, Numbers, Scalar, Span};

use super::{
    Bindings, Scenario,
    compile::{self, Invocation},
    expr::{Context, Expr, Form},
    secrets,
    setting::Setting,
};

/// Names that every scenario has.
pub const BUILT_IN: [&str; 3] = ["index", "tmp", "dir"];
/// The longest chain of variables that each refer to the next.
const MAX_CHAIN: usize = 100;

pub struct Reader<'a> {
    pub scenario: &'a Scenario,
    pub bindings: &'a Bindings,
    pub mistakes: &'a mut Mistakes,
    /// The keys that lead to what is being read. Unlike a line number, they outlast edits elsewhere in the file.
    pub path: Vec<String>,
    pub numbers: Numbers,
    /// How many values are being compiled, one inside the other.
    pub nesting: usize,
    /// Some value has passed the limit on size.
    pub is_oversized: bool,
    /// Each `fn::invoke` so far. As things to depend on, they are numbered after the resources.
    pub invocations: Vec<Invocation>,
    /// None for one that has a mistake.
    compiled: HashMap<String, Option<Arc<Expr>>>,
    /// The variables being compiled, outermost first.
    chain: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(scenario: &'a Scenario, bindings: &'a Bindings, mistakes: &'a mut Mistakes) -> Self {
        let (path, invocations, compiled, chain) = Default::default();
        Self {
            scenario,
            bindings,
            mistakes,
            path,
            numbers: Numbers::AsSpelt,
            nesting: 0,
            is_oversized: false,
            invocations,
            compiled,
            chain,
        }
    }

    pub fn report(&mut self, mistake: Mistake) {
        self.mistakes.add(&self.scenario.source, mistake);
    }

    pub fn fail<T>(&mut self, mistake: Mistake) -> Option<T> {
        self.report(mistake);
        None
    }

    pub fn accept<T>(&mut self, result: Result<T, Mistake>) -> Option<T> {
        result.map_or_else(|mistake| self.fail(mistake), Some)
    }

    /// Reports that `node` is not what was `expected`.
    pub fn expected<T>(&mut self, node: &Node, expected: &str) -> Option<T> {
        self.fail(Mistake::new(node.at, format!("{expected}, but found {}", node.describe())))
    }

    /// Reports `key` if `section` lacks it, unless a misspelling of it has been reported already.
    pub fn require(&mut self, section: &Node, key: &str, whose: &str) {
        let others = section.entries().into_iter().flat_map(IndexMap::keys).filter(|other| *other != key);
        if section.get(key).is_none() && yaml::closest(key, others.map(String::as_str)).is_none() {
            self.report(Mistake::new(section.at, format!("{whose} needs `{key}`")));
        }
    }

    /// Reports each of `keys` that `section` has after the first.
    pub fn at_most_one(&mut self, section: &Node, keys: &[&str]) {
        let given: Vec<_> = keys.iter().filter(|key| section.get(key).is_some()).collect();
        for key in given.iter().skip(1) {
            self.report(Mistake::new(
                section.key_at(key),
                format!("`{key}` cannot be used together with `{}`", given[0]),
            ));
        }
    }

    pub fn check_keys(&mut self, section: &Node, known: &[&str]) -> Option<()> {
        if section.is_null() {
            return Some(());
        }
        let expected = || format!("expected a map with keys such as `{}`", known[0]);
        for (key, entry) in section.entries().or_else(|| self.expected(section, &expected()))? {
            // A key that starts with `x-` holds anchors, or notes for another tool.
            if !known.contains(&key.as_str()) && !key.starts_with("x-") && !self.mistakes.is_full() {
                self.report(Mistake::unknown(entry.key_at, "key", key, known.iter().copied()));
            }
        }
        Some(())
    }

    /// The value of `key`. One that is null, as written or as computed, counts as left out.
    pub fn field<T: Setting>(&mut self, section: &Node, key: &str) -> Option<T> {
        let node = section.get(key)?;
        self.under(key, |reader| if reader.is_null_variable(node) { None } else { T::read(node, reader) })
    }

    fn is_null_variable(&mut self, node: &Node) -> bool {
        let name = node.text().and_then(|text| text.strip_prefix("${")?.strip_suffix('}'));
        let value = name.filter(|name| self.has_variable(name)).and_then(|name| self.variable(name, node.at));
        value.is_some_and(|value| matches!(value.form, Form::Value(Value::Null)))
    }

    /// Does `work` on the value of `key`.
    pub fn under<T>(&mut self, key: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let numbers = self.numbers;
        self.numbers = compile::numbers_under(key, numbers);
        self.path.push(key.to_owned());
        let result = work(self);
        self.path.pop();
        self.numbers = numbers;
        result
    }

    pub fn scalar<'n>(&mut self, node: &'n Node) -> Option<&'n str> {
        if node.get(special::SIGNATURE).and_then(Node::text) == Some(special::SECRET) {
            return self.fail(Mistake::new(node.at, "a secret cannot be used here, where it would be shown"));
        }
        node.text().or_else(|| self.expected(node, "expected a single value"))
    }

    /// What `node` stands for if it is interpolated or a function, and otherwise itself.
    pub fn expand(&mut self, node: &Node) -> Option<Node> {
        let is_computed = matches!(&node.data, Data::Scalar(text, Scalar::Text) if text.contains("${"))
            || compile::call_in(node).is_some();
        if is_computed { Some(Node::computed(node.at, &self.constant(node)?)) } else { Some(node.clone()) }
    }

    /// The value of `node`, which must be known before the run starts.
    pub fn constant(&mut self, node: &Node) -> Option<Value> {
        let expr = self.compile(node)?;
        self.evaluate(&expr, node.at)
    }

    pub fn evaluate(&mut self, expr: &Expr, at: Span) -> Option<Value> {
        if !expr.needs.is_empty() {
            let message = "this must be known before the run starts, so it cannot use a resource or `fn::invoke`";
            return self.fail(Mistake::new(at, message));
        }
        self.refuse_index(expr)?;
        self.accept(expr.evaluate(&mut Context::new(0, &[], None)))
    }

    pub fn refuse_index(&mut self, expr: &Expr) -> Option<()> {
        let Some(at) = expr.index_at else { return Some(()) };
        self.fail(Mistake::new(
            at,
            "`index` is only known in the name, properties and options of a resource with `count`",
        ))
    }

    pub fn refuse_built_in(&mut self, name: &str, at: Span) -> Option<()> {
        if !BUILT_IN.contains(&name) || self.scenario.is_pulumi_yaml {
            return Some(());
        }
        self.fail(Mistake::new(at, format!("`{name}` is built in, so no variable can have that name")))
    }

    /// The entries of a top-level map, as they were written.
    pub fn written(&self, key: &str) -> Option<&'a IndexMap<String, Entry>> {
        self.scenario.root.get(key)?.entries()
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.bindings.variables.contains_key(name)
            || self.written("variables").is_some_and(|all| all.contains_key(name))
    }

    /// A variable that is used `at` some place.
    pub fn variable(&mut self, name: &str, at: Span) -> Option<Arc<Expr>> {
        if let Some(known) = self.compiled.get(name) {
            return known.clone();
        }
        if let Some(start) = self.chain.iter().position(|link| link == name) {
            let cycle = self.chain[start..].join(" -> ");
            return self.fail(Mistake::new(at, format!("`{name}` depends on itself: {cycle} -> {name}")));
        }
        if self.chain.len() >= MAX_CHAIN {
            return self
                .fail(Mistake::new(at, format!("variables refer to each other past the limit of {MAX_CHAIN} levels")));
        }
        let written = self.written("variables").and_then(|all| all.get(name)).map(|entry| &entry.value);
        let expr = match self.bindings.variables.get(name) {
            Some(value) => self.build(at, Form::Value(secrets::marked(self.scenario.spelt(name, value)))),
            None => self.compile_variable(name, written?),
        };
        self.compiled.insert(name.to_owned(), expr.clone());
        expr
    }

    fn compile_variable(&mut self, name: &str, node: &Node) -> Option<Arc<Expr>> {
        let path = std::mem::replace(&mut self.path, vec!["variables".to_owned(), name.to_owned()]);
        let numbers = std::mem::replace(&mut self.numbers, Numbers::AsSpelt);
        self.chain.push(name.to_owned());
        let expr = self.compile(node);
        self.chain.pop();
        (self.path, self.numbers) = (path, numbers);
        expr
    }

    /// Reports `name` unless the scenario declares it.
    pub fn check_declared(&mut self, name: &str, at: Span) -> Option<()> {
        if self.scenario.declares(name) {
            return Some(());
        }
        self.fail(Mistake::unknown(at, "variable", name, self.scenario.declared()))
    }
}
