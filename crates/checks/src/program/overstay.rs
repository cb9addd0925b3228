//! A program that does not exit after its step has failed. Under Pulumi, the command would never return.

use model::{
    Kind, Micros, micros,
    timeline::{History, Stuck},
};

use crate::stuck::demand;

/// It has `limits.exit`, once no call is in flight. One that is busy, or has nothing left to do, is judged as ever.
pub fn find(history: &History, now: Micros) -> Option<Stuck> {
    let waiting = history.processes.iter().filter(|(_, process)| process.is_live() && process.finished.is_none());
    waiting.filter(|_| history.open.is_empty()).find_map(|(id, process)| {
        let since = process.program.step_failed?.max(history.progress);
        let demand = demand(process, since).filter(|demand| !demand.busy)?;
        let is_due = now.saturating_sub(since) >= micros(history.info.limits.exit);
        is_due.then_some(Stuck { kind: Kind::Blocked, process: Some(*id), since, cores: Some(demand.cores) })
    })
}
