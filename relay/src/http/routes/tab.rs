//! The routes that a tab uses. Each has a session in its path, so that a cluster can route it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRef, FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use onemcp_core::config::LiveConfig;
use onemcp_core::executor::{TabConnection, TabRegistry, TabRun};
use onemcp_core::session::{AppConnection, ProviderKind, SessionRegistry, TabPresence};
use onemcp_protocol::Digest;
use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::decode;
use onemcp_protocol::tab::{ChannelMessage, MAX_CHANNEL_REQUEST_BYTES, RUN_HEADER};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;

use crate::http::auth::{Authenticator, AuthorizedSession};
use crate::http::body::{read_body, read_json};
use crate::http::error::HttpError;
use crate::http::state::HttpState;

/// The maximum size of a page's tool definitions.
pub(super) const MAX_PAGE_REGISTRATION_BYTES: u64 = 256 << 10;

/// Marks a report that is in postcard. The response to it carries its calls' answers.
pub(super) const BINARY_CONTENT_TYPE: &str = "application/x-postcard";

/// The run named in the request's header, if it is active in a tab of the authorized session.
struct ActiveTabRun(Arc<TabRun>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachQuery {
    time_zone: String,
    tab: String,
    hidden: bool,
}

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/session/{id}/events", get(attach_tab).post(attach_tab))
        .route("/session/{id}/calls", post(submit_report))
        .route("/session/{id}/result", post(submit_report))
        .route("/session/{id}/files", post(exchange_files))
        .route("/session/{id}/tool-result", post(submit_tool_result))
        .route("/session/{id}/visibility", post(set_visibility))
        .route("/session/{id}/token", post(renew_token))
        .route("/session/{id}/alive", get(check_session_exists))
        .route("/capsules/{id}/{digest}", get(get_layer))
}

impl FromRequestParts<HttpState> for ActiveTabRun {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &HttpState) -> Result<Self, HttpError> {
        let AuthorizedSession(session_id) = AuthorizedSession::from_request_parts(parts, state).await?;
        let run_id = parts.headers.get(RUN_HEADER).and_then(|id| id.to_str().ok()).unwrap_or_default();
        Arc::<TabRegistry>::from_ref(state)
            .find_run(&session_id, run_id)
            .map(Self)
            .ok_or_else(unknown_run_error)
    }
}

fn unknown_run_error() -> HttpError {
    HttpError::NotFound(format!(
        "The header {RUN_HEADER} names no run that this session has in flight in a tab."
    ))
}

/// Keeps a tab attached for as long as it reads the response. The body of a POST registers the page's own tools.
async fn attach_tab(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(tabs): State<Arc<TabRegistry>>,
    State(closed): State<CancellationToken>,
    AuthorizedSession(id): AuthorizedSession,
    Query(query): Query<AttachQuery>,
    body: Body,
) -> Result<impl IntoResponse, HttpError> {
    let session = sessions.open(&id).await?;
    session.set_tab_time_zone(&query.time_zone);
    let body = read_body(body, MAX_PAGE_REGISTRATION_BYTES, "a page's tool definitions").await?;
    let (presence, mut page_tools) = (Arc::new(TabPresence::new(query.tab, !query.hidden)), None);
    if !body.is_empty() {
        let registration = serde_json::from_slice(&body)
            .map_err(|error| HttpError::BadRequest(format!("Invalid page tools: {error}")))?;
        page_tools = Some(AppConnection::open(
            session.clone(),
            Some(presence.clone()),
            registration,
            config.current().server_names(),
        )?);
    }
    let connection = TabConnection::open(tabs, session, presence, page_tools, config.own_key())?;
    let frames = futures::stream::unfold(connection, async |mut connection| {
        Some((Ok::<_, Infallible>(connection.next_frame().await?), connection))
    });
    // `no-store` also keeps the browser's cache from making a second tab wait for the first one's response.
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, Body::from_stream(frames.take_until(closed.cancelled_owned()))))
}

