//! Reads the event log.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, bail};
use model::timeline::{EVENTS_FORMAT, Event};

pub const EVENTS_FILE: &str = "events.jsonl";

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
