//! Providers by version and target: where they are looked for, and what is accepted from a download.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::support::{BINARY, Bench, Ran, assert_has};

const EXECUTABLE: &str = "pulumi-resource-acme";

/// The reference provider, which first leaves `mark` in the scenario's folder.
fn plugin(mark: &str) -> String {
    format!("#!/bin/sh\n: > {mark}\nexec '{BINARY}' provider \"$@\"\n")
}

/// Names are written as they are, unchecked. A link's contents are its target.
fn archive(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, kind, contents) in entries {
        let (mut header, data) = (tar::Header::new_gnu(), if kind.is_file() { contents } else { "" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        if !kind.is_file() {
            header.set_link_name_literal(contents).unwrap();
        }
        header.set_entry_type(*kind);
        header.set_mode(0o644);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, data.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn release() -> Vec<u8> {
    archive(&[(EXECUTABLE, EntryType::Regular, &plugin("downloaded")), ("README", EntryType::Symlink, EXECUTABLE)])
}

/// Gives its answers in turn, and then 404.
struct Server {
    url: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn new(answers: Vec<(u16, Vec<u8>)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}/plugins", listener.local_addr().unwrap()), asked: Arc::default() };
        let (asked, mut answers) = (server.asked.clone(), answers.into_iter());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                asked.lock().unwrap().push(head.collect::<Vec<_>>()[0].split(' ').nth(1).unwrap().to_owned());
                let (status, body) = answers.next().unwrap_or((404, Vec::new()));
                let head =
                    format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        server
    }

    fn provider(&self) -> Value {
        json!({"version": "1.2.3", "download_url": self.url})
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

/// With a cache, a plugin folder and a folder on PATH of the bench's own.
fn run(bench: &Bench, provider: Value) -> Ran {
    let resources = json!({"thing": {"type": "acme:index:Thing"}});
    let scenario = json!({"version": 1, "providers": {"acme": provider}, "resources": resources, "steps": ["up"]});
    bench.write("scenario.yaml", scenario.to_string());
    let mut command = bench.command(&["run", "scenario.yaml", "--out", "out"]);
    command.env("PULUMI_STRESS_CACHE", bench.path("cache")).env("PULUMI_HOME", bench.path("home")).env("NO_PROXY", "*");
    command.env("PATH", format!("{}:{}", bench.path("bin").display(), std::env::var("PATH").unwrap()));
    bench.finish(command.output().unwrap())
}

fn install(bench: &Bench, folder: &str, contents: impl AsRef<[u8]>) {
    bench.write_executable(&format!("{folder}/{EXECUTABLE}"), contents);
}

#[track_caller]
fn assert_inconclusive(ran: Ran, reason: &str) {
    let ran = ran.exits(3);
    assert_has(&format!("{}{}", ran.stdout, ran.stderr), reason);
}

#[test]
fn a_version_is_downloaded_once_despite_a_passing_fault() {
    let (bench, server) = (Bench::new(), Server::new(vec![(503, Vec::new()), (200, release())]));
    run(&bench, server.provider()).quiet();
    run(&bench, server.provider()).quiet();
    assert!(bench.path("downloaded").exists());
    let asked = server.asked();
    assert_eq!(asked.len(), 2);
    let name = regex_lite::Regex::new(r"^/plugins/pulumi-resource-acme-v1\.2\.3-(linux|darwin)-a(md|rm)64\.tar\.gz$");
    assert!(name.unwrap().is_match(&asked[1]), "{asked:?}");
}

#[test]
fn the_plugin_folder_comes_before_a_download_and_path_before_both() {
    let (bench, server) = (Bench::new(), Server::new(Vec::new()));
    install(&bench, "home/plugins/resource-acme-v1.2.3", plugin("installed"));
    install(&bench, "bin", plugin("ambient"));
    run(&bench, server.provider()).quiet();
    assert!(bench.path("installed").exists() && !bench.path("ambient").exists() && server.asked().is_empty());
    let ran = run(&bench, json!({"version": "1.2.3"})).quiet();
    assert!(bench.path("ambient").exists());
    assert_has(&ran.stdout, "not the 1.2.3");
}

#[test]
fn a_parameterized_package_gets_the_release_of_its_plugin() {
    let release = archive(&[("pulumi-resource-base", EntryType::Regular, &plugin("downloaded"))]);
    let (bench, server) = (Bench::new(), Server::new(vec![(200, release)]));
    let mut provider = server.provider();
    (provider["plugin"], provider["parameters"]) = ("base".into(), json!(["acme"]));
    run(&bench, provider).quiet();
    assert_has(&server.asked()[0], "/pulumi-resource-base-v1.2.3-");
}

#[test]
fn a_download_must_have_its_sha256() {
    let (bench, server) = (Bench::new(), Server::new(vec![(200, release()), (200, release())]));
    let (mut provider, sha256) = (server.provider(), hex::encode(Sha256::digest(release())));
    provider["sha256"] = "a".repeat(64).into();
    assert_inconclusive(run(&bench, provider.clone()), &sha256);
    assert!(!bench.path("downloaded").exists());
    provider["sha256"] = sha256.into();
    run(&bench, provider).quiet();
}

#[test]
fn a_broken_download_does_not_poison_the_cache() {
    let mut cut = release();
    cut.truncate(cut.len() - 6);
    let (bench, server) = (Bench::new(), Server::new(vec![(404, Vec::new()), (200, cut), (200, release())]));
    assert_inconclusive(run(&bench, server.provider()), &server.url);
    assert_inconclusive(run(&bench, server.provider()), "cannot unpack");
    run(&bench, server.provider()).quiet();
}

#[test]
fn an_archive_cannot_reach_outside_its_folder() {
    let bench = Bench::new();
    let precious = bench.write("outside/precious", "untouched");
    let (outside, precious) = (precious.parent().unwrap().to_str().unwrap(), precious.to_str().unwrap());
    let hostile: [&[_]; 6] = [
        &[("../../../../outside/precious", EntryType::Regular, "changed")],
        &[(precious, EntryType::Regular, "changed")],
        &[("way", EntryType::Symlink, outside), ("way/precious", EntryType::Regular, "changed")],
        &[(EXECUTABLE, EntryType::Symlink, precious)],
        &[(EXECUTABLE, EntryType::Link, precious)],
        &[("pipe", EntryType::Fifo, "")],
    ];
    for entries in hostile {
        assert_inconclusive(run(&bench, Server::new(vec![(200, archive(entries))]).provider()), "cannot unpack");
        assert_eq!(fs::read_to_string(precious).unwrap(), "untouched");
        assert_eq!(fs::metadata(precious).unwrap().permissions().mode() & 0o111, 0);
    }
}

#[test]
fn a_binary_for_another_system_is_refused_by_its_header() {
    let elf = [&b"\x7fELF\x02\x01"[..], &[0; 12], &[183, 0]].concat();
    let (header, target) = match cfg!(target_os = "linux") {
        true => (b"\xcf\xfa\xed\xfe\x0c\0\0\x01".to_vec(), "aarch64-apple-darwin"),
        false => (elf, "aarch64-unknown-linux-gnu"),
    };
    let bench = Bench::new();
    install(&bench, "bin", header);
    assert_inconclusive(run(&bench, json!({})), &format!("built for {target}"));
    assert_inconclusive(run(&bench, json!({"command": [EXECUTABLE], "target": "x86_64"})), "its `target` is x86_64");
}

#[test]
fn keys_that_cannot_work_are_mistakes() {
    for (provider, cause) in [
        (json!({"target": "sparc"}), "aarch64"),
        (json!({"download_url": "https://example.com"}), "needs `version`"),
        (json!({"version": "1.2.3", "download_url": "example.com"}), "https://"),
        (json!({"plugin": "terraform-provider"}), "needs `parameters`"),
        (json!({"plugin": "bin/bridge", "parameters": "x"}), "a path goes in `command`"),
        (json!({"builtin": "echo", "version": "1.2.3", "sha256": "a".repeat(64)}), "cannot be used together with"),
    ] {
        assert_has(&run(&Bench::new(), provider).exits(2).stderr, cause);
    }
}
