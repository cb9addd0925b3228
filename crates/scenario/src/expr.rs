//! Compiled values, and how they are worked out for one member.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use model::units;
use pulumi_stress_proto::special;
use serde_json::{Map, Value};
use yaml::{Mistake, Span};

use super::{
    Outcome,
    function::{self, Function},
    generate::Generator,
    reference::{self, Miss, Target},
    template::Access,
};

/// Roughly what a value costs in memory, besides its text.
pub const VALUE_BYTES: u64 = 128;
/// The most memory that a value may take.
pub const MAX_VALUE_BYTES: u64 = 1 << 30;

#[derive(Debug)]
pub struct Expr {
    pub at: Span,
    pub form: Form,
    /// The resources and invokes that it uses, by their number.
    pub needs: BTreeSet<usize>,
    /// Where it uses `${index}`.
    pub index_at: Option<Span>,
    /// It differs from one member to the next.
    pub varies: bool,
    /// Estimates that are made without evaluating, so that a value past the limits is refused at no cost.
    pub bytes: u64,
    pub depth: usize,
    kept: OnceLock<Result<Value, Mistake>>,
}

#[derive(Debug)]
pub enum Form {
    Value(Value),
    Index,
    /// Pieces of text.
    Text(Vec<Arc<Expr>>),
    List(Vec<Arc<Expr>>),
    Map(Vec<(Arc<Expr>, Arc<Expr>)>),
    /// A part of a named value.
    Part(String, Arc<Expr>, Vec<Access>),
    /// A resource, or a part of it.
    Resource(usize, Vec<Access>),
    /// An invoke's number, its arguments, and the part of its result.
    Invoked(usize, Arc<Expr>, Vec<Access>),
    Call(Function, Arc<Expr>),
    Generate(Generator),
}

pub type Done<'a> = &'a dyn Fn(usize) -> Arc<[Outcome]>;

pub struct Context<'a> {
    pub index: usize,
    pub targets: &'a [Target],
    /// None for a trial before the run, in which every output is unknown.
    pub done: Option<Done<'a>>,
    /// The URNs of the resources that have been used.
    pub used: Vec<Arc<str>>,
    /// The memory taken by outputs, and by what has been built from them. No estimate can tell that beforehand.
    bytes: u64,
}

impl<'a> Context<'a> {
    pub fn new(index: usize, targets: &'a [Target], done: Option<Done<'a>>) -> Self {
        Self { index, targets, done, used: Vec::new(), bytes: 0 }
    }
}

impl Expr {
    pub fn new(at: Span, form: Form) -> Self {
        let by_index = |path: &[Access]| path.iter().any(|step| matches!(step, Access::Named(_))).then_some(at);
        let (mut needs, mut index_at, mut varies, mut bytes, mut depth) = (BTreeSet::new(), None, false, 0, 0);
        let children: Vec<&Arc<Expr>> = match &form {
            Form::Value(value) => {
                (bytes, depth) = measure(value);
                Vec::new()
            }
            Form::Index => {
                index_at = Some(at);
                Vec::new()
            }
            Form::Generate(generator) => {
                (varies, bytes, depth) = (generator.varies(), generator.shape.memory(), generator.shape.depth());
                Vec::new()
            }
            Form::Resource(number, path) => {
                (needs, index_at) = ([*number].into(), by_index(path));
                Vec::new()
            }
            Form::Invoked(number, arguments, _) => {
                needs = [*number].into();
                vec![arguments]
            }
            Form::Part(_, whole, path) => {
                index_at = by_index(path);
                vec![whole]
            }
            Form::Text(items) | Form::List(items) => items.iter().collect(),
            Form::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Form::Call(_, argument) => vec![argument],
        };
        for child in children {
            needs.extend(&child.needs);
            index_at = index_at.or(child.index_at);
            varies |= child.varies;
            bytes = child.bytes.saturating_add(bytes);
            depth = depth.max(child.depth + 1);
        }
        if let Form::Call(function, _) = &form {
            bytes = function.result_bytes(bytes);
        }
        let (varies, bytes) = (varies || index_at.is_some(), bytes.max(VALUE_BYTES));
        Self { at, form, needs, index_at, varies, bytes, depth, kept: OnceLock::new() }
    }

