//! The file that `pulumi --event-log` writes. It tells when each resource's operation began and ended, to the second.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    path::Path,
};

use indexmap::IndexMap;
use model::{
    Error, Method, Micros, Role,
    result::RunResult,
    timeline::{
        CallEnd, CallError, CallStart, Cause, CliEvent, Direction, EventKind, OperationFault, ProcessId, Size,
        UnfinishedCall,
    },
    urn,
};
use recorder::Recorder;
use serde::{Deserialize, de::IgnoredAny};

use crate::{sources::run::observed_info, store::ResultsFolder};

/// One line. It has one of the events, or one that says nothing of operations.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventLine {
    #[serde(rename = "sequence")]
    _sequence: u64,
    timestamp: u64,
    prelude_event: Option<IgnoredAny>,
    resource_pre_event: Option<StepMetadata>,
    res_outputs_event: Option<StepMetadata>,
    res_op_failed_event: Option<StepMetadata>,
    diagnostic_event: Option<Diagnostic>,
    summary_event: Option<SummaryEvent>,
    cancel_event: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct StepMetadata {
    metadata: Metadata,
    #[serde(default)]
    planning: bool,
}

#[derive(Deserialize)]
struct Metadata {
    op: String,
    urn: String,
    old: Option<ResourceMetadata>,
    new: Option<ResourceMetadata>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    #[serde(default)]
    custom: bool,
}

#[derive(Deserialize)]
struct Diagnostic {
    #[serde(default)]
    urn: String,
    message: String,
    severity: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SummaryEvent {
    #[serde(default)]
    is_preview: bool,
}

pub fn is_entry(line: &str) -> bool {
    ["\"sequence\":", "\"timestamp\":", "Event\":"].iter().all(|key| line.contains(key))
}

/// Judges an event log as a run.
pub fn diagnose(path: &Path, mut folder: ResultsFolder) -> Result<(RunResult, ResultsFolder), Error> {
    let unreadable = |error: std::io::Error| Error::BadInput(format!("cannot read {}: {error}", path.display()));
    let source = open(path).map_err(unreadable)?;
    let recording = folder
        .begin(observed_info(model::Observation::EventLog, &path.file_name().unwrap_or_default().to_string_lossy()))?;
    let mut transcriber = EventTranscriber::new(recording.recorder.clone());
    let mut damaged = Vec::new();
    for (index, line) in BufReader::new(source).split(b'\n').enumerate() {
        // A compressed file that was cut off ends there.
        let Ok(line) = line else { break };
        match serde_json::from_str(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}')) {
            Ok(entry) => transcriber.add(entry),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => damaged.push(index + 1),
        }
    }
    transcriber.end_operation(false);
    if recording.recorder.with_history(|history| history.steps.is_empty()) {
        transcriber.record(EventKind::Inconclusive { reason: "the log shows no operation".into() });
    }
    let damaged = damaged.first().map(|first| (*first, damaged.len()));
    transcriber.record(EventKind::Cli(CliEvent::EventLog { damaged }));
    let result = recording.end_at(transcriber.now);
    folder.store(&result)?;
    Ok((result, folder))
}

fn open(path: &Path) -> std::io::Result<Box<dyn Read>> {
    let (mut file, mut start) = (File::open(path)?, [0; 2]);
    file.read_exact(&mut start).and_then(|()| file.rewind())?;
    Ok(if start == [0x1f, 0x8b] { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) })
}

struct EventTranscriber {
    recorder: Recorder,
    /// The first timestamp.
    zero: Option<u64>,
    now: Micros,
    calls: u64,
    providers: HashMap<String, ProcessId>,
    operation: LoggedCommand,
}

/// One preview or update.
#[derive(Default)]
struct LoggedCommand {
    began: Option<Micros>,
    is_preview: bool,
    /// By URN and Pulumi's name for the step.
    open: IndexMap<(String, String), (Micros, CallStart)>,
    /// By URN, which is empty for the stack's own.
    errors: IndexMap<String, String>,
    has_failed_call: bool,
    changes: BTreeMap<String, u64>,
}

impl StepMetadata {
    /// The provider's method that it waits for, if any.
    fn method(&self) -> Option<Method> {
        let Metadata { op, urn, old, new } = &self.metadata;
        let is_custom = [old, new].into_iter().flatten().any(|state| state.custom) && !urn::is_provider(urn);
        let method = match &**op {
            "create" | "create-replacement" => Method::Create,
            "update" => Method::Update,
            "delete" | "delete-replaced" => Method::Delete,
            "read" | "read-replacement" | "refresh" | "import" | "import-replacement" => Method::Read,
            _ => return None,
        };
        is_custom.then_some(method)
    }
}

impl EventTranscriber {
    fn new(recorder: Recorder) -> Self {
        Self { recorder, zero: None, now: 0, calls: 0, providers: HashMap::new(), operation: LoggedCommand::default() }
    }

