//! Keeps one replica's login file equal to the cluster's copy.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use onemcp_protocol::Digest;
use onemcp_system::cluster_state::ClusterState;
use onemcp_system::fs::write_private;
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

/// A replica that has held the lock for this long is taken to have stopped.
const LOCK_LIFETIME_MS: u64 = 60_000;
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The value of `login.HASH`.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SharedLogin {
    /// Unix milliseconds.
    saved_at: u64,
    /// The file's text, or `None` after a logout.
    text: Option<String>,
}

pub(super) struct LoginReplica {
    cluster: Arc<dyn ClusterState>,
    id: Digest,
    /// The file's text after the last synchronization, if there has been one.
    synchronized: Mutex<Option<Option<String>>>,
}

/// Keeps other replicas from using a refresh token, which may be valid only once.
pub(super) struct ClusterLock {
    cluster: Arc<dyn ClusterState>,
    key: String,
    revision: u64,
}

impl LoginReplica {
    pub fn new(cluster: Arc<dyn ClusterState>, id: Digest) -> Self {
        Self { cluster, id, synchronized: Mutex::default() }
    }

    pub fn is_file_changed(&self, path: &Path) -> bool {
        self.synchronized.try_lock().is_ok_and(|last| *last != Some(fs::read_to_string(path).ok()))
    }

    /// `issued_at` is when the file's token was issued, in Unix seconds. At first it decides which copy is newer.
    pub async fn synchronize(&self, path: &Path, issued_at: Option<u64>) -> io::Result<()> {
        let (mut last, key) = (self.synchronized.lock().await, format!("login.{}", self.id));
        let entry = self.cluster.read(&key).await?;
        let shared: SharedLogin =
            if entry.data.is_empty() { SharedLogin::default() } else { serde_json::from_slice(&entry.data)? };
        let local = fs::read_to_string(path).ok();
        let is_local_newer = match &*last {
            _ if entry.revision == 0 => true,
            Some(last) => *last != local,
            None => issued_at.is_some_and(|seconds| seconds.saturating_mul(1000) > shared.saved_at),
        };
        match &shared.text {
            text if *text == local => {}
            _ if is_local_newer => {
                let data = serde_json::to_vec(&SharedLogin { saved_at: now_ms(), text: local.clone() })?;
                self.cluster.write(&key, data, None).await?;
            }
            Some(text) => write_private(path, text)?,
            None => fs::remove_file(path)?,
        }
        *last = Some(if is_local_newer { local } else { shared.text });
        Ok(())
    }

    pub async fn lock(&self) -> io::Result<ClusterLock> {
        let key = format!("loginlock.{}", self.id);
        loop {
            let entry = self.cluster.read(&key).await?;
            let expires_at = serde_json::from_slice(&entry.data).map_or(0, |(time, _): (u64, String)| time);
            let claim = serde_json::to_vec(&(now_ms() + LOCK_LIFETIME_MS, random_id()))?;
            if expires_at < now_ms()
                && let Some(revision) = self.cluster.write(&key, claim, Some(entry.revision)).await?
            {
                return Ok(ClusterLock { cluster: self.cluster.clone(), key, revision });
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }
}

impl Drop for ClusterLock {
    fn drop(&mut self) {
        let (cluster, key, revision) = (self.cluster.clone(), self.key.clone(), self.revision);
        tokio::spawn(async move { cluster.write(&key, Vec::new(), Some(revision)).await });
    }
}
