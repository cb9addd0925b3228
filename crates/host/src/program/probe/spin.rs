//! Where a spinning program spends its time.

use std::collections::HashSet;

use model::units::counted;
use stacks::parse::python::{BEFORE_STACK, IDLE_FILES};

use super::{
    Account,
    report::Report,
    stack::{Author, Frame, Sources, Stack, listed, tally},
    waits,
};

const HOTTEST: usize = 4;
const MOST_RESOURCES: usize = 4;

/// The stacks in a probe's `samples.txt`. Where a sample lists all threads, those that wait are left out.
pub fn samples(text: &str, sources: &Sources) -> Vec<Stack> {
    let lists_all_threads = text.contains("Current thread 0x");
    let is_idle = |stack: &Stack| lists_all_threads && IDLE_FILES.contains(&stack.0[0].file.as_str());
    let stacks = text.split(BEFORE_STACK).map(|sample| {
        let mut stack = sources.stack(sample);
        // Node calls these for each promise, on behalf of the probe.
        stack.0.retain(|frame| frame.file != "node:internal/async_hooks");
        stack
    });
    stacks.filter(|stack| !stack.0.is_empty() && !is_idle(stack)).collect()
}

pub fn is_in_protobuf(samples: &[Stack]) -> bool {
    samples.iter().filter(|stack| stack.0.iter().any(|frame| frame.file.starts_with("google/protobuf/"))).count() * 2
        > samples.len()
}

/// A task that does little but yield is in few samples or none: they show the event loop that it keeps turning.
fn pollers(samples: &[Stack], report: &Report, sources: &Sources) -> Vec<Stack> {
    let is_loop_alone = |stack: &&Stack| {
        stack.beyond_runtime().is_none() && stack.0.iter().any(|frame| frame.function == "run_forever")
    };
    let is_turning = samples.iter().filter(is_loop_alone).count() * 2 > samples.len();
    report.ready.iter().filter(|_| is_turning).map(|task| sources.stack(&task.stack)).collect()
}

