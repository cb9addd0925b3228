//! The calls about resources that the engine makes to a configured provider, and the rules for their responses.

mod requests;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use model::{
    Method, Seed,
    timeline::{Cause, EngineEvent, Violation},
    urn::Urn,
};
use pulumi_stress_proto::{Bag, detail, rpc::*};
use requests::seconds;

use super::{
    Failed,
    marshal::{self, Keep},
    output_values,
    plugin::Plugin,
    state::State,
    views::ViewChanges,
};
use crate::rpc::{CallFailure, methods};

pub struct Provider {
    pub plugin: Arc<Plugin>,
    /// `URN::ID`.
    pub reference: Arc<str>,
    /// The special values that it accepts.
    pub accepts: Keep,
    pub accepts_outputs_in_invoke: bool,
    pub accepts_outputs_in_call: bool,
    pub supports_preview: bool,
    /// False when a preview does not know all of its configuration. Such a provider is never called.
    pub configured: bool,
    /// The start of the resource status tokens that its calls carry.
    pub token: String,
    /// A digest of which provider this is, and of its configuration.
    pub config_digest: [u8; 8],
    /// The packages whose types it has been given.
    pub extensions: tokio::sync::Mutex<Vec<Parameterization>>,
}

/// What a Create, Read or Update left.
#[derive(Debug, Default)]
pub struct Returned {
    pub id: String,
    pub outputs: Bag,
    /// The inputs that a Read derived.
    pub inputs: Option<Bag>,
    /// The resource exists, but is not as it should be.
    pub unfinished: bool,
    pub refresh_before_update: bool,
    pub views: ViewChanges,
}

