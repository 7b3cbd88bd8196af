//! Passes a run's file requests through its journal, so that a replay applies no change twice.

use std::collections::HashMap;
use std::sync::Arc;

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::journal::{EntryState, JournalEntry, compute_key};
use onemcp_protocol::path::is_within;
use onemcp_protocol::step::{Answer, ErrorCode, ErrorName, Halt, Payload, ScriptError};
use onemcp_vfs::{StorageOwner, Vfs, stale_error};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::journal::{Journal, Lookup};
use crate::tools::ToolView;

pub(super) struct FileRequestHandler {
    tools: Arc<ToolView>,
    journal: Arc<Journal>,
    /// For each path that was read from the journal: that read, and the hash of what it should return now.
    replayed_reads: Mutex<HashMap<String, (FileRequest, u128)>>,
}

#[derive(Deserialize)]
struct FileStat {
    size: u64,
}

/// Hashes a read's content. A missing file has a hash too.
fn hash_content(answer: &Answer) -> u128 {
    match answer {
        Ok(Payload::Text(text)) => compute_key([text.as_bytes()]),
        Ok(Payload::Bytes(bytes)) => compute_key([&bytes[..]]),
        _ => 0,
    }
}

impl FileRequestHandler {
    pub fn new(tools: Arc<ToolView>, journal: Arc<Journal>) -> Self {
        Self { tools, journal, replayed_reads: Mutex::default() }
    }

    pub async fn handle(
        &self,
        request_id: u32,
        owner: StorageOwner,
        request: FileRequest,
    ) -> Result<Answer, Halt> {
        let index = match self.journal.look_up(JournalEntry::for_file(request_id, &request)).await? {
            Lookup::Answered(answer) => {
                self.track_replayed(request, &answer);
                return Ok(answer);
            }
            Lookup::Unrecorded => return Ok(self.apply(owner, request).await),
            Lookup::Execute(index) => index,
            Lookup::Unknown { index, previous_size } => {
                match self.was_applied(owner, &request, previous_size).await {
                    None => return Ok(Err(self.journal.create_unknown_outcome_error(index))),
                    Some(false) => index,
                    Some(true) => {
                        self.journal.complete(index, EntryState::Succeeded, &Ok(Payload::None));
                        self.track_replayed(request, &Ok(Payload::None));
                        return Ok(Ok(Payload::None));
                    }
                }
            }
        };
        let (state, answer) = self.execute(index, owner, request).await;
        self.journal.complete(index, state, &answer);
        Ok(answer)
    }

    /// Applies the request of the entry at `index`.
    pub async fn execute(
        &self,
        index: usize,
        owner: StorageOwner,
        request: FileRequest,
    ) -> (EntryState, Answer) {
        let answer = async {
            self.check_unchanged(owner, &request).await?;
            let previous_size = match &request {
                FileRequest::Write { path, mode: WriteMode::Append, .. } => self.find_size(owner, path).await,
                _ => None,
            };
            self.journal.mark_file_sent(index, previous_size).await.map_err(|error| {
                let message =
                    format!("The file was not changed, because the change could not be recorded: {error:#}.");
                ScriptError::new(ErrorName::Error, message).with_code(ErrorCode::EIO)
            })?;
            self.apply(owner, request).await
        };
        let answer = answer.await;
        (EntryState::of_file_answer(&answer), answer)
    }

    async fn apply(&self, owner: StorageOwner, request: FileRequest) -> Answer {
        self.tools.open_vfs("/").apply_to(owner, request).await
    }

    async fn find_size(&self, owner: StorageOwner, path: &str) -> Option<u64> {
        // The run itself has not looked at the file, so this must not count as its read.
        let vfs = Vfs { versions: Default::default(), ..self.tools.open_vfs("/") };
        let Ok(Payload::Json(stat)) = vfs.apply_to(owner, FileRequest::Stat { path: path.into() }).await
        else {
            return None;
        };
        serde_json::from_str(&stat).ok().map(|FileStat { size }| size)
    }

    /// Finds out from the file whether an interrupted change was made. Returns `None` if that is not clear.
    async fn was_applied(
        &self,
        owner: StorageOwner,
        request: &FileRequest,
        previous_size: Option<u64>,
    ) -> Option<bool> {
        match request {
            FileRequest::Write { path, data, mode: WriteMode::Append } => {
                let size = self.find_size(owner, path).await;
                let appended_size = previous_size.unwrap_or(0) + data.len() as u64;
                (size == previous_size || size == Some(appended_size)).then_some(size != previous_size)
            }
            FileRequest::Write { path, data, .. } => {
                Some(self.find_size(owner, path).await == Some(data.len() as u64))
            }
            FileRequest::Remove { path, .. } | FileRequest::Rename { from: path, .. } => {
                Some(self.find_size(owner, path).await.is_none())
            }
            _ => None,
        }
    }

    /// Keeps what the script believes a file to contain, after a request that was answered from the journal.
    fn track_replayed(&self, request: FileRequest, answer: &Answer) {
        let was_read = |path| self.replayed_reads.lock().contains_key(path);
        let (path, length, text, hash) = match &request {
            FileRequest::Read { path, offset: 0, length, text } => {
                (path, *length, *text, hash_content(answer))
            }
            FileRequest::Read { .. } => return,
            _ if answer.is_err() => return,
            FileRequest::Write { path, data, mode } if *mode != WriteMode::Append && was_read(path) => {
                (path, None, false, compute_key([&data[..]]))
            }
            _ => return self.forget_reads(&request),
        };
        let read = FileRequest::Read { path: path.clone(), offset: 0, length, text };
        self.replayed_reads.lock().insert(path.clone(), (read, hash));
    }

    /// Stops checking the files that `request` reads again or changes.
    fn forget_reads(&self, request: &FileRequest) {
        let mut reads = self.replayed_reads.lock();
        match request {
            FileRequest::Read { path, offset: 0, .. }
            | FileRequest::Write { path, .. }
            | FileRequest::Edit { path, .. } => {
                reads.remove(path);
            }
            FileRequest::Remove { path, .. } => reads.retain(|other, _| !is_within(other, path)),
            FileRequest::Rename { from, to } => {
                reads.retain(|other, _| !is_within(other, from) && !is_within(other, to))
            }
            _ => {}
        }
    }

    /// A resumed run must not overwrite a file that has changed since an earlier attempt read it.
    async fn check_unchanged(&self, owner: StorageOwner, request: &FileRequest) -> Result<(), ScriptError> {
        if let FileRequest::Write { path, mode: WriteMode::Overwrite, .. }
        | FileRequest::Rename { to: path, .. } = request
        {
            let replayed = self.replayed_reads.lock().get(path).cloned();
            if let Some((read, expected)) = replayed
                && hash_content(&self.apply(owner, read).await) != expected
            {
                self.journal.discard_reads(path);
                return Err(stale_error(path));
            }
        }
        self.forget_reads(request);
        Ok(())
    }
}
