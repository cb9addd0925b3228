//! The requests to a provider, with their bags reduced to what it accepts. Loads send these too.

use std::time::Duration;

use bytes::Bytes;
use model::{Seed, urn};
use pulumi_stress_proto::{Bag, rpc::*};

use super::Provider;
use crate::engine::{Failed, marshal::Keep, state::State};

impl Provider {
    /// What a resource call may carry; only Construct and Call ever get output values.
    fn keep(&self, unknowns: bool) -> Keep {
        Keep { outputs: false, unknowns, ..self.accepts }
    }

    /// With this, it publishes the views of a resource during a call.
    fn status_token(&self, urn: &str) -> String {
        [&self.token, "/", urn].concat()
    }

    pub(super) fn views(&self, state: &State) -> Result<Vec<View>, Failed> {
        let adapt = |bag: &Option<Bytes>| self.keep(false).apply(&bag.clone().into()).map(|bag| bag.field());
        let view =
            |view: &View| Ok(View { inputs: adapt(&view.inputs)?, outputs: adapt(&view.outputs)?, ..view.clone() });
        state.views.iter().map(view).collect()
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

    pub fn create_request(
        &self,
        urn: &str,
        inputs: &Bag,
        timeout: Option<Duration>,
        preview: bool,
    ) -> Result<CreateRequest, Failed> {
        let (urn, name, r#type) = Self::identity(urn);
        Ok(CreateRequest {
            resource_status_token: self.status_token(&urn),
            urn,
            name,
            r#type,
            properties: self.keep(preview).apply(inputs)?.field(),
            timeout: seconds(timeout),
            preview,
            resource_status_address: self.plugin.services.address.clone(),
        })
    }

    pub fn update_request(&self, old: &State, new: &State, preview: bool) -> Result<UpdateRequest, Failed> {
        let keep = self.keep(preview);
        let (urn, name, r#type) = Self::identity(&new.urn);
        Ok(UpdateRequest {
            resource_status_token: self.status_token(&urn),
            old_views: self.views(old)?,
            urn,
            name,
            r#type,
            id: old.id().into(),
            olds: self.keep(false).hashes_only().apply(&old.outputs)?.field(),
            old_inputs: self.keep(false).hashes_only().apply(&old.inputs)?.field(),
            news: keep.apply(&new.inputs)?.field(),
            timeout: seconds(new.options.timeouts.update),
            ignore_changes: new.options.ignore_changes.clone(),
            preview,
            resource_status_address: self.plugin.services.address.clone(),
        })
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
            resource_status_token: self.status_token(&urn),
            old_views: Vec::new(),
            urn,
            name,
            r#type,
            id: id.into(),
            properties: keep.apply(outputs)?.field(),
            inputs: inputs
                .filter(|inputs| !inputs.is_empty())
                .map(|inputs| keep.apply(inputs))
                .transpose()?
                .and_then(|inputs| inputs.field()),
            timeout: 0.0,
            resource_status_address: self.plugin.services.address.clone(),
        })
    }

    pub fn delete_request(&self, old: &State) -> Result<DeleteRequest, Failed> {
        let keep = self.keep(false).hashes_only();
        let (urn, name, r#type) = Self::identity(&old.urn);
        Ok(DeleteRequest {
            resource_status_token: self.status_token(&urn),
            old_views: self.views(old)?,
            urn,
            name,
            r#type,
            id: old.id().into(),
            properties: keep.apply(&old.outputs)?.field(),
            old_inputs: keep.apply(&old.inputs)?.field(),
            timeout: seconds(old.options.timeouts.delete),
            resource_status_address: self.plugin.services.address.clone(),
        })
    }

    pub fn invoke_request(&self, token: &str, arguments: &Bag, preview: bool) -> Result<InvokeRequest, Failed> {
        let keep = Keep { outputs: self.accepts_outputs_in_invoke, ..self.keep(false) };
        Ok(InvokeRequest { tok: token.into(), args: keep.apply(arguments)?.field(), preview })
    }
}

pub(super) fn seconds(timeout: Option<Duration>) -> f64 {
    timeout.unwrap_or_default().as_secs_f64()
}
