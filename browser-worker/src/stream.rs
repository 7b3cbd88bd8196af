//! The relay's event stream, read with `fetch` or, where connections are scarce, from a WebSocket.

use std::cell::Cell;
use std::pin::pin;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::{Either, select};
use gloo::events::EventListener;
use js_sys::Uint8Array;
use onemcp_protocol::tab::{Event, KEEP_ALIVE_MS};
use onemcp_vfs::sync::Head;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    AbortController, BinaryType, MessageEvent, ReadableStreamDefaultReader, ReadableStreamReadResult,
    WebSocket,
};

use crate::js::sleep;
use crate::page::{AttachOptions, DetachCause, Detached};
use crate::relay::{RelayClient, RequestError};

/// The relay sends its first event at once, so a longer wait means that a proxy holds it back.
const FIRST_EVENT_TIMEOUT_MS: u32 = 4000;

/// Passes the session's events to `handle` until it returns an error or the stream is lost.
pub async fn read_events(
    relay: &RelayClient,
    attachment: &AttachOptions,
    mut handle: impl FnMut(Result<Event<Head>, serde_json::Error>) -> Result<(), Detached>,
) -> Detached {
    let received_data = Cell::new(false);
    let read = async {
        let mut source = if attachment.socket {
            EventSource::open_socket(relay, attachment)?
        } else {
            EventSource::fetch(relay, attachment).await?
        };
        let mut partial_line = Vec::new();
        while let Some(chunk) = source.next().await? {
            received_data.set(true);
            let chunk = chunk.to_vec();
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &chunk) {
                partial_line.extend_from_slice(&chunk[start..end]);
                start = end + 1;
                if let Some(data) = std::mem::take(&mut partial_line).strip_prefix(b"data:") {
                    handle(serde_json::from_slice(data))?;
                }
            }
            partial_line.extend_from_slice(&chunk[start..]);
        }
        Ok(connection_error("the relay closed the event stream").into())
    };
    // A connection can die without closing.
    let keep_alive_timeout = async {
        sleep(FIRST_EVENT_TIMEOUT_MS).await;
        if !attachment.socket && !received_data.get() {
            return Detached {
                cause: DetachCause::Buffered,
                message: "the event stream did not start".into(),
            };
        }
        loop {
            sleep(2 * KEEP_ALIVE_MS).await;
            if !received_data.take() {
                return connection_error("the event stream went silent").into();
            }
        }
    };
    match select(pin!(read), pin!(keep_alive_timeout)).await {
        Either::Left((Ok(end) | Err(end), _)) | Either::Right((end, _)) => end,
    }
}

fn connection_error(message: &str) -> RequestError {
    RequestError { status: None, message: message.into() }
}

/// The stream's bytes. Dropping it closes the connection.
enum EventSource {
    Fetch(ReadableStreamDefaultReader, AbortController),
    Socket { socket: WebSocket, messages: mpsc::UnboundedReceiver<JsValue>, _listeners: [EventListener; 3] },
}

impl EventSource {
    async fn fetch(
        relay: &RelayClient,
        AttachOptions { session, offering, query, .. }: &AttachOptions,
    ) -> Result<Self, RequestError> {
        let abort = AbortController::new()?;
        let response = relay
            .open(&format!("/session/{session}/events?{query}"), offering.as_deref(), &abort.signal())
            .await?;
        let body = response.body().ok_or_else(|| connection_error("the event stream has no body"))?;
        Ok(Self::Fetch(body.get_reader().unchecked_into(), abort))
    }

    /// A WebSocket takes no headers, so its first message is the token, a space, and the offering.
    fn open_socket(
        relay: &RelayClient,
        AttachOptions { session, offering, query, .. }: &AttachOptions,
    ) -> Result<Self, RequestError> {
        let socket = WebSocket::new(&format!(
            "{}/session/{session}/socket?{query}",
            relay.url().replacen("http", "ws", 1)
        ))?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        let (sender, messages) = mpsc::unbounded();
        let (opened, closed) = (socket.clone(), sender.clone());
        let request = format!("{} {}", relay.token(), offering.as_deref().unwrap_or_default());
        let listeners = [
            EventListener::new(&socket, "open", move |_| drop(opened.send_with_str(&request))),
            EventListener::new(&socket, "message", move |event| {
                let _ = sender.unbounded_send(event.unchecked_ref::<MessageEvent>().data());
            }),
            EventListener::new(&socket, "close", move |_| closed.close_channel()),
        ];
        Ok(Self::Socket { socket, messages, _listeners: listeners })
    }

    async fn next(&mut self) -> Result<Option<Uint8Array>, RequestError> {
        match self {
            Self::Fetch(reader, _) => {
                let read: ReadableStreamReadResult = JsFuture::from(reader.read()).await?.unchecked_into();
                Ok((read.get_done() != Some(true)).then(|| read.get_value().unchecked_into()))
            }
            Self::Socket { messages, .. } => {
                let Some(message) = messages.next().await else { return Ok(None) };
                // A text message is an error response: an HTTP status, a space, and the body.
                let Some(error_text) = message.as_string() else {
                    return Ok(Some(Uint8Array::new(&message)));
                };
                let (status, message) = error_text.split_once(' ').unwrap_or_default();
                Err(RequestError::from_response(status.parse().unwrap_or_default(), message.as_bytes()))
            }
        }
    }
}

impl Drop for EventSource {
    fn drop(&mut self) {
        match self {
            Self::Fetch(_, abort) => abort.abort(),
            Self::Socket { socket, .. } => drop(socket.close()),
        }
    }
}
