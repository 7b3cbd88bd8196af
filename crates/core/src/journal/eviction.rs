//! Removes large answers from memory once they are stored, and reads them back for a failover.

use std::sync::Arc;

use anyhow::Context;
use onemcp_protocol::journal::EntryState;
use onemcp_protocol::step::estimate_answer_size;

use super::replay::{ReplayMode, ReplayPlan};
use super::state::{Journal, JournalState};
use crate::record::{RecordEvent, RunRecord};

const MIN_EVICTED_BYTES: usize = 64 << 10;

impl Journal {
    /// Returns the plan with which another host takes over from a tab.
    pub async fn start_failover(&self) -> anyhow::Result<ReplayPlan> {
        // Only a write evicts answers, so none is evicted while this is locked.
        let _revision = self.revision.lock().await;
        let run_id = {
            let mut state = self.state.lock();
            if state.evicted_indexes.is_empty() {
                return Ok(state.start_replay(ReplayMode::Failover));
            }
            state.header.id().to_owned()
        };
        let stored = self.store.read(&run_id, true).await?.context("it has been removed")?;
        let stored_entries = RunRecord::parse(&stored)?.entries;
        let state = &mut *self.state.lock();
        for index in std::mem::take(&mut state.evicted_indexes) {
            let answer = stored_entries.get(index).and_then(|entry| entry.answer.clone());
            state.record.entries[index].answer = Some(answer.context("it is incomplete")?);
        }
        Ok(state.start_replay(ReplayMode::Failover))
    }
}

impl JournalState {
    /// Drops the large answers among `stored_events`. A replay keeps them, because it may still need them.
    pub fn evict_answers(&mut self, stored_events: &[RecordEvent]) {
        for event in stored_events.iter().filter(|_| self.replay.is_none()) {
            if let RecordEvent::Entry(index, stored) = event
                && let (EntryState::Succeeded, Some(answer)) = (stored.state, &stored.answer)
                && estimate_answer_size(answer) >= MIN_EVICTED_BYTES
                && let Some(entry) = self.record.entries.get_mut(*index as usize)
                && entry.answer.take_if(|current| Arc::ptr_eq(current, answer)).is_some()
            {
                self.evicted_indexes.insert(*index as usize);
            }
        }
    }
}
