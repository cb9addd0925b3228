//! The reference provider's "cloud": a folder with a file for each resource, and nothing in memory.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::Status;

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(bytes = "bytes", tag = "1")]
    pub inputs: Bytes,
    #[prost(uint64, tag = "2")]
    pub revision: u64,
}

pub struct Store {
    folder: PathBuf,
    /// The last suffix tried for an ID that was taken.
    suffix: AtomicU64,
}

/// The first `digits` hexadecimal digits of a hash of `parts`.
pub fn digest(parts: &[&[u8]], digits: usize) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    hex::encode(&hash[..digits / 2])
}

impl Store {
    pub fn open(folder: Option<PathBuf>) -> Result<Self, Status> {
        let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".pulumi-stress-reference")));
        let folder = folder.ok_or_else(|| Status::failed_precondition("there is no home folder: set stateDir"))?;
        let store = Self { folder, suffix: AtomicU64::new(1) };
        fs::create_dir_all(&store.folder).map_err(|error| store.failed(error))?;
        Ok(store)
    }

    /// An ID comes from the user in an import, so it is never a file's name.
    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(digest(&[id.as_bytes()], 32))
    }

    fn failed(&self, error: io::Error) -> Status {
        Status::unknown(format!("cannot keep state in {}: {error}", self.folder.display()))
    }

    /// Adds a resource under `wanted`, or under that with a suffix if it is taken. Gives its ID.
    pub fn add(&self, wanted: &str, record: &Record) -> Result<String, Status> {
        let mut id = wanted.to_owned();
        loop {
            match File::create_new(self.path(&id)).and_then(|mut file| file.write_all(&record.encode_to_vec())) {
                Ok(()) => return Ok(id),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(self.failed(error)),
                Err(_) => id = format!("{wanted}-{}", self.suffix.fetch_add(1, Ordering::Relaxed) + 1),
            }
        }
    }

    /// Writes a resource, unless an earlier process has seeded it. So a deleted one stays gone.
    pub fn seed(&self, id: &str, record: &Record) -> Result<(), Status> {
        let marker = self.path(id).with_extension("seeded");
        if !marker.exists() {
            self.put(id, record)?;
            File::create(marker).map_err(|error| self.failed(error))?;
        }
        Ok(())
    }

    /// Replaces a resource in one step, so that a reader never sees half of it.
    pub fn put(&self, id: &str, record: &Record) -> Result<(), Status> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&record.encode_to_vec())?;
            Ok(file.persist(self.path(id)).map(drop)?)
        };
        write().map_err(|error| self.failed(error))
    }

    pub fn get(&self, id: &str) -> Result<Option<Record>, Status> {
        match fs::read(self.path(id)).and_then(|bytes| Ok(Record::decode(Bytes::from(bytes))?)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| self.failed(error)),
        }
    }

    pub fn remove(&self, id: &str) -> Result<(), Status> {
        match fs::remove_file(self.path(id)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.failed(error)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_outlive_the_store_and_never_share_an_id() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Store::open(Some(folder.path().into())).unwrap();
        let record = Record { revision: 3, ..Default::default() };
        assert_eq!([(); 3].map(|()| open().add("../a", &record).unwrap()), ["../a", "../a-2", "../a-3"]);
        assert_eq!(open().get("../a-2").unwrap(), Some(record));
    }

    #[test]
    fn a_seeded_resource_stays_gone_once_removed() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(Some(folder.path().into())).unwrap();
        store.seed("a", &Record::default()).unwrap();
        assert!(store.get("a").unwrap().is_some());
        store.remove("a").unwrap();
        store.seed("a", &Record::default()).unwrap();
        assert_eq!(store.get("a").unwrap(), None);
    }
}
