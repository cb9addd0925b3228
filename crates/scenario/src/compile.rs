//! Turns what is written into an [`Expr`], once, however many members use it.

use std::sync::Arc;

use model::units;
use pulumi_stress_proto::MAX_TREE_DEPTH;
use serde_json::{Map, Value, json};
use yaml::{Data, Entry, Mistake, Node, Numbers, Scalar, Span};

use super::{
    download_url::is_placeholder,
    expr::{Expr, Form, MAX_VALUE_BYTES},
    function::Function,
    generate,
    options::{InvokeOptionKeys, Options},
    quantity,
    reader::{BUILT_IN, Reader},
    setting::{Setting, section},
    template::{self, Access, Piece},
};

/// Leaves room for what a provider wraps around its inputs.
const MAX_DEPTH: usize = MAX_TREE_DEPTH - 500;

/// A value that may use `${index}`, resources and invokes.
#[derive(Clone, Debug)]
pub struct Template(pub Arc<Expr>);

impl Setting for Template {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        Self::from_node(node, reader)
    }

    /// Entries with a mistake are left out, so that the others are still tried.
    fn from_node(node: &Node, reader: &mut Reader) -> Option<Self> {
        let Some(entries) = node.entries().filter(|_| call_in(node).is_none()) else {
            return reader.compile(node).map(Self);
        };
        let entries = entries.iter().filter_map(|(key, entry)| reader.entry(key, entry)).collect();
        reader.build(node.at, Form::Map(entries)).map(Self)
    }

    fn literal_schema() -> Value {
        json!({})
    }

    fn schema() -> Value {
        Self::literal_schema()
    }
}

section! {
    struct InvokeKeys {
        /// The function's token.
        function: String,
        /// Its arguments.
        arguments: Template,
        /// Pulumi's invoke options.
        options: InvokeOptionKeys,
        /// The one property of the result to give.
        returned as "return": String,
    }
}

/// One `fn::invoke`.
#[derive(Debug)]
pub struct Invocation {
    pub at: Span,
    pub token: String,
    pub arguments: Arc<Expr>,
    pub options: Options,
    /// If it uses `${index}`: the resource that it stands in, for each member of which it is called.
    pub for_each: Option<String>,
}

/// In what is sent to a provider, `3.10` is a number. Elsewhere it may be a version.
pub fn numbers_under(key: &str, outside: Numbers) -> Numbers {
    if matches!(key, "properties" | "arguments" | "invokes" | "components" | "outputs") {
        Numbers::ByValue
    } else {
        outside
    }
}

/// The name and argument of the function that `node` calls.
pub fn call_in(node: &Node) -> Option<(&String, &Entry)> {
    node.entries()?.iter().find(|(key, _)| key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("fn::")))
}

