//! The life of one request in the journal: it is looked up, marked as sent, and completed.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::journal::{EntryState, JournalEntry, SideEffect};
use onemcp_protocol::step::{Answer, ErrorName, Halt, ScriptError};
use onemcp_text::truncate_with_ellipsis;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::timeout;

use super::replay::{Match, Replay, ReplayMode};
use super::state::{Journal, JournalState};
use super::writer::Durability;

/// File requests beyond this count are not recorded, and the run can then not be resumed.
const MAX_ENTRIES: usize = 250_000;
/// A parallel script may make its recorded calls in another order. If it makes no progress for this long, it is
/// taken to have replaced them.
const REORDERING_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_SHOWN_ARGUMENT_BYTES: usize = 300;

/// What to do with a request.
pub(crate) enum Lookup {
    /// Its recorded answer stands.
    Answered(Answer),
    /// Execute it as the entry at this index.
    Execute(usize),
    /// It was sent before, and no reply says what it did.
    Unknown { index: usize, previous_size: Option<u64> },
    /// Execute this file request without an entry.
    Unrecorded,
}

impl Journal {
    /// Finds `request` among the entries that are being replayed, or adds it.
    pub async fn look_up(&self, request: JournalEntry) -> Result<Lookup, Halt> {
        let (matched, mode) = {
            let JournalState { replay, record, .. } = &mut *self.state.lock();
            match replay {
                Some(replay) => (replay.match_request(&request, &record.entries), Some(replay.mode)),
                None => (Match::New { expected: Vec::new() }, None),
            }
        };
        let Some(mode) = mode else { return Ok(self.add_entry(request, None)) };
        Box::pin(self.resolve_match(request, matched, mode)).await
    }

    /// Adds `request` as a new entry, without looking for it.
    pub fn add_call(&self, request: JournalEntry) -> usize {
        let entries = &mut self.state.lock().record.entries;
        entries.push(request);
        entries.len() - 1
    }

    async fn resolve_match(
        &self,
        request: JournalEntry,
        matched: Match,
        mode: ReplayMode,
    ) -> Result<Lookup, Halt> {
        self.changed.notify_waiters();
        let replaced = match matched {
            Match::Recorded(index) => match self.replay_entry(index, request.request_id).await {
                Some(lookup) => return Ok(lookup),
                None => Some(index),
            },
            Match::Repeat(index) => Some(index),
            Match::New { expected } if mode == ReplayMode::Failover && !expected.is_empty() => {
                return Err(Halt::Diverged);
            }
            Match::New { expected } => {
                self.wait_until_replayed(&expected, &request).await?;
                None
            }
        };
        // The script may cancel this call before the replay ends, as it did the first time.
        if request.has_side_effect() && !request.is_file {
            self.wait_until(|state| {
                state.delivered_count >= state.record.answer_order.len()
                    || state.replay.as_ref().is_some_and(|replay| replay.is_ordered(request.request_id))
            })
            .await;
        }
        Ok(self.add_entry(request, replaced))
    }

    /// Returns `None` for a read whose answer was not kept.
    async fn replay_entry(&self, index: usize, request_id: u32) -> Option<Lookup> {
        self.wait_until(|state| !state.tasks.contains_key(&index)).await;
        let state = &mut *self.state.lock();
        let entry = &mut state.record.entries[index];
        let was_answered = state.replay.as_ref().is_some_and(|replay| replay.was_answered(entry));
        Some(match (entry.state, &entry.answer) {
            (EntryState::Unknown, _) if !was_answered => {
                // Later attempts must report it in the same way.
                (entry.request_id, entry.answer) = (request_id, None);
                let previous_size = entry.previous_size;
                state.save_entry(index);
                Lookup::Unknown { index, previous_size }
            }
            (_, Some(answer)) => Lookup::Answered(Answer::clone(answer)),
            (_, None) if entry.may_have_taken_effect() => {
                let message = format!(
                    "{} succeeded earlier, but its result was too large to keep.",
                    format_call(entry)
                );
                Lookup::Answered(Err(ScriptError::new(ErrorName::RangeError, message)))
            }
            (_, None) => return None,
        })
    }

    fn add_entry(&self, request: JournalEntry, replaced: Option<usize>) -> Lookup {
        let mut state = self.state.lock();
        let entries = &mut state.record.entries;
        if let Some(index) = replaced {
            entries[index] = request;
            return Lookup::Execute(index);
        }
        if request.is_file && entries.len() >= MAX_ENTRIES {
            state.set_resume_blocker(Some("it made too many file requests to record"));
            return Lookup::Unrecorded;
        }
        entries.push(request);
        Lookup::Execute(entries.len() - 1)
    }

