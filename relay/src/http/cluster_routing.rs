//! Middleware that sends each session's requests to the replica that owns it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use onemcp_cluster::{Cluster, RoutedRequest, is_forwarded};
use onemcp_core::admission::Admission;
use onemcp_core::config::LiveConfig;

use super::auth::Authenticator;
use super::body::read_body;
use super::error::HttpError;
use super::routes::downloads::is_download_path;
use crate::mcp::check_value_count;

/// The console's event stream, which merges the runs of every replica.
const CONSOLE_EVENTS_PATH: &str = "/api/events";

pub(super) async fn route_to_owner(
    State(cluster): State<Option<Arc<Cluster>>>,
    State(authenticator): State<Arc<Authenticator>>,
    State(config): State<Arc<LiveConfig>>,
    State(admission): State<Arc<Admission>>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let (headers, request_path) = (request.headers(), request.uri().path());
    // An unauthorized request is rejected by its route, without causing any work in the cluster.
    let is_authorized = |id: &&str| {
        authenticator.is_operator(headers)
            || authenticator.has_attach_token(headers, id)
            || is_download_path(&authenticator, request_path)
    };
    let has_scoped_token =
        request_path.ends_with("/mcp") && authenticator.find_scoped_token(headers).await?.is_some();
    // The sessions of a token have the same owner as the operator's.
    let session_id =
        if has_scoped_token { Some("") } else { parse_session_id(request_path).filter(is_authorized) };
    let session_id = session_id.map(str::to_owned);
    let (Some(cluster), Some(session_id)) = (cluster, session_id) else { return Ok(next.run(request).await) };
    let (parts, body) = request.into_parts();
    if parts.uri.path() == CONSOLE_EVENTS_PATH {
        return Ok(match is_forwarded(&parts) {
            true => next.run(Request::from_parts(parts, body)).await,
            false => cluster.router().merge_event_streams(parts, next).await,
        });
    }
    let max_bytes = config.current().policy.limits().result_bytes.saturating_mul(2).saturating_add(16 << 20);
    let body = read_body(body, max_bytes, "a request (policy.limits.resultBytes)").await?;
    if parts.uri.path().ends_with("/mcp") {
        check_value_count(&body).map_err(HttpError::PayloadTooLarge)?;
    }
    Ok(cluster.router().route(RoutedRequest { parts, body, session_id }, &admission, next).await?)
}

/// Returns the session in `path`, an empty string for the operator's other routes, or `None` if any replica can
/// handle the request.
fn parse_session_id(path: &str) -> Option<&str> {
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["session" | "capsules", id, ..] => Some(id),
        ["mcp"] | ["api", ..] => Some(""),
        _ => None,
    }
}
