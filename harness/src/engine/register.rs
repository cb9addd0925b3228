//! Takes a registration from its goal to its state. `plan` decides what it needs, and `write` does that.

use std::sync::Arc;

use model::{
    timeline::EngineEvent,
    urn::{PROVIDER_PREFIX, Urn},
};
use pulumi_stress_proto::Bag;
use scenario::asset;

use super::{
    Change, Deployment, Failed, builtin,
    handler::Handler,
    hooks::WriteKind,
    marshal::{self, Keep},
    output_values,
    paths::PropertyPath,
    plan::Decision,
    registry,
    state::{Goal, Options, Origin, Requested, State},
};

impl Deployment {
    /// Registers a resource or a local component, and waits until it is as its goal says.
    pub(super) async fn register(self: &Arc<Self>, mut goal: Goal) -> Result<Arc<State>, Failed> {
        let urn = self.control.settle(None, self.admit(&goal))?;
        let registering = async {
            goal.inputs = self.accept(&goal.inputs)?;
            for path in goal.options.ignore_changes.iter().filter(|path| PropertyPath::parse(path).is_none()) {
                self.control.record(EngineEvent::OptionIgnored { option: format!("ignoreChanges: {path}") });
            }
            self.converge(urn.clone(), goal).await
        };
        self.control.settle(Some(&urn), registering.await)
    }

    /// Makes a program's values the engine's, and sees to it that their secrets are masked from now on.
    pub(super) fn accept(&self, inputs: &Bag) -> Result<Bag, Failed> {
        self.accept_as(Keep::STATE, inputs)
    }

