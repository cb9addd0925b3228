//! The last resort: a signal on which the runtime prints its stacks and dies.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use stacks::{Dump, Unreadable, parse};

use super::{InspectedProcess, Opened, StackSource, Threads};
use crate::process::system;

/// In Python's environment, this makes SIGABRT print every thread's stack. It costs nothing until then.
pub const FAULTHANDLER_SWITCH: (&str, &str) = ("PYTHONFAULTHANDLER", "1");

/// For the first word, and for each later one.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
/// Go prints a few tens of thousands of goroutines a second.
const LONGEST_DUMP: Duration = Duration::from_secs(15);

struct Printed(Dump);

impl StackSource for Printed {
    fn read(&mut self, _: Threads) -> Result<Dump, Unreadable> {
        Ok(self.0.clone())
    }
}

pub fn open_go(subject: &InspectedProcess) -> Opened {
    end(subject, Signal::SIGQUIT, parse::go::dump)
}

pub fn open_python(subject: &InspectedProcess) -> Opened {
    end(subject, Signal::SIGABRT, parse::python::dump)
}

fn end(subject: &InspectedProcess, signal: Signal, parse: fn(&str) -> Dump) -> Opened {
    let (member, process) = (&subject.member, subject.started.as_ref().ok_or(Unreadable::NotOnThisSystem)?);
    // A core file would land in the user's folder, with the provider's credentials in it.
    system::forbid_core_dump(member.pid);
    process.record_kill();
    process.output().start_capture();
    member.signal(signal);
    member.signal(Signal::SIGCONT);
    let (began, mut last_word, mut captured, mut has_ended) = (Instant::now(), Instant::now(), 0, false);
    while began.elapsed() < LONGEST_DUMP && last_word.elapsed() < LONGEST_SILENCE {
        has_ended = !member.is_alive();
        sleep(Duration::from_millis(20));
        let now = process.output().captured().map_or(0, <[u8]>::len);
        if now > captured {
            (captured, last_word) = (now, Instant::now());
        } else if has_ended && (now > 0 || process.has_exited()) {
            break;
        }
    }
    let printed = process.output().end_capture();
    Ok(Box::new(Printed(Dump { is_cut_short: !has_ended, ..parse(&String::from_utf8_lossy(&printed)) })))
}
