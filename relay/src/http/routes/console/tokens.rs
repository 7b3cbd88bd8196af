//! Lists, creates and revokes scoped tokens.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use onemcp_core::tokens::{Token, TokenStore, parse_lifetime_ms};
use onemcp_protocol::console::{NewToken, TokenRow};

use crate::http::error::HttpError;

pub async fn list_tokens(State(store): State<TokenStore>) -> Result<Json<Vec<TokenRow>>, HttpError> {
    let to_row = |token: Token| TokenRow {
        is_expired: token.is_expired(),
        name: token.name,
        allow: token.allow,
        expires_at: token.expires_at,
    };
    Ok(Json(store.list().await?.into_iter().map(to_row).collect()))
}

/// Returns the secret.
pub async fn create_token(
    State(store): State<TokenStore>,
    Json(token): Json<NewToken>,
) -> Result<Json<String>, HttpError> {
    let lifetime = Some(token.lifetime.trim()).filter(|text| !text.is_empty());
    let lifetime_ms = lifetime.map(parse_lifetime_ms).transpose().map_err(HttpError::from_rejection)?;
    store
        .create(token.name.trim(), &token.allow, lifetime_ms)
        .await
        .map(Json)
        .map_err(HttpError::from_rejection)
}

pub async fn revoke_token(
    State(store): State<TokenStore>,
    Path(name): Path<String>,
) -> Result<StatusCode, HttpError> {
    store.revoke(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}
