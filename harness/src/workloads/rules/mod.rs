//! Observers that hold providers to the rules that need no extra call. docs/rules.md lists them.

mod diffs;
mod previews;
mod quota;
mod secrets;

use std::sync::Arc;

pub use diffs::{UnaskedChanges, changed_paths, record_unasked_change};
use previews::PreviewClaims;
use recorder::Recorder;

use self::secrets::SecretLeaks;
use crate::engine::{Observer, Observers};

/// Lasts for a run, since some rules compare one step with another.
pub struct Rules {
    leaks: Arc<SecretLeaks>,
    previews: Arc<PreviewClaims>,
}

impl Rules {
    pub fn new(recorder: &Recorder) -> Self {
        Self { leaks: Arc::new(SecretLeaks::new(recorder)), previews: Arc::new(PreviewClaims::new(recorder)) }
    }

    /// The observer of `secret-leak`, for calls that are made outside a registration.
    pub fn leaks(&self) -> Arc<dyn Observer> {
        self.leaks.clone()
    }

    pub fn observers(&self, changes: UnaskedChanges) -> Observers {
        Observers::default().with(self.leaks.clone()).with(self.previews.clone()).with(Arc::new(changes))
    }
}
