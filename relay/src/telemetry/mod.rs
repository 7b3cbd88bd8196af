//! Logs, metrics and traces. Nothing is sent anywhere unless it is configured.

mod logging;
mod prometheus;
mod traces;

pub use logging::{LogFormat, start_telemetry};
pub use prometheus::MetricsExporter;
pub use traces::{create_request_span, inject_trace_context};
