//! Reads a response as server-sent events, within the size limit of the pending calls.

use std::mem;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::HeaderValue;
use onemcp_system::memory::BufferReservation;
use reqwest::Response;

use super::{Line, Lines};
use crate::error::UpstreamError;
use crate::protocol::MessageDispatcher;

pub(super) enum Event {
    Message(Line),
    /// The URL to which the HTTP+SSE transport posts messages.
    Endpoint(Vec<u8>),
    /// The current event is too large and is being discarded.
    Overflow,
}

/// The position from which to resume a stream.
#[derive(Default)]
pub(super) struct Position {
    pub last_id: Option<HeaderValue>,
    pub retry: Option<Duration>,
}

pub(super) struct Events {
    response: Response,
    chunk: Bytes,
    lines: Lines,
    reservation: BufferReservation,
    name: Vec<u8>,
    id: Option<HeaderValue>,
    data: Vec<u8>,
    pub position: Position,
}

impl Events {
    pub fn new(response: Response, position: Position) -> Self {
        let (chunk, lines, reservation, name, id, data) = Default::default();
        Self { response, chunk, lines, reservation, name, id, data, position }
    }

    pub fn is_stream(response: &Response) -> bool {
        let kind = response.headers().get(http::header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"))
    }

    /// Returns the next event, or `None` at the end of the stream.
    pub async fn next(&mut self, dispatcher: &MessageDispatcher) -> Result<Option<Event>, UpstreamError> {
        loop {
            if self.chunk.is_empty() {
                let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
                self.chunk = chunk;
            }
            self.reservation.reserve(self.data.len() + self.lines.buffered_length()).await?;
            let mut rest = &self.chunk[..];
            let line =
                self.lines.next(&mut rest, |length| dispatcher.accepts_length(self.data.len() + length));
            self.chunk.advance(self.chunk.len() - rest.len());
            let event = match line {
                Some(Line::Whole(line)) if line.is_empty() => self.dispatch(),
                Some(Line::Whole(line)) => {
                    self.parse_field(line);
                    None
                }
                Some(oversized) => {
                    self.data = Vec::new();
                    Some(Event::Message(oversized))
                }
                None => self.lines.is_discarding().then_some(Event::Overflow),
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    fn parse_field(&mut self, mut line: Vec<u8>) {
        let colon = memchr::memchr(b':', &line).unwrap_or(line.len());
        let start = line.len().min(colon + 1 + usize::from(line.get(colon + 1) == Some(&b' ')));
        let value = &line[start..];
        match &line[..colon] {
            b"data" if self.data.is_empty() => {
                line.drain(..start);
                self.data = line;
            }
            b"data" => {
                self.data.push(b'\n');
                self.data.extend_from_slice(value);
            }
            b"event" => self.name = value.to_vec(),
            b"id" => self.id = HeaderValue::from_bytes(value).ok(),
            b"retry" => {
                let millis = String::from_utf8_lossy(value).parse().ok();
                self.position.retry = millis.map(Duration::from_millis).or(self.position.retry);
            }
            _ => {}
        }
    }

    fn dispatch(&mut self) -> Option<Event> {
        if let Some(id) = self.id.take() {
            self.position.last_id = Some(id).filter(|id| !id.is_empty());
        }
        let data = mem::take(&mut self.data);
        self.reservation = BufferReservation::default();
        match &mem::take(&mut self.name)[..] {
            _ if data.is_empty() => None,
            b"" | b"message" => Some(Event::Message(Line::Whole(data))),
            b"endpoint" => Some(Event::Endpoint(data)),
            _ => None,
        }
    }

    /// Passes every message to the dispatcher, and returns why the stream ended.
    pub async fn forward(&mut self, dispatcher: &MessageDispatcher) -> UpstreamError {
        loop {
            match self.next(dispatcher).await {
                Ok(Some(Event::Message(line))) => dispatcher.receive(line, None),
                Ok(Some(_)) => {}
                Ok(None) => return UpstreamError::ReplyLost("closed its event stream".into()),
                Err(error) => return error,
            }
        }
    }

    /// Drains the response in the background, so that the connection can be reused.
    pub fn drain_in_background(mut self) {
        let drain = async move { while let Ok(Some(_)) = self.response.chunk().await {} };
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), drain));
    }
}
