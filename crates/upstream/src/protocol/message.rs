//! Parses one JSON-RPC message from a server.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{RpcError, UpstreamError};
use crate::reply::{Members, OnlyText, Summary};

pub(super) enum Message {
    /// `id` is `None` if the server could not identify the request.
    Response {
        id: Option<u64>,
        outcome: Result<Summary, UpstreamError>,
    },
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

#[derive(Deserialize)]
struct Envelope<'a, R> {
    /// Required, which distinguishes a message from a JSON log line.
    #[serde(rename = "jsonrpc")]
    _jsonrpc: IgnoredAny,
    id: Option<Value>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    result: Option<R>,
}

impl Message {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        Self::parse_as::<OnlyText>(json).or_else(|_| Self::parse_as::<IgnoredAny>(json))
    }

    fn parse_as<'a, C: Deserialize<'a> + Into<OnlyText>>(json: &'a str) -> serde_json::Result<Self> {
        let envelope: Envelope<Members<C>> = serde_json::from_str(json)?;
        let params =
            envelope.params.and_then(|params| serde_json::from_str(params.get()).ok()).unwrap_or_default();
        Ok(match (envelope.method, envelope.id) {
            (Some(method), Some(id)) => Self::Request { id, method, params },
            (Some(method), None) => Self::Notification { method, params },
            (None, id) => Self::Response {
                id: id.as_ref().and_then(parse_request_id),
                outcome: match envelope.error {
                    Some(error) => Err(UpstreamError::Rpc(Box::new(parse_rpc_error(error)))),
                    None => Ok(envelope.result.map(|result| result.summary(json)).unwrap_or_default()),
                },
            },
        })
    }
}

/// Returns the index of a response that follows a byte order mark, or text that was printed with no line break.
pub(super) fn find_message_after_text(line: &str) -> Option<usize> {
    const MAX_CANDIDATES: usize = 8;
    if line.starts_with('\u{feff}') {
        return Some('\u{feff}'.len_utf8());
    }
    let is_batch = line.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    if line.trim_start().starts_with('{') || is_batch {
        return None;
    }
    // A log line may quote a request that the server has received.
    let is_response =
        |&index: &usize| matches!(Message::parse(&line[index..]), Ok(Message::Response { id: Some(_), .. }));
    line.match_indices('{').map(|(index, _)| index).take(MAX_CANDIDATES).find(is_response)
}

fn parse_rpc_error(error: &RawValue) -> RpcError {
    serde_json::from_str(error.get()).unwrap_or_else(|_| RpcError {
        code: 0,
        message: error.get().into(),
        data: None,
    })
}

/// Parses a request ID. The relay's IDs are numbers, which some servers return as strings.
pub(super) fn parse_request_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

/// Returns the ID of the request that a message answers, given its [`Outline`](crate::transport::Outline).
pub(super) fn find_response_id(outline: &[u8]) -> Option<u64> {
    let envelope: Envelope<IgnoredAny> = serde_json::from_slice(outline).ok()?;
    envelope.id.as_ref().filter(|_| envelope.method.is_none()).and_then(parse_request_id)
}
