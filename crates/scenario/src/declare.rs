//! Makes declarations of resources and invokes, and puts each after all that it needs.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use model::{text, units};
use yaml::{Mistake, Span};

use super::{
    Declaration,
    compile::{Invocation, Template},
    expr::Expr,
    file,
    manifest::Manifests,
    members::{Group, Inputs, Name, Recipe},
    object::Object,
    options::Options,
    reader::Reader,
    reference::Target,
};

const MAX_RESOURCES: usize = 1_000_000;

/// An entry of `resources`, or an invoke. One with a mistake has no parts.
#[derive(Default)]
struct Draft {
    at: Span,
    target: Target,
    /// Other drafts, by number.
    needs: BTreeSet<usize>,
    /// Each becomes a declaration of this many members.
    parts: Vec<(usize, Recipe)>,
}

/// The declarations, and how many resources they hold. `outputs` are the stack's.
pub fn declare(
    mut resources: IndexMap<String, file::Resource>,
    outputs: Option<Template>,
    manifests: &mut Manifests,
    reader: &mut Reader,
) -> (Vec<Declaration>, usize) {
    let (mut drafts, mut total) = (Vec::new(), 0usize);
    for (number, (key, entry)) in reader.written("resources").into_iter().flatten().enumerate() {
        let is_list = ["count", "manifest"].iter().any(|key| entry.value.get(key).is_some());
        let target = Target { name: key.clone(), is_list, is_provider: true, ..Target::default() };
        let mut draft = Draft { at: entry.key_at, target, ..Draft::default() };
        resources.swap_remove(key).and_then(|keys| draft.fill(number, keys, manifests, reader));
        total = total.saturating_add(draft.target.count.unwrap_or(0));
        if total > MAX_RESOURCES {
            let message = format!("this exceeds the limit of {}", units::counted(MAX_RESOURCES as u64, "resource"));
            reader.report(Mistake::new(entry.value.value_at("count"), message));
            return (Vec::new(), 0);
        }
        drafts.push(draft);
    }
    for invocation in std::mem::take(&mut reader.invocations) {
        let host = invocation.for_each.as_ref().and_then(|key| reader.written("resources")?.get_index_of(key));
        drafts.push(Draft::invoke(invocation, host.map(|number| drafts[number].target.count.unwrap_or(0)), reader));
    }
    if let Some(Template(outputs)) = outputs {
        let part = reader.accept(Inputs::new(&outputs, 1)).map(|outputs| (1, Recipe::Outputs(outputs)));
        drafts.push(Draft {
            at: outputs.at,
            needs: outputs.needs.clone(),
            parts: Vec::from_iter(part),
            ..Draft::default()
        });
    }
    check_names(&drafts, reader);
    let order = order(&drafts, reader);
    (assemble(drafts, &order, reader), total)
}

impl Draft {
    fn fill(
        &mut self,
        number: usize,
        keys: file::Resource,
        manifests: &mut Manifests,
        reader: &mut Reader,
    ) -> Option<()> {
        let node = &keys.node;
        let mut options = keys.options.map(Options::new).unwrap_or_default();
        let mut properties = keys.properties;
        if let Some(get) = keys.get {
            ["properties", "manifest"].into_iter().for_each(|key| reader.at_most_one(node, &["get", key]));
            reader.require(&get.node, "id", "`get`");
            (options.read, properties) = (get.id.map(|id| id.0), get.state);
        }
        let (name, properties) = (keys.name.map(|name| name.0), properties.map(|properties| properties.0));
        let exprs: Vec<_> = options.exprs().chain(&name).chain(&properties).collect();
        self.needs = exprs.iter().flat_map(|expr| &expr.needs).copied().collect();
        if node.get("count").is_none() {
            exprs.iter().for_each(|expr| _ = reader.refuse_index(expr));
        }
        let name = self.name(name, keys.count.is_some(), reader)?;
        if node.get("manifest").is_some() {
            ["type", "count", "properties"].into_iter().for_each(|key| reader.at_most_one(node, &["manifest", key]));
            self.target.is_provider = false;
            let objects = manifests.objects(&keys.manifest?, reader)?;
            self.split(number, reader.accept(name.of(0))?, objects, options);
            return Some(());
        }
        reader.require(node, "type", "a resource without `manifest`");
        let count = keys.count.unwrap_or(1);
        let inputs = properties.map_or(Some(Inputs::default()), |expr| reader.accept(Inputs::new(&expr, count)));
        let type_token = keys.type_token?;
        reader.check_token(&type_token, node.value_at("type"));
        self.target.is_provider = type_token.starts_with("pulumi:providers:");
        self.target.count = keys.count.or((!self.target.is_list || reader.mistakes.is_empty()).then_some(1));
        self.parts.push((count, Recipe::Resource { type_token, name, inputs: inputs?, options }));
        Some(())
    }

