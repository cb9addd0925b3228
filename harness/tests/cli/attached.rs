//! Providers that were running before the harness came, and go on after it.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use crate::support::{Bench, Ran, assert_has};

struct Provider {
    bench: Bench,
    child: Child,
    port: String,
}

impl Provider {
    fn start() -> Self {
        let bench = Bench::new();
        let mut child =
            bench.command(&["provider"]).env("HOME", bench.path("")).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { bench, child, port }
    }

    /// `rest` has the steps. No run may end the provider.
    fn run(&mut self, faults: &str, rest: &str) -> Ran {
        let ran = self.bench.run(&format!(
            "version: 1
providers: {{reference: {{attach: {}, config: {{faults: [{faults}]}}}}}}
resources: {{a: {{type: 'reference:index:Thing'}}}}
{rest}",
            self.port
        ));
        assert_eq!(self.child.try_wait().unwrap(), None, "{}", ran.stdout);
        ran
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn it_serves_every_step_and_is_measured() {
    let run = Provider::start().run("", "steps: [up, destroy]\nbudget: {memory: 4GiB}").quiet().first();
    assert_eq!(run["methods"]["Attach"]["calls"], 2);
    assert!(run["processes"][0]["peak_rss_bytes"].as_u64() > Some(0), "{run}");
}

#[test]
fn only_the_cpu_time_of_this_run_counts_and_only_once() {
    let mut provider = Provider::start();
    let mut cpu = |faults| {
        let run = provider.run(faults, "steps: [up, up, destroy]\nlimits: {spin: 5m, stall: 5m}").quiet().first();
        run["processes"][0]["cpu_seconds"].as_f64().unwrap()
    };
    let [busy, idle] = ["{fault: busy, for: 2s}", ""].map(&mut cpu);
    assert!((1.9..3.9).contains(&busy) && idle < 1.9, "{busy}, then {idle}");
}

#[test]
fn a_spin_is_told_from_a_wait() {
    for (fault, limit, kind) in [("spin", "spin", "spin"), ("block", "stall", "blocked")] {
        let mut provider = Provider::start();
        let ran = provider.run(&format!("{{fault: {fault}}}"), &format!("steps: [up]\nlimits: {{{limit}: 2s}}"));
        let found = ran.exits(1).only(kind);
        assert_eq!([&found["process"], &found["method"]], ["reference", "Create"]);
        assert_has(&found["message"], &format!("(pid {})", provider.child.id()));
    }
}

#[test]
fn a_leak_is_found() {
    let ran = Provider::start().run("{fault: leak-descriptor, method: Check}", "steps: [load: {calls: 700}]");
    assert_has(&ran.exits(1).only("growth")["message"], "descriptors: +");
}
