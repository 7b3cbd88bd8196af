//! The session files that have changed since they were last synced to the disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use super::state::{FILES, STATE, ignore_not_found};
use crate::VPath;
use crate::sync::Event;

/// Above this many paths, Linux syncs the whole filesystem in one call.
const MAX_INDIVIDUAL_SYNCS: usize = 64;

#[derive(Clone, Default)]
pub(super) struct UnsyncedPaths(BTreeSet<VPath>);

impl UnsyncedPaths {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn record(&mut self, event: &Event) {
        if cfg!(target_os = "linux") && self.0.len() > MAX_INDIVIDUAL_SYNCS {
            return;
        }
        if let Event::Renamed { from, to } = event {
            let moved = self.0.iter().filter(|path| path.is_inside(from));
            let moved: Vec<_> = moved.filter_map(|path| path.after_rename(from, to).ok()).collect();
            self.0.extend(moved);
        }
        for path in event.paths() {
            self.0.extend(std::iter::successors(Some(path.clone()), VPath::parent));
        }
    }

    /// Syncs the recorded paths, and then the state file and the directories that lead to `session_directory`.
    pub fn sync(&self, session_directory: &Path) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if self.0.len() > MAX_INDIVIDUAL_SYNCS {
            return Ok(rustix::fs::syncfs(File::open(session_directory)?)?);
        }
        let files = self.0.iter().rev().map(|path| session_directory.join(format!("{FILES}{path}")));
        let directories = session_directory.ancestors().take(2).map(Path::to_owned);
        files.chain([session_directory.join(STATE)]).chain(directories).try_for_each(|path| sync_path(&path))
    }
}

/// A path may have been removed since it was recorded. Windows can sync only a file that is open for writing.
fn sync_path(path: &Path) -> io::Result<()> {
    if cfg!(windows) && path.is_dir() {
        return Ok(());
    }
    match File::options().read(true).write(cfg!(windows)).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(()),
        opened => ignore_not_found(opened.and_then(|file| file.sync_all())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unsynced_file_is_followed_through_a_rename_of_its_directory() {
        let parse = |path| VPath::resolve("/", path).unwrap();
        let mut unsynced = UnsyncedPaths::default();
        unsynced.record(&Event::File { path: parse("/a/b/file"), size: 1, modified_us: 1 });
        unsynced.record(&Event::Renamed { from: parse("/a"), to: parse("/c/d") });
        for path in ["/", "/c", "/c/d", "/c/d/b", "/c/d/b/file"] {
            assert!(unsynced.0.contains(&parse(path)), "{path}");
        }
    }
}
