//! The built-in program, which registers a scenario's `resources`.

use std::{collections::VecDeque, sync::Arc};

use futures_util::{StreamExt, stream::FuturesUnordered};
use model::{
    Method,
    timeline::EngineEvent,
    urn::{self, STACK_TYPE, Urn},
};
use pulumi_stress_proto::{
    Bag,
    rpc::{self, alias},
    special,
};
use scenario::{Alias, Declaration, Invoke, Member, Outcome, Resource, Stack};

use super::{
    Change, Deployment, Failed, hooks,
    marshal::Keep,
    state::{GivenOptions, Goal, Links, Options, ProviderChoice},
};

/// Registrations in flight for each worker: enough to keep the planner and the pool busy, and few enough to be cheap.
const AHEAD: usize = 4;

/// Which members may start, and what those that are done gave.
struct Schedule<'a> {
    declarations: &'a [Declaration],
    entries: Vec<Entry>,
    /// Declarations whose needs are met, each with its next member.
    ready: VecDeque<(usize, usize)>,
}

#[derive(Default)]
struct Entry {
    unmet_needs: usize,
    unfinished_members: usize,
    dependents: Vec<usize>,
    /// Kept only if anything depends on them.
    outcomes: Vec<Option<Outcome>>,
    done: Arc<[Outcome]>,
}

impl<'a> Schedule<'a> {
    fn new(declarations: &'a [Declaration]) -> Self {
        let mut entries: Vec<Entry> = Vec::new();
        for (index, Declaration { needs, count, .. }) in declarations.iter().enumerate() {
            needs.iter().for_each(|&need| entries[need].dependents.push(index));
            entries.push(Entry { unmet_needs: needs.len(), unfinished_members: *count, ..Entry::default() });
        }
        let ready =
            (0..entries.len()).filter(|&index| entries[index].unmet_needs == 0).map(|index| (index, 0)).collect();
        Self { declarations, entries, ready }
    }

    fn next(&mut self) -> Option<(usize, usize)> {
        loop {
            let (declaration, member) = self.ready.pop_front()?;
            match self.declarations[declaration].count {
                0 => self.complete(declaration),
                count if member + 1 < count => {
                    self.ready.push_front((declaration, member + 1));
                    return Some((declaration, member));
                }
                _ => return Some((declaration, member)),
            }
        }
    }

    fn finish(&mut self, (declaration, member): (usize, usize), outcome: Outcome) {
        let entry = &mut self.entries[declaration];
        if !entry.dependents.is_empty() {
            entry.outcomes.resize(self.declarations[declaration].count, None);
            entry.outcomes[member] = Some(outcome);
        }
        entry.unfinished_members -= 1;
        if entry.unfinished_members == 0 {
            self.complete(declaration);
        }
    }

    fn complete(&mut self, declaration: usize) {
        let entry = &mut self.entries[declaration];
        entry.done = std::mem::take(&mut entry.outcomes).into_iter().flatten().collect();
        for dependent in std::mem::take(&mut entry.dependents) {
            self.entries[dependent].unmet_needs -= 1;
            if self.entries[dependent].unmet_needs == 0 {
                self.ready.push_back((dependent, 0));
            }
        }
    }
}

impl Deployment {
    pub async fn register_declared(self: &Arc<Self>, Stack { declarations, .. }: &Stack) -> Result<(), Failed> {
        if declarations.is_empty() {
            return Ok(());
        }
        let root = self.register_root().await?;
        let mut schedule = Schedule::new(declarations);
        // One at a time, a crash has only one suspect.
        let ahead = if self.control.skips_refused && self.engine.parallel == 1 { 1 } else { AHEAD };
        let mut in_flight = FuturesUnordered::new();
        loop {
            while in_flight.len() < self.engine.parallel.saturating_mul(ahead)
                && self.control.proceed().is_ok()
                && let Some(place @ (declaration, index)) = schedule.next()
            {
                let member =
                    declarations[declaration].members.member(index, &|need| schedule.entries[need].done.clone());
                let root = &root;
                in_flight.push(async move {
                    let outcome =
                        match member {
                            Ok(Member::Resource(resource)) => self.register_unless_refused(*resource, root).await,
                            Ok(Member::Invoke(invoke)) => Box::pin(self.invoke_declared(invoke)).await,
                            Ok(Member::Outputs(outputs)) => self
                                .register_outputs(root, &outputs)
                                .await
                                .map(|()| Outcome { urn: root.clone(), id: None, outputs, partial: self.preview }),
                            Err(problem) => Err(Failed::Invalid(problem)),
                        };
                    (place, self.control.settle(None, outcome))
                });
            }
            match in_flight.next().await {
                Some((place, Ok(outcome))) => schedule.finish(place, outcome),
                Some((_, Err(_))) => {}
                None => return self.control.proceed(),
            }
        }
    }

    /// Registers the stack, which is the parent of the scenario's resources.
    pub async fn register_root(self: &Arc<Self>) -> Result<Urn, Failed> {
        let stack = Goal {
            type_token: STACK_TYPE.into(),
            name: format!("{}-{}", self.engine.project, self.engine.stack_name),
            ..Goal::default()
        };
        Ok(self.register(stack).await?.urn.clone())
    }

    pub async fn register_unless_refused(self: &Arc<Self>, resource: Resource, root: &Urn) -> Result<Outcome, Failed> {
        if !self.preview && super::marshal::marks(&resource.inputs).unknown {
            let problem = format!("{} has an unknown input, which only a preview can take", resource.name);
            return Err(Failed::Invalid(problem));
        }
        let key = self.control.skips_refused.then(|| (resource.type_token.clone(), resource.name.clone()));
        if key.as_ref().is_some_and(|key| self.registrations.lock().refused.contains(key)) {
            return Err(Failed::Tolerated("it was refused before".into()));
        }
        let outcome = self.register_resource(resource, root).await;
        if let (Err(Failed::Tolerated(_)), Some(key)) = (&outcome, key) {
            self.registrations.lock().refused.insert(key);
            self.count(Change::Refused);
        }
        outcome
    }

