//! What the probes quote of a program: its exceptions, its source lines and the names of its resources.

use super::*;

const SCENARIO: &str = "config: {token: {fn::secret: canary-config-5e1f}}\nlimits: {stall: 3s, spin: 2s}";

#[track_caller]
fn assert_masked(sdk: &Sdk, source: &str) {
    let bench = Bench::new();
    let ran = sdk.run_in(&bench, source, SCENARIO).exits(1);
    let files = walkdir::WalkDir::new(&ran.out).into_iter().map(|entry| std::fs::read(entry.unwrap().path()));
    let written = String::from_utf8_lossy(&Vec::from_iter(files.flatten()).concat()).into_owned();
    let everything = [ran.stdout.as_str(), &ran.stderr, &written].concat();
    assert_eq!(everything.lines().find(|line| line.contains("canary-")), None);
    assert_has(&everything, "[secret]");
}

#[test]
fn python_shows_no_secret_in_a_source_line_an_exception_or_a_name() {
    let fails = "import pulumi\npassword = (pulumi.Output.secret('canary-literal'), int('canary-config-5e1f'))";
    assert_masked(&PYTHON, fails);
    let waits = "
import asyncio, pulumi
token, address = pulumi.Config().get('token'), asyncio.Future()
async def look_up(): address.set_result({}[token])
lookup = asyncio.ensure_future(look_up())
pulumi.CustomResource('test:index:Thing', token, {'a': address, token: pulumi.Output.secret('canary-literal')})
";
    assert_masked(&PYTHON, waits);
}

#[test]
fn node_shows_no_secret_in_a_source_line_an_exception_or_a_name() {
    let start = "const pulumi = require('@pulumi/pulumi'), token = JSON.parse(process.env.PULUMI_CONFIG);\n";
    let fails = "pulumi.secret('canary-literal'); throw new Error(JSON.stringify(token));";
    let waits = "setInterval(() => {}, 1000); const name = Object.values(token)[0];
new pulumi.CustomResource('test:index:Thing', name, {[name]: new Promise(() => {}), b: pulumi.secret('canary-literal')});";
    [fails, waits].iter().for_each(|rest| assert_masked(&NODE, &format!("{start}{rest}")));
}
