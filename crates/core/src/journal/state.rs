//! A run's journal: its record in memory, and the part of it that is not stored yet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use onemcp_protocol::Digest;
use onemcp_protocol::console::Decision;
use onemcp_protocol::journal::{JournalEntry, MAX_READ_ANSWER_BYTES};
use onemcp_runner::{Clock, Reading};
use onemcp_system::random::{random_bytes, random_id};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::replay::{Replay, ReplayMode, ReplayPlan};
use crate::record::{ApprovalDetails, ApprovalSlot, RecordEvent, RunHeader, RunRecord, RunStore};

/// How many bytes of the answers to its side effects one run keeps.
const MAX_SIDE_EFFECT_ANSWER_BYTES: usize = 64 << 20;
/// Beyond this length, the answer order and the clock readings are not extended.
const MAX_REPLAY_LOG_LENGTH: usize = 1 << 20;

const MAX_EXCEPTION_BYTES: usize = 16 << 10;

pub(crate) struct Journal {
    pub(super) store: Arc<dyn RunStore>,
    pub(super) state: Mutex<JournalState>,
    /// The stored record's revision, or 0. It is locked during a write.
    pub(super) revision: tokio::sync::Mutex<u64>,
    /// Keeps calls in the script's order while they wait for a write.
    pub(super) send_queue: tokio::sync::Mutex<()>,
    /// Notified when an entry completes or a replay advances.
    pub(super) changed: Notify,
    /// Notified when the outcome of a side effect is waiting to be stored.
    pub(super) has_unsaved_outcome: Notify,
}

pub(super) struct JournalState {
    pub header: RunHeader,
    pub record: RunRecord,
    pub unsaved: Unsaved,
    /// Whether the store has any part of the record.
    pub is_stored: bool,
    /// The writes are numbered from 1. Each includes whatever an earlier one failed to store.
    pub last_started_write: u64,
    pub last_stored_write: u64,
    /// The number of answers that this attempt's engine has received.
    pub delivered_count: usize,
    /// The remaining bytes for the answers of reads, and for those of side effects.
    pub remaining_bytes: [usize; 2],
    /// The entries whose answers are only in the store.
    pub evicted_indexes: HashSet<usize>,
    pub replay: Option<Replay>,
    /// The unfinished side effects and tab calls, by the index of their entry, each with its task if it has its own.
    pub tasks: HashMap<usize, Option<AbortHandle>>,
    /// The script has stopped, so nothing more is sent.
    pub is_closed: bool,
    /// See [`RunClient::store_error`](crate::run::RunClient::store_error).
    pub store_error: Option<String>,
}

#[derive(Default)]
pub(super) struct Unsaved {
    pub events: Vec<RecordEvent>,
    /// The positions from which the answer order and the readings are not stored.
    pub order_start: usize,
    pub readings_start: usize,
    pub has_read_answers: bool,
    pub has_header_change: bool,
    /// A side effect waits until the record survives a power failure.
    pub needs_durability: bool,
}

impl Journal {
    /// `record` and `revision` are those of the earlier attempts, if there are any.
    pub fn new(
        store: Arc<dyn RunStore>,
        mut header: RunHeader,
        record: RunRecord,
        revision: u64,
    ) -> Arc<Self> {
        header.owner = store.get_owner_id();
        let unsaved = Unsaved {
            order_start: record.answer_order.len(),
            readings_start: record.readings.len(),
            has_header_change: true,
            ..Unsaved::default()
        };
        let state = JournalState {
            header,
            record,
            unsaved,
            is_stored: revision > 0,
            last_started_write: 0,
            last_stored_write: 0,
            delivered_count: 0,
            remaining_bytes: [MAX_READ_ANSWER_BYTES, MAX_SIDE_EFFECT_ANSWER_BYTES],
            evicted_indexes: HashSet::new(),
            replay: None,
            tasks: HashMap::new(),
            is_closed: false,
            store_error: None,
        };
        let (send_queue, changed, has_unsaved_outcome) = Default::default();
        Arc::new(Self {
            store,
            state: state.into(),
            revision: revision.into(),
            send_queue,
            changed,
            has_unsaved_outcome,
        })
    }

    pub fn with_header<T>(&self, read: impl FnOnce(&RunHeader) -> T) -> T {
        read(&self.state.lock().header)
    }

    pub fn update_header(&self, change: impl FnOnce(&mut RunHeader)) {
        let mut state = self.state.lock();
        change(&mut state.header);
        state.unsaved.has_header_change = true;
    }

    pub fn with_entries<T>(&self, read: impl FnOnce(&[JournalEntry]) -> T) -> T {
        read(&self.state.lock().record.entries)
    }

    /// Returns the seed of every attempt of the run.
    pub fn get_seed(&self) -> [u8; 32] {
        *self.state.lock().record.seed.get_or_insert_with(random_bytes)
    }