impl Reader<'_> {
    pub fn compile(&mut self, node: &Node) -> Option<Arc<Expr>> {
        if self.nesting > MAX_DEPTH {
            return self.too_deep(node.at);
        }
        self.nesting += 1;
        let expr = self.compile_nested(node);
        self.nesting -= 1;
        expr
    }

    fn compile_nested(&mut self, node: &Node) -> Option<Arc<Expr>> {
        if let Some((name, argument)) = call_in(node) {
            return self.call(node, name, argument);
        }
        // Every child is compiled before a mistake in one is acted on, so that all are found.
        let form = match &node.data {
            Data::Scalar(text, Scalar::Text) => return self.text(text, node.at),
            Data::Scalar(..) => Form::Value(node.to_value(self.numbers)),
            Data::List(items) => {
                let item = |(index, item): (usize, _)| self.under(&index.to_string(), |reader| reader.compile(item));
                Form::List(all(items.iter().enumerate().map(item))?)
            }
            Data::Map(entries) => Form::Map(all(entries.iter().map(|(key, entry)| self.entry(key, entry)))?),
        };
        self.build(node.at, form)
    }

    fn entry(&mut self, key: &str, entry: &Entry) -> Option<(Arc<Expr>, Arc<Expr>)> {
        self.text(key, entry.key_at).zip(self.under(key, |reader| reader.compile(&entry.value)))
    }

    pub fn build(&mut self, at: Span, form: Form) -> Option<Arc<Expr>> {
        let expr = Expr::new(at, form);
        if expr.bytes > MAX_VALUE_BYTES {
            self.is_oversized = true;
            return self
                .fail(expr.mistake(format!("this expands past the limit of {}", units::bytes(MAX_VALUE_BYTES))));
        }
        if expr.depth > MAX_DEPTH { self.too_deep(at) } else { Some(Arc::new(expr)) }
    }

    fn too_deep<T>(&mut self, at: Span) -> Option<T> {
        self.fail(Mistake::new(
            at,
            format!("this nests deeper than the limit of {} levels", units::grouped(MAX_DEPTH as u64)),
        ))
    }

    fn text(&mut self, text: &str, at: Span) -> Option<Arc<Expr>> {
        let pieces = template::parse(text).map_err(|(start, lack)| {
            Mistake::new(within(at, text, start..start + 2), format!("this `${{` lacks {lack}")).help(ESCAPE)
        });
        let pieces = self.accept(pieces)?.into_iter().map(|piece| match piece {
            Piece::Text(text) => self.build(at, Form::Value(text.into())),
            Piece::Reference { name, path, range } => self.reference(&name, path, within(at, text, range)),
        });
        let mut pieces = all(pieces)?;
        if pieces.len() == 1 { pieces.pop() } else { self.build(at, Form::Text(pieces)) }
    }

    fn reference(&mut self, name: &str, path: Vec<Access>, at: Span) -> Option<Arc<Expr>> {
        let path = all(path.into_iter().map(|step| self.subscript(step, at)))?;
        let resource = self.written("resources").and_then(|all| all.get_index_of(name));
        let built_in = if self.scenario.is_pulumi_yaml { "" } else { name };
        let whole = match (built_in, resource) {
            ("index", _) => self.build(at, Form::Index)?,
            ("tmp", _) if self.bindings.tmp.as_os_str().is_empty() => {
                return self.fail(Mistake::new(at, "`tmp` differs for each run, so the matrix cannot use it"));
            }
            ("tmp", _) => self.build(at, Form::Value(self.bindings.tmp.to_string_lossy().into()))?,
            ("dir", _) => self.build(at, Form::Value(self.scenario.dir.to_string_lossy().into()))?,
            _ if self.has_variable(name) => self.variable(name, at)?,
            (_, Some(number)) => return self.build(at, Form::Resource(number, path)),
            _ if is_placeholder(name, &self.path) => self.build(at, Form::Value(format!("${{{name}}}").into()))?,
            _ => return self.unknown_name(name, at),
        };
        // A reference keeps its own place, so that a mistake is shown where the value is used.
        if path.is_empty() && matches!(whole.form, Form::Index | Form::Map(_) | Form::List(_)) {
            return Some(whole);
        }
        self.build(at, Form::Part(name.to_owned(), whole, path))
    }

    /// Fills in a variable between brackets, so that only `index` is left.
    fn subscript(&mut self, step: Access, at: Span) -> Option<Access> {
        let name = match &step {
            Access::Named(name) if name != "index" => name,
            _ => return Some(step),
        };
        let variable = if self.has_variable(name) { self.variable(name, at) } else { self.unknown_name(name, at) }?;
        match self.evaluate(&variable, at)? {
            Value::String(key) => Some(Access::Key(key)),
            other => match quantity::parse_count(&other.to_string()) {
                Ok(index) => Some(Access::Item(index as usize)),
                Err(_) => self.fail(Mistake::new(at, format!("between brackets, `{name}` must be a key or an index"))),
            },
        }
    }

    fn unknown_name<T>(&mut self, name: &str, at: Span) -> Option<T> {
        if self.mistakes.is_full() {
            return None;
        }
        if self.scenario.declares(name) {
            let mistake = Mistake::new(at, format!("`{name}` has no value in some cells of the matrix"));
            return self.fail(mistake.help("give it a default under `variables`"));
        }
        let resources = self.written("resources").into_iter().flat_map(|all| all.keys().map(String::as_str));
        let known = self.scenario.declared().chain(BUILT_IN).chain(resources);
        let mistake = Mistake::unknown(at, "variable or resource", name, known);
        let is_misspelt = mistake.help.as_ref().is_some_and(|help| help.ends_with('?'));
        self.fail(if is_misspelt { mistake } else { mistake.help(format!("declare it under `variables`; {ESCAPE}")) })
    }

    fn call(&mut self, node: &Node, name: &str, argument: &Entry) -> Option<Arc<Expr>> {
        let at = argument.key_at;
        if node.entries()?.len() > 1 {
            return self.fail(Mistake::new(at, format!("`{name}` must be the only key of its map")));
        }
        let form = match (name, Function::named(name, self.scenario)) {
            ("fn::invoke", _) => self.invoke(&argument.value, at)?,
            ("fn::generate", _) => Form::Generate(generate::Generator::read(&argument.value, self)?),
            // Its size counts towards the limit, and only the file can tell it.
            ("fn::readFile", Some(function)) => match self.compile(&argument.value)? {
                path if path.is_constant() => {
                    Form::Value(self.evaluate(&Expr::new(at, Form::Call(function, path)), at)?)
                }
                path => Form::Call(function, path),
            },
            (_, Some(function)) => Form::Call(function, self.compile(&argument.value)?),
            _ => {
                let known = Function::NAMES.into_iter().chain(["fn::invoke", "fn::generate"]);
                return self.fail(Mistake::unknown(at, "function", name, known));
            }
        };
        self.build(at, form)
    }

    fn invoke(&mut self, node: &Node, at: Span) -> Option<Form> {
        let keys = InvokeKeys::from_node(node, self)?;
        self.require(node, "function", "`fn::invoke`");
        let token = keys.function?;
        self.check_token(&token, node.value_at("function"))?;
        let arguments =
            keys.arguments.map(|arguments| arguments.0).or_else(|| self.build(at, Form::Value(Map::new().into())))?;
        let options = keys.options.map(Options::of_invoke).unwrap_or_default();
        let inputs = self.build(at, Form::List([&arguments].into_iter().chain(options.exprs()).cloned().collect()))?;
        let for_each = match &self.path[..] {
            [section, resource, ..] if section == "resources" && inputs.index_at.is_some() => Some(resource.clone()),
            _ => self.refuse_index(&inputs).map(|()| None)?,
        };
        let number = self.written("resources").map_or(0, |all| all.len()) + self.invocations.len();
        self.invocations.push(Invocation { at, token, arguments, options, for_each });
        Some(Form::Invoked(number, inputs, keys.returned.map(Access::Key).into_iter().collect()))
    }

    /// Pulumi YAML also allows `PACKAGE:NAME`.
    pub fn check_token(&mut self, token: &str, at: Span) -> Option<()> {
        let parts: Vec<_> = token.split(':').collect();
        if matches!(parts[..], [package, name] | [package, _, name] if !package.is_empty() && !name.is_empty())
            && !token.contains(|c: char| c.is_whitespace() || c == '$')
        {
            return Some(());
        }
        self.fail(Mistake::new(at, format!("expected a token of the form PACKAGE:MODULE:NAME, but found `{token}`")))
    }
}

const ESCAPE: &str = "for a literal `${`, write `$${`";

/// Like collecting into an `Option`, but it goes on after a None.
fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}

/// The place of a `range` of the `text` that stands `at`, if that stands on one line without escapes.
fn within(at: Span, text: &str, range: std::ops::Range<usize>) -> Span {
    let width = |text: &str| text.chars().count() as u32;
    // Counting is linear, so a long text with many references is not counted for each.
    let quotes = if text.len() < 1_000 { at.length.checked_sub(width(text)) } else { None };
    match quotes {
        Some(quotes @ (0 | 2)) => {
            Span { column: at.column + quotes / 2 + width(&text[..range.start]), length: width(&text[range]), ..at }
        }
        _ => at,
    }
}
