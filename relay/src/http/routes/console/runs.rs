//! Starts, searches, shows, cancels and resumes runs.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use onemcp_core::config::LiveConfig;
use onemcp_core::context::RequestContext;
use onemcp_core::run::{Job, RunClient, RunRequest, RunService};
use onemcp_core::run_log::RunHistory;
use onemcp_core::session::SessionRegistry;
use onemcp_protocol::console::{RunDetail, RunSummary};
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use crate::http::binding::parse_binding;
use crate::http::error::HttpError;

/// How long a request to resume waits for a rejection. The run itself appears in the event stream.
const RESUME_REPLY_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub struct RunQuery {
    query: String,
    limit: usize,
}

/// Returns the run's ID immediately. Its progress appears in the event stream.
pub async fn start_run(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(runs): State<Arc<RunService>>,
    Path(session_id): Path<String>,
    uri: Uri,
    Json(request): Json<RunRequest>,
) -> Result<Json<String>, HttpError> {
    let context = RequestContext::new(config.current(), sessions.open(&session_id).await?);
    let context = context.with_binding(parse_binding(&uri)?);
    Ok(Json(runs.start(context, Job::Script(request), RunClient::default()).id().into()))
}

pub async fn search_runs(
    State(config): State<Arc<LiveConfig>>,
    State(runs): State<Arc<RunService>>,
    Query(RunQuery { query, limit }): Query<RunQuery>,
) -> Result<Json<Vec<RunSummary>>, HttpError> {
    Ok(Json(runs.search_runs(&query, limit, &config.current().secrets()).await?))
}

pub async fn get_run(
    State(config): State<Arc<LiveConfig>>,
    State(history): State<Arc<RunHistory>>,
    State(runs): State<Arc<RunService>>,
    Path((session_id, run_id)): Path<(String, String)>,
) -> Result<Json<RunDetail>, HttpError> {
    let secrets = config.current().secrets();
    // Another process may have resumed the run, so the history serves only if the record is not stored.
    let stored = runs.read_detail(&run_id, &secrets).await;
    let detail = match (stored, history.find(&run_id)) {
        (Ok(None) | Err(_), Some(log)) => Some(log.to_detail(&secrets)),
        (stored, _) => stored?,
    };
    detail
        .filter(|detail| detail.summary.session == session_id)
        .map(Json)
        .ok_or_else(create_unknown_run_error)
}

pub async fn cancel_run(
    State(runs): State<Arc<RunService>>,
    Path((session_id, run_id)): Path<(String, String)>,
) -> Result<StatusCode, HttpError> {
    if runs.find_session(&run_id).await != Some(session_id) {
        return Err(create_unknown_run_error());
    }
    runs.cancel(&run_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn resume_run(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(runs): State<Arc<RunService>>,
    Path((session_id, run_id)): Path<(String, String)>,
) -> Result<StatusCode, HttpError> {
    let session = sessions.open(&session_id).await?;
    if !session.is_operators() {
        return Err(HttpError::Forbidden(
            "Only the app or the token's client that started this run can resume it.".into(),
        ));
    }
    let resumption =
        tokio::spawn(runs.resume_for_operator(RequestContext::new(config.current(), session), run_id));
    if let Ok(Ok(result)) = tokio::time::timeout(RESUME_REPLY_TIMEOUT, resumption).await {
        result?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn download_export(
    State(config): State<Arc<LiveConfig>>,
    State(runs): State<Arc<RunService>>,
    Path((_, run_id, index)): Path<(String, String, usize)>,
) -> Result<impl IntoResponse, HttpError> {
    let detail = runs.read_detail(&run_id, &config.current().secrets()).await?;
    let path = detail
        .and_then(|detail| detail.exports.get(index)?.path.clone())
        .ok_or_else(create_unknown_run_error)?;
    let file = tokio::fs::File::open(&path).await;
    let file = file.map_err(|error| HttpError::NotFound(format!("{path} cannot be read: {error}")))?;
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, Body::from_stream(ReaderStream::new(file))))
}

fn create_unknown_run_error() -> HttpError {
    HttpError::NotFound("That run is no longer in the history.".into())
}