    pub(super) fn accept_as(&self, keep: Keep, inputs: &Bag) -> Result<Bag, Failed> {
        let marks = inputs.scan()?.marks;
        if marks.unrecognised {
            return Err(Failed::Invalid("the inputs hold a special value that Pulumi does not define".into()));
        }
        let mut inputs = inputs.clone();
        if marks.output || marks.reference {
            inputs = output_values::respelled(&inputs, false)?;
        }
        if marks.secret || marks.output {
            let state = if marks.output { Keep::STATE.apply(&inputs)? } else { inputs.clone() };
            self.engine.recorder.learn_secrets(state.bytes());
            inputs = if keep.outputs { inputs } else { state };
        }
        if marks.asset {
            let mut tree = inputs.decode()?.into();
            self.fake_missing_files(&mut tree);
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

    /// Fills in what a goal that no SDK made takes from its parent.
    pub(super) fn with_inheritance(&self, mut goal: Goal) -> Goal {
        let (parent, registrations) = (goal.links.parent.as_deref().unwrap_or_default(), self.registrations.lock());
        let inherited = registrations.inheritance(parent, Some(&goal.type_token));
        // An SDK hands a resource's own provider down too.
        let mut own = std::mem::take(&mut goal.provider.by_package);
        own.extend(goal.provider.explicit.clone().map(registry::by_package));
        goal.provider.by_package = registrations.with_handed_down(parent, own);
        let (given, options) = (&mut goal.as_given, Arc::make_mut(&mut goal.options));
        given.protect = given.protect.or(inherited.protect);
        given.retain_on_delete = given.retain_on_delete.or(inherited.retain_on_delete);
        (options.protect, options.retain_on_delete) =
            (given.protect == Some(true), given.retain_on_delete == Some(true));
        options.deleted_with = options.deleted_with.take().or(inherited.deleted_with);
        goal.provider.explicit = goal.provider.explicit.or(inherited.provider);
        goal
    }

    /// Notes that a registration is done.
    pub(super) fn commit(&self, mut state: State) -> Arc<State> {
        let mut registrations = self.registrations.lock();
        registrations.share_options(&mut state.options);
        let state = Arc::new(state);
        registrations.registered.insert(state.urn.clone(), Some(state.clone()));
        match registrations.old_urns.get(&state.urn) {
            Some(old_urn) => self.snapshot().put_renamed(old_urn, &state),
            None => self.snapshot().put(&state),
        }
        state
    }

    /// Leaves a replaced resource to be deleted once the program has ended.
    pub(super) fn delete_later(&self, old: &Arc<State>) {
        self.registrations.lock().replaced.insert(old.urn.clone());
        self.snapshot().pending_delete.push(old.clone());
    }

    /// Gives a component, or the stack, its outputs.
    pub(super) async fn register_outputs(&self, urn: &Urn, outputs: &Bag) -> Result<(), Failed> {
        let state = {
            let mut registrations = self.registrations.lock();
            let state = registrations.get(urn).ok_or_else(|| {
                Failed::Invalid(format!("outputs were registered for {urn}, which is not registered itself"))
            })?;
            if !registrations.outputs_registered.insert(urn.clone()) {
                return Err(Failed::Invalid(format!("the outputs of {urn} were registered twice")));
            }
            if registrations.skipped.contains(urn) {
                return Ok(());
            }
            state
        };
        let state = self.commit(State { outputs: self.accept(outputs)?, ..State::clone(&state) });
        match self.callbacks.outputs_arrived(urn) {
            Some(None) => self.callbacks.hook(WriteKind::Create, false, None, Some(&state)).await,
            Some(Some(old)) => self.callbacks.hook(WriteKind::Update, false, Some(&old), Some(&state)).await,
            None => Ok(()),
        }
    }

    async fn handler_for(self: &Arc<Self>, goal: &mut Goal) -> Result<Handler, Failed> {
        Ok(if !goal.custom {
            Handler::Component
        } else if goal.type_token.starts_with(PROVIDER_PREFIX) {
            goal.inputs = self.registry.with_package(goal)?;
            Handler::Provider(Box::default())
        } else if builtin::serves(&goal.type_token) {
            Handler::Builtin
        } else {
            if let extension @ Some(_) = self.registry.extension(&goal.provider) {
                Arc::make_mut(&mut goal.options).extension = extension;
            }
            let provider = self.provider_for(&goal.type_token, &goal.provider, goal.links.parent.as_ref()).await?;
            provider.extend(goal.options.extension.as_ref()).await?;
            Handler::Custom(provider)
        })
    }

    /// Brings an admitted resource into line with its goal.
    pub(super) async fn converge(self: &Arc<Self>, urn: Urn, mut goal: Goal) -> Result<Arc<State>, Failed> {
        if !goal.migrations.is_empty() {
            // As in Pulumi, a default provider is registered first.
            self.handler_for(&mut goal.clone()).await?;
            Box::pin(self.migrate(&urn, &goal)).await?;
        }
        let mut old = self.old_state(&urn, &goal)?;
        if let Some(state) = self.skip_if_it_needs_skipped(&urn, &goal, old.as_deref()) {
            return Ok(state);
        }
        let handler = self.handler_for(&mut goal).await?;
        self.registrations.lock().refuse_if_migrated(&urn)?;
        let Goal { inputs, links, options, import: import_id, .. } = goal;
        let provider = handler.provider().map(|provider| provider.reference.clone());
        let mut new = State { urn, inputs, links, options, provider, import_id, ..State::default() };
        if matches!(handler, Handler::Custom(_) | Handler::Builtin) && self.registrations.lock().is_destroying {
            return self.keep_for_destroy(old, new);
        }

        let mut is_imported = false;
        if let Some(provider) = handler.provider() {
            let (own, is_import) = (old.as_ref().filter(|old| old.is_managed()), new.import_id.is_some());
            if let Some(state) = self.observers.iter().find_map(|one| one.substitute(provider, &new, own, is_import)) {
                self.registrations.lock().registered.insert(new.urn, Some(state.clone()));
                return Ok(state);
            }
            self.observers.each(|observer| observer.registering(&new.urn, &new.inputs));
            is_imported =
                new.import_id.as_ref().is_some_and(|id| !old.as_ref().is_some_and(|old| old.was_imported_as(id)));
            if is_imported {
                old = Some(Box::pin(self.import(provider, &new, old)).await?);
                new.options = Arc::new(Options { replacement_trigger: Bag::default(), ..Options::clone(&new.options) });
            }
            new.requested = Some(Requested { inputs: new.inputs.clone(), config_digest: provider.config_digest });
        } else if matches!(handler, Handler::Provider(_)) {
            self.observers.each(|observer| observer.registering(&new.urn, &new.inputs));
        }

        let (decision, change) = {
            let _turn = self.control.planning_turn().await?;
            self.control.settle(Some(&new.urn.clone()), self.plan(&handler, old, &mut new).await)?
        };
        match (handler.provider(), &decision) {
            (None, _) | (_, Decision::Same(_)) => {}
            (Some(provider), Decision::Update(old)) => self.observers.before_write(provider, Some(old), &new).await?,
            (Some(provider), _) => self.observers.before_write(provider, None, &new).await?,
        }
        let state = match decision {
            // What was imported keeps the inputs that Read gave.
            Decision::Same(old) if is_imported => self.commit(State { requested: new.requested, ..State::clone(&old) }),
            Decision::Same(old) => {
                handler.keep(self, &new.urn, &old).await?;
                let State { refresh_before_update, views, .. } = State::clone(&old);
                self.commit(State { refresh_before_update, views, ..new }.continuing(&old, &old.outputs)?)
            }
            Decision::Update(old) => Box::pin(self.update(&handler, &old, new)).await?,
            Decision::Create { delete_first, delete_later } => {
                self.create(&handler, new, delete_first, delete_later).await?
            }
        };
        if handler.provider().is_some() {
            let change = if is_imported { Change::Import } else { change };
            self.count(change);
            self.observers.each(|observer| observer.registered(&state, change));
        }
        Ok(state)
    }
}

impl State {
    fn was_imported_as(&self, id: &str) -> bool {
        self.origin != Origin::External && self.import_id.as_deref().unwrap_or(self.id()) == id
    }

    /// This, as the same object in the world that `old` was.
    pub(super) fn continuing(self, old: &State, outputs: &Bag) -> Result<State, Failed> {
        Ok(State { id: old.id.clone(), origin: old.origin, outputs: self.with_secrets_marked(outputs)?, ..self })
    }

    /// Outputs in which those are secret that the program wants so, or that have the name of a secret input.
    pub(super) fn with_secrets_marked(&self, outputs: &Bag) -> Result<Bag, Failed> {
        let secret_inputs =
            self.inputs.root().members().filter(|(_, input)| marshal::is_secret(*input)).map(|(key, _)| key);
        let wanted = self.options.secret_outputs.iter().map(String::as_str).filter(|key| *key != "id");
        let keys: Vec<_> = secret_inputs.chain(wanted).collect();
        Ok(if keys.is_empty() { outputs.clone() } else { marshal::make_secret(outputs, |key| keys.contains(&key))? })
    }
}