/// A Create, Read or Update that failed.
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
    /// Lets it serve the types of an extension package.
    pub async fn extend(&self, extension: Option<&Parameterization>) -> Result<(), Failed> {
        let Some(extension) = extension else { return Ok(()) };
        let mut known = self.extensions.lock().await;
        if !known.contains(extension) {
            let parameters = Some(parameterize_request::Parameters::Value(extension.clone()));
            Box::pin(self.plugin.call(methods::PARAMETERIZE, None, &ParameterizeRequest { parameters })).await?;
            known.push(extension.clone());
        }
        Ok(())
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
        let response = self.plugin.call(methods::DIFF, Some(&old.urn), &request).await?;
        super::diff::decided(response, &old.inputs, news, ignore_changes)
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
        let request = self.create_request(urn, inputs, timeout, preview)?;
        let response = self.plugin.call(methods::CREATE, Some(urn), &request).await;
        let views = self.plugin.services.views.take(&request.resource_status_token);
        let CreateResponse { id, properties, refresh_before_update } = match response {
            Ok(response) => response,
            Err(failure) => return Err(self.failed_write(Method::Create, urn, inputs, failure, views)),
        };
        if id.is_empty() && !preview {
            let failed = self.plugin.broke(Violation::MissingId, Method::Create, urn, None);
            return Err(FailedWrite { failed, partial: None, uncertain: true });
        }
        self.plugin.observe(|observer| observer.id_assigned(urn, &id));
        let made = Returned { id, outputs: properties.into(), refresh_before_update, views, ..Returned::default() };
        let made = self.made(Method::Create, urn, made, inputs, preview)?;
        self.plugin.observe(|observer| observer.written(self, urn, None, inputs, &made.outputs, preview));
        Ok(made)
    }

    pub async fn update(&self, old: &State, new: &State, preview: bool) -> Result<Returned, FailedWrite> {
        let (id, urn) = (old.id().to_owned(), &new.urn);
        if let Some(outputs) = self.stand_in(&new.inputs, preview) {
            return Ok(Returned { id, outputs, ..Returned::default() });
        }
        let request = self.update_request(old, new, preview)?;
        let response = self.plugin.call(methods::UPDATE, Some(urn), &request).await;
        let views = self.plugin.services.views.take(&request.resource_status_token);
        let with_assets = |outputs| marshal::restore_assets(outputs, [&old.inputs, &old.outputs]);
        let UpdateResponse { properties, refresh_before_update } = match response {
            Ok(response) => response,
            Err(failure) => {
                let mut failure = self.failed_write(Method::Update, urn, &new.inputs, failure, views);
                if let Some(partial) = &mut failure.partial {
                    (partial.id, partial.outputs) = (id, with_assets(partial.outputs.clone())?);
                }
                return Err(failure);
            }
        };
        let outputs = with_assets(properties.into())?;
        let made = Returned { id, outputs, refresh_before_update, views, ..Returned::default() };
        let made = self.made(Method::Update, urn, made, &new.inputs, preview)?;
        self.plugin.observe(|observer| observer.written(self, urn, Some(old), &new.inputs, &made.outputs, preview));
        Ok(made)
    }

    /// None when the resource is gone.
    pub async fn read(
        &self,
        urn: &Urn,
        id: &str,
        outputs: &Bag,
        inputs: Option<&Bag>,
    ) -> Result<Option<Returned>, Failed> {
        let (state, nothing) = (State { urn: urn.clone(), ..State::default() }, Bag::default());
        let read = self.read_state(&state, id, outputs, inputs.unwrap_or(&nothing), true).await;
        Ok(read.map_err(|failure| failure.failed)?.filter(|read| !read.id.is_empty()))
    }

    /// Reads with the timeout and the views of `state`. None if the response has no properties. If the provider says
    /// that the resource is unhealthy, that is a failure unless `accepts_unhealthy`.
    pub async fn read_state(
        &self,
        state: &State,
        id: &str,
        outputs: &Bag,
        inputs: &Bag,
        accepts_unhealthy: bool,
    ) -> Result<Option<Returned>, FailedWrite> {
        if !self.configured {
            return Ok(Some(Returned { id: id.into(), inputs: Some(Bag::default()), ..Returned::default() }));
        }
        let (urn, timeout, old_views) = (&state.urn, seconds(state.options.timeouts.read), self.views(state)?);
        let request = ReadRequest { timeout, old_views, ..self.read_request(urn, id, outputs, Some(inputs))? };
        let is_unhealthy = |status: &tonic::Status| detail::<ErrorResourceInitFailed>(status).is_some();
        let rpc = if accepts_unhealthy { methods::READ.tolerating(is_unhealthy) } else { methods::READ };
        let response = self.plugin.call(rpc, Some(urn), &request).await;
        let views = self.plugin.services.views.take(&request.resource_status_token);
        let (response, reasons, failure) = match response {
            Ok(response) => (response, Vec::new(), None),
            Err(failure) => match detail(&failure.status) {
                Some(ErrorResourceInitFailed { id, properties, reasons, inputs, refresh_before_update }) => {
                    (ReadResponse { id, properties, inputs, refresh_before_update }, reasons, Some(failure))
                }
                None => return Err(failure.into()),
            },
        };
        let Some(properties) = response.properties else { return Ok(None) };
        let receive = |bag: Bytes, sent| {
            self.receive(Method::Read, urn, marshal::restore_assets(bag.into(), [inputs, outputs])?, sent, false)
        };
        let read = Returned {
            id: response.id,
            inputs: response.inputs.map(|read| receive(read, inputs)).transpose()?,
            outputs: receive(properties, outputs)?,
            unfinished: !reasons.is_empty(),
            refresh_before_update: response.refresh_before_update,
            views,
        };
        match failure {
            Some(failure) if !accepts_unhealthy => Err(FailedWrite { partial: Some(Box::new(read)), ..failure.into() }),
            Some(_) => {
                self.plugin.record(EngineEvent::Unhealthy { urn: urn.to_string(), reasons });
                Ok(Some(read))
            }
            None => Ok(Some(read)),
        }
    }

    pub fn import_without_inputs(&self, urn: &str) -> Failed {
        self.plugin.broke(Violation::ImportWithoutInputs, Method::Read, urn, None)
    }

    pub async fn delete(&self, old: &State) -> Result<(), Failed> {
        let request = self.delete_request(old)?;
        let response = self.plugin.call(methods::DELETE, Some(&old.urn), &request).await;
        self.plugin.services.views.take(&request.resource_status_token);
        Ok(response?)
    }

    pub async fn invoke(&self, token: &Arc<str>, arguments: &Bag, preview: bool) -> Result<InvokeResponse, Failed> {
        if !self.configured {
            return Ok(InvokeResponse { r#return: Bag::default().field(), failures: Vec::new() });
        }
        let response =
            self.plugin.call(methods::INVOKE, Some(token), &self.invoke_request(token, arguments, preview)?).await?;
        let returned = Bag::from(response.r#return);
        let mut result = self.receive(Method::Invoke, token, returned.clone(), &Bag::default(), false)?;
        if self.accepts_outputs_in_invoke {
            result = output_values::respelled(&returned, false)?;
        }
        if !self.accepts.secrets && marshal::marks(&Keep::STATE.apply(arguments)?).secret {
            result = marshal::make_secret(&result, |_| true)?;
        }
        if !self.accepts_outputs_in_invoke {
            result = output_values::depending_on_all_of(&result, arguments)?;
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
        made: Returned,
        sent: &Bag,
        preview: bool,
    ) -> Result<Returned, FailedWrite> {
        match self.receive(method, urn, made.outputs.clone(), sent, preview) {
            Ok(outputs) => Ok(Returned { outputs, ..made }),
            Err(failed) => {
                Err(FailedWrite { partial: Some(Box::new(Returned { unfinished: true, ..made })), ..failed.into() })
            }
        }
    }

    fn failed_write(
        &self,
        method: Method,
        urn: &Urn,
        sent: &Bag,
        failure: CallFailure,
        views: ViewChanges,
    ) -> FailedWrite {
        let partial = detail::<ErrorResourceInitFailed>(&failure.status)
            .filter(|partial| !partial.id.is_empty() || method == Method::Update);
        let partial =
            partial.map(|ErrorResourceInitFailed { id, properties, reasons, refresh_before_update, .. }| {
                let outputs = self.receive(method, urn, properties.into(), sent, true).unwrap_or_default();
                Box::new(Returned {
                    id,
                    outputs,
                    inputs: None,
                    unfinished: !reasons.is_empty(),
                    refresh_before_update,
                    views,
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
        // Providers often return what they were sent, and then the state needs only one copy.
        let bag = if bag == *sent { sent.clone() } else { bag };
        let marks = marshal::marks(&bag);
        if marks.unrecognised {
            return Err(self.plugin.broke(Violation::UndefinedValue, method, urn, None));
        }
        if marks.unknown && !unknowns {
            return Err(self.plugin.broke(Violation::UnknownOutput, method, urn, marshal::first_unknown(&bag)));
        }
        let bag = if marks.output || marks.reference {
            Keep::STATE.apply(&output_values::respelled(&bag, false)?)?
        } else {
            bag
        };
        let bag = if self.accepts.secrets { bag } else { marshal::restore_secrets(&bag, sent)? };
        self.plugin.observe(|observer| observer.received(&self.plugin, method, urn, sent, &bag));
        Ok(bag)
    }
}
