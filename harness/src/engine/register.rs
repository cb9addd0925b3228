//! Turns a registration into the steps that bring its resource about.

use std::sync::Arc;

use model::urn::{self, PROVIDER_PREFIX, STACK_TYPE, Urn};
use pulumi_stress_proto::Bag;
use scenario::asset;

use super::{
    Deployment, Failed,
    audit::Asked,
    diff,
    hooks::Operation,
    marshal::{self, Keep},
    provider::{Made, Provider, Unmade},
    state::{Goal, Origin, State},
};

/// What Check and Diff decided.
enum Step {
    Create,
    Same(Arc<State>),
    Update(Arc<State>),
    /// The old one is deleted once the program has ended.
    CreateFirst(Arc<State>),
    /// These go first, in this order; the last is the old one.
    DeleteFirst(Vec<Arc<State>>),
}

impl Deployment {
    /// Registers a resource or a local component, and waits until it is as its goal says.
    pub(super) async fn register(self: &Arc<Self>, mut goal: Goal) -> Result<Arc<State>, Failed> {
        let urn = self.settle(None, self.admit(&goal))?;
        let registering = async {
            goal.inputs = self.take_in(&goal.inputs)?;
            self.widen_dependencies(&mut goal);
            if !goal.custom {
                Box::pin(self.register_component(urn.clone(), goal)).await
            } else if goal.type_token.starts_with(PROVIDER_PREFIX) {
                Box::pin(self.register_provider(urn.clone(), goal)).await
            } else {
                self.register_custom(urn.clone(), goal).await
            }
        };
        self.settle(Some(&urn), registering.await)
    }

    /// Makes a program's values the engine's, and sees to it that their secrets are masked from now on.
    pub(super) fn take_in(&self, inputs: &Bag) -> Result<Bag, Failed> {
        let marks = inputs.scan()?.marks;
        if marks.unrecognised {
            return Err(Failed::Invalid("the inputs hold a special value that Pulumi does not define".into()));
        }
        let mut inputs = if marks.output { Keep::STATE.apply(inputs)? } else { inputs.clone() };
        if marks.secret || marks.output {
            self.engine.recorder.learn_secrets(inputs.bytes());
        }
        if marks.asset {
            let mut tree = inputs.decode()?.into();
            asset::add_hashes(&mut tree, self.program_dir()).map_err(Failed::Invalid)?;
            inputs = Bag::from_value(&tree);
        }
        Ok(inputs)
    }

    /// Gives the goal its URN, which must be new, under a parent that exists.
    pub(super) fn admit(&self, goal: &Goal) -> Result<Urn, Failed> {
        let parent = goal.links.parent.as_ref();
        let urn = self.urn(parent.map(|parent| &**parent), &goal.type_token, &goal.name);
        let mut ledger = self.ledger.lock();
        if let Some(parent) = parent.filter(|parent| !ledger.registered.contains_key(*parent)) {
            return Err(Failed::Invalid(format!("the parent of {urn} was never registered: {parent}")));
        }
        if goal.type_token == STACK_TYPE && parent.is_none() {
            // A scenario's resources and its program share one root.
            ledger.root = Some(urn.clone());
            ledger.registered.entry(urn.clone()).or_default();
            return Ok(urn);
        }
        if ledger.registered.contains_key(&urn) {
            return Err(Failed::Invalid(format!("two resources have the URN {urn}; give one of them another name")));
        }
        ledger.registered.insert(urn.clone(), None);

        let mut providers = parent.and_then(|parent| ledger.inherited.get(parent)).cloned().unwrap_or_default();
        providers.extend(goal.provider.by_package.clone());
        providers.extend(
            goal.provider
                .explicit
                .clone()
                .map(|explicit| (urn::package_of(urn::type_of(urn::of_reference(&explicit))).into(), explicit)),
        );
        if !providers.is_empty() {
            ledger.inherited.insert(urn.clone(), providers);
        }
        Ok(urn)
    }

    /// SDKs expand a dependency on a component to its children, but cannot see into a remote one.
    fn widen_dependencies(&self, goal: &mut Goal) {
        let ledger = self.ledger.lock();
        if !ledger.contents.is_empty() {
            let named = goal
                .links
                .dependencies
                .iter()
                .flat_map(|list| list.iter())
                .chain(goal.links.by_input.values().flatten());
            let contents: Vec<_> = named.filter_map(|urn| ledger.contents.get(urn)).cloned().collect();
            goal.links.dependencies.extend(contents);
        }
    }

