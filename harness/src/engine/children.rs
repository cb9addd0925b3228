//! The plugins that a provider itself starts and passes calls on to, as the Terraform bridge does.

use std::{path::PathBuf, time::Duration};

use host::{
    plugin::bridge,
    process::{Member, Process},
};
use parking_lot::Mutex;

/// HashiCorp's go-plugin sets this for each plugin. Other children, such as `helm`, may exit whenever they like.
const PLUGIN_MARK: &str = "PLUGIN_PROTOCOL_VERSIONS";
/// How Go's gRPC client reports a server that has gone.
const BROKEN_CONNECTION: [&str; 3] = ["code = Unavailable", "error reading from server", "Plugin did not respond"];
/// A dying process drops its connections before it is seen to exit, so it is looked at this often.
const LOOKS: (usize, Duration) = (100, Duration::from_millis(20));

pub struct Children {
    /// Each with the name of its executable.
    members: Mutex<Vec<(String, Member)>>,
    /// Where the provider logs their errors.
    log: PathBuf,
}

/// Whether a provider's error may mean that its child has died.
pub fn is_of_lost_child(error: &str) -> bool {
    BROKEN_CONNECTION.iter().any(|text| error.contains(text))
}

impl Children {
    pub fn new(log: PathBuf) -> Self {
        Self { members: Mutex::default(), log }
    }

    /// Remembers those that are running now.
    pub fn find(&self, provider: &Process) {
        let plugins =
            provider.members().into_iter().skip(1).filter(|member| member.environment().contains_key(PLUGIN_MARK));
        *self.members.lock() = plugins.map(|member| (member.command_name(), member)).collect();
    }

    pub fn dead(&self) -> Option<String> {
        self.members.lock().iter().find(|(_, member)| !member.is_alive()).map(|(name, _)| name.clone())
    }

    /// The one that has died, if that may be why a call failed with this error.
    pub async fn dead_after(&self, error: &str) -> Option<String> {
        let may_be_dying = is_of_lost_child(error) && !self.members.lock().is_empty();
        for _ in 0..LOOKS.0 {
            if !may_be_dying || self.dead().is_some() {
                break;
            }
            tokio::time::sleep(LOOKS.1).await;
        }
        self.dead()
    }

    /// Records why `executable` died, as far as it said.
    pub fn record_last_words(&self, provider: &Process, executable: &str) {
        provider.record_last_words_of(executable, &bridge::child_errors(&self.log));
    }
}
