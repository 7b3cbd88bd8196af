//! Routes each request to the storage that holds its path, and merges the results of requests that span
//! several. Both hosts use this module, so they make the same requests to mounts and `/tools`, in the same
//! order.

use onemcp_protocol::files::{FileRequest, Search, SearchKind};
use onemcp_protocol::step::{Answer, Payload};
use serde::de::DeserializeOwned;

use crate::layout::{Layout, StorageId};
use crate::search::{SearchResults, anchor_glob, may_match_inside, targets_stubs};
use crate::volume::{DirectoryEntry, to_json_payload};
use crate::{FsError, VPath};

/// Whether `request` can change anything.
pub(crate) fn changes_files(request: &FileRequest) -> bool {
    use FileRequest::{Read, ReadDir, Search, Stat};
    !matches!(request, Read { .. } | ReadDir { .. } | Stat { .. } | Search(_))
}

/// Makes the paths in `request` absolute, and returns the first.
pub(crate) fn resolve_paths(
    layout: &Layout<'_>,
    cwd: &str,
    request: &mut FileRequest,
) -> crate::Result<VPath> {
    use FileRequest::{Edit, MakeDir, Read, ReadDir, Remove, Rename, Stat, Write};
    let absolute =
        |path: &mut String| VPath::resolve(cwd, path).inspect(|resolved| *path = resolved.to_string());
    match request {
        Read { path, .. } | Write { path, .. } | Edit { path, .. } | ReadDir { path, .. } => absolute(path),
        MakeDir { path } | Stat { path } | Remove { path, .. } => absolute(path),
        Rename { from, to } => {
            let (from, to) = (absolute(from)?, absolute(to)?);
            if layout.find_storage(&from) == layout.find_storage(&to) {
                return Ok(from);
            }
            let hint =
                format!("{to} is on another storage. Read the file, write it there, then remove it here.");
            Err(FsError::CrossDevice.error_at(from, hint))
        }
        FileRequest::Search(search) => {
            if search.path.is_empty() {
                search.path.push('.');
            }
            let path = absolute(&mut search.path)?;
            search.file_pattern = search.file_pattern.take().filter(|glob| !glob.is_empty());
            let pattern = (search.kind == SearchKind::Files).then_some(&mut search.pattern);
            for glob in pattern.into_iter().chain(&mut search.file_pattern) {
                *glob = anchor_glob(glob, &path);
            }
            Ok(path)
        }
    }
}

/// Handles `request` by calling `send` for each storage. `has_local` is awaited only if a listing or search
/// would include `/local`.
pub(crate) async fn route<E, Response: Future<Output = Result<Answer, E>>>(
    layout: &Layout<'_>,
    cwd: &str,
    mut request: FileRequest,
    has_local: impl Future<Output = bool>,
    send: impl Fn(StorageId, FileRequest) -> Response,
) -> Result<Answer, E> {
    let path = match resolve_paths(layout, cwd, &mut request) {
        Ok(path) => path,
        Err(error) => return Ok(Err(error)),
    };
    let owner = layout.find_storage(&path);
    let mut nested_storages = find_nested_storages(layout, &path, &request);
    if nested_storages.iter().any(|other| other.0 == StorageId::Local) && !has_local.await {
        nested_storages.retain(|other| other.0 != StorageId::Local);
    }
    if nested_storages.is_empty() {
        return send(owner, request).await;
    }
    let first = send(owner, request.clone()).await?;
    match request {
        FileRequest::Search(search) => merge_searches(first, search, nested_storages, send).await,
        request => {
            let recursive = matches!(request, FileRequest::ReadDir { recursive: true, .. });
            merge_listings(first, &path, recursive, nested_storages, send).await
        }
    }
}

/// Returns the storages below `path` that `request` includes.
fn find_nested_storages(layout: &Layout<'_>, path: &VPath, request: &FileRequest) -> Vec<(StorageId, VPath)> {
    let is_included = |storage_id: StorageId, root: &VPath| match request {
        FileRequest::ReadDir { recursive, .. } => *recursive || storage_id == StorageId::Local,
        FileRequest::Search(search) => {
            may_match_inside(search, root) && (storage_id != StorageId::Tools || targets_stubs(search))
        }
        _ => false,
    };
    layout
        .roots_inside(path)
        .filter(|(storage_id, root)| is_included(*storage_id, root) && layout.is_traversable(root))
        .cloned()
        .collect()
}

async fn merge_searches<E, Response: Future<Output = Result<Answer, E>>>(
    first: Answer,
    search: Search,
    nested_storages: Vec<(StorageId, VPath)>,
    send: impl Fn(StorageId, FileRequest) -> Response,
) -> Result<Answer, E> {
    let mut all: SearchResults = match parse_answer(first) {
        Ok(found) => found,
        Err(error) => return Ok(Err(error)),
    };
    for (storage_id, root) in nested_storages {
        if all.truncated {
            break;
        }
        let max_results = search.max_results.saturating_sub(all.matches.len() as u32);
        let part = Search { path: root.into(), max_results, ..search.clone() };
        match parse_answer::<SearchResults>(send(storage_id, FileRequest::Search(part)).await?) {
            Ok(found) => {
                all.matches.extend(found.matches);
                all.truncated = found.truncated;
            }
            Err(error) if FsError::NotFound.matches(&error) => {}
            Err(error) => return Ok(Err(error)),
        }
    }
    Ok(Ok(to_json_payload(&all)))
}

async fn merge_listings<E, Response: Future<Output = Result<Answer, E>>>(
    first: Answer,
    directory: &VPath,
    recursive: bool,
    nested_storages: Vec<(StorageId, VPath)>,
    send: impl Fn(StorageId, FileRequest) -> Response,
) -> Result<Answer, E> {
    let mut all: Vec<DirectoryEntry> = match parse_answer(first) {
        Ok(entries) => entries,
        Err(error) => return Ok(Err(error)),
    };
    for (storage_id, root) in nested_storages {
        let prefix = root.relative_to(directory).unwrap_or_default();
        all.push(DirectoryEntry::directory(prefix));
        if !recursive {
            continue;
        }
        match parse_answer::<Vec<DirectoryEntry>>(
            send(storage_id, FileRequest::ReadDir { path: root.to_string(), recursive }).await?,
        ) {
            Ok(entries) => {
                all.extend(
                    entries
                        .into_iter()
                        .map(|entry| DirectoryEntry { name: format!("{prefix}/{}", entry.name), ..entry }),
                );
            }
            Err(error) if FsError::NotFound.matches(&error) => {}
            Err(error) => return Ok(Err(error)),
        }
    }
    DirectoryEntry::sort(&mut all);
    Ok(Ok(to_json_payload(&all)))
}

/// Parses a JSON answer.
pub(crate) fn parse_answer<T: DeserializeOwned>(answer: Answer) -> crate::Result<T> {
    let value = match answer? {
        Payload::Json(text) => serde_json::from_str(&text).ok(),
        _ => None,
    };
    value.ok_or_else(|| FsError::Io.error_at("/", "A storage gave an unreadable answer. Try again."))
}
