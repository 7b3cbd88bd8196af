//! The events of a run's record, and the state that they add up to.

use anyhow::Context;
use onemcp_protocol::console::RunDetail;
use onemcp_protocol::journal::JournalEntry;
use onemcp_protocol::step::decode;
use onemcp_runner::Reading;
use serde::{Deserialize, Serialize};

use super::store::StoredRun;

/// Variants are encoded by position, so new ones must be added last. Values that may gain fields are JSON.
#[derive(Serialize, Deserialize)]
pub(crate) enum RecordEvent {
    /// An attempt has compiled `request`. `program_key` is the hash of its program and inputs.
    Started {
        request: String,
        seed: [u8; 32],
        program_key: u128,
    },
    /// Sets the entry at this index.
    Entry(u32, JournalEntry),
    /// Replaces the answer order from the position `start`.
    AnswerOrder {
        start: u32,
        request_ids: Vec<u32>,
    },
    Readings(Vec<Reading>),
    /// The message of the script's uncaught error.
    Threw(String),
    /// Why the run cannot be resumed from here on, or `None` if it can be again.
    ResumeBlocked(Option<String>),
    /// An approval's ID and its [`ApprovalDetails`](super::ApprovalDetails).
    ApprovalRequested(String, String),
    /// A [`RunEnding`].
    Finished(String),
    /// Discards all earlier events.
    Cleared,
}

/// What is shown of an attempt that has ended.
#[derive(Serialize, Deserialize)]
pub struct RunEnding {
    /// Its `text` is the whole reply.
    pub detail: RunDetail,
    /// The reply's `_meta`.
    pub meta: serde_json::Value,
    pub blocks: Vec<String>,
}

/// The result of applying a run's events in order.
#[derive(Default)]
pub struct RunRecord {
    /// The JSON of the last request that compiled.
    pub request: Option<String>,
    pub(crate) seed: Option<[u8; 32]>,
    pub(crate) program_key: u128,
    /// In the order that the requests were first made.
    pub entries: Vec<JournalEntry>,
    /// The IDs of the answers that the engine received, in order.
    pub(crate) answer_order: Vec<u32>,
    pub(crate) readings: Vec<Reading>,
    pub(crate) thrown_message: Option<String>,
    pub(crate) resume_blocker: Option<String>,
    /// Each approval's ID and details.
    pub(super) approval_details: Vec<(String, String)>,
    ending: Option<String>,
}

impl RunRecord {
    pub fn parse(stored: &StoredRun) -> anyhow::Result<Self> {
        let mut record = Self::default();
        for batch in &stored.event_batches {
            let events: Vec<RecordEvent> = decode(batch).ok().context("the run's record is corrupt")?;
            events.into_iter().for_each(|event| record.apply(event));
        }
        Ok(record)
    }

    /// Returns the ending of the last attempt that ended.
    pub fn parse_ending(&self) -> anyhow::Result<Option<RunEnding>> {
        Ok(self.ending.as_deref().map(serde_json::from_str).transpose()?)
    }

    fn apply(&mut self, event: RecordEvent) {
        match event {
            RecordEvent::Started { request, seed, program_key } => {
                (self.request, self.seed, self.program_key) = (Some(request), Some(seed), program_key);
                self.thrown_message = None;
            }
            RecordEvent::Entry(index, entry) => {
                let index = index as usize;
                if self.entries.len() <= index {
                    self.entries.resize_with(index + 1, JournalEntry::default);
                }
                self.entries[index] = entry;
            }
            RecordEvent::AnswerOrder { start, request_ids } => {
                self.answer_order.truncate(start as usize);
                self.answer_order.extend(request_ids);
            }
            RecordEvent::Readings(readings) => self.readings.extend(readings),
            RecordEvent::Threw(message) => self.thrown_message = Some(message),
            RecordEvent::ResumeBlocked(reason) => self.resume_blocker = reason,
            RecordEvent::ApprovalRequested(id, details) => self.approval_details.push((id, details)),
            RecordEvent::Finished(ending) => self.ending = Some(ending),
            RecordEvent::Cleared => *self = Self::default(),
        }
    }
}
