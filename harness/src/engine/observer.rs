//! The one way in which others follow a deployment, and add to it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use model::{
    Method,
    timeline::{Outlet, ProcessId},
    urn::Urn,
};
use pulumi_stress_proto::{
    Bag,
    rpc::{CallRequest, DiffResponse},
};

use super::{
    Change, Failed,
    plugin::Plugin,
    provider::Provider,
    state::{Goal, State},
};

/// Every method does nothing by default. With no observer, a deployment does exactly what Pulumi does.
///
/// Only the first four methods can change what happens.
#[expect(unused_variables, reason = "the names document the parameters")]
pub trait Observer: Send + Sync {
    /// Whether an error from this method only takes its resource out of the step, instead of failing the step.
    fn tolerates(&self, method: Method) -> bool {
        false
    }

    /// A state with which to respond to a registration at once, without any call. `new` has unchecked inputs.
    fn substitute(
        &self,
        provider: &Arc<Provider>,
        new: &State,
        old: Option<&Arc<State>>,
        is_import: bool,
    ) -> Option<Arc<State>> {
        None
    }

    /// Whether Construct is sent as a preview, although the step is none.
    fn previews_components(&self) -> bool {
        false
    }

    /// Work to do before the Create, or the Update of `old`, that the engine has decided on.
    fn before_write<'a>(
        &'a self,
        provider: &'a Arc<Provider>,
        old: Option<&'a State>,
        new: &'a State,
    ) -> Option<BoxFuture<'a, Result<(), Failed>>> {
        None
    }

    /// The inputs of a resource or provider, before any call carries them.
    fn registering(&self, urn: &Urn, inputs: &Bag) {}

    /// A registration is done.
    fn registered(&self, state: &State, change: Change) {}

    /// None stands for a replacement that the provider's DiffConfig wants.
    fn diffed(&self, provider: &Provider, old: &State, new: &State, diff: Option<&DiffResponse>) {}

    /// A refresh has read something that differs from the program's inputs.
    fn drifted(&self, provider: &Provider, old: &State, read: &State, diff: &DiffResponse) {}

    /// A Create has returned this ID. Its outputs come next, in [`Self::received`].
    fn id_assigned(&self, urn: &str, id: &str) {}

    /// A Create, or an Update of `old`, has succeeded.
    fn written(&self, provider: &Provider, urn: &Urn, old: Option<&State>, inputs: &Bag, outputs: &Bag, preview: bool) {
    }

    /// A bag from the response to a call that carried `sent`.
    fn received(&self, plugin: &Plugin, method: Method, urn: &str, sent: &Bag, response: &Bag) {}

    /// Free text from a provider. Its output arrives on another thread.
    fn received_text(&self, process: ProcessId, method: Option<Method>, outlet: Outlet, text: &str) {}

    /// A provider has refused a call, and [`Self::tolerates`] allows that.
    fn refused(&self, method: Method, urn: &str, reason: &str) {}

    fn constructing(&self, provider: &Arc<Provider>, goal: &Goal) {}

    fn invoking(&self, provider: &Arc<Provider>, token: &str, arguments: &Bag) {}

    fn calling(&self, provider: &Arc<Provider>, request: &CallRequest) {}
}

/// The observers of one deployment.
#[derive(Default)]
pub struct Observers(Vec<Arc<dyn Observer>>);

impl Observers {
    pub fn with(mut self, observer: Arc<impl Observer + 'static>) -> Self {
        self.0.push(observer);
        self
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &dyn Observer> {
        self.0.iter().map(|observer| &**observer)
    }

    pub(super) fn each(&self, tell: impl Fn(&dyn Observer)) {
        self.iter().for_each(tell);
    }

    pub(super) fn tolerate(&self, method: Method) -> bool {
        self.iter().any(|observer| observer.tolerates(method))
    }

    pub(super) async fn before_write(
        &self,
        provider: &Arc<Provider>,
        old: Option<&State>,
        new: &State,
    ) -> Result<(), Failed> {
        for observer in &self.0 {
            if let Some(work) = observer.before_write(provider, old, new) {
                work.await?;
            }
        }
        Ok(())
    }
}
