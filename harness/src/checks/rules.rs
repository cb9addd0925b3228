//! Broken rules, which the engine has judged already.

use super::grouped;
use crate::{
    rule::Rule,
    terms::{Finding, Kind},
    timeline::History,
};

/// The faults on the timeline. One that only explains a crash in `found` becomes part of that.
pub fn faults(history: &History, found: &mut [Finding]) -> Vec<Finding> {
    let explains_a_crash = |fault: &Finding, found: &mut [Finding]| {
        let crash = found.iter_mut().find(|crash| crash.kind == Kind::Crash && crash.process == fault.process);
        let Some(crash) = crash.filter(|_| fault.rule == Some(Rule::BadInputCrash)) else { return false };
        let Finding { rule, severity, waived, path, .. } = fault.clone();
        let (headline, details) = crash.message.split_once('\n').unwrap_or((&crash.message, ""));
        let message = format!("{headline}\n{}\n{details}", fault.message).trim_end().to_owned();
        *crash = Finding { rule, severity, waived, path, message, ..crash.clone() };
        true
    };
    grouped(history.faults.iter().filter(|fault| !explains_a_crash(fault, found)).cloned())
}
