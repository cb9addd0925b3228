//! What a run has made, on disk, so that `cleanup` can finish for a run that was killed.
//!
//! Delete needs a resource's inputs and outputs, secrets and all. So a journal is private to its user, and is kept
//! apart from results and from the cache, which CI systems copy around. It is only ever appended to.

mod entry;
mod saved;

use std::{
    collections::HashMap,
    env,
    fs::{self, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Context;
use entry::{JournalChange, JournalEntry, List, ResourceKey, StoredResource};
use prost::Message;
pub use saved::{JournalHeader, SavedJournal};

use model::{
    spec::{ProviderSource, ProviderSpec},
    timeline::{EngineEvent, EventKind},
    urn::{self, Urn},
};
use recorder::Recorder;

use super::{
    Deployment, Failed,
    state::{Origin, State},
};

const EXTENSION: &str = "journal";

#[derive(Default)]
pub struct Journal {
    /// None until a step may change something, and after a write has failed.
    recorder: Option<Recorder>,
    /// For each key of `providers`, whether its resources end with the run anyway.
    temporary: HashMap<String, bool>,
    /// Entries wait here until there is a resource, so most runs never make a file.
    pending: Vec<u8>,
    /// Locked for as long as its run lives.
    file: Option<(PathBuf, File)>,
    has_failed: bool,
    /// The number of each list of dependencies, by its address. Holding the list keeps that address from being reused.
    lists: HashMap<usize, (u32, Arc<[Urn]>)>,
}

/// `pulumi-stress` in the user's folder for state.
pub fn folder() -> anyhow::Result<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
    let state = chosen.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.context("there is no home folder: set XDG_STATE_HOME")?.join("pulumi-stress"))
}

/// Whether all that a provider makes is in its memory, or in the run's throwaway folders.
fn is_temporary(spec: &ProviderSpec, tmp: &Path) -> bool {
    let is_in_tmp = |value: &serde_json::Value| value.as_str().is_some_and(|path| Path::new(path).starts_with(tmp));
    match spec.source {
        ProviderSource::Echo(_) => true,
        ProviderSource::Reference => spec.config.get("stateDir").is_none_or(is_in_tmp),
        _ => false,
    }
}

/// Whether `cleanup` would delete it, unless something needs it.
fn is_deletable(state: &State) -> bool {
    state.is_managed() && state.origin == Origin::Created && !state.options.protect && !state.options.retain_on_delete
}

fn is_stored_alike(a: &State, b: &State) -> bool {
    // Long lists are shared by many resources, and storing one again costs less than comparing it for each.
    let is_same_list = |(a, b): (&Arc<[Urn]>, &Arc<[Urn]>)| Arc::ptr_eq(a, b) || a.len() <= 16 && a == b;
    let (lists, other_lists) = (&a.links.dependencies, &b.links.dependencies);
    (&a.inputs, &a.outputs, &a.provider, &a.options) == (&b.inputs, &b.outputs, &b.provider, &b.options)
        && (a.origin, &a.links.parent, &a.links.by_input) == (b.origin, &b.links.parent, &b.links.by_input)
        && lists.len() == other_lists.len()
        && lists.iter().zip(other_lists).all(is_same_list)
}

impl Journal {
    /// A resource that ends with the run matters only if it is protected, for what it needs.
    fn covers(&self, state: &State) -> bool {
        self.is_on_for(&state.urn) || self.recorder.is_some() && state.options.protect
    }

    fn is_on_for(&self, urn: &str) -> bool {
        let listed = self.temporary.get(urn::package_of(urn::type_of(urn)));
        self.recorder.is_some() && listed.or(self.temporary.get(model::spec::EVERY_PACKAGE)) != Some(&true)
    }

    /// `previous` is what the stack held under the same URN, unless that is still to be deleted. `is_existing` says
    /// that the URN is of the state that the run started with.
    pub fn put(&mut self, state: &State, previous: Option<&State>, is_existing: bool) {
        let is_covered = self.covers(state);
        if let Some(previous) = previous.filter(|previous| self.covers(previous)) {
            if !is_covered || previous.id != state.id {
                self.forget(previous);
            } else if is_stored_alike(previous, state) {
                return;
            }
        }
        if is_covered {
            let stored = self.stored(state, is_existing);
            let may_be_deleted = is_deletable(state) && !is_existing;
            let needs_bags = may_be_deleted || urn::is_provider(&state.urn);
            self.append(
                if needs_bags { JournalChange::Put(stored) } else { JournalChange::Spare(stored.without_bags()) },
                may_be_deleted,
            );
        }
    }

    pub fn forget(&mut self, state: &State) {
        if self.covers(state) {
            self.append(JournalChange::Forget(ResourceKey::of(state)), false);
        }
    }

