//! What an idle program waits for.

use std::collections::VecDeque;

use model::units::counted;

use super::{
    Account, leak,
    report::{Item, Report, Unregistered, Wait},
    stack::{Author, Sources, Stack, listed, tally},
};

const MOST_LISTED: usize = 5;
const LONGEST_CYCLE_SHOWN: usize = 8;

/// Lines for a message, and the line of code to blame.
type Part = (Vec<String>, Option<String>);

pub fn account(report: &Report, sources: &Sources) -> Account {
    let held = holders(report, sources);
    let held = (titled("the event loop is kept alive by:".into(), held.lines), held.site);
    let parts = [threads(report, sources), resources(report, sources), tasks(report, sources), held];
    let site = parts.iter().find_map(|(_, site)| site.clone());
    let lines = parts.into_iter().flat_map(|(lines, _)| lines).chain(leak::promises(report, sources)).collect();
    Account { lines, site, whole: whole(report, sources) }
}

pub fn holders(report: &Report, sources: &Sources) -> Account {
    let stacks: Vec<_> = report.holders.iter().map(|holder| (holder, sources.stack(&holder.stack))).collect();
    let described = stacks.iter().map(|(holder, stack)| {
        let is_grpc =
            stack.caller().is_some_and(|frame| frame.file.starts_with("@grpc/")) && holder.what.contains("server");
        let purpose = if is_grpc { ": a gRPC server, such as the SDK starts for transforms and hooks" } else { "" };
        format!("{}{}{purpose}", holder.what, stack.aside())
    });
    let mut lines = listed(counted_lines(described), MOST_LISTED);
    lines.iter_mut().for_each(|line| *line = line.trim_start().to_owned());
    Account { lines, site: stacks.iter().find_map(|(_, stack)| stack.site()), whole: whole(report, sources) }
}

/// For a program whose probe cannot run, because a call holds the interpreter.
pub fn unresponsive(samples: &[Stack]) -> Account {
    let Some(stack) = samples.last() else { return Account::default() };
    let line = format!("the main thread is stuck in a synchronous call, at {}", at(stack));
    Account { lines: vec![line], site: stack.site(), whole: stack.to_string() }
}

/// The innermost frame, and the user's if that is another.
fn at(stack: &Stack) -> String {
    let aside = if stack.0[0].author == Author::User { String::new() } else { stack.aside() };
    format!("{}{aside}", stack.0[0])
}

fn threads(report: &Report, sources: &Sources) -> Part {
    let stacks = report.threads.iter().map(|thread| (thread, sources.stack(&thread.stack)));
    let users: Vec<_> = stacks.filter(|(_, stack)| stack.nearest(Author::User).is_some()).collect();
    let lines = users.iter().take(MOST_LISTED).map(|(thread, stack)| format!("{} is at {}", thread.what, at(stack)));
    (lines.collect(), users.first().and_then(|(_, stack)| stack.site()))
}

/// The tasks that the program or a library began, those that the others wait for first.
pub fn tasks(report: &Report, sources: &Sources) -> Part {
    let stacks = report.tasks.iter().map(|task| (task, sources.stack(&task.stack)));
    let mut theirs: Vec<_> = stacks.filter(|(_, stack)| stack.caller().is_some()).collect();
    theirs.sort_by_key(|(task, _)| task.resource.is_some());
    let described = theirs.iter().map(|(Item { what, resource, .. }, stack)| {
        let resource = resource.as_ref().map(|resource| format!(" {resource}")).unwrap_or_default();
        format!("{what}{resource}{}", stack.aside())
    });
    let mut seen = std::collections::HashSet::new();
    let lines = listed(described.filter(|line| seen.insert(line.clone())), MOST_LISTED);
    (titled("pending tasks wait for:".into(), lines), theirs.first().and_then(|(_, stack)| stack.site()))
}

/// The wait cycle if there is one, and the resources that have not registered, those that the others wait for first.
pub fn resources(report: &Report, sources: &Sources) -> Part {
    let all = &report.resources;
    let cycle = cycle(all);
    let mut lines = titled(
        "wait cycle:".into(),
        listed(cycle.iter().map(|(at, wait)| waiting(&all[*at], Some(wait), all, sources)), LONGEST_CYCLE_SHOWN),
    );
    let mut others: Vec<_> = (0..all.len()).filter(|at| cycle.iter().all(|(member, _)| member != at)).collect();
    others.sort_by_key(|at| all[*at].waits.iter().any(|wait| wait.on.is_some()));
    let title = match (all.len(), cycle.len()) {
        (count, 0) => format!("{} never registered:", counted(count as u64, "resource")),
        (count, _) if others.is_empty() => {
            format!("{} never registered: those in the cycle", counted(count as u64, "resource"))
        }
        (count, _) => format!("{} never registered: those in the cycle, and", counted(count as u64, "resource")),
    };
    lines.extend((!all.is_empty()).then_some(title));
    lines.extend(listed(others.iter().map(|at| waiting(&all[*at], all[*at].waits.first(), all, sources)), MOST_LISTED));
    let first = cycle.first().map(|(at, _)| at).or(others.first()).map(|at| &all[*at]);
    let site = first.and_then(|first| {
        let awaited = first.waits.first().and_then(|wait| sources.stack(&wait.stack).site());
        awaited.or_else(|| sources.stack(&first.stack).site())
    });
    (lines, site)
}

