//! Downloads of providers over TLS, from servers on loopback whose certificates `openssl` makes.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;

use crate::{
    support::{BINARY, Bench, Ran, assert_has},
    tools,
};

const OS: &str = if cfg!(target_os = "linux") { "linux" } else { "darwin" };
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

fn file() -> String {
    format!("pulumi-resource-acme-v1.2.3-{OS}-{ARCH}.tar.gz")
}

/// The status with any further headers, and the body.
type Response = (String, Vec<u8>);

fn release() -> Response {
    let script = format!("#!/bin/sh\nexec '{BINARY}' provider \"$@\"\n");
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(script.len() as u64);
    header.set_mode(0o755);
    builder.append_data(&mut header, "pulumi-resource-acme", script.as_bytes()).unwrap();
    ("200 OK".into(), builder.into_inner().unwrap().finish().unwrap())
}

fn listing(url: &str) -> Response {
    ("200 OK".into(), json!({"assets": [{"name": file(), "url": url}]}).to_string().into())
}

/// With a certificate for 127.0.0.1 in `server.pem`.
fn bench() -> Bench {
    let bench = Bench::new();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out server.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new(tools::find("openssl"));
    assert!(openssl.args(arguments.split(' ')).current_dir(bench.path("")).output().unwrap().status.success());
    bench
}

fn head(stream: impl Read) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

struct Server {
    host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `serve` gets the server's own host, a connection, and the list that it adds the request's head to.
    fn start(serve: impl Fn(&str, TcpStream, &Mutex<Vec<String>>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let (host, requests) = (server.host.clone(), server.requests.clone());
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| serve(&host, stream, &requests)));
        server
    }

    /// `respond` gets the server's own host and the request's head.
    fn https(bench: &Bench, respond: impl Fn(&str, &str) -> Response + Send + 'static) -> Self {
        let certificate = CertificateDer::from_pem_file(bench.path("server.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(bench.path("key.pem")).unwrap();
        #[expect(deprecated, reason = "ring is the only cryptography in the build")]
        let config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key);
        let config = Arc::new(config.unwrap());
        Self::start(move |host, stream, requests| {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream);
            let request = head(&mut stream);
            let (status, body) = respond(host, &request);
            requests.lock().unwrap().push(request);
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            _ = stream.write_all(&[head.into_bytes(), body].concat());
        })
    }

    /// Tunnels every connection to `upstream`.
    fn proxy(upstream: String) -> Self {
        Self::start(move |_, mut client, requests| {
            requests.lock().unwrap().push(head(&client));
            let mut server = TcpStream::connect(&upstream).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            _ = io::copy(&mut server, &mut client);
        })
    }

    /// The target of each request, and whether it carried the token.
    fn asked(&self) -> Vec<(String, bool)> {
        let summary =
            |head: &String| (head.split(' ').nth(1).unwrap_or_default().into(), head.contains("made-up-token"));
        self.requests.lock().unwrap().iter().map(summary).collect()
    }
}

fn run(bench: &Bench, url: &str, env: &[(&str, &str)]) -> Ran {
    let provider = json!({"version": "1.2.3", "download_url": url});
    let resources = json!({"thing": {"type": "acme:index:Thing"}});
    let scenario = json!({"version": 1, "providers": {"acme": provider}, "resources": resources, "steps": ["preview"]});
    bench.write("scenario.yaml", scenario.to_string());
    let mut command = bench.command(&["run", "scenario.yaml", "--out", "out"]);
    command.env_clear().env("HOME", bench.path("home")).env("SSL_CERT_FILE", bench.path("server.pem"));
    bench.finish(command.envs(env.iter().copied()).output().unwrap())
}

#[test]
fn a_server_is_trusted_only_with_its_certificate_and_placeholders_are_filled_in() {
    let bench = bench();
    let server = Server::https(&bench, |_, _| release());
    let url = format!("https://{}/${{VERSION}}/${{OS}}_${{ARCH}}", server.host);
    assert_has(&run(&bench, &url, &[("SSL_CERT_FILE", "/dev/null")]).exits(3).stdout, "certificate");
    run(&bench, &url, &[("GITHUB_TOKEN", "made-up-token")]).quiet();
    assert_eq!(server.asked().last(), Some(&(format!("/1.2.3/{OS}_{ARCH}/{}", file()), false)));
}

#[test]
fn the_github_token_goes_to_its_own_host_and_not_on_to_another() {
    let bench = bench();
    let storage = Server::https(&bench, |_, _| release());
    let elsewhere = format!("https://{}/blob", storage.host);
    let api = Server::https(&bench, move |host, request| match request {
        _ if request.contains("/private/") => listing(&format!("https://{host}/assets/7")),
        _ if request.contains("/releases/") => listing(&elsewhere),
        _ => (format!("302 Found\r\nLocation: {elsewhere}"), Vec::new()),
    });
    for owner in ["private", "other/tools"] {
        run(&bench, &format!("github://{}/{owner}", api.host), &[("GITHUB_TOKEN", "made-up-token")]).quiet();
    }
    let paths =
        ["/repos/private/pulumi-acme/releases/tags/v1.2.3", "/assets/7", "/repos/other/tools/releases/tags/v1.2.3"];
    assert_eq!(api.asked(), paths.map(|path| (path.to_owned(), true)));
    assert_eq!(storage.asked(), vec![("/blob".to_owned(), false); 2]);
}

#[test]
fn gitlab_is_asked_again_without_a_token_that_it_refuses() {
    let bench = bench();
    let server = Server::https(&bench, |_, request| match request.contains("made-up-token") {
        true => ("401 Unauthorized".into(), Vec::new()),
        false => release(),
    });
    run(&bench, &format!("gitlab://{}/42", server.host), &[("GITLAB_TOKEN", "made-up-token")]).quiet();
    let path = format!("/api/v4/projects/42/releases/v1.2.3/downloads/{}", file());
    assert_eq!(server.asked(), [(path.clone(), true), (path, false)]);
}

#[test]
fn an_override_replaces_the_url_and_the_proxy_carries_the_request() {
    let bench = bench();
    let (replaced, mirror) = (Server::https(&bench, |_, _| release()), Server::https(&bench, |_, _| release()));
    let proxy = Server::proxy(mirror.host.clone());
    let overrides = format!("^gitlab://[^/]+/(.+)=https://{}/$1", mirror.host);
    let env =
        [("PULUMI_PLUGIN_DOWNLOAD_URL_OVERRIDES", &*overrides), ("HTTPS_PROXY", &format!("http://{}", proxy.host))];
    run(&bench, &format!("gitlab://{}/42", replaced.host), &env).quiet();
    assert_eq!(mirror.asked(), [(format!("/42/{}", file()), false)]);
    assert_eq!((proxy.asked(), replaced.asked()), (vec![(mirror.host, false)], vec![]));
}
