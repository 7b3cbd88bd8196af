//! A size-limited directory of files that can be regenerated.
//!
//! Writes are atomic and readers verify what they read, so a crash or corruption costs only a download.
//! Several relays may share the directory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use onemcp_protocol::Digest;

use crate::Settings;

const PARTIAL: &str = "partial-";
/// A partial file older than this belongs to a process that has exited.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Archive,
    Bundler,
    Layer,
    Metadata,
    Record,
}

#[derive(Debug, Clone)]
pub(crate) struct Cache {
    directory: PathBuf,
    max_bytes: u64,
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        Self { directory: settings.cache_dir.join("packages"), max_bytes: settings.max_cache_bytes }
    }

    pub fn path(&self, kind: Kind, key: Digest) -> PathBuf {
        let extension = match kind {
            Kind::Archive => "tgz",
            Kind::Bundler => "exe",
            Kind::Layer => "js",
            Kind::Metadata => "metadata",
            Kind::Record => "json",
        };
        self.directory.join(format!("{key}.{extension}"))
    }

    pub fn read(&self, kind: Kind, key: Digest) -> Option<Vec<u8>> {
        let path = self.path(kind, key);
        let bytes = fs::read(&path).ok()?;
        // The time only orders eviction, so a read-only cache still works.
        _ = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(path)
            .and_then(|file| file.set_modified(SystemTime::now()));
        Some(bytes)
    }

    /// Writes a file that only its owner can read, because packages may be private.
    pub fn write(&self, kind: Kind, key: Digest, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.directory)?;
        file.write_all(bytes)?;
        #[cfg(unix)]
        if matches!(kind, Kind::Bundler) {
            file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        }
        Ok(file.into_temp_path().persist(self.path(kind, key))?)
    }

    /// Like [`write`](Self::write), but only logs a failure, so that a full disk does not fail the run.
    pub fn write_or_warn(&self, kind: Kind, key: Digest, bytes: &[u8]) {
        if let Err(error) = self.write(kind, key, bytes) {
            tracing::warn!(%error, directory = %self.directory.display(), "could not write to the package cache");
        }
    }

    /// Removes abandoned partial files, then the least recently used files that exceed the size limit.
    pub fn trim(&self) {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let described = entries.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry))
        });
        let mut files: Vec<_> = described.collect();
        files.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
        let mut remaining_bytes = self.max_bytes;
        for (used, size, entry) in files {
            let partial = entry.file_name().to_string_lossy().starts_with(PARTIAL);
            let is_kept = if partial {
                used.elapsed().unwrap_or_default() < ABANDONED_AFTER
            } else {
                size <= remaining_bytes
            };
            if is_kept {
                remaining_bytes = remaining_bytes.saturating_sub(size);
            } else {
                // Another relay may have removed it first.
                _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_keeps_recently_used_files_and_removes_partial_ones() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::new(&Settings {
            cache_dir: directory.path().into(),
            max_cache_bytes: 25,
            ..Settings::default()
        });
        let age = |path, hours| {
            File::create(path).and_then(|mut file| {
                file.write_all(&[0; 10])?;
                file.set_modified(SystemTime::now() - Duration::from_hours(hours))
            })
        };
        let keys = ["oldest", "older", "old"].map(Digest::of);
        fs::create_dir(&cache.directory).unwrap();
        for (key, hours) in keys.into_iter().zip([4, 3, 2]) {
            age(cache.path(Kind::Layer, key), hours).unwrap();
        }
        age(cache.directory.join("partial-x"), 1).unwrap();
        cache.read(Kind::Layer, keys[0]).unwrap();

        cache.trim();
        assert_eq!(keys.map(|key| cache.path(Kind::Layer, key).exists()), [true, false, true]);
        assert_eq!(fs::read_dir(&cache.directory).unwrap().count(), 2);
    }
}
