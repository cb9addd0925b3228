//! The providers inside the binary: `reference`, which misbehaves on request, and `echo`, which stands in for any.

mod bags;
mod echo;
mod faults;
mod monitor;
mod reference;
mod server;

use std::path::Path;

use model::Error;

/// Serves the reference provider until a signal ends the process. `engine` is where it logs.
pub fn serve_reference(engine: Option<String>) -> Result<(), Error> {
    let faults = faults::Faults::from_environment().map_err(Error::BadInput)?;
    server::serve(server::Threads::OnePerCore, reference::Reference::start(faults, engine))
}

/// Serves the echo provider until a signal ends the process.
pub fn serve_echo(canned: Option<&Path>) -> Result<(), Error> {
    let echo = canned.map(echo::Echo::with_canned).transpose()?.unwrap_or_default();
    server::serve(server::Threads::One, async { Ok(echo) })
}
