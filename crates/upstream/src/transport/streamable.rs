//! Streamable HTTP: a POST for each message, answered with JSON or an event stream.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use onemcp_system::memory::BufferReservation;
use parking_lot::Mutex;
use reqwest::Response;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::events::{Event, Events, Position};
use super::{Frame, HttpEndpoint, Line};
use crate::error::{UpstreamError, backoff};
use crate::protocol::MessageDispatcher;

const SESSION: &str = "mcp-session-id";
const REVISION: &str = "mcp-protocol-version";
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
/// A server may close a stream on purpose, to be polled. Each time that it brings no message, the delay doubles.
const MIN_POLL_DELAY: Duration = Duration::from_millis(5);
const MAX_POLL_DELAY: Duration = Duration::from_secs(2);
/// The limit on consecutive polls without a message, if the server asks for no delay between them.
const MAX_UNDELAYED_POLLS: u32 = 10;

#[derive(Clone)]
pub(crate) struct Streamable {
    pub remote: Arc<HttpEndpoint>,
    dispatcher: Arc<MessageDispatcher>,
    /// The negotiated session and revision headers.
    session_headers: Arc<Mutex<HeaderMap>>,
}

impl Streamable {
    pub fn new(remote: HttpEndpoint, dispatcher: Arc<MessageDispatcher>) -> Self {
        Self { remote: Arc::new(remote), dispatcher, session_headers: Arc::default() }
    }

    pub fn set_revision(&self, revision: Option<&str>) {
        let mut session_headers = self.session_headers.lock();
        match revision.and_then(|revision| HeaderValue::from_str(revision).ok()) {
            Some(revision) => session_headers.insert(REVISION, revision),
            None => session_headers.remove(REVISION),
        };
    }

    pub async fn send(&self, frame: Frame) -> Result<(), UpstreamError> {
        let response = self.post(frame.headers, frame.json.into()).await?;
        if !response.status().is_success() {
            if self.is_session_expired(response.status()).await {
                self.dispatcher.retire();
                return Err(UpstreamError::NotSent("has ended the session".into()));
            }
            return Err(self.remote.read_error(response).await);
        }
        if let Some(session) = response.headers().get(SESSION).filter(|_| frame.opens_session) {
            self.session_headers.lock().insert(SESSION, session.clone());
        }
        match frame.id {
            Some(id) if Events::is_stream(&response) => self.read_events(response, id).await,
            Some(id) => self.read_json(response, id).await,
            None => {
                Events::new(response, Position::default()).drain_in_background();
                Ok(())
            }
        }
    }

    async fn post(&self, extra_headers: HeaderMap, body: Bytes) -> Result<Response, UpstreamError> {
        let mut headers = self.session_headers.lock().clone();
        headers.extend(extra_headers);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.remote.send(Method::POST, &self.remote.url, headers, body).await
    }

