//! Runs a program's hooks around Create, Update and Delete.

use std::{sync::atomic::Ordering, time::Duration};

use model::{
    timeline::{EngineEvent, EventKind},
    urn,
};
use pulumi_stress_proto::{Bag, rpc::*};
use scenario::Timeouts;

use super::{Failed, callbacks::Callbacks, state::State};

/// Pulumi's limit on attempts, however often an error hook asks for another.
const MOST_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum WriteKind {
    Create,
    Update,
    Delete,
}

impl Callbacks {
    /// As in any `pulumi` command. A clean-up goes without, since no program runs then.
    pub(super) fn require_hooks(&self) {
        self.hooks_are_required.store(true, Ordering::Relaxed);
    }

    fn skip_missing(&self, name: &str) -> Result<(), Failed> {
        if self.hooks_are_required.load(Ordering::Relaxed) {
            return Err(Failed::Invalid(format!("the program has not registered the hook {name}")));
        }
        self.recorder.record(EventKind::Engine(EngineEvent::HookNotRegistered { name: name.into() }));
        Ok(())
    }

    pub(super) async fn hook(
        &self,
        operation: WriteKind,
        before: bool,
        old: Option<&State>,
        new: Option<&State>,
    ) -> Result<(), Failed> {
        let Some(state) = new.or(old) else { return Ok(()) };
        let hooks = &state.options.hooks;
        let names = match (operation, before) {
            (WriteKind::Create, true) => &hooks.before_create,
            (WriteKind::Create, false) => &hooks.after_create,
            (WriteKind::Update, true) => &hooks.before_update,
            (WriteKind::Update, false) => &hooks.after_update,
            (WriteKind::Delete, true) => &hooks.before_delete,
            (WriteKind::Delete, false) => &hooks.after_delete,
        };
        for name in names {
            let Some(hook) = self.hooks.lock().get(name).cloned() else {
                self.skip_missing(name)?;
                continue;
            };
            if self.preview && !hook.on_dry_run {
                continue;
            }
            let field =
                |bag: Option<&Bag>| Ok::<_, Failed>(bag.map(|bag| hook.function.field(bag)).transpose()?.flatten());
            let request = ResourceHookRequest {
                old_options: old.map(options),
                new_options: new.map(options),
                urn: state.urn.to_string(),
                id: old.unwrap_or(state).id().into(),
                name: urn::name_of(&state.urn).into(),
                r#type: urn::type_of(&state.urn).into(),
                new_inputs: field(new.map(|new| &new.inputs))?,
                new_outputs: field(new.filter(|_| !before).map(|new| &new.outputs))?,
                old_inputs: field(old.map(|old| &old.inputs))?,
                old_outputs: field(old.map(|old| &old.outputs))?,
            };
            let ResourceHookResponse { error } = Box::pin(self.call(&hook.function, &state.urn, &request)).await?;
            match (error.is_empty(), hook.ignore_errors) {
                (true, _) => {}
                (false, true) => {
                    self.recorder.record(EventKind::Engine(EngineEvent::HookErrorIgnored { name: name.clone(), error }))
                }
                (false, false) => return Err(Failed::Invalid(format!("the hook {name} failed: {error}"))),
            }
        }
        Ok(())
    }

    /// Tells the resource's error hooks of a failure, and learns whether one of them wants another attempt.
    pub(super) async fn should_retry(
        &self,
        operation: WriteKind,
        old: Option<&State>,
        new: Option<&State>,
        failed: &Failed,
        errors: &mut Vec<String>,
    ) -> Result<bool, Failed> {
        let Some(state) = new.or(old) else { return Ok(false) };
        errors.insert(0, failed.to_string());
        let mut retry = false;
        for name in &state.options.hooks.on_error {
            let Some(function) = self.error_hooks.lock().get(name).cloned() else {
                self.skip_missing(name)?;
                continue;
            };
            let field = |bag: Option<&Bag>| Ok::<_, Failed>(bag.map(|bag| function.field(bag)).transpose()?.flatten());
            let request = ErrorHookRequest {
                old_options: old.map(options),
                new_options: new.map(options),
                urn: state.urn.to_string(),
                id: old.unwrap_or(state).id().into(),
                name: urn::name_of(&state.urn).into(),
                r#type: urn::type_of(&state.urn).into(),
                new_inputs: field(new.map(|new| &new.inputs))?,
                old_inputs: field(old.map(|old| &old.inputs))?,
                old_outputs: field(old.map(|old| &old.outputs))?,
                failed_operation: ["create", "update", "delete"][operation as usize].into(),
                errors: errors.clone(),
            };
            let response: ErrorHookResponse = Box::pin(self.call(&function, &state.urn, &request)).await?;
            if !response.error.is_empty() {
                return Err(Failed::Invalid(format!("the error hook {name} failed: {}", response.error)));
            }
            retry |= response.retry;
        }
        Ok(retry && errors.len() < MOST_ATTEMPTS && !self.stopped.is_cancelled())
    }
}

fn options(state: &State) -> ResourceOptions {
    let State { links, options, .. } = state;
    ResourceOptions {
        depends_on: links.dependencies.iter().flat_map(|list| list.iter()).map(ToString::to_string).collect(),
        parent: links.parent.as_deref().unwrap_or_default().into(),
        provider: state.provider.as_deref().unwrap_or_default().into(),
        import: state.import_id.clone().unwrap_or_default(),
        protect: Some(options.protect),
        retain_on_delete: Some(options.retain_on_delete),
        deleted_with: options.deleted_with.as_deref().unwrap_or_default().into(),
        replace_with: options.replace_with.clone(),
        ignore_changes: options.ignore_changes.clone(),
        replace_on_changes: options.replace_on_changes.clone(),
        additional_secret_outputs: options.secret_outputs.clone(),
        custom_timeouts: (options.timeouts != Timeouts::default()).then(|| spelled(options.timeouts)),
        hooks: Some(options.hooks.clone()),
    }
}

pub(super) fn spelled(Timeouts { create, update, delete, read }: Timeouts) -> CustomTimeouts {
    let text =
        |timeout: Option<Duration>| timeout.map(|timeout| format!("{}s", timeout.as_secs_f64())).unwrap_or_default();
    CustomTimeouts { create: text(create), update: text(update), delete: text(delete), read: text(read) }
}
