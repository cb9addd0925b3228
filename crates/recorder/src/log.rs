//! The event log on disk.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::Path,
};

use anyhow::{Context, bail};
use model::{
    Micros,
    timeline::{EVENTS_FORMAT, Event, EventKind},
};
use serde::Serialize;

pub const EVENTS_FILE: &str = "events.jsonl";

/// Appends events. After the first failure it writes no more, and keeps the error.
pub struct Writer {
    file: BufWriter<File>,
    failure: Option<io::Error>,
}

impl Writer {
    pub fn create(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(64 << 10, File::create(folder.join(EVENTS_FILE))?), failure: None })
    }

    pub fn append(&mut self, at: Micros, what: &EventKind) {
        #[derive(Serialize)]
        struct Line<'a> {
            at: Micros,
            #[serde(flatten)]
            what: &'a EventKind,
        }
        if self.failure.is_none() {
            let written = serde_json::to_writer(&mut self.file, &Line { at, what }).map_err(io::Error::from);
            self.failure = written.and_then(|()| self.file.write_all(b"\n")).err();
        }
    }

    pub fn flush(&mut self) -> Result<(), &io::Error> {
        if self.failure.is_none() {
            self.failure = self.file.flush().err();
        }
        self.failure.as_ref().map_or(Ok(()), Err)
    }
}

/// Reads the log in a run's folder, event by event. A last line that a kill cut off is passed over.
pub fn read_events(folder: &Path, mut visit: impl FnMut(Event)) -> anyhow::Result<()> {
    let path = folder.join(EVENTS_FILE);
    let mut reader = BufReader::new(File::open(&path).with_context(|| format!("cannot read {}", path.display()))?);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        reader.read_until(b'\n', &mut line).with_context(|| format!("cannot read {}", path.display()))?;
        if !line.ends_with(b"\n") {
            break;
        }
        if number == 1
            && let Ok(first) = serde_json::from_slice::<serde_json::Value>(&line)
            && let Some(format) = first["format"].as_u64().filter(|&format| format > EVENTS_FORMAT.into())
        {
            bail!(
                "{} has format {format}, but this pulumi-stress reads up to {EVENTS_FORMAT}: upgrade it",
                path.display()
            );
        }
        visit(serde_json::from_slice(&line).with_context(|| format!("{}:{number} is no event", path.display()))?);
    }
    Ok(())
}
