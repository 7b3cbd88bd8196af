//! Reads JSON-RPC messages from stdin, one on each line.

use std::collections::VecDeque;

use onemcp_upstream::{Line, Lines};
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::Deserialize;
use tokio::io::AsyncReadExt;

use super::experimental_tasks::parse_client_message;
use super::stdio_streams::Reader;
use super::transport::{MAX_REQUEST_BYTES, check_value_count};

const READ_BUFFER_BYTES: usize = 64 << 10;

/// A message, or the error response to a line that is not one.
pub(super) type InputItem = Result<ClientJsonRpcMessage, Box<ServerJsonRpcMessage>>;

pub(super) struct StdioInput {
    reader: Reader,
    buffer: Vec<u8>,
    lines: Lines,
    items: VecDeque<InputItem>,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
}

impl StdioInput {
    pub fn new(reader: Reader) -> Self {
        let buffer = Vec::with_capacity(READ_BUFFER_BYTES);
        Self { reader, buffer, lines: Lines::default(), items: VecDeque::new() }
    }

    /// Returns `None` at the end of the input. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<InputItem> {
        while self.items.is_empty() {
            self.buffer.clear();
            if !self.reader.read_buf(&mut self.buffer).await.is_ok_and(|length| length > 0) {
                return parse_line(self.lines.finish());
            }
            let mut chunk = &self.buffer[..];
            while !chunk.is_empty() {
                let line = self.lines.next(&mut chunk, |length| length <= MAX_REQUEST_BYTES);
                self.items.extend(line.and_then(parse_line));
            }
        }
        self.items.pop_front()
    }
}

/// Returns `None` for a blank line, and for an invalid notification or response, which must not be answered.
fn parse_line(line: Line) -> Option<InputItem> {
    let (Line::Whole(bytes) | Line::Oversized(bytes)) = &line;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let parsed = match line {
        _ if json.is_empty() => return None,
        Line::Oversized(_) => Err(format!("The request is over {MAX_REQUEST_BYTES} bytes, the limit.")),
        Line::Whole(_) => check_value_count(json)
            .and_then(|()| parse_client_message(json).map_err(|error| format!("Invalid request: {error}"))),
    };
    let (error, id) = match parsed {
        Ok(message) => return Some(Ok(message)),
        Err(message) => match serde_json::from_slice(json) {
            Ok(Envelope { id: Some(id), method: Some(_) }) => {
                (ErrorData::invalid_request(message, None), Some(id))
            }
            Ok(_) => return None,
            Err(_) => (ErrorData::parse_error(message, None), None),
        },
    };
    Some(Err(ServerJsonRpcMessage::error(error, id).into()))
}
