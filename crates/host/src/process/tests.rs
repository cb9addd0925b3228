//! Real processes, under a real keeper.

use std::time::Duration;

use model::{
    Limits,
    spec::Environment,
    timeline::{Evidence, ProcessRecord, RunInfo, Sample},
};
use nix::sys::signal::Signal;
use recorder::Recorder;

use super::*;

struct Fixture {
    supervisor: Supervisor,
    recorder: Recorder,
    sandbox: Sandbox,
}

impl Fixture {
    fn new() -> Self {
        Self::with_grace(Duration::from_millis(200))
    }

    fn with_grace(exit: Duration) -> Self {
        let sandbox = Sandbox::create().unwrap();
        let info = RunInfo { limits: Limits { exit, ..Limits::default() }, ..RunInfo::default() };
        let recorder = Recorder::start(sandbox.scratch(), info).unwrap();
        Self { supervisor: Supervisor::new(recorder.clone()), recorder, sandbox }
    }

    fn launch(&self, script: &str) -> Launch {
        Launch {
            id: self.recorder.new_process_id(),
            name: "script".into(),
            role: Role::Provider,
            program: "sh".into(),
            args: vec!["-c".into(), script.into()],
            cwd: self.sandbox.tmp().into(),
            env: self.sandbox.environment(&Environment::default()),
            on_line: None,
            inspector: None,
        }
    }

    fn sh(&self, script: &str) -> Process {
        self.supervisor.spawn(self.launch(script)).unwrap()
    }

    fn record<T>(&self, process: &Process, look: impl FnOnce(&ProcessRecord) -> T) -> T {
        self.recorder.with_history(|history| look(&history.processes[&process.id()]))
    }