    /// Fails if the script makes `request` in place of one of the entries in `expected`.
    async fn wait_until_replayed(&self, expected: &[usize], request: &JournalEntry) -> Result<(), Halt> {
        for &index in expected {
            loop {
                let changed = self.changed.notified();
                let recorded = {
                    let JournalState { replay, record, .. } = &*self.state.lock();
                    if !replay.as_ref().is_some_and(|replay| replay.is_expected(index, &record.entries)) {
                        break;
                    }
                    format_call(&record.entries[index])
                };
                if timeout(REORDERING_TIMEOUT, changed).await.is_err() {
                    return Err(Halt::Conflict { recorded, requested: format_call(request) });
                }
            }
        }
        Ok(())
    }

    async fn wait_until(&self, condition: impl Fn(&JournalState) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }

    /// Marks a call as sent, and stores that if it has a side effect. If this fails, do not send it.
    pub async fn mark_call_sent(
        self: &Arc<Self>,
        index: usize,
        side_effect: SideEffect,
    ) -> anyhow::Result<()> {
        let next_write = {
            let mut state = self.state.lock();
            if let Some(error) = state.store_error.as_ref().filter(|_| side_effect != SideEffect::None) {
                anyhow::bail!("the relay could not check whether this request was sent before: {error}");
            }
            state.mark_sent(index, side_effect)?;
            state.unsaved.needs_durability |= side_effect != SideEffect::None;
            state.last_started_write + 1
        };
        let _in_order = self.send_queue.lock().await;
        // Calls that are made at once share one write.
        if side_effect == SideEffect::None || self.state.lock().last_stored_write >= next_write {
            return Ok(());
        }
        self.flush(Durability::Power).await.inspect_err(|_| self.state.lock().mark_unsent(index))
    }

    /// Like [`Self::mark_call_sent`], for a file request. `previous_size` is that of a file that is appended to.
    pub async fn mark_file_sent(
        self: &Arc<Self>,
        index: usize,
        previous_size: Option<u64>,
    ) -> anyhow::Result<()> {
        let was_stored = {
            let mut state = self.state.lock();
            state.record.entries[index].previous_size = previous_size;
            let side_effect = state.record.entries[index].side_effect;
            state.mark_sent(index, side_effect)?;
            // Repeating an overwrite is harmless, unless it would change what an earlier read returns.
            if side_effect == SideEffect::None
                || (side_effect == SideEffect::Idempotent && !state.unsaved.has_read_answers)
            {
                return Ok(());
            }
            state.is_stored
        };
        match self.flush(Durability::Process).await {
            // No record exists that a resume could take as complete. This keeps files removable on a full disk.
            Err(_) if !was_stored => Ok(()),
            result => result.inspect_err(|_| self.state.lock().mark_unsent(index)),
        }
    }

    /// Records the answer. `state` applies only if the entry was sent.
    pub fn complete(&self, index: usize, entry_state: EntryState, answer: &Answer) {
        let state = &mut *self.state.lock();
        let entry = &mut state.record.entries[index];
        let (has_side_effect, is_file) = (entry.has_side_effect(), entry.is_file);
        let entry_state =
            if entry.state == EntryState::Unsent && answer.is_err() { entry.state } else { entry_state };
        entry.complete(entry_state, answer, &mut state.remaining_bytes[usize::from(has_side_effect)]);
        state.unsaved.has_read_answers |= !has_side_effect;
        state.save_entry(index);
        if state.tasks.remove(&index).is_some() {
            self.changed.notify_waiters();
        }
        if has_side_effect && !is_file {
            self.has_unsaved_outcome.notify_one();
        }
    }

    /// Makes later attempts read `path` again, where they would have been given its outdated content.
    pub fn discard_reads(&self, path: &str) {
        let mut state = self.state.lock();
        let entries = state.record.entries.iter().enumerate().rev();
        let requests = entries.filter(|(_, entry)| {
            entry.is_file && entry.arguments == path && entry.state != EntryState::Unsent
        });
        let indexes: Vec<_> =
            requests.take_while(|(_, entry)| !entry.has_side_effect()).map(|(index, _)| index).collect();
        for index in indexes {
            state.record.entries[index].answer = None;
            state.save_entry(index);
        }
    }

