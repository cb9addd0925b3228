//! The plugins that a provider itself starts and passes calls on to, as the Terraform bridge does.

use std::time::Duration;

use host::process::{Member, Process};
use parking_lot::Mutex;

/// HashiCorp's go-plugin sets this for each plugin. Other children, such as `helm`, may exit whenever they like.
const PLUGIN_MARK: &str = "PLUGIN_PROTOCOL_VERSIONS";
/// A dying process drops its connections just before it is seen to exit.
const EXIT_GRACE: Duration = Duration::from_millis(200);

/// Each with the name of its executable.
#[derive(Default)]
pub struct Children(Mutex<Vec<(String, Member)>>);

impl Children {
    /// Remembers those that are running now.
    pub fn find(&self, provider: &Process) {
        let plugins =
            provider.members().into_iter().skip(1).filter(|member| member.environment().contains_key(PLUGIN_MARK));
        *self.0.lock() = plugins.map(|member| (member.command_name(), member)).collect();
    }

    pub fn dead(&self) -> Option<String> {
        self.0.lock().iter().find(|(_, member)| !member.is_alive()).map(|(name, _)| name.clone())
    }

    /// The one that has died, if that may be why a call failed with this error.
    pub async fn dead_after(&self, error: &str) -> Option<String> {
        let is_broken_connection = ["Unavailable", "EOF", "did not respond"].iter().any(|text| error.contains(text));
        if is_broken_connection && !self.0.lock().is_empty() && self.dead().is_none() {
            tokio::time::sleep(EXIT_GRACE).await;
        }
        self.dead()
    }
}
