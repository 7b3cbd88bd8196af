//! Authenticates a request as the operator, as the holder of a scoped token, or as a tab of one session.

use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use onemcp_core::tokens::{TokenAccess, TokenStore, is_scoped_token};
use serde::Deserialize;

use super::error::HttpError;
use crate::keys::ApiToken;

pub struct Authenticator {
    token: ApiToken,
    requires_token: bool,
    scoped_tokens: TokenStore,
}

/// Proof that the request may use the MCP routes. It has the scoped token, unless the request is the operator's.
pub(super) struct McpClient(pub Option<Arc<TokenAccess>>);

/// Proof that the request carries the API token, or that none is required.
pub(super) struct Operator;

/// The ID of the session in the URL, for a request that carries its attach token or the API token.
pub(super) struct AuthorizedSession(pub String);

#[derive(Deserialize)]
struct SessionPath {
    id: String,
}

/// Returns the token in `Authorization: Bearer`.
pub(super) fn get_bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Returns true if the request has no Origin, or comes from a page that the relay served.
pub(super) fn is_same_origin(headers: &HeaderMap) -> bool {
    let Some(origin) = headers.get(header::ORIGIN) else { return true };
    let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    authority.is_some_and(|(_, authority)| headers.get(header::HOST).is_some_and(|host| host == authority))
}

impl Authenticator {
    pub fn new(token: ApiToken, requires_token: bool, scoped_tokens: TokenStore) -> Self {
        Self { token, requires_token, scoped_tokens }
    }

    /// Returns `None` unless the request carries a valid scoped token.
    pub(super) async fn find_scoped_token(
        &self,
        headers: &HeaderMap,
    ) -> Result<Option<TokenAccess>, HttpError> {
        let Some(secret) = get_bearer_token(headers).filter(|secret| is_scoped_token(secret)) else {
            return Ok(None);
        };
        let token = self.scoped_tokens.find_by_secret(secret).await.map_err(|error| {
            tracing::error!("cannot check a token: {error:#}");
            HttpError::Unavailable("The token cannot be checked now. The relay's log has the cause.".into())
        })?;
        Ok(token.map(|token| TokenAccess::new(token, self.scoped_tokens.clone())))
    }

    pub(super) fn is_operator(&self, headers: &HeaderMap) -> bool {
        // Even when no token is required, a page on another origin is only a visitor.
        get_bearer_token(headers).is_some_and(|token| self.token.matches(token))
            || !self.requires_token
                && is_same_origin(headers)
                && !get_bearer_token(headers).is_some_and(is_scoped_token)
    }

    pub(super) fn has_attach_token(&self, headers: &HeaderMap, session_id: &str) -> bool {
        get_bearer_token(headers).is_some_and(|token| self.token.verify_attach_token(session_id, token))
    }

    pub(super) fn verify_attach_token(&self, subject: &str, token: &str) -> bool {
        self.token.verify_attach_token(subject, token)
    }

    pub(super) fn create_attach_token(&self, session_id: &str) -> String {
        self.token.create_attach_token(session_id)
    }
}

impl<S: Sync> FromRequestParts<S> for Operator
where
    Arc<Authenticator>: FromRef<S>,
{
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, HttpError> {
        const MESSAGE: &str =
            "This needs the header `Authorization: Bearer TOKEN`. `1mcp token` prints the token.";
        Arc::<Authenticator>::from_ref(state)
            .is_operator(&parts.headers)
            .then_some(Self)
            .ok_or(HttpError::Unauthorized(MESSAGE))
    }
}

impl<S: Sync> FromRequestParts<S> for McpClient
where
    Arc<Authenticator>: FromRef<S>,
{
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, HttpError> {
        let rejection = match Operator::from_request_parts(parts, state).await {
            Ok(Operator) => return Ok(Self(None)),
            Err(_) if get_bearer_token(&parts.headers).is_some_and(is_scoped_token) => {
                HttpError::Unauthorized("That token is unknown, revoked or expired.")
            }
            Err(rejection) => rejection,
        };
        let token = Arc::<Authenticator>::from_ref(state).find_scoped_token(&parts.headers).await?;
        Ok(Self(Some(Arc::new(token.ok_or(rejection)?))))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for AuthorizedSession
where
    Arc<Authenticator>: FromRef<S>,
{
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, HttpError> {
        const MESSAGE: &str =
            "This needs the session's attach token, or the API token. The token is wrong or has expired.";
        let path = Path::<SessionPath>::from_request_parts(parts, state).await;
        let id = path.map_err(|rejection| HttpError::BadRequest(rejection.body_text()))?.0.id;
        let (authenticator, headers) = (Arc::<Authenticator>::from_ref(state), &parts.headers);
        // The header is required under --no-auth too: another site's <img> sends no Origin, but cannot set it.
        let is_operator =
            || headers.contains_key(header::AUTHORIZATION) && authenticator.is_operator(headers);
        let is_authorized = authenticator.has_attach_token(headers, &id) || is_operator();
        is_authorized.then_some(Self(id)).ok_or(HttpError::Unauthorized(MESSAGE))
    }
}
