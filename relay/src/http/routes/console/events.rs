//! `/api/events`: changes to runs and approval requests. The stream polls for changes, so an open console adds no
//! work to a run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::Response;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use onemcp_cluster::Cluster;
use onemcp_core::broker::{ApprovalSubscription, ConsoleApprovals};
use onemcp_core::config::LiveConfig;
use onemcp_core::record::list_pending_approvals;
use onemcp_core::run::RunService;
use onemcp_core::run_log::{RunHistory, RunLog};
use onemcp_core::tools::ToolRegistry;
use onemcp_protocol::console::{ApprovalRequest, Event, RunStatus, RunSummary};
use tokio_util::sync::CancellationToken;

use crate::http::sse::stream_events;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The store is read less often, for the runs of other processes and those that wait for approval.
const STORE_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How many of the latest stored runs each poll reads, unless all of them are new.
const POLLED_RUN_COUNT: usize = 50;

/// Tracks what one console has been sent.
struct ChangeTracker {
    config: Arc<LiveConfig>,
    history: Arc<RunHistory>,
    history_cursor: u64,
    /// Each unfinished run, with the revision that was last sent.
    active_runs: Vec<(Arc<RunLog>, Option<u64>)>,
    approvals: ApprovalSubscription,
    sent_approval_ids: BTreeSet<String>,
    runs: Arc<RunService>,
    stored_approvals: BTreeMap<String, ApprovalRequest>,
    /// `None` until the stored history has been sent.
    store_read_at: Option<Instant>,
    /// False in a cluster, where each replica reports its own runs.
    polls_runs: bool,
    /// The last state sent of each stored run that is recent or can still change.
    stored_runs: HashMap<String, RunSummary>,
    tool_changes: BoxStream<'static, ()>,
}

pub async fn stream_changes(
    State(config): State<Arc<LiveConfig>>,
    State(history): State<Arc<RunHistory>>,
    State(approvals): State<Arc<ConsoleApprovals>>,
    State(runs): State<Arc<RunService>>,
    State(registry): State<Arc<ToolRegistry>>,
    State(cluster): State<Option<Arc<Cluster>>>,
    State(closed): State<CancellationToken>,
) -> Response {
    let tracker = ChangeTracker {
        config,
        history,
        history_cursor: 0,
        active_runs: runs.list_active_logs().into_iter().map(|log| (log, None)).collect(),
        polls_runs: cluster.is_none(),
        stored_runs: HashMap::new(),
        tool_changes: registry.watch_changes().boxed(),
        approvals: approvals.subscribe(),
        sent_approval_ids: BTreeSet::new(),
        runs,
        stored_approvals: BTreeMap::new(),
        store_read_at: None,
    };
    let batches = futures::stream::unfold(tracker, async |mut tracker| {
        if tracker.store_read_at.is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        // If the store cannot be read, this process's own runs are still shown.
        let stored_runs = tracker.read_store().await.unwrap_or_default();
        Some((futures::stream::iter(tracker.collect_changes(stored_runs)), tracker))
    });
    stream_events(batches.flatten().take_until(closed.cancelled_owned()))
}

impl ChangeTracker {
    /// Updates the stored approvals. Returns the stored runs that the console has not been sent.
    async fn read_store(&mut self) -> anyhow::Result<Vec<RunSummary>> {
        if self.store_read_at.is_some_and(|time| time.elapsed() < STORE_POLL_INTERVAL) {
            return Ok(Vec::new());
        }
        let max_count = self.config.current().relay.history_runs;
        let mut summaries = match self.store_read_at.replace(Instant::now()) {
            None => self.read_changed_runs(max_count).await?,
            Some(_) if self.polls_runs => self.read_changed_runs(POLLED_RUN_COUNT.min(max_count)).await?,
            Some(_) => Vec::new(),
        };
        let mut waiting = self.runs.list_waiting_runs().await?;
        let is_undecided = |id: &String| {
            waiting
                .iter()
                .flat_map(|header| &header.approvals)
                .any(|slot| slot.id == *id && slot.decision.is_none())
        };
        self.stored_approvals.retain(|id, _| is_undecided(id));
        waiting.retain(|header| {
            header
                .approvals
                .iter()
                .any(|slot| slot.decision.is_none() && !self.stored_approvals.contains_key(&slot.id))
        });
        let pending = list_pending_approvals(self.runs.store(), &waiting).await?;
        self.stored_approvals
            .extend(pending.into_iter().map(|approval| (approval.id, approval.details.request)));
        summaries.extend(waiting.into_iter().map(|header| header.summary));
        Ok(summaries)
    }

    async fn read_changed_runs(&mut self, count: usize) -> anyhow::Result<Vec<RunSummary>> {
        let (config, mut latest) = (self.config.current(), self.runs.list_stored_runs(count).await?);
        let is_new = |summary: &RunSummary| {
            !self.stored_runs.contains_key(&summary.id) && self.history.find(&summary.id).is_none()
        };
        if count < config.relay.history_runs && latest.len() > count / 2 && latest.first().is_some_and(is_new)
        {
            latest = self.runs.list_stored_runs(config.relay.history_runs).await?;
        }
        let can_change = |summary: &&RunSummary| {
            summary.ending.as_ref().is_none_or(|ending| ending.status == RunStatus::AwaitingApproval)
        };
        for summary in self.stored_runs.values().filter(can_change) {
            if !latest.iter().any(|other| other.id == summary.id) {
                let detail = self.runs.read_detail(&summary.id, &config.secrets()).await?;
                latest.extend(detail.map(|detail| detail.summary));
            }
        }
        let previous = std::mem::replace(
            &mut self.stored_runs,
            latest.iter().map(|it| (it.id.clone(), it.clone())).collect(),
        );
        latest.retain(|summary| previous.get(&summary.id) != Some(summary));
        Ok(latest)
    }

    /// A run's latest state replaces the one in `summaries`.
    fn collect_changes(&mut self, mut summaries: Vec<RunSummary>) -> Vec<Event> {
        let secrets = self.config.current().secrets();
        self.active_runs
            .extend(self.history.read_since(&mut self.history_cursor).into_iter().map(|log| (log, None)));
        self.active_runs.retain_mut(|(log, sent_revision)| {
            if *sent_revision == Some(log.revision()) {
                return true;
            }
            let summary = summaries.push_mut(log.to_summary(&secrets));
            *sent_revision = Some(summary.revision);
            summary.ending.is_none()
        });
        let mut sent_ids = HashSet::new();
        summaries.reverse();
        summaries.retain(|summary| sent_ids.insert(summary.id.clone()));
        summaries.reverse();
        let mut events = if summaries.is_empty() { Vec::new() } else { vec![Event::Runs(summaries)] };
        if std::iter::from_fn(|| self.tool_changes.next().now_or_never().flatten()).count() > 0 {
            events.push(Event::ToolsChanged);
        }
        let mut pending = self.approvals.list_pending();
        pending.extend(self.stored_approvals.clone());
        events.extend(
            self.sent_approval_ids
                .extract_if(.., |id| !pending.contains_key(id))
                .map(Event::ApprovalResolved),
        );
        let new_requests = pending.into_iter().filter(|(id, _)| self.sent_approval_ids.insert(id.clone()));
        events.extend(new_requests.map(|(id, request)| Event::ApprovalRequested(id, request)));
        events
    }
}
