//! Judges what `inspect` saw of a running command. There is no log, so calls are known only from stacks and traffic.

use std::collections::HashSet;

use model::{
    Finding, Job, Kind, Method, Micros, Severity,
    timeline::{History, Inspected, Inspection, ProcessRecord, StackReading},
    units,
};
use stacks::{Group, Language, Unreadable};

use crate::stuck;

const SPIN_IN_DOUBT: &str = "Long work looks the same as a spin. To look for longer, use `--for 1m`.";
const WAIT_IN_DOUBT: &str = "Without a log, a hang cannot be told from a wait that will end, such as one for a \
    resource to become ready. To see each call and its resource, start the command under `pulumi-stress watch`.";

#[derive(Clone, Copy)]
struct Tree<'a> {
    history: &'a History,
    inspection: &'a Inspection,
}

pub fn findings(history: &History) -> Vec<Finding> {
    let Some(tree) = Tree::of(history) else { return Vec::new() };
    let spinners = tree.lasting().filter(|it| is_busy(tree.record(it)) && !tree.parts_of(it).any(has_moved));
    if tree.has_progress() {
        // Whether a process with no port of its own had a share in that progress is not known.
        let apart = spinners.filter(|it| tree.parts_of(it).any(|part| !part.ports.is_empty()));
        return apart.map(|spinner| tree.spin(spinner).with_severity(Severity::Warning)).collect();
    }
    let spins: Vec<_> = spinners.map(|spinner| tree.spin(spinner)).collect();
    if spins.is_empty() { tree.waits() } else { spins }
}

pub fn notes(history: &History) -> Vec<String> {
    let Some(tree) = Tree::of(history) else { return Vec::new() };
    let span = units::time(tree.inspection.span);
    if tree.all().next().is_some_and(|first| first.has_ended) {
        return vec!["the process ended while it was being inspected".into()];
    }
    if !tree.has_progress() {
        let is_idle = findings(history).is_empty() && tree.denial().is_none();
        return Vec::from_iter(is_idle.then(|| format!("it had no call to serve in these {span}")));
    }
    let held = tree.lasting().filter(|it| it.job == Job::Provider).filter_map(|provider| {
        let method = innermost(&provider.serving)?;
        let site = tree.readings(provider).find_map(|reading| reading.dump.as_ref()?.groups.first()?.place());
        let site = site.map(|site| format!(", at {site}")).unwrap_or_default();
        Some(format!("{} was in one {method} for all of that time{site}", tree.record(provider).name))
    });
    [format!("there was progress in these {span}")].into_iter().chain(held).collect()
}

/// With neither stacks nor traffic to go by, a deployment that makes progress would look blocked.
pub fn why_inconclusive(history: &History) -> Option<String> {
    let tree = Tree::of(history).filter(|tree| !tree.has_progress())?;
    let (denied, why) = tree.denial().filter(|_| findings(history).is_empty())?;
    Some(format!("no process spins, and nothing more could be seen: {}", why.advice(denied.pid, denied.language)))
}

/// Whether it wanted the CPU for all the time that it was observed.
pub fn is_busy(process: &ProcessRecord) -> bool {
    stuck::demand(process, 0).is_some_and(|demand| demand.busy)
}

/// The cores that it got meanwhile.
pub fn cores(process: &ProcessRecord) -> Option<f64> {
    stuck::demand(process, 0).map(|demand| demand.cores)
}

fn has_moved(process: &Inspected) -> bool {
    // A provider that polls with a command has children that come and go.
    let is_step = process.job != Job::Provider || process.principal == process.process;
    process.have_calls_changed || process.bytes_moved > Some(0) || !process.has_lasted && is_step
}

/// Construct and Call wait for the calls that they cause.
fn innermost(methods: &[String]) -> Option<&String> {
    methods.iter().min_by_key(|method| waits_for_others(method))
}

fn waits_for_others(method: &str) -> bool {
    Method::named(method).waits_for_other_calls()
}

impl<'a> Tree<'a> {
    fn of(history: &'a History) -> Option<Self> {
        Some(Self { history, inspection: history.inspection.as_ref()? })
    }

