//! Builds each resource or invoke when its turn comes.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use pulumi_stress_proto::{Bag, special};
use serde_json::{Map, Value};
use yaml::Mistake;

use super::{
    Invoke, Member, Members, Outcome, Resource, Timeouts,
    expr::{Context, Done, Expr, Form},
    file, function,
    object::Object,
    reference::{Target, referred},
};

type Urns = Arc<[Arc<str>]>;
type Dependencies = BTreeMap<String, Vec<Arc<str>>>;

/// The members of one declaration.
#[derive(Debug)]
pub struct Group {
    pub origin: Arc<str>,
    pub targets: Arc<[Target]>,
    pub recipe: Recipe,
}

#[derive(Debug)]
pub enum Recipe {
    Resource {
        type_token: String,
        name: Name,
        inputs: Inputs,
        options: Options,
    },
    /// Some `members` of a manifest, which is target number `own`.
    Objects {
        own: usize,
        prefix: String,
        objects: Arc<[Object]>,
        members: Vec<usize>,
        options: Arc<Options>,
    },
    Invoke {
        token: String,
        arguments: Inputs,
        provider: Option<Arc<Expr>>,
    },
}

#[derive(Debug)]
pub enum Name {
    Fixed(String),
    /// With `-INDEX` after it.
    Numbered(String),
    Computed(Arc<Expr>),
}

impl Name {
    pub fn of(&self, index: usize) -> Result<String, Mistake> {
        match self {
            Self::Fixed(name) => Ok(name.clone()),
            Self::Numbered(name) => Ok(format!("{name}-{index}")),
            Self::Computed(expr) => expr.key(&mut Context::new(index, &[], None)),
        }
    }
}

/// A property bag. What is the same for every member is encoded once.
#[derive(Debug, Default)]
pub struct Inputs {
    fixed: Bag,
    /// Top-level keys and their values.
    computed: Vec<(Arc<Expr>, Arc<Expr>)>,
    /// A bag that is computed as a whole.
    whole: Option<Arc<Expr>>,
}

impl Inputs {
    pub fn new(expr: &Arc<Expr>, count: usize) -> Result<Self, Mistake> {
        let is_fixed = |expr: &Expr| expr.needs.is_empty() && (count == 1 || !expr.varies);
        let mut inputs = Self::default();
        let mut fixed = Self::default();
        match &expr.form {
            Form::Map(entries) => {
                (fixed.computed, inputs.computed) =
                    entries.iter().cloned().partition(|(key, value)| is_fixed(key) && is_fixed(value));
            }
            _ if is_fixed(expr) => fixed.whole = Some(expr.clone()),
            _ => inputs.whole = Some(expr.clone()),
        }
        inputs.fixed = fixed.build(&mut Context::new(0, &[], None))?.0;
        Ok(inputs)
    }

    fn build(&self, context: &mut Context) -> Result<(Bag, Dependencies), Mistake> {
        let (mut fields, mut dependencies) = (Map::new(), Dependencies::new());
        let mut depend = |key: &str, used: &mut Vec<Arc<str>>| {
            used.sort_unstable();
            used.dedup();
            dependencies.extend((!used.is_empty()).then(|| (key.to_owned(), used.clone())));
        };
        for (key, value) in &self.computed {
            context.used.clear();
            let (key, value) = (key.key(context)?, value.evaluate(context)?);
            depend(&key, &mut context.used);
            fields.insert(key, value);
        }
        if let Some(whole) = &self.whole {
            fields = fields_of(whole.evaluate(context)?).map_err(|message| whole.mistake(message))?;
            fields.keys().for_each(|key| depend(key, &mut context.used));
        }
        let bag = match (self.fixed.is_empty(), fields.is_empty()) {
            (_, true) => self.fixed.clone(),
            (true, false) => Bag::encode(&fields),
            (false, false) => self.fixed.merged(&Bag::encode(&fields)),
        };
        Ok((bag, dependencies))
    }
}

/// A bag itself cannot be secret or unknown, only its values.
fn fields_of(mut value: Value) -> Result<Map<String, Value>, String> {
    match value {
        _ if special::is_unknown(&value) => Ok(Map::new()),
        _ if special::is_secret(&value) => Ok(fields_of(value["value"].take())?
            .into_iter()
            .map(|(key, value)| (key, special::secret(value)))
            .collect()),
        Value::Object(fields) if !fields.contains_key(special::SIGNATURE) => Ok(fields),
        _ => Err(format!("expected a map of properties, but found {}", function::describe(&value))),
    }
}

#[derive(Debug, Default)]
pub struct Options {
    parent: Option<Arc<Expr>>,
    provider: Option<Arc<Expr>>,
    /// A URN is the same in every step, so an entry that is the same for every member keeps its list.
    depends_on: Vec<(Arc<Expr>, OnceLock<Urns>)>,
    import: Option<Arc<Expr>>,
    delete_before_replace: Option<bool>,
    ignore_changes: Vec<String>,
    timeouts: Timeouts,
}

impl Options {
    pub fn new(keys: file::Options) -> Self {
        let entries = keys
            .depends_on
            .map(|list| if let Form::List(entries) = &list.0.form { entries.clone() } else { vec![list.0] });
        let timeouts =
            keys.custom_timeouts.map(|keys| Timeouts { create: keys.create, update: keys.update, delete: keys.delete });
        Self {
            parent: keys.parent.map(|parent| parent.0),
            provider: keys.provider.map(|provider| provider.0),
            depends_on: entries.into_iter().flatten().map(|entry| (entry, OnceLock::new())).collect(),
            import: keys.import.map(|import| import.0),
            delete_before_replace: keys.delete_before_replace,
            ignore_changes: keys.ignore_changes.unwrap_or_default(),
            timeouts: timeouts.unwrap_or_default(),
        }
    }

