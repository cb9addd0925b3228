//! Records the events of a run as they happen, and reads them back.

mod clock;
mod fold;
mod log;
mod masking;
mod origin;
mod pprof;
mod profile;
mod recorder;
mod writer;

pub use log::{EVENTS_FILE, read_events};
pub use pprof::read_profile;
pub use profile::Sampled;
pub use recorder::{Measured, Recorder};
