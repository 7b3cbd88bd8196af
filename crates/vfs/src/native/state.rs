//! `files.state`: the inter-process lock, the session's usage totals, and the undo log.
//!
//! Its first line is a fixed-width [`Header`]. Each further line is a step of the change in progress, logged
//! before the step is performed. Rewriting the header, which is one small write, commits the change. The next
//! lock holder undoes the steps of an uncommitted change, so a process may be killed at any time. The log is
//! not synced: [`SessionFiles::sync`](super::SessionFiles::sync) protects finished changes from a power failure.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, OpenOptions};
use onemcp_system::fs::create_private_dir;
use serde::{Deserialize, Serialize};

use super::disk::remove_entry;
use crate::volume::Usage;

pub(super) const FILES: &str = "files";
pub(super) const STAGING: &str = "tmp";
pub(super) const STATE: &str = "files.state";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 128;
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Header {
    version: u32,
    /// Increases with each change and exceeds every file's timestamp. Zero only for a session with no
    /// directory.
    pub revision: u64,
    #[serde(flatten)]
    pub usage: Usage,
}

/// A step that can be undone whether or not it was performed. Paths are relative to the session's directory.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Step {
    #[serde(rename = "made")]
    Created {
        path: String,
    },
    Moved {
        from: String,
        to: String,
    },
    #[serde(rename = "grew")]
    Appended {
        path: String,
        size: u64,
        #[serde(rename = "stamp")]
        modified_us: u64,
    },
}

/// The state file, locked until this is dropped.
pub(super) struct State {
    file: File,
    pub dir: Dir,
    pub header: Header,
    /// The header is missing or steps follow it, so [`State::recover`] must run before any use.
    pub needs_recovery: bool,
}

impl State {
    /// Locks for reading. `None` if the session has no directory.
    pub async fn lock_shared(path: &Path) -> io::Result<Option<Self>> {
        match Dir::open_ambient_dir(path, cap_std::ambient_authority()) {
            Ok(dir) => Self::lock(dir, File::try_lock_shared).await.map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Locks for writing, creating the directory if necessary.
    pub async fn lock_exclusive(path: &Path) -> io::Result<Self> {
        let open = || Dir::open_ambient_dir(path, cap_std::ambient_authority());
        Self::lock(open().or_else(|_| create_private_dir(path).and_then(|()| open()))?, File::try_lock).await
    }

    async fn lock(dir: Dir, try_lock: fn(&File) -> Result<(), TryLockError>) -> io::Result<Self> {
        let file = dir.open_with(STATE, OpenOptions::new().read(true).write(true).create(true))?.into_std();
        let started = Instant::now();
        // Contention needs another process and is rare, so polling is cheaper than a blocking thread.
        while let Err(error) = try_lock(&file) {
            match error {
                TryLockError::WouldBlock if started.elapsed() < LOCK_TIMEOUT => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                error => return Err(error.into()),
            }
        }
        let mut start = [0; HEADER_BYTES + 1];
        let length = (&file).read(&mut start)?;
        let header: Option<Header> = serde_json::from_slice(&start[..length.min(HEADER_BYTES)]).ok();
        if header.is_some_and(|header| header.version != VERSION) {
            return Err(io::Error::other(format!("{STATE} was written by another version of 1mcp")));
        }
        Ok(Self {
            file,
            dir,
            header: header.unwrap_or_default(),
            needs_recovery: header.is_none() || length > HEADER_BYTES,
        })
    }

    /// Whether the totals are unknown, as in a new directory.
    pub fn is_new(&self) -> bool {
        self.header.version == 0
    }

    /// Logs a step before it is performed.
    pub fn log(&self, step: &Step) -> io::Result<()> {
        let mut line = serde_json::to_vec(&(self.header.revision, step))?;
        line.push(b'\n');
        (&self.file).seek(SeekFrom::End(0))?;
        (&self.file).write_all(&line)
    }

    pub fn has_steps(&self) -> io::Result<bool> {
        Ok(self.file.metadata()?.len() > HEADER_BYTES as u64)
    }

    /// Makes the logged steps final.
    pub fn commit(&mut self, revision: u64, usage: Usage) -> io::Result<()> {
        let header = Header { version: VERSION, revision, usage };
        let line = format!("{:width$}\n", serde_json::to_string(&header)?, width = HEADER_BYTES - 1);
        self.file.rewind()?;
        self.file.write_all(line.as_bytes())?;
        self.header = header;
        Ok(())
    }

    /// Truncates the log. The staged files that it refers to must already be deleted.
    pub fn clear(&self) -> io::Result<()> {
        self.file.set_len(if self.is_new() { 0 } else { HEADER_BYTES as u64 })
    }

    /// Undoes the steps of an uncommitted change in reverse order, and empties the staging directory.
    pub fn recover(&mut self) -> io::Result<()> {
        let mut log = Vec::new();
        self.file.seek(SeekFrom::Start(HEADER_BYTES as u64))?;
        self.file.read_to_end(&mut log)?;
        let mut end = HEADER_BYTES + log.len();
        for line in log.split_inclusive(|byte| *byte == b'\n').rev() {
            if let Ok((revision, step)) = serde_json::from_slice::<(u64, Step)>(line)
                && revision == self.header.revision
            {
                ignore_not_found(self.undo(step))?;
                // Truncate after each step: if recovery is interrupted, undoing a step twice could undo an
                // earlier one.
                self.file.set_len((end - line.len()) as u64)?;
            }
            end -= line.len();
        }
        ignore_not_found(self.dir.remove_dir_all(STAGING))?;
        self.dir.create_dir_all(STAGING)?;
        self.dir.create_dir_all(FILES)?;
        self.needs_recovery = false;
        self.clear()
    }

    fn undo(&self, step: Step) -> io::Result<()> {
        match step {
            Step::Created { path } => remove_entry(&self.dir, &path),
            Step::Moved { from, to } => self.dir.rename(to, &self.dir, from),
            Step::Appended { path, size, modified_us } => {
                let file = self.dir.open_with(path, OpenOptions::new().write(true))?.into_std();
                file.set_len(size)?;
                file.set_modified(to_system_time(modified_us))
            }
        }
    }

    /// Returns a timestamp newer than that of any file in the session, even if the clock has gone backwards.
    pub fn next_timestamp(&self) -> u64 {
        let now = onemcp_system::time::now().as_micros() as u64;
        now.max(self.header.revision + 1)
    }
}

pub(super) fn to_system_time(modified_us: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(modified_us)
}

pub(super) fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