    /// The resource as the last step left it, under its URN or an alias.
    pub(super) fn old_state(&self, urn: &Urn, goal: &Goal) -> Option<Arc<State>> {
        let (mut ledger, mut snapshot) = (self.ledger.lock(), self.engine.snapshot.lock());
        let inherited = goal.links.parent.as_ref().and_then(|parent| Some((parent, ledger.aliases.get(parent)?)));
        let under_old_parents = inherited.into_iter().flat_map(|(parent, aliases)| {
            aliases.iter().map(move |alias| {
                // A child named after its parent follows the parent's change of name.
                let rest = goal.name.strip_prefix(urn::name_of(parent));
                let name = rest.map_or(goal.name.clone(), |rest| format!("{}{rest}", urn::name_of(alias)));
                self.urn(Some(alias), &goal.type_token, &name)
            })
        });
        let aliases: Vec<_> = goal.aliases.iter().cloned().chain(under_old_parents).collect();
        let is_free = |alias: &&Urn| !ledger.registered.contains_key(*alias) && !ledger.renamed.contains_key(*alias);
        let old =
            [urn].into_iter().chain(aliases.iter().filter(is_free)).find_map(|urn| snapshot.current.get(urn)).cloned();
        if !aliases.is_empty() {
            ledger.aliases.insert(urn.clone(), aliases);
        }
        let old = old.filter(|old| !ledger.vacated.contains(&old.urn))?;
        if old.urn == *urn {
            return Some(old);
        }
        ledger.renamed.insert(old.urn.clone(), urn.clone());
        let renamed = Arc::new(State { urn: urn.clone(), ..State::clone(&old) });
        if !self.preview {
            snapshot.current.swap_remove(&old.urn);
            snapshot.put(&renamed);
            snapshot.journal.forget(&old);
        }
        Some(renamed)
    }

    /// Notes that a registration is done.
    pub(super) fn commit(&self, state: State) -> Arc<State> {
        let state = Arc::new(state);
        self.ledger.lock().registered.insert(state.urn.clone(), Some(state.clone()));
        if !self.preview {
            self.engine.snapshot.lock().put(&state);
        }
        state
    }

    /// Leaves a replaced resource to be deleted once the program has ended.
    pub(super) fn condemn(&self, old: &Arc<State>) {
        self.ledger.lock().replaced.insert(old.urn.clone());
        if !self.preview {
            self.engine.snapshot.lock().condemned.push(old.clone());
        }
    }

    async fn register_component(&self, urn: Urn, goal: Goal) -> Result<Arc<State>, Failed> {
        self.proceed()?;
        let old = self.old_state(&urn, &goal);
        let state = State { urn, inputs: goal.inputs, links: goal.links, options: goal.options, ..State::default() };
        match &old {
            None => self.hook(Operation::Create, true, None, Some(&state)).await?,
            Some(old) if diff::has_changes(&diff::decided(Default::default(), &old.inputs, &state.inputs)?) => {
                self.hook(Operation::Update, true, Some(old), Some(&state)).await?;
            }
            Some(_) => return Ok(self.commit(state)),
        }
        self.callbacks.await_outputs(&state, old);
        Ok(self.commit(state))
    }

    /// Gives a component, or the stack, its outputs.
    pub(super) async fn register_outputs(&self, urn: &Urn, outputs: &Bag) -> Result<(), Failed> {
        let state = {
            let mut ledger = self.ledger.lock();
            let state = ledger.registered.get(urn).cloned().flatten();
            let state = state.ok_or_else(|| {
                Failed::Invalid(format!("outputs were registered for {urn}, which is not registered itself"))
            })?;
            if !ledger.outputs_registered.insert(urn.clone()) {
                return Err(Failed::Invalid(format!("the outputs of {urn} were registered twice")));
            }
            state
        };
        let state = self.commit(State { outputs: self.take_in(outputs)?, ..State::clone(&state) });
        match self.callbacks.outputs_arrived(urn) {
            Some(None) => self.hook(Operation::Create, false, None, Some(&state)).await,
            Some(Some(old)) => self.hook(Operation::Update, false, Some(&old), Some(&state)).await,
            None => Ok(()),
        }
    }