    fn all(self) -> impl DoubleEndedIterator<Item = &'a Inspected> + Clone {
        self.inspection.processes.iter().filter(|it| self.history.processes.contains_key(&it.process))
    }

    fn lasting(self) -> impl DoubleEndedIterator<Item = &'a Inspected> + Clone {
        self.all().filter(|process| process.has_lasted)
    }

    fn principals(self, job: Job) -> impl Iterator<Item = &'a Inspected> + Clone {
        self.lasting().filter(move |process| process.job == job && process.principal == process.process)
    }

    /// The processes of the same plugin or program, itself included.
    fn parts_of(self, process: &'a Inspected) -> impl DoubleEndedIterator<Item = &'a Inspected> {
        self.all().filter(|other| other.principal == process.principal)
    }

    fn record(self, process: &Inspected) -> &'a ProcessRecord {
        &self.history.processes[&process.process]
    }

    fn readings(self, process: &Inspected) -> impl Iterator<Item = &'a StackReading> + use<'a> {
        self.record(process).stacks.iter()
    }

    fn groups(self, process: &Inspected) -> impl Iterator<Item = &'a Group> + use<'a> {
        self.readings(process).flat_map(|reading| &reading.dump).flat_map(|dump| &dump.groups)
    }

    fn has_progress(self) -> bool {
        self.all().any(has_moved)
    }

    /// The first refusal, if the system has shown no stack and no traffic at all.
    fn denial(self) -> Option<(&'a StackReading, &'a Unreadable)> {
        let mut readings = self.lasting().flat_map(|process| &self.record(process).stacks);
        let has_seen =
            self.lasting().any(|it| it.bytes_moved.is_some()) || readings.clone().any(|it| it.dump.is_some());
        let denied = |reading: &'a StackReading| Some(reading).zip(reading.unreadable.as_ref());
        readings
            .find_map(|reading| denied(reading).filter(|(_, why)| matches!(why, Unreadable::Denied(_)) && !has_seen))
    }

    /// Only Go has a stack for every call that it is serving. In the others a call may be a task that has none.
    fn shows_its_calls(self, process: &Inspected) -> bool {
        process.language == Language::Go && self.readings(process).any(|reading| reading.dump.is_some())
    }

    /// The method that the CLI waits for, and that no plugin is seen to serve.
    fn unexplained_method(self) -> Option<&'a String> {
        let is_served = |method: &String| self.lasting().any(|it| it.job != Job::Cli && it.serving.contains(method));
        let awaited = self.principals(Job::Cli).flat_map(|cli| &cli.awaiting);
        awaited.filter(|method| !is_served(method)).min_by_key(|method| waits_for_others(method))
    }

    fn finding(self, kind: Kind, process: &Inspected, method: Option<&str>, what: &str, rest: &str) -> Finding {
        let name = self.history.name_of(process.principal);
        let place = method.map(|method| format!(" in {method}")).unwrap_or_default();
        let mut finding = Finding::new(kind, format!("{name} {what}{place}: {rest}")).with_process(Some(name.into()));
        finding.method = method.map(Into::into);
        finding.add_line(format!("pid: {}", process.pid));
        finding
    }

    fn spin(self, spinner: &'a Inspected) -> Finding {
        let served = self.parts_of(spinner).find_map(|part| innermost(&part.serving)).map(String::as_str);
        let awaited = || self.unexplained_method().filter(|_| !self.shows_its_calls(spinner)).map(String::as_str);
        let method = (spinner.job == Job::Provider || spinner.job == Job::Other)
            .then(|| self.groups(spinner).find_map(Group::method).or(served).or_else(awaited))
            .flatten();
        let percent = cores(self.record(spinner)).unwrap_or(0.0) * 100.0;
        let who = match spinner.principal == spinner.process {
            true => "it".into(),
            false => format!("its process {}", self.record(spinner).name),
        };
        let span = units::time(self.inspection.span);
        let rest = format!(
            "{who} used all the CPU it could get for {span} ({percent:.0}% of a core), and no call was seen to end"
        );
        let mut finding =
            crate::readings::add(self.finding(Kind::Spin, spinner, method, "spins", &rest), self.readings(spinner));
        finding.add_line(SPIN_IN_DOUBT);
        finding
    }

    /// Follows the wait from the CLI to the processes that wait for no other of them.
    fn waits(self) -> Vec<Finding> {
        let is_stopped = |it: &&Inspected| self.record(it).recent.back().is_some_and(|(_, sample)| sample.stopped);
        if let Some(stopped) = self.lasting().find(is_stopped) {
            let advice = format!("`kill -CONT {}` lets it go on, or `fg` in its shell", stopped.pid);
            return vec![self.finding(Kind::Blocked, stopped, None, "is stopped by a signal", &advice)];
        }
        if self.denial().is_some() {
            return Vec::new();
        }
        if let Some(cli) = self.principals(Job::Cli).find(|cli| self.groups(cli).any(Group::is_prompting)) {
            return vec![self.finding(
                Kind::Blocked,
                cli,
                None,
                "waits for input",
                "it has asked a question on its terminal",
            )];
        }
        let plugins =
            || [Job::Provider, Job::Analyzer, Job::Other].into_iter().flat_map(move |job| self.principals(job));
        let mut opaque: Vec<_> = plugins().filter(|it| it.job != Job::Other && !self.shows_its_calls(it)).collect();
        // Of a package's launches, the one in a call is likeliest the last that was sent anything. A language host may
        // have another, only for its schema.
        opaque.sort_by_key(|plugin| plugin.silent_for.unwrap_or(Micros::MAX));
        let mut names = HashSet::new();
        opaque.retain(|plugin| names.insert(&self.record(plugin).name));
        let mut in_calls: Vec<_> = plugins().filter_map(|it| Some((it, innermost(&it.serving)?, &[][..]))).collect();
        if let (Some(method), [first, others @ ..]) = (self.unexplained_method(), &opaque[..]) {
            in_calls.push((first, method, others));
        }
        let has_inner = in_calls.iter().any(|(_, method, _)| !waits_for_others(method));
        in_calls.retain(|(_, method, _)| !has_inner || !waits_for_others(method));
        if !in_calls.is_empty() {
            return in_calls.into_iter().map(|(plugin, method, or)| self.blocked(plugin, Some(method), or)).collect();
        }

        let Some(cli) = self.principals(Job::Cli).next() else { return self.waits_alone() };
        if let Some(starting) = self.principals(Job::Provider).find(|provider| provider.ports.is_empty()) {
            let rest = "it has not begun to listen for calls";
            return vec![self.with_stacks(self.finding(Kind::Blocked, starting, None, "is blocked", rest), starting)];
        }
        let program = self.principals(Job::Program).chain(self.principals(Job::LanguageHost)).next();
        vec![match program {
            // Any of them may be the one.
            _ if !self.shows_its_calls(cli) => {
                self.blocked(cli, None, &opaque.into_iter().chain(program).collect::<Vec<_>>())
            }
            Some(program) if cli.serving.is_empty() => self.blocked(program, None, &[]),
            _ => self.blocked(cli, innermost(&cli.serving), &[]),
        }]
    }

    /// Without the CLI, nothing tells whether anybody is waiting for a provider that shows no call.
    fn waits_alone(self) -> Vec<Finding> {
        let jobs = [Job::Program, Job::LanguageHost, Job::Provider, Job::Analyzer, Job::Other];
        let Some(process) = jobs.into_iter().find_map(|job| self.principals(job).next()) else { return Vec::new() };
        if !matches!(process.job, Job::Provider | Job::Analyzer) {
            return vec![self.blocked(process, None, &[])];
        }
        let has_no_client = !process.ports.is_empty() && process.bytes_moved.is_some() && process.silent_for.is_none();
        if self.shows_its_calls(process) || has_no_client {
            return Vec::new();
        }
        let mut finding = self.blocked(process, None, &[]);
        finding.add_line("It may only be waiting for its next call. Inspect the `pulumi` that started it, to tell.");
        vec![finding]
    }

    /// `others` could equally be the one that is waited for.
    fn blocked(self, process: &'a Inspected, method: Option<&String>, others: &[&Inspected]) -> Finding {
        let own = process.silent_for.filter(|_| process.job == Job::Provider && others.is_empty());
        let silence = own.or_else(|| self.lasting().filter_map(|it| it.silent_for).min());
        let span = units::time(silence.unwrap_or(0).max(self.inspection.span));
        let percent = cores(self.record(process)).unwrap_or(0.0) * 100.0;
        let rest =
            format!("no call has been seen to begin or end for {span}, and it is not busy ({percent:.0}% of a core)");
        let what = if others.is_empty() { "is blocked" } else { "or another process is blocked" };
        let mut finding = self.finding(Kind::Blocked, process, method.map(String::as_str), what, &rest);
        let others = others.iter().map(|other| format!("{} (pid {})", self.record(other).name, other.pid));
        finding.add_list("it could also be", others.collect::<Vec<_>>().into_iter());
        self.with_stacks(finding, process)
    }

    fn with_stacks(self, finding: Finding, process: &'a Inspected) -> Finding {
        // A parent that serves a call is waiting for its child, if that serves one too.
        let serving = self.parts_of(process).rev().filter(|part| !part.serving.is_empty());
        let parts = serving.chain(self.parts_of(process).filter(|part| part.serving.is_empty()));
        let is_informative = |reading: &&StackReading| {
            reading.dump.as_ref().map_or(reading.pid == process.pid, |dump| !dump.groups.is_empty())
        };
        let mut finding =
            crate::readings::add(finding, parts.flat_map(|part| self.readings(part)).filter(is_informative));
        let children = self.parts_of(process).filter(|part| part.has_lasted && part.parent == process.pid);
        let children: Vec<_> = children.map(|child| format!("{} (pid {})", child.command, child.pid)).collect();
        finding.add_list("its children", children.into_iter());
        if process.language == Language::Node {
            finding.add_line("Node keeps no stack while it waits, so there is no line to show.");
        }
        finding.add_line(WAIT_IN_DOUBT);
        finding
    }
}

#[cfg(test)]
mod tests;
