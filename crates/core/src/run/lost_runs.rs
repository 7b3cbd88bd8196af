//! Finds the runs whose reply never reached their client, so that the next reply reports them and the same request
//! continues them.

use std::time::Duration;

use onemcp_protocol::Digest;
use onemcp_protocol::console::{RunCompletion, RunStatus};
use onemcp_system::time::now_ms;
use tokio::time::timeout;

use super::call_list::{describe_resume, summarize_calls};
use super::receipt::Receipt;
use super::service::RunService;
use crate::record::{Delivery, RunHeader, RunRecord, RunStore};

/// For this long after a lost run was last active, the same request continues it instead of starting another.
const REPEAT_WINDOW: Duration = Duration::from_hours(1);
/// A client that times out sends its cancellation and its retry on two connections, so the retry can arrive first.
const CANCELLATION_RACE_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a notice waits for a cancelled run to finish the calls that it has sent.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);
/// A reply reports this many lost runs. The others follow in the next replies.
const MAX_NOTICES: usize = 3;

#[derive(Default)]
pub struct LostRuns {
    /// Oldest first.
    pub headers: Vec<RunHeader>,
    /// Why the stored runs could not be listed. A new run might then repeat the side effects of one of them.
    pub store_error: Option<String>,
}

/// Marks a run as failed if its stored status is `running` and its owner has stopped. Returns true if it did.
/// The caller must know that this process is not executing the run.
pub async fn mark_if_interrupted(store: &dyn RunStore, header: &mut RunHeader) -> bool {
    let is_interrupted =
        header.status() == RunStatus::Running && !store.is_other_live_owner(&header.owner).await;
    if is_interrupted {
        let duration_ms = header.updated_at.saturating_sub(header.summary.started_at) as f64;
        let status = RunStatus::Failed;
        header.summary.ending = Some(RunCompletion {
            status,
            in_browser: false,
            exit_code: 1,
            duration_ms,
            reply_bytes: 0,
            fallback: None,
        });
    }
    is_interrupted
}

impl RunHeader {
    /// Returns true if a request with `request_key` continues this lost or waiting run.
    pub fn is_continued_by(&self, request_key: Digest) -> bool {
        self.request_key == request_key && self.is_continuable()
    }

    fn is_continuable(&self) -> bool {
        let is_recent = now_ms().saturating_sub(self.updated_at) < REPEAT_WINDOW.as_millis() as u64;
        self.status() == RunStatus::AwaitingApproval || (is_recent && self.delivery != Delivery::Delivered)
    }

    /// A kill just after a reply leaves it unknown whether the reply was sent. A run that only changed files and
    /// succeeded is then not reported.
    fn needs_notice(&self) -> bool {
        match self.delivery {
            Delivery::Pending if self.status() == RunStatus::Succeeded => self.side_effect_count > 0,
            Delivery::Pending | Delivery::Lost => self.side_effect_count + self.file_change_count > 0,
            Delivery::Reported | Delivery::Delivered => false,
        }
    }
}

impl RunService {
    /// Lists the runs of `scope` that are lost or await approval. `request_key` is that of the
    /// current request, if it starts a run.
    pub async fn find_lost_runs(&self, scope: &str, request_key: Option<Digest>) -> LostRuns {
        if let Some(request_key) = request_key {
            self.wait_for_racing_cancellation(scope, request_key).await;
        }
        match self.active_runs.begin_scope_check(scope) {
            Some(generation) => Box::pin(self.query_lost_runs(scope, generation)).await,
            None => LostRuns::default(),
        }
    }

    async fn wait_for_racing_cancellation(&self, scope: &str, request_key: Digest) {
        let min_age_ms = CANCELLATION_RACE_TIMEOUT.as_millis() as f64;
        let earlier = self.active_runs.filter(|run| {
            run.request_key == request_key && run.scope == scope && run.log.elapsed_ms() > min_age_ms
        });
        if let Some(run) = earlier.iter().find(|run| run.journal.with_header(RunHeader::has_progress)) {
            let mut deliveries = run.delivery.subscribe();
            drop(
                timeout(
                    CANCELLATION_RACE_TIMEOUT,
                    deliveries.wait_for(|delivery| *delivery != Delivery::Pending),
                )
                .await,
            );
        }
    }

