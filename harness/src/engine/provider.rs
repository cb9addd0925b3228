//! The calls about resources that the engine makes to a configured provider, and the rules for their answers.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use model::{
    Finding, Kind, Method, Rule, Seed,
    timeline::{Cause, EventKind},
    urn::{self, Urn},
};
use pulumi_stress_proto::{Bag, detail, rpc::*};

use super::{
    Failed,
    marshal::{self, Keep},
    plugin::Plugin,
    state::State,
};
use crate::rpc::{Unanswered, methods};

pub struct Provider {
    pub plugin: Arc<Plugin>,
    /// `URN::ID`.
    pub reference: Arc<str>,
    /// The special values that it accepts.
    pub accepts: Keep,
    pub supports_preview: bool,
    /// False when a preview does not know all of its configuration. Such a provider is never called.
    pub configured: bool,
    /// The resource status token that its calls carry.
    pub token: String,
    /// A digest of which provider this is, and of its configuration.
    pub setting: [u8; 32],
}

/// What a Create, Read or Update left.
#[derive(Debug, Default)]
pub struct Made {
    pub id: String,
    pub outputs: Bag,
    /// The inputs that a Read derived.
    pub inputs: Option<Bag>,
}

/// A Create or Update that failed.
#[derive(Debug)]
pub struct Unmade {
    pub failed: Failed,
    /// The resource exists nevertheless, in this state.
    pub partial: Option<Box<Made>>,
    /// The provider gave no usable answer, so the resource may exist.
    pub uncertain: bool,
}

impl<T: Into<Failed>> From<T> for Unmade {
    fn from(failed: T) -> Self {
        Self { failed: failed.into(), partial: None, uncertain: false }
    }
}

impl Provider {
    /// What a resource call may carry; only Construct and Call ever get output values.
    fn keep(&self, unknowns: bool) -> Keep {
        Keep { outputs: false, unknowns, ..self.accepts }
    }

    pub fn identity(urn: &str) -> (String, String, String) {
        (urn.to_owned(), urn::name_of(urn).to_owned(), urn::type_of(urn).to_owned())
    }

