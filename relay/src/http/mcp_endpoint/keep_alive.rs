//! Keeps the connection of a slow JSON response busy, so that no proxy or client takes it for dead.

use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use tokio::time::timeout;

/// A request that asks for progress has had some by then, so a response that is still pending will be JSON.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Returns `response` if it comes in time. Otherwise its body follows white space, which JSON allows.
pub(super) async fn keep_alive(response: impl Future<Output = Response> + Send + 'static) -> Response {
    let mut response = response.boxed();
    if let Ok(response) = timeout(KEEP_ALIVE_INTERVAL, &mut response).await {
        return response;
    }
    let create_padding = || Body::from(Bytes::from_static(b"\n"));
    let bodies = futures::stream::unfold(Some(response), move |response| async move {
        let mut response = response?;
        Some(match timeout(KEEP_ALIVE_INTERVAL, &mut response).await {
            Ok(response) => (response.into_body(), None),
            Err(_) => (create_padding(), Some(response)),
        })
    });
    let body = futures::stream::iter([create_padding()]).chain(bodies).flat_map(Body::into_data_stream);
    (
        [(header::CONTENT_TYPE.as_str(), "application/json"), ("x-accel-buffering", "no")],
        Body::from_stream(body),
    )
        .into_response()
}