    async fn sample_until(&self, process: &Process, is_enough: impl Fn(&Sample) -> bool) -> Sample {
        for _ in 0..3000 {
            self.supervisor.sample();
            if let Some((_, sample)) = self.record(process, |p| p.recent.back().copied()).filter(|s| is_enough(&s.1)) {
                return sample;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        panic!("no such sample came");
    }

    async fn last_words(&self, printed: &str) -> Evidence {
        std::fs::write(self.sandbox.tmp().join("printed"), printed).unwrap();
        let process = self.sh("cat printed >&2; exit 2");
        process.exited().await;
        self.record(&process, |record| record.evidence[0].clone())
    }
}

fn is_alive(pid: i32) -> bool {
    system::status(pid).is_some_and(|status| !status.dead)
}

async fn printed_pid(process: &Process) -> i32 {
    process.first_line().await.unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_clean_exit_leaves_no_evidence() {
    let rig = Fixture::new();
    let process = rig.sh("echo $$; echo chatter >&2");
    assert_eq!(printed_pid(&process).await, process.pid());
    assert_eq!(process.exited().await.code, Some(0));
    rig.supervisor.all_gone().await;
    assert!(rig.record(&process, |record| record.evidence.is_empty() && record.orphans.is_empty()));
}

#[tokio::test]
async fn what_cannot_run_is_an_error() {
    let rig = Fixture::new();
    std::fs::write(rig.sandbox.tmp().join("plain"), "").unwrap();
    let error = |program: PathBuf| rig.supervisor.spawn(Launch { program, ..rig.launch("") }).err().unwrap().kind();
    assert_eq!(error("no-such-program".into()), std::io::ErrorKind::NotFound);
    assert_eq!(error(rig.sandbox.tmp().join("plain")), std::io::ErrorKind::PermissionDenied);
}

#[tokio::test]
async fn an_interrupt_ends_a_process_that_waits_on_its_stdin() {
    let rig = Fixture::new();
    let process = rig.sh("echo ready; echo chatter >&2; read line");
    process.first_line().await;
    process.interrupt();
    assert_eq!(process.exited().await.signal.as_deref(), Some("SIGINT"));
    assert!(rig.record(&process, |record| record.evidence.is_empty()));
}

#[tokio::test]
async fn an_exit_is_seen_while_a_child_holds_the_pipes() {
    let rig = Fixture::with_grace(Duration::from_secs(600));
    let process = rig.sh("sleep 600 & echo goodbye >&2; exit 3");
    assert_eq!(process.first_line().await, None);
    assert_eq!(process.exited().await.code, Some(3));
    process.kill();
    process.gone().await;
    rig.record(&process, |record| {
        assert_eq!(record.evidence[0].lines, ["goodbye"]);
        assert!(record.killed.is_none() && record.orphans.is_empty());
    });
}

#[tokio::test]
async fn an_orphan_is_recorded_and_killed() {
    let rig = Fixture::new();
    let process = rig.sh("sleep 600 & echo $!");
    let orphan = printed_pid(&process).await;
    process.gone().await;
    assert_eq!(rig.record(&process, |record| record.orphans[0].0), orphan);
    assert!(!is_alive(orphan));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_orphan_cannot_hide() {
    let rig = Fixture::new();
    let process = rig.sh("(env -i setsid sh -c 'echo $$; exec sleep 600 >&- 2>&-' &); read line");
    let orphan = printed_pid(&process).await;
    process.interrupt();
    process.gone().await;
    assert_eq!(rig.record(&process, |record| record.orphans[0].0), orphan);
    assert!(!is_alive(orphan));
}

#[tokio::test]
async fn killing_takes_the_whole_tree_and_blames_nobody() {
    let rig = Fixture::new();
    let process = rig.sh("for i in 1 2 3 4 5 6 7 8; do sleep 600 & done; echo ready; echo chatter >&2; wait");
    process.first_line().await;
    let members = process.members();
    assert_eq!(members.len(), 9);
    rig.supervisor.kill_all();
    rig.supervisor.all_gone().await;
    assert!(!members.iter().any(|member| is_alive(member.pid)));
    assert!(rig.record(&process, |p| p.killed.is_some() && p.orphans.is_empty() && p.evidence.is_empty()));
}

#[tokio::test]
async fn the_tree_ends_even_if_its_keeper_is_killed() {
    let rig = Fixture::new();
    let process = rig.sh("sleep 600 & echo $!; wait");
    let child = printed_pid(&process).await;
    let keeper = process.members()[0].parent;
    Tree::single(keeper).unwrap().members()[0].signal(Signal::SIGKILL);
    process.gone().await;
    while is_alive(child) || is_alive(process.pid()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(process.has_exited());
}

#[tokio::test]
async fn samples_keep_the_cpu_of_children_that_have_ended() {
    let rig = Fixture::new();
    let process = rig.sh("sh -c 'while :; do :; done' & echo $!; wait; read line");
    let spinner = printed_pid(&process).await;
    let busy = rig.sample_until(&process, |sample| sample.cpu_us >= 100_000).await;
    assert!(busy.runnable && busy.threads == 2 && busy.rss_bytes > 0 && busy.descriptors >= Some(6));
    process.members().iter().find(|member| member.pid == spinner).unwrap().signal(Signal::SIGKILL);
    let idle = rig.sample_until(&process, |sample| sample.threads == 1 && !sample.runnable).await;
    assert!(idle.cpu_us >= busy.cpu_us && idle.queued_us >= busy.queued_us);
    let stranger = Tree::of(process.pid()).unwrap().sample(process.id()).unwrap();
    assert!(stranger.cpu_us >= 90_000);
    process.members()[0].signal(Signal::SIGSTOP);
    rig.sample_until(&process, |sample| sample.stopped).await;
}

#[tokio::test]
async fn the_harness_memory_is_not_the_childs() {
    let ballast = std::hint::black_box(vec![1_u8; 128 << 20]);
    let rig = Fixture::new();
    assert!(rig.sh("true").exited().await.peak_rss_bytes < Some(100 << 20));
    assert!(own_usage().1 > ballast.len() as u64);
}

#[tokio::test]
async fn a_flood_without_newlines_is_drained_and_bounded() {
    let rig = Fixture::new();
    let (sender, heard) = std::sync::mpsc::channel();
    let on_line: LineListener = Box::new(move |stream, line| sender.send((stream, line.len())).unwrap());
    let script = r"dd if=/dev/zero bs=1048576 count=200 2>/dev/null; printf '\n\377end'";
    let process = rig.supervisor.spawn(Launch { on_line: Some(on_line), ..rig.launch(script) }).unwrap();
    assert!(process.first_line().await.unwrap().len() < 5000);
    process.exited().await;
    assert_eq!(model::text::clipped(&process.0.output.lock().tail(Stream::Out), 20), "\u{fffd}end");
    let heard: Vec<_> = heard.try_iter().collect();
    assert!(matches!(heard[..], [(Stream::Out, ..2_000_000), (Stream::Out, 6)]), "{heard:?}");
}

#[tokio::test]
async fn inspecting_any_process_shows_its_threads_and_masked_output() {
    let rig = Fixture::new();
    rig.recorder.add_secret("hunter2-hunter2");
    let process = rig.sh("echo 'using hunter2-hunter2' >&2; echo 1234; read line");
    process.first_line().await;
    rig.sample_until(&process, |sample| !sample.runnable).await;
    rig.supervisor.inspect(process.id(), Kind::Blocked).await;
    let evidence = rig.record(&process, |record| record.evidence.clone());
    assert!(evidence[0].lines[0].contains("1 waiting"), "{evidence:?}");
    assert!(evidence[1].lines[0].starts_with("using ") && !format!("{evidence:?}").contains("hunter2"));
}

/// One goroutine of a dump, from `function place` pairs.
fn goroutine(number: usize, state: &str, frames: &[(&str, &str)]) -> String {
    let frames = frames.iter().map(|(function, place)| format!("{function}({number:#x}, {{0x1}})\n\t{place} +0x1d\n"));
    format!("goroutine {number} gp=0xc0 m=nil [{state}]:\n{}\n", frames.collect::<String>())
}

const PARKED: (&str, &str) = ("runtime.gopark", "/go/src/runtime/proc.go:460");
const HANDLER: (&str, &str) =
    ("github.com/pulumi/pulumi/sdk/v3/proto/go._ResourceProvider_Create_Handler", "/mod/provider_grpc.pb.go:700");

#[tokio::test]
async fn a_go_panic_is_found_ahead_of_a_huge_dump() {
    let mut text = "starting\npanic: assignment to entry in nil map\n\n".to_owned();
    text += &goroutine(9, "running", &[("panic", "/go/src/runtime/panic.go:8"), ("main.put", "/src/p.go:3"), HANDLER]);
    text.extend((10..20_000).map(|number| goroutine(number, "select", &[PARKED])));
    let evidence = Fixture::new().last_words(&text).await;
    assert_eq!(evidence.lines, ["panic: assignment to entry in nil map", "  main.put at /src/p.go:3"]);
    assert_eq!(evidence.site.unwrap(), "/src/p.go:3");
}

#[tokio::test]
async fn the_point_of_each_languages_trace_is_found() {
    let rust = "thread 'main' (7) panicked at src/main.rs:4:5:\nno such key\nnote: run with `RUST_BACKTRACE=1`\n";
    let python = "Traceback (most recent call last):\n  File \"/app/p.py\", line 9, in create\n    load(x)\n  \
        File \"/usr/lib/python3.12/json/decoder.py\", line 3, in load\n    raise\nValueError: no such key\n";
    let node = "/app/p.js:2\n  throw e\n  ^\n\nTypeError: no such key\n    at JSON.parse (<anonymous>)\n    \
        at create (/app/p.js:2:9)\n    at node:internal/main:1:2\n\nNode.js v22.0.0\n";
    let rig = Fixture::new();
    for (printed, site) in [(rust, "src/main.rs:4"), (python, "/app/p.py:9"), (node, "/app/p.js:2")] {
        let evidence = rig.last_words(&format!("chatter\n{printed}")).await;
        assert_eq!(evidence.site.as_deref(), Some(site));
        assert!(evidence.lines.len() == 2 && evidence.lines.concat().contains("no such key"), "{evidence:?}");
    }
}
