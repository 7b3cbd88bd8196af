//! Gives a client's roots to a server older than 2026-07-28, which keeps one set for its whole connection.
//!
//! Invariant: a connection gets the roots of one client only. A server may keep earlier roots when it gets new ones.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::RpcChannel;
use crate::Caller;
use crate::transport::Frame;

/// How long a call waits for the server to ask again after it was told of a change.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// A server does not say when it has applied its roots.
const APPLY_DELAY: Duration = Duration::from_millis(150);

#[derive(Default)]
pub(crate) struct ConnectionRoots(watch::Sender<State>);

#[derive(Default)]
struct State {
    is_requested: bool,
    roots: Option<Vec<Value>>,
    /// When the server was sent `roots`.
    sent_at: Option<Instant>,
}

impl ConnectionRoots {
    pub(super) fn mark_requested(&self) {
        self.0.send_modify(|state| state.is_requested = true);
    }

    /// Returns true if the server has asked for roots on this connection.
    pub fn is_requested(&self) -> bool {
        self.0.borrow().is_requested
    }

    /// Answers `roots/list`. `caller` is the client whose call caused it, if that is known.
    pub(super) async fn answer_request(&self, caller: Option<&dyn Caller>) -> Vec<Value> {
        let is_unbound = self.0.borrow().roots.is_none();
        let own_roots = match caller.filter(|_| is_unbound) {
            Some(caller) => Some(caller.list_roots().await),
            None => None,
        };
        self.0.send_modify(|state| {
            state.roots = state.roots.take().or(own_roots);
            state.sent_at = state.sent_at.or(state.roots.is_some().then(Instant::now));
        });
        self.0.borrow().roots.clone().unwrap_or_default()
    }

    /// Waits until the server has `roots`. Returns false if it has others.
    pub async fn apply(&self, channel: &RpcChannel, roots: &[Value]) -> bool {
        let is_first = self.0.send_if_modified(|state| {
            let is_first = state.roots.is_none();
            state.roots.get_or_insert_with(|| roots.to_vec());
            is_first
        });
        if self.0.borrow().roots.as_deref() != Some(roots) {
            return false;
        }
        if roots.is_empty() {
            return true;
        }
        if is_first {
            let notification = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
            let _ = channel.transport.send(Frame::without_reply(&notification)).await;
        }
        drop(timeout(REQUEST_TIMEOUT, self.0.subscribe().wait_for(|state| state.sent_at.is_some())).await);
        let mut sent_at = Instant::now();
        self.0.send_modify(|state| sent_at = *state.sent_at.get_or_insert(sent_at));
        if sent_at.elapsed() < APPLY_DELAY {
            sleep_until(sent_at + APPLY_DELAY).await;
        }
        true
    }
}
