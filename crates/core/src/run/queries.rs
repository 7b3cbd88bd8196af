//! Looks runs up for the operator, whichever process executes or executed them.

use std::cmp::Reverse;
use std::sync::Arc;

use futures::StreamExt;
use onemcp_config::Secrets;
use onemcp_protocol::console::{RunDetail, RunSummary};
use onemcp_protocol::step::{ErrorName, ScriptError};

use super::call_list::describe_interrupted_run;
use super::lost_runs::mark_if_interrupted;
use super::request::{Job, RunClient, RunRequest};
use super::service::RunService;
use crate::context::RequestContext;
use crate::record::{RunHeader, RunRecord};
use crate::run_log::RunLog;

const MAX_SEARCHED_RUNS: usize = 100_000;
const CONCURRENT_READS: usize = 8;

impl RunService {
    /// Returns the ID of the run's session.
    pub async fn find_session(&self, run_id: &str) -> Option<String> {
        Some(self.find_summary(run_id).await?.session)
    }

    /// Returns the Unix milliseconds at which the run's last attempt started.
    pub async fn find_start_time(&self, run_id: &str) -> Option<u64> {
        Some(self.find_summary(run_id).await?.started_at)
    }

    /// Tells a run to stop, without waiting for it.
    pub async fn cancel(&self, run_id: &str) -> anyhow::Result<()> {
        match self.active_runs.find(run_id) {
            Some(run) => run.log.cancel(),
            None => self.store().request_cancellation(run_id).await?,
        }
        Ok(())
    }

    /// Lists up to `max_count` of the latest stored runs that this process is not executing, oldest first.
    pub async fn list_stored_runs(&self, max_count: usize) -> anyhow::Result<Vec<RunSummary>> {
        let mut summaries = Vec::new();
        for mut header in self.store().list_recent(max_count).await? {
            if self.active_runs.find(header.id()).is_none() {
                mark_if_interrupted(self.store(), &mut header).await;
                summaries.push(header.summary);
            }
        }
        Ok(summaries)
    }

    /// Lists the logs of the runs that this process is executing.
    pub fn list_active_logs(&self) -> Vec<Arc<RunLog>> {
        self.active_runs.filter(|_| true).iter().map(|run| run.log.clone()).collect()
    }

    /// Returns up to `max_count` runs, newest first, that contain every word of `query` in any case.
    pub async fn search_runs(
        &self,
        query: &str,
        max_count: usize,
        secrets: &Secrets,
    ) -> anyhow::Result<Vec<RunSummary>> {
        let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
        let stored_count = if words.is_empty() { max_count } else { MAX_SEARCHED_RUNS };
        let mut candidates = self.list_stored_runs(stored_count).await?;
        candidates.extend(self.list_active_logs().iter().map(|log| log.to_summary(secrets)));
        candidates.sort_by_key(|summary| Reverse(summary.started_at));
        let words = &words;
        let check_run = |summary: RunSummary| async move {
            let detail =
                if words.is_empty() { None } else { self.read_detail(&summary.id, secrets).await.ok()? };
            let text = detail.as_ref().map(format_searchable_text).unwrap_or_default();
            words.iter().all(|word| text.contains(word)).then_some(summary)
        };
        let matches = futures::stream::iter(candidates).map(check_run).buffered(CONCURRENT_READS);
        Ok(matches.filter_map(std::future::ready).take(max_count).collect().await)
    }

    /// Continues a stopped run for the operator. Its client is told at its next request, as of a lost reply.
    pub async fn resume_for_operator(
        self: Arc<Self>,
        context: RequestContext,
        run_id: String,
    ) -> Result<(), ScriptError> {
        let stored = self.store().read(&run_id, true).await.ok().flatten();
        if let Some(reason) = stored.as_ref().and_then(|stored| RunRecord::parse(stored).ok()?.resume_blocker)
        {
            return Err(ScriptError::new(ErrorName::Error, format!("This run cannot be resumed: {reason}.")));
        }
        let scope = stored.map(|stored| stored.header.scope);
        let (client, receipt) = (RunClient { scope, ..RunClient::default() }, self.create_receipt());
        receipt.mark_disconnected();
        self.resume(context, &run_id, RunRequest::default(), client, &receipt).await.map(drop)
    }

    /// Lists the stopped runs that have an undecided approval.
    pub async fn list_waiting_runs(&self) -> anyhow::Result<Vec<RunHeader>> {
        let mut headers = self.store().list_open(None).await?;
        headers.retain(|header| header.approvals.iter().any(|slot| slot.decision.is_none()));
        Ok(self.retain_stopped(headers).await)
    }

    /// Returns the console's view of a run, with `secrets` redacted.
    pub async fn read_detail(&self, run_id: &str, secrets: &Secrets) -> anyhow::Result<Option<RunDetail>> {
        if let Some(run) = self.active_runs.find(run_id) {
            return Ok(Some(run.log.to_detail(secrets)));
        }
        let Some(mut stored) = self.store().read(run_id, true).await? else { return Ok(None) };
        let record = RunRecord::parse(&stored)?;
        let mut detail = match record.parse_ending()?.filter(|_| stored.header.summary.ending.is_some()) {
            Some(ending) => ending.detail,
            None => {
                mark_if_interrupted(self.store(), &mut stored.header).await;
                let text = format!("The run has not replied.{}", describe_interrupted_run(&stored)?);
                let summary = stored.header.summary;
                let job = record.request.and_then(|json| serde_json::from_str::<Job>(&json).ok());
                let code = job
                    .map_or_else(|| summary.title.clone(), |job| secrets.redact(&job.format_code()).into());
                let (calls, images, exports) = Default::default();
                RunDetail { code, summary, text, elapsed_ms: 0.0, calls, images, exports }
            }
        };
        detail.text = secrets.redact(&detail.text).into_owned();
        Ok(Some(detail))
    }

    async fn find_summary(&self, run_id: &str) -> Option<RunSummary> {
        match self.active_runs.find(run_id) {
            Some(run) => Some(run.journal.with_header(|header| header.summary.clone())),
            None => Some(self.store().read(run_id, false).await.ok()??.header.summary),
        }
    }

    async fn retain_stopped(&self, headers: Vec<RunHeader>) -> Vec<RunHeader> {
        let mut stopped = Vec::new();
        for mut header in headers {
            if self.active_runs.find(header.id()).is_none() {
                mark_if_interrupted(self.store(), &mut header).await;
                stopped.extend(header.summary.ending.is_some().then_some(header));
            }
        }
        stopped
    }
}

fn format_searchable_text(RunDetail { summary, code, text, calls, .. }: &RunDetail) -> String {
    let status = summary.ending.as_ref().map_or("running", |ending| ending.status.as_str());
    let mut parts =
        vec![&summary.id, &summary.session, summary.token.as_deref().unwrap_or_default(), status, code, text];
    for call in calls {
        parts.extend([call.name.as_str(), &call.arguments]);
        parts.extend(call.end.iter().filter(|end| !end.ok).map(|end| end.result.as_str()));
    }
    parts.join("\n").to_lowercase()
}
