//! Creates and deletes app sessions.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{delete, post};
use axum::{Json, Router};
use onemcp_config::RelaySettings;
use onemcp_core::config::LiveConfig;
use onemcp_core::run::RunService;
use onemcp_core::session::{SessionOptions, SessionRegistry};
use onemcp_upstream::Upstreams;
use serde_json::{Value, json};

use crate::http::auth::{Authenticator, Operator, get_bearer_token};
use crate::http::body::read_body;
use crate::http::error::HttpError;
use crate::http::rate_limit::SessionRateLimiter;
use crate::http::state::HttpState;

const MAX_OPTIONS_BYTES: u64 = 64 << 10;

pub fn create_routes() -> Router<HttpState> {
    Router::new().route("/session", post(create_session)).route("/session/{id}", delete(delete_session))
}

async fn delete_session(
    _: Operator,
    State(sessions): State<Arc<SessionRegistry>>,
    State(runs): State<Arc<RunService>>,
    State(upstreams): State<Upstreams>,
    Path(id): Path<String>,
) -> Result<StatusCode, HttpError> {
    let session = sessions.open_existing(&id).await?;
    if !session.is_app() {
        return Err(HttpError::Forbidden("Only a session made by POST /session can be deleted here.".into()));
    }
    // In its own task, so that a client that disconnects does not leave the session half deleted.
    let deletion = tokio::spawn(async move {
        sessions.delete(&session, runs.stop_session_runs(&id)).await?;
        upstreams.end_session(&id).await;
        Ok(StatusCode::NO_CONTENT)
    });
    deletion.await.map_err(anyhow::Error::from)?
}

async fn create_session(
    State(config): State<Arc<LiveConfig>>,
    State(sessions): State<Arc<SessionRegistry>>,
    State(authenticator): State<Arc<Authenticator>>,
    State(rate_limiter): State<Arc<SessionRateLimiter>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>, HttpError> {
    let options = parse_options(&read_body(body, MAX_OPTIONS_BYTES, "a session's options").await?)?;
    if !authenticator.is_operator(&headers) {
        // The origin middleware has already accepted the Origin, if there is one.
        if !headers.contains_key(header::ORIGIN) || get_bearer_token(&headers).is_some() {
            return Err(HttpError::Unauthorized(
                "This needs the API token, or a page on a loopback or allowed origin.",
            ));
        }
        if options.needs_operator() {
            return Err(HttpError::Forbidden(
                "Only a holder of the API token may set `browser`, `ttlMs` or `servers`.".into(),
            ));
        }
        let RelaySettings { sessions_per_minute, behind_proxy, .. } = config.current().relay;
        let address = parse_forwarded_for(&headers).filter(|_| behind_proxy).unwrap_or(peer.ip());
        if !rate_limiter.try_acquire(address, sessions_per_minute) {
            return Err(HttpError::TooManyRequests(format!(
                "One address may make {sessions_per_minute} sessions a minute (relay.sessionsPerMinute)."
            )));
        }
    }
    options.validate(&config.current()).map_err(HttpError::invalid_body)?;
    let session = sessions.create_for_app(options).await?;
    Ok(Json(json!({
        "sessionId": session.id(),
        "attachToken": authenticator.create_attach_token(session.id()),
        "publicKey": config.own_key().to_string(),
    })))
}

/// Returns the last address in X-Forwarded-For, which the proxy adds. A visitor can forge the others.
fn parse_forwarded_for(headers: &HeaderMap) -> Option<IpAddr> {
    let addresses = headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?;
    addresses.rsplit(',').next()?.trim().parse().ok()
}

fn parse_options(body: &[u8]) -> Result<SessionOptions, HttpError> {
    if body.trim_ascii().is_empty() {
        return Ok(SessionOptions::default());
    }
    let mut object: serde_json::Map<String, Value> =
        serde_json::from_slice(body).map_err(HttpError::invalid_body)?;
    let policy = object
        .remove("policy")
        .as_ref()
        .map(onemcp_config::parse_rules)
        .transpose()
        .map_err(HttpError::invalid_body)?;
    let options = serde_json::from_value(object.into()).map_err(HttpError::invalid_body)?;
    Ok(SessionOptions { policy: policy.unwrap_or_default(), ..options })
}
