//! Go's stack dumps: reading them, grouping equal stacks, and picking the frames that matter.

use std::{cmp::Reverse, fmt};

use indexmap::IndexMap;

const FRAMES_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 3;

/// Modules that every provider runs on, which are seldom where its fault is.
const PLUMBING: [&str; 6] = [
    "google.golang.org/",
    "golang.org/x/",
    "github.com/grpc-ecosystem/",
    "github.com/golang/glog",
    "go.opentelemetry.io/",
    "github.com/pulumi/pulumi/sdk/",
];

/// Lines for a finding, and the `file:line` responsible.
pub type Excerpt = (Vec<String>, Option<String>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// With its package's path.
    pub function: String,
    /// `file:line`.
    pub place: String,
}

/// Goroutines with the same state and stack.
#[derive(Clone, Debug)]
pub struct Group {
    pub count: usize,
    /// Such as `running` or `chan receive`.
    pub state: String,
    /// The innermost first.
    pub frames: Vec<Frame>,
    /// The `go` statement.
    pub creator: Option<Frame>,
}

#[derive(Clone, Debug, Default)]
pub struct Dump {
    /// The largest first.
    pub groups: Vec<Group>,
}

impl Frame {
    /// Whether it is outside Go's own library, whose paths have no dot in their first part.
    fn is_outside_go(&self) -> bool {
        const STANDARD: &str = "archive bufio bytes compress container context crypto database encoding errors fmt go \
            hash html internal io iter log maps math mime net os panic path reflect regexp runtime slices sort strconv \
            strings sync syscall text time unicode unique weak vendor";
        let first = match self.function.split_once('/') {
            Some((first, _)) => first,
            None => self.function.split('.').next().unwrap_or_default(),
        };
        // Assembly routines have no package.
        self.function.contains('.') && !STANDARD.split_whitespace().any(|package| package == first)
    }

    fn is_own(&self) -> bool {
        self.is_outside_go() && !PLUMBING.iter().any(|module| self.function.starts_with(module))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let function = self.function.rsplit('/').next().unwrap_or_default();
        let start = self.place.rmatch_indices('/').nth(2).map_or(0, |(slash, _)| slash + 1);
        write!(out, "{function} at {}", &self.place[start..])
    }
}

impl Group {
    /// The innermost frame of the program's own code, or else the statement that started these goroutines.
    pub fn site(&self) -> Option<&Frame> {
        let frames = || self.frames.iter().chain(&self.creator);
        frames().find(|frame| frame.is_own()).or_else(|| frames().find(|frame| frame.is_outside_go()))
    }

    /// The first few frames from the site outwards.
    pub fn telling_frames(&self) -> Vec<String> {
        let first = |keep: fn(&Frame) -> bool| {
            // The compiler wraps what a `go` statement calls.
            let kept = self.frames.iter().filter(|frame| keep(frame) && !frame.function.contains(".gowrap"));
            Some(kept.take(FRAMES_SHOWN).map(Frame::to_string).collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
        };
        let mut lines = first(Frame::is_own).or_else(|| first(Frame::is_outside_go)).or_else(|| first(|_| true));
        if let Some(creator) = self.creator.as_ref().filter(|creator| creator.is_own()) {
            lines.get_or_insert_default().push(format!("started by {creator}"));
        }
        lines.unwrap_or_default()
    }

    fn has_own_code(&self) -> bool {
        self.site().is_some_and(Frame::is_own)
    }

    /// The gRPC method that it serves, going by the name of the generated handler.
    pub fn method(&self) -> Option<&str> {
        self.frames.iter().find_map(|frame| Some(frame.function.strip_suffix("_Handler")?.rsplit_once('_')?.1))
    }

    fn is_running(&self) -> bool {
        ["running", "runnable", "preempted", "copystack", "GC assist"].iter().any(|state| self.state.starts_with(state))
    }

    fn heading(&self) -> String {
        let who = if self.count == 1 { "1 goroutine".into() } else { format!("{} goroutines", self.count) };
        let serving = self.method().map(|method| format!(" serving {method}")).unwrap_or_default();
        format!("{who}{serving} [{}]", self.state)
    }
}

impl Dump {
    /// Skips whatever is no stack, and takes a dump that was cut short as far as it goes.
    pub fn parse(text: &str) -> Self {
        let mut counts: IndexMap<Stack, usize> = IndexMap::new();
        stacks(text).for_each(|stack| *counts.entry(stack).or_default() += 1);
        let mut groups: Vec<_> = counts.into_iter().map(|(stack, count)| stack.into_group(count)).collect();
        groups.sort_by_key(|group| Reverse(group.count));
        Self { groups }
    }

