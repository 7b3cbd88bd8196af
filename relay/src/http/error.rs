//! HTTP error responses. The body is `{"error": MESSAGE}`.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use onemcp_core::executor::TooManyTabs;
use onemcp_core::session::{RegistrationError, SessionError};
use onemcp_protocol::step::{ErrorCode, ScriptError};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub(super) enum HttpError {
    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    Unauthorized(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    PayloadTooLarge(String),
    #[error("{0}")]
    TooManyRequests(String),
    /// A temporary failure that the client may retry.
    #[error("{0}")]
    Unavailable(String),
}

impl HttpError {
    /// Converts the error of an action that the user can correct. Its message becomes a sentence.
    pub fn from_rejection(error: impl std::fmt::Display) -> Self {
        let mut message = format!("{}.", format!("{error:#}").trim_end_matches('.'));
        message.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        Self::BadRequest(message)
    }

    pub fn invalid_body(error: impl std::fmt::Display) -> Self {
        Self::BadRequest(format!("Invalid request body: {error}"))
    }
}

impl From<SessionError> for HttpError {
    fn from(error: SessionError) -> Self {
        let message = error.to_string();
        match error {
            SessionError::Malformed(_) | SessionError::Expired(_) | SessionError::Unknown(_) => {
                Self::NotFound(message)
            }
            SessionError::LimitReached(_) | SessionError::Storage(_) => Self::Unavailable(message),
        }
    }
}

impl From<ScriptError> for HttpError {
    fn from(error: ScriptError) -> Self {
        match error.code {
            Some(ErrorCode::ENOENT) => Self::NotFound(error.message),
            Some(ErrorCode::EEXIST) => Self::Conflict(error.message),
            _ => Self::BadRequest(error.message),
        }
    }
}

/// The run store's failures.
impl From<anyhow::Error> for HttpError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(format!("{error:#}."))
    }
}

impl From<RegistrationError> for HttpError {
    fn from(error: RegistrationError) -> Self {
        Self::BadRequest(error.to_string())
    }
}

impl From<TooManyTabs> for HttpError {
    fn from(error: TooManyTabs) -> Self {
        Self::TooManyRequests(error.to_string())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let (status, extra_header) = match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, None),
            Self::Unauthorized(_) => (StatusCode::UNAUTHORIZED, Some((header::WWW_AUTHENTICATE, "Bearer"))),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, None),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, None),
            Self::Conflict(_) => (StatusCode::CONFLICT, None),
            Self::PayloadTooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Self::TooManyRequests(_) => (StatusCode::TOO_MANY_REQUESTS, Some((header::RETRY_AFTER, "60"))),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, Some((header::RETRY_AFTER, "1"))),
        };
        let mut response = (status, Json(json!({ "error": self.to_string() }))).into_response();
        response
            .headers_mut()
            .extend(extra_header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
