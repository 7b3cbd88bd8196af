//! Reads request bodies within a size limit and the process's memory budget.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::TryStreamExt;
use onemcp_system::memory::BufferReservation;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::error::HttpError;
use crate::mcp::check_value_count;

/// An upload that stalls for this long is rejected, which frees its memory.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// `subject` says what `max_bytes` limits, and names its config key if it has one.
pub(super) async fn read_body(body: Body, max_bytes: u64, subject: &str) -> Result<Bytes, HttpError> {
    let declared_length = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut frames, mut bytes, mut reservation) =
        (body.into_data_stream(), Vec::new(), BufferReservation::default());
    loop {
        let frame = timeout(IDLE_TIMEOUT, frames.try_next()).await;
        let frame = frame
            .map_err(|_| HttpError::invalid_body(format_args!("nothing arrived for {IDLE_TIMEOUT:?}")))?;
        let Some(frame) = frame.map_err(HttpError::invalid_body)? else { return Ok(bytes.into()) };
        let length = bytes.len() + frame.len();
        if length as u64 > max_bytes {
            let message = format!("The body is over {max_bytes} bytes, the limit on {subject}.");
            return Err(HttpError::PayloadTooLarge(message));
        }
        // A body that is already in memory, as behind cluster routing, needs no copy.
        if bytes.is_empty() && length == declared_length {
            return Ok(frame);
        }
        let expected_length = length.max((declared_length as u64).min(max_bytes) as usize);
        reservation
            .reserve(expected_length)
            .await
            .map_err(|error| HttpError::Unavailable(error.to_string()))?;
        bytes.extend_from_slice(&frame);
    }
}

/// Like [`read_body`], for JSON that will be parsed into a tree.
pub(super) async fn read_json_bytes(body: Body, max_bytes: u64, subject: &str) -> Result<Bytes, HttpError> {
    let bytes = read_body(body, max_bytes, subject).await?;
    check_value_count(&bytes).map_err(HttpError::PayloadTooLarge)?;
    Ok(bytes)
}

pub(super) async fn read_json<T: DeserializeOwned>(
    body: Body,
    max_bytes: u64,
    subject: &str,
) -> Result<T, HttpError> {
    serde_json::from_slice(&read_body(body, max_bytes, subject).await?).map_err(HttpError::invalid_body)
}
