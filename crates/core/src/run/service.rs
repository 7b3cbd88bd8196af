//! The lifecycle of every run. A run has its own task, so that it is recorded even if its client has gone.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use onemcp_config::Secrets;
use onemcp_protocol::Digest;
use onemcp_protocol::console::RunStatus;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_system::random::random_id;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::active::{ActiveRun, ActiveRuns};
use super::attempt::{Attempt, AttemptRunner};
use super::receipt::Receipt;
use super::report::RunReport;
use super::request::{Job, RunClient};
use crate::admission::Admission;
use crate::caller::Caller;

use crate::context::RequestContext;
use crate::journal::{Durability, Journal, TakenOver};
use crate::record::{Delivery, RunEnding, RunHeader, RunRecord, RunStore};
use crate::run_log::{OutputSink, RunHistory, RunLog};
use crate::session::Session;
use crate::tokens::TokenAccess;

/// How often a run in progress stores what it has read.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a temporary session is kept for a run that can be resumed or whose result has not been fetched.
const SESSION_RETENTION: Duration = Duration::from_hours(24);
/// If a run's final write fails, as on a full disk, it is repeated this often and for this long.
const WRITE_RETRY_INTERVAL: Duration = Duration::from_millis(500);
const WRITE_RETRY_TIMEOUT: Duration = Duration::from_mins(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// A longer reply is stored only if its client may still need it.
const MAX_HISTORY_REPLY_BYTES: usize = 128 << 10;

pub struct RunService {
    runner: AttemptRunner,
    admission: Arc<Admission>,
    history: Arc<RunHistory>,
    pub(super) active_runs: Arc<ActiveRuns>,
}

/// The stored record that an attempt continues.
pub(super) struct PreviousAttempts {
    pub header: RunHeader,
    pub record: RunRecord,
    pub revision: u64,
}

/// An attempt that has not been started.
pub(super) struct NewAttempt {
    pub run: Arc<ActiveRun>,
    context: RequestContext,
    job: Job,
    job_json: String,
    caller: Caller,
}

impl RunService {
    pub fn new(
        runner: AttemptRunner,
        admission: Arc<Admission>,
        history: Arc<RunHistory>,
        store: Arc<dyn RunStore>,
    ) -> Self {
        Self { runner, admission, history, active_runs: Arc::new(ActiveRuns::new(store)) }
    }

    pub fn store(&self) -> &dyn RunStore {
        &*self.active_runs.store
    }

    pub fn create_receipt(&self) -> Receipt {
        Receipt::new(self.active_runs.clone())
    }

    /// Returns true if a run of `context` has a tab, or may get one by waiting.
    pub fn expects_tab(&self, context: &RequestContext) -> bool {
        self.runner.executor.tabs().expects_tab(context)
    }

    /// Cancels the runs of a session, and waits until they have ended.
    pub async fn stop_session_runs(&self, session_id: &str) {
        let runs = self.active_runs.filter(|run| run.log.session_id() == session_id);
        runs.iter().for_each(|run| run.cancel());
        futures::future::join_all(runs.iter().map(|run| run.wait_for_report())).await;
    }

    /// Starts a new run, without waiting for it.
    pub fn start(self: &Arc<Self>, context: RequestContext, job: Job, client: RunClient) -> Arc<ActiveRun> {
        let attempt = self.prepare_attempt(context, job, client, None);
        let run = attempt.run.clone();
        self.active_runs.insert(&run);
        self.spawn_attempt(attempt);
        run
    }

    /// Waits until the records of the runs that have ended are stored.
    pub async fn flush_records(&self) {
        self.active_runs.tasks.close();
        let _ = timeout(SHUTDOWN_TIMEOUT, self.active_runs.tasks.wait()).await;
        self.store().flush().await;
    }

    pub(super) fn prepare_attempt(
        &self,
        context: RequestContext,
        job: Job,
        client: RunClient,
        previous: Option<PreviousAttempts>,
    ) -> NewAttempt {
        let (secrets, session_id) = (context.secrets().clone(), context.session().id());
        let sink = client.sink.map(|sink| -> OutputSink {
            let secrets = secrets.clone();
            Box::new(move |stream, text| {
                let mut text = text.to_owned();
                secrets.mask_credentials(&mut text);
                sink(stream, &text);
            })
        });
        let run_id = previous.as_ref().map_or_else(random_id, |previous| previous.header.id().into());
        let token_name = context.token().map(|token| token.name());
        let (log, job_json) =
            (RunLog::new(run_id, session_id, token_name, &job.format_code(), sink), job.to_json());
        if !context.session().is_app() {
            log.keep_whole_calls();
        }
        let delivery = if client.scope.is_some() { Delivery::Pending } else { Delivery::Delivered };
        let scope = client.scope.unwrap_or_else(|| session_id.into());
        let mut header = RunHeader::new(log.to_summary(&secrets), scope, Digest::of(&job_json));
        (header.delivery, header.is_background) = (delivery, job.is_background());
        let (record, revision) = previous.map_or_else(Default::default, |previous| {
            header.inherit_progress(previous.header);
            (previous.record, previous.revision)
        });
        let journal = Journal::new(self.active_runs.store.clone(), header, record, revision);
        journal.set_store_error(client.store_error);
        let caller = if job.is_background() { Caller::detached() } else { client.caller };
        NewAttempt { run: ActiveRun::new(log, journal), context, job, job_json, caller }
    }

    pub(super) fn spawn_attempt(self: &Arc<Self>, attempt: NewAttempt) {
        self.history.add(&attempt.run.log, attempt.context.config().relay.history_runs);

        self.active_runs.tasks.spawn(Box::pin(self.clone().supervise(attempt)).in_current_span());
    }

    async fn supervise(self: Arc<Self>, NewAttempt { run, context, job, job_json, caller }: NewAttempt) {
        let (config, session, log) = (context.config().clone(), context.session().clone(), &run.log);
        let secrets = context.secrets().clone();
        let token = context.token().cloned();
        let is_script = matches!(job, Job::Script(_));
        let permit = self.admission.admit_run(log, &config.relay).map_err(ScriptError::from);
        let execution = async {
            permit.as_ref().map_err(Clone::clone)?;
            let attempt = Attempt { context, caller, log, journal: &run.journal, job_json };
            let result = AssertUnwindSafe(self.runner.run(job, attempt)).catch_unwind().await;
            result.unwrap_or_else(|_| {
                Err(ScriptError::new(ErrorName::Error, "The run failed. The relay's log has the cause."))
            })
        };
        let result = tokio::select! {
            biased;
            result = execution.instrument(log.span()) => result,
            () = self.checkpoint_periodically(&run, &session) => unreachable!("it never returns"),
                        () = cancel_on_revocation(token.as_deref(), log) => unreachable!("it never returns"),
            () = run.journal.flush_outcomes() => unreachable!("it never returns"),
        };
        let report = result.unwrap_or_else(|error| {
            let error = ScriptError { message: secrets.redact(&error.message).into_owned(), ..error };
            RunReport::from_error(log, &error, is_script.then_some(&*run.journal))
        });
        log.finish(report.to_outcome());
        self.record_ending(&run, &report, &secrets, &session).await;
        drop(permit);
        run.report.send_replace(Some(Arc::new(report)));
        Box::pin(self.store_delivery(&run, &session)).await;
    }

    /// Stores a long run's progress, and stops the run if another process has taken it over or asks for that.
    async fn checkpoint_periodically(&self, run: &ActiveRun, session: &Session) {
        loop {
            sleep(CHECKPOINT_INTERVAL).await;
            if session.is_temporary()
                && !session.has_record()
                && run.journal.with_header(RunHeader::may_be_continued)
            {
                let _ = self.runner.sessions.persist(session).await;
            }
            let is_taken_over =
                run.journal.flush(Durability::Process).await.is_err_and(|error| error.is::<TakenOver>());
            // A process without a console of its own is shown in that of another.
            let is_id_known = *run.delivery.borrow() != Delivery::Pending || !self.history.is_enabled();
            if is_taken_over
                || (is_id_known && self.store().take_cancellation(run.id()).await.unwrap_or(false))
            {
                run.log.cancel();
            }
        }
    }

    /// Adds the ending to the record, and stores it now if the reply may lead another process to that record.
    async fn record_ending(&self, run: &ActiveRun, report: &RunReport, secrets: &Secrets, session: &Session) {
        let (journal, has_succeeded) = (&run.journal, report.meta.status == RunStatus::Succeeded);
        let (may_be_continued, is_background) =
            journal.with_header(|header| (header.may_be_continued(), header.is_background));
        let mut detail = run.log.to_detail(secrets);
        if may_be_continued || report.text.len() <= MAX_HISTORY_REPLY_BYTES {
            detail.text.clone_from(&report.text);
        }
        let blocks = if may_be_continued { report.blocks.clone() } else { Vec::new() };
        journal.record_ending(&RunEnding { detail, meta: serde_json::json!(report.meta), blocks });
        if is_background || (may_be_continued && !has_succeeded) {
            self.retain_session(session).await;
        }
        if journal.is_stored() || (!has_succeeded && journal.with_entries(|entries| !entries.is_empty())) {
            // `store_delivery` repeats a write that fails.
            let _ = journal.flush(Durability::Process).await;
        }
    }

    /// Waits until it is known whether the reply was delivered, stores that, and releases the run.
    async fn store_delivery(&self, run: &ActiveRun, session: &Session) {
        let mut deliveries = run.delivery.subscribe();
        drop(deliveries.wait_for(|delivery| *delivery != Delivery::Pending).await);
        if run.journal.with_header(|header| header.delivery == Delivery::Lost && header.has_progress()) {
            self.retain_session(session).await;
        }
        let deadline = Instant::now() + WRITE_RETRY_TIMEOUT;
        loop {
            let delivery = *deliveries.borrow();
            let is_open = run.journal.with_header(RunHeader::is_open);
            if (is_open || !run.journal.try_write_later())
                && run.journal.flush(Durability::Process).await.is_err_and(|error| !error.is::<TakenOver>())
                && Instant::now() < deadline
                && !self.admission.is_draining()
            {
                sleep(WRITE_RETRY_INTERVAL).await;
            } else if self.active_runs.try_release(run, delivery) {
                return;
            }
        }
    }

    async fn retain_session(&self, session: &Session) {
        if session.is_temporary() {
            // If this fails, the session expires as usual.
            let _ = self.runner.sessions.retain(session, SESSION_RETENTION).await;
        }
    }
}

async fn cancel_on_revocation(token: Option<&TokenAccess>, log: &RunLog) {
    if let Some(token) = token {
        Box::pin(token.wait_until_revoked()).await;
        log.cancel();
    }
    std::future::pending().await
}
