use super::*;

const THOUSAND: &str = r#"
const pulumi = require("@pulumi/pulumi");
const things = [];
for (let n = 0; n < 1000; n++) {
    things.push(new pulumi.CustomResource("test:index:Thing", `thing-${n}`, { value: n ? things[n >> 1].value : "first" }));
}
exports.last = things[999].value;
"#;

#[test]
fn a_thousand_resources_on_the_newest_sdk_are_healthy() {
    NODE.hosts_a_thousand(Bench::new(), THOUSAND, &[("sdk", "@pulumi/pulumi 3.279.0"), ("runtime", "Node ")]);
}

#[test]
fn a_thousand_resources_on_the_oldest_sdk_are_healthy() {
    OLDEST_NODE.hosts_a_thousand(Bench::new(), THOUSAND, &[("sdk", "@pulumi/pulumi 3.3.1")]);
}

#[test]
fn a_spin_in_typescript_is_traced_to_its_source_line() {
    let source = "
import * as pulumi from '@pulumi/pulumi';
interface Counter {
    turns: number;
}
function settle(counter: Counter): void { while (counter.turns >= 0) { counter.turns = (counter.turns + 1) % 7; } }
new pulumi.ComponentResource('test:index:Group', 'one').urn.apply(() => settle({ turns: 0 }));
";
    // Checking the types takes longer than this, and is no spin.
    let finding = TYPESCRIPT.finds(source, "limits: {spin: 2s}", "spin", &["100% index.ts:5 in settle"]);
    assert_eq!(finding["site"], "index.ts:5");
}

#[test]
fn a_type_error_is_an_error() {
    let found = TYPESCRIPT.finds("export const size: number = 'large';", "", "error", &["index.ts(1,14)", "TS2322"]);
    assert!(!found["message"].as_str().unwrap().contains("../"), "{found}");
}

