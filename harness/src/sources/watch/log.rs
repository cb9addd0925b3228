//! The file to which the watched CLI logs its calls. It holds secrets in clear.

use std::{
    fs::{self, File},
    io::{BufReader, Seek, SeekFrom},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::Context;
use tempfile::TempDir;

use crate::rpc::log::open_private;

pub struct RawLog {
    /// Absolute, since the command may change its folder.
    pub path: PathBuf,
    pub reader: BufReader<File>,
    /// None if the log is to be kept.
    folder: Option<TempDir>,
    /// The command goes on without us.
    pub is_still_written: bool,
}

impl RawLog {
    /// Appends to `kept`, or else to a file that goes when this is dropped.
    pub fn open(kept: Option<&Path>) -> anyhow::Result<Self> {
        let (path, folder) = match kept {
            Some(path) => (path.to_owned(), None),
            None => {
                let private = fs::Permissions::from_mode(0o700);
                let folder = tempfile::Builder::new().prefix("pulumi-stress-watch").permissions(private).tempdir();
                let folder = folder.context("cannot make a temporary folder")?;
                (folder.path().join("grpc.log"), Some(folder))
            }
        };
        let open = || {
            open_private(&path)?;
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::End(0))?;
            std::io::Result::Ok((std::path::absolute(&path)?, BufReader::new(file)))
        };
        let (path, reader) = open().with_context(|| format!("cannot write the gRPC log {}", path.display()))?;
        Ok(Self { path, reader, folder, is_still_written: false })
    }
}

impl Drop for RawLog {
    /// The CLI fails every call that it cannot log, so for one that outlives us the path must go on working.
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take_if(|_| self.is_still_written) {
            let link = folder.keep().join("discard");
            _ = symlink("/dev/null", &link).and_then(|()| fs::rename(link, &self.path));
        }
    }
}
