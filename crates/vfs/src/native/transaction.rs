//! A change to a session's directory. Every step is logged first, so that the change can be rolled back.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};

use bytes::Bytes;
use cap_std::fs::OpenOptions;
use onemcp_protocol::files::WriteMode;

use super::Change;
use super::budget::{IoBudget, unwrap_ready};
use super::disk::{Disk, convert_io_error};
use super::state::{FILES, STAGING, State, Step, to_system_time};
use crate::sync::Event;
use crate::{CheckedPath, Kind, Meta, Result, Storage};

pub(super) struct Transaction<'a> {
    state: &'a State,
    disk: Disk<'a>,
    observed: bool,
    /// The modification time of files written by the current request.
    modified_us: Cell<u64>,
    done: RefCell<TransactionEffects>,
}

/// The effects of a transaction.
#[derive(Default)]
pub(super) struct TransactionEffects {
    pub events: Vec<Event>,
    /// The same changes in the form that an observer receives.
    pub changes: Vec<Change>,
    /// Replaced and removed entries, kept in the staging directory until the commit.
    pub discarded: Vec<String>,
    pub revision: u64,
}

impl<'a> Transaction<'a> {
    pub fn begin(state: &'a State, observed: bool, budget: &'a IoBudget) -> Result<Self> {
        let disk = Disk::private(state.dir.open_dir(FILES).map_err(convert_io_error("/"))?, budget);
        Ok(Self {
            state,
            disk,
            observed,
            modified_us: Cell::new(state.next_timestamp()),
            done: RefCell::default(),
        })
    }

    /// Ends one request, which has its own timestamp and at most one event. Returns the number of bytes
    /// buffered for an observer.
    pub fn end_request(&self) -> Result<u64> {
        self.modified_us.set(self.modified_us.get() + 1);
        let (mut done, mut buffered_bytes) = (self.done.borrow_mut(), 0);
        if self.observed
            && let Some(event) = done.events.get(done.changes.len()).cloned()
        {
            done.changes.push(match event {
                Event::File { path, size, .. } => {
                    buffered_bytes = size;
                    Change::Written {
                        content: unwrap_ready(self.disk.read(&CheckedPath::mirrored(path.clone()), 0, size))?,
                        path,
                    }
                }
                Event::Directory { path, .. } => Change::Directory { path },
                Event::Removed { path } => Change::Removed { path },
                Event::Renamed { from, to } => Change::Renamed { from, to },
            });
        }
        Ok(buffered_bytes)
    }

    pub fn end(self) -> TransactionEffects {
        TransactionEffects { revision: self.modified_us.get(), ..self.done.into_inner() }
    }

    fn record(&self, event: Event) {
        let events = &mut self.done.borrow_mut().events;
        // A large file arrives as several writes within one request.
        if matches!(events.last(), Some(Event::File { modified_us, .. }) if *modified_us == self.modified_us.get())
        {
            events.pop();
        }
        events.push(event);
    }

    /// Logs that `checked_path` is about to move to the staging directory, and returns its name there.
    fn log_backup(&self, checked_path: &CheckedPath) -> io::Result<String> {
        let discarded = &mut self.done.borrow_mut().discarded;
        let to = format!("{STAGING}/{}", discarded.len());
        self.state.log(&Step::Moved { from: storage_path(checked_path), to: to.clone() })?;
        discarded.push(to.clone());
        Ok(to)
    }

    fn discard(&self, checked_path: &CheckedPath, meta: Meta) -> Result<()> {
        self.disk.budget.spend(if meta.kind == Kind::Directory { u64::MAX } else { meta.size })?;
        let dir = &self.state.dir;
        self.log_backup(checked_path)
            .and_then(|to| dir.rename(storage_path(checked_path), dir, to))
            .map_err(convert_io_error(checked_path.path()))
    }

    /// Creates `directory` and its missing parents.
    fn create_directories(&self, directory: Option<CheckedPath>) -> Result<()> {
        let Some(directory) = directory else { return Ok(()) };
        let mut topmost = None;
        for checked_path in std::iter::successors(Some(directory.clone()), CheckedPath::parent) {
            if self.disk.get_metadata(&checked_path)?.is_some() {
                break;
            }
            topmost = Some(checked_path);
        }
        let Some(topmost) = topmost else { return Ok(()) };
        let logged = self.state.log(&Step::Created { path: storage_path(&topmost) });
        logged
            .and_then(|()| self.state.dir.create_dir_all(storage_path(&directory)))
            .map_err(convert_io_error(directory.path()))
    }