pub fn account(samples: &[Stack], report: &Report, sources: &Sources) -> Account {
    let percent = |count: usize| format!("{:>3}%", (count * 100 + samples.len() / 2) / samples.len());
    let innermost = || samples.iter().map(|stack| &stack.0[0]);
    let hottest: Vec<(&Frame, usize)> = tally(innermost().map(|frame| (&frame.file, &frame.function)))
        .into_iter()
        .map(|(function, count)| (tally(innermost().filter(|f| (&f.file, &f.function) == function))[0].0, count))
        .collect();
    let mut lines: Vec<_> =
        hottest.iter().take(HOTTEST).map(|(frame, count)| format!("{} {frame}", percent(*count))).collect();

    // Time that is spread over many small functions shows in the file that they all run under.
    let files = samples.iter().flat_map(|stack| {
        let mut seen = HashSet::new();
        let own = stack.0.iter().filter(|frame| frame.author != Author::Runtime).map(|frame| &frame.file);
        own.filter(move |file| seen.insert(*file))
    });
    let files = tally(files);
    let under: Vec<_> = files.iter().take(3).map(|(file, n)| format!("{file} {}", percent(*n).trim())).collect();
    let of_samples = counted(samples.len() as u64, "stack sample");
    lines.push(if files.iter().all(|(file, _)| **file == hottest[0].0.file) {
        format!("of {of_samples}")
    } else {
        format!("of {of_samples}, under: {}", under.join(", "))
    });

    // A sample keeps only the innermost frames of a deep stack; the snapshot of its thread has the rest.
    let hot_files: HashSet<_> = innermost().map(|frame| &frame.file).collect();
    let threads = report.threads.iter().map(|thread| (thread, sources.stack(&thread.stack)));
    let busy: Vec<_> =
        threads.filter(|(_, stack)| stack.0.first().is_some_and(|top| hot_files.contains(&top.file))).collect();
    let commonest = |author| {
        let in_samples = tally(samples.iter().filter_map(|stack| stack.nearest(author))).first().copied();
        let in_most = in_samples.filter(|(_, count)| count * 10 >= samples.len()).map(|(frame, _)| frame);
        in_most.or_else(|| busy.iter().find_map(|(_, stack)| stack.nearest(author)))
    };
    let pollers = pollers(samples, report, sources);
    let polling_user = pollers.iter().find_map(|stack| stack.nearest(Author::User));
    let (user, sdk) = (commonest(Author::User).or(polling_user), commonest(Author::Sdk));
    let through = user.or(sdk).filter(|frame| hottest.iter().take(HOTTEST).all(|(hot, _)| hot != frame));
    let polling = tally(pollers.iter().filter_map(Stack::beyond_runtime));
    if polling.is_empty() {
        lines.extend(through.map(|frame| format!("called from {frame}")));
    } else {
        lines.push("the event loop is never idle, as these tasks are ready to run:".into());
        lines.extend(listed(polling.iter().map(|(frame, _)| frame.to_string()), HOTTEST));
    }

    let declared =
        |resource| report.resources.iter().find(|one| one.resource == resource).map(|one| sources.stack(&one.stack));
    let working = busy.iter().filter_map(|(thread, _)| thread.resource.clone());
    let resources: Vec<_> =
        working.map(|resource| (resource.to_string(), declared(resource).unwrap_or_default())).collect();
    if !resources.is_empty() {
        lines.push("while working on:".into());
        lines.extend(listed(resources.iter().map(|(name, stack)| format!("{name}{}", stack.aside())), MOST_RESOURCES));
    } else if user.is_none() {
        lines.extend(waits::tasks(report, sources).0);
    }

    let stacks = tally(samples).into_iter().map(|(stack, count)| format!("{count} of {}:\n{stack}\n", samples.len()));
    Account {
        lines,
        site: Some(
            user.map(Frame::place).or_else(|| resources.first()?.1.site()).unwrap_or_else(|| hottest[0].0.place()),
        ),
        whole: stacks.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::stack::tests::sources, *};

    #[test]
    fn waiting_threads_are_left_out_of_a_dump_of_all_threads() {
        let dump = r#"Thread 0x1 (most recent call first):
  File "/app/__main__.py", line 4 in churn
  File "/usr/lib/python3.9/threading.py", line 9 in run

Current thread 0x2 (most recent call first):
  File "/usr/lib/python3.9/selectors.py", line 7 in select
"#;
        let account = account(&samples(&dump.repeat(3), &sources()), &Report::default(), &sources());
        assert_eq!(account.lines, ["100% __main__.py:4 in churn", "of 3 stack samples"]);
        assert_eq!(account.site.unwrap(), "__main__.py:4");
    }

    #[test]
    fn a_task_that_keeps_the_loop_turning_is_named_although_no_sample_has_it() {
        let dump = r#"Stack (most recent call first):
  File "/usr/lib/python3.9/selectors.py", line 7 in select
  File "/usr/lib/python3.9/asyncio/base_events.py", line 9 in run_forever
"#;
        let ready =
            serde_json::json!({"ready": [{"what": "ready", "stack": "File \"/app/wait.py\", line 5, in poll"}]});
        let report = serde_json::from_value(ready).unwrap();
        let account = account(&samples(&dump.repeat(3), &sources()), &report, &sources());
        assert_eq!(account.lines.last().unwrap().trim(), "wait.py:5 in poll");
        assert_eq!(account.site.unwrap(), "wait.py:5");
    }

    #[test]
    fn the_calling_files_are_named_even_when_one_function_takes_most_samples() {
        let dump = r#"Current thread 0x1 (most recent call first):
  File "/app/items.py", line 2 in allocate
  File "/app/encode.py", line 8 in size
"#;
        let account = account(&samples(&dump.repeat(3), &sources()), &Report::default(), &sources());
        assert_eq!(account.lines[0], "100% items.py:2 in allocate");
        assert!(account.lines[1].contains("encode.py 100%"), "{:?}", account.lines);
    }
}
