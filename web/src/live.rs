//! Runs and approvals, kept current from the relay's events. They come over a WebSocket, since a
//! browser allows a site few HTTP connections and the tab's runs need those.

use std::collections::HashMap;
use std::rc::Rc;

use futures::{SinkExt, StreamExt};
use gloo::net::websocket::Message;
use gloo::net::websocket::futures::WebSocket;
use gloo::timers::future::TimeoutFuture;
use onemcp_protocol::console::{ApprovalRequest, Event, RunSummary};
use yew::prelude::*;

use crate::relay::{INVALID_TOKEN, Relay, use_relay};

const MAX_RUNS: usize = 5000;
const RETRY_MS: u32 = 1000;

#[derive(Clone, Default)]
pub struct LiveState {
    /// `None` until the first connection attempt has finished.
    pub connected: Option<bool>,
    /// Newest first.
    pub runs: Vec<Rc<RunSummary>>,
    /// Oldest first, with their IDs.
    pub approval_requests: Vec<(String, ApprovalRequest)>,
    /// Incremented whenever the servers or their tools change.
    pub tools_version: u64,
    /// Incremented on every change.
    pub version: u64,
}

pub enum LiveAction {
    Opened,
    Event(Event),
    Closed,
}

impl PartialEq for LiveState {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl Reducible for LiveState {
    type Action = LiveAction;

    fn reduce(self: Rc<Self>, action: LiveAction) -> Rc<Self> {
        let mut live = Self { version: self.version + 1, ..(*self).clone() };
        match action {
            LiveAction::Opened => {
                live = Self { connected: Some(true), version: live.version, ..Self::default() }
            }
            LiveAction::Closed => (live.connected, live.approval_requests) = (Some(false), Vec::new()),
            LiveAction::Event(Event::ApprovalRequested(id, request)) => {
                live.approval_requests.retain(|(other, _)| *other != id);
                live.approval_requests.push((id, request));
                live.approval_requests.sort_by_key(|(_, request)| request.requested_at);
            }
            LiveAction::Event(Event::ApprovalResolved(id)) => {
                live.approval_requests.retain(|(other, _)| *other != id)
            }
            LiveAction::Event(Event::ToolsChanged) => live.tools_version += 1,
            LiveAction::Event(Event::Runs(runs)) => {
                let mut changed: HashMap<_, _> =
                    runs.into_iter().map(|run| (run.id.clone(), Rc::new(run))).collect();
                live.runs
                    .iter_mut()
                    .for_each(|run| *run = changed.remove(&run.id).unwrap_or_else(|| run.clone()));
                live.runs.extend(changed.into_values());
                live.runs.sort_by(|a, b| (b.started_at, &b.id).cmp(&(a.started_at, &a.id)));
                let mut indexes = 0..;
                live.runs.retain(|run| indexes.next() < Some(MAX_RUNS) || run.ending.is_none());
            }
        }
        live.into()
    }
}

async fn read_events(relay: &Relay, dispatcher: &UseReducerDispatcher<LiveState>) -> Option<()> {
    let mut socket = WebSocket::open(&format!("{}/api/socket", relay.url.replacen("http", "ws", 1))).ok()?;
    socket.send(Message::Text(format!("{} ", relay.token))).await.ok()?;
    let (mut pending, mut opened) = (Vec::new(), false);
    while let Message::Bytes(bytes) = socket.next().await?.ok()? {
        if !std::mem::replace(&mut opened, true) {
            dispatcher.dispatch(LiveAction::Opened);
        }
        pending.extend(bytes);
        while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
            let line: Vec<_> = pending.drain(..=end).collect();
            if let Some(json) = line.strip_prefix(b"data:") {
                dispatcher.dispatch(LiveAction::Event(serde_json::from_slice(json).ok()?));
            }
        }
    }
    None
}

/// Subscribes to the relay's events until it rejects the token.
#[hook]
pub fn use_event_subscription(on_rejected: Callback<()>) -> UseReducerHandle<LiveState> {
    let (relay, live) = (use_relay(), use_reducer(LiveState::default));
    let dispatcher = live.dispatcher();
    use_effect_with((), |()| {
        wasm_bindgen_futures::spawn_local(async move {
            loop {
                read_events(&relay, &dispatcher).await;
                dispatcher.dispatch(LiveAction::Closed);
                if relay.check_token().await.is_err_and(|error| error == INVALID_TOKEN) {
                    return on_rejected.emit(());
                }
                TimeoutFuture::new(RETRY_MS).await;
            }
        });
    });
    live
}

#[hook]
pub fn use_live() -> UseReducerHandle<LiveState> {
    use_context().expect("the app provides it")
}
