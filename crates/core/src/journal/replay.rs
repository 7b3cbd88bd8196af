//! Matches the requests of a replay with a run's recorded entries.
//!
//! Requests are matched by content, so a corrected script needs no other mechanism. An unchanged script also gets
//! its answers in the recorded order, up to the failure that is tried again.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use onemcp_protocol::journal::{EntryState, JournalEntry, SideEffect};
use onemcp_runner::Clock;

use crate::record::RunRecord;

/// How much of an error's message must appear in the script's uncaught error to be taken as its cause.
const MESSAGE_PREFIX_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReplayMode {
    /// The backend takes over from a tab. Every recorded outcome stands.
    Failover,
    Resume,
    /// The program or its inputs have changed.
    Corrected,
}

/// What the engine needs to repeat an earlier attempt.
#[derive(Default)]
pub(crate) struct ReplayPlan {
    pub answer_order: Vec<u32>,
    pub clock: Clock,
    pub is_failover: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Match {
    /// The entry's outcome stands, or will once it is complete.
    Recorded(usize),
    /// The request is made again, in place of this entry.
    Repeat(usize),
    /// The request is new. It may be sent once the entries in `expected` have been replayed.
    New { expected: Vec<usize> },
}

pub(super) struct Replay {
    pub mode: ReplayMode,
    /// The indexes of the entries that have not been matched, by key.
    unmatched: HashMap<u128, VecDeque<usize>>,
    /// The unmatched entries that a new request must not replace, by [`get_group`].
    expected: HashMap<String, BTreeSet<usize>>,
    /// The groups of which an entry has been matched.
    started_groups: HashSet<String>,
    /// The requests whose answers are delivered in the recorded order.
    ordered_ids: HashSet<u32>,
    /// For calls and for files: a read before this index precedes a change that the script has already made.
    stale_before: [usize; 2],
    /// A file that was read after this index is read again. No side effect depends on that read, or for a corrected
    /// script, the run has not changed any file since.
    last_side_effect: Option<usize>,
}

/// Returns the name that requests share if one could be meant to replace the other.
fn get_group(entry: &JournalEntry, mode: ReplayMode) -> Option<String> {
    match (entry.is_file, entry.side_effect) {
        // A failover must repeat all of the tab's calls before it makes another.
        (false, _) if mode == ReplayMode::Failover => Some(String::new()),
        (false, SideEffect::Idempotent | SideEffect::NonIdempotent) => Some(entry.name.clone()),
        (true, SideEffect::NonIdempotent) => Some(format!("{} {}", entry.name, entry.arguments)),
        _ => None,
    }
}

/// Returns the position in the answer order of the failure that a resumed run tries again.
fn find_retried_failure(record: &RunRecord) -> Option<usize> {
    let is_failure = |entry: &&JournalEntry| entry.state != EntryState::Succeeded;
    let failures: HashMap<_, _> =
        record.entries.iter().filter(is_failure).map(|entry| (entry.request_id, entry)).collect();
    let get_failure = |id: &u32| failures.get(id).filter(|entry| entry.answer.is_some());
    let order = &record.answer_order;
    // An outcome that was unknown to the previous attempt has no answer, and must be reported again.
    if order.last().is_some_and(|id| failures.contains_key(id)) {
        return Some(order.len() - 1);
    }
    let thrown = record.thrown_message.as_deref()?;
    let is_cause = |entry: &&JournalEntry| match entry.answer.as_deref() {
        Some(Err(error)) => {
            thrown.contains(&error.message[..error.message.floor_char_boundary(MESSAGE_PREFIX_BYTES)])
        }
        _ => false,
    };
    let cause = order.iter().position(|id| get_failure(id).is_some_and(is_cause));
    cause.or_else(|| order.iter().position(|id| get_failure(id).is_some_and(|entry| !entry.is_file)))
}

impl Replay {
    /// Also returns how much of the recorded answer order applies.
    pub fn new(record: &RunRecord, mode: ReplayMode) -> (Self, usize) {
        let order_length = match mode {
            ReplayMode::Failover => record.answer_order.len(),
            ReplayMode::Resume => find_retried_failure(record).unwrap_or(record.answer_order.len()),
            ReplayMode::Corrected => 0,
        };
        let mut replay = Self {
            mode,
            unmatched: HashMap::new(),
            expected: HashMap::new(),
            started_groups: HashSet::new(),
            ordered_ids: record.answer_order[..order_length].iter().copied().collect(),
            stale_before: [0; 2],
            last_side_effect: record.entries.iter().rposition(|entry| {
                entry.may_have_taken_effect() && (entry.is_file || mode != ReplayMode::Corrected)
            }),
        };
        // Of equal requests, those that are tried again come last, so that none is repeated after it has succeeded.
        let (standing, retried): (Vec<_>, Vec<_>) =
            record.entries.iter().enumerate().partition(|(_, entry)| replay.is_outcome_final(entry));
        for (index, entry) in standing.into_iter().chain(retried) {
            replay.unmatched.entry(entry.key).or_default().push_back(index);
            let is_expected = match mode {
                ReplayMode::Failover => true,
                ReplayMode::Resume => entry.may_have_taken_effect(),
                // The way past an unknown outcome is a script without that call.
                ReplayMode::Corrected => entry.state == EntryState::Succeeded,
            };
            if let Some(group) = get_group(entry, mode).filter(|_| is_expected) {
                replay.expected.entry(group).or_default().insert(index);
            }
        }
        (replay, order_length)
    }

