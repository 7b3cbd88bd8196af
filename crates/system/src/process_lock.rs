//! Tells the processes of one home which of them are alive, including those that are suspended.
//!
//! A process locks one file in `processes/`. The operating system releases the lock when the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::fs::create_private_dir;
use crate::random::random_id;

pub struct ProcessLock {
    directory: PathBuf,
    id: String,
    /// Created on first use, so that a process that stores nothing writes nothing.
    file: Mutex<Option<File>>,
}

impl ProcessLock {
    pub fn new(home: &Path) -> Self {
        Self { directory: home.join("processes"), id: random_id(), file: Mutex::default() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Takes the lock, unless this value already holds it.
    pub fn acquire(&self) -> io::Result<()> {
        let mut held = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if held.is_none() {
            create_private_dir(&self.directory)?;
            // It is locked under a hidden name first, or another process could remove it as stale.
            let file = tempfile::NamedTempFile::new_in(&self.directory)?;
            file.as_file().lock()?;
            *held = Some(file.persist(self.directory.join(&self.id))?);
        }
        Ok(())
    }

    /// Returns true unless the lock `id` is known to be free, so that an I/O error cannot cause a takeover.
    pub fn is_alive(&self, id: &str) -> bool {
        match File::open(self.directory.join(id)) {
            Ok(file) => {
                matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
            }
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    /// Removes the lock files of processes that have ended.
    pub fn remove_stale_locks(&self) {
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|id| !id.starts_with('.') && !self.is_alive(id)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
