//! Invariant: a session that a live process has loaded is not swept, even while that process is suspended.
//!
//! Each process marks the sessions that it loads with the ID of its [`ProcessLock`].

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use onemcp_system::process_lock::ProcessLock;

const MARKER_PREFIX: &str = "holder.";

pub(super) struct SessionHolders(ProcessLock);

impl SessionHolders {
    pub fn new(home: &Path) -> Self {
        Self(ProcessLock::new(home))
    }

    /// Marks the session in `session_directory` as loaded by this process.
    pub fn hold(&self, session_directory: &Path) -> io::Result<()> {
        self.0.acquire()?;
        File::create(self.get_marker_path(session_directory)).map(drop)
    }

    /// Removes this process's mark from a session that it has unloaded.
    pub fn release(&self, session_directory: &Path) {
        let _ = fs::remove_file(self.get_marker_path(session_directory));
    }

    pub fn is_held(&self, session_directory: &Path) -> bool {
        fs::read_dir(session_directory).into_iter().flatten().flatten().any(|entry| {
            let name = entry.file_name();
            let process_id = name.to_str().and_then(|name| name.strip_prefix(MARKER_PREFIX));
            process_id.is_some_and(|process_id| self.0.is_alive(process_id))
        })
    }

    pub fn remove_stale_locks(&self) {
        self.0.remove_stale_locks();
    }

    fn get_marker_path(&self, session_directory: &Path) -> PathBuf {
        session_directory.join(format!("{MARKER_PREFIX}{}", self.0.id()))
    }
}