    fn name(&self, written: Option<Arc<Expr>>, is_counted: bool, reader: &mut Reader) -> Option<Name> {
        let name = match written {
            None => self.target.name.clone(),
            Some(expr) if !expr.needs.is_empty() => {
                return reader
                    .fail(expr.mistake("a name must be known before the run starts, so it cannot use an output"));
            }
            Some(expr) if expr.varies => return Some(Name::Computed(expr)),
            Some(expr) => reader.accept(Name::Computed(expr).of(0))?,
        };
        if name.is_empty() {
            return reader.fail(Mistake::new(self.at, "a resource's name cannot be empty"));
        }
        Some(if is_counted { Name::Numbered(name) } else { Name::Fixed(name) })
    }

    /// A manifest has three parts: the objects that others need, those that need them, and the rest.
    fn split(&mut self, own: usize, prefix: String, objects: Arc<[Object]>, options: Options) {
        let needed: HashSet<_> = objects.iter().flat_map(|object| &object.needs).collect();
        let mut parts = vec![Vec::new(); if needed.is_empty() { 1 } else { 3 }];
        for (index, object) in objects.iter().enumerate() {
            let part =
                if needed.is_empty() || needed.contains(&index) { 0 } else { 1 + usize::from(object.needs.is_empty()) };
            self.target.order.push((part, parts[part].len()));
            parts[part].push(index);
        }
        parts.retain(|members| !members.is_empty());
        let options = Arc::new(options);
        self.target.count = Some(objects.len());
        self.parts.extend(parts.into_iter().map(|members| {
            let (prefix, objects, options) = (prefix.clone(), objects.clone(), options.clone());
            (members.len(), Recipe::Objects { own, prefix, objects, members, options })
        }));
    }

    fn invoke(invocation: Invocation, each: Option<usize>, reader: &mut Reader) -> Self {
        let Invocation { at, token, arguments, options, .. } = invocation;
        let needs = options.exprs().chain([&arguments]).flat_map(|expr| &expr.needs).copied().collect();
        let target = Target { name: token.clone(), is_list: each.is_some(), ..Target::default() };
        let count = each.unwrap_or(1);
        let part = reader
            .accept(Inputs::new(&arguments, count))
            .map(|arguments| (count, Recipe::Invoke { token, arguments, options }));
        Self { at, target, needs, parts: part.into_iter().collect() }
    }
}

