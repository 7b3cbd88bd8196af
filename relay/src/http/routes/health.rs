//! Routes for load balancers and monitoring.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use onemcp_cluster::Cluster;
use onemcp_core::admission::Admission;

use crate::http::error::HttpError;
use crate::http::state::HttpState;
use crate::telemetry::MetricsExporter;

pub fn create_routes() -> Router<HttpState> {
    Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(check_readiness))
}

pub async fn render_metrics(State(metrics): State<Arc<MetricsExporter>>) -> String {
    metrics.render()
}

async fn check_readiness(
    State(admission): State<Arc<Admission>>,
    State(cluster): State<Option<Arc<Cluster>>>,
) -> Result<&'static str, HttpError> {
    if admission.is_draining() {
        Err(HttpError::Unavailable("The relay is shutting down.".into()))
    } else if cluster.is_some_and(|cluster| !cluster.is_ready()) {
        Err(HttpError::Unavailable("NATS is unreachable.".into()))
    } else {
        Ok("ok")
    }
}
