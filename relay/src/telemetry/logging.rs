//! Installs the `tracing` subscriber.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::traces::TraceExporter;

/// Lines beyond this backlog are dropped, so that a stalled reader of stderr cannot block the relay.
const BACKLOG_LINES: usize = 16_384;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Flushes logs and traces when it is dropped.
pub struct Telemetry {
    _traces: Option<TraceExporter>,
    _logs: Option<WorkerGuard>,
}

/// Logs go to stderr. A relay that serves HTTP logs every run and call, and others only warnings,
/// unless `ONEMCP_LOG` overrides it. Call this outside the async runtime.
pub fn start_telemetry(serves_http: bool, format: LogFormat) -> anyhow::Result<Telemetry> {
    let level =
        std::env::var("ONEMCP_LOG").unwrap_or_else(|_| if serves_http { "info" } else { "warn" }.into());
    // At their finer levels these libraries log whole messages and headers, which may hold secrets.
    let filter =
        EnvFilter::try_new(format!("{level},rmcp=off,async_nats=warn,h2=warn,hyper=warn,reqwest=warn"))
            .map_err(|error| anyhow::anyhow!("ONEMCP_LOG: {error}"))?;
    let (writer, logs) = if serves_http {
        let (writer, guard) =
            NonBlockingBuilder::default().buffered_lines_limit(BACKLOG_LINES).finish(std::io::stderr());
        (BoxMakeWriter::new(writer), Some(guard))
    } else {
        (BoxMakeWriter::new(std::io::stderr), None)
    };
    let lines = match format {
        LogFormat::Text => {
            fmt::layer().with_ansi(std::io::stderr().is_terminal()).with_writer(writer).boxed()
        }
        LogFormat::Json => {
            fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(writer).boxed()
        }
    };
    let traces = TraceExporter::from_env()?;
    tracing_subscriber::registry()
        .with(lines.with_filter(filter))
        .with(traces.as_ref().map(TraceExporter::layer))
        .init();
    Ok(Telemetry { _traces: traces, _logs: logs })
}
