//! The one place that events go through: it stamps, masks, stores and folds them.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;
use pulumi_stress_proto::{Bag, Carrier, Malformed, Scan};
use serde_json::Value;

use model::{Method, Micros, timeline::*};
use secrets::Secrets;

use crate::{EVENTS_FILE, clock::Clock, fold::Fold, masking, writer::Writer};

/// Beyond this many calls, a run lists them no longer, but folds them.
const LISTED_CALLS: u64 = 100_000;
/// Beyond this many, log messages are dropped, unless they are errors; those have the same allowance again.
const STORED_LOGS: u32 = 2_000;
/// Once bags of this size wait for their secrets to be learnt, the log's thread is told to.
const UNREAD_BYTES: usize = 1 << 20;

/// A message's size, and what is wrong with its bags.
pub type Measured = (Size, Option<Malformed>);

/// Records one run. Clones share it.
#[derive(Clone)]
pub struct Recorder(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    clock: Arc<Clock>,
    pub folder: PathBuf,
    next_process: AtomicU32,
    secrets: Secrets,
    /// Where the program's files are.
    pub sources: Mutex<Option<stacks::Sources>>,
    pub salt: std::hash::RandomState,
    /// The files of evidence so far.
    evidence: Mutex<Vec<PathBuf>>,
    state: Mutex<RecorderState>,
}

struct RecorderState {
    history: History,
    log: Writer,
    fold: Option<Fold>,
    next_call: CallId,
    /// Stored log messages: others, and errors.
    logs: [u32; 2],
    /// The most bytes and depth so far, for each method's requests (false) and responses (true).
    maxima: HashMap<(Method, bool), (u64, u32)>,
    /// When each process's latest sample was stored.
    sampled: HashMap<ProcessId, Micros>,
}

impl Recorder {
    /// Starts the clock and the event log in `folder`, which must exist.
    pub fn start(folder: &Path, info: RunInfo) -> io::Result<Self> {
        Self::start_knowing(folder, info, Secrets::default())
    }

    /// The same, for a run of which some secrets are known already.
    pub fn start_knowing(folder: &Path, info: RunInfo, secrets: Secrets) -> io::Result<Self> {
        let state = RecorderState {
            history: History::default(),
            log: Writer::create(folder.join(EVENTS_FILE), secrets.clone())?,
            fold: None,
            next_call: 0,
            logs: [0; 2],
            maxima: HashMap::new(),
            sampled: HashMap::new(),
        };
        let recorder = Self(Arc::new(Shared {
            clock: Clock::start()?,
            folder: folder.to_owned(),
            next_process: AtomicU32::new(0),
            secrets,
            evidence: Mutex::default(),
            sources: Mutex::default(),
            salt: Default::default(),
            state: Mutex::new(state),
        }));
        recorder.record_at(0, EventKind::RunStarted(Box::new(RunInfo { format: EVENTS_FORMAT, ..info })));
        Ok(recorder)
    }

    /// The time since the start, without that in which the harness was stopped.
    pub fn now(&self) -> Micros {
        self.0.clock.now()
    }

    pub fn new_process_id(&self) -> ProcessId {
        ProcessId(self.0.next_process.fetch_add(1, Ordering::Relaxed))
    }