    /// Returns true if the recorded order contains the answer to the request `request_id`.
    pub fn is_ordered(&self, request_id: u32) -> bool {
        self.ordered_ids.contains(&request_id)
    }

    /// Returns true if the script had received the entry's answer before the failure that is tried again.
    pub fn was_answered(&self, entry: &JournalEntry) -> bool {
        entry.answer.is_some() && (self.mode == ReplayMode::Failover || self.is_ordered(entry.request_id))
    }

    fn is_outcome_final(&self, entry: &JournalEntry) -> bool {
        let is_unrepeatable =
            entry.state == EntryState::Unknown && entry.side_effect == SideEffect::NonIdempotent;
        entry.state == EntryState::Succeeded || is_unrepeatable || self.was_answered(entry)
    }

    pub fn match_request(&mut self, request: &JournalEntry, entries: &[JournalEntry]) -> Match {
        let (group, is_corrected) = (get_group(request, self.mode), self.mode == ReplayMode::Corrected);
        let stale_before = self.stale_before[usize::from(request.is_file)];
        let is_stale = |index: usize| index < stale_before && !entries[index].has_side_effect();
        let matched = self.unmatched.get_mut(&request.key).and_then(|indexes| {
            indexes.remove(indexes.iter().position(|index| !is_stale(*index)).unwrap_or(0))
        });
        let Some(index) = matched else {
            if is_corrected && request.has_side_effect() {
                self.invalidate(request, entries);
            }
            let expected = group.and_then(|group| self.expected.get(&group));
            return Match::New { expected: expected.into_iter().flatten().copied().collect() };
        };
        let entry = &entries[index];
        if let Some(group) = get_group(entry, self.mode) {
            let is_first = self.started_groups.insert(group.clone());
            let expected = self.expected.entry(group).or_default();
            // A corrected script that starts at the failed call skips the earlier ones on purpose.
            if !expected.remove(&index) && is_first && is_corrected {
                expected.retain(|other| *other > index);
            }
        }
        if entry.has_side_effect() {
            let stale_before = &mut self.stale_before[usize::from(entry.is_file)];
            *stale_before = index.max(*stale_before);
        }
        let is_read_repeated = !entry.has_side_effect()
            && self.mode != ReplayMode::Failover
            && ((is_corrected && is_stale(index)) || (entry.is_file && Some(index) > self.last_side_effect));
        let is_pending_in_tab = self.mode == ReplayMode::Failover && entry.answer.is_none();
        if is_pending_in_tab || (self.is_outcome_final(entry) && !is_read_repeated) {
            return Match::Recorded(index);
        }
        if is_corrected && entry.has_side_effect() {
            self.invalidate(request, entries);
        }
        Match::Repeat(index)
    }

    /// Discards what a corrected script's new side effect outdates: reads, and the changes to a file that it replaces.
    fn invalidate(&mut self, request: &JournalEntry, entries: &[JournalEntry]) {
        self.stale_before[usize::from(request.is_file)] = usize::MAX;
        if request.is_file && request.name == "write" {
            let is_kept =
                |index: &usize| !(entries[*index].is_file && entries[*index].arguments == request.arguments);
            self.unmatched.values_mut().for_each(|indexes| indexes.retain(is_kept));
            self.expected.values_mut().for_each(|indexes| indexes.retain(is_kept));
        }
    }

