//! Manifests, as people save them and as servers serve them.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Bench, Ran, assert_has};

const FIRST: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: first\ndata:\n  text: |\n    café ${HOME}\n    😀\n";
const SECOND: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: second\nimmutable: yes\n";

fn scenario(manifest: &str) -> String {
    format!(
        "version: 1\nproviders: {{kubernetes: {{builtin: echo}}}}\nsteps: [up]\nresources: {{m: {{manifest: {manifest}}}}}\n"
    )
}

/// How many objects were created, and the bytes that they took.
fn created(bench: &Bench, manifest: &str) -> Value {
    let run = bench.run(&scenario(manifest)).quiet().first();
    json!([run["resources"], run["methods"]["Create"]["request_bytes"]["total"]])
}

#[test]
fn files_as_people_save_them_give_the_same_requests() {
    let bench = Bench::new();
    let clean = format!("{FIRST}---\n{SECOND}");
    bench.write("clean.yaml", &clean);
    let expected = created(&bench, "{path: clean.yaml}");
    assert_eq!(expected[0], 2);

    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let first = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "first"}, "data": {"text": "café ${HOME}\n😀\n"}});
    let second = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "second"}, "immutable": true});
    let list =
        json!({"apiVersion": "v1", "items": [first, second], "kind": "List", "metadata": {"resourceVersion": ""}});
    let forms: [Vec<u8>; 6] = [
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        clean.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("---\n# Source: a.yaml\n{FIRST}---\n# Source: empty.yaml\n\n---\n{SECOND}---\n").into(),
        format!("{list:#}").replace("  ", "\t").replace('😀', "\\ud83d\\ude00").into(),
        format!("{first}\n{second}\n").into(),
    ];
    for (number, form) in forms.iter().enumerate() {
        bench.write("saved", form);
        assert_eq!(created(&bench, "{path: saved}"), expected, "form {number}");
    }

    bench.write("mes [déploiements]/a.yaml", FIRST);
    bench.write("mes [déploiements]/more/b.yml", SECOND);
    bench.write("mes [déploiements]/README.md", "Not a manifest.");
    bench.write("mes [déploiements]/.hidden/c.yaml", FIRST);
    bench.write("mes [déploiements]/kustomization.yaml", "resources: [a.yaml]");
    for path in ["'mes [déploiements]'", "'mes*/**/?.y*ml'", "['mes [déploiements]/a.yaml', 'mes*/more']"] {
        assert_eq!(created(&bench, &format!("{{path: {path}}}")), expected, "{path}");
    }
}

#[test]
fn a_mistake_in_a_manifest_is_shown_in_the_manifest() {
    let bench = Bench::new();
    bench.write("app/m.yaml", format!("{SECOND}---\n{SECOND}---\nkind: Pod\napiVersion: v1\n---\nWARNING from helm\n"));
    bench.write("app/s.yaml", scenario("{path: m.yaml}"));
    let stderr = bench.cli(&["validate", "app/s.yaml"]).exits(2).stderr;
    assert_has(&stderr, "app/m.yaml:7:1: Secret `second` is given twice");
    assert_has(&stderr, "app/m.yaml:13:1: this object has no `metadata.name`");
    assert_has(&stderr, "app/m.yaml:16:1: expected a Kubernetes object, but found `WARNING from helm`");

    bench.write("empty.yaml", "# nothing\n");
    let wrong_hash = format!("{{path: empty.yaml, sha256: {}}}", "a".repeat(64));
    let cases = [
        ("{path: empty.yaml}", "holds no Kubernetes object"),
        ("{path: '*.json'}", "no manifest matches `*.json`"),
        ("{url: 'http://127.0.0.1/m.yaml'}", "needs `sha256`"),
        (&wrong_hash, "the SHA-256 of empty.yaml is "),
    ];
    for (manifest, part) in cases {
        bench.write("s.yaml", scenario(manifest));
        assert_has(&bench.cli(&["validate", "s.yaml"]).exits(2).stderr, part);
    }
}

/// Gives one of `answers` to each request, and tells which paths were asked for.
fn serve(answers: Vec<String>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (asked, paths)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for answer in answers {
            let mut stream = listener.accept().unwrap().0;
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            _ = asked.send(request[0].split(' ').nth(1).unwrap().to_owned());
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    (format!("http://{address}"), paths)
}

fn answer(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// Does a `command` on a scenario that downloads `FIRST`, with a cache and a mirror of its own.
fn download(bench: &Bench, command: &str, urls: &[String]) -> Ran {
    bench.write("s.yaml", scenario(&json!({"url": urls, "sha256": hex::encode(Sha256::digest(FIRST))}).to_string()));
    let mut command = bench.command(&[command, "s.yaml"]);
    command.env("PULUMI_STRESS_CACHE", bench.path("cache")).env("PULUMI_STRESS_MIRROR", bench.path("mirror"));
    bench.finish(command.env("NO_PROXY", "127.0.0.1").output().unwrap())
}

#[test]
fn downloads_from_the_first_url_that_has_the_file_and_only_once() {
    let cut_off = answer(200, FIRST).replace("😀", "");
    let answers = vec![answer(404, ""), answer(200, SECOND), answer(503, ""), cut_off, answer(200, FIRST)];
    let (bench, (server, asked)) = (Bench::new(), serve(answers));
    let urls = ["gone", "changed", "flaky"].map(|path| format!("{server}/{path}"));
    assert_has(&download(&bench, "list", &urls).exits(0).stdout, "1 manifest to download");
    assert_eq!(asked.try_iter().count(), 0);
    download(&bench, "run", &urls).exits(0);
    download(&bench, "run", &urls).exits(0);
    assert_eq!(asked.try_iter().collect::<Vec<_>>(), ["/gone", "/changed", "/flaky", "/flaky", "/flaky"]);
    assert_has(&download(&bench, "list", &urls).exits(0).stdout, "1 resource;");
}

#[test]
fn a_failed_download_is_inconclusive_until_the_mirror_has_the_file() {
    let (bench, (server, asked)) = (Bench::new(), serve(vec![answer(200, SECOND), answer(404, "")]));
    let urls = [format!("{server}/m.yaml")];
    let ran = download(&bench, "run", &urls).exits(3);
    let said = ran.stdout + &ran.stderr;
    assert_has(&said, &format!("its SHA-256 is {}", hex::encode(Sha256::digest(SECOND))));
    assert_has(&said, "PULUMI_STRESS_MIRROR");
    bench.write("mirror/decoy.yaml", SECOND);
    bench.write("mirror/any/name", FIRST);
    download(&bench, "run", &urls).exits(0);
    assert_eq!(asked.try_iter().count(), 1);
}
