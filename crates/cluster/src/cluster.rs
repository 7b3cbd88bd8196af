//! Builds a replica's cluster services, and controls its membership.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use onemcp_core::executor::RemoteEngines;
use onemcp_core::record::RunStore;
use onemcp_core::session::SessionStore;
use onemcp_system::cluster_state::ClusterState;
use onemcp_system::fs::{create_private_dir, write_private};

use crate::engines::{EngineHost, PeerEngines};
use crate::identity::Identity;
use crate::jetstream::JetStream;
use crate::members::Members;
use crate::ownership::Ownership;
use crate::router::RequestRouter;
use crate::run_store::JetStreamRunStore;
use crate::session_store::JetStreamSessionStore;
use crate::shared_state::JetStreamState;
use crate::tunnel::Tunnels;

const LOCK_FILE: &str = "lock";
/// Holds the NATS URLs of a running replica, for the commands that use its home directory.
const URLS_FILE: &str = "urls";

pub struct Cluster {
    jetstream: JetStream,
    members: Arc<Members>,
    tunnels: Arc<Tunnels>,
    run_store: Arc<JetStreamRunStore>,
    session_store: Arc<JetStreamSessionStore>,
    router: Arc<RequestRouter>,
    /// Holds the working copies of the sessions that this replica owns.
    working_directory: PathBuf,
    _working_directory_lock: File,
}

impl Cluster {
    /// Connects to `urls`. Fails if another replica's identity is incompatible with `identity`.
    pub async fn join(urls: &str, identity: Identity, home: &Path) -> anyhow::Result<Self> {
        let jetstream = JetStream::connect(urls).await?;
        let members = Members::join(jetstream.clone(), identity).await?;
        let (working_directory, lock) = create_working_directory(&home.join("cluster"), members.address())?;
        write_private(&working_directory.join(URLS_FILE), urls)?;
        let ownership = Arc::new(Ownership::new(jetstream.clone(), members.clone()));
        let tunnels = Arc::new(Tunnels::new(jetstream.client().clone()));
        let run_store = Arc::new(JetStreamRunStore::for_replica(jetstream.clone(), members.clone()));
        let session_store = Arc::new(JetStreamSessionStore::new(
            jetstream.clone(),
            members.clone(),
            ownership.clone(),
            working_directory.clone(),
        ));
        let router = Arc::new(RequestRouter::new(
            members.clone(),
            ownership.clone(),
            tunnels.clone(),
            session_store.clone(),
            run_store.clone(),
        ));
        Ok(Self {
            jetstream,
            members,
            tunnels,
            run_store,
            session_store,
            router,
            working_directory,
            _working_directory_lock: lock,
        })
    }

    pub fn session_store(&self) -> Arc<dyn SessionStore> {
        self.session_store.clone()
    }

    pub fn run_store(&self) -> Arc<dyn RunStore> {
        self.run_store.clone()
    }

    pub fn shared_state(&self) -> Arc<dyn ClusterState> {
        Arc::new(JetStreamState(self.jetstream.clone()))
    }

    pub fn remote_engines(&self) -> Arc<dyn RemoteEngines> {
        Arc::new(PeerEngines::new(self.members.clone(), self.tunnels.clone()))
    }

    pub fn router(&self) -> &Arc<RequestRouter> {
        &self.router
    }

    /// Serves `routes` and `engine_host` to other replicas, and acquires a lease. `on_lease_lost` must stop all
    /// work on this replica's sessions.
    pub async fn start(
        &self,
        routes: Router,
        engine_host: EngineHost,
        on_lease_lost: impl Fn() + Send + 'static,
    ) -> anyhow::Result<()> {
        self.tunnels
            .accept(self.members.address(), engine_host.into_routes().fallback_service(routes))
            .await?;
        let members = self.members.clone();
        tokio::spawn(async move { members.renew_lease(on_lease_lost).await });
        self.members.start_peer_discovery().await;
        Ok(())
    }

    pub fn is_ready(&self) -> bool {
        self.jetstream.is_connected() && self.members.current_lease().is_valid()
    }

    /// Releases this replica's sessions. Call it after its runs have ended.
    pub async fn leave(&self) {
        self.router.drain_local_requests().await;
        self.members.resign().await;
        self.router.drain_all_requests().await;
        self.tunnels.close().await;
        let _ = tokio::fs::remove_dir_all(&self.working_directory).await;
    }
}

/// Returns the NATS URLs of a replica that is running with this `home`.
pub fn find_local_cluster(home: &Path) -> Option<String> {
    let mut directories = fs::read_dir(home.join("cluster")).ok()?.flatten().map(|entry| entry.path());
    directories.find_map(|directory| {
        let is_running = File::open(directory.join(LOCK_FILE)).ok()?.try_lock_shared().is_err();
        fs::read_to_string(directory.join(URLS_FILE)).ok().filter(|_| is_running)
    })
}

/// Creates and locks the directory `name` in `parent`, and removes those left by replicas that have exited.
fn create_working_directory(parent: &Path, name: &str) -> std::io::Result<(PathBuf, File)> {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        // A replica that shares this home may be alive but slow to respond, so only its lock is conclusive.
        if File::open(entry.path().join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let directory = parent.join(name);
    create_private_dir(&directory)?;
    let lock = File::create(directory.join(LOCK_FILE))?;
    lock.lock()?;
    Ok((directory, lock))
}
