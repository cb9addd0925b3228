//! Samples stacks while a run goes on: for `--profile`, and to see whether a program waits in a synchronous call.

mod cpu;
mod node;
mod synchronous;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use model::{Seed, timeline::ProcessId};
use recorder::Recorder;

use self::{cpu::Profiles, node::NodeProfiles, synchronous::SynchronousCalls};
use crate::process::Member;

/// The mean time between two samples of a busy process.
const SAMPLE_GAP: Duration = Duration::from_millis(2);
/// How often the members of the trees, and their CPU times, are read anew.
const REFRESH: Duration = Duration::from_millis(50);
/// The same, when only synchronous calls are looked for.
const SLOW_REFRESH: Duration = Duration::from_millis(500);

/// The living processes of a run, each with the process whose tree it is in.
pub type Members = Vec<(ProcessId, Member)>;

/// Works on a thread of its own. Dropping it saves and records the profiles.
pub struct Profiler {
    node: Option<NodeProfiles>,
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Profiler {
    /// Without `profile`, it only looks for synchronous calls.
    pub fn start(
        recorder: &Recorder,
        profile: bool,
        members: impl Fn() -> Members + Send + 'static,
    ) -> io::Result<Self> {
        let node = profile.then(NodeProfiles::new).transpose()?;
        let (recorder, for_thread) = (recorder.clone(), node.clone());
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("profiler".into()).spawn(move || {
            let mut profiles = for_thread.map(|node| Profiles::new(recorder.clone(), node));
            let mut synchronous = SynchronousCalls::new(recorder.clone());
            let (mut refreshed, mut seed, mut pause) = (Instant::now(), Seed::new(0), SAMPLE_GAP);
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                synchronous.look(&members);
                pause = SLOW_REFRESH;
                if let Some(profiles) = &mut profiles {
                    if refreshed.elapsed() >= REFRESH || profiles.is_empty() {
                        refreshed = Instant::now();
                        profiles.refresh(members());
                    }
                    profiles.sample();
                    // Uneven gaps cannot fall in step with a loop in the process.
                    seed = seed.with("gap");
                    pause = SAMPLE_GAP.mul_f64(0.5 + seed.fraction());
                }
            }
            profiles.into_iter().for_each(Profiles::save);
        })?;
        Ok(Self { node, stop: Some(stop), thread: Some(thread) })
    }

    pub fn environment(&self) -> Environment {
        Environment(self.node.clone())
    }
}

/// What a process's environment needs, so that any Node in its tree is profiled.
pub struct Environment(Option<NodeProfiles>);

impl Environment {
    pub fn add_to(&self, env: &mut BTreeMap<OsString, OsString>) {
        self.0.iter().for_each(|node| node.prepare(env));
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.stop = None;
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}
