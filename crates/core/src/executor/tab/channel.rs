//! The relay's end of one tab's event stream.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use crate::session::TabPresence;

/// Each run occupies a worker in the tab.
const MAX_RUNS_PER_TAB: usize = 16;
/// A tab with this much unread data is considered to have stopped reading.
const MAX_QUEUED_BYTES: usize = 256 << 20;

pub(super) type TabEvent = onemcp_protocol::tab::Event<onemcp_vfs::sync::Head>;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum DisconnectReason {
    #[error("the tab closed or lost its connection")]
    Closed,
    #[error("the tab stopped reading")]
    QueueFull,
    #[error("the tab stopped answering")]
    HeartbeatTimeout,
}

pub(super) struct TabChannel {
    presence: Arc<TabPresence>,
    run_permits: Semaphore,
    frames: mpsc::UnboundedSender<Bytes>,
    queued_bytes: AtomicUsize,
    disconnected: CancellationToken,
    disconnect_reason: OnceLock<DisconnectReason>,
}

impl TabChannel {
    /// Returns the channel and its SSE frames. Pass each received frame to [`Self::mark_sent`].
    pub fn new(presence: Arc<TabPresence>) -> (Arc<Self>, mpsc::UnboundedReceiver<Bytes>) {
        let (frames, receiver) = mpsc::unbounded_channel();
        let channel = Self {
            presence,
            run_permits: Semaphore::new(MAX_RUNS_PER_TAB),
            frames,
            queued_bytes: AtomicUsize::new(0),
            disconnected: CancellationToken::new(),
            disconnect_reason: OnceLock::new(),
        };
        (Arc::new(channel), receiver)
    }

    pub fn send(&self, event: &TabEvent) {
        let mut frame = b"data: ".to_vec();
        serde_json::to_writer(&mut frame, event).expect("events contain no maps");
        frame.extend(b"\n\n");
        if self.queued_bytes.fetch_add(frame.len(), Relaxed) > MAX_QUEUED_BYTES {
            self.disconnect(DisconnectReason::QueueFull);
        } else {
            let _ = self.frames.send(frame.into());
        }
    }

    pub fn mark_sent(&self, frame: &Bytes) {
        self.queued_bytes.fetch_sub(frame.len(), Relaxed);
    }

    pub fn has_capacity(&self) -> bool {
        self.run_permits.available_permits() > 0
    }

    pub fn presence(&self) -> &TabPresence {
        &self.presence
    }

    pub async fn acquire_permit(&self) -> SemaphorePermit<'_> {
        self.run_permits.acquire().await.expect("this semaphore is never closed")
    }

    /// Ends the tab's stream and fails its runs over. The tab may attach again.
    pub fn disconnect(&self, reason: DisconnectReason) {
        let _ = self.disconnect_reason.set(reason);
        self.disconnected.cancel();
    }

    pub fn is_connected(&self) -> bool {
        !self.disconnected.is_cancelled()
    }

    pub async fn wait_for_disconnect(&self) -> DisconnectReason {
        self.disconnected.cancelled().await;
        *self.disconnect_reason.get().expect("`disconnect` sets the reason first")
    }
}
