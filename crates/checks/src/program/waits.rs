//! What an idle program waits for.

use indexmap::IndexSet;
use model::{
    timeline::{Awaited, Dependency, Handle, Holder, ProbeReport, Thread, Unregistered, Wait},
    units::counted,
};
use stacks::{Author, tally};

use super::{Explanation, cycle::cycle, leak, listed};

const MOST_LISTED: usize = 5;
const LONGEST_CYCLE_SHOWN: usize = 8;

pub fn explain(report: &ProbeReport) -> Explanation {
    if let Some(thread) = report.threads.iter().find(|thread| thread.is_synchronous && !thread.stack.0.is_empty()) {
        let line = format!("the main thread is stuck in a synchronous call, at {}", place_of(thread));
        return Explanation { lines: vec![line], site: thread.stack.site() };
    }
    if report.has_loop_stopped {
        return holders(report)
            .titled("the event loop has stopped, so no task, transform or hook can finish. Python waits for");
    }
    let held = holders(report).titled("the event loop is kept alive by");
    Explanation::joined([
        threads(report),
        resources(report),
        tasks(report),
        outputs(report),
        held,
        leak::promises(report),
    ])
}

pub fn holders(report: &ProbeReport) -> Explanation {
    let lines = tally(report.holders.iter().map(holder)).into_iter();
    let lines = lines.map(|(line, count)| if count > 1 { format!("{line}, {count} times") } else { line });
    Explanation { lines: listed(lines, MOST_LISTED), site: report.holders.iter().find_map(|one| one.stack.site()) }
}

fn holder(Holder { what, stack }: &Holder) -> String {
    let name = match what {
        Handle::Timer { ms: Some(ms) } => format!("a timer of {ms} ms"),
        Handle::Timer { ms: None } => "a timer".into(),
        Handle::Interval { ms } => format!("an interval of {ms} ms"),
        Handle::Immediate => "an immediate".into(),
        Handle::Server { port: Some(port), .. } => format!("a server listening on port {port}"),
        Handle::Server { path, .. } => format!("a server listening on {}", path.as_deref().unwrap_or("a socket")),
        Handle::Client => "a connection to a server that is closed".into(),
        Handle::Connection { peer } => format!("a connection to {peer}"),
        Handle::Pipe => "a pipe or socket".into(),
        Handle::Child { program } => format!("the child process {program}"),
        Handle::Watcher => "a file watcher".into(),
        Handle::Worker => "a worker thread".into(),
        Handle::Request { name } => format!("I/O in progress ({name})"),
        Handle::Other { name } => format!("a {name}"),
        Handle::Thread { name } => format!("thread {name}, which is not a daemon"),
        Handle::ExitHandler => "an exit handler".into(),
    };
    let is_grpc =
        matches!(what, Handle::Server { .. }) && stack.caller().is_some_and(|frame| frame.file.starts_with("@grpc/"));
    let purpose = if is_grpc { ": a gRPC server, such as the SDK starts for transforms and hooks" } else { "" };
    format!("{name}{}{purpose}", stack.aside())
}

/// The innermost frame, and the user's if that is another.
fn place_of(Thread { stack, .. }: &Thread) -> String {
    format!("{}{}", stack.0[0], if stack.0[0].is_own() { String::new() } else { stack.aside() })
}

fn threads(report: &ProbeReport) -> Explanation {
    let users: Vec<_> = report.threads.iter().filter(|thread| thread.stack.nearest(Author::User).is_some()).collect();
    let lines = users.iter().take(MOST_LISTED).map(|thread| {
        let name = thread.name.as_ref().map_or("the main thread".into(), |name| format!("thread {name}"));
        format!("{name} is at {}", place_of(thread))
    });
    Explanation { lines: lines.collect(), site: users.first().and_then(|thread| thread.stack.site()) }
}

pub fn tasks(report: &ProbeReport) -> Explanation {
    pending(&report.tasks, &report.resources).titled("pending tasks wait for")
}

pub fn outputs(report: &ProbeReport) -> Explanation {
    pending(&report.outputs, &report.resources).titled("pending outputs wait for")
}

/// Those that the program or a library began, those that the others wait for first.
fn pending(waits: &[Wait], all: &[Unregistered]) -> Explanation {
    let mut theirs: Vec<_> = waits.iter().filter(|wait| wait.stack.caller().is_some()).collect();
    theirs.sort_by_key(|wait| wait.resource_index().is_some());
    let lines = theirs
        .iter()
        .map(|wait| format!("{}{}", awaited(wait, all, |other| other.resource.to_string()), wait.stack.aside()));
    let site = theirs.first().and_then(|wait| wait.stack.site());
    Explanation { lines: listed(lines.collect::<IndexSet<_>>(), MOST_LISTED), site }
}

