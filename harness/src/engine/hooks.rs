//! Runs a program's hooks around Create, Update and Delete.

use model::{
    timeline::{EngineEvent, EventKind},
    urn,
};
use pulumi_stress_proto::rpc::*;

use super::{Failed, callbacks::Callbacks, state::State};

/// Pulumi's limit on attempts, however often an error hook asks for another.
const MOST_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Callbacks {
    pub(super) async fn hook(
        &self,
        operation: Operation,
        before: bool,
        old: Option<&State>,
        new: Option<&State>,
    ) -> Result<(), Failed> {
        let Some(state) = new.or(old) else { return Ok(()) };
        let hooks = &state.options.hooks;
        let names = match (operation, before) {
            (Operation::Create, true) => &hooks.before_create,
            (Operation::Create, false) => &hooks.after_create,
            (Operation::Update, true) => &hooks.before_update,
            (Operation::Update, false) => &hooks.after_update,
            (Operation::Delete, true) => &hooks.before_delete,
            (Operation::Delete, false) => &hooks.after_delete,
        };
        for name in names {
            let Some(hook) = self.hooks.lock().get(name).cloned() else {
                self.recorder.record(EventKind::Engine(EngineEvent::HookNotRegistered { name: name.clone() }));
                continue;
            };
            if self.preview && !hook.on_dry_run {
                continue;
            }
            let request = ResourceHookRequest {
                urn: state.urn.to_string(),
                id: old.unwrap_or(state).id().into(),
                name: urn::name_of(&state.urn).into(),
                r#type: urn::type_of(&state.urn).into(),
                new_inputs: new.and_then(|new| new.inputs.field()),
                new_outputs: new.filter(|_| !before).and_then(|new| new.outputs.field()),
                old_inputs: old.and_then(|old| old.inputs.field()),
                old_outputs: old.and_then(|old| old.outputs.field()),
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
        operation: Operation,
        old: Option<&State>,
        new: Option<&State>,
        failed: &Failed,
        errors: &mut Vec<String>,
    ) -> Result<bool, Failed> {
        let Some(state) = new.or(old) else { return Ok(false) };
        errors.insert(0, failed.to_string());
        let mut retry = false;
        for name in &state.options.hooks.on_error {
            let Some(function) = self.error_hooks.lock().get(name).cloned() else { continue };
            let request = ErrorHookRequest {
                urn: state.urn.to_string(),
                id: old.unwrap_or(state).id().into(),
                name: urn::name_of(&state.urn).into(),
                r#type: urn::type_of(&state.urn).into(),
                new_inputs: new.and_then(|new| new.inputs.field()),
                old_inputs: old.and_then(|old| old.inputs.field()),
                old_outputs: old.and_then(|old| old.outputs.field()),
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