    pub fn is_constant(&self) -> bool {
        !self.varies && self.needs.is_empty()
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.at, message)
    }

    pub fn evaluate(&self, context: &mut Context) -> Result<Value, Mistake> {
        match &self.form {
            Form::Value(value) => Ok(value.clone()),
            Form::Index => Ok(context.index.into()),
            Form::Text(pieces) => {
                let pieces = self.parts(pieces, context)?;
                self.reserve(context, || measure(&pieces).0)?;
                function::plainly(pieces, |pieces| function::join("", &pieces)).map_err(|cause| self.mistake(cause))
            }
            Form::List(items) => self.parts(items, context),
            Form::Map(entries) => {
                let mut fields = Map::with_capacity(entries.len());
                for (key, value) in entries {
                    fields.insert(key.key(context)?, self.part(value, context)?);
                }
                Ok(fields.into())
            }
            Form::Part(name, whole, path) => {
                let index = context.index;
                let part = |whole: &Value| reference::follow(name, whole, path, index, false);
                let before = context.bytes;
                let part = if whole.is_constant() { part(whole.kept()?) } else { part(&whole.evaluate(context)?) };
                context.bytes = before;
                self.counted(part, context)
            }
            Form::Resource(number, path) => self.counted(reference::resource(*number, path, context), context),
            Form::Invoked(number, arguments, path) => {
                // What the arguments came from, the result came from too.
                if !arguments.needs.is_empty() {
                    let before = context.bytes;
                    arguments.evaluate(context)?;
                    context.bytes = before;
                }
                self.counted(reference::invoked(*number, path, context), context)
            }
            Form::Call(function, argument) => {
                let (argument, before) = (self.part(argument, context)?, context.bytes);
                self.reserve(context, || function.result_bytes(measure(&argument).0))?;
                let result = function.apply(argument).map_err(|cause| self.mistake(cause))?;
                // A join or a split may give far more than it takes.
                context.bytes = before;
                self.counted(Ok(result), context)
            }
            Form::Generate(generator) => Ok(generator.generate(context.index)),
        }
    }

    /// Counts memory against the limit, if this depends on outputs.
    fn reserve(&self, context: &mut Context, bytes: impl FnOnce() -> u64) -> Result<(), Mistake> {
        context.bytes += if self.needs.is_empty() { 0 } else { bytes() };
        if context.bytes > MAX_VALUE_BYTES {
            let limit = units::bytes(MAX_VALUE_BYTES);
            return Err(self.mistake(format!("with the outputs that it uses, this expands past the limit of {limit}")));
        }
        Ok(())
    }

    fn counted(&self, found: Result<Value, Miss>, context: &mut Context) -> Result<Value, Mistake> {
        let value = found.map_err(|miss| miss.at(self.at))?;
        self.reserve(context, || measure(&value).0).map(|()| value)
    }

    /// Evaluates the key of a map.
    pub fn key(&self, context: &mut Context) -> Result<String, Mistake> {
        match self.evaluate(context)? {
            Value::String(text) => Ok(text),
            value if special::is_secret(&value) => {
                Err(self.mistake("a secret cannot be used here, where it would be shown"))
            }
            value => function::text_of(&value).map(Into::into).map_err(|cause| self.mistake(cause)),
        }
    }

    /// A constant child of something that is evaluated for each member is worked out only once.
    fn part(&self, child: &Expr, context: &mut Context) -> Result<Value, Mistake> {
        if child.is_constant() && !self.is_constant() { child.kept().cloned() } else { child.evaluate(context) }
    }

    fn parts(&self, children: &[Arc<Expr>], context: &mut Context) -> Result<Value, Mistake> {
        children.iter().map(|child| self.part(child, context)).collect()
    }

    fn kept(&self) -> Result<&Value, Mistake> {
        if let Form::Value(value) = &self.form {
            return Ok(value);
        }
        self.kept.get_or_init(|| self.evaluate(&mut Context::new(0, &[], None))).as_ref().map_err(Mistake::clone)
    }
}

/// The memory that a value takes, and its depth.
fn measure(value: &Value) -> (u64, usize) {
    let (mut bytes, mut deepest, mut pending) = (0, 0, vec![(value, 0)]);
    while let Some((value, depth)) = pending.pop() {
        bytes += VALUE_BYTES + value.as_str().map_or(0, str::len) as u64;
        deepest = deepest.max(depth);
        let children =
            value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(Map::values));
        pending.extend(children.map(|child| (child, depth + 1)));
    }
    (bytes, deepest)
}

#[cfg(test)]
mod tests {
    use pulumi_stress_proto::Bag;

    use super::*;

    /// Evaluates what `build` makes of an output of 100 kB, when so many kB are left until the limit.
    fn fits(kilobytes: u64, build: impl Fn(Arc<Expr>) -> Form) -> bool {
        let outputs = Bag::from_value(&serde_json::json!({"v": "x".repeat(100_000)}));
        let outcomes: Arc<[Outcome]> = [Outcome { urn: "a".into(), id: None, outputs, partial: false }].into();
        let (targets, done) = ([Target::default()], |_| outcomes.clone());
        let mut context =
            Context { bytes: MAX_VALUE_BYTES - kilobytes * 1000, ..Context::new(0, &targets, Some(&done)) };
        let output = Expr::new(Span::START, Form::Resource(0, vec![Access::Key("v".into())]));
        Expr::new(Span::START, build(output.into())).evaluate(&mut context).is_ok()
    }

    #[test]
    fn outputs_count_against_the_limit_and_so_does_what_is_built_from_them() {
        let (list, text) = (|output| Form::List(vec![output; 10]), |output| Form::Text(vec![output; 10]));
        assert_eq!(
            [fits(1_100, list), fits(900, list), fits(2_100, text), fits(1_900, text)],
            [true, false, true, false]
        );
        let json = |output| {
            let scenario = crate::Scenario::parse("s.yaml", "version: 1", ".".as_ref()).unwrap();
            Form::Call(Function::named("fn::toJSON", &scenario).unwrap(), output)
        };
        assert_eq!([fits(350, json), fits(250, json)], [true, false]);
    }
}