    pub fn exprs(&self) -> impl Iterator<Item = &Arc<Expr>> {
        [&self.parent, &self.provider, &self.import]
            .into_iter()
            .flatten()
            .chain(self.depends_on.iter().map(|(entry, _)| entry))
    }

    /// The number of the parent's entry in `resources`.
    pub fn parent_number(&self) -> Option<usize> {
        self.parent.as_ref()?.needs.first().copied()
    }

    fn resource(&self, context: &mut Context) -> Result<Resource, Mistake> {
        Ok(Resource {
            parent: parent(self.parent.as_deref(), context)?,
            provider: provider(self.provider.as_deref(), context)?,
            depends_on: self
                .depends_on
                .iter()
                .map(|(entry, kept)| urns(entry, kept, context))
                .collect::<Result<_, _>>()?,
            import: self.import.as_ref().map(|id| id.key(context)).transpose()?,
            delete_before_replace: self.delete_before_replace,
            ignore_changes: self.ignore_changes.clone(),
            timeouts: self.timeouts,
            ..Resource::default()
        })
    }
}

fn parent(expr: Option<&Expr>, context: &mut Context) -> Result<Option<Arc<str>>, Mistake> {
    expr.map(|expr| Ok(referred(&expr.evaluate(context)?, expr.at)?.0.into())).transpose()
}

fn provider(expr: Option<&Expr>, context: &mut Context) -> Result<Option<String>, Mistake> {
    let Some(expr) = expr else { return Ok(None) };
    match referred(&expr.evaluate(context)?, expr.at)? {
        (urn, Some(id)) if urn.contains("pulumi:providers:") => {
            Ok(Some(format!("{urn}::{}", if id.is_empty() { special::UNKNOWN } else { id })))
        }
        _ => Err(expr.mistake("expected a resource of type `pulumi:providers:PACKAGE`")),
    }
}

fn urns(entry: &Expr, kept: &OnceLock<Urns>, context: &mut Context) -> Result<Urns, Mistake> {
    if let Some(urns) = kept.get() {
        return Ok(urns.clone());
    }
    context.used.clear();
    let (mut urns, mut pending) = (Vec::new(), vec![entry.evaluate(context)?]);
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.into_iter().rev()),
            // An output that lists resources, or a manifest that is yet to be downloaded.
            _ if special::is_unknown(&value) => urns.append(&mut context.used),
            _ => urns.push(referred(&value, entry.at)?.0.into()),
        }
    }
    let is_lasting =
        !entry.varies && context.done.is_some() && matches!(&entry.form, Form::Resource(_, path) if path.is_empty());
    Ok(if is_lasting { kept.get_or_init(|| urns.into()).clone() } else { urns.into() })
}

impl Group {
    /// Tries the member at `index` before the run, part by part, for the mistakes that depend on no output.
    pub fn mistakes(&self, index: usize) -> Vec<Mistake> {
        let context = &mut Context::new(index, &self.targets, None);
        let (inputs, options) = match &self.recipe {
            Recipe::Resource { inputs, options, .. } => (Some(inputs), Some(options)),
            Recipe::Objects { options, .. } => (None, Some(&**options)),
            Recipe::Invoke { arguments, .. } => (Some(arguments), None),
        };
        let values = inputs.into_iter().flat_map(|inputs| &inputs.computed);
        let mut mistakes: Vec<_> = values.filter_map(|(_, value)| value.evaluate(context).err()).collect();
        if let Some(options) = options {
            mistakes.extend(parent(options.parent.as_deref(), context).err());
            mistakes.extend(provider(options.provider.as_deref(), context).err());
            mistakes.extend(options.depends_on.iter().filter_map(|(entry, kept)| urns(entry, kept, context).err()));
        }
        mistakes.extend(self.build(index, None).err());
        mistakes
    }

    fn build(&self, index: usize, done: Option<Done>) -> Result<Member, Mistake> {
        let context = &mut Context::new(index, &self.targets, done);
        let resource = match &self.recipe {
            Recipe::Invoke { token, arguments, provider: expr } => {
                let (arguments, provider) = (arguments.build(context)?.0, provider(expr.as_deref(), context)?);
                return Ok(Member::Invoke(Invoke { token: token.clone(), arguments, provider }));
            }
            Recipe::Resource { type_token, name, inputs, options } => {
                let (inputs, input_dependencies) = inputs.build(context)?;
                let (name, type_token) = (name.of(index)?, type_token.clone());
                Resource { name, type_token, inputs, input_dependencies, ..options.resource(context)? }
            }
            Recipe::Objects { own, prefix, objects, members, options } => {
                let object = &objects[members[index]];
                let mut resource = options.resource(context)?;
                if !object.needs.is_empty() {
                    let urn = |needed: &usize| self.targets[*own].outcome(*needed, context).urn;
                    resource.depends_on.push(object.needs.iter().map(urn).collect());
                }
                let (name, type_token) = (object.resource_name(prefix), object.type_token.clone());
                Resource { name, type_token, verbatim: true, inputs: object.inputs.clone(), ..resource }
            }
        };
        Ok(Member::Resource(Box::new(resource)))
    }
}

impl Members for Group {
    fn member(&self, index: usize, done: &dyn Fn(usize) -> Arc<[Outcome]>) -> Result<Member, String> {
        self.build(index, Some(done)).map_err(|mistake| mistake.in_one_line(&self.origin))
    }
}
