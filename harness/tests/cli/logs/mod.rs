//! `diagnose`, `import`, `replay` and `watch`, on logs that are made up here.

mod diagnose;
mod import;
mod watch;

use serde_json::{Value, json};

const THING: &str = "reference:index:Thing";
const STACK: &str = "urn:pulumi:dev::shop::pulumi:pulumi:Stack::shop-dev";

fn urn(name: &str) -> String {
    format!("urn:pulumi:dev::shop::{THING}::{name}")
}

fn secret(text: &str) -> Value {
    pulumi_stress_proto::special::secret(text.into())
}

/// A log in the form of Pulumi 3.207 and later, or in the older one. Each line takes a second.
struct Log {
    is_old: bool,
    entries: Vec<Value>,
}

impl Log {
    fn new() -> Self {
        Self { is_old: false, entries: Vec::new() }
    }

    fn old() -> Self {
        Self { is_old: true, entries: Vec::new() }
    }

    fn line(&mut self, method: &str, request: &Value, progress: &str) -> &mut Value {
        let (service, metadata) = match method {
            "Run" | "GetRequiredPackages" => ("LanguageRuntime", json!({"kind": "language", "mode": "client"})),
            "RegisterResource" => ("ResourceMonitor", json!({"mode": "server"})),
            _ => ("ResourceProvider", json!({"kind": "resource", "mode": "client", "name": "reference"})),
        };
        let mut entry = json!({"method": format!("/pulumirpc.{service}/{method}")});
        entry["request"] = request.clone();
        if !self.is_old {
            let time = format!("2026-03-01T10:{:02}:{:02}+01:00", self.entries.len() / 60, self.entries.len() % 60);
            let is_dated = service != "ResourceMonitor" || progress != "request_started";
            entry["timestamp"] = if is_dated { &time } else { "0001-01-01T00:00:00Z" }.into();
            (entry["progress"], entry["metadata"]) = (progress.into(), metadata);
        }
        self.entries.push(entry);
        self.entries.last_mut().unwrap()
    }

    fn start(&mut self, method: &str, request: &Value) -> &mut Self {
        if !self.is_old {
            self.line(method, request, "request_started");
        }
        self
    }

    /// A text is an error, as `CODE: message`.
    fn end(&mut self, method: &str, request: &Value, answer: Value) -> &mut Self {
        let entry = self.line(method, request, "response_completed");
        match answer.as_str().and_then(|error| error.split_once(": ")) {
            Some((code, message)) => entry["errors"] = json!([format!("rpc error: code = {code} desc = {message}")]),
            None => entry["response"] = answer,
        }
        self
    }

    fn call(&mut self, method: &str, request: Value, answer: Value) -> &mut Self {
        self.start(method, &request).end(method, &request, answer)
    }

    /// An operation, up to its program's first resource.
    fn begin(&mut self, preview: bool) -> &mut Self {
        let stack = json!({"type": "pulumi:pulumi:Stack", "name": "shop-dev"});
        self.call("GetRequiredPackages", json!({}), json!({"packages": [{"name": "reference"}]}))
            .start("Run", &json!({"dryRun": preview}))
            .call("RegisterResource", stack, json!({"urn": STACK}))
            .call("Handshake", json!({}), "Unimplemented: unknown method".into())
    }

    fn finish(&mut self, preview: bool) -> &mut Self {
        self.end("Run", &json!({"dryRun": preview}), json!({})).call("Cancel", json!({}), "Unimplemented: no".into())
    }

    /// A resource, up to and with its Check. Gives its registration.
    fn check(&mut self, name: &str, inputs: &Value, options: Value) -> Value {
        let mut registration = json!({"type": THING, "name": name, "parent": STACK, "custom": true});
        registration["object"] = inputs.clone();
        registration.as_object_mut().unwrap().extend(options.as_object().cloned().unwrap_or_default());
        let (mut request, mut answer) = (json!({"urn": urn(name), "olds": {}}), json!({}));
        (request["news"], answer["inputs"]) = (inputs.clone(), inputs.clone());
        self.start("RegisterResource", &registration).call("Check", request, answer);
        registration
    }

    fn create(&mut self, name: &str, inputs: Value, options: Value) -> &mut Self {
        let (registration, id) = (self.check(name, &inputs, options), format!("id-of-{name}"));
        self.call("Create", json!({"urn": urn(name), "properties": inputs}), json!({"id": id, "properties": inputs}))
            .end("RegisterResource", &registration, json!({"urn": urn(name), "id": id, "object": inputs}))
    }

    /// An `up` whose last resource, `stuck`, has been sent Create. Gives that request.
    fn until_create(&mut self) -> Value {
        self.begin(false).create("fine", json!({}), Value::Null).check("stuck", &json!({}), Value::Null);
        let request = json!({"urn": urn("stuck")});
        self.start("Create", &request);
        request
    }

    fn text(&self) -> String {
        self.entries.iter().map(|entry| format!("{entry}\n")).collect()
    }
}

/// All that the files under a folder hold.
fn everything_in(folder: &std::path::Path) -> String {
    let read = |path: std::path::PathBuf| {
        if path.is_dir() { everything_in(&path) } else { std::fs::read_to_string(path).unwrap() }
    };
    std::fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}
