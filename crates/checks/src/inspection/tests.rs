use model::{
    Micros, Verdict,
    timeline::{Event, EventKind, ProcessId, Sample},
};
use stacks::{Dump, Frame, Restriction, Stack};

use super::*;

const SPAN: Micros = 5_000_000;

/// A CLI with a language host, to which processes are added. All are idle Go processes until they are changed.
struct Invented(History, Inspection);

impl Invented {
    fn new() -> Self {
        let mut tree = Self(History::default(), Inspection { span: SPAN, processes: Vec::new() });
        tree.add("pulumi", Job::Cli, 0.0);
        tree.add("pulumi-language-yaml", Job::LanguageHost, 0.0);
        tree
    }

    fn add(&mut self, name: &str, job: Job, cores: f64) -> &mut Inspected {
        let (process, pid) = (ProcessId(self.1.processes.len() as u32), 100 + self.1.processes.len() as i32);
        self.record(0, EventKind::ProcessStarted { process, name: name.into(), role: job.role(), pid: Some(pid) });
        for at in [0, SPAN] {
            let sample = serde_json::json!({"process": process, "cpu_us": (at as f64 * cores) as u64,
                "runnable": false, "stopped": false, "rss_bytes": 1, "threads": 1});
            self.record(at, EventKind::Sample(serde_json::from_value::<Sample>(sample).unwrap()));
        }
        let stack = Stack(vec![Frame::go("main.wait", &format!("/src/{name}.go"), 7)]);
        let dump = Dump::new(Language::Go, [Group::goroutine(1, "select", stack, None)]);
        let reading = serde_json::json!({"process": process, "pid": pid, "language": "go", "dump": dump,
            "is_of_running": false, "was_signalled": false});
        self.record(SPAN, EventKind::Stacks(serde_json::from_value(reading).unwrap()));
        let inspected = serde_json::json!({"process": process, "pid": pid, "parent": 100, "job": job,
            "principal": process, "command": name, "language": "go", "has_lasted": true, "has_ended": false,
            "ports": [1], "bytes_moved": 0, "serving": [], "awaiting": [], "have_calls_changed": false});
        self.1.processes.push(serde_json::from_value(inspected).unwrap());
        self.1.processes.last_mut().unwrap()
    }

    fn record(&mut self, at: Micros, what: EventKind) {
        self.0.apply(Event { at, what });
    }

    fn deny(&mut self) {
        for reading in self.0.processes.values_mut().flat_map(|process| &mut process.stacks) {
            (reading.dump, reading.unreadable) = (None, Some(Unreadable::Denied(Restriction::Yama(1))));
        }
    }

    fn judge(mut self) -> (Verdict, Vec<Finding>) {
        self.0.inspection = Some(self.1.clone());
        self.record(SPAN, EventKind::RunEnded);
        let result = crate::judge(&self.0);
        (result.verdict, result.findings)
    }

    /// "kind process method" for each finding.
    fn blames(self) -> Vec<String> {
        let blame = |it: Finding| format!("{} {} {}", it.kind, it.process.unwrap(), it.method.unwrap_or("-".into()));
        self.judge().1.into_iter().map(blame).collect()
    }
}

#[test]
fn the_provider_in_the_innermost_call_is_named_and_not_those_that_wait_for_it() {
    let mut tree = Invented::new();
    tree.1.processes[0].awaiting = vec!["Construct".into(), "Create".into()];
    tree.add("eks", Job::Provider, 0.0).serving = vec!["Construct".into()];
    tree.add("random", Job::Provider, 0.0);
    tree.add("aws", Job::Provider, 0.1).serving = vec!["Create".into()];
    assert_eq!(tree.blames(), ["blocked aws Create"]);
}

#[test]
fn a_child_that_serves_the_call_gives_the_line() {
    let mut tree = Invented::new();
    let bridge = tree.add("aws", Job::Provider, 0.0);
    bridge.serving = vec!["Create".into()];
    let principal = bridge.process;
    let child = tree.add("terraform-provider-aws", Job::Provider, 0.0);
    (child.principal, child.serving) = (principal, vec!["ApplyResourceChange".into()]);
    let (_, found) = tree.judge();
    assert_eq!((found.len(), found[0].method.as_deref()), (1, Some("Create")));
    assert_eq!(found[0].site.as_deref(), Some("/src/terraform-provider-aws.go:7"));
}

#[test]
fn a_call_that_no_stack_shows_is_with_the_provider_that_cannot_show_one() {
    let mut tree = Invented::new();
    tree.1.processes[0].awaiting = vec!["Delete".into()];
    tree.add("aws", Job::Provider, 0.0);
    tree.add("mine", Job::Provider, 0.0).language = Language::Node;
    assert_eq!(tree.blames(), ["blocked mine Delete"]);
}

#[test]
fn without_a_call_in_flight_it_is_the_program_and_with_one_of_its_own_the_cli() {
    for (serving, blame) in
        [(vec![], "blocked program -"), (vec!["RegisterResource".into()], "blocked pulumi RegisterResource")]
    {
        let mut tree = Invented::new();
        tree.1.processes[0].serving = serving;
        tree.add("aws", Job::Provider, 0.0);
        tree.add("program", Job::Program, 0.0);
        assert_eq!(tree.blames(), [blame]);
    }
}

#[test]
fn a_spin_explains_the_waits_and_is_only_a_warning_while_others_make_progress() {
    for (bytes, verdict) in [(0, Verdict::Fail), (90, Verdict::Pass)] {
        let mut tree = Invented::new();
        tree.add("aws", Job::Provider, 0.0).bytes_moved = Some(bytes);
        tree.add("mine", Job::Provider, 0.95).serving = vec!["Diff".into()];
        let (found_verdict, found) = tree.judge();
        assert_eq!((found_verdict, found.len(), found[0].kind), (verdict, 1, Kind::Spin));
    }
}

#[test]
fn a_busy_provider_whose_calls_come_and_go_is_healthy() {
    let mut tree = Invented::new();
    tree.add("aws", Job::Provider, 1.0).have_calls_changed = true;
    assert_eq!(tree.judge(), (Verdict::Pass, Vec::new()));
}

#[test]
fn a_provider_that_polls_with_a_command_is_still_blocked() {
    let mut tree = Invented::new();
    let provider = tree.add("command", Job::Provider, 0.0);
    provider.serving = vec!["Create".into()];
    let principal = provider.process;
    let child = tree.add("curl", Job::Provider, 0.0);
    (child.principal, child.has_lasted) = (principal, false);
    assert_eq!(tree.blames(), ["blocked command Create"]);
}

#[test]
fn where_the_system_refuses_no_process_is_singled_out_and_the_finding_says_what_to_run() {
    let mut tree = Invented::new();
    tree.add("aws", Job::Provider, 0.0);
    tree.deny();
    let message = &tree.judge().1[0].message;
    for part in ["pulumi or another process is blocked", "aws (pid 102)", "`sudo pulumi-stress inspect 100`"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn without_stacks_or_traffic_only_a_spin_can_be_told() {
    for (cores, verdict) in [(0.0, Verdict::Inconclusive), (1.0, Verdict::Fail)] {
        let mut tree = Invented::new();
        tree.add("aws", Job::Provider, cores);
        tree.1.processes.iter_mut().for_each(|process| process.bytes_moved = None);
        tree.deny();
        assert_eq!(tree.judge().0, verdict);
    }
}
