//! Makes the plan of one run.

use std::{sync::Arc, time::Duration};

use model::{Error, Expectation, Limits, Method, Waiver, micros, spec::ResponseRule, units};
use pulumi_stress_proto::special;
use secrets::MASK;
use serde_json::Value;
use yaml::{Mistake, Mistakes, Node};

use super::{
    Action, Bindings, Conform, Plan, SavedStack, Scenario, Step, Summary, VERSION, Variables, budget,
    expr::Form,
    fault,
    file::{self, Answer, Expect, File, StepKeys},
    load,
    manifest::{Manifests, Network},
    matrix,
    reader::Reader,
    setting::Setting,
    stack,
};

/// The same on every machine, so that results compare. It is Pulumi's on two cores.
const DEFAULT_PARALLEL: usize = 8;
/// The most that Pulumi's protocol can say.
const MAX_PARALLEL: usize = i32::MAX as usize;
/// The calls whose responses a rule can name.
pub(super) const METHODS: [Method; 22] = [
    Method::Check,
    Method::Diff,
    Method::Create,
    Method::Read,
    Method::Update,
    Method::Delete,
    Method::Invoke,
    Method::Call,
    Method::Construct,
    Method::RegisterResource,
    Method::RegisterResourceOutputs,
    Method::ReadResource,
    Method::RegisterPackage,
    Method::SupportsFeature,
    Method::Handshake,
    Method::GetPluginInfo,
    Method::GetSchema,
    Method::Parameterize,
    Method::CheckConfig,
    Method::DiffConfig,
    Method::Configure,
    Method::Cancel,
];

/// Binds one scenario any number of times, and gathers the mistakes.
pub struct Binder<'a> {
    scenario: &'a Scenario,
    mistakes: Mistakes,
    manifests: Manifests,
}

impl<'a> Binder<'a> {
    pub fn new(scenario: &'a Scenario, network: Network) -> Self {
        Self { scenario, mistakes: Mistakes::default(), manifests: Manifests::new(network) }
    }