    /// Adds the session file requests that a tab has executed and the relay has committed.
    pub fn add_file_entries(&self, entries: Vec<JournalEntry>) {
        let mut state = self.state.lock();
        for entry in entries.into_iter().take(MAX_ENTRIES) {
            let index = state.record.entries.len();
            state.record.entries.push(JournalEntry { is_file: true, ..entry });
            state.save_entry(index);
        }
    }

    /// Registers the unfinished call of the entry at `index`, so that it can be cancelled or waited for.
    pub fn track_call(&self, index: usize) {
        self.state.lock().tasks.insert(index, None);
    }

    /// Runs a tab's call in its own task, so that it continues if the tab fails.
    pub fn spawn_call(
        &self,
        index: usize,
        call: impl Future<Output = Answer> + Send + 'static,
    ) -> JoinHandle<Answer> {
        let mut state = self.state.lock();
        let task = tokio::spawn(call);
        state.tasks.insert(index, Some(task.abort_handle()));
        task
    }

    /// Takes a tracked call that its script no longer waits for. It continues only if it was sent and not cancelled.
    pub fn detach_call(&self, index: usize, call: impl Future<Output = Answer> + Send + 'static) {
        let JournalState { tasks, record, .. } = &mut *self.state.lock();
        if tasks.remove(&index).is_some() && record.entries[index].may_have_taken_effect() {
            tasks.insert(index, Some(tokio::spawn(call).abort_handle()));
        }
    }

    /// Aborts the call `request_id`, which the script has cancelled.
    pub fn cancel_call(&self, request_id: u32) {
        let index = {
            let state = self.state.lock();
            let task =
                state.tasks.iter().find(|(index, _)| state.record.entries[**index].request_id == request_id);
            let Some((index, task)) = task else { return };
            task.iter().for_each(AbortHandle::abort);
            *index
        };
        self.complete(
            index,
            EntryState::Unknown,
            &Err(ScriptError::new(ErrorName::AbortError, "The call was cancelled.")),
        );
    }

    /// Aborts every call except the side effects that were sent, and lets no more be sent.
    pub fn close(&self) {
        let JournalState { tasks, record, is_closed, .. } = &mut *self.state.lock();
        *is_closed = true;
        tasks
            .extract_if(|index, _| !record.entries[*index].may_have_taken_effect())
            .filter_map(|(_, task)| task)
            .for_each(|task| task.abort());
    }

    /// Closes the journal, and gives the side effects that were sent until `deadline` to finish.
    pub async fn settle(&self, deadline: impl Future<Output = ()>) {
        self.close();
        futures::future::select(pin!(self.wait_until(|state| state.tasks.is_empty())), pin!(deadline)).await;
        self.state.lock().tasks.drain().filter_map(|(_, task)| task).for_each(|task| task.abort());
    }

    /// Returns true if the replay has requested every entry that it started with.
    pub fn is_fully_replayed(&self) -> bool {
        self.state.lock().replay.as_ref().is_none_or(Replay::has_matched_all)
    }

    /// Returns the error for the entry at `index`, whose outcome is unknown.
    pub fn create_unknown_outcome_error(&self, index: usize) -> ScriptError {
        let call = format_call(&self.state.lock().record.entries[index]);
        let message = format!(
            "{call} was sent before the run was interrupted, and no reply says whether it took effect. Check that, \
             then resume with `code` that catches this error and, if needed, makes the call again."
        );
        ScriptError::new(ErrorName::OutcomeUnknownError, message)
    }
}

impl JournalState {
    fn mark_sent(&mut self, index: usize, side_effect: SideEffect) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_closed, "its run has ended");
        let entry = &mut self.record.entries[index];
        (entry.state, entry.side_effect) = (EntryState::Unknown, side_effect);
        if entry.has_side_effect() {
            *self.get_change_count(index) += 1;
            self.save_entry(index);
        }
        Ok(())
    }

    fn mark_unsent(&mut self, index: usize) {
        self.record.entries[index].state = EntryState::Unsent;
        *self.get_change_count(index) -= 1;
    }

    fn get_change_count(&mut self, index: usize) -> &mut usize {
        let header = &mut self.header;
        if self.record.entries[index].is_file {
            &mut header.file_change_count
        } else {
            &mut header.side_effect_count
        }
    }
}

fn format_call(entry: &JournalEntry) -> String {
    format!("{}({})", entry.name, truncate_with_ellipsis(&entry.arguments, MAX_SHOWN_ARGUMENT_BYTES))
}
