//! Replies to a request that starts, resumes or waits for a run.

use std::sync::Arc;
use std::time::Duration;

use onemcp_config::Secrets;
use onemcp_protocol::Digest;
use onemcp_protocol::console::RunStatus;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_text::truncate_with_ellipsis;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::active::ActiveRun;
use super::receipt::Receipt;
use super::report::RunReport;
use super::request::{Job, RunClient, RunRequest};
use super::service::{NewAttempt, PreviousAttempts, RunService};
use crate::context::RequestContext;
use crate::journal::{Durability, TakenOver};
use crate::record::{Delivery, RunRecord, StoredRun};

/// How long the request that starts a run in the background waits for its result.
const BACKGROUND_REPLY_TIMEOUT: Duration = Duration::from_millis(900);
/// Below the 60 seconds after which many clients give up.
const WAIT_TIMEOUT: Duration = Duration::from_secs(45);
/// How long a resume waits for the previous attempt to finish its calls and store its record.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

type ReplyResult = Result<Arc<RunReport>, ScriptError>;

fn create_error(message: String) -> ScriptError {
    ScriptError::new(ErrorName::Error, message)
}

fn create_store_error(error: anyhow::Error) -> ScriptError {
    create_error(format!("The run's record is unavailable: {error:#}."))
}

fn create_unknown_run_error(run_id: &str) -> ScriptError {
    let run_id = truncate_with_ellipsis(run_id, 40);
    create_error(format!(
        "This session has no run {run_id:?}. Use an ID exactly as a reply gave it. Records are kept for up to a week."
    ))
}

impl RunService {
    /// Starts a run and returns its report. For a run in the background, the report may say that it is running.
    pub async fn run(
        self: &Arc<Self>,
        context: RequestContext,
        job: Job,
        client: RunClient,
        receipt: &Receipt,
    ) -> Arc<RunReport> {
        let secrets = context.secrets().clone();
        let run = self.start(context, job, client);
        wait_for_first_reply(run, &secrets, receipt).await
    }

    /// Continues the run `run_id`. Of a run that is in progress or has succeeded, it returns the result instead.
    pub async fn resume(
        self: &Arc<Self>,
        context: RequestContext,
        run_id: &str,
        mut correction: RunRequest,
        client: RunClient,
        receipt: &Receipt,
    ) -> ReplyResult {
        let active = self.find_active_run(&context, run_id)?;
        if let Some(run) = active.as_ref().filter(|run| !run.is_running()) {
            // The reply to that attempt is not needed now.
            self.active_runs.set_attempt_delivery(run, Delivery::Lost);
            timeout(RELEASE_TIMEOUT, run.released.cancelled()).await.map_err(|_| {
                create_error(format!(
                    "The record of run {run_id} cannot be stored yet. The relay's log has the cause."
                ))
            })?;
        } else if let Some(run) = active {
            check_unchanged(run.request_key, run_id, &correction)?;
            return self.wait(&context, run_id, false, receipt).await;
        }
        let stored = self.read_run(&context, run_id, true).await?;
        let record = RunRecord::parse(&stored).map_err(create_store_error)?;
        let StoredRun { header, revision, .. } = stored;
        let is_running =
            header.status() == RunStatus::Running && self.store().is_other_live_owner(&header.owner).await;
        if is_running || header.status() == RunStatus::Succeeded {
            check_unchanged(header.request_key, run_id, &correction)?;
            return self.wait(&context, run_id, false, receipt).await;
        }
        if let Some(reason) = &record.resume_blocker {
            receipt.add_update(run_id, Delivery::Delivered);
            return Ok(Arc::new(RunReport::from_unresumable(&header, &record, reason)));
        }
        correction.background |= header.is_background;
        let job = match &record.request {
            Some(json) => serde_json::from_str::<Job>(json)
                .map_err(|error| create_store_error(error.into()))?
                .correct(correction),
            None if correction.code.is_some() => Job::Script(correction),
            None => return Err(create_error(format!("Run {run_id} never started. Send its `code` again."))),
        };
        let waiting_context = context.clone();
        let attempt =
            self.prepare_attempt(context, job, client, Some(PreviousAttempts { header, record, revision }));
        let (run, service) = (attempt.run.clone(), self.clone());
        receipt.set_run(run.clone());
        // In its own task, so that a claimed run is started even if this request is cancelled.
        match tokio::spawn(async move { service.claim_and_start(attempt).await })
            .await
            .map_err(|error| create_store_error(error.into()))?
        {
            Ok(()) => Ok(wait_for_first_reply(run, waiting_context.secrets(), receipt).await),
            // Another request has resumed it first.
            Err(error) if error.is::<TakenOver>() => {
                self.wait(&waiting_context, run_id, false, receipt).await
            }
            Err(error) => Err(create_store_error(error)),
        }
    }