    pub fn check_request(
        &self,
        urn: &str,
        old: Option<&State>,
        news: &Bag,
        seed: Seed,
        preview: bool,
    ) -> Result<CheckRequest, Failed> {
        let (keep, empty) = (self.keep(preview), Bag::default());
        let (urn, name, r#type) = Self::identity(urn);
        Ok(CheckRequest {
            urn,
            name,
            r#type,
            olds: keep.apply(old.map_or(&empty, |old| &old.inputs))?.field(),
            old_outputs: keep.apply(old.map_or(&empty, |old| &old.outputs))?.field(),
            news: keep.apply(news)?.field(),
            random_seed: Bytes::copy_from_slice(&seed.bytes()),
        })
    }

    /// Gives the checked inputs.
    pub async fn check(
        &self,
        urn: &Urn,
        old: Option<&State>,
        news: &Bag,
        seed: Seed,
        preview: bool,
    ) -> Result<Bag, Failed> {
        if !self.configured {
            return Ok(news.clone());
        }
        let answer =
            self.plugin.call(methods::CHECK, Some(urn), &self.check_request(urn, old, news, seed, preview)?).await?;
        self.plugin.refuse_failures(Method::Check, urn, &answer.failures)?;
        self.receive(Method::Check, urn, answer.inputs.into(), news, preview)
    }

    pub fn diff_request(
        &self,
        old: &State,
        news: &Bag,
        ignore_changes: &[String],
        unknowns: bool,
    ) -> Result<DiffRequest, Failed> {
        let keep = self.keep(unknowns).hashes_only();
        let (urn, name, r#type) = Self::identity(&old.urn);
        Ok(DiffRequest {
            urn,
            name,
            r#type,
            id: old.id().into(),
            olds: keep.apply(&old.outputs)?.field(),
            old_inputs: keep.apply(&old.inputs)?.field(),
            news: keep.apply(news)?.field(),
            ignore_changes: ignore_changes.to_vec(),
        })
    }

    /// Never gives `DIFF_UNKNOWN`: where the provider does, the inputs are compared here.
    pub async fn diff(
        &self,
        old: &State,
        news: &Bag,
        ignore_changes: &[String],
        unknowns: bool,
    ) -> Result<DiffResponse, Failed> {
        if !self.configured {
            return Ok(DiffResponse { changes: DiffChanges::DiffSome.into(), ..Default::default() });
        }
        let request = self.diff_request(old, news, ignore_changes, unknowns)?;
        Ok(super::diff::decided(self.plugin.call(methods::DIFF, Some(&old.urn), &request).await?, &old.inputs, news)?)
    }

    pub fn create_request(
        &self,
        urn: &str,
        inputs: &Bag,
        timeout: Option<Duration>,
        preview: bool,
    ) -> Result<CreateRequest, Failed> {
        let (urn, name, r#type) = Self::identity(urn);
        Ok(CreateRequest {
            urn,
            name,
            r#type,
            properties: self.keep(preview).apply(inputs)?.field(),
            timeout: seconds(timeout),
            preview,
            resource_status_address: self.plugin.services.address.clone(),
            resource_status_token: self.token.clone(),
        })
    }

    pub async fn create(
        &self,
        urn: &Urn,
        inputs: &Bag,
        timeout: Option<Duration>,
        preview: bool,
    ) -> Result<Made, Unmade> {
        if let Some(outputs) = self.stand_in(inputs, preview) {
            return Ok(Made { outputs, ..Made::default() });
        }
        let answer =
            self.plugin.call(methods::CREATE, Some(urn), &self.create_request(urn, inputs, timeout, preview)?).await;
        let CreateResponse { id, properties, .. } =
            answer.map_err(|failure| self.unmade(Method::Create, urn, inputs, failure))?;
        if id.is_empty() && !preview {
            let failed =
                self.plugin.breach(Rule::MissingId, Method::Create, urn, None, "answered Create without an ID");
            return Err(Unmade { failed, partial: None, uncertain: true });
        }
        self.plugin.audit.excuse_id(urn, &id);
        let made = self.made(Method::Create, urn, id, properties.into(), inputs, preview)?;
        self.audit_outputs(urn, None, inputs, &made.outputs, preview);
        Ok(made)
    }

    pub fn update_request(&self, old: &State, new: &State, preview: bool) -> Result<UpdateRequest, Failed> {
        let keep = self.keep(preview);
        let (urn, name, r#type) = Self::identity(&new.urn);
        Ok(UpdateRequest {
            urn,
            name,
            r#type,
            id: old.id().into(),
            olds: keep.hashes_only().apply(&old.outputs)?.field(),
            old_inputs: keep.hashes_only().apply(&old.inputs)?.field(),
            news: keep.apply(&new.inputs)?.field(),
            timeout: seconds(new.options.timeouts.update),
            ignore_changes: new.options.ignore_changes.clone(),
            preview,
            resource_status_address: self.plugin.services.address.clone(),
            resource_status_token: self.token.clone(),
        })
    }

    pub async fn update(&self, old: &State, new: &State, preview: bool) -> Result<Made, Unmade> {
        let (id, urn) = (old.id().to_owned(), &new.urn);
        if let Some(outputs) = self.stand_in(&new.inputs, preview) {
            return Ok(Made { id, outputs, inputs: None });
        }
        let answer = self.plugin.call(methods::UPDATE, Some(urn), &self.update_request(old, new, preview)?).await;
        let answer = answer.map_err(|failure| self.unmade(Method::Update, urn, &new.inputs, failure))?;
        let made = self.made(Method::Update, urn, id, answer.properties.into(), &new.inputs, preview)?;
        self.audit_outputs(urn, Some(old), &new.inputs, &made.outputs, preview);
        Ok(made)
    }

    pub fn read_request(
        &self,
        urn: &str,
        id: &str,
        outputs: &Bag,
        inputs: Option<&Bag>,
    ) -> Result<ReadRequest, Failed> {
        let keep = self.keep(false).hashes_only();
        let (urn, name, r#type) = Self::identity(urn);
        Ok(ReadRequest {
            urn,
            name,
            r#type,
            id: id.into(),
            properties: keep.apply(outputs)?.field(),
            inputs: inputs.map(|inputs| keep.apply(inputs)).transpose()?.and_then(|inputs| inputs.field()),
            timeout: 0.0,
            resource_status_address: self.plugin.services.address.clone(),
            resource_status_token: self.token.clone(),
        })
    }

    /// None when the resource is gone.
    pub async fn read(&self, urn: &Urn, id: &str, outputs: &Bag, inputs: Option<&Bag>) -> Result<Option<Made>, Failed> {
        if !self.configured {
            return Ok(Some(Made { id: id.into(), inputs: Some(Bag::default()), ..Made::default() }));
        }
        let answer = self.plugin.call(methods::READ, Some(urn), &self.read_request(urn, id, outputs, inputs)?).await?;
        if answer.id.is_empty() {
            return Ok(None);
        }
        let read_inputs =
            answer.inputs.map(|read| self.receive(Method::Read, urn, read.into(), inputs.unwrap_or(outputs), false));
        let outputs = self.receive(Method::Read, urn, answer.properties.into(), outputs, false)?;
        Ok(Some(Made { id: answer.id, outputs, inputs: read_inputs.transpose()? }))
    }

    pub fn import_without_inputs(&self, urn: &str) -> Failed {
        self.plugin.breach(Rule::ImportWithoutInputs, Method::Read, urn, None, "gave no inputs for an import")
    }

    pub fn delete_request(&self, old: &State) -> Result<DeleteRequest, Failed> {
        let keep = self.keep(false).hashes_only();
        let (urn, name, r#type) = Self::identity(&old.urn);
        Ok(DeleteRequest {
            urn,
            name,
            r#type,
            id: old.id().into(),
            properties: keep.apply(&old.outputs)?.field(),
            old_inputs: keep.apply(&old.inputs)?.field(),
            timeout: seconds(old.options.timeouts.delete),
            resource_status_address: self.plugin.services.address.clone(),
            resource_status_token: self.token.clone(),
        })
    }

    pub async fn delete(&self, old: &State) -> Result<(), Failed> {
        Ok(self.plugin.call(methods::DELETE, Some(&old.urn), &self.delete_request(old)?).await?)
    }

    pub fn invoke_request(&self, token: &str, arguments: &Bag, preview: bool) -> Result<InvokeRequest, Failed> {
        Ok(InvokeRequest { tok: token.into(), args: self.keep(false).apply(arguments)?.field(), preview })
    }

    pub async fn invoke(&self, token: &Arc<str>, arguments: &Bag, preview: bool) -> Result<InvokeResponse, Failed> {
        if !self.configured {
            return Ok(InvokeResponse { r#return: Bag::default().field(), failures: Vec::new() });
        }
        let answer =
            self.plugin.call(methods::INVOKE, Some(token), &self.invoke_request(token, arguments, preview)?).await?;
        let mut result = self.receive(Method::Invoke, token, answer.r#return.into(), &Bag::default(), false)?;
        if !self.accepts.secrets && marshal::marks(arguments).secret {
            result = marshal::make_secret(&result, |_| true)?;
        }
        Ok(InvokeResponse { r#return: result.field(), failures: answer.failures })
    }

    /// The outputs of a Create or Update that is not sent.
    fn stand_in(&self, inputs: &Bag, preview: bool) -> Option<Bag> {
        if !self.configured {
            Some(Bag::default())
        } else {
            (preview && !self.supports_preview).then(|| inputs.clone())
        }
    }

    /// An answer that breaks a rule has still made the resource, which must not be forgotten.
    fn made(
        &self,
        method: Method,
        urn: &Urn,
        id: String,
        outputs: Bag,
        sent: &Bag,
        preview: bool,
    ) -> Result<Made, Unmade> {
        match self.receive(method, urn, outputs.clone(), sent, preview) {
            Ok(outputs) => Ok(Made { id, outputs, inputs: None }),
            Err(failed) => {
                Err(Unmade { failed, partial: Some(Box::new(Made { id, outputs, inputs: None })), uncertain: false })
            }
        }
    }

    fn unmade(&self, method: Method, urn: &Urn, sent: &Bag, failure: Unanswered) -> Unmade {
        let partial = detail::<ErrorResourceInitFailed>(&failure.status)
            .filter(|partial| !partial.id.is_empty() || method == Method::Update);
        let partial = partial.map(|ErrorResourceInitFailed { id, properties, .. }| {
            let outputs = Bag::from(properties);
            Box::new(Made {
                id,
                outputs: self.receive(method, urn, outputs, sent, true).unwrap_or_default(),
                inputs: None,
            })
        });
        Unmade {
            uncertain: !matches!(failure.cause, Cause::Refused | Cause::Tolerated),
            failed: failure.into(),
            partial,
        }
    }

    /// Takes a bag from an answer into the engine.
    fn receive(&self, method: Method, urn: &str, bag: Bag, sent: &Bag, unknowns: bool) -> Result<Bag, Failed> {
        let marks = marshal::marks(&bag);
        if marks.unrecognised {
            return Err(self.plugin.breach(
                Rule::UndefinedValue,
                method,
                urn,
                None,
                &format!("answered {method} with a special value that Pulumi does not define"),
            ));
        }
        if marks.unknown && !unknowns {
            let problem = format!("answered {method} with an unknown value, which only a preview may hold");
            return Err(self.plugin.breach(Rule::UnknownOutput, method, urn, marshal::first_unknown(&bag), &problem));
        }
        let bag = if marks.output { Keep::STATE.apply(&bag)? } else { bag };
        let bag = if self.accepts.secrets { bag } else { marshal::restore_secrets(&bag, sent)? };
        self.plugin.audit_answer(method, urn, sent, &bag);
        Ok(bag)
    }
}

fn seconds(timeout: Option<Duration>) -> f64 {
    timeout.unwrap_or_default().as_secs_f64()
}

impl Plugin {
    fn fault(&self, kind: Kind, method: Method, urn: &str, path: Option<String>, problem: &str) -> Failed {
        let message = format!("{} {problem}", self.package);
        let (process, method, urn) = (Some(self.package.clone()), method, Some(urn.into()));
        let finding =
            Finding::new(kind, &message).with_process(process).with_method(method).with_urn(urn).with_path(path);
        self.peer.line.recorder.record(EventKind::Fault(Box::new(finding)));
        Failed::Recorded(message)
    }

    pub fn refuse_failures(&self, method: Method, urn: &str, failures: &[CheckFailure]) -> Result<(), Failed> {
        let Some(first) = failures.first() else { return Ok(()) };
        let describe = |failure: &CheckFailure| match failure.property.as_str() {
            "" => failure.reason.clone(),
            property => format!("{property}: {}", failure.reason),
        };
        let reasons: Vec<_> = failures.iter().take(10).map(describe).collect();
        let reason = reasons.join("\n");
        self.audit.overhear(&self.package, Some(method), &format!("a failure of {method}"), &reason);
        if self.audit.is_lenient() {
            self.audit.note_refusal(method, urn, &reason);
            return Err(Failed::Excused(reason));
        }
        let path = Some(first.property.clone()).filter(|path| !path.is_empty());
        Err(self.fault(Kind::Error, method, urn, path, &format!("refused the inputs in {method}: {reason}")))
    }
}
