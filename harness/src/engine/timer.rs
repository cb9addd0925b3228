//! Waiting by the run's clock, which stands still while the harness is stopped. The runtime's own does not.

use std::time::Duration;

use model::micros;
use recorder::Recorder;

/// None if `work` has not finished within `time`.
pub async fn timeout<T>(recorder: &Recorder, time: Duration, work: impl Future<Output = T>) -> Option<T> {
    let (due, mut work) = (recorder.now().saturating_add(micros(time)), std::pin::pin!(work));
    loop {
        let left = Duration::from_micros(due.saturating_sub(recorder.now()));
        match tokio::time::timeout(left, &mut work).await {
            Err(_) if recorder.now() < due => {}
            done => return done.ok(),
        }
    }
}
