//! Builds each resource or invoke when its turn comes.

use std::{collections::BTreeMap, sync::Arc};

use pulumi_stress_proto::{Bag, special};
use serde_json::{Map, Value};
use yaml::Mistake;

use super::{
    Invoke, Member, Members, Outcome, Resource,
    expr::{Context, Done, Expr, Form},
    function,
    object::Object,
    options::Options,
    reference::Target,
};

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
        options: Options,
    },
    /// The stack's.
    Outputs(Inputs),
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

impl Group {
    /// Tries the member at `index` before the run, part by part, for the mistakes that depend on no output.
    pub fn mistakes(&self, index: usize) -> Vec<Mistake> {
        let context = &mut Context::new(index, &self.targets, None);
        let no_options = Options::default();
        let (inputs, options) = match &self.recipe {
            Recipe::Resource { inputs, options, .. } => (Some(inputs), options),
            Recipe::Objects { options, .. } => (None, &**options),
            Recipe::Invoke { arguments, options, .. } => (Some(arguments), options),
            Recipe::Outputs(outputs) => (Some(outputs), &no_options),
        };
        let values = inputs.into_iter().flat_map(|inputs| &inputs.computed);
        let mut mistakes: Vec<_> = values.filter_map(|(_, value)| value.evaluate(context).err()).collect();
        mistakes.extend(options.mistakes(context));
        mistakes.extend(self.build(index, None).err());
        mistakes
    }

    fn build(&self, index: usize, done: Option<Done>) -> Result<Member, Mistake> {
        let context = &mut Context::new(index, &self.targets, done);
        let resource = match &self.recipe {
            Recipe::Outputs(outputs) => return Ok(Member::Outputs(outputs.build(context)?.0)),
            Recipe::Invoke { token, arguments, options } => {
                let arguments = arguments.build(context)?.0;
                return Ok(Member::Invoke(Invoke { token: token.clone(), arguments, ..options.invoke(context)? }));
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