    async fn register_custom(self: &Arc<Self>, urn: Urn, goal: Goal) -> Result<Arc<State>, Failed> {
        let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
        let mut old = self.old_state(&urn, &goal).filter(|old| old.origin != Origin::External);
        let Goal { inputs, links, options, import, .. } = goal;
        let mut new =
            State { urn, inputs, links, options, provider: Some(provider.reference.clone()), ..State::default() };
        if let Some(state) = self.survey_resource(&provider, &new, old.as_ref(), import.is_some()) {
            return Ok(state);
        }
        self.engine.audit.watch_secrets(&new.urn, &new.inputs);
        let import =
            import.filter(|id| old.as_ref().is_none_or(|old| old.import_id.as_ref().or(old.id.as_ref()) != Some(id)));
        if let Some(id) = &import {
            old = Some(Box::pin(self.import(&provider, &new, id, old)).await?);
        }

        new.asked = Some(Asked { inputs: new.inputs.clone(), setting: provider.setting });
        let step = {
            let _turn = self.planning_turn().await?;
            self.settle(Some(&new.urn.clone()), self.plan(&provider, old, &mut new).await)?
        };
        match &step {
            Step::Same(_) => {}
            Step::Update(old) => Box::pin(self.rehearse(&provider, Some(old), &new)).await?,
            _ => Box::pin(self.rehearse(&provider, None, &new)).await?,
        }
        let (change, state) = match step {
            Step::Same(old) => (
                if import.is_some() { "import" } else { "same" },
                self.commit(new.continuing(&old, old.outputs.clone())?),
            ),
            Step::Update(old) => {
                (if import.is_some() { "import" } else { "update" }, self.update(&provider, &old, new).await?)
            }
            Step::Create => {
                let was_vacated = self.ledger.lock().vacated.contains(&new.urn);
                (if was_vacated { "replace" } else { "create" }, self.create(&provider, new, None).await?)
            }
            Step::CreateFirst(_) | Step::DeleteFirst(_) if import.is_some() => {
                return Err(Failed::Invalid(
                    "the resource to import differs from its inputs so much that it would be replaced".into(),
                ));
            }
            Step::CreateFirst(old) => ("replace", self.create(&provider, new, Some(&old)).await?),
            Step::DeleteFirst(doomed) => {
                Box::pin(self.delete_ahead(doomed)).await?;
                ("replace", self.create(&provider, new, None).await?)
            }
        };
        self.count(change);
        self.reach(&state.urn, if matches!(change, "update" | "replace") { "Update" } else { "Create" });
        Ok(state)
    }

    /// Leaves the checked inputs in `new`.
    async fn plan(
        self: &Arc<Self>,
        provider: &Provider,
        old: Option<Arc<State>>,
        new: &mut State,
    ) -> Result<Step, Failed> {
        let (seed, options, original) = (self.seed_for(&new.urn), new.options.clone(), new.inputs.clone());
        let Some(old) = old.filter(|old| !self.ledger.lock().vacated.contains(&old.urn)) else {
            new.inputs = provider.check(&new.urn, None, &original, seed, self.preview).await?;
            return Ok(Step::Create);
        };
        let news = diff::ignoring(&options.ignore_changes, &old.inputs, &original)?;
        new.inputs = provider.check(&new.urn, Some(&old), &news, seed, self.preview).await?;

        let mut delete_first = false;
        let follows_another = options
            .replace_with
            .iter()
            .map(String::as_str)
            .chain(options.deleted_with.as_deref())
            .any(|other| self.ledger.lock().replaced.contains(other));
        if !follows_another && !Box::pin(self.provider_forces_replacement(&old, provider)).await? {
            let diff = provider.diff(&old, &new.inputs, &options.ignore_changes, self.preview).await?;
            self.audit_diff(provider, &old, new, Some(&diff));
            if !diff::needs_replacement(&diff, &options.replace_on_changes) {
                return Ok(if diff::has_changes(&diff) || old.unfinished {
                    Step::Update(old)
                } else {
                    Step::Same(old)
                });
            }
            delete_first = diff.delete_before_replace;
        } else if !follows_another {
            self.audit_diff(provider, &old, new, None);
        }
        if old.options.protect && options.protect {
            return Err(Failed::Invalid("the resource needs replacing, but is protected".into()));
        }
        // The new one must not inherit the old one's defaults, such as a generated name.
        new.inputs = provider.check(&new.urn, None, &original, seed, self.preview).await?;
        if options.delete_before_replace.unwrap_or(delete_first) {
            return Ok(Step::DeleteFirst(Box::pin(self.vacate(old)).await?));
        }
        Ok(Step::CreateFirst(old))
    }

