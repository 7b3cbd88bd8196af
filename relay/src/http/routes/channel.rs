//! The WebSocket that carries a tab's calls and file traffic.
//!
//! Each message becomes a request to the router, so it is authorized, limited and routed in a cluster like a POST.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream, to_bytes};
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use onemcp_protocol::Blob;
use onemcp_protocol::step::decode;
use onemcp_protocol::tab::{
    CHANNEL_PROTOCOL, ChannelMessage, ChannelRequest, ChannelRoute, KEEP_ALIVE_MS, MAX_CHANNEL_REQUEST_BYTES,
    RUN_HEADER, split_record,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tower_service::Service;

use super::tab::BINARY_CONTENT_TYPE;
use crate::http::auth::AuthorizedSession;
use crate::http::error::HttpError;
use crate::http::state::HttpState;

const SEGMENT_ESCAPES: &AsciiSet = &CONTROLS.add(b'/').add(b'?').add(b'#');
const READ_BUFFER_BYTES: usize = 16 << 10;
/// The room for a request's token and IDs.
const MAX_ENVELOPE_BYTES: usize = 4 << 10;
/// The socket is not read while this many requests wait for their response.
const MAX_PENDING_REQUESTS: usize = 8;
/// The response to a report waits this long for a first answer, because each message costs the tab a wake-up.
const RESPONSE_DELAY: Duration = Duration::from_millis(1);

#[derive(Clone)]
struct Channel {
    router: Router,
    /// The `Host` and `Origin` of the upgrade request.
    headers: HeaderMap,
    outgoing: mpsc::Sender<Bytes>,
}

/// `router` serves the requests.
pub fn create_routes(router: Router, state: HttpState) -> Router {
    Router::new().route("/session/{id}/channel", get(upgrade_channel)).with_state((router, state))
}

async fn upgrade_channel(
    State((router, state)): State<(Router, HttpState)>,
    request: Request,
) -> Result<Response, HttpError> {
    let (mut parts, _) = request.into_parts();
    // A browser cannot set a WebSocket's `Authorization`.
    let protocols = parts.headers.get(header::SEC_WEBSOCKET_PROTOCOL).and_then(|value| value.to_str().ok());
    let token =
        protocols.and_then(|list| hex::decode(list.rsplit(',').next()?.trim()).ok()).unwrap_or_default();
    parts.headers.extend(
        HeaderValue::from_bytes(&[b"Bearer ", &token[..]].concat())
            .ok()
            .map(|value| (header::AUTHORIZATION, value)),
    );
    AuthorizedSession::from_request_parts(&mut parts, &state).await?;
    let upgrade = match WebSocketUpgrade::from_request_parts(&mut parts, &state).await {
        Ok(upgrade) => upgrade,
        Err(rejection) => return Ok(rejection.into_response()),
    };
    let copy_header = |name| Some((header::HeaderName::clone(&name), parts.headers.get(&name)?.clone()));
    let headers = [header::HOST, header::ORIGIN].into_iter().filter_map(copy_header).collect();
    let max_bytes = MAX_CHANNEL_REQUEST_BYTES + MAX_ENVELOPE_BYTES;
    let upgrade = upgrade
        .protocols([CHANNEL_PROTOCOL])
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(max_bytes)
        .max_frame_size(max_bytes);
    let (outgoing, messages) = mpsc::channel(MAX_PENDING_REQUESTS);
    Ok(upgrade.on_upgrade(move |socket| Channel { router, headers, outgoing }.serve(socket, messages)))
}

impl Channel {
    async fn serve(self, socket: WebSocket, mut messages: mpsc::Receiver<Bytes>) {
        let (mut sink, stream) = socket.split();
        let read = stream.take_while(|message| std::future::ready(message.is_ok())).for_each_concurrent(
            MAX_PENDING_REQUESTS,
            async |message| {
                if let Ok(Message::Binary(bytes)) = message {
                    self.handle_request(bytes).await;
                }
            },
        );
        let write = async {
            loop {
                let next = timeout(Duration::from_millis(KEEP_ALIVE_MS.into()), messages.recv())
                    .await
                    .ok()
                    .flatten();
                let message = next.unwrap_or_else(|| ChannelMessage::KeepAlive.encode_record());
                if sink.send(Message::Binary(message)).await.is_err() {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = read => {}
            () = write => {}
        }
    }

    /// Ignores a malformed request, which has no ID to respond to.
    async fn handle_request(&self, bytes: Bytes) -> Option<()> {
        let ChannelRequest { id, route, session, run, token, body } = decode(&bytes).ok()?;
        let name = if route == ChannelRoute::Calls { "calls" } else { "files" };
        let mut request =
            Request::post(format!("/session/{}/{name}", utf8_percent_encode(&session, SEGMENT_ESCAPES)))
                .header(header::AUTHORIZATION, format!("Bearer {token}"))
                .header(header::CONTENT_TYPE, BINARY_CONTENT_TYPE)
                .header(RUN_HEADER, run);
        request.headers_mut()?.extend(self.headers.clone());
        let pending_response = self.router.clone().call(request.body(Body::from(body.0)).ok()?);
        let Ok(response) = pending_response.await;
        let (status, body) = (response.status(), response.into_body());
        let encode_response =
            |status, body| ChannelMessage::Response { id, status, body: Blob(body) }.encode_record();
        if route != ChannelRoute::Calls || !status.is_success() {
            let body = to_bytes(body, usize::MAX).await;
            let (status, body) = body.map_or((502, Bytes::new()), |body| (status.as_u16(), body));
            return self.outgoing.send(encode_response(status, body)).await.ok();
        }
        let buffer = encode_response(status.as_u16(), Bytes::new()).into();
        let mut answers =
            AnswerForwarder { chunks: body.into_data_stream(), buffer, outgoing: self.outgoing.clone() };
        let has_ended = timeout(RESPONSE_DELAY, answers.read_chunk()).await == Ok(None);
        answers.send_records().await?;
        if !has_ended {
            tokio::spawn(answers.forward_rest());
        }
        Some(())
    }
}

/// Sends the records of a response body to the tab. That body ends when the run leaves the tab.
struct AnswerForwarder {
    chunks: BodyDataStream,
    buffer: BytesMut,
    outgoing: mpsc::Sender<Bytes>,
}

impl AnswerForwarder {
    async fn forward_rest(mut self) -> Option<()> {
        loop {
            self.read_chunk().await?;
            self.send_records().await?;
        }
    }

    async fn read_chunk(&mut self) -> Option<()> {
        self.buffer.extend_from_slice(&self.chunks.next().await?.ok()?);
        Some(())
    }

    /// Sends the complete records of the buffer as one message.
    async fn send_records(&mut self) -> Option<()> {
        let mut rest = &self.buffer[..];
        while let Some((_, following)) = split_record(rest) {
            rest = following;
        }
        match self.buffer.len() - rest.len() {
            0 => Some(()),
            length => self.outgoing.send(self.buffer.split_to(length).freeze()).await.ok(),
        }
    }
}