    /// Writes to the staging directory and renames, so that even a reader without the lock sees a complete
    /// file.
    fn replace(&self, checked_path: &CheckedPath, data: &[u8], exists: bool) -> io::Result<()> {
        let (dir, path, staged) = (&self.state.dir, storage_path(checked_path), format!("{STAGING}/new"));
        if exists {
            let backup = self.log_backup(checked_path)?;
            dir.hard_link(&path, dir, &backup).or_else(|_| dir.rename(&path, dir, &backup))?;
        } else {
            self.state.log(&Step::Created { path: path.clone() })?;
        }
        self.write_with_timestamp(dir.create(&staged)?, data)?;
        dir.rename(staged, dir, path)
    }

    fn append(&self, checked_path: &CheckedPath, data: &[u8], old: Meta) -> io::Result<()> {
        self.state.log(&Step::Appended {
            path: storage_path(checked_path),
            size: old.size,
            modified_us: old.modified_us,
        })?;
        self.write_with_timestamp(
            self.state.dir.open_with(storage_path(checked_path), OpenOptions::new().append(true))?,
            data,
        )
    }

    /// Writes `data` and sets the modification time, because kernel timestamps are too coarse to distinguish
    /// writes.
    fn write_with_timestamp(&self, file: cap_std::fs::File, data: &[u8]) -> io::Result<()> {
        let mut file = file.into_std();
        file.write_all(data)?;
        file.set_modified(to_system_time(self.modified_us.get()))
    }
}

fn storage_path(checked_path: &CheckedPath) -> String {
    format!("{FILES}/{}", checked_path.relative())
}

impl Storage for Transaction<'_> {
    async fn stat(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        self.disk.get_metadata(checked_path)
    }

    async fn list(&self, checked_path: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        self.disk.list(checked_path).await
    }

    async fn read(&self, checked_path: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        self.disk.read(checked_path, offset, length).await
    }

    async fn write(&self, checked_path: &CheckedPath, data: Bytes, mode: WriteMode) -> Result<()> {
        let old = self.disk.get_metadata(checked_path)?;
        let (old_size, length) = (old.map_or(0, |old| old.size), data.len() as u64);
        let appends = mode == WriteMode::Append;
        self.disk.budget.spend(length + if appends { 0 } else { old_size })?;
        let written = match old {
            Some(old) if appends => self.append(checked_path, &data, old),
            Some(_) => self.replace(checked_path, &data, true),
            None => {
                self.create_directories(checked_path.parent())?;
                self.replace(checked_path, &data, false)
            }
        };
        written.map_err(convert_io_error(checked_path.path()))?;
        let size = length + if appends { old_size } else { 0 };
        self.record(Event::File {
            path: checked_path.path().clone(),
            size,
            modified_us: self.modified_us.get(),
        });
        Ok(())
    }

    async fn make_dir(&self, checked_path: &CheckedPath) -> Result<()> {
        self.create_directories(Some(checked_path.clone()))?;
        self.record(Event::Directory {
            path: checked_path.path().clone(),
            modified_us: self.modified_us.get(),
        });
        Ok(())
    }

    async fn remove(&self, checked_path: &CheckedPath) -> Result<()> {
        if let Some(meta) = self.disk.get_metadata(checked_path)? {
            self.discard(checked_path, meta)?;
            self.record(Event::Removed { path: checked_path.path().clone() });
        }
        Ok(())
    }

    async fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> Result<()> {
        match self.disk.get_metadata(to)? {
            Some(meta) => self.discard(to, meta)?,
            None => self.create_directories(to.parent())?,
        }
        let dir = &self.state.dir;
        let logged = self.state.log(&Step::Moved { from: storage_path(from), to: storage_path(to) });
        logged
            .and_then(|()| dir.rename(storage_path(from), dir, storage_path(to)))
            .map_err(convert_io_error(from.path()))?;
        self.record(Event::Renamed { from: from.path().clone(), to: to.path().clone() });
        Ok(())
    }

    async fn yield_now(&self) -> Result<()> {
        self.disk.yield_now().await
    }
}
