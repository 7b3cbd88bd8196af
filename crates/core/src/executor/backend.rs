//! Executes a run on the relay: the engine in Wasmtime, and the session's files on disk.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use onemcp_protocol::VerificationContext;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::step::{Answer, Call, Halt, Outcome};
use onemcp_runner::{Reading, RequestHandler, drive};
use onemcp_sandbox::{Sandbox, engine_digest};
use onemcp_system::time::now_ms;

use super::prepared_run::PreparedRun;
use super::remote::{RemoteEngine, RemoteEngines};
use super::tab::mask_for_visitor;
use super::time_slicer::TimeSlicer;
use crate::admission::Admission;
use crate::journal::ReplayPlan;

static CORE_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Backend {
    sandbox: Arc<Sandbox>,
    admission: Arc<Admission>,
    remote_engines: Option<Arc<dyn RemoteEngines>>,
}

/// Handles the requests of one run on the backend.
struct BackendRequestHandler<'a> {
    run: &'a PreparedRun,
    is_failover: bool,
    time_slicer: TimeSlicer,
}

impl Backend {
    pub fn new(
        sandbox: Arc<Sandbox>,
        admission: Arc<Admission>,
        remote_engines: Option<Arc<dyn RemoteEngines>>,
    ) -> Self {
        Self { sandbox, admission, remote_engines }
    }

    /// Verifies the capsule and runs it. With a `replay`, this repeats a tab's work or an earlier attempt's.
    pub(super) async fn execute(
        &self,
        run: &PreparedRun,
        replay: Option<ReplayPlan>,
    ) -> Result<Outcome, Halt> {
        let (program, log) = (run.program(), run.log().clone());
        let verification = VerificationContext {
            keys: run.context().config().verification_keys(),
            session: run.session().id(),
            engine: engine_digest(),
            // Time spent waiting for the user does not count toward the capsule's expiry.
            now: now_ms().saturating_sub(run.broker().clock().total_extension().as_millis() as u64),
        };
        let capsule = program.capsule.verify(verification).map_err(|error| Halt::Fault(error.to_string()))?;
        let may_run_remotely = replay.is_none() && !run.is_background();
        let ReplayPlan { answer_order, clock, is_failover } = replay.unwrap_or_default();
        log.clear_output();
        let compute_limit = run.is_background().then(|| start_background_clock(run));
        let handler = BackendRequestHandler { run, is_failover, time_slicer: TimeSlicer::new() };
        let execution = async {
            if may_run_remotely && let Some(mut engine) = self.start_remote_engine(run).await {
                return Box::pin(drive(&capsule, &mut engine, &handler, answer_order)).await;
            }
            let print = Box::new(move |stream, text: &str| log.print(stream, text));
            let engine = self.sandbox.create_instance(&capsule, &program.layers, clock, print).await?;
            drive(
                &capsule,
                &mut handler.time_slicer.wrap_engine(engine, compute_limit),
                &handler,
                answer_order,
            )
            .await
        };
        let outcome = tokio::select! {
            biased;
            result = handler.time_slicer.run(run.session(), execution) => result?,
            // A busy run exhausts the task's cooperative budget, which would keep the timer from firing.
            halt = tokio::task::unconstrained(run.broker().wait_until_stopped()) => return Err(halt),
        };
        if !is_failover || run.broker().journal().is_fully_replayed() {
            Ok(outcome)
        } else {
            Err(Halt::Diverged)
        }
    }

    /// Uses another replica only if no local core is free. Layers are large and cached only here, so a run with
    /// layers stays local.
    async fn start_remote_engine(&self, run: &PreparedRun) -> Option<Box<dyn RemoteEngine>> {
        let remote_engines = self.remote_engines.as_ref()?;
        if self.admission.active_count() <= *CORE_COUNT || !run.program().layers.is_empty() {
            return None;
        }
        remote_engines.start_engine(&run.program().capsule, run.log().clone()).await
    }
}

/// Moves the run's deadline to `backgroundTimeoutMs`, and returns the limit on its computation.
fn start_background_clock(run: &PreparedRun) -> Duration {
    let limits = run.limits();
    run.broker().clock().set_timeout(limits.background_timeout_ms);
    Duration::from_millis(limits.timeout_ms)
}

impl BackendRequestHandler<'_> {
    /// A visitor wrote the script of a page's run, so it sees no more here than in that visitor's tab.
    fn mask_for_page(&self, answer: Answer) -> Answer {
        let context = self.run.context();
        if context.binding().is_page {
            answer.map(|payload| mask_for_visitor(context, payload))
        } else {
            answer
        }
    }
}

impl RequestHandler for BackendRequestHandler<'_> {
    async fn call(&self, id: u32, call: Call) -> Result<Answer, Halt> {
        self.time_slicer.wait_for_slice().await;
        Ok(self.mask_for_page(self.run.broker().call(id, call).await?))
    }

    async fn file(&self, id: u32, request: FileRequest) -> Result<Answer, Halt> {
        self.time_slicer.wait_for_slice().await;
        let vfs = self.run.tools().open_vfs(&self.run.program().manifest.invocation.cwd);
        if let FileRequest::Write { data, .. } = &request
            && self.run.context().binding().is_page
            && let Err(error) = self.run.context().check_unmasked(&String::from_utf8_lossy(data))
        {
            return Ok(Err(error));
        }
        let answer = Box::pin(
            vfs.apply_with(request, |owner, part| self.run.broker().apply_file_request(id, owner, part)),
        );
        Ok(self.mask_for_page(answer.await?))
    }

    async fn sleep(&self, ms: u32) {
        tokio::time::sleep(Duration::from_millis(ms.into())).await;
    }

    fn record_step(&self, answered_id: Option<u32>, readings: Vec<Reading>) {
        self.run.broker().journal().record_steps(answered_id.as_slice(), readings);
    }

    fn cancel_call(&self, id: u32) {
        self.run.broker().journal().cancel_call(id);
    }

    fn abandon_order(&self) -> Result<(), Halt> {
        self.run.broker().journal().abandon_order();
        if self.is_failover { Err(Halt::Diverged) } else { Ok(()) }
    }
}
