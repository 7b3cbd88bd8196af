//! Stores each session in a directory, which is created when there is something to store.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use onemcp_system::fs::{create_private_dir, write_private};
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;
use onemcp_vfs::SessionFiles;
use tokio::task::spawn_blocking;

use super::holders::SessionHolders;
use super::id::{SessionKind, is_session_id, parse_session_kind};
use super::record::SessionRecord;
use super::store::{IsSessionLoaded, SessionStore, StoreFuture};

const RECORD_FILE: &str = "session.json";
/// The name of a session's directory while it is being removed.
const REMOVED_PREFIX: &str = ".removed-";
/// A directory without a record belongs to a session's first run, which is either still active or was killed.
/// It is removed after this long.
const ORPHAN_TTL: Duration = Duration::from_hours(24);

pub struct DiskSessionStore {
    root: PathBuf,
    holders: Arc<SessionHolders>,
}

impl DiskSessionStore {
    pub fn new(home: &Path) -> Self {
        let root = home.join("sessions");
        // Other local users must not read session files. If this fails, the first write reports the cause.
        let _ = create_private_dir(&root);
        Self { root, holders: Arc::new(SessionHolders::new(home)) }
    }

    /// Returns the IDs of the stored sessions, sorted.
    pub fn list_ids(&self) -> io::Result<Vec<String>> {
        let names =
            fs::read_dir(&self.root)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut ids: Vec<_> = names.filter(|name| is_session_id(name)).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Removes a session atomically. Returns false if it is not stored.
    pub fn remove(&self, id: &str) -> io::Result<bool> {
        if is_session_id(id) { remove_directory(&self.root.join(id)) } else { Ok(false) }
    }

    /// Runs `operation` on `path` on a blocking thread.
    fn run_blocking<T: Send + 'static>(
        path: PathBuf,
        operation: impl FnOnce(&Path) -> anyhow::Result<T> + Send + 'static,
    ) -> StoreFuture<'static, T> {
        async move { spawn_blocking(move || operation(&path)).await? }.boxed()
    }
}

impl SessionStore for DiskSessionStore {
    fn create_files(&self, id: &str) -> SessionFiles {
        SessionFiles::new(self.root.join(id))
    }

    fn load_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, SessionFiles> {
        let (holders, files) = (self.holders.clone(), self.create_files(id));
        Self::run_blocking(self.root.join(id), move |directory| {
            if directory.join(RECORD_FILE).exists() {
                holders.hold(directory)?;
            }
            Ok(files)
        })
    }

    fn has_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, bool> {
        Self::run_blocking(self.root.join(id), |directory| Ok(directory.exists()))
    }

    fn read_record<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<SessionRecord>> {
        Self::run_blocking(self.root.join(id), read_record_file)
    }

    fn write_record<'a>(&'a self, id: &'a str, record: SessionRecord) -> StoreFuture<'a, ()> {
        let holders = self.holders.clone();
        Self::run_blocking(self.root.join(id), move |directory| {
            create_private_dir(directory)?;
            holders.hold(directory)?;
            Ok(write_private(&directory.join(RECORD_FILE), serde_json::to_vec(&record)?)?)
        })
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        let holders = self.holders.clone();
        Self::run_blocking(self.root.join(id), move |directory| {
            holders.release(directory);
            Ok(remove_directory(directory).map(drop)?)
        })
    }

    fn remove_expired(&self, is_loaded: IsSessionLoaded) -> StoreFuture<'_, ()> {
        let holders = self.holders.clone();
        Self::run_blocking(self.root.clone(), move |root| {
            remove_expired_directories(root, &is_loaded, &holders)
        })
    }
}

/// Returns false if `directory` does not exist.
fn remove_directory(directory: &Path) -> io::Result<bool> {
    let removed = directory.with_file_name(format!("{REMOVED_PREFIX}{}", random_id()));
    match fs::rename(directory, &removed) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        // If this fails or is interrupted, the next sweep finishes it.
        renamed => renamed.map(|()| drop(fs::remove_dir_all(removed))).map(|()| true),
    }
}

fn read_record_file(directory: &Path) -> anyhow::Result<Option<SessionRecord>> {
    match fs::read(directory.join(RECORD_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => SessionRecord::parse(&bytes?).map(Some),
    }
}

fn remove_expired_directories(
    root: &Path,
    is_loaded: &IsSessionLoaded,
    holders: &SessionHolders,
) -> anyhow::Result<()> {
    holders.remove_stale_locks();
    for entry in fs::read_dir(root)?.flatten() {
        let id = entry.file_name().to_string_lossy().into_owned();
        if id.starts_with(REMOVED_PREFIX) {
            let _ = fs::remove_dir_all(entry.path());
        }
        if matches!(parse_session_kind(&id), None | Some(SessionKind::Named)) || is_loaded(&id) {
            continue;
        }
        let is_expired = match read_record_file(&entry.path()) {
            Ok(Some(record)) => record.expires_at < now_ms(),
            _ => {
                entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok())
                    > Some(ORPHAN_TTL)
            }
        };
        holders.release(&entry.path());
        if is_expired && !holders.is_held(&entry.path()) {
            // Another process that shares the directory may be removing it too.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
