//! Tracks whether a reply reaches its client.

use std::sync::Arc;

use parking_lot::Mutex;

use super::active::{ActiveRun, ActiveRuns};
use crate::journal::Durability;
use crate::record::{Delivery, RunHeader};

/// Belongs to one request. Dropping it before [`Self::complete`] cancels the request's run and marks its reply as lost.
pub struct Receipt {
    active_runs: Arc<ActiveRuns>,
    state: Mutex<ReceiptState>,
}

/// A reply that has been sent, and that a cancellation may have crossed.
pub struct SentReply {
    active_runs: Arc<ActiveRuns>,
    run_id: String,
    scope: String,
}

#[derive(Default)]
struct ReceiptState {
    /// The attempt that the request started.
    run: Option<Arc<ActiveRun>>,
    /// What the reply tells the client about other runs.
    updates: Vec<(String, Delivery)>,
    is_disconnected: bool,
}

impl Receipt {
    pub(super) fn new(active_runs: Arc<ActiveRuns>) -> Self {
        Self { active_runs, state: Mutex::default() }
    }

    pub(super) fn set_run(&self, run: Arc<ActiveRun>) {
        let mut state = self.state.lock();
        if state.is_disconnected {
            self.active_runs.set_attempt_delivery(&run, Delivery::Lost);
        }
        state.run = Some(run);
    }

    /// Sets the delivery that the run `run_id` has once the reply is sent.
    pub fn add_update(&self, run_id: &str, delivery: Delivery) {
        self.state.lock().updates.push((run_id.into(), delivery));
    }

    /// Records that no reply can reach the client. Its run goes on.
    pub fn mark_disconnected(&self) {
        let mut state = self.state.lock();
        state.is_disconnected = true;
        state.run.iter().for_each(|run| self.active_runs.set_attempt_delivery(run, Delivery::Lost));
    }

    /// Lets the request's run go on without the request, and returns its ID. Returns `None` if there is no run yet.
    pub async fn detach_run(&self) -> Option<String> {
        let run = self.state.lock().run.clone()?;
        run.journal.update_header(|header| header.is_background = true);
        // The ID must stay valid if the relay is killed. If this fails, the next checkpoint repeats it.
        let _ = run.journal.flush(Durability::Process).await;
        self.complete();
        Some(run.id().into())
    }

    /// Records that the reply is being sent. Returns the run that it is about, if losing the reply would matter.
    pub fn complete(&self) -> Option<SentReply> {
        let ReceiptState { run, updates, is_disconnected } = std::mem::take(&mut *self.state.lock());
        if !is_disconnected {
            run.iter().for_each(|run| self.active_runs.set_attempt_delivery(run, Delivery::Delivered));
            updates
                .into_iter()
                .for_each(|(run_id, delivery)| self.active_runs.set_delivery(run_id, delivery));
        }
        let run = run.filter(|run| !is_disconnected && run.journal.with_header(RunHeader::has_progress))?;
        Some(SentReply {
            active_runs: self.active_runs.clone(),
            run_id: run.id().into(),
            scope: run.scope.clone(),
        })
    }
}

impl SentReply {
    /// Records that the client had cancelled its request, and so has ignored the reply.
    pub async fn mark_lost(self) {
        self.active_runs.revoke_delivery(&self.run_id, &self.scope).await;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(run) = self.state.get_mut().run.take() {
            run.log.cancel();
            self.active_runs.set_attempt_delivery(&run, Delivery::Lost);
        }
    }
}