fn waiting(one: &Unregistered, wait: Option<&Wait>, all: &[Unregistered], sources: &Sources) -> String {
    let declared = sources.stack(&one.stack).aside();
    let Some(wait) = wait else { return format!("{}{declared}", one.resource) };
    let object = match wait.on.and_then(|on| all.get(on)) {
        Some(other) => format!(" \"{}\"", other.resource.name),
        None => Some(sources.stack(&wait.stack).aside()).filter(|awaited| *awaited != declared).unwrap_or_default(),
    };
    format!("{}{declared} waits for {}{object}", one.resource, wait.why)
}

/// A short cycle of resources, each with its wait for the next. Empty if there is none.
fn cycle(all: &[Unregistered]) -> Vec<(usize, &Wait)> {
    let edges =
        |from: usize| all[from].waits.iter().filter_map(|wait| Some((wait.on.filter(|on| *on < all.len())?, wait)));
    // Strike out whatever waits for nothing that is left. A walk through the rest must come round.
    let mut waiters = vec![Vec::new(); all.len()];
    (0..all.len()).for_each(|from| edges(from).for_each(|(to, _)| waiters[to].push(from)));
    let mut left: Vec<usize> = (0..all.len()).map(|from| edges(from).count()).collect();
    let mut struck: Vec<usize> = (0..all.len()).filter(|at| left[*at] == 0).collect();
    while let Some(gone) = struck.pop() {
        for &waiter in &waiters[gone] {
            left[waiter] -= 1;
            struck.extend((left[waiter] == 0).then_some(waiter));
        }
    }
    let step = |at: &usize| edges(*at).map(|(to, _)| to).find(|to| left[*to] > 0);
    let mut visited = vec![false; all.len()];
    let mut walk = std::iter::successors(left.iter().position(|count| *count > 0), step);
    let Some(start) = walk.find(|at| std::mem::replace(&mut visited[*at], true)) else { return Vec::new() };

    let mut reached_by = vec![None; all.len()];
    let mut queue = VecDeque::from([start]);
    while let Some(from) = queue.pop_front() {
        for (to, wait) in edges(from) {
            if reached_by[to].is_none() {
                reached_by[to] = Some((from, wait));
                queue.push_back(to);
            }
        }
    }
    let back = |(from, _): &(usize, &Wait)| if *from == start { None } else { reached_by[*from] };
    let mut cycle: Vec<_> = std::iter::successors(reached_by[start], back).collect();
    cycle.reverse();
    cycle
}

fn titled(title: String, lines: Vec<String>) -> Vec<String> {
    let indented = lines.into_iter().map(|line| format!("  {}", line.trim_start()));
    let all: Vec<_> = [title].into_iter().chain(indented).collect();
    if all.len() > 1 { all } else { Vec::new() }
}

fn counted_lines(lines: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    tally(lines).into_iter().map(|(line, count)| if count > 1 { format!("{line}, {count} times") } else { line })
}

/// Everything in a report, with whole stacks.
pub fn whole(report: &Report, sources: &Sources) -> String {
    let all = &report.resources;
    let resources = all.iter().map(|one| {
        let waits: String = one.waits.iter().map(|wait| waiting(one, Some(wait), all, sources) + "\n").collect();
        format!("Never registered: {}\n{waits}{}\n", one.resource, sources.stack(&one.stack))
    });
    let lists = [
        ("Task", &report.tasks),
        ("Task", &report.ready),
        ("Promise", &report.promises),
        ("Thread", &report.threads),
        ("Holder", &report.holders),
    ];
    let items = lists.into_iter().flat_map(|(noun, items)| {
        let mut by_stack = indexmap::IndexMap::<_, Vec<_>>::new();
        items.iter().for_each(|item| by_stack.entry(&item.stack).or_default().push(item));
        by_stack.into_iter().map(move |(stack, items)| {
            let named = items.iter().map(|item| match &item.resource {
                Some(resource) if !item.what.contains(&resource.token) => format!("{noun}: {} {resource}", item.what),
                _ => format!("{noun}: {}", item.what),
            });
            format!("{}\n{}\n", counted_lines(named).collect::<Vec<_>>().join("\n"), sources.stack(stack))
        })
    });
    resources.chain(items).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn members(edges: &[&[usize]]) -> Vec<usize> {
        let resource = |on: &&[usize]| {
            let waits: Vec<_> = on.iter().map(|on| json!({"why": "", "on": on})).collect();
            serde_json::from_value(json!({"name": "", "type": "", "stack": "", "waits": waits})).unwrap()
        };
        cycle(&edges.iter().map(resource).collect::<Vec<_>>()).into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn finds_the_cycle_without_what_only_leads_to_it() {
        assert_eq!(members(&[&[1], &[4, 2], &[3], &[1], &[]]), [1, 2, 3]);
        assert_eq!(members(&[&[1, 3], &[2], &[0], &[0]]), [0, 3]);
        assert_eq!(members(&[&[], &[1]]), [1]);
    }

    #[test]
    fn a_diamond_is_no_cycle() {
        assert_eq!(members(&[&[1, 2], &[3], &[3], &[]]), [0; 0]);
    }
}
