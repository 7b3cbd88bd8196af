//! The links that `fs.export` gives. A link contains its own token, which covers one file and expires.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use futures::StreamExt;
use onemcp_core::broker::{Download, read_download};
use onemcp_core::session::SessionRegistry;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::http::auth::Authenticator;
use crate::http::error::HttpError;
use crate::http::state::HttpState;

const CHUNK_BYTES: u64 = 1 << 20;
const ENCODED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn create_routes() -> Router<HttpState> {
    Router::new().route("/session/{id}/downloads/{file}/{token}/{name}", get(send_download))
}

/// Returns what a link's token signs. It is not a valid session ID, so the token cannot attach a tab.
fn format_subject(session_id: &str, file_id: &str, encoded_name: &str) -> String {
    format!("download/{session_id}/{file_id}/{encoded_name}")
}

pub fn format_download_path(authenticator: &Authenticator, download: &Download<'_>) -> String {
    let Download { session_id, file_id, name } = download;
    let name = utf8_percent_encode(name, ENCODED_CHARACTERS).to_string();
    let token = authenticator.create_attach_token(&format_subject(session_id, file_id, &name));
    format!("/session/{session_id}/downloads/{file_id}/{token}/{name}")
}

/// Returns true if `path` is a link that has not expired.
pub fn is_download_path(authenticator: &Authenticator, path: &str) -> bool {
    let ["", "session", session_id, "downloads", file_id, token, name] =
        path.split('/').collect::<Vec<_>>()[..]
    else {
        return false;
    };
    authenticator.verify_attach_token(&format_subject(session_id, file_id, name), token)
}

async fn send_download(
    State(sessions): State<Arc<SessionRegistry>>,
    State(authenticator): State<Arc<Authenticator>>,
    Path((session_id, file_id, token, name)): Path<(String, String, String, String)>,
) -> Result<impl IntoResponse, HttpError> {
    let name = utf8_percent_encode(&name, ENCODED_CHARACTERS).to_string();
    if !authenticator.verify_attach_token(&format_subject(&session_id, &file_id, &name), &token) {
        return Err(HttpError::NotFound("This link is wrong or has expired. Export the file again.".into()));
    }
    let session = sessions.open(&session_id).await?;
    let first = read_download(&session, &file_id, 0, CHUNK_BYTES).await?.0;
    let rest =
        futures::stream::try_unfold((session, file_id, CHUNK_BYTES), async |(session, file_id, offset)| {
            let chunk = read_download(&session, &file_id, offset, CHUNK_BYTES).await?.0;
            onemcp_vfs::Result::Ok(
                (!chunk.is_empty()).then_some((chunk, (session, file_id, offset + CHUNK_BYTES))),
            )
        });
    // A script wrote these bytes, so the browser must not render them on the relay's origin.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    Ok((headers, Body::from_stream(futures::stream::iter([Ok(first)]).chain(rest))))
}
