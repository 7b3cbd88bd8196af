//! Keeps a tab attached for as long as it reads its event stream.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use onemcp_protocol::PublicKey;
use onemcp_protocol::tab::{Hello, KEEP_ALIVE_MS, PROTOCOL_VERSION};
use onemcp_sandbox::engine_digest;
use onemcp_system::time::now_ms;
use tokio::sync::mpsc;

use super::channel::{TabChannel, TabEvent};
use super::registry::{TabRegistry, TooManyTabs};
use crate::session::{AppConnection, AppEvent, SessionHandle, TabPresence};

/// Keeps the session alive. Dropping it detaches the tab.
pub struct TabConnection {
    registry: Arc<TabRegistry>,
    session: SessionHandle,
    channel: Arc<TabChannel>,
    frames: mpsc::UnboundedReceiver<Bytes>,
    page_tools: Option<AppConnection>,
}

impl TabConnection {
    /// Attaches a tab to `session`. `public_key` is the key that verifies the relay's capsules.
    pub fn open(
        registry: Arc<TabRegistry>,
        session: SessionHandle,
        presence: Arc<TabPresence>,
        page_tools: Option<AppConnection>,
        public_key: PublicKey,
    ) -> Result<Self, TooManyTabs> {
        let (channel, frames) = TabChannel::new(presence);
        channel.send(&TabEvent::Hello(Hello {
            protocol: PROTOCOL_VERSION,
            now: now_ms(),
            key: public_key.to_string(),
            engine: engine_digest(),
        }));
        registry.attach(&session, &channel)?;
        Ok(Self { registry, session, channel, frames, page_tools })
    }

    /// Returns the next SSE frame, or `None` once the tab is disconnected.
    pub async fn next_frame(&mut self) -> Option<Bytes> {
        loop {
            let page_event = async { self.page_tools.as_mut()?.next().await };
            tokio::select! {
                biased;
                _ = self.channel.wait_for_disconnect() => return None,
                () = self.session.deleted().cancelled() => return None,
                frame = self.frames.recv() => return frame.inspect(|frame| self.channel.mark_sent(frame)),
                Some(event) = page_event => match event {
                    AppEvent::Invoke { id, tool, arguments, .. } => self.channel.send(&TabEvent::Invoke { id, tool, arguments }),
                    AppEvent::Abort { id } => self.channel.send(&TabEvent::Abort { id }),
                    AppEvent::Approve { .. } => {}
                },
                () = tokio::time::sleep(Duration::from_millis(KEEP_ALIVE_MS.into())) => return Some(":\n\n".into()),
            }
        }
    }
}

impl Drop for TabConnection {
    fn drop(&mut self) {
        self.registry.detach(&self.session, &self.channel);
    }
}