    /// Looks at the history. Recording waits meanwhile.
    pub fn with_history<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        look(&self.0.state.lock().history)
    }

    pub fn record(&self, what: EventKind) {
        let now = self.now();
        self.0.clock.take_pause().into_iter().for_each(|span| self.record_at(now, EventKind::Paused { span }));
        self.record_at(now, what);
    }

    /// Records something whose time is known from elsewhere, such as a line of Pulumi's own log.
    pub fn record_at(&self, at: Micros, mut what: EventKind) {
        masking::prepare(&mut what, &self.0.secrets);
        let is_last = matches!(what, EventKind::RunEnded);
        if is_last {
            self.mask_evidence_again();
        }
        let mut state = self.0.state.lock();
        state.record(at, what);
        if is_last {
            state.log.mask_again();
        }
    }

    /// Records the start of a call. `size` is what [`Self::measure`] gave for its request.
    pub fn start_call(
        &self,
        process: ProcessId,
        direction: Direction,
        method: Method,
        urn: Option<Arc<str>>,
        request: &impl Carrier,
        mut size: Size,
    ) -> CallId {
        if urn.as_deref().is_some_and(|urn| urn.contains(secrets::find::KUBERNETES_SECRET)) {
            request.each_bag(&mut |_, bag| self.learn_secrets(bag));
        }
        let origin = request.declaration().map(|declaration| self.origin(declaration));
        let mut state = self.0.state.lock();
        state.describe_if_record(method, false, &mut size, || Shape::of(request));
        let call = state.next_call;
        state.next_call += 1;
        state.record(
            self.now(),
            EventKind::CallStarted(CallStart { call, process, direction, method, urn, request: size, origin }),
        );
        call
    }

    /// Records the end of a call, measuring its response. A response with a corrupt bag ends nothing: the caller decides.
    pub fn end_call(&self, call: CallId, method: Method, response: &impl Carrier) -> Result<(), Malformed> {
        let at = self.now();
        let (mut size, malformed) = self.measure(response);
        malformed.map_or(Ok(()), Err)?;
        let mut state = self.0.state.lock();
        state.describe_if_record(method, true, &mut size, || Shape::of(response));
        state.record(at, EventKind::CallEnded(CallEnd { call, response: size, error: None }));
        Ok(())
    }

    /// Measures a message of which only the length and the bags are known, as from Pulumi's own log.
    pub fn size_of_bags(&self, method: Method, response: bool, bytes: u64, bags: &[Bag]) -> Size {
        let depth = bags.iter().filter_map(|bag| bag.scan().ok()).map(|scan| scan.depth).max().unwrap_or(0);
        let mut size = Size { bytes, depth, shape: None };
        self.0.state.lock().describe_if_record(method, response, &mut size, || Shape::of_bags(bags));
        size
    }

    /// Also learns the message's secrets.
    pub fn measure(&self, message: &impl Carrier) -> Measured {
        let mut size = Size { bytes: message.encoded_len() as u64, ..Size::default() };
        let mut malformed = None;
        message.each_bag(&mut |_, bag| match Scan::of(bag) {
            Ok(scan) => {
                size.depth = size.depth.max(scan.depth);
                if scan.marks.secret || scan.marks.output {
                    self.learn_secrets(bag);
                }
            }
            Err(error) => malformed = Some(error),
        });
        (size, malformed)
    }

    /// From now on, calls are stored as one event for each interval (`true`), or one by one again.
    pub fn fold_calls(&self, fold: bool) {
        let (now, mut state) = (self.now(), self.0.state.lock());
        state.close_interval(now);
        state.fold = fold.then(|| Fold::starting(now));
    }

    /// Puts what is recorded on disk. Fails, for good, once anything could not be written.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.0.state.lock().log.wait();
        self.check_log()
    }

    /// [`Self::flush`] for the time when calls are being measured: it does not wait, so a later one reports a failure.
    pub fn flush_in_background(&self) -> anyhow::Result<()> {
        let (now, mut state) = (self.now(), self.0.state.lock());
        state.log.send_batch();
        masking::long_calls(&mut state.history, now, &self.0.secrets);
        drop(state);
        self.check_log()
    }

    fn check_log(&self) -> anyhow::Result<()> {
        match self.0.state.lock().log.failure() {
            Some(error) => anyhow::bail!("cannot write {}: {error}", self.0.folder.join(EVENTS_FILE).display()),
            None => Ok(()),
        }
    }

    /// All that the run has learnt to be secret.
    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    /// Masks `secret` from now on.
    pub fn add_secret(&self, secret: &str) {
        self.0.secrets.masker().add(secret);
    }

    /// Masks every secret in an encoded bag from now on.
    pub fn learn_secrets(&self, bag: &Bytes) {
        let unread = self.0.secrets.add_later(bag.clone().into());
        if (UNREAD_BYTES..UNREAD_BYTES + bag.len()).contains(&unread) {
            self.0.state.lock().log.send_batch();
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.secrets.masker().mask(text).into_owned()
    }

    pub fn mask_tree(&self, tree: &mut Value) {
        let mut masker = self.0.secrets.masker();
        masker.add_from(tree);
        masker.mask_tree(tree);
    }

    /// Saves `text`, masked, as a new file of evidence. Gives its path within the run's folder.
    pub fn save_evidence(&self, name: &str, text: &str) -> Option<String> {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let free =
            (1..).map(|number| format!("evidence/{number}-{name}")).find(|file| !self.0.folder.join(file).exists())?;
        let saved = fs::create_dir_all(self.0.folder.join("evidence"))
            .and_then(|()| fs::write(self.0.folder.join(&free), self.mask(text)));
        self.0.evidence.lock().push(self.0.folder.join(&free));
        saved.map_err(|error| self.record_unwritable(&self.0.folder.join(&free), &error)).ok().map(|()| free)
    }

    /// A value may turn out to be a secret only after it was saved.
    fn mask_evidence_again(&self) {
        let files = std::mem::take(&mut *self.0.evidence.lock());
        for file in files.into_iter().filter(|_| self.0.secrets.masker().revision() > 0) {
            let mut text = fs::read_to_string(&file).unwrap_or_default();
            let has_secret = self.0.secrets.masker().mask_in_place(&mut text);
            if has_secret && let Err(error) = fs::write(&file, text) {
                self.record_unwritable(&file, &error);
            }
        }
    }

    pub(crate) fn record_unwritable(&self, file: &Path, error: &io::Error) {
        self.record(EventKind::Inconclusive { reason: format!("cannot write {}: {error}", file.display()) });
    }
}