    async fn query_lost_runs(&self, scope: &str, generation: u64) -> LostRuns {
        // These are listed first, because a run leaves this list only after it is stored.
        let active = self.active_runs.filter(|run| run.scope == scope);
        let mut runs: Vec<_> = active.iter().map(|run| run.journal.with_header(Clone::clone)).collect();
        // A run that has gone on after its client has gone may still make progress.
        let has_lost_active_run = runs.iter().any(|header| header.delivery == Delivery::Lost);
        runs.retain(|header| header.delivery != Delivery::Pending && header.is_open());
        let stored = self.store().list_open(Some(scope)).await;
        let store_error = stored.as_ref().err().map(|error| format!("{error:#}"));
        for header in stored.unwrap_or_default() {
            if active.iter().any(|run| run.id() == header.id()) {
                continue;
            }
            match header.delivery {
                Delivery::Pending => runs.extend(self.read_if_abandoned(&header).await),
                _ => runs.push(header),
            }
        }
        for header in runs.extract_if(.., |header| !header.is_continuable() && !header.needs_notice()) {
            if header.delivery != Delivery::Delivered {
                self.active_runs.set_delivery(header.id().into(), Delivery::Delivered);
            }
        }
        if runs.is_empty() && store_error.is_none() && !has_lost_active_run {
            self.active_runs.mark_scope_clean(scope, generation);
        }
        runs.sort_by_key(|header| header.summary.started_at);
        LostRuns { headers: runs, store_error }
    }

    /// Returns the current header of a run that was listed as pending, if no process is going to send its reply.
    async fn read_if_abandoned(&self, listed: &RunHeader) -> Option<RunHeader> {
        if self.active_runs.find(listed.id()).is_some()
            || self.store().is_other_live_owner(&listed.owner).await
        {
            return None;
        }
        // The run may have ended, and its reply been sent, since it was listed.
        let Ok(current) = self.store().read(listed.id(), false).await else { return Some(listed.clone()) };
        current.map(|run| run.header).filter(|header| header.is_open() && header.owner == listed.owner)
    }

    /// Returns a notice for each of `lost_runs` that the client has not heard of.
    pub async fn describe_lost_runs(&self, lost_runs: &[RunHeader], receipt: &Receipt) -> Vec<String> {
        let mut notices = Vec::new();
        for header in lost_runs.iter().filter(|header| header.needs_notice()).take(MAX_NOTICES) {
            if let Some(state) = Box::pin(self.describe_state(header.id())).await {
                notices.push(format!(
                    "[The reply to run {} ({}) did not reach you. {state}]",
                    header.id(),
                    header.summary.title
                ));
                receipt.add_update(header.id(), Delivery::Reported);
            }
        }
        notices
    }

    /// Returns `None` if the record cannot be read.
    async fn describe_state(&self, run_id: &str) -> Option<String> {
        let active = self.active_runs.find(run_id);
        if let Some(run) = active.as_ref().filter(|run| !run.is_running()) {
            let _ = timeout(SETTLE_TIMEOUT, run.wait_for_report()).await;
        }
        let (status, calls, blocker) = match active {
            Some(run) => {
                let journal = &run.journal;
                (
                    journal.with_header(RunHeader::status),
                    journal.with_entries(summarize_calls),
                    journal.get_resume_blocker(),
                )
            }
            None => {
                let mut stored = self.store().read(run_id, true).await.ok()??;
                mark_if_interrupted(self.store(), &mut stored.header).await;
                let record = RunRecord::parse(&stored).ok()?;
                (stored.header.status(), summarize_calls(&record.entries), record.resume_blocker)
            }
        };
        let get_result = format!("\nFor its result: run_js {{wait: \"{run_id}\"}}.");
        Some(match status {
            RunStatus::Running => format!("It is still running.{calls}{get_result}"),
            RunStatus::Succeeded => format!("It succeeded.{calls}{get_result}"),
            _ => format!("It did not finish.{calls}{}", describe_resume(run_id, blocker.as_deref())),
        })
    }
}
