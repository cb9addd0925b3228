//! Node's profiles, which V8 takes from inside: reading its stack from outside would cost it too much.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs, io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use stacks::{Author, Frame, Stack};
use tempfile::TempDir;

const SCRIPT: &str = "profile.cjs";

/// A folder with the script that each Node process loads, and into which that writes `PID.json` as the process ends.
#[derive(Clone)]
pub struct NodeProfiles(Arc<TempDir>);

/// V8's profile, with the time at which it ended.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    nodes: Vec<Node>,
    samples: Vec<u32>,
    time_deltas: Vec<i64>,
    start_time: i64,
    end_time: i64,
    /// Milliseconds since 1970.
    ended: u64,
}

#[derive(Deserialize)]
struct Node {
    id: u32,
    function: String,
    file: String,
    line: u32,
    children: Vec<u32>,
}

impl NodeProfiles {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("pulumi-stress-").tempdir()?;
        fs::write(folder.path().join(SCRIPT), include_str!("profile.cjs"))?;
        Ok(Self(Arc::new(folder)))
    }

    pub fn prepare(&self, env: &mut BTreeMap<OsString, OsString>) {
        let script = serde_json::Value::from(self.0.path().join(SCRIPT).to_string_lossy());
        env.entry("NODE_OPTIONS".into()).or_default().push(format!(" --require {script}"));
    }

    /// Those in which it was not idle. None at all if it was killed.
    pub fn samples(&self, pid: i32) -> Vec<(SystemTime, Stack)> {
        let bytes = fs::read(self.0.path().join(format!("{pid}.json"))).unwrap_or_default();
        let saved: Saved = serde_json::from_slice(&bytes).unwrap_or_default();
        let nodes: HashMap<_, _> = saved.nodes.iter().map(|node| (node.id, node)).collect();
        let parents: HashMap<_, _> =
            saved.nodes.iter().flat_map(|node| node.children.iter().map(move |child| (*child, node))).collect();
        let frame = |Node { function, file, line, .. }: &Node| {
            let frame = Frame::script(if function.is_empty() { "<anonymous>" } else { function }, file, *line);
            if file.is_empty() || file.ends_with(SCRIPT) { Frame { author: Author::Runtime, ..frame } } else { frame }
        };
        let (mut at, ended) = (saved.start_time, SystemTime::UNIX_EPOCH + Duration::from_millis(saved.ended));
        let samples = saved.samples.iter().zip(&saved.time_deltas).filter_map(|(id, delta)| {
            at += delta;
            let leaf = nodes.get(id).filter(|leaf| leaf.function != "(idle)")?;
            let path = std::iter::successors(Some(*leaf), |node| parents.get(&node.id).copied());
            let frames = path.take(nodes.len()).filter(|node| node.function != "(root)").map(frame);
            Some((ended - Duration::from_micros((saved.end_time - at).max(0) as u64), Stack(frames.collect())))
        });
        samples.collect()
    }
}