    async fn register_resource(self: &Arc<Self>, resource: Resource, root: &Urn) -> Result<Outcome, Failed> {
        let (verbatim, read) = (resource.verbatim, resource.read.clone());
        let mut goal = self.with_inheritance(self.goal_of(resource, root)?);
        if !verbatim && !goal.type_token.starts_with("pulumi:") {
            let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
            let schema = self.engine.schemas.of(self, urn::package_of(&goal.type_token), &provider).await?;
            if let Some((token, resource_type)) = schema.find(&goal.type_token) {
                goal.type_token.clone_from(token);
                for fact in schema.stray_inputs(token, resource_type, &goal.inputs) {
                    if !self.engine.recorder.with_history(|history| history.engine.contains(&fact)) {
                        self.control.record(fact);
                    }
                }
                goal.inputs = resource_type.complete(&goal.inputs)?;
                if resource_type.is_component {
                    goal.links.spell_out(&goal.inputs);
                    goal.as_given.timeouts = Some(hooks::spelled(goal.options.timeouts));
                    let component = Box::pin(self.construct(goal)).await?;
                    return Ok(Outcome {
                        urn: component.urn,
                        id: None,
                        outputs: component.outputs,
                        partial: self.preview,
                    });
                }
            }
        }
        let state = match read {
            Some(id) => Box::pin(self.read_external(goal, id)).await?,
            None => self.register(goal).await?,
        };
        let id = Some(if state.id().is_empty() { special::UNKNOWN } else { state.id() }.to_owned());
        Ok(Outcome {
            urn: state.urn.clone(),
            id,
            outputs: state.outputs.clone(),
            partial: self.preview || state.id().is_empty(),
        })
    }

    fn goal_of(&self, resource: Resource, root: &Urn) -> Result<Goal, Failed> {
        let fixed = &*resource.fixed;
        if !fixed.hide_diffs.is_empty() {
            self.control.record(EngineEvent::OptionIgnored { option: "hideDiffs".into() });
        }
        let trigger = resource.replacement_trigger.map(|value| Bag::from_value(&serde_json::json!({"value": value})));
        Ok(Goal {
            type_token: resource.type_token,
            name: resource.name,
            custom: true,
            inputs: resource.inputs,
            links: Links {
                parent: Some(resource.parent.unwrap_or(root.clone())),
                dependencies: resource.depends_on,
                by_input: resource.input_dependencies,
            },
            provider: ProviderChoice {
                explicit: resource.provider,
                by_package: resource.providers.into_iter().map(super::registry::by_package).collect(),
                version: fixed.version.clone(),
                download_url: fixed.plugin_download_url.clone(),
                package_ref: None,
            },
            aliases: resource.aliases.into_iter().map(wire_alias).collect(),
            import: resource.import,
            options: Arc::new(Options {
                delete_before_replace: fixed.delete_before_replace,
                ignore_changes: fixed.ignore_changes.clone(),
                replace_on_changes: fixed.replace_on_changes.clone(),
                replace_with: resource.replace_with.iter().map(ToString::to_string).collect(),
                secret_outputs: fixed.additional_secret_outputs.clone(),
                timeouts: fixed.timeouts,
                deleted_with: resource.deleted_with,
                replacement_trigger: self.accept(&trigger.unwrap_or_default())?,
                ..Options::default()
            }),
            env_var_mappings: fixed.env_var_mappings.clone(),
            as_given: GivenOptions { protect: fixed.protect, retain_on_delete: fixed.retain_on_delete, timeouts: None },
            migrations: Vec::new(),
        })
    }

    async fn invoke_declared(
        self: &Arc<Self>,
        Invoke { token, arguments, provider, parent, depends_on, version, plugin_download_url }: Invoke,
    ) -> Result<Outcome, Failed> {
        let mut outcome = Outcome { urn: Urn::default(), id: None, outputs: Default::default(), partial: true };
        // Like the SDKs, a preview does not call a function whose arguments it does not know.
        if !super::marshal::marks(&arguments).unknown {
            let explicit =
                provider.or_else(|| self.registrations.lock().handed_down(parent.as_deref()?, urn::package_of(&token)));
            let choice =
                ProviderChoice { explicit, version, download_url: plugin_download_url, ..ProviderChoice::default() };
            let token = self.full_function_token(token, &choice).await?;
            if let Some(response) = self.invoke(&token, &arguments, &choice, depends_on).await? {
                (outcome.outputs, outcome.partial) = (Keep::STATE.apply(&response.r#return.into())?, false);
                if !super::builtin::serves(&token) {
                    let provider = self.provider_for(&token, &choice, None).await?;
                    provider.plugin.refuse_failures(Method::Invoke, &token, &response.failures)?;
                    outcome.partial = !provider.configured;
                }
            }
        }
        Ok(outcome)
    }
}

fn wire_alias(alias: Alias) -> rpc::Alias {
    let alias = match alias {
        Alias::Urn(urn) => alias::Alias::Urn(urn),
        Alias::Parts { name, type_token, stack, project, parent, has_no_parent } => {
            let parent = parent
                .map(alias::spec::Parent::ParentUrn)
                .or(has_no_parent.then_some(alias::spec::Parent::NoParent(true)));
            alias::Alias::Spec(alias::Spec { name, r#type: type_token, stack, project, parent })
        }
    };
    rpc::Alias { alias: Some(alias) }
}
