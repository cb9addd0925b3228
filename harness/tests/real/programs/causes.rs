//! The cause before the symptom: exceptions that were swallowed, held or handled, and waits followed to their source.

use super::*;

#[track_caller]
fn assert_has_no_cause(finding: &Value) {
    assert!(!finding["message"].as_str().unwrap().contains("raised"), "{}", finding["message"]);
}

#[test]
fn python_names_exceptions_that_a_task_a_callback_a_thread_or_the_sdk_is_holding() {
    let source = "
import asyncio, pulumi, threading
loop = asyncio.get_event_loop()
address = loop.create_future()
async def look_up():
    address.set_result({}['zone'])
lookup = asyncio.ensure_future(look_up())
pulumi.CustomResource('test:index:Thing', 'one', {'address': address})
loop.call_later(0.1, lambda: 1 / 0)
threading.Timer(0.5, lambda: [][3]).start()
int('many')
";
    let texts = [
        "also raised:",
        "ZeroDivisionError: division by zero at __main__.py:8",
        "IndexError: list index out of range at __main__.py:9",
        "ValueError: invalid literal for int() with base 10: 'many' at __main__.py:10",
        "KeyError: 'zone' at __main__.py:5",
        "program is blocked",
    ];
    let finding = PYTHON.finds(source, STALL, "blocked", &texts);
    assert!(first_line(&finding).starts_with("the program already raised "), "{finding}");
}

#[test]
fn the_oldest_python_sdk_holds_the_programs_own_exception_while_it_waits() {
    let source = "
import asyncio, pulumi
name = asyncio.Future()
pulumi.CustomResource('test:index:Thing', 'one', {'name': name})
name.set_result({}['name'])
";
    let finding = OLDEST_PYTHON.finds(source, STALL, "blocked", &["the SDK is holding"]);
    assert_eq!(first_line(&finding), "the program already raised KeyError: 'name' at __main__.py:4");
    assert_eq!(finding["site"], "__main__.py:4");
}

#[test]
fn a_bare_exit_code_of_python_leads_with_the_exception_that_came_first() {
    let source = "
import asyncio, pulumi, sys
async def look_up():
    return {}['zone']
async def give_up():
    await asyncio.sleep(0.1)
    sys.exit(3)
lookup = asyncio.ensure_future(look_up())
pulumi.export('zone', give_up())
";
    let finding = PYTHON.finds(source, "", "error", &["nothing has awaited", "exited with code 3"]);
    assert_eq!(first_line(&finding), "the program already raised KeyError: 'zone' at __main__.py:3");
}

#[test]
fn an_exception_that_a_python_program_dealt_with_is_no_cause() {
    let source = "
import asyncio, pulumi
async def fail():
    raise OSError('try again')
async def careful():
    for _ in range(1500):
        try: await asyncio.ensure_future(fail())
        except OSError: pass
    await asyncio.gather(fail(), fail(), return_exceptions=True)
    done, _ = await asyncio.wait([asyncio.ensure_future(fail())])
    done.pop().exception()
    try: await asyncio.wait_for(asyncio.sleep(60), 0.01)
    except asyncio.TimeoutError: pass
    try: await fail()
    except OSError: await asyncio.Event().wait()
try: pulumi.runtime.invoke('test:index:absent', {})
except Exception: pass
failed = pulumi.Output.from_input(0).apply(lambda zero: 1 / zero) if 'recover' in vars(pulumi.Output) else None
pulumi.CustomResource('test:index:Thing', 'one', {'value': careful(), 'spare': failed and failed.recover(lambda _: 1)})
";
    let rest = format!("answers: [{{method: Invoke, fail: no such function}}]\n{STALL}");
    for sdk in [PYTHON, OLDEST_PYTHON] {
        let run = sdk.run_in(&Bench::new(), source, &rest).exits(1).first();
        let blocked = run["findings"].as_array().unwrap().iter().find(|found| found["kind"] == "blocked").unwrap();
        assert_has_no_cause(blocked);
        assert_eq!(blocked["site"], "__main__.py:14");
    }
}

#[test]
fn node_names_an_unhandled_rejection_before_the_wait_that_it_causes() {
    let source = "
const pulumi = require('@pulumi/pulumi');
const address = new Promise(async (resolve) => resolve(JSON.parse('{}').zone.name));
new pulumi.CustomResource('test:index:Thing', 'one', { address });
setInterval(() => {}, 1000);
";
    for sdk in [NODE, OLDEST_NODE] {
        let finding = sdk.finds(source, STALL, "blocked", &["its input `address`, a promise that has not resolved"]);
        assert!(first_line(&finding).starts_with("the program already raised TypeError: Cannot read"), "{finding}");
        assert_eq!(finding["site"], "index.js:2");
    }
}