    /// The specification requires 404 for an expired session, but many servers send 400. Either can also
    /// concern the request, so a ping disambiguates.
    async fn is_session_expired(&self, status: StatusCode) -> bool {
        let suspect = |status: StatusCode| matches!(status.as_u16(), 400 | 404);
        if !suspect(status) || !self.session_headers.lock().contains_key(SESSION) {
            return false;
        }
        let ping = Bytes::from_static(br#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#);
        self.post(HeaderMap::new(), ping).await.is_ok_and(|response| suspect(response.status()))
    }

    async fn read_json(&self, mut response: Response, id: u64) -> Result<(), UpstreamError> {
        let content_length = usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
        let (mut body, mut reservation) = (Vec::new(), BufferReservation::default());
        let mut fits = self.dispatcher.accepts_length(content_length);
        while fits && let Some(chunk) = response.chunk().await? {
            reservation.reserve(content_length.max(body.len() + chunk.len())).await?;
            body.reserve_exact(content_length.saturating_sub(body.len()));
            body.extend_from_slice(&chunk);
            fits = self.dispatcher.accepts_length(body.len());
        }
        if !fits {
            self.dispatcher.fail_as_too_large(id);
            return Ok(());
        }
        self.dispatcher.receive(Line::Whole(body), Some(id));
        if self.dispatcher.is_pending(id) {
            let status = response.status().as_u16();
            return Err(UpstreamError::Rejected {
                status,
                detail: " with no MCP reply. Check the entry's URL".into(),
            });
        }
        Ok(())
    }

    async fn read_events(&self, response: Response, id: u64) -> Result<(), UpstreamError> {
        let mut events = Events::new(response, Position::default());
        let mut resumed_from = None;
        let (mut stalled_attempts, mut empty_polls, mut opened_at) = (0, 0, Instant::now());
        while self.dispatcher.is_pending(id) {
            let error = match events.next(&self.dispatcher).await {
                Ok(Some(Event::Message(Line::Oversized(_)) | Event::Overflow)) => {
                    self.dispatcher.fail_as_too_large(id);
                    return Ok(());
                }
                Ok(Some(Event::Message(line))) => {
                    if line != Line::Whole(Vec::new()) {
                        empty_polls = 0;
                    }
                    self.dispatcher.receive(line, Some(id));
                    continue;
                }
                Ok(Some(Event::Endpoint(_))) => {
                    return Err(UpstreamError::Rejected {
                        status: 200,
                        detail: " in the HTTP+SSE transport".into(),
                    });
                }
                Ok(None) => UpstreamError::ReplyLost("closed the stream before it answered".into()),
                Err(error) => error,
            };
            // A server that sends event IDs can resume the stream, so the call is not repeated.
            let position = events.position;
            stalled_attempts = if position.last_id == resumed_from && position.retry.is_none() {
                stalled_attempts + 1
            } else {
                0
            };
            let delay = position.retry.unwrap_or(RECONNECT_DELAY);
            empty_polls = if opened_at.elapsed() + delay < RECONNECT_DELAY / 5 { empty_polls + 1 } else { 0 };
            if position.last_id.is_none() || stalled_attempts == 3 || empty_polls > MAX_UNDELAYED_POLLS {
                return Err(error);
            }
            resumed_from.clone_from(&position.last_id);
            sleep(delay.max(backoff(MIN_POLL_DELAY, empty_polls, MAX_POLL_DELAY))).await;
            let Ok(response) = self.open_event_stream(&position).await else { return Err(error) };
            opened_at = Instant::now();
            events = Events::new(response, position);
        }
        events.drain_in_background();
        Ok(())
    }

    async fn open_event_stream(&self, position: &Position) -> Result<Response, UpstreamError> {
        let mut headers = self.session_headers.lock().clone();
        if let Some(last_id) = &position.last_id {
            headers.insert("last-event-id", last_id.clone());
        }
        self.remote.open_stream(headers).await
    }

    /// Opens and maintains the stream on which a server older than 2026-07-28 sends unsolicited messages.
    pub async fn listen(&self) {
        let (opened, open) = oneshot::channel();
        let this = self.clone();
        tokio::spawn(async move { this.dispatcher.while_open(this.keep_listening(opened)).await });
        // Messages sent before the stream opens are lost, but some servers delay the response headers.
        let _ = timeout(RECONNECT_DELAY, open).await;
    }

    async fn keep_listening(&self, opened: oneshot::Sender<()>) {
        let (mut opened, mut position, mut attempts) = (Some(opened), Position::default(), 0);
        loop {
            let began = Instant::now();
            let response = self.open_event_stream(&position).await;
            drop(opened.take());
            match response {
                Ok(response) => {
                    let mut events = Events::new(response, position);
                    events.forward(&self.dispatcher).await;
                    position = events.position;
                }
                Err(error) if error.is_transient() => {}
                Err(_) => return,
            }
            attempts = if began.elapsed() > Duration::from_secs(10) { 0 } else { attempts + 1 };
            sleep(
                backoff(RECONNECT_DELAY, attempts, Duration::from_secs(60))
                    .max(position.retry.unwrap_or_default()),
            )
            .await;
        }
    }

    pub async fn close(&self) {
        let headers = self.session_headers.lock().clone();
        if headers.contains_key(SESSION) {
            let delete = self.remote.send(Method::DELETE, &self.remote.url, headers, Bytes::new());
            let _ = timeout(Duration::from_secs(1), delete).await;
        }
    }
}
