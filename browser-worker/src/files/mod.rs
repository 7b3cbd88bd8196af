//! The files in this browser, all in the OPFS directory `1mcp`.
//!
//! `RELAY.SESSION/files` copies a session's files from the relay. `/local` is `RELAY.SESSION/local`, or a directory
//! in `.named`. Invariant: a file in `/local` is removed only by a script or by the page.

mod handles;
mod local;
mod locks;
mod opfs;
mod staging;

use std::rc::Rc;

pub use handles::check_availability;
pub use local::LocalStore;
pub use locks::{LockGuard, LockMode};
use onemcp_protocol::policy::Policy;
use onemcp_vfs::Result;
use onemcp_vfs::sync::{self, Head, RelayConnection, Replica};
use opfs::{Opfs, map_js_error};

const ROOT_DIRECTORY: &str = "1mcp";

/// One run's view of its session's files.
pub type Run<L> = sync::Run<Opfs, L>;

/// One session's files in this worker. Creating this value does not access storage.
#[derive(Clone)]
pub struct Session {
    replica: Rc<Replica<Opfs>>,
    pub local: LocalStore,
}

impl Session {
    /// `name` is the session's directory in OPFS.
    pub fn new(name: &str, local: LocalStore) -> Self {
        Self {
            replica: Rc::new(Replica::new(Opfs::new([ROOT_DIRECTORY, name, "files"]), local.0.clone())),
            local,
        }
    }

    /// Creates a run's view of the files. `head` arrived with its capsule.
    pub fn start_run<L: RelayConnection>(&self, head: Head, policy: Policy, cwd: String, link: L) -> Run<L> {
        Run::new(self.replica.clone(), head, policy, cwd, link)
    }
}

/// The directories of the sessions that have data in OPFS.
pub async fn list_sessions() -> Result<Vec<String>> {
    let listed =
        async { handles::list_names(&handles::open_directory(&[ROOT_DIRECTORY], false).await?).await };
    let names = handles::ignore_not_found(listed.await).map_err(map_js_error("/"))?;
    Ok(names.into_iter().flatten().filter(|name| !name.starts_with('.')).collect())
}

/// Removes the copy of a session's files, and its whole directory if its `/local` is empty.
pub async fn remove_session(name: &str) -> Result<()> {
    let local = LocalStore::in_directory(name);
    let _guard = local.0.lock_store(true).await?;
    let (parent, entry) = match local.list_unlocked().await?.is_empty() {
        true => (&[ROOT_DIRECTORY][..], name),
        false => (&[ROOT_DIRECTORY, name][..], "files"),
    };
    let removed = async { handles::remove(&handles::open_directory(parent, false).await?, entry).await };
    handles::ignore_not_found(removed.await).map(drop).map_err(map_js_error("/"))
}

pub async fn remove_abandoned_files() -> Result<()> {
    staging::remove_abandoned_files().await.map_err(map_js_error("/"))
}
