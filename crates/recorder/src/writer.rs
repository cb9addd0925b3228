//! Masks events and puts them on disk, on a thread of its own, so that no measured call waits for either.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, mpsc},
    thread::JoinHandle,
};

use model::{
    Micros, large_stack,
    timeline::{Event, EventKind},
};
use secrets::Secrets;
use serde::Serialize;

const BATCH_BYTES: usize = 64 << 10;
/// If the thread is this many batches behind, recording waits for it.
const MOST_BATCHES: usize = 256;

/// Appends events. After the first failure it writes no more, and keeps the error.
pub struct Writer {
    batch: Vec<u8>,
    jobs: Option<mpsc::SyncSender<WriterTask>>,
    thread: Option<JoinHandle<()>>,
    failure: Arc<OnceLock<io::Error>>,
}

enum WriterTask {
    Append(Vec<u8>),
    MaskAgain,
    Acknowledge(mpsc::Sender<()>),
}

impl Writer {
    pub fn create(path: PathBuf, secrets: Secrets) -> io::Result<Self> {
        let mut log = LogFile { file: File::create(&path)?, path, secrets, oldest_revision: None };
        let ((jobs, received), failure) = (mpsc::sync_channel(MOST_BATCHES), Arc::<OnceLock<_>>::default());
        let failed = failure.clone();
        let work = move || {
            for job in received {
                let done = match job {
                    WriterTask::Acknowledge(sender) => Ok(_ = sender.send(())),
                    _ if failed.get().is_some() => Ok(()),
                    WriterTask::Append(lines) => log.append(&lines),
                    WriterTask::MaskAgain => log.mask_again(),
                };
                done.unwrap_or_else(|error| _ = failed.set(error));
            }
        };
        let thread = std::thread::Builder::new().name("event-log".into()).stack_size(large_stack::STACK_BYTES);
        Ok(Self { batch: Vec::new(), jobs: Some(jobs), thread: Some(thread.spawn(work)?), failure })
    }

    pub fn append(&mut self, at: Micros, what: &EventKind) {
        #[derive(Serialize)]
        struct Stamped<'a> {
            at: Micros,
            #[serde(flatten)]
            what: &'a EventKind,
        }
        if let Err(error) = serde_json::to_writer(&mut self.batch, &Stamped { at, what }) {
            _ = self.failure.set(error.into());
        }
        self.batch.push(b'\n');
        if self.batch.len() >= BATCH_BYTES {
            self.send_batch();
        }
    }

    /// Has the thread write what there is, and learn the secrets that are waiting.
    pub fn send_batch(&mut self) {
        let batch = std::mem::take(&mut self.batch);
        self.send(WriterTask::Append(batch));
    }

    /// Has the thread mask what it wrote before it knew all the secrets.
    pub fn mask_again(&mut self) {
        self.send_batch();
        self.send(WriterTask::MaskAgain);
    }

    /// Waits until all events so far are on disk.
    pub fn wait(&mut self) {
        let (sender, acknowledged) = mpsc::channel();
        self.send_batch();
        self.send(WriterTask::Acknowledge(sender));
        _ = acknowledged.recv();
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }

    fn send(&self, job: WriterTask) {
        if self.jobs.as_ref().is_none_or(|jobs| jobs.send(job).is_err()) {
            _ = self.failure.set(io::Error::other("the thread that writes it has ended"));
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.send_batch();
        self.jobs = None;
        _ = self.thread.take().map(JoinHandle::join);
    }
}

struct LogFile {
    path: PathBuf,
    file: File,
    secrets: Secrets,
    /// The masker's revision when the first line was written.
    oldest_revision: Option<usize>,
}

impl LogFile {
    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let (revision, lines) = (self.secrets.masker().revision(), str::from_utf8(lines).map_err(io::Error::other)?);
        self.oldest_revision.get_or_insert(revision);
        if revision == 0 && !self.secrets.masker().finds_any(lines) {
            return self.file.write_all(lines.as_bytes());
        }
        let mut masked = String::with_capacity(lines.len());
        lines.split_inclusive('\n').for_each(|line| masked += self.masked(line).as_deref().unwrap_or(line));
        self.file.write_all(masked.as_bytes())
    }

    /// None if the line has no secret.
    fn masked(&self, line: &str) -> Option<String> {
        let masker = self.secrets.masker();
        let event: Event = masker.finds_any(line).then(|| serde_json::from_str(line).ok())??;
        Some(serde_json::to_string(&masker.mask_fields(&event)?).ok()? + "\n")
    }

    /// A provider may print a password before it returns it as a secret.
    fn mask_again(&mut self) -> io::Result<()> {
        let revision = self.secrets.masker().revision();
        if self.oldest_revision.replace(revision).is_none_or(|oldest| oldest == revision) {
            return Ok(());
        }
        let mut copy = BufWriter::new(tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?);
        for line in BufReader::new(File::open(&self.path)?).lines() {
            let line = line? + "\n";
            copy.write_all(self.masked(&line).unwrap_or(line).as_bytes())?;
        }
        let copy = copy.into_inner()?;
        fs::set_permissions(copy.path(), self.file.metadata()?.permissions())?;
        self.file = copy.persist(&self.path)?;
        Ok(())
    }
}
