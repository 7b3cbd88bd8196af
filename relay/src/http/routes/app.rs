//! The routes through which an app provides tools and approvals to a session. They require the API token.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use futures::StreamExt;
use onemcp_config::Config;
use onemcp_core::config::LiveConfig;
use onemcp_core::session::{AppConnection, AppReply, ProviderKind, SessionRegistry};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::http::body::read_json;
use crate::http::error::HttpError;
use crate::http::sse::stream_events;
use crate::http::state::HttpState;

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/session/{id}/app", post(connect_app))
        .route("/session/{id}/app/replies", post(submit_replies))
}

/// Takes an [`AppRegistration`]. Its tools are available for as long as the event stream is open.
async fn connect_app(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(closed): State<CancellationToken>,
    Path(id): Path<String>,
    body: Body,
) -> Result<Response, HttpError> {
    let config = config.current();
    let registration = read_app_request(&config, body).await?;
    let session = sessions.open(&id).await?;
    let deleted = session.deleted().clone().cancelled_owned();
    let connection = AppConnection::open(session, None, registration, config.server_names())?;
    Ok(stream_events(connection.take_until(closed.cancelled_owned()).take_until(deleted)))
}

/// Takes `[[id, reply], …]`.
async fn submit_replies(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    Path(id): Path<String>,
    body: Body,
) -> Result<StatusCode, HttpError> {
    let session = sessions.open(&id).await?;
    for (request_id, reply) in read_app_request::<Vec<(u64, AppReply)>>(&config.current(), body).await? {
        session.apps().deliver_reply(ProviderKind::App, request_id, reply);
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn read_app_request<T: DeserializeOwned>(config: &Config, body: Body) -> Result<T, HttpError> {
    let max_bytes = config.policy.limits().result_bytes.saturating_add(1 << 20);
    read_json(body, max_bytes, "an app's request (policy.limits.resultBytes)").await
}
