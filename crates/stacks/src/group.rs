//! Threads or goroutines that have the same state and stack.

use serde::{Deserialize, Serialize};

use crate::{Author, Frame, Stack};

const FRAMES_SHOWN: usize = 5;
/// A provider's methods, as gRPC names them.
const PROVIDER_METHODS: &str = "Call Check CheckConfig Configure Construct Create Delete Diff DiffConfig GetMapping \
    GetMappings GetSchema Handshake Invoke Parameterize Read Update";
/// Python or Node serves a call under a frame in one of these.
const SERVER_FILES: [&str; 6] = [
    "grpc/_server.py",
    "@grpc/grpc-js/",
    "/provider/server.",
    "/provider/experimental/",
    "pulumi/dynamic/",
    "/dynamic-provider/",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub count: usize,
    /// The number of each thread or goroutine, or 0 where the runtime does not tell it. A record keeps only a few.
    pub ids: Vec<u64>,
    /// In the runtime's words, such as `running` or `chan receive`.
    pub state: String,
    /// They use the CPU, or wait only for their turn on it.
    pub is_running: bool,
    pub stack: Stack,
    /// The `go` statement.
    pub creator: Option<Frame>,
    /// One of them has been waiting for at least this long. Go notes that at each garbage collection.
    pub waited_seconds: Option<u64>,
}

impl Group {
    pub fn goroutine(id: u64, state: &str, stack: Stack, creator: Option<Frame>) -> Self {
        let is_running =
            ["running", "runnable", "preempted", "copystack", "GC assist"].iter().any(|name| state.starts_with(name));
        Self { count: 1, ids: vec![id], state: state.into(), is_running, stack, creator, waited_seconds: None }
    }

    pub fn thread(id: u64, is_running: bool, stack: Stack) -> Self {
        let state = if is_running { "running" } else { "waiting" }.into();
        Self { count: 1, ids: vec![id], state, is_running, stack, ..Self::default() }
    }

    /// The same, for all of these threads.
    pub fn shared_by(self, ids: Vec<u64>) -> Self {
        Self { count: ids.len(), ids, ..self }
    }

    /// The innermost frame of the program's own code, or else the statement that started these goroutines.
    pub fn site(&self) -> Option<&Frame> {
        let frames = || self.stack.0.iter().chain(&self.creator);
        frames().find(|frame| frame.is_own()).or_else(|| frames().find(|frame| frame.author != Author::Runtime))
    }

    /// The `file:line` of [`Self::site`], if its line is known.
    pub fn place(&self) -> Option<String> {
        self.site().filter(|frame| frame.line > 0).map(Frame::place)
    }

    pub fn has_own_code(&self) -> bool {
        self.site().is_some_and(Frame::is_own)
    }

    /// The first few frames from the site outwards.
    pub fn telling_frames(&self) -> Vec<String> {
        let first = |keep: fn(&Frame) -> bool| {
            // Go's compiler wraps what a `go` statement calls.
            let kept = self.stack.0.iter().filter(|frame| keep(frame) && !frame.function.contains(".gowrap"));
            Some(kept.take(FRAMES_SHOWN).map(Frame::call).collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
        };
        let mut lines =
            first(Frame::is_own).or_else(|| first(|frame| frame.author != Author::Runtime)).or_else(|| first(|_| true));
        if let Some(creator) = self.creator.as_ref().filter(|creator| creator.is_own()) {
            lines.get_or_insert_default().push(format!("started by {}", creator.call()));
        }
        lines.unwrap_or_default()
    }

    /// The gRPC method that it serves.
    pub fn method(&self) -> Option<&str> {
        let frames = &self.stack.0;
        // Go's generated handlers are named `_Service_Method_Handler`. A stream's may be there for the process's life.
        let is_stream = || frames.iter().any(|frame| frame.function.ends_with(".processStreamingRPC"));
        let generated = frames.iter().find_map(|frame| frame.function.strip_suffix("_Handler")?.rsplit_once('_'));
        let generated = generated.filter(|(service, _)| service.ends_with("_ResourceProvider") || !is_stream());
        let is_server = |frame: &Frame| {
            frame.function.contains("ResourceProvider>::") || SERVER_FILES.iter().any(|file| frame.file.contains(file))
        };
        generated.map(|(_, method)| method).or_else(|| {
            frames.iter().any(is_server).then_some(())?;
            let theirs = frames.iter().rev().filter(|frame| matches!(frame.author, Author::User | Author::Sdk));
            theirs.into_iter().find_map(|frame| provider_method(&frame.function))
        })
    }

    /// The method of a provider or policy pack whose response it waits for, going by Go's generated client.
    pub fn awaited_method(&self) -> Option<&str> {
        let clients = [".(*resourceProviderClient).", ".(*analyzerClient)."];
        self.stack.0.iter().find_map(|frame| Some(clients.iter().find_map(|it| frame.function.split_once(it))?.1))
    }

    /// Whether it is Pulumi's CLI, waiting for its user to confirm something or to type a passphrase.
    pub fn is_prompting(&self) -> bool {
        let prompts = ["github.com/AlecAivazis/survey", "/cmdutil.ReadConsole", "/cmdutil.readConsole"];
        self.stack.0.iter().any(|frame| prompts.iter().any(|prompt| frame.function.contains(prompt)))
    }

    pub(crate) fn is_main(&self) -> bool {
        self.stack.0.iter().any(|frame| frame.function == "main.main")
    }
}

/// The method that a function such as `Object.create`, `check_config` or `<P as ResourceProvider>::diff` is named for.
fn provider_method(function: &str) -> Option<&'static str> {
    let function = function.split(" [as ").next()?;
    let name = function.rsplit(['.', ':']).find(|part| !part.is_empty() && !part.starts_with('{'))?.replace('_', "");
    PROVIDER_METHODS.split_whitespace().find(|method| method.eq_ignore_ascii_case(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn method(frames: &[(&str, &str)]) -> Option<String> {
        let stack = Stack(frames.iter().map(|(function, file)| Frame::script(function, file, 1)).collect());
        Group::thread(1, true, stack).method().map(str::to_owned)
    }

    #[test]
    fn the_method_is_the_outermost_function_with_its_name_under_a_server() {
        let python = ("_call_behavior", "/v/site-packages/grpc/_server.py");
        assert_eq!(method(&[("read", "/a/p.py"), ("CheckConfig", "/a/p.py"), python]).unwrap(), "CheckConfig");
        let node = ("Server.<anonymous>", "/a/node_modules/@pulumi/provider/server.ts");
        assert_eq!(method(&[("tidy", "/a/p.js"), ("Object.create", "/a/p.js"), node]).unwrap(), "Create");
        assert_eq!(method(&[("<p::P as rpc::ResourceProvider>::diff::{{closure}}", "/p.rs")]).unwrap(), "Diff");
    }

    #[test]
    fn a_function_named_create_is_no_method_by_itself() {
        assert_eq!(method(&[("create", "/a/main.py"), ("<module>", "/a/main.py")]), None);
    }
}
