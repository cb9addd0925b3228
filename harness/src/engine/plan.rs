//! Decides, with Check and Diff, what a registered resource needs.

use std::{collections::HashSet, sync::Arc};

use model::timeline::EngineEvent;
use pulumi_stress_proto::Bag;

use super::{
    Change, Deployment, Failed, diff,
    handler::Handler,
    marshal,
    paths::PropertyPath,
    state::{Origin, State},
};

pub enum Decision {
    Same(Arc<State>),
    Update(Arc<State>),
    Create {
        /// In the order of deletion.
        delete_first: Vec<Arc<State>>,
        /// Deleted once the program has ended.
        delete_later: Option<Arc<State>>,
    },
}

impl Deployment {
    /// Leaves the checked inputs in `new`.
    pub(super) async fn plan(
        self: &Arc<Self>,
        handler: &Handler,
        old: Option<Arc<State>>,
        new: &mut State,
    ) -> Result<(Decision, Change), Failed> {
        let was_deleted = self.registrations.lock().deleted_early.remove(&new.urn).is_some();
        let (decision, change) = match old.filter(|_| !was_deleted) {
            Some(old) if old.origin != Origin::External => Box::pin(self.compare(handler, old, new)).await?,
            only_read => {
                new.inputs = handler.check(self, &new.urn, None, &new.inputs).await?;
                let change = if was_deleted { Change::Replace } else { Change::Create };
                (Decision::Create { delete_first: Vec::new(), delete_later: only_read }, change)
            }
        };
        if change != Change::Same {
            self.registrations.lock().planned.insert(new.urn.clone(), change);
        }
        Ok((decision, change))
    }

    async fn compare(
        self: &Arc<Self>,
        handler: &Handler,
        old: Arc<State>,
        new: &mut State,
    ) -> Result<(Decision, Change), Failed> {
        let (options, original) = (new.options.clone(), new.inputs.clone());
        let news = diff::ignoring(&options.ignore_changes, &old.inputs, &original)?;
        let news = if old.tainted { news } else { handler.check(self, &new.urn, Some(&old), &news).await? };
        new.inputs = match handler {
            // Pulumi keeps a component's inputs as they came, except where `ignoreChanges` reaches into one of them.
            Handler::Component => {
                let is_nested = |path: &&String| PropertyPath::parse(path).is_some_and(|path| path.is_nested());
                let nested = Vec::from_iter(options.ignore_changes.iter().filter(is_nested).cloned());
                diff::ignoring(&nested, &old.inputs, &original)?
            }
            _ => news.clone(),
        };

        let mut provider_deletes_first = false;
        if !self.is_replaced_without_diff(handler, &old, new).await? {
            let renamed = (old.urn != new.urn).then(|| State { urn: new.urn.clone(), ..State::clone(&old) });
            let known = renamed.as_ref().unwrap_or(&old);
            let diff = handler.diff(known, &news, &options.ignore_changes, self.preview).await?;
            if let Some(provider) = handler.provider() {
                self.observers.each(|observer| observer.diffed(provider, known, new, Some(&diff)));
            }
            if !old.pending_replacement && !diff::needs_replacement(&diff, &options.replace_on_changes, old.unfinished)
            {
                return Ok(match diff::has_changes(&diff) || old.unfinished {
                    true => (Decision::Update(old), Change::Update),
                    false => (Decision::Same(old), Change::Same),
                });
            }
            provider_deletes_first = diff.delete_before_replace;
        }
        self.allow_replacement(&old, new)?;

        // The new one must not inherit the old one's defaults, such as a generated name.
        if !matches!(handler, Handler::Component) {
            new.inputs = handler.check(self, &new.urn, None, &original).await?;
        }
        let decision = if options.delete_before_replace.unwrap_or(provider_deletes_first) {
            let delete_first = Box::pin(self.plan_early_deletes(&new.urn, old)).await?;
            Decision::Create { delete_first, delete_later: None }
        } else {
            Decision::Create {
                delete_first: Vec::new(),
                delete_later: Some(old).filter(|old| !old.pending_replacement),
            }
        };
        Ok((decision, Change::Replace))
    }

    /// Whether its trigger has changed, it is tainted, a resource that it follows is replaced, or its new provider objects.
    async fn is_replaced_without_diff(&self, handler: &Handler, old: &State, new: &State) -> Result<bool, Failed> {
        let options = &new.options;
        if self.has_trigger_changed(&old.options.replacement_trigger, &options.replacement_trigger)? || old.tainted {
            return Ok(true);
        }
        let is_replaced = |leader: &str| self.registrations.lock().planned.get(leader) == Some(&Change::Replace);
        if options.deleted_with.as_deref().is_some_and(is_replaced)
            || options.replace_with.iter().any(|urn| is_replaced(urn))
        {
            return Ok(true);
        }
        let Some(provider) = handler.provider().filter(|_| old.provider != new.provider) else { return Ok(false) };
        let objects = Box::pin(self.provider_forces_replacement(old, provider)).await?;
        if objects {
            self.observers.each(|observer| observer.diffed(provider, old, new, None));
        }
        Ok(objects)
    }

    /// To set a trigger for the first time, or to remove it, is no change.
    fn has_trigger_changed(&self, old: &Bag, new: &Bag) -> Result<bool, Failed> {
        if marshal::marks(new).unknown {
            let error = "the replacement trigger has an unknown value, which only a preview can take";
            return if self.preview { Ok(true) } else { Err(Failed::Invalid(error.into())) };
        }
        if old.is_empty() || new.is_empty() {
            return Ok(false);
        }
        // A reference to a resource that a preview has yet to create counts as unchanged.
        let mut pending = HashSet::new();
        marshal::edit_references(new, |reference| {
            pending.extend(reference.get("urn").filter(|_| reference.get("id") == Some(&"".into())).cloned());
        })?;
        let old = marshal::edit_references(old, |reference| {
            if reference.get("urn").is_some_and(|urn| pending.contains(urn)) {
                reference.insert("id".into(), "".into());
            }
        })?;
        Ok(!diff::changed_paths(&old, new, false)?.is_empty())
    }

    /// A preview goes on, to show all that an `up` would do.
    fn allow_replacement(&self, old: &State, new: &State) -> Result<(), Failed> {
        if old.options.protect && new.options.protect {
            let error = "the resource needs replacing, but is protected".to_owned();
            if !self.preview {
                return Err(Failed::Invalid(error));
            }
            self.control.record(EngineEvent::Rejected { urn: Some(new.urn.to_string()), error });
            self.registrations.lock().fails_at_end = true;
        }
        if new.import_id.is_some() {
            if !self.preview {
                let error = "the resource to import differs from its inputs so much that it would be replaced";
                return Err(Failed::Invalid(error.into()));
            }
            self.control.record(EngineEvent::ImportNeedsReplacement { urn: new.urn.to_string() });
        }
        Ok(())
    }
}
