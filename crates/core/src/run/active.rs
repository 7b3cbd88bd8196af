//! The runs that this process executes, from their start until their record is stored.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use onemcp_protocol::Digest;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::report::RunReport;
use crate::journal::Journal;
use crate::record::{Delivery, RunHeader, RunStore, update_header};
use crate::run_log::RunLog;

/// How long a scope that had no lost run is not looked up again. Only another process's loss can be missed so long.
const SCOPE_CACHE_TTL: Duration = Duration::from_secs(1);

/// One attempt at a run.
pub struct ActiveRun {
    pub(super) log: Arc<RunLog>,
    pub(super) journal: Arc<Journal>,
    pub(super) scope: String,
    pub(super) request_key: Digest,
    pub(super) report: watch::Sender<Option<Arc<RunReport>>>,
    pub(super) delivery: watch::Sender<Delivery>,
    /// Cancelled when the run is no longer active.
    pub(super) released: CancellationToken,
    /// How much of the output earlier replies have shown.
    shown_output_bytes: AtomicUsize,
}

pub(super) struct ActiveRuns {
    pub store: Arc<dyn RunStore>,
    /// The runs' tasks and the writes that nobody waits for.
    pub tasks: TaskTracker,
    state: Mutex<State>,
}

struct State {
    runs: HashMap<String, Arc<ActiveRun>>,
    /// The scopes that had no lost run at some time since `cached_since`.
    clean_scopes: HashSet<String>,
    cached_since: Instant,
    /// Increases whenever a scope may have gained a lost run.
    generation: u64,
}

impl ActiveRun {
    pub(super) fn new(log: Arc<RunLog>, journal: Arc<Journal>) -> Arc<Self> {
        let (scope, request_key, delivery) =
            journal.with_header(|header| (header.scope.clone(), header.request_key, header.delivery));
        let (report, released, shown_output_bytes) = Default::default();
        Arc::new(Self {
            log,
            journal,
            scope,
            request_key,
            report,
            delivery: watch::Sender::new(delivery),
            released,
            shown_output_bytes,
        })
    }

    pub fn id(&self) -> &str {
        self.log.id()
    }

    /// Has no effect on a run that has ended.
    pub fn cancel(&self) {
        if self.report.borrow().is_none() {
            self.log.cancel();
        }
    }

    pub async fn wait_for_report(&self) -> Arc<RunReport> {
        let mut reports = self.report.subscribe();
        let report = reports.wait_for(Option::is_some).await.ok().and_then(|report| report.clone());
        report.expect("the run holds the sender")
    }

    /// Returns true if the script is executing and has not been told to stop.
    pub(super) fn is_running(&self) -> bool {
        self.report.borrow().is_none() && !self.log.is_cancelled()
    }

    /// Returns the output since the last call.
    pub(super) fn take_new_output(&self) -> String {
        let mut output = self.log.copy_output();
        let start = self.shown_output_bytes.swap(output.len(), Relaxed);
        output.split_off(output.floor_char_boundary(start))
    }

    fn advance_delivery(&self, delivery: Delivery) {
        let current = *self.delivery.borrow();
        // A notice about an earlier attempt says nothing of this one.
        if delivery > current && (current, delivery) != (Delivery::Pending, Delivery::Reported) {
            self.set_delivery(delivery);
        }
    }

    fn set_delivery(&self, delivery: Delivery) {
        self.journal.update_header(|header| header.delivery = delivery);
        self.delivery.send_replace(delivery);
    }
}

impl ActiveRuns {
    pub fn new(store: Arc<dyn RunStore>) -> Self {
        let state = State {
            runs: HashMap::new(),
            clean_scopes: HashSet::new(),
            cached_since: Instant::now(),
            generation: 0,
        };
        Self { store, tasks: TaskTracker::new(), state: state.into() }
    }

    pub fn find(&self, run_id: &str) -> Option<Arc<ActiveRun>> {
        self.state.lock().runs.get(run_id).cloned()
    }

    pub fn filter(&self, predicate: impl Fn(&ActiveRun) -> bool) -> Vec<Arc<ActiveRun>> {
        self.state.lock().runs.values().filter(|run| predicate(run)).cloned().collect()
    }

    /// Returns false if another attempt at the same run is active.
    pub fn insert(&self, run: &Arc<ActiveRun>) -> bool {
        Arc::ptr_eq(self.state.lock().runs.entry(run.id().into()).or_insert_with(|| run.clone()), run)
    }

    /// Removes `run`, unless its delivery has advanced beyond `stored_delivery`.
    pub fn try_release(&self, run: &ActiveRun, stored_delivery: Delivery) -> bool {
        let mut state = self.state.lock();
        let is_stored = *run.delivery.borrow() == stored_delivery;
        if is_stored {
            state.remove(run);
        }
        is_stored
    }

    pub fn release(&self, run: &ActiveRun) {
        self.state.lock().remove(run);
    }

    /// Advances the delivery of one attempt.
    pub fn set_attempt_delivery(&self, run: &ActiveRun, delivery: Delivery) {
        let mut state = self.state.lock();
        run.advance_delivery(delivery);
        if delivery == Delivery::Lost {
            state.invalidate_scope(&run.scope);
        }
    }

    /// Advances the delivery of the run `run_id`, whether it is active or stored.
    pub fn set_delivery(&self, run_id: String, delivery: Delivery) {
        if let Some(run) = self.state.lock().runs.get(&run_id) {
            return run.advance_delivery(delivery);
        }
        let store = self.store.clone();
        self.tasks.spawn(async move {
            let advance =
                |header: &mut RunHeader| std::mem::replace(&mut header.delivery, delivery) < delivery;
            // If this fails, the run is reported once more.
            let _ = update_header(&*store, &run_id, advance).await;
        });
    }

    /// Marks a reply as lost although it was sent.
    pub async fn revoke_delivery(&self, run_id: &str, scope: &str) {
        let is_active =
            self.state.lock().runs.get(run_id).map(|run| run.set_delivery(Delivery::Lost)).is_some();
        if !is_active {
            let revoke = |header: &mut RunHeader| {
                std::mem::replace(&mut header.delivery, Delivery::Lost) == Delivery::Delivered
            };
            // If this fails, the reply counts as delivered.
            let _ = update_header(&*self.store, run_id, revoke).await;
        }
        self.state.lock().invalidate_scope(scope);
    }

    /// Returns `None` if `scope` is known to have no lost run. Pass the value to [`Self::mark_scope_clean`].
    pub fn begin_scope_check(&self, scope: &str) -> Option<u64> {
        let mut state = self.state.lock();
        if state.cached_since.elapsed() > SCOPE_CACHE_TTL {
            (state.clean_scopes, state.cached_since) = (HashSet::new(), Instant::now());
        }
        (!state.clean_scopes.contains(scope)).then_some(state.generation)
    }

    pub fn mark_scope_clean(&self, scope: &str, generation: u64) {
        let mut state = self.state.lock();
        if state.generation == generation {
            state.clean_scopes.insert(scope.into());
        }
    }
}

impl State {
    fn remove(&mut self, run: &ActiveRun) {
        self.runs.remove(run.id());
        if run.journal.with_header(RunHeader::is_open) {
            self.invalidate_scope(&run.scope);
        }
        run.released.cancel();
    }

    fn invalidate_scope(&mut self, scope: &str) {
        self.clean_scopes.remove(scope);
        self.generation += 1;
    }
}
