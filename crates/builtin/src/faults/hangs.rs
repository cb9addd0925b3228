//! Faults of time: using it, waiting, and ending early.

use std::{io, time::Duration};

use model::Method;
use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{self, SigHandler, Signal},
    },
    time::{ClockId, clock_gettime},
};
use tonic::Status;

use super::{Call, Session};
use crate::server;

/// Uses one core from now on. The process still responds to other calls, as one with a runaway goroutine does.
pub fn start_spinning() -> io::Result<()> {
    std::thread::Builder::new().name("spin".into()).spawn(spin).map(drop)
}

/// A function of its own, so that a release build's stack names it.
#[inline(never)]
fn spin() {
    loop {
        compute();
    }
}

fn compute() {
    std::hint::black_box((0..200u64).fold(0u64, |sum, step| std::hint::black_box(sum ^ step)));
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("every thread has this clock").into()
}

/// Uses this much CPU time, so that the cost is the same on a busy machine.
pub async fn burn(cost: Duration) {
    if !cost.is_zero() {
        let _ = tokio::task::spawn_blocking(move || burn_cpu(cost)).await;
    }
}

/// A function of its own, so that a release build's profile names it. Reading the clock is a system call, which would
/// fill that profile, so it is done seldom until the end is near.
#[inline(never)]
fn burn_cpu(cost: Duration) {
    let end = thread_cpu_time() + cost;
    while let Some(left) = end.checked_sub(thread_cpu_time()) {
        for _ in 0..if left > Duration::from_millis(5) { 100 } else { 1 } {
            compute();
        }
    }
}

/// Waits as a provider should: no longer than the request's timeout, and not after Cancel.
pub async fn wait(time: Duration, call: &Call<'_>, session: &Session) -> Result<(), Status> {
    if time.is_zero() {
        return Ok(());
    }
    let timeout = Duration::try_from_secs_f64(call.timeout).ok().filter(|limit| !limit.is_zero() && *limit < time);
    let sleep = tokio::time::sleep(timeout.unwrap_or(time));
    if call.method == Method::Cancel {
        sleep.await;
    } else if session.cancelled.run_until_cancelled(sleep).await.is_none() {
        return Err(Status::unknown(format!("{} was cancelled", call.method)));
    }
    timeout.map_or(Ok(()), |_| Err(Status::unknown(format!("{} timed out after {} s", call.method, call.timeout))))
}

/// Ends the process as a Go panic does, or by a signal.
pub fn crash(message: &str, code: Option<u8>, by: Option<Signal>) -> ! {
    eprintln!("panic: {message}");
    if let Some(by) = by {
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        // Rust's own handler would swallow a raised SIGSEGV.
        server::set_disposition(by, SigHandler::SigDfl);
        let _ = signal::raise(by);
    }
    std::process::exit(code.unwrap_or(2).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wait_ends_at_the_timeout_and_on_cancel() {
        let (hour, session) = (Duration::from_secs(3600), Session::default());
        let failure = wait(hour, &Call { timeout: 0.001, ..Call::of(Method::Create) }, &session).await.unwrap_err();
        assert_eq!(failure.message(), "Create timed out after 0.001 s");
        session.cancelled.cancel();
        let failure = wait(hour, &Call::of(Method::Create), &session).await.unwrap_err();
        assert_eq!(failure.message(), "Create was cancelled");
    }
}
