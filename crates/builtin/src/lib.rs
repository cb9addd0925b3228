//! The providers inside the binary: `reference`, which misbehaves on request, and `echo`, which stands in for any.
//! Beside them is the other helper process that the binary can be: the driver of a language host.

mod bags;
mod echo;
mod faults;
mod language_host;
mod monitor;
mod reference;
mod server;

use std::path::Path;

pub use echo::{Recorded, stack_outputs};
pub use language_host::run_language_host;
use model::Error;

/// Serves the reference provider until a signal ends the process, or its engine dies. `engine` is where it logs.
pub fn serve_reference(engine: Option<String>) -> Result<(), Error> {
    let faults = faults::Faults::from_environment().map_err(Error::BadInput)?;
    if let Some(address) = engine.clone() {
        std::thread::spawn(move || server::exit_with_engine(&address));
    }
    server::serve(server::Threads::OnePerCore, reference::Reference::start(faults, engine))
}

/// Serves the echo provider until a signal ends the process. `read_log` reads a gRPC log that `canned` names.
pub fn serve_echo(canned: Option<&Path>, read_log: &dyn Fn(&Path) -> Result<Recorded, Error>) -> Result<(), Error> {
    let echo = canned.map(|file| echo::Echo::with_settings(file, read_log)).transpose()?.unwrap_or_default();
    server::serve(server::Threads::One, async { Ok(echo) })
}
