//! Records the events of a run as they happen, and reads them back.

mod fold;
mod log;
mod recorder;

pub use log::{EVENTS_FILE, read_events};
pub use recorder::{Measured, Recorder};