    /// What `work` gives, unless it met a mistake or a download failed.
    pub fn finish<T>(mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Result<T, Error> {
        match work(&mut self) {
            Some(result) if self.mistakes.is_empty() => self.manifests.failure.map_or(Ok(result), Err),
            _ => Err(self.mistakes.into_error()),
        }
    }

    pub fn cells(&mut self, overrides: &Variables) -> Option<Vec<Variables>> {
        matrix::cells(self.scenario, overrides, &mut self.mistakes)
    }

    pub fn check(&mut self, variables: Variables) -> Option<Summary> {
        Some(self.bind(Bindings { variables, seed: 0, tmp: std::env::temp_dir() })?.1)
    }

    pub fn check_cells(&mut self, overrides: &Variables) -> Vec<(Variables, Summary)> {
        let cells = self.cells(overrides).unwrap_or_else(|| vec![Variables::new()]);
        cells.into_iter().filter_map(|cell| Some((cell.clone(), self.check(cell)?))).collect()
    }

    pub fn bind(&mut self, mut bindings: Bindings) -> Option<(Plan, Summary)> {
        let Self { scenario, mistakes, manifests } = self;
        scenario.mistakes.iter().for_each(|mistake| mistakes.add(&scenario.source, mistake.clone()));
        manifests.missing.clear();
        matrix::fill_axes(scenario, &mut bindings, mistakes);

        let reader = &mut Reader::new(scenario, &bindings, mistakes);
        let mut file = File::from_node(&scenario.root, reader)?;
        check_frame(&file, reader);
        let (stack, mut resources) = stack::stack(&mut file, manifests, reader);
        let deadline = file.limits.as_ref().and_then(|keys| Some((keys.deadline?, keys.node.value_at("deadline"))));
        let actions: Vec<_> = match file.steps {
            Some(steps) => steps.into_iter().filter_map(|step| action(step.0, reader)).collect(),
            None if file.state.is_some() => vec![(Action::Preview, Variables::new(), Variables::new())],
            None => [Action::Preview, Action::Up, Action::Up, Action::Destroy]
                .map(|action| (action, Variables::new(), Variables::new()))
                .to_vec(),
        };
        deadline.inspect(|(deadline, at)| check_time_for_loads(&actions, *deadline, *at, reader));
        let mut plan = Plan {
            name: scenario.name.clone(),
            variables: scenario.shown(&shown_variables(reader)),
            dir: scenario.dir.clone(),
            steps: Vec::new(),
            parallel: file.parallel.unwrap_or(DEFAULT_PARALLEL),
            limits: file.limits.map(|keys| limits(keys, reader)).unwrap_or_default(),
            budget: file.budget.map(|keys| budget::budget(keys, reader)).unwrap_or_default(),
            expect: file.expect.into_iter().flatten().filter_map(|expect| expectation(expect, reader)).collect(),
            answers: file.answers.into_iter().flatten().map(|answer| response_rule(answer, reader)).collect(),
            waivers: file.waive.into_iter().flatten().filter_map(|keys| waiver(keys, reader)).collect(),
            strict: file.strict.unwrap_or_default(),
            least_timeout: Duration::ZERO,
            allows_refusals: file.allow_refusals.unwrap_or_default(),
            state: file.state.and_then(|path| state(&path, file.node.value_at("state"), reader)),
        };

        let mut stack = Arc::new(stack);
        for (mut action, set, update) in actions {
            if !set.is_empty() {
                bindings.variables.extend(set);
                let reader = &mut Reader::new(scenario, &bindings, mistakes);
                let (changed, count) = stack::stack(&mut File::from_node(&scenario.root, reader)?, manifests, reader);
                (stack, resources) = (Arc::new(changed), resources.max(count));
            }
            let mut updated = None;
            if !update.is_empty() {
                let mut bindings = bindings.clone();
                bindings.variables.extend(update);
                let reader = &mut Reader::new(scenario, &bindings, mistakes);
                let (changed, _) = stack::stack(&mut File::from_node(&scenario.root, reader)?, manifests, reader);
                updated = Some(Arc::new(changed));
            }
            match &mut action {
                Action::Load(load) => (load.on_the_clock, load.updated) = (deadline.is_some(), updated),
                Action::Conform(conform) => conform.update = updated,
                _ => {}
            }
            plan.steps.push(Step { action, stack: stack.clone() });
        }
        let summary = Summary {
            resources,
            downloads: manifests.missing.len(),
            has_program: stack.program.is_some(),
            programs: plan.programs(),
            source_folders: plan.source_folders(),
            state_change: plan.state_change(),
            steps: plan.steps.iter().map(|step| step.action.name().into()).collect(),
            variables: plan.variables.clone(),
            expect: plan.expect.clone(),
            scaling: file.scaling.map(|word| word.0),
        };
        Some((plan, summary))
    }
}

fn state(path: &str, at: yaml::Span, reader: &mut Reader) -> Option<Arc<SavedStack>> {
    let saved = SavedStack::read(&reader.scenario.dir.join(path));
    reader.accept(saved.map_err(|cause| Mistake::new(at, format!("cannot read {path}: {cause}"))))
}

fn check_time_for_loads(steps: &[BoundStep], deadline: Duration, at: yaml::Span, reader: &mut Reader) {
    let time =
        |(action, ..): &BoundStep| if let Action::Load(load) = action { Some(load.least_duration()) } else { None };
    let needed = steps.iter().filter_map(time).fold(Duration::ZERO, Duration::saturating_add);
    if !needed.is_zero() && needed >= deadline {
        let mistake = Mistake::new(at, format!("the load alone takes {}", units::time(micros(needed))));
        reader.report(mistake.help("raise `deadline`, or leave it out: the default does not count time under load"));
    }
}

/// The top-level keys that no other part looks at.
fn check_frame(file: &File, reader: &mut Reader) {
    let root = &file.node;
    reader.require(root, "version", "a scenario");
    if file.version.is_some_and(|version| version != VERSION) {
        reader.report(Mistake::new(root.value_at("version"), format!("expected version {VERSION}")));
    }
    for node in [&file.name, &file.description].into_iter().flatten() {
        reader.scalar(node);
    }
    if let Some(name) =
        file.name.as_ref().filter(|name| name.text().is_some_and(|text| text.trim().is_empty() || text.contains("${")))
    {
        let mistake = Mistake::new(name.at, "a scenario's name is plain text, and not empty");
        reader.report(mistake.help("results show the variables beside the name"));
    }
    let is_misspelt =
        |key: &&String| !File::KEYS.contains(&key.as_str()) && yaml::closest(key, ["resources", "program"]).is_some();
    let has_resources = root.get("resources").is_some_and(|node| node.entries().is_none_or(|all| !all.is_empty()));
    let has_other = root.get("program").is_some()
        || root.get("state").is_some()
        || root.entries().is_some_and(|all| all.keys().any(|key| is_misspelt(&key)));
    let has_invoke =
        || reader.written("variables").into_iter().flatten().any(|(_, entry)| entry.value.get("fn::invoke").is_some());
    if !has_resources && !has_other && !has_invoke() {
        reader.report(
            Mistake::new(root.key_at("resources"), "there is nothing to run").help("add `resources` or a `program`"),
        );
    }
    if file.steps.as_ref().is_some_and(Vec::is_empty) {
        let mistake = Mistake::new(root.key_at("steps"), "there are no steps");
        reader.report(mistake.help("leave `steps` out for preview, up, up, destroy"));
    }
    if file.parallel.is_some_and(|parallel| !(1..=MAX_PARALLEL).contains(&parallel)) {
        reader.report(Mistake::new(root.value_at("parallel"), format!("`parallel` must be from 1 to {MAX_PARALLEL}")));
    }
}

/// A step's action, the variables that it sets, and those of its `update`.
type BoundStep = (Action, Variables, Variables);

fn action(keys: StepKeys, reader: &mut Reader) -> Option<BoundStep> {
    if let Some(keys) = keys.load {
        let action = Action::Load(load::load(&keys, reader));
        let [set, update] = [("set", keys.set), ("update", keys.update)]
            .map(|(key, variables)| declared_only(variables, keys.node.get(key), reader));
        if !update.is_empty() && reader.written("resources").is_none() {
            reader.report(Mistake::new(keys.node.key_at("update"), "`update` changes `resources`, not a program"));
        }
        return Some((action, set, update));
    }
    if let Some(fault::FaultStep(keys)) = keys.fault {
        let action = Action::Fault(fault::injected(&keys, reader)?);
        return Some((action, declared_only(keys.set, keys.node.get("set"), reader), Variables::new()));
    }
    if let Some(options) = keys.conform {
        if reader.scenario.root.get("program").is_some() {
            reader.report(Mistake::new(keys.node.at, "`conform` tests `resources`, and cannot run a `program`"));
        }
        let conform = Conform { preview_only: options.preview_only.unwrap_or_default(), update: None };
        return Some((
            Action::Conform(conform),
            Variables::new(),
            declared_only(options.update, options.node.get("update"), reader),
        ));
    }
    if keys.upgrade.as_ref().is_some_and(|options| options.node.get("set").is_none()) {
        let mistake = Mistake::new(keys.node.at, "`upgrade` needs a `set` that changes the provider");
        reader.report(
            mistake.help("give the provider `version: ${version}`, and write `upgrade: {set: {version: 2.0.0}}`"),
        );
    }
    let actions = [
        (Action::Preview, keys.preview),
        (Action::Up, keys.up),
        (Action::Refresh, keys.refresh),
        (Action::Destroy, keys.destroy),
        (Action::Upgrade, keys.upgrade),
    ];
    let (action, options) = actions.into_iter().find_map(|(action, options)| Some((action, options?)))?;
    Some((action, declared_only(options.set, options.node.get("set"), reader), Variables::new()))
}

/// The `variables` of a map such as `set`, less those that the scenario does not declare, which are mistakes.
fn declared_only(variables: Option<Variables>, node: Option<&Node>, reader: &mut Reader) -> Variables {
    let mut variables = variables.unwrap_or_default();
    variables.retain(|name, _| node.and_then(|node| reader.check_declared(name, node.key_at(name))).is_some());
    variables
}

/// What tells this run from others: the variables that were bound, and the scenario's own plain ones.
fn shown_variables(reader: &mut Reader) -> Variables {
    let written = reader.written("variables").into_iter().flatten();
    let names = written.map(|(name, _)| name).chain(reader.bindings.variables.keys());
    let (bound, written) = (&reader.bindings.variables, reader.scenario.root.get("variables"));
    let is_plain = |name: &str| bound.contains_key(name) || written.and_then(|all| all.get(name)?.text()).is_some();
    let shown = |name: &String| match &reader.variable(name, yaml::Span::START)?.form {
        Form::Value(value) if special::descendants(value).any(special::is_secret) => Some((name.clone(), MASK.into())),
        Form::Value(value) if is_plain(name) => Some((name.clone(), value.clone())),
        Form::Call(function, _) if function.is_secret() => Some((name.clone(), MASK.into())),
        _ => None,
    };
    names.filter_map(shown).collect()
}

fn limits(keys: file::Limits, reader: &mut Reader) -> Limits {
    if keys.memory.as_ref().is_some_and(|bytes| bytes.0 == 0) {
        reader.report(Mistake::new(keys.node.value_at("memory"), "`memory` must be more than zero"));
    }
    let default = Limits::default();
    let mut time = |key: &str, given: Option<Duration>, default: Duration| {
        if given.is_some_and(|time| time.is_zero()) {
            reader.report(Mistake::new(keys.node.value_at(key), format!("`{key}` must be longer than zero")));
        }
        given.unwrap_or(default)
    };
    let stall = time("stall", keys.stall, default.stall);
    Limits {
        deadline: time("deadline", keys.deadline, default.deadline),
        start: time("start", keys.start, default.start),
        setup: keys.start.unwrap_or(default.setup),
        stall,
        spin: time("spin", keys.spin, default.spin.min(stall)),
        exit: time("exit", keys.exit, default.exit),
        message_bytes: keys.message_bytes.map_or(default.message_bytes, |bytes| bytes.0),
        depth: keys.depth,
        memory_bytes: keys.memory.map(|bytes| bytes.0),
    }
}

fn expectation(Expect(keys): Expect, reader: &mut Reader) -> Option<Expectation> {
    reader.require(&keys.node, "kind", "an expectation");
    let applies = holds(keys.when, keys.node.get("when"), reader);
    Some(Expectation { kind: keys.kind?.0, text: keys.text.unwrap_or_default() }).filter(|_| applies)
}

/// Whether each variable of a `when` has its value, or one in its list.
fn holds(when: Option<Variables>, node: Option<&Node>, reader: &mut Reader) -> bool {
    let at = node.map(|node| node.at).unwrap_or_default();
    declared_only(when, node, reader).iter().all(|(name, wanted): (_, &Value)| {
        let actual = reader.variable(name, at).and_then(|expr| reader.evaluate(&expr, at));
        actual.is_some_and(|actual| matrix::is_among(&actual, wanted))
    })
}

fn waiver(keys: file::Waive, reader: &mut Reader) -> Option<Waiver> {
    if keys.node.get("kind").is_none() {
        reader.require(&keys.node, "rule", "a waiver without a `kind`");
    }
    reader.require(&keys.node, "reason", "a waiver");
    if keys.reason.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
        reader.report(Mistake::new(
            keys.node.value_at("reason"),
            "say why this rule may be broken, or this finding may appear",
        ));
    }
    let (rule, kind) = (keys.rule.map(|word| word.0), keys.kind.map(|word| word.0));
    Some(Waiver { rule, kind, reason: keys.reason?, urn: keys.urn, path: keys.path })
}

fn response_rule(keys: Answer, reader: &mut Reader) -> ResponseRule {
    let node = &keys.node;
    if let Some(method) = keys.method.as_deref().filter(|method| !METHODS.contains(&Method::named(method))) {
        reader.report(Mistake::unknown(node.value_at("method"), "method", method, METHODS.map(Method::name)));
    }
    if keys.withhold == Some(true) {
        reader.at_most_one(node, &["fail", "withhold"]);
    }
    if node.entries().is_none_or(|all| all.keys().all(|key| key == "method" || key == "urn")) {
        reader.report(
            Mistake::new(node.at, "this rule has no effect").help("add `delay`, `jitter`, `fail` or `withhold`"),
        );
    }
    ResponseRule {
        method: keys.method.as_deref().map(Method::named),
        urn: keys.urn,
        delay: keys.delay.unwrap_or_default(),
        jitter: keys.jitter.unwrap_or_default(),
        fail: keys.fail,
        withhold: keys.withhold.unwrap_or_default(),
    }
}
