//! Where a slow step's time went, in a few lines.

use indexmap::IndexMap;
use model::{
    Method,
    result::{Operation, RunResult, StepResult, StepTime, Unit},
    text::{clipped, one_line},
    timeline::token_of,
    units, urn,
};

/// A shorter step is not worth explaining.
const LEAST_SECONDS: f64 = 3.0;
/// A smaller part of a step gets no line.
const LEAST_SHARE: f64 = 0.1;
const MOST_GROUPS: usize = 4;
const MOST_STEPS: usize = 6;

/// A title for a step, and the lines under it.
#[derive(serde::Serialize)]
pub struct Explanation {
    pub title: String,
    pub lines: Vec<String>,
}

/// Of the steps that ran to their end and took long enough to care about, the longest.
pub fn explanations(run: &RunResult) -> Vec<Explanation> {
    let steps = run.time.steps.iter().filter_map(|time| Some((time, run.steps.get(time.step)?)));
    let mut steps = Vec::from_iter(steps.filter(|(_, step)| is_explained(step)));
    steps.sort_by(|(_, a), (_, b)| b.seconds.total_cmp(&a.seconds));
    steps.truncate(MOST_STEPS);
    steps.sort_by_key(|(time, _)| time.step);
    let explained = steps.into_iter().map(|(time, step)| Explanation {
        title: one_line(&format!("`{}` took {}: {}", step.name, show(step.seconds), parts(time, step.seconds))),
        lines: causes(run, time, step.seconds).iter().map(|line| one_line(&clipped(line, 300))).collect(),
    });
    explained.collect()
}

/// A `fuzz` step is many runs, and lasts as long as it was told to.
fn is_explained(step: &StepResult) -> bool {
    !step.failed && step.seconds >= LEAST_SECONDS && step.name != "fuzz"
}

/// For a terminal.
pub fn lines(run: &RunResult) -> Vec<String> {
    let lines = |Explanation { title, lines }| {
        [format!("  {title}")].into_iter().chain(lines.into_iter().map(|line| format!("    {line}")))
    };
    explanations(run).into_iter().flat_map(lines).collect()
}

fn show(seconds: f64) -> String {
    Unit::Seconds.show(seconds)
}

/// "30 s in providers, 2 s in the program".
fn parts(time: &StepTime, length: f64) -> String {
    let mut parts = [
        (time.provider_seconds, "in providers"),
        (time.program_seconds, "in the program"),
        (time.startup_seconds, "in start-up and shutdown"),
        (time.queue_seconds, "queued in the engine"),
    ];
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let shown = parts.iter().filter(|(seconds, _)| *seconds >= length / 100.0);
    Vec::from_iter(shown.map(|(seconds, place)| format!("{} {place}", show(*seconds)))).join(", ")
}

fn causes(run: &RunResult, time: &StepTime, length: f64) -> Vec<String> {
    let path = || run.time.critical_path.iter().filter(|operation| operation.step == time.step);
    let mut groups = IndexMap::<_, Vec<&Operation>>::new();
    for one in path() {
        // A scenario's resource waits for the Checks of those before it, but not for their Creates.
        let is_only_checked = one.site.is_none() && matches!(Method::named(&one.method), Method::Check | Method::Diff);
        groups.entry((token_of(&one.urn), &one.site, is_only_checked && !one.dependent)).or_default().push(one);
    }
    let mut lines = Vec::new();
    for group in groups.values() {
        lines.push((group.iter().map(|one| one.provider_seconds).sum::<f64>(), provider_line(run, group)));
    }
    if let Some(latest) = path().max_by(|a, b| a.program_seconds.total_cmp(&b.program_seconds)) {
        let site = latest.site.as_ref().map(|site| format!(" at {site}")).unwrap_or_default();
        let text = format!("the program worked or waited before it declared {}{site}", name(latest));
        lines.push((latest.program_seconds, text));
    }
    lines.retain(|(seconds, _)| *seconds >= length * LEAST_SHARE);
    lines.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut lines =
        Vec::from_iter(lines.iter().take(MOST_GROUPS).map(|(time, text)| format!("{}: {text}", show(*time))));

    let is_on_path = |token: &str| {
        path().filter(|one| one.urn == token).map(|one| one.provider_seconds).sum::<f64>() >= length * LEAST_SHARE
    };
    let repeats = run.time.repeated.iter().filter(|one| one.step == time.step && one.seconds >= length * LEAST_SHARE);
    for one in repeats.filter(|one| !is_on_path(&one.token)).take(MOST_GROUPS) {
        lines.push(format!("{} was called {} times with the same arguments", one.token, units::grouped(one.count)));
    }
    if let (Some(achieved), true) = (time.parallelism, time.provider_seconds + time.queue_seconds >= length / 2.0) {
        let allowed = time.parallelism_allowed.map(|allowed| format!(", of {} allowed", units::grouped(allowed)));
        lines.push(format!("parallelism: {achieved} on average{}", allowed.unwrap_or_default()));
    }
    if time.program_seconds >= length / 2.0 && run.processes.iter().all(|process| process.hottest.is_empty()) {
        lines.push("to see which functions use the program's CPU time, pass --profile".into());
    }
    lines
}

/// "600 Records in a row, declared at index.js:8".
fn provider_line(run: &RunResult, group: &[&Operation]) -> String {
    let slowest = group.iter().max_by(|a, b| a.provider_seconds.total_cmp(&b.provider_seconds)).expect("it is a group");
    let (count, token) = (group.iter().map(|one| one.count).sum::<u64>(), token_of(&slowest.urn));
    let is_function = token == slowest.urn;
    let verb = if is_function { "called" } else { "declared" };
    let site = slowest.site.as_ref().map(|site| format!(", {verb} at {site}")).unwrap_or_default();
    if count == 1 {
        return format!("{} of {}{site}", slowest.method, name(slowest));
    }
    if is_function {
        let same = run.time.repeated.iter().find(|one| one.step == slowest.step && one.token == token);
        let same = same.map(|one| format!("; {} calls had the same arguments", units::grouped(one.count)));
        return format!("{} calls of {token} in a row{site}{}", units::grouped(count), same.unwrap_or_default());
    }
    let dependent: u64 = group.iter().filter(|one| one.dependent).map(|one| one.count).sum();
    let why = match Method::named(&slowest.method) {
        Method::Check | Method::Diff => format!("the engine sends one {} at a time", slowest.method),
        _ if dependent * 2 > count => format!("each {} waits for the resource before it", slowest.method),
        _ => format!("most of that is {}", slowest.method),
    };
    format!("{} {} in a row{site}; {why}", units::grouped(count), plural(short(token)))
}

/// The last part of a token.
fn short(token: &str) -> &str {
    token.rsplit(':').next().unwrap_or(token)
}

fn plural(noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None if noun.ends_with(['s', 'x']) => format!("{noun}es"),
        None => format!("{noun}s"),
    }
}

/// "the Bucket logs", or a function's token.
fn name(operation: &Operation) -> String {
    match token_of(&operation.urn) {
        token if token == operation.urn => token.to_owned(),
        token => format!("the {} {}", short(token), urn::name_of(&operation.urn)),
    }
}
