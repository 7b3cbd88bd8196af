//! State shared by all upstream servers of one relay.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use onemcp_config::Secrets;
use onemcp_system::cluster_state::ClusterState;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Settings;
use crate::cache::Cache;
use crate::transport::Clients;

const MAX_CONCURRENT_PROBES: usize = 4;

pub(crate) struct UpstreamContext {
    pub home: PathBuf,
    pub settings: RwLock<Settings>,
    pub secrets: RwLock<Secrets>,
    pub cache: Arc<Cache>,
    pub clients: Clients,
    pub changes: watch::Sender<u64>,
    /// Signals a change to any server's resources or prompts.
    pub feature_changes: watch::Sender<()>,
    /// Set if the relay is a replica of a cluster.
    pub cluster: OnceLock<Arc<dyn ClusterState>>,
    pub probes: Semaphore,
    pub stopping: CancellationToken,
    /// Tasks that shutdown waits for.
    pub tasks: TaskTracker,
}

impl UpstreamContext {
    pub fn new(home: &Path, settings: Settings) -> Self {
        Self {
            home: home.into(),
            settings: RwLock::new(settings),
            secrets: RwLock::default(),
            cache: Arc::new(Cache::new(home)),
            clients: Clients::default(),
            changes: watch::Sender::new(0),
            feature_changes: watch::Sender::default(),
            cluster: OnceLock::new(),
            probes: Semaphore::new(MAX_CONCURRENT_PROBES),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub fn notify_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }
}
