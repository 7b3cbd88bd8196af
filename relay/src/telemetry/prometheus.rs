//! Exports metrics in the Prometheus format.

use std::sync::Arc;
use std::time::Duration;

use metrics::{describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use onemcp_core::admission::Admission;
use onemcp_core::broker::ConsoleApprovals;
use onemcp_core::session::SessionRegistry;
use onemcp_sandbox::Sandbox;

const DURATION_BUCKETS_SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct MetricsExporter {
    recorder: PrometheusHandle,
    admission: Arc<Admission>,
    sessions: Arc<SessionRegistry>,
    sandbox: Arc<Sandbox>,
    console_approvals: Arc<ConsoleApprovals>,
}

impl MetricsExporter {
    /// Installs the process's recorder. Until then, recording a metric does nothing.
    pub fn start(
        admission: Arc<Admission>,
        sessions: Arc<SessionRegistry>,
        sandbox: Arc<Sandbox>,
        console_approvals: Arc<ConsoleApprovals>,
    ) -> Self {
        let builder = PrometheusBuilder::new().set_buckets(DURATION_BUCKETS_SECONDS);
        let recorder =
            builder.and_then(PrometheusBuilder::install_recorder).expect("a process starts one exporter");
        describe_metrics();
        let upkeep = recorder.clone();
        tokio::spawn(async move {
            loop {
                // Histogram samples accumulate until upkeep folds them into buckets.
                tokio::time::sleep(UPKEEP_INTERVAL).await;
                upkeep.run_upkeep();
            }
        });
        Self { recorder, admission, sessions, sandbox, console_approvals }
    }

    pub fn render(&self) -> String {
        gauge!("onemcp_runs_in_flight").set(self.admission.active_count() as f64);
        gauge!("onemcp_sessions").set(self.sessions.loaded_count() as f64);
        gauge!("onemcp_engine_memory_bytes").set(self.sandbox.memory_in_use() as f64);
        gauge!("onemcp_approvals_waiting").set(self.console_approvals.pending_count() as f64);
        self.recorder.render()
    }
}

fn describe_metrics() {
    describe_counter!("onemcp_runs_total", "Completed runs, by host and exit code.");
    describe_counter!("onemcp_fallbacks_total", "Runs on the backend while a browser was attached.");
    describe_histogram!("onemcp_run_duration_seconds", "Run duration, by host.");
    describe_counter!("onemcp_calls_total", "Completed tool calls and fetches, by server and outcome.");
    describe_histogram!("onemcp_call_duration_seconds", "Call duration, by server.");
    describe_counter!("onemcp_policy_decisions_total", "Policy decisions on calls, by kind.");
    describe_counter!("onemcp_result_bytes_total", "Bytes that calls returned to scripts.");
    describe_counter!("onemcp_reply_bytes_total", "Bytes that runs returned to models.");
    describe_gauge!("onemcp_runs_in_flight", "Active runs.");
    describe_gauge!("onemcp_sessions", "Sessions in memory.");
    describe_gauge!("onemcp_engine_memory_bytes", "Memory growth of the backend's engine instances.");
    describe_gauge!("onemcp_approvals_waiting", "Approval requests pending in the console.");
}
