//! Registers an app's or a page's tools with a session for as long as it stays connected.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::Stream;
use onemcp_protocol::APP_SERVER;
use tokio::sync::mpsc;

use super::app_channel::{AppChannel, AppEvent, AppRegistration, list_tool_names};
use super::binding::TabPresence;
use super::state::SessionHandle;

/// A page's tool definitions come from a visitor, so their number is limited.
const MAX_PAGE_TOOLS: usize = 256;

/// A stream of events for an app or a page. Dropping it unregisters the tools and fails their pending calls.
pub struct AppConnection {
    session: SessionHandle,
    channel: Arc<AppChannel>,
    events: mpsc::UnboundedReceiver<AppEvent>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    #[error("A page may register {MAX_PAGE_TOOLS} tools at most.")]
    TooManyTools,
    #[error("Each tool needs a name.")]
    MissingName,
    #[error("tools.{0} would mean both a tool and the server {0}. Rename one of them.")]
    NameConflict(String),
}

impl AppConnection {
    /// Validates `registration` against the configured `server_names`, and adds its tools to `session`. `tab` is
    /// set for a page.
    pub fn open<'a>(
        session: SessionHandle,
        tab: Option<Arc<TabPresence>>,
        registration: AppRegistration,
        mut server_names: impl Iterator<Item = &'a str>,
    ) -> Result<Self, RegistrationError> {
        let tools = &registration.tools;
        if tab.is_some() && tools.len() > MAX_PAGE_TOOLS {
            return Err(RegistrationError::TooManyTools);
        }
        if tools.iter().any(|tool| !tool["name"].is_string()) {
            return Err(RegistrationError::MissingName);
        }
        let conflicts = |server: &&str| {
            tools
                .iter()
                .any(|tool| *server == APP_SERVER || list_tool_names(tool).any(|name| name == *server))
        };
        if let Some(server) = server_names.find(conflicts) {
            return Err(RegistrationError::NameConflict(server.into()));
        }
        let (channel, events) = AppChannel::new(tab, registration);
        session.apps().add(channel.clone());
        Ok(Self { session, channel, events })
    }
}

impl Stream for AppConnection {
    type Item = AppEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<AppEvent>> {
        self.events.poll_recv(context)
    }
}

impl Drop for AppConnection {
    fn drop(&mut self) {
        self.session.apps().remove(&self.channel);
        self.events.close();
        self.channel.fail_pending_requests();
    }
}
