//! What `echo` is told when it starts, and what it tells in return.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use model::{
    spec::SdkFolders,
    timeline::{StandIn, Subject},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value};

/// By token.
type Canned = BTreeMap<String, Map<String, Value>>;

/// The file that `--canned` names. A scenario gives the first group of keys, and the engine adds the second.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub invokes: Canned,
    pub components: Canned,
    pub outputs: Canned,
    /// A package's schema.
    pub schema: Option<PathBuf>,
    /// A `PULUMI_DEBUG_GRPC` log.
    pub log: Option<PathBuf>,
    /// By token, the paths of the outputs that a Pulumi YAML program refers to. A path has keys and indices.
    pub referred: BTreeMap<String, Vec<Vec<Value>>>,

    pub seed: u64,
    /// The folder of the program's source.
    pub program: Option<PathBuf>,
    pub sdks: Option<SdkFolders>,
    /// The outputs of the resources in the state that the run started from, by URN.
    pub state: HashMap<String, Map<String, Value>>,
    /// If every package but these is served by `echo`, a component can register resources at no risk.
    pub real_packages: Option<Vec<String>>,
    /// The file to which it appends a [`StandIn`] for each thing that it fakes.
    pub report: Option<PathBuf>,
}

impl Settings {
    pub fn canned(&self, subject: Subject, token: &str) -> Option<&Map<String, Value>> {
        match subject {
            Subject::Function => self.invokes.get(token),
            Subject::Component => self.components.get(token).or(self.outputs.get(token)),
            Subject::Resource => self.outputs.get(token),
        }
    }
}

/// Of each type, how many hollow components are named.
const NAMED_COMPONENTS: usize = 3;
const LONGEST_SAMPLE: usize = 1_000;

/// Tells each fact once.
#[derive(Default)]
pub struct Report {
    file: Option<fs::File>,
    told: Mutex<HashMap<(std::mem::Discriminant<StandIn>, String), usize>>,
}

impl Report {
    pub fn open(path: Option<&Path>) -> std::io::Result<Self> {
        let file = path.map(|path| fs::File::options().create(true).append(true).open(path)).transpose()?;
        Ok(Self { file, ..Self::default() })
    }

    pub fn tell(&self, token: &str, mut fact: StandIn) {
        let Some(mut file) = self.file.as_ref() else { return };
        let most = if matches!(fact, StandIn::Hollow { .. }) { NAMED_COMPONENTS } else { 1 };
        let mut told = self.told.lock();
        let count = told.entry((std::mem::discriminant(&fact), token.to_owned())).or_default();
        *count += 1;
        if *count <= most {
            if let StandIn::MadeUp { sample, .. } = &mut fact {
                sample.retain(|_, value| value.to_string().len() <= LONGEST_SAMPLE);
                sample.values_mut().for_each(|value| *value = pulumi_stress_proto::special::revealed(value).clone());
            }
            // One write, since the providers of a run share the file. If it fails, the response is still of use.
            let _ = file.write_all(format!("{}\n", serde_json::json!(fact)).as_bytes());
        }
    }
}
