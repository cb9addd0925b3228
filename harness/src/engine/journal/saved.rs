//! Reads the journal of a run that is over.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{self, File, TryLockError},
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use bytes::Bytes;
use indexmap::IndexMap;
use model::{spec::ProviderSpec, text::matches_wildcard, timeline::RunInfo, urn::Urn};
use prost::Message;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    EXTENSION,
    entry::{JournalChange, JournalEntry},
};
use crate::engine::state::{Origin, State};

/// Which run a journal is of, and how to start its providers.
#[derive(Serialize, Deserialize)]
pub struct JournalHeader {
    pub scenario: String,
    pub started: String,
    pub dir: PathBuf,
    pub providers: IndexMap<String, ProviderSpec>,
    /// A digest of each variable that the providers inherited.
    inherited: BTreeMap<String, String>,
}

pub struct SavedJournal {
    pub header: JournalHeader,
    pub(super) states: Vec<Arc<State>>,
    pub(super) uncertain: BTreeMap<Urn, Option<Arc<State>>>,
    /// Locked.
    pub(super) file: File,
}

fn inherited(providers: &IndexMap<String, ProviderSpec>) -> BTreeMap<String, String> {
    let patterns = || providers.values().flat_map(|spec| &spec.environment.inherit);
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let chosen = named.filter(|(name, _)| patterns().any(|pattern| matches_wildcard(pattern, name)));
    chosen.map(|(name, value)| (name, hex::encode(Sha256::digest(value.as_encoded_bytes())))).collect()
}

impl JournalHeader {
    pub(super) fn new(info: &RunInfo, dir: &Path, providers: &IndexMap<String, ProviderSpec>) -> Self {
        let (scenario, started, dir) =
            (info.scenario.clone(), info.started.clone(), dir.to_string_lossy().into_owned().into());
        Self { scenario, started, dir, providers: providers.clone(), inherited: inherited(providers) }
    }

    /// The inherited variables that are not now what they were. They may lead to another account or cluster.
    pub fn changed_variables(&self) -> BTreeSet<String> {
        let now = inherited(&self.providers);
        now.keys()
            .chain(self.inherited.keys())
            .filter(|name| now.get(*name) != self.inherited.get(*name))
            .cloned()
            .collect()
    }
}

impl SavedJournal {
    /// The paths of all the user's journals.
    pub fn paths() -> anyhow::Result<Vec<PathBuf>> {
        let folder = super::folder()?;
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let paths = entries.flatten().map(|entry| entry.path());
        let journals: BTreeSet<_> =
            paths.filter(|path| path.extension().is_some_and(|ending| ending == EXTENSION)).collect();
        Ok(journals.into_iter().collect())
    }

    /// None while its run is alive, and once it has gone.
    pub fn open(path: &Path) -> anyhow::Result<Option<Self>> {
        let read = || -> anyhow::Result<_> {
            let file = match File::options().read(true).append(true).open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file?,
            };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => Ok(None),
                locked => Self::replay(locked.map(|()| file)?).map(Some),
            }
        };
        read().with_context(|| format!("cannot read the journal {}", path.display()))
    }

    fn replay(mut file: File) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let (length, mut rest) = (bytes.len(), Bytes::from(bytes));
        let (mut header, mut lists, mut stored, mut uncertain) = (None, Vec::new(), IndexMap::new(), BTreeMap::new());
        // A kill may have cut the last entry short.
        while prost::decode_length_delimiter(&rest[..])
            .is_ok_and(|size| size.saturating_add(prost::length_delimiter_len(size)) <= rest.len())
        {
            match JournalEntry::decode_length_delimited(&mut rest)?.what {
                Some(JournalChange::Header(json)) => header = Some(json),
                Some(JournalChange::List(list)) => lists.push(list.urns.into_iter().map(Urn::from).collect()),
                Some(JournalChange::Put(state) | JournalChange::Spare(state)) => {
                    _ = stored.insert(state.key.clone(), Some(state))
                }
                // The others keep their order.
                Some(JournalChange::Forget(key)) => _ = stored.get_mut(&key).map(Option::take),
                Some(JournalChange::GuardedCreate(state)) => {
                    let state = state.into_state(&lists);
                    uncertain.insert(state.urn.clone(), Some(Arc::new(state)));
                }
                Some(JournalChange::CreateBegan(urn)) => _ = uncertain.entry(Urn::from(urn)).or_default(),
                Some(JournalChange::CreateEnded(urn)) => _ = uncertain.remove(&*urn),
                None => {}
            }
        }
        let header = serde_json::from_str(&header.context("it has no header")?)?;
        file.set_len((length - rest.len()) as u64)?;
        let states = stored.into_values().flatten().map(|state| Arc::new(state.into_state(&lists))).collect();
        Ok(Self { header, states, uncertain, file })
    }

    /// How many resources the run made that exist, or may.
    pub fn resources(&self) -> usize {
        self.states.iter().filter(|state| state.is_managed() && state.origin == Origin::Created).count()
            + self.uncertain.len()
    }
}
