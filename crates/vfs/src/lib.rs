//! A session's filesystem: paths, policy, mounts, quotas, edits and search, implemented once over
//! [`Storage`].
//!
//! On the relay, `Vfs` uses the disk. In a browser, [`sync::Run`] uses a replica.

mod access;
mod error;
mod layout;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod path;
mod route;
mod search;
mod storage;
pub mod sync;
mod volume;

pub use access::CheckedPath;
pub use error::{FsError, needs_browser};
#[cfg(not(target_arch = "wasm32"))]
pub use native::{
    Change, Continuation, Generated, Lease, Lines, Observer, RoutineStore, SessionFiles, StorageOwner, Vfs,
};
pub use path::VPath;
pub use storage::{Kind, Meta, Storage};
pub use volume::{FileVersions, stale_error};

/// Every error in this crate is reported to the script.
pub type Result<T> = std::result::Result<T, onemcp_protocol::step::ScriptError>;
