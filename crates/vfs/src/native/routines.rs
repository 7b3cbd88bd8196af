//! `/routines`, which the operator's sessions share.
//!
//! Invariant: a path under `/routines` that a session holds itself, as it could before the directory was shared,
//! stays its own. It hides a shared file at that path.

use futures::future::BoxFuture;
use onemcp_protocol::files::{FileRequest, ROUTINES_DIR};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::Answer;

use super::{SessionFiles, Vfs};
use crate::route::{changes_files, parse_answer};
use crate::search::SearchResults;
use crate::volume::{DirectoryEntry, to_json_payload};
use crate::{FileVersions, FsError, Result, VPath};

/// Loads the files that hold the shared directory, at its own path.
pub trait RoutineStore: Send + Sync {
    fn load_files(&self) -> BoxFuture<'_, Result<SessionFiles>>;
}

impl Vfs<'_> {
    /// Handles a request whose first path is `path`.
    pub(super) async fn apply_to_routines(&self, path: &VPath, request: FileRequest) -> Answer {
        let store =
            self.routines.ok_or_else(|| FsError::NotFound.error_at(path, "No routines are stored."))?;
        let (shared, policy) = (store.load_files().await?, self.policy.clone().with_shared_routines(false));
        let apply_to =
            async |files: &SessionFiles| files.answer(&policy, request.clone(), &self.versions).await;
        let (unrestricted, no_versions) = (Policy::default(), FileVersions::default());
        let stat = FileRequest::Stat { path: path.to_string() };
        if self.files.answer(&unrestricted, stat, &no_versions).await.is_ok() {
            let own = apply_to(self.files).await;
            return match &request {
                FileRequest::ReadDir { .. } | FileRequest::Search(_) => {
                    merge_answers(&request, own, apply_to(&shared).await)
                }
                _ => own,
            };
        }
        let mut answer = apply_to(&shared).await;
        if path.as_str() == ROUTINES_DIR
            && answer.as_ref().is_err_and(|error| FsError::NotFound.matches(error))
        {
            answer = match request {
                FileRequest::ReadDir { .. } => Ok(to_json_payload(&Vec::<DirectoryEntry>::new())),
                FileRequest::Search(_) => Ok(to_json_payload(&SearchResults::default())),
                _ => {
                    shared
                        .answer(&unrestricted, FileRequest::MakeDir { path: path.to_string() }, &no_versions)
                        .await?;
                    apply_to(&shared).await
                }
            };
        }
        if changes_files(&request) {
            shared.sync().await?;
        }
        answer
    }
}

fn merge_answers(request: &FileRequest, own: Answer, shared: Answer) -> Answer {
    if own.is_err() || shared.as_ref().is_err_and(|error| FsError::NotFound.matches(error)) {
        return own;
    }
    if let FileRequest::Search(search) = request {
        let (mut all, other): (SearchResults, SearchResults) = (parse_answer(own)?, parse_answer(shared)?);
        all.matches.extend(other.matches);
        all.truncated |= other.truncated || all.matches.len() > search.max_results as usize;
        all.matches.truncate(search.max_results as usize);
        return Ok(to_json_payload(&all));
    }
    let mut all: Vec<DirectoryEntry> = parse_answer(own)?;
    all.extend(parse_answer::<Vec<DirectoryEntry>>(shared)?);
    DirectoryEntry::sort(&mut all);
    Ok(to_json_payload(&all))
}