#[test]
fn a_type_error_in_an_es_module_is_shown_too() {
    let bench = Bench::new();
    bench.write("app/package.json", r#"{"type": "module"}"#);
    let found = TYPESCRIPT.run_in(&bench, "export const size: number = 'large';", "").exits(1).only("error");
    ["index.ts(1,14)", "TS2322"].iter().for_each(|text| assert_has(&found["message"], text));
}

#[test]
fn a_blocked_resource_is_shown_with_the_timer_that_holds_the_loop() {
    let source = "
const pulumi = require('@pulumi/pulumi');
const late = new Promise((resolve) => setTimeout(resolve, 600000));
const gate = new pulumi.CustomResource('test:index:Thing', 'gate', { value: late });
new pulumi.CustomResource('test:index:Thing', 'behind', {}, { dependsOn: [gate] });
";
    let texts = [
        r#""gate" (index.js:3) waits for its input `value`, a promise that has not resolved"#,
        r#""behind" (index.js:4) waits for its `dependsOn`"#,
        "a timer of 600000 ms (index.js:2)",
    ];
    for sdk in [NODE, OLDEST_NODE] {
        sdk.finds(source, STALL, "blocked", &texts);
    }
}

#[test]
fn a_synchronous_wait_is_named() {
    let source = "function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }\nnap();";
    NODE.finds(source, STALL, "blocked", &["synchronous call", "index.js:1 in nap"]);
    NODE.finds("require('child_process').execSync('sleep 600');", STALL, "blocked", &["sleep 600"]);
}

#[test]
fn a_server_and_an_interval_keep_a_finished_program_alive() {
    let source = "require('net').createServer().listen(0, '127.0.0.1');\nsetInterval(() => {}, 250);";
    for sdk in [NODE, OLDEST_NODE] {
        sdk.finds(
            source,
            EXIT,
            "keep-alive",
            &["a server listening on port", "(index.js:1)", "an interval of 250 ms (index.js:2)"],
        );
    }
}

#[test]
fn a_timer_or_a_child_that_leads_to_more_work_is_no_keep_alive() {
    let source = "
const pulumi = require('@pulumi/pulumi');
const ticking = setInterval(() => {}, 100);
const finish = () => new pulumi.CustomResource('test:index:Thing', 'late', {}).id.apply(() => clearInterval(ticking));
setTimeout(() => require('child_process').exec('sleep 3', finish), 3000);
";
    assert_eq!(NODE.run_in(&Bench::new(), source, "limits: {exit: 2s}").quiet().first()["resources"], 1);
}

#[test]
fn an_apply_that_still_polls_is_no_keep_alive() {
    let source = "
const pulumi = require('@pulumi/pulumi');
new pulumi.CustomResource('test:index:Thing', 'first').id.apply(async () => {
    await new Promise((resolve) => {
        const polling = setInterval(() => resolve(clearInterval(polling)), 4000);
    });
    new pulumi.CustomResource('test:index:Thing', 'second');
});
";
    for sdk in [NODE, OLDEST_NODE] {
        assert_eq!(sdk.run_in(&Bench::new(), source, EXIT).quiet().first()["resources"], 2);
    }
}

#[test]
fn a_dynamic_provider_gets_another_stacks_output() {
    NODE.hosts_a_dynamic_resource(
        "
const pulumi = require('@pulumi/pulumi');
const provider = { create: async (inputs) => ({ id: inputs.vpc, outs: inputs }) };
const vpc = new pulumi.StackReference('acme/network/prod').requireOutput('vpc');
new (class extends pulumi.dynamic.Resource {})(provider, 'own', { vpc });
",
    );
}

#[test]
fn a_dynamic_provider_gets_the_stacks_configuration() {
    NODE.configures_a_dynamic_provider(
        "
const pulumi = require('@pulumi/pulumi');
class Provider {
    async configure(request) { this.region = request.config.require('region'); }
    async create() { return { id: this.region, outs: {} }; }
}
new (class extends pulumi.dynamic.Resource {})(new Provider(), 'own', {});
",
    );
}

#[test]
fn a_program_that_still_polls_is_no_keep_alive() {
    let source = "
module.exports = () => new Promise((resolve) => {
    const end = Date.now() + 3000;
    const polling = setInterval(() => Date.now() > end && resolve(clearInterval(polling)), 100);
});
";
    NODE.run_in(&Bench::new(), source, EXIT).quiet();
}

#[test]
fn a_leak_is_grouped_and_its_cycle_is_found_in_either_wording() {
    let source = "
const pulumi = require('@pulumi/pulumi');
let close;
const egg = new pulumi.CustomResource('test:index:Thing', 'egg', {}, { dependsOn: new Promise((r) => (close = r)) });
const nest = new pulumi.ComponentResource('test:index:Group', 'nest');
const hen = new pulumi.CustomResource('test:index:Thing', 'hen', { value: egg.id }, { parent: nest });
close([nest]);
for (let n = 0; n < 30; n++) new pulumi.CustomResource('test:index:Thing', `chick-${n}`, {}, { parent: hen });
";
    let texts =
        ["wait cycle", "32 resources never registered", "waits for its parent \"hen\"", "by line:", "index.js:7"];
    for sdk in [NODE, OLDEST_NODE] {
        let finding = sdk.finds(source, "", "promise-leak", &texts);
        assert!(finding["message"].as_str().unwrap().lines().count() < 30, "{finding}");
    }
}

#[test]
fn an_exception_leads_with_its_message_and_the_users_frame() {
    let source = "
const pulumi = require('@pulumi/pulumi');
new pulumi.CustomResource('test:index:Thing', 'one', {}).id.apply((id) => {
    throw new RangeError(`${id} is too small`);
});
";
    for sdk in [NODE, OLDEST_NODE] {
        let finding = sdk.finds(source, "", "error", &[]);
        assert_eq!(first_line(&finding), "the program failed: RangeError: one is too small (index.js:3)");
    }
}

#[test]
fn a_thrown_object_is_shown_by_its_plain_fields_with_secrets_masked() {
    for how in ["return Promise.reject(refusal)", "setImmediate(() => { throw refusal; })"] {
        let source = format!(
            "
new (require('@pulumi/pulumi').Config)().requireSecret('token').apply((token) => {{
    const refusal = {{ code: 403, token, request: {{ password: 'hidden' }} }};
    {how};
}});
"
        );
        for sdk in [NODE, OLDEST_NODE] {
            let finding = sdk.finds(&source, "config: {token: {fn::secret: hunter2hunter2}}", "error", &[]);
            let shown = "the program failed: it threw an object, not an Error: {code: 403, token: [secret]}";
            assert!(first_line(&finding).starts_with(shown), "{finding}");
            assert!(!finding.to_string().contains("hidden"), "{finding}");
        }
    }
}

#[test]
fn an_es_module_finds_the_pinned_packages_and_its_folder_is_not_written_to() {
    let bench = Bench::new();
    bench.write("app/package.json", r#"{"type": "module"}"#);
    bench.write("app/lib/name.js", "export const name = 'one';");
    let source = "
import * as pulumi from '@pulumi/pulumi';
import { name } from './lib/name.js';
new pulumi.CustomResource('test:index:Thing', name, {});
";
    assert_eq!(NODE.run_in(&bench, source, "").quiet().first()["resources"], 1);
    assert_eq!(listing(&bench, "app"), ["index.js", "lib", "package.json"]);
}

#[test]
fn a_project_runs_on_its_own_node_modules() {
    let bench = Bench::new();
    bench.write("app/Pulumi.yaml", "name: shop\nruntime: {name: nodejs, options: {typescript: false}}");
    bench.write("app/package.json", r#"{"main": "start.js"}"#);
    bench.write(
        "app/start.js",
        "const p = require('@pulumi/pulumi'); new p.CustomResource('test:index:Thing', p.getProject(), {});",
    );
    let scenario = "version: 1\nprogram: {dir: app}\nproviders: {test: {builtin: echo}}\nsteps: [up]";
    let ran = bench.run(scenario).exits(3);
    assert_has(&(ran.stdout + &ran.stderr), "npm install");

    let packages = installed(&TYPESCRIPT, "node", "node_modules/ts-node/esm.mjs").join("node_modules");
    std::os::unix::fs::symlink(packages, bench.path("app/node_modules")).unwrap();
    let events = bench.run(scenario).quiet().events();
    assert!(events.iter().any(|event| event["urn"].as_str().is_some_and(|urn| urn.ends_with("Thing::shop"))));
}

#[test]
fn compiling_under_a_module_loader_is_no_spin() {
    let bench = Bench::new();
    bench.write("app/package.json", r#"{"type": "module"}"#);
    // Whether the SDK registers the loader or Node's arguments name it, ours takes four seconds over each file.
    bench.write(
        "app/slow.mjs",
        "export function load(url, context, next) {
            for (const end = Date.now() + 4000; url.endsWith('.ts') && Date.now() < end; );
            return next(url, url.endsWith('.ts') ? { ...context, format: 'module' } : context);
        }",
    );
    bench.write("app/part.ts", "export const name = 'one';");
    let declare = "const { name } = await import('./part.ts');
        new (await import('@pulumi/pulumi')).CustomResource('test:index:Thing', name, {});";
    let register = "(await import('node:module')).register('./slow.mjs', import.meta.url);";
    for (nodeargs, first) in [("", register), ("--loader ./slow.mjs", "")] {
        let options = format!("{{typescript: false, nodeargs: '{nodeargs}'}}");
        bench.write("app/Pulumi.yaml", format!("name: shop\nruntime: {{name: nodejs, options: {options}}}"));
        let ran = NODE.run_in(&bench, &format!("{first}\n{declare}"), "limits: {spin: 2s}");
        assert_eq!(ran.quiet().first()["resources"], 1);
    }
}

#[test]
fn typescript_runs_as_an_es_module() {
    let bench = Bench::new();
    bench.write("app/package.json", r#"{"type": "module"}"#);
    let source = "import * as pulumi from '@pulumi/pulumi';\nnew pulumi.ComponentResource('test:index:Group', 'one');";
    TYPESCRIPT.run_in(&bench, source, "limits: {spin: 1s}").quiet();
}

#[test]
fn a_version_of_node_that_is_missing_is_inconclusive_and_named() {
    let ran = Sdk { program: "runtime: nodejs, node: 3.1", ..NODE }.run_in(&Bench::new(), "", "").exits(3);
    assert_has(&ran.first()["reason"], "nvm install 3.1");
}
