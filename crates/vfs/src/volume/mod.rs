//! Implements each file request on one storage, under a policy.

mod change;
mod edit;
mod quota;
mod read;
mod versions;
mod walk;

use onemcp_protocol::files::FileRequest;
use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::{Answer, Payload};
pub(crate) use quota::Usage;
pub(crate) use read::{DirectoryEntry, SizeBudget};
use serde::Serialize;
pub use versions::FileVersions;
pub use versions::stale_error;
pub(crate) use walk::Walk;

use crate::access::{AccessChecker, Operation};
use crate::layout::{Layout, StorageId};
use crate::{CheckedPath, Result, Storage, VPath};

pub(crate) struct Volume<'a, S> {
    pub access_checker: AccessChecker<'a>,
    pub storage: &'a S,
    pub limits: Limits,
    /// The storage's usage, if it counts toward the session's quota. Updated by each change.
    pub usage: Option<Usage>,
}

impl<'a, S: Storage> Volume<'a, S> {
    pub fn new(layout: &'a Layout<'a>, storage_id: StorageId, storage: &'a S) -> Self {
        Self {
            access_checker: AccessChecker::new(layout, storage_id),
            storage,
            limits: layout.policy.limits(),
            usage: None,
        }
    }

    /// Handles a request whose paths are absolute.
    pub async fn handle(&mut self, request: &FileRequest) -> Answer {
        match request {
            FileRequest::Read { path, offset, length, text } => {
                return self.read(path, *offset, *length, *text).await;
            }
            FileRequest::ReadDir { path, recursive } => return self.read_dir(path, *recursive).await,
            FileRequest::Stat { path } => return self.stat(path).await,
            FileRequest::Search(search) => return crate::search::search(self, search).await,
            FileRequest::Write { path, data, mode } => self.write(path, data.0.clone(), *mode).await?,
            FileRequest::Edit { path, edits } => self.edit(path, edits).await?,
            FileRequest::MakeDir { path } => self.make_dir(path).await?,
            FileRequest::Remove { path, recursive } => self.remove(path, *recursive).await?,
            FileRequest::Rename { from, to } => self.rename(from, to).await?,
        }
        Ok(Payload::None)
    }

    pub async fn check_path(&self, path: &str, operation: Operation) -> Result<CheckedPath> {
        self.access_checker.check_path(self.storage, VPath::resolve("/", path)?, operation).await
    }
}

pub(crate) fn to_json_payload(value: &impl Serialize) -> Payload {
    Payload::Json(serde_json::to_string(value).expect("answers hold only strings, numbers and lists"))
}