#[test]
fn node_follows_a_wait_through_outputs_to_its_source_and_ignores_what_was_caught() {
    let source = "
const pulumi = require('@pulumi/pulumi');
const region = pulumi.output(Promise.reject(new Error('no region')).catch(() => 'north'));
const ready = region.apply(async () => {
    try { JSON.parse('{'); } catch { await require('timers/promises').setTimeout(600000); }
});
const label = pulumi.all([region, ready]).apply(([name]) => name);
new pulumi.CustomResource('test:index:Thing', 'one', { label: pulumi.interpolate`in ${label}` });
";
    let texts = [
        "waits for its input `label`, an output that has not resolved, which comes from an `apply` whose callback has \
         not finished (index.js:3)",
        "a timer of 600000 ms (index.js:4)",
    ];
    for sdk in [NODE, OLDEST_NODE] {
        let finding = sdk.finds(source, STALL, "blocked", &texts);
        assert_has_no_cause(&finding);
        assert_eq!(finding["site"], "index.js:3");
    }
}

#[test]
fn node_finds_a_wait_cycle_that_passes_through_an_apply() {
    let source = "
const pulumi = require('@pulumi/pulumi');
const egg = new pulumi.CustomResource('test:index:Thing', 'egg', { from: pulumi.output(1).apply(() => hen.id) });
const hen = new pulumi.CustomResource('test:index:Thing', 'hen', { from: egg.id });
";
    NODE.finds(source, "", "promise-leak", &["wait cycle", "waits for its input `from`, which comes from \"hen\""]);
}

#[test]
fn a_spin_inside_nodes_sdk_names_the_resource_or_the_output() {
    // Each level refers to the next twice, so the SDK walks 2^60 values.
    let start =
        "const pulumi = require('@pulumi/pulumi');\nlet tree = {};\nfor (let n = 0; n < 60; n++) tree = [tree, tree];";
    let output = format!("{start}\npulumi.output(Promise.resolve(tree));");
    assert_eq!(
        NODE.finds(&output, SPIN, "spin", &["while working on:", "an output (index.js:4)"])["site"],
        "index.js:4"
    );
    let resource = format!("{start}\nnew pulumi.CustomResource('test:index:Thing', 'wide', {{ tree }});");
    NODE.finds(&resource, SPIN, "spin", &["while working on:", r#"test:index:Thing "wide" (index.js:4)"#]);
}

#[test]
fn a_library_function_that_throws_in_an_apply_is_traced_to_that_apply() {
    let finding =
        OLDEST_NODE.finds("require('@pulumi/pulumi').output('{').apply(JSON.parse);", "", "error", &["SyntaxError"]);
    assert_eq!(finding["site"], "index.js:1");
}

#[test]
fn a_go_program_that_returned_an_error_while_a_resource_waits_leads_with_it() {
    let source = r#"package main
import ("errors"; sdk "github.com/pulumi/pulumi/sdk/v3/go/pulumi")
type thing struct{ sdk.CustomResourceState }
func main() {
	sdk.Run(func(ctx *sdk.Context) error {
		late, _, _ := ctx.NewOutput()
		var gate, behind thing
		_ = ctx.RegisterResource("test:index:Thing", "gate", sdk.Map{"value": late}, &gate)
		_ = ctx.RegisterResource("test:index:Thing", "behind", sdk.Map{"value": gate.ID()}, &behind)
		return errors.New("the quota is spent")
	})
}"#;
    let finding = Sdk { program: "runtime: go", ..GO }.run_in(&go_module(), source, STALL).exits(1).only("blocked");
    assert_eq!(first_line(&finding), "the program already raised the quota is spent");
    assert_has(
        &finding["message"],
        r#""gate" (main.go:8) waits for its input `value`, an output that has not resolved"#,
    );
    assert_has(&finding["message"], r#""behind" (main.go:9) waits for its input `value`, which comes from "gate""#);
}

#[test]
fn a_program_that_exits_after_its_provider_failed_gives_only_that_error() {
    let rest = "answers: [{method: Create, urn: one, fail: no room}, {method: Create, urn: two, delay: 3s}]\nlimits: {exit: 2s}";
    let python = "import pulumi\nfor name in 'one', 'two': pulumi.CustomResource('test:index:Thing', name, {})";
    let node =
        "for (const name of ['one', 'two']) new (require('@pulumi/pulumi').CustomResource)('test:index:Thing', name);";
    for (sdk, source) in [(PYTHON, python), (OLDEST_PYTHON, python), (NODE, node), (OLDEST_NODE, node)] {
        assert_has(&sdk.run_in(&Bench::new(), source, rest).exits(1).only("error")["message"], "no room");
    }
}

#[test]
fn a_missing_key_is_asked_for_even_if_node_spins_while_it_prints_that_error() {
    let sdk = Sdk { program: "runtime: nodejs, node: '20.20', packages: ['@pulumi/pulumi@3.279.0']", ..NODE };
    let source = "new (require('@pulumi/pulumi').Config)().require('size');";
    let ran = sdk.run_in(&Bench::new(), source, "name: shop\nlimits: {spin: 3s}").exits(3);
    assert_has(&ran.first()["reason"], "--config shop:size=VALUE");
    assert_eq!(ran.only("spin")["severity"], "warning");
}