async fn set_visibility(
    State(sessions): State<Arc<SessionRegistry>>,
    State(tabs): State<Arc<TabRegistry>>,
    AuthorizedSession(id): AuthorizedSession,
    Query(query): Query<AttachQuery>,
) -> Result<StatusCode, HttpError> {
    tabs.set_visible(&*sessions.open(&id).await?, &query.tab, !query.hidden);
    Ok(StatusCode::NO_CONTENT)
}

async fn submit_report(
    ActiveTabRun(run): ActiveTabRun,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, HttpError> {
    if headers.get(header::CONTENT_TYPE).is_none_or(|value| value != BINARY_CONTENT_TYPE) {
        let report = read_tab_request(body, run.limits()).await?;
        return run
            .submit_report(report, None)
            .await
            .then(|| StatusCode::NO_CONTENT.into_response())
            .ok_or_else(unknown_run_error);
    }
    let bytes = read_body(body, MAX_CHANNEL_REQUEST_BYTES as u64, "a tab's message").await?;
    let report = decode(&bytes).map_err(|_| HttpError::invalid_body("it is not a report"))?;
    // The tab's call window bounds this queue.
    let (sender, answers) = tokio::sync::mpsc::unbounded_channel();
    if !run.submit_report(report, Some(sender)).await {
        return Err(unknown_run_error());
    }
    let records = UnboundedReceiverStream::new(answers)
        .map(|it: ChannelMessage| Ok::<_, Infallible>(it.encode_record()));
    Ok(Body::from_stream(records).into_response())
}

async fn exchange_files(ActiveTabRun(run): ActiveTabRun, body: Body) -> Result<Vec<u8>, HttpError> {
    let message = read_body(body, TabRun::MAX_FILE_MESSAGE_BYTES, "a tab's file message").await?;
    Ok(run.exchange_files(&message).await)
}

async fn submit_tool_result(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    AuthorizedSession(id): AuthorizedSession,
    body: Body,
) -> Result<StatusCode, HttpError> {
    let session = sessions.open(&id).await?;
    let (request_id, reply) = read_tab_request(body, config.current().policy.limits()).await?;
    session.apps().deliver_reply(ProviderKind::Page, request_id, reply);
    Ok(StatusCode::NO_CONTENT)
}

async fn renew_token(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(authenticator): State<Arc<Authenticator>>,
    AuthorizedSession(id): AuthorizedSession,
) -> Result<Json<Value>, HttpError> {
    // A tab attached to one of the operator's sessions receives the runs of all of them.
    if !sessions.open(&id).await?.is_app() {
        return Err(HttpError::Forbidden("Only a session made by POST /session has an attach token.".into()));
    }
    Ok(Json(
        json!({ "attachToken": authenticator.create_attach_token(&id), "publicKey": config.own_key().to_string() }),
    ))
}

/// Needs no token, because a tab calls it before deleting the files of a session whose token it no longer has.
async fn check_session_exists(
    State(sessions): State<Arc<SessionRegistry>>,
    Path(id): Path<String>,
) -> impl IntoResponse {
    ([(header::CACHE_CONTROL, "no-store")], Json(sessions.may_exist(&id).await))
}

async fn get_layer(
    ActiveTabRun(run): ActiveTabRun,
    Path((_, digest)): Path<(String, Digest)>,
) -> Result<impl IntoResponse, HttpError> {
    let source = run
        .find_layer(digest)
        .ok_or_else(|| HttpError::NotFound("The run's capsule names no such layer.".into()))?;
    // The tab caches the layer itself, by digest, for all of its sessions.
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::CACHE_CONTROL, "no-store")], source.0))
}

async fn read_tab_request<T: DeserializeOwned>(body: Body, limits: Limits) -> Result<T, HttpError> {
    // Allows for base64 and escapes, and for the file changes that accompany a result.
    let max_bytes =
        limits.result_bytes.saturating_add(limits.stdout_bytes).saturating_mul(2).saturating_add(2 << 20);
    read_json(body, max_bytes, "a tab's request (policy.limits.resultBytes)").await
}
