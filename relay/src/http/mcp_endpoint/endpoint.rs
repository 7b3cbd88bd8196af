//! Dispatches a request with an `Mcp-Session-Id` to the stateful transport, and any other to the stateless one.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use futures::{StreamExt, TryStreamExt};
use onemcp_core::session::{RequestBinding, SessionRegistry};
use onemcp_core::tokens::TokenAccess;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::client_id::{ClientId, SESSION_HEADER};
use super::keep_alive::keep_alive;
use super::stateful::StatefulTransport;
use crate::http::binding::parse_binding;
use crate::http::body::read_json_bytes;
use crate::http::error::HttpError;
use crate::mcp::{MAX_REQUEST_BYTES, McpHandler, SessionBinding, protect_request, restore_numbers};

pub struct McpEndpoint {
    handler: McpHandler,
    sessions: Arc<SessionRegistry>,
    stateless: StreamableHttpService<McpHandler, NeverSessionManager>,
    stateful: Arc<StatefulTransport>,
}

impl McpEndpoint {
    pub fn new(handler: McpHandler, sessions: Arc<SessionRegistry>) -> Self {
        // The router has already checked Host and Origin.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES);
        let stateless_handler = handler.clone();
        let stateless =
            StreamableHttpService::new(move || Ok(stateless_handler.clone()), Arc::default(), config);
        Self { handler, sessions, stateless, stateful: Arc::default() }
    }

    /// `url_session_id` is the session that the URL names, if any.
    pub(in crate::http) async fn handle(
        &self,
        url_session_id: Option<&str>,
        token: Option<Arc<TokenAccess>>,
        request: Request,
    ) -> Result<Response, HttpError> {
        let origin = match &token {
            Some(_) => RequestBinding { token: token.clone(), ..RequestBinding::default() },
            None => parse_binding(request.uri())?,
        };
        let mut response = self.dispatch(url_session_id, origin, request).await?;
        if let Some(token) = token.filter(|_| response.body().size_hint().exact().is_none()) {
            let revoked = async move { token.wait_until_revoked().await };
            response = response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)));
        }
        if !self.handler.has_direct_tools() {
            return Ok(response);
        }
        // A chunk is a whole message, so no placeholder is split.
        let restore = |chunk: bytes::Bytes| match restore_numbers(&chunk) {
            Cow::Owned(restored) => restored.into(),
            Cow::Borrowed(_) => chunk,
        };
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().map_ok(restore))))
    }

    async fn dispatch(
        &self,
        url_session_id: Option<&str>,
        origin: RequestBinding,
        mut request: Request,
    ) -> Result<Response, HttpError> {
        let url_session = match url_session_id {
            Some(id) => Some(self.sessions.open(&origin.scope_session_id(id)).await?),
            None => None,
        };
        let is_fixed = url_session.is_some();
        if let Some(mut client) = ClientId::from_headers(request.headers())? {
            client.nonce = origin.scope_session_id(&client.nonce);
            let session = match url_session {
                Some(session) => session,
                None => self.sessions.open_existing(&origin.scope_session_id(&client.session_id)).await?,
            };
            let mut binding = SessionBinding::new(Some(session.clone()), is_fixed);
            binding.client_nonce.clone_from(&client.nonce);
            binding.origin = origin;
            let disconnected = binding.disconnected().clone();
            return self
                .stateful
                .handle(self.handler.with_binding(binding), disconnected, session, client, request)
                .await;
        }
        let mut binding = SessionBinding::new(url_session, is_fixed);
        binding.origin = origin;
        request.extensions_mut().insert(binding.clone());
        let (parts, body) = request.into_parts();
        let body = read_json_bytes(body, MAX_REQUEST_BYTES as u64, "an MCP request").await?;
        let body = match protect_request(&body) {
            Cow::Owned(protected) => protected.into(),
            Cow::Borrowed(_) => body,
        };
        let request = Request::from_parts(parts, Body::from(body));
        let stateless = self.stateless.clone();
        let mut response = keep_alive(async move { stateless.handle(request).await.map(Body::new) }).await;
        if let Some(capabilities) = binding.get_initialize_result() {
            let session = binding
                .session()
                .cloned()
                .map_or_else(|| self.sessions.create_temporary_for(&binding.origin), Ok)?;
            self.sessions.persist(&session).await?;
            response.headers_mut().insert(SESSION_HEADER, ClientId::new(&session, capabilities).to_header());
        }
        Ok(response)
    }
}