    /// A Create is about to be sent. `guarded` is the resource, if `cleanup` must keep what it needs.
    pub fn begin_create(&mut self, urn: &str, guarded: Option<&State>, is_existing: bool) {
        if let Some(state) = guarded.filter(|state| self.covers(state)) {
            let stored = self.stored(state, is_existing).without_bags();
            self.append(JournalChange::GuardedCreate(stored), false);
        }
        if self.is_on_for(urn) {
            self.append(JournalChange::CreateBegan(urn.into()), true);
        }
    }

    pub fn end_create(&mut self, urn: &str, guarded: Option<&State>) {
        if self.is_on_for(urn) || guarded.is_some_and(|state| self.covers(state)) {
            self.append(JournalChange::CreateEnded(urn.into()), false);
        }
    }

    fn stored(&mut self, state: &State, is_existing: bool) -> StoredResource {
        StoredResource::of(
            state,
            state.links.dependencies.iter().map(|list| self.number_of(list)).collect(),
            is_existing,
        )
    }

    fn number_of(&mut self, list: &Arc<[Urn]>) -> u32 {
        if let Some((number, _)) = self.lists.get(&list.as_ptr().addr()) {
            return *number;
        }
        let number = self.lists.len() as u32;
        self.lists.insert(list.as_ptr().addr(), (number, list.clone()));
        self.append(JournalChange::List(List { urns: list.iter().map(ToString::to_string).collect() }), false);
        number
    }

    /// One write and no sync: the kernel keeps what a killed process has written.
    fn append(&mut self, change: JournalChange, needs_file: bool) {
        JournalEntry { what: Some(change) }.encode_length_delimited(&mut self.pending).expect("a Vec grows");
        if (needs_file || self.file.is_some())
            && let Err(error) = self.write()
            && let Some(recorder) = self.recorder.take()
        {
            self.has_failed = true;
            recorder.record(EventKind::Engine(EngineEvent::JournalUnwritable { error: format!("{error:#}") }));
        }
    }

    fn write(&mut self) -> anyhow::Result<()> {
        let (path, file) = match &mut self.file {
            Some(open) => open,
            None => self.file.insert(create()?),
        };
        file.write_all(&self.pending).with_context(|| format!("cannot write {}", path.display()))?;
        self.pending.clear();
        Ok(())
    }

    /// Ends the run's journal. It stays only if `unwanted` has something that `cleanup` could delete.
    pub fn close(&mut self, unwanted: &[Arc<State>]) {
        let Some((path, _locked)) = self.file.take() else { return };
        match &self.recorder {
            Some(recorder) if unwanted.iter().any(|state| self.covers(state)) => {
                recorder.record(EventKind::Engine(EngineEvent::JournalKept));
            }
            _ => _ = fs::remove_file(path),
        }
    }
}

fn create() -> anyhow::Result<(PathBuf, File)> {
    let folder = folder()?;
    let make = || -> anyhow::Result<_> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // A temporary file is its owner's alone.
        let suffix = format!(".{EXTENSION}");
        let file = tempfile::Builder::new().prefix("").suffix(&suffix).append(true).tempfile_in(&folder)?;
        file.as_file().lock()?;
        let (file, path) = file.keep()?;
        Ok((path, file))
    };
    make().with_context(|| format!("cannot write to {}", folder.display()))
}

impl Deployment {
    /// Says how this step's providers are started.
    pub(super) fn begin_journal(&self) {
        let (engine, providers) = (&self.engine, &self.stack.providers);
        let mut snapshot = engine.snapshot.lock();
        let journal = &mut snapshot.journal;
        if self.preview || journal.has_failed {
            return;
        }
        let temporary =
            providers.iter().map(|(package, spec)| (package.clone(), is_temporary(spec, engine.sandbox.tmp())));
        journal.temporary = temporary.collect();
        let is_new = journal.recorder.replace(engine.recorder.clone()).is_none();
        let header = engine.recorder.with_history(|history| JournalHeader::new(&history.info, &engine.dir, providers));
        journal.append(JournalChange::Header(serde_json::to_string(&header).expect("its keys are text")), false);
        if is_new {
            snapshot.fill_journal();
        }
    }

    /// Takes over a journal, and deletes what is in it.
    pub async fn resume(self: &Arc<Self>, path: &Path) -> Result<(), Failed> {
        let saved = SavedJournal::open(path).and_then(|saved| saved.context("another clean-up has taken it over"));
        let SavedJournal { states, uncertain, file, .. } = saved.map_err(|error| self.control.inconclusive(error))?;
        {
            let mut snapshot = self.engine.snapshot.lock();
            states.into_iter().for_each(|state| snapshot.restore(state, false));
            snapshot.resume_creates(uncertain);
            let (recorder, file) = (Some(self.engine.recorder.clone()), Some((path.to_owned(), file)));
            snapshot.journal = Journal { recorder, file, ..Journal::default() };
        }
        self.clean_up().await;
        if self.engine.needs_clean_up() {
            Err(self.control.fail("a resource could not be deleted".into()))
        } else {
            Ok(())
        }
    }
}
