//! OTLP traces, set up by the standard `OTEL_*` variables.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{Protocol, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::{Map, Value};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;

static EXPORTING: AtomicBool = AtomicBool::new(false);

pub(super) struct TraceExporter(SdkTracerProvider);

impl TraceExporter {
    /// Returns `None` unless an OTLP endpoint or exporter is configured.
    pub fn from_env() -> anyhow::Result<Option<Self>> {
        let variable = |name: &str| std::env::var(format!("OTEL_{name}")).unwrap_or_default().to_lowercase();
        let exporter = variable("TRACES_EXPORTER");
        let has_endpoint = ["EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT"]
            .iter()
            .any(|name| !variable(name).is_empty());
        if variable("SDK_DISABLED") == "true"
            || !(exporter.contains("otlp") || exporter.is_empty() && has_endpoint)
        {
            return Ok(None);
        }
        // Such a variable is often set for other programs, and must not keep this one from starting.
        let protocol = [variable("EXPORTER_OTLP_TRACES_PROTOCOL"), variable("EXPORTER_OTLP_PROTOCOL")]
            .into_iter()
            .find(|set| !set.is_empty())
            .unwrap_or_default();
        if protocol == "grpc" {
            eprintln!(
                "1mcp: no traces are sent: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json, not grpc"
            );
            return Ok(None);
        }
        onemcp_system::tls::install_tls_provider();
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(if protocol == "http/json" { Protocol::HttpJson } else { Protocol::HttpBinary })
            .build()
            .context("cannot set up OTLP")?;
        let has_service_name =
            !variable("SERVICE_NAME").is_empty() || variable("RESOURCE_ATTRIBUTES").contains("service.name=");
        let resource = if has_service_name {
            Resource::builder()
        } else {
            Resource::builder().with_service_name("1mcp")
        };
        EXPORTING.store(true, Ordering::Relaxed);
        Ok(Some(Self(
            SdkTracerProvider::builder()
                .with_resource(resource.build())
                .with_batch_exporter(exporter)
                .build(),
        )))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let targets = Targets::new().with_targets([("onemcp", Level::INFO), ("audit", Level::INFO)]);
        tracing_opentelemetry::layer()
            .with_tracer(self.0.tracer("1mcp"))
            .with_location(false)
            .with_threads(false)
            .with_filter(targets)
    }
}

impl Drop for TraceExporter {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}

/// Returns the `_meta` fields that make an upstream's spans children of `span`.
pub fn inject_trace_context(span: &Span) -> Option<Map<String, Value>> {
    EXPORTING.load(Ordering::Relaxed).then(|| {
        let mut fields = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut fields);
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| (name, value.into()))
            .collect()
    })
}

/// Creates a span for a client's request if its `_meta` has a `traceparent`.
pub fn create_request_span(meta: &Map<String, Value>) -> Span {
    if !EXPORTING.load(Ordering::Relaxed) || !meta.contains_key("traceparent") {
        return Span::none();
    }
    let fields: HashMap<_, _> =
        meta.iter().filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
    let span = tracing::info_span!("tools/call", otel.kind = "server");
    let _ = span.set_parent(TraceContextPropagator::new().extract(&fields));
    span
}
