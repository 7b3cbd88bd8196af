//! Invariant: a run is bound to the client, the request and the tab that started it. It sees no other client's
//! tools, and no other client approves its calls.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use onemcp_config::Config;
use onemcp_protocol::policy::Policy;
use serde::Deserialize;

use super::id::scope_session_id;
use crate::tokens::TokenAccess;

/// Who a request comes from. An HTTP request gives these in its query.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RequestBinding {
    /// The ID under which an app registered its tools. Without it, the request sees those of every app.
    pub client: Option<String>,
    /// The app's own ID for the request, which is passed back with each call of its tools.
    pub request: Option<String>,
    pub tab: Option<String>,
    /// Whether a visitor's page made the request, with only an attach token.
    #[serde(skip)]
    pub is_page: bool,
    /// The scoped token that the request carries.
    #[serde(skip)]
    pub token: Option<Arc<TokenAccess>>,
}

impl RequestBinding {
    /// The ID of the request's scoped token.
    pub fn owner(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.id())
    }

    /// Returns the session that the request means by `id`. A token's holder can name only its own.
    pub fn scope_session_id(&self, id: &str) -> String {
        scope_session_id(self.owner(), id)
    }

    /// Limits `policy` to what the request's token allows.
    pub fn narrow_policy(&self, policy: Policy, config: &Config) -> Policy {
        match &self.token {
            Some(token) => token.narrow_policy(policy, config),
            None => policy,
        }
    }
}

/// What a page says about its tab. The tab's event stream and its tools share it.
pub struct TabPresence {
    id: String,
    is_visible: AtomicBool,
}

impl TabPresence {
    pub fn new(id: String, is_visible: bool) -> Self {
        Self { id, is_visible: is_visible.into() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_visible(&self) -> bool {
        self.is_visible.load(Relaxed)
    }

    pub fn set_visible(&self, is_visible: bool) {
        self.is_visible.store(is_visible, Relaxed);
    }
}
