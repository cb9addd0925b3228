//! Reading the stacks of a living process, whether it is a provider, a program, the CLI or a child of theirs.
//!
//! A new way to read them is a file with a [`StackSource`], and a line in [`SOURCES`].

mod fatal;
mod go;
mod java;
#[cfg(target_os = "linux")]
mod native;
pub mod node;
#[cfg(target_os = "linux")]
mod python;
mod readings;
mod remote;
mod subject;

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

pub use fatal::FAULTHANDLER_SWITCH;
pub use go::{BuildInfo, GoroutineCounter};
pub use readings::StackQuery;
use stacks::{Dump, Language, Unreadable};
pub use subject::InspectedProcess;

use crate::process::{Member, Process};

/// For each language, the first that is allowed and that works is used.
const SOURCES: &[(Language, Effect, Open)] = &[
    (Language::Go, Effect::None, go::open),
    (Language::Go, Effect::Fatal, fatal::open_go),
    #[cfg(target_os = "linux")]
    (Language::Python, Effect::None, python::open),
    (Language::Python, Effect::Fatal, fatal::open_python),
    (Language::Node, Effect::Signal, node::open),
    (Language::Java, Effect::Signal, java::open),
    #[cfg(target_os = "linux")]
    (Language::Native, Effect::None, native::open),
];

/// Enough to tell the line that a spin is on from those that it passes now and then.
const SAMPLES: usize = 25;
const SAMPLE_GAP: Duration = Duration::from_millis(7);
const LONGEST_SAMPLING: Duration = Duration::from_millis(700);

/// One way to read one process's stacks. It is opened once, which may take a while, and is then cheap to read.
pub trait StackSource {
    fn read(&mut self, threads: Threads) -> Result<Dump, Unreadable>;
}

type Opened = Result<Box<dyn StackSource>, Unreadable>;
type Open = fn(&InspectedProcess) -> Opened;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    All,
    /// At least those that are using the CPU. The cost does not grow with the number that wait.
    Running,
}

/// What a source does to the process, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Its memory is read. A thread may be paused while its own stack is copied.
    None,
    /// It gets a signal, and goes on.
    Signal,
    /// It prints its stacks and dies. Only for a process that we started.
    Fatal,
}

/// Reads one process through the sources for its language. Its calls block.
pub struct StackReader {
    subject: InspectedProcess,
    allowed: Effect,
    /// Each is opened when it is first needed.
    sources: Vec<(Effect, Open, Option<Opened>)>,
    effect: Effect,
}

impl StackReader {
    /// `started` is the process whose tree `member` is in, if we started that.
    pub fn new(member: &Member, started: Option<&Process>, allowed: Effect) -> Self {
        let subject = InspectedProcess::new(member, started);
        let sources = SOURCES.iter().filter(|(language, ..)| *language == subject.language);
        let sources = sources.map(|(_, effect, open)| (*effect, *open, None)).collect();
        Self { subject, allowed, sources, effect: Effect::None }
    }

    pub fn language(&self) -> Language {
        self.subject.language
    }

    pub fn pid(&self) -> i32 {
        self.subject.member.pid
    }

    /// The name of its file.
    pub fn executable(&self) -> String {
        self.subject.executable.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The most that reading has done to the process so far.
    pub fn effect(&self) -> Effect {
        self.effect
    }

    /// If every source fails, the error is the first one's.
    pub fn read(&mut self, threads: Threads) -> Result<Dump, Unreadable> {
        let mut first_error = None;
        for (effect, open, opened) in &mut self.sources {
            if *effect > self.allowed {
                first_error = first_error.or((*effect == Effect::Signal).then_some(Unreadable::NeedsSignal));
                continue;
            }
            let source = opened.get_or_insert_with(|| open(&self.subject)).as_mut().map_err(|error| error.clone());
            match source.inspect(|_| self.effect = self.effect.max(*effect)).and_then(|source| source.read(threads)) {
                Ok(dump) => return Ok(dump),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(Unreadable::NotOnThisSystem))
    }

    /// Samples a busy process for a fraction of a second, and gives the reading that is most typical of it. None if
    /// no thread was caught running.
    pub fn read_spin(&mut self) -> Result<Option<Dump>, Unreadable> {
        let (mut samples, began) = (vec![self.read(Threads::Running)?], Instant::now());
        while samples.len() < SAMPLES && began.elapsed() < LONGEST_SAMPLING && self.effect != Effect::Fatal {
            sleep(SAMPLE_GAP);
            samples.extend(self.read(Threads::Running));
        }
        Ok(Dump::most_typical(&samples).cloned())
    }
}