    pub fn is_expected(&self, index: usize, entries: &[JournalEntry]) -> bool {
        let expected = get_group(&entries[index], self.mode).and_then(|group| self.expected.get(&group));
        expected.is_some_and(|expected| expected.contains(&index))
    }

    pub fn has_matched_all(&self) -> bool {
        self.unmatched.values().all(VecDeque::is_empty)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use EntryState::{Failed, Succeeded, Unknown};
    use onemcp_protocol::step::{ErrorName, Payload, ScriptError};
    use proptest::prelude::*;

    use super::*;

    fn create_request(key: u128) -> JournalEntry {
        JournalEntry {
            key,
            name: "s.send".into(),
            side_effect: SideEffect::NonIdempotent,
            ..JournalEntry::default()
        }
    }

    /// Records one call for each key and state. Those that have an outcome were delivered in that order.
    fn create_record(calls: &[(u128, EntryState)], thrown_message: Option<&str>) -> RunRecord {
        let mut record = RunRecord::default();
        record.thrown_message = thrown_message.map(Into::into);
        for (request_id, &(key, state)) in (1..).zip(calls) {
            let answer = match state {
                Succeeded => Some(Ok(Payload::None)),
                Failed => Some(Err(ScriptError::new(ErrorName::ToolError, format!("error {key}.")))),
                _ => None,
            };
            record.answer_order.extend(answer.is_some().then_some(request_id));
            record.entries.push(JournalEntry {
                request_id,
                state,
                answer: answer.map(Arc::new),
                ..create_request(key)
            });
        }
        record
    }

    fn replay_keys(record: &RunRecord, mode: ReplayMode, keys: &[u128]) -> Vec<Match> {
        let (mut replay, _) = Replay::new(record, mode);
        keys.iter().map(|key| replay.match_request(&create_request(*key), &record.entries)).collect()
    }

    #[test]
    fn a_failure_that_the_script_handled_stands_and_the_last_one_is_tried_again() {
        let record = create_record(&[(1, Failed), (2, Succeeded), (3, Failed)], Some("error 3."));
        let expected =
            [Match::Recorded(0), Match::Recorded(1), Match::Repeat(2), Match::New { expected: vec![] }];
        assert_eq!(replay_keys(&record, ReplayMode::Resume, &[1, 2, 3, 4]), expected);
    }

    #[test]
    fn a_failure_that_was_thrown_after_cleanup_is_tried_again() {
        let record = create_record(&[(1, Failed), (2, Failed), (3, Succeeded)], Some("ToolError: error 2."));
        let expected = [Match::Recorded(0), Match::Repeat(1), Match::Recorded(2)];
        assert_eq!(replay_keys(&record, ReplayMode::Resume, &[1, 2, 3]), expected);
    }

    #[test]
    fn a_corrected_script_may_start_at_the_failed_call_but_not_replace_an_earlier_one() {
        let record = create_record(&[(1, Succeeded), (2, Failed)], None);
        assert_eq!(
            replay_keys(&record, ReplayMode::Corrected, &[2, 3]),
            [Match::Repeat(1), Match::New { expected: vec![] }]
        );
        assert_eq!(replay_keys(&record, ReplayMode::Corrected, &[9]), [Match::New { expected: vec![0] }]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_request_is_sent_only_after_all_equal_ones_that_may_have_taken_effect_were_replayed(
            calls in prop::collection::vec((0..4u128, prop::sample::select(vec![Succeeded, Failed, Unknown])), 0..12),
            keys in prop::collection::vec(0..4u128, 0..16),
            mode in prop::sample::select(vec![ReplayMode::Resume, ReplayMode::Corrected]),
        ) {
            let record = create_record(&calls, Some("error 1."));
            let mut remaining: Vec<_> = record.entries.iter().map(JournalEntry::may_have_taken_effect).collect();
            for (key, matched) in keys.iter().zip(replay_keys(&record, mode, &keys)) {
                match matched {
                    Match::Recorded(index) => remaining[index] = false,
                    _ => prop_assert!(calls.iter().zip(&remaining).all(|(call, is_remaining)| call.0 != *key || !is_remaining)),
                }
            }
        }
    }
}
