//! Keeps some of JetStream's storage for leases and session records.
//!
//! A full store rejects every message, so no replica could renew its lease. Padding messages therefore occupy
//! some space, and are removed when the store is full. Files are written only while the padding is stored.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;

use tokio::time::Instant;

use crate::jetstream::JetStream;
use crate::streams::StreamKind;

const PADDING_MESSAGE_COUNT: usize = 4;
/// Two lease renewals, after which every replica knows that the store is full and has stopped writing files.
const RELEASE_DELAY: Duration = Duration::from_secs(1);

/// Stores the padding unless it is known to be stored. Fails if the store has no space for it.
pub(crate) async fn ensure_reserve(jetstream: &JetStream) -> anyhow::Result<()> {
    if jetstream.has_reserve().load(Relaxed) {
        return Ok(());
    }
    let padding = Bytes::from(vec![0; jetstream.chunk_bytes()]);
    // NATS accepts the message that exceeds its limit, so an empty one checks that there is space after it.
    let messages = std::iter::repeat_n(padding, PADDING_MESSAGE_COUNT).chain([Bytes::new()]);
    for (index, data) in messages.enumerate() {
        if let Err(error) = jetstream.publish(StreamKind::State, &format!("padding.{index}"), data).await {
            remove_padding(jetstream).await;
            return Err(error);
        }
    }
    jetstream.has_reserve().store(true, Relaxed);
    Ok(())
}

/// Removes the padding if lease renewals have found the store full since `full_since`, for long enough.
pub(crate) async fn release_reserve(jetstream: &JetStream, full_since: Instant) {
    if full_since.elapsed() >= RELEASE_DELAY {
        remove_padding(jetstream).await;
    }
}

async fn remove_padding(jetstream: &JetStream) {
    // If this fails, the next lease renewal repeats it.
    let _ = jetstream.delete_messages(StreamKind::State, "padding.*", None).await;
}
