//! One process, from the first look at it to the last.

use std::collections::{BTreeSet, HashSet};

use host::{
    identify::{Identified, Versions},
    process::{self, SocketTraffic, Tree},
    stack_source::{Effect, StackQuery, StackReader, Threads},
};
use model::{
    Job, Kind,
    timeline::{EventKind, Inspected, ProcessId},
};
use recorder::Recorder;
use stacks::{Call, Dump, Language};

use super::command;

pub struct Observed {
    pub identified: Identified,
    pub process: ProcessId,
    recorder: Recorder,
    command: String,
    meter: Option<Tree>,
    reader: StackReader,
    /// None for one that began later.
    first_look: Option<Look>,
}

struct Look {
    traffic: Option<SocketTraffic>,
    calls: Option<HashSet<Call>>,
}

impl Observed {
    pub fn new(identified: Identified, recorder: &Recorder, allowed: Effect) -> Self {
        let (member, process) = (&identified.member, recorder.new_process_id());
        let (reader, Versions { own, runtime }) = (StackReader::new(member, None, allowed), Versions::of(&identified));
        let name = if identified.is_principal { identified.component.name.clone() } else { reader.executable() };
        let role = identified.component.job.role();
        recorder.record(EventKind::ProcessStarted { process, name, role, pid: Some(member.pid) });
        let facts = [("version", own), ("runtime", runtime)].into_iter();
        let facts = facts.filter_map(|(name, fact)| Some((name.into(), fact?))).collect();
        recorder.record(EventKind::Facts { process, facts });
        let (command, meter) = (command::redacted(&identified), Tree::single(member.pid));
        Self { identified, process, recorder: recorder.clone(), command, meter, reader, first_look: None }
    }

    pub fn take_first_look(&mut self) {
        let dump = (self.reader.language() != Language::Node).then(|| self.reader.read(Threads::All).ok()).flatten();
        self.first_look = Some(Look { traffic: self.traffic(), calls: dump.as_ref().map(Dump::calls) });
    }

    pub fn sample(&mut self) {
        let sample = self.meter.as_mut().and_then(|meter| meter.sample(self.process));
        sample.into_iter().for_each(|sample| self.recorder.record(EventKind::Sample(sample)));
    }

    fn traffic(&self) -> Option<SocketTraffic> {
        let each: Option<Vec<_>> = self.identified.ports.iter().map(|port| process::traffic(*port)).collect();
        each?.into_iter().reduce(|a, b| SocketTraffic {
            bytes: a.bytes + b.bytes,
            silent_us: a.silent_us.into_iter().chain(b.silent_us).min(),
        })
    }

    /// Records its stacks, and gives what has changed since the first look.
    pub fn take_last_look(mut self, principal: ProcessId) -> Inspected {
        let (traffic, has_ended) = (self.traffic(), !self.identified.member.is_alive());
        let has_lasted = self.first_look.is_some() && !has_ended;
        let Look { traffic: traffic_before, calls: calls_before } =
            self.first_look.take().unwrap_or(Look { traffic: None, calls: None });
        let served_before = calls_before.iter().flatten().filter(|call| call.is_served).map(|call| call.method.clone());
        let dump = (!has_ended).then(|| self.record_stacks(&Vec::from_iter(served_before), principal)).flatten();
        let calls = calls_before.zip(dump.as_ref().map(Dump::calls));
        let lasting = |is_served: bool| {
            let both = calls.iter().flat_map(|(before, now)| before.intersection(now));
            let methods = both.filter(|call| call.is_served == is_served).map(|call| call.method.clone());
            Vec::from_iter(methods.collect::<BTreeSet<_>>())
        };
        let Identified { member, component, ports, .. } = self.identified;
        Inspected {
            process: self.process,
            pid: member.pid,
            parent: member.parent,
            job: component.job,
            principal,
            command: self.command,
            language: self.reader.language(),
            has_lasted,
            has_ended,
            ports,
            bytes_moved: traffic.map(|now| now.bytes.abs_diff(traffic_before.map_or(0, |before| before.bytes))),
            silent_for: traffic.and_then(|traffic| traffic.silent_us),
            serving: if component.job == Job::LanguageHost { Vec::new() } else { lasting(true) },
            awaiting: lasting(false),
            have_calls_changed: calls.as_ref().is_some_and(|(before, now)| before != now),
        }
    }

    fn record_stacks(&mut self, methods: &[String], principal: ProcessId) -> Option<Dump> {
        let (recorder, process) = (&self.recorder, self.process);
        let is_busy = recorder.with_history(|history| checks::inspection::is_busy(&history.processes[&process]));
        // Node keeps no stack while it waits, so a signal would gain nothing.
        (is_busy || self.reader.language() != Language::Node).then_some(())?;
        let kind = if is_busy { Kind::Spin } else { Kind::Blocked };
        let (mut reading, dump) = StackQuery { recorder, process, kind, methods }.read(&mut self.reader);
        reading.child = (process != principal).then(|| self.reader.executable());
        recorder.record(EventKind::Stacks(Box::new(reading)));
        dump
    }
}