    /// The first goroutine of a dump, which after a panic is the one at fault.
    pub fn first(text: &str) -> Option<Group> {
        stacks(text).next().map(|stack| stack.into_group(1))
    }

    /// Whether a group's site is in the program's own repository, not a library's. That is `main`, and what it calls.
    pub fn is_at_home(&self, group: &Group) -> bool {
        let repository = |frame: &Frame| match frame.function.split_once('/') {
            Some(_) => frame.function.split('/').take(3).collect(),
            None => frame.function.split('.').take(1).collect::<String>(),
        };
        let main = self.groups.iter().find(|group| group.frames.iter().any(|frame| frame.function == "main.main"));
        let mut home = main.into_iter().flat_map(|main| &main.frames).filter(|frame| frame.is_own()).map(repository);
        group.site().is_some_and(|site| home.any(|home| home == repository(site)))
    }

    /// What is using the CPU.
    pub fn running(&self) -> Excerpt {
        let busy = |group: &Group| group.is_running() && group.has_own_code();
        // A loop around a system call or a brief wait is seldom caught running.
        self.excerpt(&[
            &|group| busy(group) && group.method().is_some(),
            &busy,
            &|group| group.is_running() && group.site().is_some(),
            &|group| group.method().is_some(),
            &Group::has_own_code,
        ])
    }

    /// What the handlers of `methods` are waiting for; without any, what the program's own code is.
    pub fn waiting(&self, methods: &[String]) -> Excerpt {
        let serves = |group: &Group| group.method().is_some_and(|name| methods.iter().any(|method| method == name));
        self.excerpt(&[&serves, &|group| group.method().is_some(), &Group::has_own_code, &|g| g.site().is_some()])
    }

    /// Shows the groups that pass the first test that any passes.
    fn excerpt(&self, tests: &[&dyn Fn(&Group) -> bool]) -> Excerpt {
        let Some(test) = tests.iter().find(|test| self.groups.iter().any(test)) else { return Excerpt::default() };
        let chosen: Vec<_> = self.groups.iter().filter(|group| test(group)).take(GROUPS_SHOWN).collect();
        let mut lines = Vec::new();
        for group in &chosen {
            lines.push(group.heading());
            lines.extend(group.telling_frames().into_iter().map(|frame| format!("  {frame}")));
        }
        (lines, chosen.iter().find_map(|group| group.site()).map(|frame| frame.place.clone()))
    }
}

/// A goroutine without what differs between equal ones: its number, its arguments and how long it has waited.
#[derive(PartialEq, Eq, Hash)]
struct Stack<'a> {
    state: &'a str,
    frames: Vec<(&'a str, &'a str)>,
    creator: Option<(&'a str, &'a str)>,
}

impl Stack<'_> {
    fn into_group(self, count: usize) -> Group {
        let frame = |(function, place): (&str, &str)| Frame { function: function.into(), place: place.into() };
        let (frames, creator) = (self.frames.into_iter().map(frame).collect(), self.creator.map(frame));
        Group { count, state: self.state.into(), frames, creator }
    }
}

fn stacks(text: &str) -> impl Iterator<Item = Stack<'_>> {
    let mut lines = text.lines().peekable();
    std::iter::from_fn(move || {
        let mut stack = Stack { state: lines.find_map(state_in_heading)?, frames: Vec::new(), creator: None };
        let mut call = "";
        while let Some(line) = lines.next_if(|line| !line.is_empty() && !line.starts_with("goroutine ")) {
            let Some(place) = line.strip_prefix('\t') else {
                call = line;
                continue;
            };
            let place = before(before(place, " fp=0x"), " +0x");
            match call.strip_prefix("created by ") {
                Some(creator) => stack.creator = Some((before(creator, " in goroutine "), place)),
                None => stack.frames.extend(call.rfind('(').map(|arguments| (&call[..arguments], place))),
            }
            call = "";
        }
        Some(stack)
    })
}

/// The state in a line such as `goroutine 7 gp=0xc000 m=nil [select, 2 minutes]:`.
fn state_in_heading(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("goroutine ")?.strip_suffix("]:")?;
    // Number 0 is a thread's scheduler.
    rest.starts_with(|first| matches!(first, '1'..='9')).then_some(())?;
    Some(before(before(rest.split_once('[')?.1, ","), " labels:"))
}

fn before<'a>(text: &'a str, mark: &str) -> &'a str {
    text.split_once(mark).map_or(text, |(before, _)| before)
}
