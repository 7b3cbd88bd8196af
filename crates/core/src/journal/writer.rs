//! Writes a journal to the run store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use onemcp_protocol::console::RunStatus;
use onemcp_protocol::journal::JournalEntry;
use onemcp_protocol::step::{encode, estimate_answer_size};
use onemcp_system::memory::SMALL_MESSAGE_BYTES;
use onemcp_system::time::now_ms;
use tokio::sync::Semaphore;

use super::state::{Journal, JournalState, Unsaved};
use crate::record::{RecordEvent, RecordWrite, RunEnding};

/// How long the outcome of a side effect waits, so that it can share a write with the next one's start.
const OUTCOME_DELAY: Duration = Duration::from_millis(1);

/// A write copies its answers, so few large ones are in progress at once.
static LARGE_WRITE_PERMITS: Semaphore = Semaphore::const_new(2);

/// What a write must survive before it is acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Process,
    Power,
}

#[derive(Debug, thiserror::Error)]
#[error("another process has taken over its run")]
pub(crate) struct TakenOver;

impl Journal {
    pub fn is_stored(&self) -> bool {
        self.state.lock().is_stored
    }

    /// Stores everything that is not stored yet. Dropping the future does not interrupt the write.
    pub async fn flush(self: &Arc<Self>, durability: Durability) -> anyhow::Result<()> {
        self.state.lock().unsaved.needs_durability |= durability == Durability::Power;
        tokio::spawn(self.clone().write_unsaved()).await?
    }

    async fn write_unsaved(self: Arc<Self>) -> anyhow::Result<()> {
        let mut revision = self.revision.lock().await;
        let is_large = self.state.lock().unsaved.count_answer_bytes() > SMALL_MESSAGE_BYTES;
        let _permit = if is_large { Some(LARGE_WRITE_PERMITS.acquire().await?) } else { None };
        let (write, unsaved) = {
            let mut state = self.state.lock();
            let Some(taken) = state.take_write(*revision) else { return Ok(()) };
            state.last_started_write += 1;
            taken
        };
        let result = self.store.write(write).await.and_then(|revision| revision.context(TakenOver));
        let mut state = self.state.lock();
        match result {
            Ok(new_revision) => {
                (*revision, state.is_stored) = (new_revision, true);
                state.last_stored_write = state.last_started_write;
                state.evict_answers(&unsaved.events);
            }
            Err(error) => {
                state.unsaved.events.splice(0..0, unsaved.events);
                state.unsaved.needs_durability |= unsaved.needs_durability;
                state.unsaved.has_read_answers |= unsaved.has_read_answers;
                state.unsaved.has_header_change = true;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Stores the record without waiting, if none of it is stored or being stored. Returns false otherwise.
    pub fn try_write_later(&self) -> bool {
        let Some(_revision) = self.revision.try_lock().ok().filter(|revision| **revision == 0) else {
            return false;
        };
        if let Some((write, _)) = self.state.lock().take_write(0) {
            self.store.write_later(write);
        }
        true
    }

    /// Stores the outcome of each side effect soon after it arrives, so that a crash leaves few unknown.
    pub async fn flush_outcomes(self: &Arc<Self>) {
        loop {
            self.has_unsaved_outcome.notified().await;
            tokio::time::sleep(OUTCOME_DELAY).await;
            // The next write includes whatever this one fails to store.
            let _ = self.flush(Durability::Process).await;
        }
    }

    /// Records the end of the attempt. A run that succeeded keeps only the list of its calls.
    pub fn record_ending(&self, ending: &RunEnding) {
        let state = &mut *self.state.lock();
        state.header.summary = ending.detail.summary.clone();
        if state.header.status() == RunStatus::Succeeded {
            state.record.entries.retain(JournalEntry::is_sent_call);
            state.record.entries.iter_mut().for_each(|entry| entry.answer = None);
            (state.record.answer_order, state.record.readings) = Default::default();
            state.unsaved = Unsaved { events: vec![RecordEvent::Cleared], ..Unsaved::default() };
            (0..state.record.entries.len()).for_each(|index| state.save_entry(index));
            state.header.approvals.clear();
        }
        let ending = serde_json::to_string(ending).expect("an ending has only string keys");
        state.unsaved.events.push(RecordEvent::Finished(ending));
    }
}

impl Unsaved {
    fn count_answer_bytes(&self) -> usize {
        let answers = self.events.iter().filter_map(|event| match event {
            RecordEvent::Entry(_, entry) => entry.answer.as_deref(),
            _ => None,
        });
        answers.map(estimate_answer_size).sum()
    }
}

impl JournalState {
    /// Returns the write of everything that is not stored, and what to put back if it fails.
    fn take_write(&mut self, expected_revision: u64) -> Option<(RecordWrite, Unsaved)> {
        let (order, readings) = (&self.record.answer_order, &self.record.readings);
        let saved =
            Unsaved { order_start: order.len(), readings_start: readings.len(), ..Unsaved::default() };
        let mut unsaved = std::mem::replace(&mut self.unsaved, saved);
        let has_ending = matches!(unsaved.events.last(), Some(RecordEvent::Finished(_)));
        let discards_events = has_ending && self.header.status() == RunStatus::Succeeded;
        let has_steps = unsaved.order_start < order.len() || unsaved.readings_start < readings.len();
        if !unsaved.events.is_empty() || has_steps {
            let request_ids = order[unsaved.order_start..].to_vec();
            let steps = [
                RecordEvent::AnswerOrder { start: unsaved.order_start as u32, request_ids },
                RecordEvent::Readings(readings[unsaved.readings_start..].to_vec()),
            ];
            // Before a final event, and after the steps of an earlier write that failed.
            let position = unsaved.events.len() - usize::from(has_ending);
            unsaved.events.splice(position..position, steps);
        } else if !unsaved.has_header_change && !unsaved.needs_durability {
            return None;
        }
        self.header.updated_at = now_ms();
        let events = if unsaved.events.is_empty() { Vec::new() } else { encode(&unsaved.events) };
        let is_durable = unsaved.needs_durability;
        Some((
            RecordWrite {
                header: self.header.clone(),
                events,
                expected_revision,
                discards_events,
                is_durable,
            },
            unsaved,
        ))
    }
}
