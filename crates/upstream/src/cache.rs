//! `mcp_cache.json`: each server's tools and revision, keyed by the hash of its entry.
//!
//! All projects and relays share the file, so a write merges under a lock.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{io, mem};

use onemcp_protocol::Digest;
use onemcp_system::fs::{lock_file, write_private};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Features, Listing};

const VERSION: u32 = 1;
/// An entry older than this is dropped at the next write.
const MAX_ENTRY_AGE: Duration = Duration::from_secs(90 * 24 * 3600);

/// What is known of a server without starting it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Discovery {
    /// Unix milliseconds.
    pub saved_at: u64,
    pub revision: String,
    /// Whether it uses the HTTP+SSE transport.
    pub legacy_sse: bool,
    pub listing: Arc<Listing>,
    /// `None` until they have been listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub features: Option<Arc<Features>>,
}

/// The file's contents. Entries are parsed lazily, because most belong to other projects.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct CacheFile {
    version: u32,
    servers: BTreeMap<String, Box<RawValue>>,
}

impl CacheFile {
    /// A missing or corrupt file is read as empty.
    fn read(path: &Path) -> Self {
        let entries = fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        entries.filter(|entries| entries.version == VERSION).unwrap_or_default()
    }

    /// Returns a server's entry if it was saved after `known`.
    pub fn get(&self, fingerprint: Digest, known: Option<u64>) -> Option<Discovery> {
        let entry = self.servers.get(&fingerprint.to_string())?;
        if known.is_some() && parse_saved_at(entry) <= known {
            return None;
        }
        let discovery: Discovery = serde_json::from_str(entry.get()).ok()?;
        discovery.listing.tools.iter().all(|tool| tool["name"].is_string()).then_some(discovery)
    }
}

fn parse_saved_at(entry: &RawValue) -> Option<u64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Timestamp {
        saved_at: u64,
    }
    serde_json::from_str::<Timestamp>(entry.get()).ok().map(|entry| entry.saved_at)
}

pub(crate) struct Cache {
    path: PathBuf,
    unsaved: Mutex<BTreeMap<String, Discovery>>,
    saving: Mutex<()>,
}

impl Cache {
    pub fn new(home: &Path) -> Self {
        Self { path: home.join("mcp_cache.json"), unsaved: Mutex::default(), saving: Mutex::default() }
    }

    pub fn read(&self) -> CacheFile {
        CacheFile::read(&self.path)
    }

    pub fn read_stamp(&self) -> Stamp {
        read_file_stamp(&self.path)
    }

    /// Queues an entry for the next [`save`](Self::save).
    pub fn put(&self, fingerprint: Digest, discovery: Discovery) {
        self.unsaved.lock().insert(fingerprint.to_string(), discovery);
    }

    /// Blocks until every queued entry is on disk. Concurrent entries share one write.
    pub fn save(&self) {
        let _saving = self.saving.lock();
        let unsaved = mem::take(&mut *self.unsaved.lock());
        if !unsaved.is_empty()
            && let Err(error) = self.merge(unsaved)
        {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }

    fn merge(&self, unsaved: BTreeMap<String, Discovery>) -> io::Result<()> {
        let _lock = lock_file(&self.path)?;
        let mut servers = self.read().servers;
        let oldest = onemcp_system::time::now().saturating_sub(MAX_ENTRY_AGE).as_millis() as u64;
        servers.retain(|_, entry| parse_saved_at(entry) > Some(oldest));
        for (fingerprint, discovery) in unsaved {
            servers.insert(fingerprint, to_raw_value(&discovery)?);
        }
        write_private(&self.path, serde_json::to_vec(&CacheFile { version: VERSION, servers })?)
    }
}

/// Changes when a file is replaced.
pub(crate) type Stamp = Option<(SystemTime, u64)>;

pub(crate) fn read_file_stamp(path: &Path) -> Stamp {
    fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use onemcp_protocol::Digest;
    use tempfile::TempDir;

    use crate::Settings;
    use crate::cache::{Cache, Discovery};
    use crate::context::UpstreamContext;
    use crate::oauth::Tokens;

    const CACHE: &str = include_str!("../../../tests/fixtures/formats/mcp_cache.v1.json");
    const LOGIN: &str = include_str!("../../../tests/fixtures/formats/oauth-login.v1.json");

    fn create_cache(text: &str) -> (TempDir, Cache) {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("mcp_cache.json"), text).unwrap();
        let cache = Cache::new(home.path());
        (home, cache)
    }

    fn load_fixture() -> Discovery {
        create_cache(CACHE).1.read().get(Digest([0x11; 32]), None).unwrap()
    }

    #[test]
    fn a_version_1_cache_opens() {
        let discovery = load_fixture();
        assert_eq!((discovery.revision.as_str(), discovery.legacy_sse), ("2025-11-25", false));
        assert_eq!(discovery.listing.tools[0]["name"], "echo");
        assert_eq!(discovery.listing.instructions.as_deref(), Some("Says things back."));
    }

    #[test]
    fn a_damaged_cache_is_rebuilt_and_writers_keep_each_others_entries() {
        for damaged in [&CACHE[..40], "[]", &CACHE.replace("\"version\": 1", "\"version\": 2")] {
            let (home, cache) = create_cache(damaged);
            assert_eq!(cache.read().get(Digest([0x11; 32]), None), None);
            let fresh = Discovery { saved_at: onemcp_system::time::now_ms(), ..load_fixture() };
            for (writer, name) in [(&cache, "a"), (&Cache::new(home.path()), "b")] {
                writer.put(Digest::of(name), fresh.clone());
                writer.save();
            }
            assert_eq!(
                ["a", "b"].map(|name| cache.read().get(Digest::of(name), None)),
                [Some(fresh.clone()), Some(fresh)]
            );
        }
    }

    #[test]
    fn a_version_1_login_opens() {
        let home = TempDir::new().unwrap();
        let url = "https://example.com/mcp";
        onemcp_system::fs::write_private(&home.path().join(format!("oauth/{}.json", Digest::of(url))), LOGIN)
            .unwrap();
        let settings = Settings {
            start_timeout: Duration::ZERO,
            concurrent_calls: 1,
            max_app_servers: 0,
            app_idle: Duration::ZERO,
            probe: false,
        };
        let tokens =
            Tokens::new("name", &url.parse().unwrap(), true, &UpstreamContext::new(home.path(), settings));
        assert_eq!(tokens.saved_token().as_deref(), Some("example-access-token"));
    }
}