/// Two resources of one type and name would have the same URN, unless their parents differ in type.
fn check_names(drafts: &[Draft], reader: &mut Reader) {
    let parent_type = |options: &Options| match drafts[options.parent_number()?].parts.first()? {
        (_, Recipe::Resource { type_token, .. }) => Some(type_token.as_str()),
        _ => None,
    };
    // A numbered group is one entry, by its prefix, so that its size costs nothing.
    let (mut numbered, mut named) = (HashMap::new(), HashMap::new());
    let mut clash = |type_token: &str, name: &str, one: Span, other: Span| {
        let mistake = Mistake::new(one.max(other), format!("two resources of type {type_token} are named `{name}`"));
        reader.report(mistake.help(format!("the other is declared on line {}", one.min(other).line)));
    };
    let parts =
        || drafts.iter().flat_map(|draft| draft.parts.iter().map(move |(count, recipe)| (draft.at, *count, recipe)));
    for (at, count, recipe) in parts().filter(|(_, count, _)| *count > 0) {
        if let Recipe::Resource { type_token, name: Name::Numbered(prefix), options, .. } = recipe
            && let Some((other, _)) = numbered.insert((parent_type(options), type_token, prefix.as_str()), (at, count))
        {
            clash(type_token, &format!("{prefix}-0"), at, other);
        }
    }
    let mut mistakes = Vec::new();
    for (at, count, recipe) in parts() {
        for index in 0..count {
            let (type_token, name, options) = match recipe {
                Recipe::Invoke { .. } | Recipe::Outputs(_) | Recipe::Resource { name: Name::Numbered(_), .. } => break,
                Recipe::Resource { type_token, name, options, .. } => (type_token, name.of(index), options),
                Recipe::Objects { prefix, objects, members, options, .. } => {
                    let object = &objects[members[index]];
                    (&object.type_token, Ok(object.resource_name(prefix)), &**options)
                }
            };
            let Ok(name) = name.map_err(|mistake| mistakes.push(mistake)) else { break };
            let in_group = name.rsplit_once('-').and_then(|(prefix, digits)| {
                let (other, count) = numbered.get(&(parent_type(options), type_token, prefix))?;
                digits.parse().is_ok_and(|index: usize| index < *count && index.to_string() == digits).then_some(*other)
            });
            if let Some(other) = in_group.or(named.insert((parent_type(options), type_token, name.clone()), at)) {
                clash(type_token, &name, at, other);
                break;
            }
        }
    }
    mistakes.into_iter().for_each(|mistake| reader.report(mistake));
}

/// The drafts as they were written, except that each comes after all that it needs.
fn order(drafts: &[Draft], reader: &mut Reader) -> Vec<usize> {
    let (mut order, mut seen, mut placed) = (Vec::new(), vec![false; drafts.len()], vec![false; drafts.len()]);
    for root in 0..drafts.len() {
        let mut path = Vec::new();
        if !std::mem::replace(&mut seen[root], true) {
            path.push((root, drafts[root].needs.iter()));
        }
        while let Some((number, needs)) = path.last_mut() {
            match needs.next().copied() {
                None => {
                    placed[*number] = true;
                    order.push(*number);
                    path.pop();
                }
                Some(next) if !std::mem::replace(&mut seen[next], true) => path.push((next, drafts[next].needs.iter())),
                Some(next) if placed[next] || reader.mistakes.is_full() => {}
                Some(next) => {
                    let cycle =
                        path.iter().map(|(number, _)| *number).skip_while(|number| *number != next).chain([next]);
                    let names: Vec<_> = cycle.map(|number| drafts[number].target.name.as_str()).collect();
                    let message =
                        format!("`{}` depends on itself: {}", names[0], text::clipped(&names.join(" -> "), 200));
                    reader.report(Mistake::new(drafts[next].at, message));
                }
            }
        }
    }
    order
}

fn assemble(mut drafts: Vec<Draft>, order: &[usize], reader: &mut Reader) -> Vec<Declaration> {
    let mut next = 0;
    for number in order {
        drafts[*number].target.first = next;
        next += drafts[*number].parts.len();
    }
    let ranges: Vec<_> =
        drafts.iter().map(|draft| draft.target.first..draft.target.first + draft.parts.len()).collect();
    let targets: Arc<[Target]> = drafts.iter_mut().map(|draft| std::mem::take(&mut draft.target)).collect();
    let origin: Arc<str> = reader.scenario.origin().into();
    let mut declarations = Vec::with_capacity(next);
    for number in order {
        let draft = std::mem::take(&mut drafts[*number]);
        for (part, (count, recipe)) in draft.parts.into_iter().enumerate() {
            let foundations = (part == 1).then_some(targets[*number].first);
            let needs = draft.needs.iter().flat_map(|needed| ranges[*needed].clone()).chain(foundations).collect();
            let group = Group { origin: origin.clone(), targets: targets.clone(), recipe };
            // If an index is out of range for any member, it is for the last.
            let mistakes = count.checked_sub(1).map(|last| group.mistakes(last));
            mistakes.into_iter().flatten().for_each(|mistake| reader.report(mistake));
            declarations.push(Declaration { needs, count, members: Box::new(group) });
        }
    }
    declarations
}
