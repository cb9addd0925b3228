use super::*;

const THOUSAND: &str = r#"
import pulumi
things = []
for n in range(1000):
    inputs = {"value": things[n // 2].value if things else "first"}
    things.append(pulumi.CustomResource("test:index:Thing", f"thing-{n}", inputs))
pulumi.export("last", things[-1].value)
"#;

#[test]
fn a_thousand_resources_on_the_newest_sdk_are_healthy() {
    PYTHON.hosts_a_thousand(Bench::new(), THOUSAND, &[("sdk", "pulumi 3.272.0"), ("protobuf", "(upb)")]);
}

#[test]
fn a_thousand_resources_on_the_oldest_sdk_are_healthy() {
    OLDEST_PYTHON.hosts_a_thousand(Bench::new(), THOUSAND, &[("sdk", "pulumi 3.3.1"), ("runtime", "Python 3.7")]);
}

#[test]
fn a_spin_is_traced_to_the_thread_that_spins() {
    let source = "
import threading, time
def churn():
    while True: sum(range(1000))
def doze():
    time.sleep(600)
threading.Thread(target=churn).start()
doze()
";
    let finding = PYTHON.finds(source, SPIN, "spin", &["__main__.py:3 in churn"]);
    assert_eq!(finding["site"], "__main__.py:3");
    assert!(!finding["message"].as_str().unwrap().contains("doze"), "{finding}");
}

#[test]
fn a_spin_in_native_code_that_holds_the_gil_is_traced() {
    let source = "
import re
def validate(name):
    return re.compile('(a+)+$').match(name)
validate('a' * 80 + '!')
";
    assert_eq!(PYTHON.finds(source, SPIN, "spin", &["100% __main__.py:3 in validate"])["site"], "__main__.py:3");
}

#[test]
fn an_sdk_that_is_busy_during_a_slow_create_only_gets_a_warning() {
    let busy = Sdk { program: "runtime: python, packages: [pulumi==3.228.0]", ..PYTHON };
    let source = "import pulumi\npulumi.export('id', pulumi.CustomResource('test:index:Thing', 'slow', {}).id)";
    let ran = busy.run_in(&Bench::new(), source, "answers: [{method: Create, delay: 6s}]\nlimits: {spin: 2s}").exits(0);
    // On a crowded machine a program gets longer before it counts as busy, so there may be no warning.
    for finding in ran.first()["findings"].as_array().unwrap() {
        assert_has(&finding["message"], "while it waited for a response");
    }
    assert_eq!(ran.first()["steps"][0]["changes"]["create"], 1);
}

#[test]
fn slow_imports_and_slow_declarations_are_no_spin() {
    let bench = Bench::new();
    for n in 0..8 {
        bench.write(&format!("app/part{n}.py"), "import time\nend = time.time() + 0.5\nwhile time.time() < end: pass");
    }
    let source = "
import importlib, pulumi
parts = [importlib.import_module(f'part{n}') for n in range(8)]
for part in parts:
    pulumi.CustomResource('test:index:Thing', importlib.reload(part).__name__, {})
";
    PYTHON.run_in(&bench, source, "limits: {spin: 2500ms}").quiet();
}

#[test]
fn a_blocked_resource_is_traced_to_the_await_behind_its_input() {
    let source = "
import asyncio, pulumi
async def approval():
    await asyncio.Event().wait()
gate = pulumi.CustomResource('test:index:Thing', 'gate', {'value': approval()})
pulumi.CustomResource('test:index:Thing', 'behind', {'value': gate.id})
";
    let texts = [
        r#""gate" (__main__.py:4) waits for asyncio.Event.wait (__main__.py:3)"#,
        r#""behind" (__main__.py:5) waits for the output `id` of "gate""#,
    ];
    for sdk in [PYTHON, OLDEST_PYTHON] {
        assert_eq!(sdk.finds(source, STALL, "blocked", &texts)["site"], "__main__.py:3");
    }
}

#[test]
fn a_resource_is_placed_where_it_is_declared_and_is_not_missed_once_it_has_registered() {
    let source = "
import pulumi, threading
class Thing(pulumi.CustomResource):
    def __init__(self, name, value):
        super().__init__('test:index:Thing', name, {'value': value})
first = Thing('first', 1)
Thing('second', first.id.apply(lambda _: threading.Event().wait()))
";
    PYTHON.finds(source, STALL, "blocked", &["1 resource never registered", r#""second" (__main__.py:6)"#]);
}

#[test]
fn a_dynamic_provider_gets_another_stacks_output() {
    PYTHON.hosts_a_dynamic_resource(
        "
import pulumi
from pulumi import dynamic
class Provider(dynamic.ResourceProvider):
    def create(self, inputs):
        return dynamic.CreateResult(inputs['vpc'], inputs)
class Own(dynamic.Resource):
    pass
Own(Provider(), 'own', {'vpc': pulumi.StackReference('acme/network/prod').require_output('vpc')})
",
    );
}

#[test]
fn a_dynamic_provider_gets_the_stacks_configuration() {
    PYTHON.configures_a_dynamic_provider(
        "
from pulumi import dynamic
class Provider(dynamic.ResourceProvider):
    def configure(self, request):
        self.region = request.config.require('region')
    def create(self, inputs):
        return dynamic.CreateResult(self.region, {})
class Own(dynamic.Resource):
    pass
Own(Provider(), 'own', {})
",
    );
}

#[test]
fn a_stuck_python_provider_is_named_by_its_line() {
    for (stuck, limits, kind) in [("while True: pass", SPIN, "spin"), ("threading.Event().wait()", STALL, "blocked")] {
        let source = format!(
            "
import threading
from pulumi import dynamic
class Provider(dynamic.ResourceProvider):
    def create(self, inputs):
        {stuck}
class Own(dynamic.Resource):
    pass
Own(Provider(), 'own', {{}})
"
        );
        let finding = PYTHON.run_in(&Bench::new(), &source, limits).exits(1).only(kind);
        assert_eq!(finding["method"], "Create");
        assert_has(&finding["site"], "__main__.py:5");
    }
}

#[test]
fn a_task_that_polls_is_named_although_the_event_loop_takes_the_time() {
    let source = "
import asyncio, pulumi
async def poll(_):
    while True: await asyncio.sleep(0)
pulumi.export('never', pulumi.Output.from_input(1).apply(poll))
";
    let finding = PYTHON.finds(source, SPIN, "spin", &["never idle", "__main__.py:3 in poll"]);
    assert_eq!(finding["site"], "__main__.py:3");
}

#[test]
fn a_python_providers_exception_leads_with_its_last_line() {
    let source = "
from pulumi import dynamic
class Provider(dynamic.ResourceProvider):
    def create(self, inputs):
        try: inputs['zone']
        except KeyError: raise ValueError('no zone given')
class Own(dynamic.Resource):
    pass
Own(Provider(), 'own', {})
";
    let finding = PYTHON.run_in(&Bench::new(), source, "").exits(1).only("error");
    assert_eq!(first_line(&finding), "pulumi-python failed Create (Unknown): ValueError: no zone given");
    assert_has(&finding["site"], "__main__.py:5");
    assert_has(&finding["message"], "KeyError: 'zone'");
}

#[test]
fn a_blocking_call_is_named_even_if_it_holds_the_gil() {
    for call in ["import time; time.sleep(600)", "import ctypes; ctypes.PyDLL(None).sleep(600)"] {
        // A signal ends C's sleep, and the wait that follows is not the fault.
        let source = format!("def nap():\n    {call}\nnap()\nimport time; time.sleep(600)");
        let finding = PYTHON.finds(&source, STALL, "blocked", &["__main__.py:2 in nap"]);
        assert_eq!(finding["site"], "__main__.py:2");
    }
}

#[test]
fn a_thread_that_outlives_the_program_keeps_it_alive() {
    let source = "
import threading
def report():
    threading.Event().wait()
threading.Thread(target=report, name='metrics').start()
";
    PYTHON.finds(source, EXIT, "keep-alive", &["thread metrics, which is not a daemon (__main__.py:3)"]);
}

#[test]
fn an_exception_in_an_apply_leads_with_its_last_line_and_the_users_frame() {
    let source = "
import pulumi
def port(_):
    service = {'kind': 'Gateway', 'name': 'edge', 'port': 'eighty'}
    raise ValueError(\"bad 'port'\")
pulumi.CustomResource('test:index:Thing', 'one', {}).id.apply(port)
";
    for sdk in [PYTHON, OLDEST_PYTHON] {
        let finding = sdk.finds(source, "", "error", &["`port` is a field of Gateway edge"]);
        assert_eq!(first_line(&finding), "the program failed: ValueError: bad 'port' (__main__.py:4)");
    }
}

#[test]
fn other_ways_to_fail_are_told_apart() {
    let lacking = PYTHON.run_in(&Bench::new(), "import pulumi\npulumi.Config().require('size')", "").exits(3);
    assert_has(&lacking.stdout, "`--config scenario:size=VALUE`");
    PYTHON.finds("x = 1\ndef broken(:\n", "", "error", &["SyntaxError", "(__main__.py:2)"]);
    PYTHON.finds("import pulumi\npulumi.log.error('quota spent')", "", "error", &["quota spent"]);
    PYTHON.finds("import sys\nsys.exit('no region')", "", "error", &["no region"]);
    PYTHON.finds("import ctypes\nctypes.string_at(0)", "", "crash", &["SIGSEGV", "__main__.py:2"]);
}

#[test]
fn a_secret_in_an_exception_is_masked() {
    let bench = Bench::new();
    let source = "import pulumi\npulumi.Config().require_secret('token').apply(int)";
    let ran = PYTHON.run_in(&bench, source, "config: {token: {fn::secret: hunter2hunter2}}");
    assert_has(&ran.only("error")["message"], "invalid literal");
    for file in glob::glob(ran.out.join("**/*.*").to_str().unwrap()).unwrap().flatten().filter(|path| path.is_file()) {
        assert!(!std::fs::read_to_string(&file).unwrap().contains("hunter2"), "{}", file.display());
    }
}

#[test]
fn a_project_runs_in_its_own_virtualenv_and_is_not_written_to() {
    let bench = Bench::new();
    bench.write(
        "app/Pulumi.yaml",
        "name: shop\nmain: src\nruntime: {name: python, options: {virtualenv: env}}\nconfig: {size: {default: 3}}",
    );
    bench.write("app/src/sizes.py", "import pulumi\nSIZE = pulumi.Config('shop').require_int('size')");
    bench.write(
        "app/src/__main__.py",
        "import pulumi, sizes\nfor n in range(sizes.SIZE): pulumi.CustomResource('test:index:Thing', str(n), {})",
    );
    let scenario = "version: 1\nprogram: {dir: app}\nproviders: {test: {builtin: echo}}\nsteps: [up]";
    let ran = bench.run(scenario).exits(3);
    assert_has(&(ran.stdout + &ran.stderr), "env does not exist");

    let virtualenv = installed(&PYTHON, "python", "lib/*/site-packages/pulumi-3.272.0.dist-info");
    std::os::unix::fs::symlink(virtualenv, bench.path("app/env")).unwrap();
    assert_eq!(bench.run(scenario).quiet().first()["resources"], 3);
    assert_eq!(listing(&bench, "app/src"), ["__main__.py", "sizes.py"]);
}

#[test]
fn what_is_missing_is_inconclusive_and_named() {
    let cases = [
        ("runtime: python, python: '3.1', packages: [pulumi]", "uv python install 3.1"),
        ("runtime: python, packages: [pulumi==3.0.999]", "cannot install pulumi==3.0.999"),
    ];
    for (program, advice) in cases {
        let ran = Sdk { program, ..PYTHON }.run_in(&Bench::new(), "", "").exits(3);
        assert_has(&(ran.stdout + &ran.stderr), advice);
    }
}
