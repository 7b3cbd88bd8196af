//! Server-sent events.

use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt};
use serde::Serialize;

/// Sends each message as JSON. The stream starts with a comment, so that a proxy forwards the headers immediately.
pub(super) fn stream_events(messages: impl Stream<Item = impl Serialize> + Send + 'static) -> Response {
    let events =
        messages.map(|message| Event::default().json_data(message).expect("messages have only string keys"));
    let events =
        futures::stream::iter([Event::default().comment("open")]).chain(events).map(Ok::<_, Infallible>);
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