    /// Records that an attempt starts. Returns its plan if there are earlier requests to replay.
    pub fn start_attempt(&self, request: String, program_key: u128) -> Option<ReplayPlan> {
        let seed = self.get_seed();
        let mut state = self.state.lock();
        let is_corrected = state.record.program_key != program_key;
        let mode = if is_corrected { ReplayMode::Corrected } else { ReplayMode::Resume };
        let is_replay = !state.record.entries.is_empty() || !state.record.answer_order.is_empty();
        let plan = is_replay.then(|| state.start_replay(mode));
        state.unsaved.events.push(RecordEvent::Started { request, seed, program_key });
        plan
    }

    /// Records the answers that the engine has received and the clock readings that it has made. Call this before
    /// starting the requests that resulted from them.
    pub fn record_steps(&self, answered_ids: &[u32], readings: impl IntoIterator<Item = Reading>) {
        let mut state = self.state.lock();
        for id in answered_ids {
            let position = state.delivered_count;
            state.delivered_count += 1;
            if position < MAX_REPLAY_LOG_LENGTH && state.record.answer_order.get(position) != Some(id) {
                state.truncate_order(position);
                state.record.answer_order.push(*id);
            }
        }
        let capacity = MAX_REPLAY_LOG_LENGTH.saturating_sub(state.record.readings.len());
        state.record.readings.extend(readings.into_iter().take(capacity));
        if state.replay.is_some() {
            self.changed.notify_waiters();
        }
    }

    /// Records that the script's requests no longer follow the recorded order.
    pub fn abandon_order(&self) {
        let mut state = self.state.lock();
        let position = state.delivered_count;
        state.truncate_order(position);
        self.changed.notify_waiters();
    }

    pub fn record_exception(&self, message: &str) {
        self.state
            .lock()
            .unsaved
            .events
            .push(RecordEvent::Threw(message[..message.floor_char_boundary(MAX_EXCEPTION_BYTES)].into()));
    }

    /// Sets why the run cannot be resumed. `None` makes it resumable again.
    pub fn set_resume_blocker(&self, reason: Option<&str>) {
        self.state.lock().set_resume_blocker(reason);
    }

    pub fn set_store_error(&self, error: Option<String>) {
        self.state.lock().store_error = error;
    }

    pub fn get_resume_blocker(&self) -> Option<String> {
        self.state.lock().record.resume_blocker.clone()
    }

    /// Uses up the user's stored decision about the call `call_digest`.
    pub fn take_decision(&self, call_digest: Digest) -> Option<Decision> {
        let mut decision = None;
        self.update_header(|header| {
            let mut slots = header
                .approvals
                .extract_if(.., |slot| slot.call_digest == call_digest && slot.decision.is_some());
            decision = slots.next().and_then(|slot| slot.decision);
        });
        decision
    }

    /// Records that a call needs approval, and returns the approval's ID. A call that an earlier attempt asked
    /// about keeps its ID, unless `is_used` says that another call has it.
    pub fn request_approval(
        &self,
        call_digest: Digest,
        details: &ApprovalDetails,
        is_used: impl Fn(&str) -> bool,
    ) -> String {
        let mut state = self.state.lock();
        let is_reusable = |slot: &&ApprovalSlot| slot.call_digest == call_digest && !is_used(&slot.id);
        if let Some(slot) = state.header.approvals.iter().find(is_reusable) {
            return slot.id.clone();
        }
        let (id, details) =
            (random_id(), serde_json::to_string(details).expect("details have only string keys"));
        state.header.approvals.push(ApprovalSlot { id: id.clone(), call_digest, decision: None });
        state.header.has_requested_approval = true;
        state.unsaved.events.push(RecordEvent::ApprovalRequested(id.clone(), details));
        id
    }
}

impl JournalState {
    pub fn start_replay(&mut self, mode: ReplayMode) -> ReplayPlan {
        let (replay, order_length) = Replay::new(&self.record, mode);
        self.truncate_order(order_length);
        (self.replay, self.delivered_count) = (Some(replay), 0);
        ReplayPlan {
            answer_order: self.record.answer_order.clone(),
            clock: Clock::replaying(self.record.readings.iter().copied()),
            is_failover: mode == ReplayMode::Failover,
        }
    }

    fn truncate_order(&mut self, length: usize) {
        self.record.answer_order.truncate(length);
        self.unsaved.order_start = self.unsaved.order_start.min(length);
    }

    pub fn set_resume_blocker(&mut self, reason: Option<&str>) {
        if self.record.resume_blocker.as_deref() != reason {
            self.record.resume_blocker = reason.map(Into::into);
            self.unsaved.events.push(RecordEvent::ResumeBlocked(reason.map(Into::into)));
        }
    }

    /// Queues the entry at `index` for the next write.
    pub fn save_entry(&mut self, index: usize) {
        self.evicted_indexes.remove(&index);
        self.unsaved.events.push(RecordEvent::Entry(index as u32, self.record.entries[index].clone()));
    }
}
