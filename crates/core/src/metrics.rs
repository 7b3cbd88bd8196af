//! Records metrics. No label contains text that a script or a visitor chooses.

use metrics::{counter, histogram};
use onemcp_protocol::console::{CallCompletion, RunCompletion};

pub(crate) fn record_run(runtime: &'static str, completion: &RunCompletion) {
    counter!("onemcp_runs_total", "runtime" => runtime, "exit_code" => completion.exit_code.to_string())
        .increment(1);
    counter!("onemcp_fallbacks_total").increment(completion.fallback.is_some().into());
    counter!("onemcp_reply_bytes_total").increment(completion.reply_bytes);
    histogram!("onemcp_run_duration_seconds", "runtime" => runtime).record(completion.duration_ms / 1000.0);
}

pub(crate) fn record_call(server: &str, completion: &CallCompletion) {
    let outcome = if completion.ok { "ok" } else { "error" };
    counter!("onemcp_calls_total", "server" => server.to_owned(), "outcome" => outcome).increment(1);
    counter!("onemcp_result_bytes_total").increment(completion.bytes);
    histogram!("onemcp_call_duration_seconds", "server" => server.to_owned())
        .record(completion.took_ms / 1000.0);
}

pub(crate) fn record_policy_decision(decision: &'static str) {
    counter!("onemcp_policy_decisions_total", "decision" => decision).increment(1);
}
