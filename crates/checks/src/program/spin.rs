//! Where a spinning program spends its time.

use std::{collections::HashSet, iter};

use model::{
    timeline::{ProbeReport, ResourceName},
    units::counted,
};
use stacks::{Author, Frame, Stack, tally};

use super::{Explanation, listed, waits};

const HOTTEST: usize = 4;
const MOST_SUBJECTS: usize = 4;

pub fn explain(report: &ProbeReport, has_pure_protobuf: bool) -> Explanation {
    let samples = report.samples.iter().filter(|(stack, _)| !stack.0.is_empty());
    let samples: Vec<_> = samples.flat_map(|(stack, count)| iter::repeat_n(stack, *count)).collect();
    if samples.is_empty() {
        return waits::resources(report);
    }
    let mut hottest = hottest_frames(&samples, report);
    let is_in_protobuf = |stack: &&&Stack| stack.0.iter().any(|frame| frame.file.starts_with("google/protobuf/"));
    if has_pure_protobuf && samples.iter().filter(is_in_protobuf).count() * 2 > samples.len() {
        hottest.lines.push("protobuf is the pure Python one, whose time doubles with each level of nesting".into());
    }
    // Some SDKs keep the event loop turning while they wait, and then it is the wait that matters.
    let pollers = pollers(&samples, report);
    let is_busy_wait = !pollers.is_empty() && pollers.iter().all(|stack| stack.caller().is_none());
    let waiting = if is_busy_wait { waits::resources(report).titled("waiting") } else { Explanation::default() };
    Explanation::joined([waiting, hottest.titled("hottest frames")])
}

/// Where the program's own code was at one instant.
pub fn running(report: &ProbeReport) -> Explanation {
    let frames: Vec<_> = report.threads.iter().filter_map(|thread| thread.stack.nearest(Author::User)).collect();
    let lines = listed(frames.iter().map(ToString::to_string), HOTTEST);
    Explanation { lines, site: frames.first().map(|frame| frame.place()) }.titled("it was at")
}

fn hottest_frames(samples: &[&Stack], report: &ProbeReport) -> Explanation {
    let percent = |count: usize| format!("{:>3}%", (count * 100 + samples.len() / 2) / samples.len());
    let innermost = || samples.iter().map(|stack| &stack.0[0]);
    let hottest: Vec<(&Frame, usize)> = tally(innermost().map(|frame| (&frame.file, &frame.function)))
        .into_iter()
        .take(HOTTEST)
        .map(|(function, count)| (tally(innermost().filter(|f| (&f.file, &f.function) == function))[0].0, count))
        .collect();
    let mut lines: Vec<_> = hottest.iter().map(|(frame, count)| format!("{} {frame}", percent(*count))).collect();

    // Time that is spread over many small functions shows in the file that they all run under.
    let frames = samples.iter().flat_map(|stack| &stack.0);
    let files = tally(frames.filter(|frame| frame.author != Author::Runtime).map(|frame| &frame.file));
    let under: Vec<_> = files.iter().take(3).map(|(file, n)| format!("{file} {}", percent(*n).trim())).collect();
    let of_samples = counted(samples.len() as u64, "stack sample");
    lines.push(if files.iter().all(|(file, _)| **file == hottest[0].0.file) {
        format!("of {of_samples}")
    } else {
        format!("of {of_samples}; files on their stacks: {}", under.join(", "))
    });

    // A sample keeps only the innermost frames of a deep stack; the snapshot of its thread has the rest.
    let hot_files: HashSet<_> = innermost().map(|frame| &frame.file).collect();
    let is_hot = |stack: &Stack| stack.0.first().is_some_and(|top| hot_files.contains(&top.file));
    let busy: Vec<_> = report.threads.iter().filter(|thread| is_hot(&thread.stack)).collect();
    let commonest = |author| {
        let in_samples = tally(samples.iter().filter_map(|stack| stack.nearest(author))).first().copied();
        let in_most = in_samples.filter(|(_, count)| count * 10 >= samples.len()).map(|(frame, _)| frame);
        in_most.or_else(|| busy.iter().find_map(|thread| thread.stack.nearest(author)))
    };
    let pollers = pollers(samples, report);
    let polling_user = pollers.iter().find_map(|stack| stack.nearest(Author::User));
    let (user, sdk) = (commonest(Author::User).or(polling_user), commonest(Author::Sdk));
    let polling = tally(pollers.iter().filter_map(Stack::beyond_runtime));
    if polling.is_empty() {
        let through = user.or(sdk).filter(|frame| hottest.iter().all(|(hot, _)| hot != frame));
        lines.extend(through.map(|frame| format!("called from {frame}")));
    } else {
        let tasks =
            Explanation { lines: listed(polling.iter().map(|(frame, _)| frame.to_string()), HOTTEST), site: None };
        lines.extend(tasks.titled("the event loop is never idle, as these tasks are ready to run").lines);
    }

    let declared =
        |name: &ResourceName| report.resources.iter().find(|one| one.resource == *name).map(|one| &one.stack);
    let resources = busy.iter().filter_map(|thread| thread.resource.as_ref()).filter(|_| polling.is_empty());
    let mut subjects: Vec<_> = resources.map(|name| (name.to_string(), declared(name))).collect();
    if subjects.is_empty() && user.is_none() {
        let outputs = tally(report.ready_outputs.iter().filter(|stack| stack.caller().is_some()));
        subjects.extend(outputs.into_iter().map(|(stack, _)| ("an output".to_owned(), Some(stack))));
    }
    let site = user.map(Frame::place).or_else(|| subjects.first()?.1?.site()).unwrap_or_else(|| hottest[0].0.place());
    if subjects.is_empty() && user.is_none() {
        lines.extend(waits::tasks(report).lines);
    }
    let named = subjects.iter().map(|(name, stack)| format!("{name}{}", stack.map(Stack::aside).unwrap_or_default()));
    lines.extend(Explanation { lines: listed(named, MOST_SUBJECTS), site: None }.titled("while working on").lines);
    Explanation { lines, site: Some(site) }
}

/// A task that does little but yield is in few samples or none: they show the event loop that it keeps turning.
fn pollers<'a>(samples: &[&Stack], report: &'a ProbeReport) -> &'a [Stack] {
    let is_loop_alone = |stack: &&&Stack| {
        stack.beyond_runtime().is_none() && stack.0.iter().any(|frame| frame.file == "asyncio/base_events.py")
    };
    if samples.iter().filter(is_loop_alone).count() * 2 > samples.len() { &report.ready_tasks } else { &[] }
}
