//! A session's recent changes, from which a browser can update its index without a full listing.

use std::collections::VecDeque;

use crate::sync::{Event, OwnCommit};

/// Enough for the changes between two runs, and small enough for an idle session to keep.
const MAX_EVENTS: usize = 256;

/// The changes from one revision to the next.
struct Batch {
    before: u64,
    after: u64,
    tag: Option<u64>,
    /// Empty if there were too many to keep.
    events: Vec<Event>,
}

#[derive(Default)]
pub(super) struct History {
    /// `None` until a browser requests the session's state.
    batches: Option<VecDeque<Batch>>,
}

impl History {
    pub fn record(&mut self, before: u64, after: u64, tag: Option<u64>, events: Vec<Event>) {
        let Some(batches) = &mut self.batches else { return };
        // Another process has made changes that this history lacks.
        if batches.back().is_some_and(|last| last.after != before) {
            batches.clear();
        }
        let events = if events.len() > MAX_EVENTS { Vec::new() } else { events };
        batches.push_back(Batch { before, after, tag, events });
        let weight = |batch: &Batch| batch.events.len().max(1);
        let mut total: usize = batches.iter().map(weight).sum();
        while total > MAX_EVENTS {
            total -= batches.pop_front().as_ref().map_or(total, weight);
        }
    }

    /// Starts recording changes. Returns the tag of the commit that created `revision`, if any.
    pub fn start_recording(&mut self, revision: u64) -> Option<u64> {
        self.batches.get_or_insert_default().back().filter(|last| last.after == revision)?.tag
    }

    /// Returns the events from `since` to `now`, if all are recorded. If they start with a commit in
    /// `own_tags`, that commit is identified instead of listed.
    pub fn events_between(
        &self,
        since: u64,
        now: u64,
        own_tags: &[u64],
    ) -> Option<(Option<OwnCommit>, Vec<Event>)> {
        if since == now {
            return Some((None, Vec::new()));
        }
        let batches =
            self.batches.as_ref().filter(|batches| batches.back().is_some_and(|last| last.after == now))?;
        let is_own = |batch: &Batch| batch.tag.is_some_and(|tag| own_tags.contains(&tag));
        let start = batches.iter().rposition(|batch| batch.before == since || is_own(batch))?;
        let own = batches[start]
            .tag
            .filter(|_| is_own(&batches[start]))
            .map(|tag| OwnCommit { tag, revision: batches[start].after });
        let mut events = Vec::new();
        for batch in batches.range(start + usize::from(own.is_some())..) {
            if batch.events.is_empty() {
                return None;
            }
            events.extend_from_slice(&batch.events);
        }
        Some((own, events))
    }
}