    fn record(&self, event: EventKind) {
        self.recorder.record_at(self.now, event);
    }

    fn add(&mut self, entry: EventLine) {
        if entry.prelude_event.is_some() {
            self.end_operation(false);
            self.operation.began = Some(self.advance(entry.timestamp));
        }
        self.advance(entry.timestamp);
        if let Some(step) = entry.resource_pre_event {
            self.operation.began.get_or_insert(self.now);
            self.operation.is_preview |= step.planning;
            self.start(step);
        }
        if let Some(Diagnostic { urn, message, .. }) = entry.diagnostic_event.filter(|one| one.severity == "error") {
            self.operation.began.get_or_insert(self.now);
            self.operation.errors.entry(urn).or_insert_with(|| console::strip_ansi_codes(&message).trim().to_owned());
        }
        entry.res_outputs_event.into_iter().for_each(|step| self.end(step, false));
        entry.res_op_failed_event.into_iter().for_each(|step| self.end(step, true));
        if entry.summary_event.is_some() || entry.cancel_event.is_some() {
            self.operation.is_preview |= entry.summary_event.is_some_and(|summary| summary.is_preview);
            self.end_operation(true);
        }
    }

    fn advance(&mut self, timestamp: u64) -> Micros {
        let seconds = timestamp.saturating_sub(*self.zero.get_or_insert(timestamp));
        self.now = self.now.max(seconds.saturating_mul(1_000_000));
        self.now
    }

    fn start(&mut self, step: StepMetadata) {
        let Some(method) = step.method() else { return };
        let Metadata { op, urn, .. } = step.metadata;
        let package = urn::package_of(urn::type_of(&urn));
        let process = *self.providers.entry(package.to_owned()).or_insert_with(|| {
            let (process, name) = (self.recorder.new_process_id(), package.to_owned());
            self.recorder
                .record_at(self.now, EventKind::ProcessStarted { process, name, role: Role::Provider, pid: None });
            process
        });
        self.calls += 1;
        let (call, direction, request) = (self.calls, Direction::To, Size::default());
        let start =
            CallStart { call, process, direction, method, urn: Some(urn.as_str().into()), request, origin: None };
        self.record(EventKind::CallStarted(start.clone()));
        self.operation.open.insert((urn, op), (self.now, start));
    }

    fn end(&mut self, StepMetadata { metadata: Metadata { op, urn, .. }, .. }: StepMetadata, has_failed: bool) {
        let LoggedCommand { open, errors, changes, has_failed_call, .. } = &mut self.operation;
        // A refresh ends under the name of what it has found, such as `same` or `delete`.
        let found = [op, "refresh".into()].into_iter().find_map(|op| open.swap_remove_entry(&(urn.clone(), op)));
        let Some(((_, op), (_, start))) = found else { return };
        let message = has_failed.then(|| errors.shift_remove(&urn).unwrap_or_default());
        *has_failed_call |= has_failed;
        *changes.entry(op).or_default() += u64::from(!has_failed);
        self.end_call(&start, message.map(|message| (message, Cause::Refused)));
    }

    fn end_call(&self, start: &CallStart, error: Option<(String, Cause)>) {
        let error = error.map(|(message, cause)| Box::new(CallError { code: "Unknown".into(), message, cause }));
        self.record(EventKind::CallEnded(CallEnd { call: start.call, response: Size::default(), error }));
    }

    /// `has_end` says that Pulumi itself has logged the end.
    fn end_operation(&mut self, has_end: bool) {
        let LoggedCommand { began, is_preview, open, errors, has_failed_call, mut changes } =
            std::mem::take(&mut self.operation);
        let Some(began) = began else { return };
        let unfinished = |(since, start)| UnfinishedCall { start, waited: Some(self.now - since), interrupted: false };
        let mut calls: Vec<_> = open.into_values().map(unfinished).collect();
        calls.sort_by_key(|call| call.start.call);
        calls.iter().for_each(|call| self.end_call(&call.start, Some((String::new(), Cause::Abandoned))));
        let fault = match errors.into_values().next().filter(|_| !has_failed_call) {
            _ if !calls.is_empty() => Some(OperationFault::CallsUnfinished(calls)),
            Some(error) => Some(OperationFault::ErrorLogged(error)),
            None => (!has_end && !has_failed_call).then_some(OperationFault::NoEnd),
        };
        let failed = has_failed_call || fault.is_some();
        fault.into_iter().for_each(|fault| self.record(EventKind::Cli(CliEvent::Operation { fault })));
        changes.retain(|_, count| *count > 0);
        let name = if is_preview { "preview" } else { "update" };
        self.recorder.record_at(began, EventKind::StepStarted { name: name.into() });
        self.record(EventKind::StepEnded { resources: changes.values().sum(), changes, failed });
    }
}
