//! The journal entries of the session file requests that a browser handles itself.

use onemcp_protocol::Blob;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::journal::{EntryState, JournalEntry};
use onemcp_protocol::step::{Answer, encode};

/// These keep the entries well within the size of a report.
const MAX_ENTRIES: usize = 50_000;
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct EntryLog {
    entries: Vec<JournalEntry>,
    answer_bytes: usize,
}

impl EntryLog {
    pub fn add(&mut self, request_id: u32, request: &FileRequest, answer: &Answer) {
        if self.entries.len() <= MAX_ENTRIES {
            let (mut entry, mut remaining_bytes) =
                (JournalEntry::for_file(request_id, request), MAX_ANSWER_BYTES - self.answer_bytes);
            entry.complete(EntryState::of_file_answer(answer), answer, &mut remaining_bytes);
            self.answer_bytes = MAX_ANSWER_BYTES - remaining_bytes;
            self.entries.push(entry);
        }
    }

    /// Returns `None` if some requests have no entry.
    pub fn encode(&self) -> Option<Blob> {
        (self.entries.len() <= MAX_ENTRIES).then(|| encode(&self.entries).into())
    }
}
