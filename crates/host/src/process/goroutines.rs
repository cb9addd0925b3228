//! Getting a Go process's goroutines.

use std::time::Duration;

use model::timeline::EventKind;
use stacks::goroutines::Dump;

use super::{Process, inspect};

/// Go prints a few tens of thousands of goroutines a second.
const PATIENCE: Duration = Duration::from_secs(15);

/// Makes the Go process in a tree print its goroutines, which ends it, so the process is recorded as killed. Gives the
/// dump and the file that it is saved in; None, with no harm done, if there is no Go process.
pub async fn take(process: &Process) -> Option<(Dump, Option<String>)> {
    let (members, recorder) = (process.members(), process.0.recorder.clone());
    members.iter().find(|member| inspect::is_go(member))?;
    recorder.record(EventKind::ProcessKilled { process: process.id() });
    let (text, _) = inspect::dump_first(process, &members, PATIENCE).await?;
    let name = format!("{}-goroutines.txt", process.0.name);
    tokio::task::spawn_blocking(move || (Dump::parse(&text), recorder.save_evidence(&name, &text))).await.ok()
}
