//! A session's files, under its policy. Its page may read them.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRef, FromRequestParts, Query, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use onemcp_core::session::SessionRegistry;
use onemcp_core::tools::ToolView;
use onemcp_protocol::Blob;
use onemcp_protocol::files::{FileRequest, WriteMode};
use serde::Deserialize;

use crate::http::body::read_body;
use crate::http::context::SessionContext;
use crate::http::error::HttpError;
use crate::http::state::HttpState;

#[derive(Deserialize)]
struct FileQuery {
    path: String,
    /// The maximum number of bytes to read.
    length: Option<u64>,
    #[serde(default)]
    mode: WriteMode,
}

/// The view of the session in the URL.
struct SessionView(Arc<ToolView>);

pub fn create_routes() -> Router<HttpState> {
    Router::new()
        .route("/session/{id}/listing", get(list_files))
        .route("/session/{id}/file", get(read_file).put(write_file).delete(remove_file))
}

impl FromRequestParts<HttpState> for SessionView {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &HttpState) -> Result<Self, HttpError> {
        let SessionContext(context) = SessionContext::from_request_parts(parts, state).await?;
        if context.binding().is_page && parts.method != Method::GET {
            return Err(HttpError::Forbidden("A page may only read a session's files.".into()));
        }
        Ok(Self(ToolView::new(FromRef::from_ref(state), context)))
    }
}

/// Returns each file's path and size.
async fn list_files(SessionView(view): SessionView) -> Result<Json<Vec<(String, u64)>>, HttpError> {
    Ok(Json(view.context().list_readable_files().await?))
}

async fn read_file(
    SessionView(view): SessionView,
    Query(FileQuery { path, length, .. }): Query<FileQuery>,
) -> Result<impl IntoResponse, HttpError> {
    // A script wrote these bytes, so the browser must not render them as a page.
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    // A prefix could reveal a credential one byte at a time.
    let is_page = view.context().binding().is_page;
    let bytes = view.read_bytes(path, length.filter(|_| !is_page)).await?.0;
    if is_page && view.context().secrets().contains_credential(&bytes) {
        return Err(HttpError::Forbidden("The file contains a credential.".into()));
    }
    Ok((headers, bytes))
}

async fn write_file(
    State(sessions): State<Arc<SessionRegistry>>,
    SessionView(view): SessionView,
    Query(FileQuery { path, mode, .. }): Query<FileQuery>,
    body: Body,
) -> Result<StatusCode, HttpError> {
    let max_bytes = view.context().policy().limits().session_bytes;
    let data = Blob(read_body(body, max_bytes, "a session's files (policy.limits.sessionBytes)").await?);
    view.open_vfs("/").apply(FileRequest::Write { path, data, mode }).await?;
    sessions.persist(view.context().session()).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove_file(
    State(sessions): State<Arc<SessionRegistry>>,
    SessionView(view): SessionView,
    Query(FileQuery { path, .. }): Query<FileQuery>,
) -> Result<StatusCode, HttpError> {
    view.open_vfs("/").apply(FileRequest::Remove { path, recursive: false }).await?;
    sessions.persist(view.context().session()).await?;
    Ok(StatusCode::NO_CONTENT)
}
