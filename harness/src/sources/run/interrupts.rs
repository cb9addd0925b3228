//! Ctrl-C, and the signals with which a CI system or a closing terminal asks the same.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The first interrupt stops the run and cleans up; the second gives up the cleaning; the third exits at once.
#[derive(Clone, Default)]
pub struct Interrupts {
    pub first: CancellationToken,
    pub second: CancellationToken,
}

impl Interrupts {
    /// Takes over this process's SIGINT, SIGTERM and SIGHUP.
    pub fn from_signals() -> anyhow::Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().build().context("cannot start the runtime")?;
        let listen = |kind| runtime.block_on(async { signal(kind) }).context("cannot listen for signals");
        let (mut interrupt, mut terminate, mut hangup) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
        let interrupts = Self::default();
        let tokens = [interrupts.first.clone(), interrupts.second.clone()];
        std::thread::spawn(move || {
            let mut next = || {
                runtime.block_on(async {
                    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
                })
            };
            for token in tokens {
                next();
                token.cancel();
            }
            next();
            std::process::exit(130);
        });
        Ok(interrupts)
    }

    pub fn happened(&self) -> bool {
        self.first.is_cancelled()
    }
}
