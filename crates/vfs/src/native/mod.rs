//! The relay's side: a session's files on disk, host mounts and `/tools`.

mod budget;
mod disk;
mod generated;
mod history;
mod host_file;
mod lease;
mod lines;
mod links;
mod mount_lock;
mod observer;
mod routines;
mod session;
mod state;
mod transaction;
mod unsynced;

use std::convert::Infallible;
use std::sync::Arc;

use budget::{run_blocking, unwrap_ready};
use disk::Disk;
pub use generated::Generated;
use generated::GeneratedStorage;
pub use lease::Lease;
pub use lines::{Continuation, Lines};
use mount_lock::MountLock;
pub use observer::{Change, Observer};
use onemcp_protocol::files::{FileRequest, LOCAL_DIR};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::Answer;
pub use routines::RoutineStore;
pub use session::SessionFiles;

use crate::layout::{Layout, StorageId};
use crate::route::{changes_files, resolve_paths, route};
use crate::volume::Volume;
use crate::{FileVersions, FsError, Storage};

/// Whose storage a request concerns.
#[derive(Clone, Copy, PartialEq)]
pub enum StorageOwner {
    /// The session's own files, which a browser handles itself.
    Session,
    /// A mount, `/routines` or `/tools`.
    Relay,
}

/// A session's filesystem as one run or one file tool call sees it. It is cheap to construct.
#[derive(Clone)]
pub struct Vfs<'a> {
    pub files: &'a SessionFiles,
    pub policy: &'a Policy,
    /// Where relative paths start.
    pub cwd: &'a str,
    /// The files in `/tools`.
    pub tools: Arc<dyn Generated>,
    pub routines: Option<&'a dyn RoutineStore>,
    /// The versions of the files that the run has read.
    pub versions: FileVersions,
}

impl Vfs<'_> {
    /// Handles a request.
    pub async fn apply(&self, request: FileRequest) -> Answer {
        let send = |owner, request| async move { Ok::<_, Infallible>(self.apply_to(owner, request).await) };
        let Ok(answer) = self.apply_with(request, send).await;
        answer
    }

    /// Splits a request by storage, and passes each part to `send`. The parts for the relay are the same, and in
    /// the same order, as those that a browser would send to the broker.
    pub async fn apply_with<E, Response: Future<Output = Result<Answer, E>>>(
        &self,
        request: FileRequest,
        send: impl Fn(StorageOwner, FileRequest) -> Response,
    ) -> Result<Answer, E> {
        let send = &send;
        let send = |storage_id, request| async move {
            match storage_id {
                StorageId::Session => send(StorageOwner::Session, request).await,
                StorageId::Routines | StorageId::Mount(_) | StorageId::Tools => {
                    send(StorageOwner::Relay, request).await
                }
                StorageId::Local => {
                    let hint = "/local holds a web page's files, which never leave its browser, and this is not \
                                  running in one. Attach a browser, or use another directory.";
                    Ok(Err(FsError::NeedsBrowser.error_at(LOCAL_DIR, hint)))
                }
            }
        };
        route(&Layout::new(self.policy), self.cwd, request, async { false }, send).await
    }

    /// Handles one part of a request, as [`Self::apply_with`] has split it.
    pub async fn apply_to(&self, owner: StorageOwner, request: FileRequest) -> Answer {
        match owner {
            StorageOwner::Session => self.files.answer(self.policy, request, &self.versions).await,
            StorageOwner::Relay => self.apply_foreign(request).await,
        }
    }

    /// Handles a request for a mount, `/routines` or `/tools`, and rejects any other.
    pub async fn apply_foreign(&self, mut request: FileRequest) -> Answer {
        let layout = Layout::new(self.policy);
        let path = resolve_paths(&layout, "/", &mut request)?;
        let (storage_id, tools) = (layout.find_storage(&path), self.tools.clone());
        match storage_id {
            StorageId::Session | StorageId::Local => {
                Err(FsError::Denied.error_at(path, "It is neither on a mount nor in /tools."))
            }
            StorageId::Routines => Box::pin(self.apply_to_routines(&path, request)).await,
            StorageId::Tools if matches!(request, FileRequest::Read { .. } | FileRequest::Stat { .. }) => {
                handle_unmetered(
                    self.policy,
                    storage_id,
                    &GeneratedStorage::new(&*tools, &budget::IoBudget::inline()),
                    &request,
                    None,
                )
            }
            StorageId::Tools => {
                let policy = self.policy.clone();
                run_blocking(move |budget| {
                    handle_unmetered(
                        &policy,
                        storage_id,
                        &GeneratedStorage::new(&*tools, budget),
                        &request,
                        None,
                    )
                })
                .await
            }
            // A mount may be on a slow disk or a network, so even a small request runs on a blocking thread.
            StorageId::Mount(index) => {
                let (policy, source, root) =
                    (self.policy.clone(), layout.mounts[index].source.clone(), layout.root(storage_id));
                let versions = self.versions.clone();
                run_blocking(move |budget| {
                    let disk = Disk::mount(&source, &root, budget)?;
                    let _lock = changes_files(&request)
                        .then(|| MountLock::acquire(&source, &root, budget))
                        .transpose()?;
                    handle_unmetered(&policy, storage_id, &disk, &request, Some(&versions))
                })
                .await
            }
        }
    }
}

/// Handles a request on a storage that has no quota.
fn handle_unmetered(
    policy: &Policy,
    storage_id: StorageId,
    storage: &impl Storage,
    request: &FileRequest,
    versions: Option<&FileVersions>,
) -> Answer {
    let layout = Layout::new(policy);
    let mut volume = Volume::new(&layout, storage_id, storage);
    match versions {
        Some(versions) => unwrap_ready(volume.handle_with_versions(request, versions, |_| Ok(()))),
        None => unwrap_ready(volume.handle(request)),
    }
}