    /// Returns the result of the run `run_id`, or its new output if it is still running after [`WAIT_TIMEOUT`].
    pub async fn wait(
        &self,
        context: &RequestContext,
        run_id: &str,
        cancels: bool,
        receipt: &Receipt,
    ) -> ReplyResult {
        let report = self.poll_run(context, run_id, cancels, WAIT_TIMEOUT).await?;
        receipt.add_update(run_id, Delivery::Delivered);
        Ok(report)
    }

    /// Like [`Self::wait`], with any `duration` and for any client.
    pub async fn poll_run(
        &self,
        context: &RequestContext,
        run_id: &str,
        cancels: bool,
        duration: Duration,
    ) -> ReplyResult {
        let deadline = Instant::now() + duration;
        loop {
            if let Some(run) = self.find_active_run(context, run_id)? {
                if cancels {
                    run.log.cancel();
                }
                tokio::select! {
                    biased;
                    report = timeout_at(deadline, run.wait_for_report()) => {
                        return Ok(report.unwrap_or_else(|_| create_running_report(&run, context.secrets())));
                    }
                    // Its claim has failed.
                    () = run.released.cancelled() => {}
                }
            }
            let header = self.read_run(context, run_id, false).await?.header;
            let is_running = header.status() == RunStatus::Running;
            if is_running && self.store().is_other_live_owner(&header.owner).await {
                if cancels {
                    self.store().request_cancellation(run_id).await.map_err(create_store_error)?;
                }
                if Instant::now() >= deadline {
                    return Ok(Arc::new(RunReport::from_running(&header.summary, String::new())));
                }
                sleep(POLL_INTERVAL).await;
                continue;
            }
            let stored = self.read_run(context, run_id, true).await?;
            // Otherwise it has been resumed meanwhile.
            if stored.header.owner == header.owner && self.active_runs.find(run_id).is_none() {
                return Ok(Arc::new(RunReport::from_stored(&stored).map_err(create_store_error)?));
            }
        }
    }

    /// Takes over the record of `attempt` by compare-and-swap, so that of two resumes only one starts.
    async fn claim_and_start(self: Arc<Self>, attempt: NewAttempt) -> anyhow::Result<()> {
        let run = attempt.run.clone();
        anyhow::ensure!(self.active_runs.insert(&run), TakenOver);
        let claim = run.journal.flush(Durability::Process).await;
        match claim {
            Ok(()) => self.spawn_attempt(attempt),
            Err(_) => self.active_runs.release(&run),
        }
        claim
    }

    fn find_active_run(
        &self,
        context: &RequestContext,
        run_id: &str,
    ) -> Result<Option<Arc<ActiveRun>>, ScriptError> {
        match self.active_runs.find(run_id) {
            Some(run) if run.log.session_id() != context.session().id() => {
                Err(create_unknown_run_error(run_id))
            }
            run => Ok(run),
        }
    }

    async fn read_run(
        &self,
        context: &RequestContext,
        run_id: &str,
        with_events: bool,
    ) -> Result<StoredRun, ScriptError> {
        let stored = self.store().read(run_id, with_events).await.map_err(create_store_error)?;
        let stored = stored.filter(|stored| stored.header.summary.session == context.session().id());
        stored.ok_or_else(|| create_unknown_run_error(run_id))
    }
}

/// Rejects a corrected script for a run that is in progress or has succeeded, because it would be ignored.
fn check_unchanged(request_key: Digest, run_id: &str, correction: &RunRequest) -> Result<(), ScriptError> {
    if correction.code.as_deref().is_none_or(str::is_empty)
        || Job::Script(correction.clone()).compute_key() == request_key
    {
        return Ok(());
    }
    Err(create_error(format!(
        "Run {run_id} is in progress or has succeeded, so this `code` was not run. For its result: run_js {{wait: \"{run_id}\"}}."
    )))
}

async fn wait_for_first_reply(run: Arc<ActiveRun>, secrets: &Secrets, receipt: &Receipt) -> Arc<RunReport> {
    receipt.set_run(run.clone());
    if !run.journal.with_header(|header| header.is_background) {
        return run.wait_for_report().await;
    }
    if let Ok(report) = timeout(BACKGROUND_REPLY_TIMEOUT, run.wait_for_report()).await {
        return report;
    }
    // The ID must stay valid if the relay is killed. If this fails, the next checkpoint repeats it.
    let _ = run.journal.flush(Durability::Process).await;
    create_running_report(&run, secrets)
}

fn create_running_report(run: &ActiveRun, secrets: &Secrets) -> Arc<RunReport> {
    let mut output = run.take_new_output();
    secrets.mask_credentials(&mut output);
    Arc::new(RunReport::from_running(&run.log.to_summary(secrets), output))
}
