//! Extracts the context of a request to a session's route, which its page may also use.

use std::sync::Arc;

use axum::extract::{FromRef, FromRequestParts};

use axum::http::request::Parts;
use onemcp_core::config::LiveConfig;
use onemcp_core::context::RequestContext;
use onemcp_core::session::{RequestBinding, SessionRegistry};

use super::auth::{Authenticator, AuthorizedSession};
use super::binding::parse_binding;
use super::error::HttpError;
use super::state::HttpState;

/// With only an attach token, its policy is narrowed to what the session's tab may reach.
pub(super) struct SessionContext(pub RequestContext);

impl FromRequestParts<HttpState> for SessionContext {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &HttpState) -> Result<Self, HttpError> {
        let AuthorizedSession(id) = AuthorizedSession::from_request_parts(parts, state).await?;
        let mut binding = parse_binding(&parts.uri)?;
        if Arc::<Authenticator>::from_ref(state).has_attach_token(&parts.headers, &id) {
            binding = RequestBinding { tab: binding.tab, is_page: true, ..RequestBinding::default() };
        }
        let session = Arc::<SessionRegistry>::from_ref(state).open(&id).await?;
        Ok(Self(
            RequestContext::new(Arc::<LiveConfig>::from_ref(state).current(), session).with_binding(binding),
        ))
    }
}
