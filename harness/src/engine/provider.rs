//! The calls about resources that the engine makes to a configured provider, and the rules for their responses.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use model::{
    Method, Seed,
    timeline::{Cause, Violation},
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
    pub config_digest: [u8; 32],
}

/// What a Create, Read or Update left.
#[derive(Debug, Default)]
pub struct Returned {
    pub id: String,
    pub outputs: Bag,
    /// The inputs that a Read derived.
    pub inputs: Option<Bag>,
}

/// A Create or Update that failed.
#[derive(Debug)]
pub struct FailedWrite {
    pub failed: Failed,
    /// The resource exists nevertheless, in this state.
    pub partial: Option<Box<Returned>>,
    /// The provider gave no usable response, so the resource may exist.
    pub uncertain: bool,
}

impl<T: Into<Failed>> From<T> for FailedWrite {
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
        let response =
            self.plugin.call(methods::CHECK, Some(urn), &self.check_request(urn, old, news, seed, preview)?).await?;
        self.plugin.refuse_failures(Method::Check, urn, &response.failures)?;
        self.receive(Method::Check, urn, response.inputs.into(), news, preview)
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
    ) -> Result<Returned, FailedWrite> {
        if let Some(outputs) = self.stand_in(inputs, preview) {
            return Ok(Returned { outputs, ..Returned::default() });
        }
        let response =
            self.plugin.call(methods::CREATE, Some(urn), &self.create_request(urn, inputs, timeout, preview)?).await;
        let CreateResponse { id, properties, .. } =
            response.map_err(|failure| self.failed_write(Method::Create, urn, inputs, failure))?;
        if id.is_empty() && !preview {
            let failed = self.plugin.broke(Violation::MissingId, Method::Create, urn, None);
            return Err(FailedWrite { failed, partial: None, uncertain: true });
        }
        self.plugin.observe(|observer| observer.id_assigned(urn, &id));
        let made = self.made(Method::Create, urn, id, properties.into(), inputs, preview)?;
        self.plugin.observe(|observer| observer.written(self, urn, None, inputs, &made.outputs, preview));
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

    pub async fn update(&self, old: &State, new: &State, preview: bool) -> Result<Returned, FailedWrite> {
        let (id, urn) = (old.id().to_owned(), &new.urn);
        if let Some(outputs) = self.stand_in(&new.inputs, preview) {
            return Ok(Returned { id, outputs, inputs: None });
        }
        let response = self.plugin.call(methods::UPDATE, Some(urn), &self.update_request(old, new, preview)?).await;
        let response = response.map_err(|failure| self.failed_write(Method::Update, urn, &new.inputs, failure))?;
        let made = self.made(Method::Update, urn, id, response.properties.into(), &new.inputs, preview)?;
        self.plugin.observe(|observer| observer.written(self, urn, Some(old), &new.inputs, &made.outputs, preview));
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
    pub async fn read(
        &self,
        urn: &Urn,
        id: &str,
        outputs: &Bag,
        inputs: Option<&Bag>,
    ) -> Result<Option<Returned>, Failed> {
        if !self.configured {
            return Ok(Some(Returned { id: id.into(), inputs: Some(Bag::default()), ..Returned::default() }));
        }
        let response =
            self.plugin.call(methods::READ, Some(urn), &self.read_request(urn, id, outputs, inputs)?).await?;
        if response.id.is_empty() {
            return Ok(None);
        }
        let read_inputs =
            response.inputs.map(|read| self.receive(Method::Read, urn, read.into(), inputs.unwrap_or(outputs), false));
        let outputs = self.receive(Method::Read, urn, response.properties.into(), outputs, false)?;
        Ok(Some(Returned { id: response.id, outputs, inputs: read_inputs.transpose()? }))
    }

    pub fn import_without_inputs(&self, urn: &str) -> Failed {
        self.plugin.broke(Violation::ImportWithoutInputs, Method::Read, urn, None)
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
        let response =
            self.plugin.call(methods::INVOKE, Some(token), &self.invoke_request(token, arguments, preview)?).await?;
        let mut result = self.receive(Method::Invoke, token, response.r#return.into(), &Bag::default(), false)?;
        if !self.accepts.secrets && marshal::marks(arguments).secret {
            result = marshal::make_secret(&result, |_| true)?;
        }
        Ok(InvokeResponse { r#return: result.field(), failures: response.failures })
    }

    /// The outputs of a Create or Update that is not sent.
    fn stand_in(&self, inputs: &Bag, preview: bool) -> Option<Bag> {
        if !self.configured {
            Some(Bag::default())
        } else {
            (preview && !self.supports_preview).then(|| inputs.clone())
        }
    }

    /// A response that breaks a rule has still made the resource, which must not be forgotten.
    fn made(
        &self,
        method: Method,
        urn: &Urn,
        id: String,
        outputs: Bag,
        sent: &Bag,
        preview: bool,
    ) -> Result<Returned, FailedWrite> {
        match self.receive(method, urn, outputs.clone(), sent, preview) {
            Ok(outputs) => Ok(Returned { id, outputs, inputs: None }),
            Err(failed) => Err(FailedWrite {
                failed,
                partial: Some(Box::new(Returned { id, outputs, inputs: None })),
                uncertain: false,
            }),
        }
    }

    fn failed_write(&self, method: Method, urn: &Urn, sent: &Bag, failure: Unanswered) -> FailedWrite {
        let partial = detail::<ErrorResourceInitFailed>(&failure.status)
            .filter(|partial| !partial.id.is_empty() || method == Method::Update);
        let partial = partial.map(|ErrorResourceInitFailed { id, properties, .. }| {
            let outputs = Bag::from(properties);
            Box::new(Returned {
                id,
                outputs: self.receive(method, urn, outputs, sent, true).unwrap_or_default(),
                inputs: None,
            })
        });
        FailedWrite {
            uncertain: failure.was_reset || !matches!(failure.cause, Cause::Refused | Cause::Tolerated),
            failed: failure.into(),
            partial,
        }
    }

    /// Takes a bag from a response into the engine.
    fn receive(&self, method: Method, urn: &str, bag: Bag, sent: &Bag, unknowns: bool) -> Result<Bag, Failed> {
        let marks = marshal::marks(&bag);
        if marks.unrecognised {
            return Err(self.plugin.broke(Violation::UndefinedValue, method, urn, None));
        }
        if marks.unknown && !unknowns {
            return Err(self.plugin.broke(Violation::UnknownOutput, method, urn, marshal::first_unknown(&bag)));
        }
        let bag = if marks.output { Keep::STATE.apply(&bag)? } else { bag };
        let bag = if self.accepts.secrets { bag } else { marshal::restore_secrets(&bag, sent)? };
        self.plugin.observe(|observer| observer.received(&self.plugin, method, urn, sent, &bag));
        Ok(bag)
    }
}

fn seconds(timeout: Option<Duration>) -> f64 {
    timeout.unwrap_or_default().as_secs_f64()
}
