//! What the MCP transports share: the request size limit, and the session that a request is bound to.

use std::sync::{Arc, OnceLock};

use onemcp_core::caller::CallerCapabilities;
use onemcp_core::session::{RequestBinding, SessionHandle};
use rmcp::model::{ClientNotification, RequestId};
use tokio_util::sync::CancellationToken;

/// The maximum size of a request on any transport. It allows a `write` of 32 MiB in base64.
pub const MAX_REQUEST_BYTES: usize = 48 << 20;
/// A parsed value takes up to 100 times the bytes of its text.
const MAX_REQUEST_VALUES: usize = 1_000_000;

#[derive(Clone, Default)]
pub struct SessionBinding {
    session: Option<SessionHandle>,
    /// The session is in the URL, so the `session` argument may not name another.
    is_fixed: bool,
    /// Set if the request is an `initialize`, to what the client supports.
    initialize_result: Arc<OnceLock<CallerCapabilities>>,
    /// Cancelled if the request's connection closes without cancelling it.
    disconnected: CancellationToken,
    /// Distinguishes the HTTP clients, whose request IDs overlap.
    pub client_nonce: String,
    /// The scoped token, or else the app's client, request and tab that the URL names.
    pub origin: RequestBinding,
}

impl SessionBinding {
    pub fn new(session: Option<SessionHandle>, is_fixed: bool) -> Self {
        Self { session, is_fixed, ..Self::default() }
    }

    pub fn disconnected(&self) -> &CancellationToken {
        &self.disconnected
    }

    /// Returns true if the request has no session that outlasts its client's connection.
    pub(super) fn may_change_session(&self) -> bool {
        !self.is_fixed && self.session.as_ref().is_none_or(|session| session.is_temporary())
    }

    pub fn session(&self) -> Option<&SessionHandle> {
        self.session.as_ref()
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.is_fixed
    }

    /// If the request was an `initialize`, returns what the client supports.
    pub fn get_initialize_result(&self) -> Option<CallerCapabilities> {
        self.initialize_result.get().copied()
    }

    pub(super) fn set_initialize_result(&self, capabilities: CallerCapabilities) {
        let _ = self.initialize_result.set(capabilities);
    }
}

/// Rejects a request that would take too much memory once parsed.
pub fn check_value_count(json: &[u8]) -> Result<(), String> {
    if json.len() <= MAX_REQUEST_VALUES || onemcp_catalog::count_json_values(json) <= MAX_REQUEST_VALUES {
        return Ok(());
    }
    Err(format!(
        "The request has over {MAX_REQUEST_VALUES} JSON values, the limit. Send large data as one string."
    ))
}

pub fn get_cancelled_request_id(notification: &ClientNotification) -> Option<&RequestId> {
    match notification {
        ClientNotification::CancelledNotification(cancelled) => cancelled.params.request_id.as_ref(),
        _ => None,
    }
}
