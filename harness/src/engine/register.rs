//! Turns a registration into the steps that bring its resource about.

use std::sync::Arc;

use model::urn::{self, PROVIDER_PREFIX, Urn};
use pulumi_stress_proto::Bag;
use scenario::asset;

use super::{
    Change, Deployment, Failed, diff,
    hooks::Operation,
    marshal::{self, Keep},
    provider::{FailedWrite, Provider, Returned},
    state::{Goal, Origin, Requested, State},
};

/// What Check and Diff decided.
enum Decision {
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
        let urn = self.control.settle(None, self.admit(&goal))?;
        let registering = async {
            goal.inputs = self.accept(&goal.inputs)?;
            self.registrations.lock().widen_dependencies(&mut goal);
            if !goal.custom {
                Box::pin(self.register_component(urn.clone(), goal)).await
            } else if goal.type_token.starts_with(PROVIDER_PREFIX) {
                Box::pin(self.register_provider(urn.clone(), goal)).await
            } else {
                self.register_custom(urn.clone(), goal).await
            }
        };
        self.control.settle(Some(&urn), registering.await)
    }

    /// Makes a program's values the engine's, and sees to it that their secrets are masked from now on.
    pub(super) fn accept(&self, inputs: &Bag) -> Result<Bag, Failed> {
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
        let urn = self.urn(goal.links.parent.as_deref(), &goal.type_token, &goal.name);
        self.registrations.lock().admit(&urn, goal).map(|()| urn)
    }

    /// The resource as the last step left it, under its URN or an alias.
    pub(super) fn old_state(&self, urn: &Urn, goal: &Goal) -> Option<Arc<State>> {
        let (mut registrations, mut snapshot) = (self.registrations.lock(), self.engine.snapshot.lock());
        let inherited =
            goal.links.parent.as_ref().and_then(|parent| Some((parent, registrations.aliases.get(parent)?)));
        let under_old_parents = inherited.into_iter().flat_map(|(parent, aliases)| {
            aliases.iter().map(move |alias| {
                // A child named after its parent follows the parent's change of name.
                let rest = goal.name.strip_prefix(urn::name_of(parent));
                let name = rest.map_or(goal.name.clone(), |rest| format!("{}{rest}", urn::name_of(alias)));
                self.urn(Some(alias), &goal.type_token, &name)
            })
        });
        let aliases: Vec<_> = goal.aliases.iter().cloned().chain(under_old_parents).collect();
        let is_free = |alias: &&Urn| {
            !registrations.registered.contains_key(*alias) && !registrations.renamed.contains_key(*alias)
        };
        let old =
            [urn].into_iter().chain(aliases.iter().filter(is_free)).find_map(|urn| snapshot.current.get(urn)).cloned();
        if !aliases.is_empty() {
            registrations.aliases.insert(urn.clone(), aliases);
        }
        let old = old.filter(|old| !registrations.deleted_early.contains(&old.urn))?;
        if old.urn == *urn {
            return Some(old);
        }
        registrations.renamed.insert(old.urn.clone(), urn.clone());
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
        self.registrations.lock().registered.insert(state.urn.clone(), Some(state.clone()));
        if !self.preview {
            self.engine.snapshot.lock().put(&state);
        }
        state
    }

    /// Leaves a replaced resource to be deleted once the program has ended.
    pub(super) fn delete_later(&self, old: &Arc<State>) {
        self.registrations.lock().replaced.insert(old.urn.clone());
        if !self.preview {
            self.engine.snapshot.lock().pending_delete.push(old.clone());
        }
    }

    async fn register_component(&self, urn: Urn, goal: Goal) -> Result<Arc<State>, Failed> {
        self.control.proceed()?;
        let old = self.old_state(&urn, &goal);
        let state = State { urn, inputs: goal.inputs, links: goal.links, options: goal.options, ..State::default() };
        match &old {
            None => self.callbacks.hook(Operation::Create, true, None, Some(&state)).await?,
            Some(old) if diff::has_changes(&diff::decided(Default::default(), &old.inputs, &state.inputs)?) => {
                self.callbacks.hook(Operation::Update, true, Some(old), Some(&state)).await?;
            }
            Some(_) => return Ok(self.commit(state)),
        }
        self.callbacks.await_outputs(&state, old);
        Ok(self.commit(state))
    }

    /// Gives a component, or the stack, its outputs.
    pub(super) async fn register_outputs(&self, urn: &Urn, outputs: &Bag) -> Result<(), Failed> {
        let state = {
            let mut registrations = self.registrations.lock();
            let state = registrations.registered.get(urn).cloned().flatten();
            let state = state.ok_or_else(|| {
                Failed::Invalid(format!("outputs were registered for {urn}, which is not registered itself"))
            })?;
            if !registrations.outputs_registered.insert(urn.clone()) {
                return Err(Failed::Invalid(format!("the outputs of {urn} were registered twice")));
            }
            state
        };
        let state = self.commit(State { outputs: self.accept(outputs)?, ..State::clone(&state) });
        match self.callbacks.outputs_arrived(urn) {
            Some(None) => self.callbacks.hook(Operation::Create, false, None, Some(&state)).await,
            Some(Some(old)) => self.callbacks.hook(Operation::Update, false, Some(&old), Some(&state)).await,
            None => Ok(()),
        }
    }

    async fn register_custom(self: &Arc<Self>, urn: Urn, goal: Goal) -> Result<Arc<State>, Failed> {
        let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
        let mut old = self.old_state(&urn, &goal).filter(|old| old.origin != Origin::External);
        let Goal { inputs, links, options, import, .. } = goal;
        let mut new =
            State { urn, inputs, links, options, provider: Some(provider.reference.clone()), ..State::default() };
        let is_import = import.is_some();
        if let Some(state) =
            self.observers.iter().find_map(|one| one.substitute(&provider, &new, old.as_ref(), is_import))
        {
            self.registrations.lock().registered.insert(new.urn, Some(state.clone()));
            return Ok(state);
        }
        self.observers.each(|observer| observer.registering(&new.urn, &new.inputs));
        let import =
            import.filter(|id| old.as_ref().is_none_or(|old| old.import_id.as_ref().or(old.id.as_ref()) != Some(id)));
        if let Some(id) = &import {
            old = Some(Box::pin(self.import(&provider, &new, id, old)).await?);
        }

        new.requested = Some(Requested { inputs: new.inputs.clone(), config_digest: provider.config_digest });
        let decision = {
            let _turn = self.control.planning_turn().await?;
            self.control.settle(Some(&new.urn.clone()), self.plan(&provider, old, &mut new).await)?
        };
        match &decision {
            Decision::Same(_) => {}
            Decision::Update(old) => self.observers.before_write(&provider, Some(old), &new).await?,
            _ => self.observers.before_write(&provider, None, &new).await?,
        }
        let (change, state) = match decision {
            Decision::Same(old) => (
                if import.is_some() { Change::Import } else { Change::Same },
                self.commit(new.continuing(&old, old.outputs.clone())?),
            ),
            Decision::Update(old) => (
                if import.is_some() { Change::Import } else { Change::Update },
                self.update(&provider, &old, new).await?,
            ),
            Decision::Create => {
                let was_deleted = self.registrations.lock().deleted_early.contains(&new.urn);
                (if was_deleted { Change::Replace } else { Change::Create }, self.create(&provider, new, None).await?)
            }
            Decision::CreateFirst(_) | Decision::DeleteFirst(_) if import.is_some() => {
                return Err(Failed::Invalid(
                    "the resource to import differs from its inputs so much that it would be replaced".into(),
                ));
            }
            Decision::CreateFirst(old) => (Change::Replace, self.create(&provider, new, Some(&old)).await?),
            Decision::DeleteFirst(to_delete) => {
                Box::pin(self.delete_ahead(to_delete)).await?;
                (Change::Replace, self.create(&provider, new, None).await?)
            }
        };
        self.count(change);
        self.observers.each(|observer| observer.registered(&state, change));
        Ok(state)
    }

    /// Leaves the checked inputs in `new`.
    async fn plan(
        self: &Arc<Self>,
        provider: &Provider,
        old: Option<Arc<State>>,
        new: &mut State,
    ) -> Result<Decision, Failed> {
        let (seed, options, original) = (self.seed_for(&new.urn), new.options.clone(), new.inputs.clone());
        let Some(old) = old.filter(|old| !self.registrations.lock().deleted_early.contains(&old.urn)) else {
            new.inputs = provider.check(&new.urn, None, &original, seed, self.preview).await?;
            return Ok(Decision::Create);
        };
        let news = diff::ignoring(&options.ignore_changes, &old.inputs, &original)?;
        new.inputs = provider.check(&new.urn, Some(&old), &news, seed, self.preview).await?;

        let mut delete_first = false;
        let follows_another = options
            .replace_with
            .iter()
            .map(String::as_str)
            .chain(options.deleted_with.as_deref())
            .any(|other| self.registrations.lock().replaced.contains(other));
        if !follows_another && !Box::pin(self.provider_forces_replacement(&old, provider)).await? {
            let diff = provider.diff(&old, &new.inputs, &options.ignore_changes, self.preview).await?;
            self.observers.each(|observer| observer.diffed(provider, &old, new, Some(&diff)));
            if !diff::needs_replacement(&diff, &options.replace_on_changes) {
                return Ok(if diff::has_changes(&diff) || old.unfinished {
                    Decision::Update(old)
                } else {
                    Decision::Same(old)
                });
            }
            delete_first = diff.delete_before_replace;
        } else if !follows_another {
            self.observers.each(|observer| observer.diffed(provider, &old, new, None));
        }
        if old.options.protect && options.protect {
            return Err(Failed::Invalid("the resource needs replacing, but is protected".into()));
        }
        // The new one must not inherit the old one's defaults, such as a generated name.
        new.inputs = provider.check(&new.urn, None, &original, seed, self.preview).await?;
        if options.delete_before_replace.unwrap_or(delete_first) {
            return Ok(Decision::DeleteFirst(Box::pin(self.plan_early_deletes(old)).await?));
        }
        Ok(Decision::CreateFirst(old))
    }

    async fn create(
        &self,
        provider: &Provider,
        new: State,
        replaced: Option<&Arc<State>>,
    ) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        self.callbacks.hook(Operation::Create, true, None, Some(&new)).await?;
        let attempt = async || {
            if !self.preview {
                self.engine.snapshot.lock().set_create_pending(&new.urn, true);
            }
            let made = provider.create(&new.urn, &new.inputs, new.options.timeouts.create, self.preview).await;
            if !self.preview && !matches!(made, Err(FailedWrite { uncertain: true, .. })) {
                self.engine.snapshot.lock().set_create_pending(&new.urn, false);
            }
            made
        };
        let mut errors = Vec::new();
        let made = loop {
            match attempt().await {
                Err(failure)
                    if self
                        .callbacks
                        .should_retry(Operation::Create, None, Some(&new), &failure.failed, &mut errors)
                        .await? => {}
                made => break made,
            }
        };
        let state = self.keep(made, |Returned { id, outputs, .. }| {
            replaced.inspect(|old| self.delete_later(old));
            Ok(State { id: Some(id), outputs: new.with_secrets_marked(&outputs)?, ..new })
        })?;
        self.callbacks.hook(Operation::Create, false, None, Some(&state)).await?;
        Ok(state)
    }

    async fn update(&self, provider: &Provider, old: &State, new: State) -> Result<Arc<State>, Failed> {
        let _worker = self.control.worker().await?;
        self.callbacks.hook(Operation::Update, true, Some(old), Some(&new)).await?;
        let mut errors = Vec::new();
        let made = loop {
            match provider.update(old, &new, self.preview).await {
                Err(failure)
                    if self
                        .callbacks
                        .should_retry(Operation::Update, Some(old), Some(&new), &failure.failed, &mut errors)
                        .await? => {}
                made => break made,
            }
        };
        // After half an update the old inputs stand, so that the next Diff still sees the change.
        let inputs = if made.is_ok() { new.inputs.clone() } else { old.inputs.clone() };
        let state = self.keep(made, |made| State { inputs, ..new }.continuing(old, made.outputs))?;
        self.callbacks.hook(Operation::Update, false, Some(old), Some(&state)).await?;
        Ok(state)
    }

    /// Commits what a Create or Update left, even if it failed half-way.
    fn keep(
        &self,
        made: Result<Returned, FailedWrite>,
        state: impl FnOnce(Returned) -> Result<State, Failed>,
    ) -> Result<Arc<State>, Failed> {
        match made {
            Ok(made) => Ok(self.commit(state(made)?)),
            Err(FailedWrite { failed, partial, .. }) => {
                if let Some(partial) = partial {
                    self.commit(State { unfinished: true, ..state(*partial)? });
                }
                // Before the worker is given back, so that nothing else starts.
                self.control.settle(None, Err(failed))
            }
        }
    }
}

impl State {
    /// This, as the same object in the world that `old` was.
    fn continuing(self, old: &State, outputs: Bag) -> Result<State, Failed> {
        let (id, import_id) = (old.id.clone(), old.import_id.clone());
        Ok(State { id, import_id, origin: old.origin, outputs: self.with_secrets_marked(&outputs)?, ..self })
    }

    /// Outputs in which those are secret that the program wants so, or that have the name of a secret input.
    pub(super) fn with_secrets_marked(&self, outputs: &Bag) -> Result<Bag, Failed> {
        let secret_inputs =
            self.inputs.root().members().filter(|(_, input)| marshal::is_secret(*input)).map(|(key, _)| key);
        let keys: Vec<_> = secret_inputs.chain(self.options.secret_outputs.iter().map(String::as_str)).collect();
        Ok(if keys.is_empty() { outputs.clone() } else { marshal::make_secret(outputs, |key| keys.contains(&key))? })
    }
}
