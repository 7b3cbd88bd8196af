//! Serializes changes to a mount across runs and processes, without creating a file in the user's directory.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::budget::IoBudget;
use crate::{FsError, Result, VPath};

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Used where a directory cannot be locked, as on Windows and NFS. It excludes only this process's runs.
static PROCESS_LOCK: Mutex<()> = Mutex::new(());

/// An exclusive lock on a mount's source and shared locks on its ancestors, so that nested mounts exclude each
/// other.
pub(super) struct MountLock {
    _directories: Vec<File>,
    _process_guard: Option<MutexGuard<'static, ()>>,
}

impl MountLock {
    /// Blocks until the lock is free, the request is cancelled, or [`LOCK_TIMEOUT`] passes.
    pub fn acquire(source: &str, target: &VPath, budget: &IoBudget) -> Result<Self> {
        let started = Instant::now();
        let (mut directories, mut process_guard) = (Vec::new(), None);
        for (index, path) in Path::new(source).ancestors().enumerate() {
            let is_source = index == 0;
            let try_lock = if is_source { File::try_lock } else { File::try_lock_shared };
            let directory = File::open(path).ok();
            let is_locked = loop {
                match directory.as_ref().map(try_lock) {
                    Some(Err(TryLockError::WouldBlock)) if started.elapsed() < LOCK_TIMEOUT => {
                        budget.spend(0)?;
                        std::thread::sleep(POLL_INTERVAL);
                    }
                    Some(Err(TryLockError::WouldBlock)) => {
                        return Err(
                            FsError::Busy.error_at(target, "Another process holds this mount's lock.")
                        );
                    }
                    result => break matches!(result, Some(Ok(()))),
                }
            };
            if is_source && !is_locked {
                process_guard = Some(PROCESS_LOCK.lock());
            }
            directories.extend(directory);
        }
        Ok(Self { _directories: directories, _process_guard: process_guard })
    }
}