/// The wait cycle if there is one, and the resources that have not registered, those that the others wait for first.
pub fn resources(report: &ProbeReport) -> Explanation {
    let all = &report.resources;
    let cycle = cycle(all);
    let mut others: Vec<_> = (0..all.len()).filter(|at| cycle.iter().all(|(member, _)| member != at)).collect();
    let is_passed_on = |wait: &Wait| matches!(wait.on, Awaited::Resource { .. } | Awaited::Response);
    others.sort_by_key(|at| all[*at].waits.iter().any(is_passed_on));
    let others = others.into_iter().map(|at| (at, all[at].waits.first()));
    let cycle: Vec<_> = cycle.into_iter().map(|(at, wait)| (at, Some(wait))).collect();
    let Some((first, wait)) = cycle.first().copied().or(others.clone().next()) else { return Explanation::default() };
    let site = wait.and_then(|wait| wait.stack.site()).or_else(|| all[first].stack.site());

    let which = match (cycle.len(), others.len()) {
        (0, _) => "",
        (_, 0) => " those in the cycle",
        _ => " those in the cycle, and",
    };
    let line = |(at, wait): (usize, _)| waiting(&all[at], wait, all);
    let in_cycle = Explanation { lines: listed(cycle.into_iter().map(line), LONGEST_CYCLE_SHOWN), site };
    let mut explanation = in_cycle.titled("wait cycle");
    explanation.lines.push(format!("{} never registered:{which}", counted(all.len() as u64, "resource")));
    explanation.lines.extend(listed(others.map(line), MOST_LISTED).iter().map(|line| format!("  {line}")));
    explanation
}

fn waiting(one: &Unregistered, wait: Option<&Wait>, all: &[Unregistered]) -> String {
    let (name, declared) = (&one.resource, one.stack.aside());
    let Some(wait) = wait else { return format!("{name}{declared}") };
    let source = awaited(wait, all, |other| format!("\"{}\"", other.resource.name));
    let place = Some(wait.stack.aside()).filter(|place| *place != declared).unwrap_or_default();
    let part = match &wait.through {
        None => return format!("{name}{declared} waits for {source}{place}"),
        Some(Dependency::Parent) => "its parent".into(),
        Some(Dependency::Provider) => "its provider".into(),
        Some(Dependency::DependsOn) => "its `dependsOn`".into(),
        Some(Dependency::Input(key)) => format!("its input `{key}`"),
    };
    let link = match (&wait.through, &wait.on) {
        (Some(Dependency::Parent | Dependency::Provider), Awaited::Failed) => {
            return format!("{name}{declared} waits for {part}, which has failed");
        }
        (Some(Dependency::Parent | Dependency::Provider), _) => " ".into(),
        (_, Awaited::Resource { component: Some(component), .. }) => {
            format!(", which depends on the component {component} and so on its child ")
        }
        (_, Awaited::Resource { .. }) => ", which comes from ".into(),
        // Only an output has a stack.
        (_, Awaited::Apply | Awaited::Promise) if !wait.stack.0.is_empty() => {
            ", an output that has not resolved, which comes from ".into()
        }
        _ => ", ".into(),
    };
    format!("{name}{declared} waits for {part}{link}{source}{place}")
}

/// Completes "waits for".
fn awaited(wait: &Wait, all: &[Unregistered], name: impl Fn(&Unregistered) -> String) -> String {
    match &wait.on {
        Awaited::Resource { index, output, .. } => {
            let output = output.as_ref().map(|output| format!("the output `{output}` of ")).unwrap_or_default();
            format!("{output}{}", all.get(*index).map_or("another resource".into(), name))
        }
        Awaited::Response => "the engine's response".into(),
        Awaited::Failed => "an output that failed with an exception".into(),
        Awaited::Output => "an output that has not resolved".into(),
        Awaited::Apply => "an `apply` whose callback has not finished".into(),
        Awaited::Promise => "a promise that has not resolved".into(),
        Awaited::Future => "a future that nothing has resolved".into(),
        Awaited::Timer { seconds } => format!("a timer of {seconds} s"),
        Awaited::Primitive { name } => name.clone(),
        Awaited::Tasks => "other tasks".into(),
        Awaited::Pool { threads: Some(count) } => {
            format!("a free thread: all {count} in the event loop's pool are taken")
        }
        Awaited::Pool { threads: None } => "a free thread of a pool".into(),
        Awaited::Thread => "a call in another thread".into(),
    }
}
