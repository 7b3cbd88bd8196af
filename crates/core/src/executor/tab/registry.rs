//! The attached tabs and their active runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::channel::{DisconnectReason, TabChannel};
use super::tab_run::TabRun;
use crate::context::RequestContext;
use crate::session::Session;

const MAX_TABS_PER_SESSION: usize = 64;
/// A tab that has detached is expected back for this long.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct TabRegistry {
    /// By [`get_group_key`], newest last.
    tabs: Mutex<HashMap<String, Vec<Arc<TabChannel>>>>,
    /// When each group last lost a tab. An entry older than [`RELOAD_TIMEOUT`] may be removed.
    detach_times: Mutex<HashMap<String, Instant>>,
    attached: Notify,
    runs: Mutex<HashMap<String, Arc<TabRun>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("A session may have {MAX_TABS_PER_SESSION} tabs attached. Close one.")]
pub struct TooManyTabs;

/// A visitor's tab serves only its own session. The operator's tabs serve all of the operator's sessions.
fn get_group_key(session: &Session) -> &str {
    if session.is_operators() { "" } else { session.id() }
}

impl TabRegistry {
    /// Returns the run `run_id` if it is active in a tab and belongs to `session_id`.
    pub fn find_run(&self, session_id: &str, run_id: &str) -> Option<Arc<TabRun>> {
        self.runs.lock().get(run_id).filter(|run| run.session_id() == session_id).cloned()
    }

    pub(super) fn insert_run(&self, run_id: &str, run: Arc<TabRun>) {
        self.runs.lock().insert(run_id.into(), run);
    }

    pub(super) fn remove_run(&self, run_id: &str) {
        self.runs.lock().remove(run_id);
    }

    pub fn set_visible(&self, session: &Session, tab_id: &str, is_visible: bool) {
        let tabs = self.tabs.lock();
        let group = tabs.get(get_group_key(session)).into_iter().flatten();
        group
            .filter(|tab| tab.presence().id() == tab_id)
            .for_each(|tab| tab.presence().set_visible(is_visible));
    }

    /// Returns true if the request has a tab, or may get one by waiting.
    pub fn expects_tab(&self, context: &RequestContext) -> bool {
        self.select_tab(context).is_some() || self.find_reload_deadline(context).is_some()
    }

    /// Prefers the request's own tab, then one with capacity, then a visible one, then the newest.
    pub(super) fn select_tab(&self, context: &RequestContext) -> Option<Arc<TabChannel>> {
        let tabs = self.tabs.lock();
        let connected = tabs.get(get_group_key(context.session()))?.iter().filter(|tab| tab.is_connected());
        connected
            .max_by_key(|tab| (is_bound_to(context, tab), tab.has_capacity(), tab.presence().is_visible()))
            .cloned()
    }

    /// Returns `None` if no tab attaches before the reload deadline.
    pub(super) async fn wait_for_tab(&self, context: &RequestContext) -> Option<Arc<TabChannel>> {
        // A request that names its tab may come just after the relay has restarted.
        let bound_deadline = context.binding().tab.as_ref().map(|_| Instant::now() + RELOAD_TIMEOUT);
        self.wait_until(self.find_reload_deadline(context).or(bound_deadline)?, || self.select_tab(context))
            .await
    }

    /// Waits for the request's own tab if that may be reloading, because its tools come back with it.
    pub(crate) async fn wait_for_page_tools(&self, context: &RequestContext) {
        let find_tab = || {
            self.select_tab(context)
                .filter(|tab| context.binding().tab.is_none() || is_bound_to(context, tab))
        };
        if let Some(deadline) = self.find_reload_deadline(context) {
            self.wait_until(deadline, find_tab).await;
        }
    }

    async fn wait_until<T>(&self, deadline: Instant, find: impl Fn() -> Option<T>) -> Option<T> {
        loop {
            let attached = self.attached.notified();
            if let Some(found) = find() {
                return Some(found);
            }
            timeout_at(deadline, attached).await.ok()?;
        }
    }

    fn find_reload_deadline(&self, context: &RequestContext) -> Option<Instant> {
        let key = get_group_key(context.session());
        // A tab that has stopped answering is in its group until its stream is dropped.
        let is_leaving = self.tabs.lock().get(key).into_iter().flatten().any(|tab| !tab.is_connected());
        let detached_at = if is_leaving { Instant::now() } else { *self.detach_times.lock().get(key)? };
        Some(detached_at + RELOAD_TIMEOUT).filter(|deadline| *deadline > Instant::now())
    }

    pub(super) fn attach(&self, session: &Session, tab: &Arc<TabChannel>) -> Result<(), TooManyTabs> {
        let mut tabs = self.tabs.lock();
        let group = tabs.entry(get_group_key(session).into()).or_default();
        if group.len() >= MAX_TABS_PER_SESSION {
            return Err(TooManyTabs);
        }
        group.push(tab.clone());
        self.attached.notify_waiters();
        Ok(())
    }

    pub(super) fn detach(&self, session: &Session, tab: &Arc<TabChannel>) {
        let key = get_group_key(session);
        {
            let mut detach_times = self.detach_times.lock();
            if detach_times.len() == detach_times.capacity() {
                detach_times.retain(|_, time| time.elapsed() < RELOAD_TIMEOUT);
            }
            detach_times.insert(key.into(), Instant::now());
        }
        tab.disconnect(DisconnectReason::Closed);
        let mut tabs = self.tabs.lock();
        let Some(group) = tabs.get_mut(key) else { return };
        group.retain(|other| !Arc::ptr_eq(other, tab));
        if group.is_empty() {
            tabs.remove(key);
        }
    }
}

fn is_bound_to(context: &RequestContext, tab: &TabChannel) -> bool {
    context.binding().tab.as_deref() == Some(tab.presence().id())
}
