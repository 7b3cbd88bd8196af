//! The MCP endpoints. Both require the API token or a scoped token.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use axum::routing::any;

use crate::http::auth::McpClient;
use crate::http::error::HttpError;
use crate::http::mcp_endpoint::McpEndpoint;
use crate::http::state::HttpState;

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/mcp", any(handle_without_session))
        .route("/session/{id}/mcp", any(handle_in_session))
}

async fn handle_without_session(
    State(endpoint): State<Arc<McpEndpoint>>,
    McpClient(token): McpClient,
    request: Request,
) -> Result<Response, HttpError> {
    endpoint.handle(None, token, request).await
}

async fn handle_in_session(
    State(endpoint): State<Arc<McpEndpoint>>,
    Path(id): Path<String>,
    McpClient(token): McpClient,
    request: Request,
) -> Result<Response, HttpError> {
    endpoint.handle(Some(&id), token, request).await
}
