//! The most recent runs, kept in memory for the console.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::log::RunLog;

const MAX_BYTES: usize = 64 << 20;
/// The total size is checked once per this many runs, because that visits every run.
const SIZE_CHECK_INTERVAL: u64 = 64;

/// Records nothing until [`Self::enable`] is called.
#[derive(Default)]
pub struct RunHistory(Mutex<Option<RecentRuns>>);

#[derive(Default)]
struct RecentRuns {
    runs: VecDeque<Arc<RunLog>>,
    /// The number of runs ever added, including evicted ones.
    total_count: u64,
}

impl RunHistory {
    pub fn enable(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.0.lock().is_some()
    }

    pub(crate) fn add(&self, log: &Arc<RunLog>, max_runs: usize) {
        let Some(RecentRuns { runs, total_count }) = &mut *self.0.lock() else { return };
        runs.push_back(log.clone());
        *total_count += 1;
        let mut retained_count = max_runs;
        if total_count.is_multiple_of(SIZE_CHECK_INTERVAL) {
            let reserve = |remaining: &mut usize, log: &Arc<RunLog>| {
                remaining.checked_sub(log.estimate_size()).map(|rest| *remaining = rest)
            };
            retained_count = runs.iter().rev().take(max_runs).scan(MAX_BYTES, reserve).count();
        }
        runs.drain(..runs.len().saturating_sub(retained_count));
    }

    /// Returns the runs added since `cursor`, and advances it. A new cursor is 0.
    pub fn read_since(&self, cursor: &mut u64) -> Vec<Arc<RunLog>> {
        let Some(RecentRuns { runs, total_count }) = &*self.0.lock() else { return Vec::new() };
        let new_count =
            usize::try_from(total_count - std::mem::replace(cursor, *total_count)).unwrap_or(usize::MAX);
        runs.range(runs.len().saturating_sub(new_count)..).cloned().collect()
    }

    pub fn find(&self, run_id: &str) -> Option<Arc<RunLog>> {
        self.0.lock().as_ref()?.runs.iter().rfind(|log| log.id() == run_id).cloned()
    }
}
