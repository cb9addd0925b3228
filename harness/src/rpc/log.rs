//! Writes the harness's own calls to providers as Pulumi would log them, secrets and all.

use std::{
    fs::{File, OpenOptions, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Instant,
};

use model::timeline::{EventKind, ProcessId};
use parking_lot::Mutex;
use prost::Message;
use recorder::Recorder;
use serde_json::{Value, json};
use tonic::{Code, Status};

use super::json;

/// Names the file to which Pulumi appends its calls.
pub const VARIABLE: &str = "PULUMI_DEBUG_GRPC";

/// As in Pulumi, there is one log for the whole process.
static DESTINATION: LazyLock<Mutex<Option<Arc<Path>>>> = LazyLock::new(|| Mutex::new(asked_for().map(Arc::from)));

/// The log that the user's environment asks for.
pub fn asked_for() -> Option<PathBuf> {
    std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Logs to this file from now on.
pub fn redirect(path: &Path) {
    *DESTINATION.lock() = Some(path.into());
}

/// Opens a log for appending. It is for its owner alone, even if it was there before.
pub fn open_private(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

/// A call whose start is in the log. If it is dropped, it never returned.
pub struct LoggedCall<'a> {
    destination: Arc<Path>,
    recorder: &'a Recorder,
    path: &'a str,
    entry: Value,
    began: Instant,
}

impl<'a> LoggedCall<'a> {
    /// None if there is no log.
    pub fn start(recorder: &'a Recorder, process: ProcessId, path: &'a str, request: &impl Message) -> Option<Self> {
        let destination = DESTINATION.lock().clone()?;
        let name = recorder.with_history(|history| history.name_of(process).to_owned());
        let mut entry = json!({ "method": path, "metadata": { "kind": "resource", "mode": "client", "name": name } });
        entry["request"] = json::to_json(path, false, request.encode_to_vec().into());
        let mut call = Self { destination, recorder, path, entry, began: Instant::now() };
        call.write("request_started");
        Some(call)
    }

    pub fn end(mut self, response: Result<&impl Message, &Status>) {
        match response {
            Ok(response) => self.entry["response"] = json::to_json(self.path, true, response.encode_to_vec().into()),
            Err(status) => {
                let code =
                    if status.code() == Code::Cancelled { "Canceled".into() } else { format!("{:?}", status.code()) };
                self.entry["errors"] = json!([format!("rpc error: code = {code} desc = {}", status.message())]);
            }
        }
        self.entry["duration"] = (self.began.elapsed().as_nanos() as u64).into();
        self.write("response_completed");
    }

    fn write(&mut self, progress: &str) {
        self.entry["progress"] = progress.into();
        self.entry["timestamp"] = jiff::Timestamp::now().to_string().into();
        let line = format!("{}\n", self.entry);
        if let Err(error) = open_private(&self.destination).and_then(|mut file| file.write_all(line.as_bytes())) {
            let reason = format!("cannot write the gRPC log {}: {error}", self.destination.display());
            self.recorder.record(EventKind::Inconclusive { reason });
        }
    }
}
