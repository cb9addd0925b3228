//! A stack's configuration.

use super::*;

/// As `pulumi config set --secret` wrote them, with the passphrase `correct-horse`.
const STACK: &str = "
encryptionsalt: v1:xbs/ejBWeFI=:v1:REUOGPdCi0dmfuyf:jiCbdao4EFakhq6XBuD5WkTXcQh+oQ==
environment: [team/shared]
config:
  cloud:region: eu-north-1
  app:size: '3'
  app:release: 1.10
  app:password:
    secure: v1:Z72W1g4zRUROT/ok:Xo7yvjo2gzSJA0Fza6WWyYe7KMh3wEwQygXtKWi6MLE=
";

/// The log masks secrets, so the program shows how many parts the password has.
const PROGRAM: &str = "
config:
  size: {type: integer}
  release: {type: string}
  tier: {default: small}
  password: {type: string, secret: true}
resources:
  db:
    type: cloud:index:Db
    properties: {size: '${size}', release: '${release}', tier: '${tier}', after: {fn::select: [1, {fn::split: [Pa55, '${password}']}]}}
";

#[test]
fn a_stacks_file_is_read_and_decrypted_with_its_passphrase() {
    let bench = project(PROGRAM);
    bench.write("app/Pulumi.prod.yaml", STACK);
    let ran =
        run_with(&bench, &["app", "--config", "tier=${big}"], &[("PULUMI_CONFIG_PASSPHRASE", "correct-horse")]).quiet();
    let inputs = &inputs_of(&bench, "db")[1];
    assert_eq!([&inputs["size"], &inputs["release"], &inputs["tier"]], [&json!(3), &json!("1.10"), &json!("${big}")]);
    assert_eq!(requests(&bench, "/Configure")[0]["args"], json!({"region": "eu-north-1"}));
    assert_has(&ran.stdout, "the stack's ESC environment (team/shared) was not opened");
    assert!(!ran.stdout.contains("stand-ins"));
}

#[test]
fn a_secure_value_that_cannot_be_decrypted_gets_a_stand_in_and_a_note() {
    let bench = project(&PROGRAM.replace("Pa55", "stand-in"));
    bench.write("app/Pulumi.dev.yaml", STACK);
    assert_has(
        &run(&bench, &["app"]).quiet().stdout,
        "values of app:password: to decrypt them, set PULUMI_CONFIG_PASSPHRASE",
    );

    let pasted = "version: 1\nsteps: [up]\nproviders: {cloud: {builtin: echo, config: {token: {secure: 'v1:AA:BB'}}}}
resources: {a: {type: 'cloud:index:Db'}}";
    assert_has(&bench.run(pasted).quiet().stdout, "values of token: only a stack with a passphrase");
}

#[test]
fn missing_keys_are_named_together_and_a_secret_that_is_given_is_not_saved() {
    let bench = project(PROGRAM);
    for command in ["run", "validate"] {
        let ran = bench.cli(&[command, "app"]).exits(2);
        assert_has(&ran.stderr, "--config size=VALUE");
        assert_has(&ran.stderr, "--config password=VALUE");
    }
    run(&bench, &["app", "--config", "size=1", "--config", "release=x", "--config", "password=my-Pa55-w0rd"]).quiet();
    let saved = fs::read_to_string(bench.path("out/scenario.yaml")).unwrap();
    assert!(saved.contains("app:release: x") && !saved.contains("w0rd"), "{saved}");
}
