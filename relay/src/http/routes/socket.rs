//! Event streams over WebSockets, for a site that has reached the browser's limit on HTTP/1.1 connections.
//!
//! `PREFIX/socket` sends a request for `PREFIX/events` through the router and relays the response.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::Response;
use axum::routing::get;
use futures::StreamExt;
use tower_service::Service;

use super::tab::MAX_PAGE_REGISTRATION_BYTES;

/// How long a socket may stay open without sending its token.
const AUTHENTICATION_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 4 << 10;

/// The state is the router that serves the event streams.
pub fn create_routes(serves_console: bool) -> Router<Router> {
    let routes = Router::new()
        .route("/session/{id}/socket", get(upgrade_socket))
        .route("/session/{id}/run/socket", get(upgrade_socket));
    if serves_console { routes.route("/api/socket", get(upgrade_socket)) } else { routes }
}

async fn upgrade_socket(
    State(router): State<Router>,
    uri: Uri,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let max_bytes = MAX_PAGE_REGISTRATION_BYTES as usize + BUFFER_BYTES;
    let upgrade = upgrade
        .read_buffer_size(BUFFER_BYTES)
        .write_buffer_size(0)
        .max_message_size(max_bytes)
        .max_frame_size(max_bytes);
    upgrade.on_upgrade(async move |socket| {
        forward_events(router, &uri, &headers, socket).await.unwrap_or_default()
    })
}

/// The client's first message is `TOKEN BODY`. An error response is sent as the text message `STATUS BODY`.
async fn forward_events(
    mut router: Router,
    uri: &Uri,
    headers: &HeaderMap,
    mut socket: WebSocket,
) -> Option<()> {
    let first_message = tokio::time::timeout(AUTHENTICATION_TIMEOUT, socket.recv()).await.ok()??.ok()?;
    let (token, body) = first_message.to_text().ok()?.split_once(' ')?;
    let mut request = Request::post(format!(
        "{}events?{}",
        uri.path().strip_suffix("socket")?,
        uri.query().unwrap_or_default()
    ));
    for name in [header::HOST, header::ORIGIN] {
        request.headers_mut()?.extend(headers.get(&name).map(|value| (name.clone(), value.clone())));
    }
    let request =
        request.header(header::AUTHORIZATION, format!("Bearer {token}")).body(Body::from(body.to_owned()));
    let pending_response = router.call(request.ok()?);
    let Ok(response) = pending_response.await;
    let status = response.status();
    if !status.is_success() {
        let error = axum::body::to_bytes(response.into_body(), BUFFER_BYTES).await.ok()?;
        return socket
            .send(Message::text(format!("{} {}", status.as_u16(), String::from_utf8_lossy(&error))))
            .await
            .ok();
    }
    let mut events = response.into_body().into_data_stream();
    loop {
        tokio::select! {
            bytes = events.next() => socket.send(Message::Binary(bytes?.ok()?)).await.ok()?,
            message = socket.recv() => if let Message::Close(_) = message?.ok()? { return None },
        }
    }
}