impl RecorderState {
    fn record(&mut self, at: Micros, what: EventKind) {
        let is_call = matches!(what, EventKind::CallStarted(_) | EventKind::CallEnded(_));
        if self.fold.is_none() && matches!(&what, EventKind::CallStarted(start) if start.call >= LISTED_CALLS) {
            self.fold = Some(Fold::starting(at));
        }
        // Whatever is judged by the calls before it must come after them in the log too.
        let is_milestone = !is_call && !matches!(what, EventKind::Sample(_) | EventKind::Log { .. });
        if self.fold.as_ref().is_some_and(|fold| is_milestone || fold.is_due(at)) {
            self.close_interval(at);
        }
        match (what, &mut self.fold) {
            (EventKind::CallStarted(start), Some(_)) => self.history.start_call(at, start),
            (EventKind::CallEnded(end), Some(fold)) => {
                if self.history.end_call(at, end).is_some() {
                    fold.add_last(&self.history);
                }
            }
            (what, _) => {
                if self.is_worth_storing(at, &what) {
                    self.log.append(at, &what);
                }
                self.history.apply(Event { at, what });
            }
        }
    }

    fn is_worth_storing(&mut self, at: Micros, what: &EventKind) -> bool {
        match what {
            EventKind::Log { error, .. } => {
                let stored = &mut self.logs[usize::from(*error)];
                *stored = stored.saturating_add(1);
                *stored <= STORED_LOGS
            }
            // The log keeps samples a thousandth of the run apart, which is finer than any plot.
            EventKind::Sample(sample) => {
                let is_due = self.sampled.get(&sample.process).is_none_or(|last| at.saturating_sub(*last) >= at / 1000);
                is_due.then(|| self.sampled.insert(sample.process, at)).is_some()
            }
            _ => true,
        }
    }

    fn close_interval(&mut self, at: Micros) {
        if let Some(interval) = self.fold.as_mut().and_then(|fold| fold.close(at, &self.history)) {
            self.log.append(at, &EventKind::Calls(Box::new(interval)));
        }
    }

    fn describe_if_record(
        &mut self,
        method: Method,
        response: bool,
        size: &mut Size,
        shape: impl FnOnce() -> Option<Shape>,
    ) {
        let (bytes, depth) = self.maxima.entry((method, response)).or_default();
        if size.bytes > *bytes || size.depth > *depth {
            (*bytes, *depth) = (size.bytes.max(*bytes), size.depth.max(*depth));
            size.shape = shape().map(Box::new);
        }
    }
}
