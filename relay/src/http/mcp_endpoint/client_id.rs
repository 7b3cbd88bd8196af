//! The value of `Mcp-Session-Id`. It holds all that the relay needs to know about a client, so an idle client
//! uses no memory and survives a restart.

use axum::http::{HeaderMap, HeaderValue};
use onemcp_core::caller::CallerCapabilities;
use onemcp_core::session::Session;
use onemcp_system::random::random_id;

use crate::http::error::HttpError;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";

/// Encoded as `SESSION~NONCE~MODE`. The mode is `ask` if the client supports forms and otherwise `mute`, followed
/// by `+url` and `+roots` if it supports those.
pub(super) struct ClientId {
    pub session_id: String,
    pub nonce: String,
    pub capabilities: CallerCapabilities,
}

impl ClientId {
    pub fn new(session: &Session, capabilities: CallerCapabilities) -> Self {
        Self { session_id: session.id().into(), nonce: random_id(), capabilities }
    }

    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, HttpError> {
        let Some(value) = headers.get(SESSION_HEADER) else { return Ok(None) };
        let [session_id, nonce, mode] = value.to_str().unwrap_or_default().split('~').collect::<Vec<_>>()[..]
        else {
            return Err(unknown_client_error());
        };
        let has_flag = |flag: &str| mode.split('+').any(|part| part == flag);
        let capabilities = CallerCapabilities {
            elicitation: has_flag("ask"),
            url_elicitation: has_flag("url"),
            roots: has_flag("roots"),
            ..CallerCapabilities::default()
        };
        Ok(Some(Self { session_id: session_id.into(), nonce: nonce.into(), capabilities }))
    }

    pub fn to_header(&self) -> HeaderValue {
        let CallerCapabilities { elicitation, url_elicitation, roots, .. } = self.capabilities;
        let flags =
            [(elicitation, "ask"), (!elicitation, "mute"), (url_elicitation, "+url"), (roots, "+roots")];
        let mode: String = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
        format!("{}~{}~{mode}", self.session_id, self.nonce).try_into().expect("session IDs are ASCII")
    }
}

pub(super) fn unknown_client_error() -> HttpError {
    HttpError::NotFound("That Mcp-Session-Id is unknown or has ended. Initialize again.".into())
}