    async fn create(
        &self,
        provider: &Provider,
        new: State,
        replaced: Option<&Arc<State>>,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.worker().await?;
        self.hook(Operation::Create, true, None, Some(&new)).await?;
        let attempt = async || {
            if !self.preview {
                self.engine.snapshot.lock().doubt(&new.urn, true);
            }
            let made = provider.create(&new.urn, &new.inputs, new.options.timeouts.create, self.preview).await;
            if !self.preview && !matches!(made, Err(Unmade { uncertain: true, .. })) {
                self.engine.snapshot.lock().doubt(&new.urn, false);
            }
            made
        };
        let mut errors = Vec::new();
        let made = loop {
            match attempt().await {
                Err(unmade)
                    if self.should_retry(Operation::Create, None, Some(&new), &unmade.failed, &mut errors).await? => {}
                made => break made,
            }
        };
        let state = self.keep(made, |Made { id, outputs, .. }| {
            replaced.inspect(|old| self.condemn(old));
            Ok(State { id: Some(id), outputs: new.guarded(&outputs)?, ..new })
        })?;
        self.hook(Operation::Create, false, None, Some(&state)).await?;
        Ok(state)
    }

    async fn update(&self, provider: &Provider, old: &State, new: State) -> Result<Arc<State>, Failed> {
        let _worker = self.worker().await?;
        self.hook(Operation::Update, true, Some(old), Some(&new)).await?;
        let mut errors = Vec::new();
        let made = loop {
            match provider.update(old, &new, self.preview).await {
                Err(unmade)
                    if self
                        .should_retry(Operation::Update, Some(old), Some(&new), &unmade.failed, &mut errors)
                        .await? => {}
                made => break made,
            }
        };
        // After half an update the old inputs stand, so that the next Diff still sees the change.
        let inputs = if made.is_ok() { new.inputs.clone() } else { old.inputs.clone() };
        let state = self.keep(made, |made| State { inputs, ..new }.continuing(old, made.outputs))?;
        self.hook(Operation::Update, false, Some(old), Some(&state)).await?;
        Ok(state)
    }

    /// Commits what a Create or Update left, even if it failed half-way.
    fn keep(
        &self,
        made: Result<Made, Unmade>,
        state: impl FnOnce(Made) -> Result<State, Failed>,
    ) -> Result<Arc<State>, Failed> {
        match made {
            Ok(made) => Ok(self.commit(state(made)?)),
            Err(Unmade { failed, partial, .. }) => {
                if let Some(partial) = partial {
                    self.commit(State { unfinished: true, ..state(*partial)? });
                }
                // Before the worker is given back, so that nothing else starts.
                self.settle(None, Err(failed))
            }
        }
    }
}

impl State {
    /// This, as the same object in the world that `old` was.
    fn continuing(self, old: &State, outputs: Bag) -> Result<State, Failed> {
        let (id, import_id) = (old.id.clone(), old.import_id.clone());
        Ok(State { id, import_id, origin: old.origin, outputs: self.guarded(&outputs)?, ..self })
    }

    /// Outputs in which those are secret that the program wants so, or that have the name of a secret input.
    pub(super) fn guarded(&self, outputs: &Bag) -> Result<Bag, Failed> {
        let secret_inputs =
            self.inputs.root().members().filter(|(_, input)| marshal::is_secret(*input)).map(|(key, _)| key);
        let keys: Vec<_> = secret_inputs.chain(self.options.secret_outputs.iter().map(String::as_str)).collect();
        Ok(if keys.is_empty() { outputs.clone() } else { marshal::make_secret(outputs, |key| keys.contains(&key))? })
    }
}
