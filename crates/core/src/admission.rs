//! Limits the number of active runs, for the relay and for each session.

use std::collections::HashMap;
use std::sync::Arc;

use onemcp_config::RelaySettings;
use onemcp_protocol::step::{ErrorName, ScriptError};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::run_log::RunLog;

#[derive(Default)]
pub struct Admission {
    active: Mutex<ActiveRuns>,
    tracker: TaskTracker,
}

#[derive(Default)]
struct ActiveRuns {
    by_id: HashMap<String, Arc<RunLog>>,
    count_by_session: HashMap<String, usize>,
}

/// Counts a run as active until it is dropped.
pub(crate) struct RunPermit<'a> {
    admission: &'a Admission,
    log: &'a RunLog,
    _token: TaskTrackerToken,
}

/// Why the relay has no capacity for a run.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum CapacityError {
    #[error("it is shutting down")]
    ShuttingDown,
    #[error("{0} runs are in flight, the limit (relay.maxRuns)")]
    RelayRuns(usize),
    #[error("this session has {0} runs in flight, the limit (relay.maxRunsPerSession)")]
    SessionRuns(usize),
}

impl From<CapacityError> for ScriptError {
    fn from(error: CapacityError) -> Self {
        Self::new(ErrorName::BusyError, format!("The relay is busy: {error}. Try again shortly."))
    }
}

impl Admission {
    pub(crate) fn admit_run<'a>(
        &'a self,
        log: &'a Arc<RunLog>,
        settings: &RelaySettings,
    ) -> Result<RunPermit<'a>, CapacityError> {
        let mut active = self.active.lock();
        if self.is_draining() {
            return Err(CapacityError::ShuttingDown);
        }
        if active.by_id.len() >= settings.max_runs {
            return Err(CapacityError::RelayRuns(settings.max_runs));
        }
        let session_count = active.count_by_session.entry(log.session_id().into()).or_default();
        if *session_count >= settings.max_runs_per_session {
            return Err(CapacityError::SessionRuns(settings.max_runs_per_session));
        }
        *session_count += 1;
        active.by_id.insert(log.id().into(), log.clone());
        Ok(RunPermit { admission: self, log, _token: self.tracker.token() })
    }

    /// Admits another replica's run, which only uses an engine here. Draining waits for it too.
    pub fn admit_remote_run(&self, max_runs: usize) -> Option<TaskTrackerToken> {
        (!self.is_draining() && self.active_count() < max_runs).then(|| self.tracker.token())
    }

    pub fn active_count(&self) -> usize {
        self.tracker.len()
    }

    pub fn is_draining(&self) -> bool {
        self.tracker.is_closed()
    }

    /// Stops admitting runs, and waits for the active ones to end.
    pub async fn drain(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }

    pub fn cancel_all(&self) {
        self.active.lock().by_id.values().for_each(|log| log.cancel());
    }
}

impl Drop for RunPermit<'_> {
    fn drop(&mut self) {
        let mut active = self.admission.active.lock();
        active.by_id.remove(self.log.id());
        match active.count_by_session.get_mut(self.log.session_id()) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = active.count_by_session.remove(self.log.session_id()),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn create_settings() -> RelaySettings {
        RelaySettings { max_runs: 3, max_runs_per_session: 2, ..RelaySettings::default() }
    }

    #[test]
    fn each_limit_rejects_a_run_until_a_permit_is_dropped() {
        let (admission, settings) = (Admission::default(), create_settings());
        let logs = ["a", "a", "a", "b", "c"].map(RunLog::start);
        let admit = |index: usize| admission.admit_run(&logs[index], &settings);
        let (first, _second) = (admit(0).unwrap(), admit(1).unwrap());
        assert_eq!(admit(2).err(), Some(CapacityError::SessionRuns(2)));
        let _other_session = admit(3).unwrap();
        assert_eq!(admit(4).err(), Some(CapacityError::RelayRuns(3)));
        assert!(admission.admit_remote_run(settings.max_runs).is_none());
        drop(first);
        assert!(admit(2).is_ok());
    }

    #[test]
    fn draining_rejects_new_runs_and_waits_for_local_and_remote_ones() {
        let (admission, settings) = (Admission::default(), create_settings());
        let (log, late_log) = (RunLog::start("a"), RunLog::start("a"));
        let (local, remote) = (admission.admit_run(&log, &settings).unwrap(), admission.admit_remote_run(3));
        assert!(admission.drain().now_or_never().is_none());
        assert_eq!(admission.admit_run(&late_log, &settings).err(), Some(CapacityError::ShuttingDown));
        admission.cancel_all();
        assert!(log.wait_until_cancelled().now_or_never().is_some());
        drop(local);
        assert!(admission.drain().now_or_never().is_none());
        drop(remote);
        assert!(admission.drain().now_or_never().is_some());
        assert!(admission.active.lock().count_by_session.is_empty());
    }
}
