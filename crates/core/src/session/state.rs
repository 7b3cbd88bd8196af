//! The in-memory state of one session, and the handle that keeps it alive.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use onemcp_catalog::{Server, Shapes};
use onemcp_config::Config;
use onemcp_protocol::Digest;
use onemcp_protocol::policy::{Origin, Policy};
use onemcp_system::time_zone::{UTC, find_time_zone};
use onemcp_vfs::{RoutineStore, SessionFiles};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::app_channel::AppChannels;
use super::id::{SessionKind, find_session_owner};
use super::options::SessionOptions;
use super::record::SessionRecord;

/// How many closed MCP connections a session remembers.
const MAX_CLOSED_CLIENTS: usize = 64;
/// A session outlasts a conversation, so a search repeats a server's instructions after this long.
const INSTRUCTION_INTERVAL: Duration = Duration::from_mins(10);

pub struct Session {
    id: String,
    kind: SessionKind,
    options: SessionOptions,
    files: SessionFiles,
    routines: Arc<dyn RoutineStore>,
    apps: AppChannels,
    shapes: Shapes,
    /// The tools that each server has listed for the session's own headers.
    own_servers: Mutex<HashMap<String, Arc<Server>>>,
    deleted: CancellationToken,
    /// Hashes of the approvals that apply only to this session.
    approvals: Mutex<HashSet<Digest>>,
    /// The nonces of the MCP clients that closed their connection, newest first.
    closed_clients: Mutex<VecDeque<String>>,
    /// The time zone of the tab that attached last.
    tab_time_zone: Mutex<&'static str>,
    /// The roots of the client that last started a run in the background, which cannot ask for them.
    background_roots: Mutex<Vec<Value>>,
    /// When a search last showed each server's instructions.
    instruction_times: Mutex<HashMap<String, Instant>>,
    yield_queue: Arc<tokio::sync::Mutex<()>>,
    handle_count: AtomicUsize,
    /// Unix milliseconds.
    expires_at: AtomicU64,
    /// The expiry in the stored record, or 0 if there is no record.
    stored_expiry: AtomicU64,
}

/// A reference to a session. The session does not expire while any handle to it exists.
pub struct SessionHandle(Arc<Session>);

impl Session {
    pub(super) fn new(
        id: &str,
        kind: SessionKind,
        files: SessionFiles,
        routines: Arc<dyn RoutineStore>,
        record: Option<SessionRecord>,
        expires_at: u64,
    ) -> Self {
        Self {
            id: id.into(),
            kind,
            stored_expiry: record.as_ref().map_or(0, |record| record.expires_at).into(),
            options: record.map(|record| record.options).unwrap_or_default(),
            files,
            routines,
            apps: AppChannels::default(),
            shapes: Shapes::default(),
            own_servers: Mutex::default(),
            deleted: CancellationToken::new(),
            approvals: Mutex::default(),
            closed_clients: Mutex::default(),
            tab_time_zone: Mutex::new(UTC),
            background_roots: Mutex::default(),
            instruction_times: Mutex::default(),
            yield_queue: Arc::default(),
            handle_count: AtomicUsize::new(0),
            expires_at: expires_at.into(),
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns true unless the session belongs to an app's user or to a scoped token.
    pub fn is_operators(&self) -> bool {
        !self.is_app() && find_session_owner(&self.id).is_none()
    }

    /// Returns true if the session belongs to one end user of an app.
    pub fn is_app(&self) -> bool {
        self.kind == SessionKind::App
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.kind, SessionKind::Temporary { .. })
    }

    /// Returns true if it has a stored record, as a temporary session does once it holds anything.
    pub fn has_record(&self) -> bool {
        self.stored_expiry() > 0
    }

    pub(super) fn is_named(&self) -> bool {
        self.kind == SessionKind::Named
    }

    pub fn options(&self) -> &SessionOptions {
        &self.options
    }

    /// Returns the session's own headers for the server `name`.
    pub(crate) fn find_headers(&self, name: &str) -> Option<&BTreeMap<String, String>> {
        self.options.servers.get(name).map(|server| &server.headers)
    }

    pub(crate) fn find_own_server(&self, name: &str) -> Option<Arc<Server>> {
        self.own_servers.lock().get(name).cloned()
    }

    pub(crate) fn set_own_server(&self, server: Arc<Server>) {
        self.own_servers.lock().insert(server.name().into(), server);
    }

    /// Cancelled when the session is deleted. Its event streams end on it.
    pub fn deleted(&self) -> &CancellationToken {
        &self.deleted
    }

    pub fn files(&self) -> &SessionFiles {
        &self.files
    }

    pub(crate) fn routines(&self) -> &dyn RoutineStore {
        &*self.routines
    }

    pub fn apps(&self) -> &AppChannels {
        &self.apps
    }

    /// The result shapes inferred in an app session, which no other session may see.
    pub(crate) fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// Returns the policy of `config`, narrowed by the session's own rules.
    pub fn narrow_policy(&self, config: &Config) -> Policy {
        let policy = if self.is_app() {
            config.build_app_policy().narrowed(Origin::Session, self.options.policy.clone())
        } else {
            config.policy.clone()
        };
        policy.with_tab_limits(self.options.browser.limits.or(config.browser.limits))
    }

    pub(crate) fn save_approval(&self, approval: Digest) {
        self.approvals.lock().insert(approval);
    }

    pub(crate) fn has_approval(&self, approval: Digest) -> bool {
        self.approvals.lock().contains(&approval)
    }

    pub(crate) fn tab_time_zone(&self) -> &'static str {
        *self.tab_time_zone.lock()
    }

    /// A `name` that is not an IANA time zone means UTC.
    pub fn set_tab_time_zone(&self, name: &str) {
        *self.tab_time_zone.lock() = find_time_zone(name).unwrap_or(UTC);
    }

    pub fn set_background_roots(&self, roots: Vec<Value>) {
        *self.background_roots.lock() = roots;
    }

    pub(crate) fn get_background_roots(&self) -> Vec<Value> {
        self.background_roots.lock().clone()
    }

    /// Returns true, and records the time, if the instructions of `server` were not shown recently.
    pub(crate) fn try_show_instructions(&self, server: &str) -> bool {
        let mut times = self.instruction_times.lock();
        times.retain(|_, time| time.elapsed() < INSTRUCTION_INTERVAL);
        !times.contains_key(server) && times.insert(server.into(), Instant::now()).is_none()
    }

    pub fn mark_client_closed(&self, nonce: String) {
        let mut closed_clients = self.closed_clients.lock();
        closed_clients.truncate(MAX_CLOSED_CLIENTS);
        closed_clients.push_front(nonce);
    }

    pub fn is_client_closed(&self, nonce: &str) -> bool {
        self.closed_clients.lock().iter().any(|closed| closed == nonce)
    }

    /// Yields to other tasks. The session's runs resume one at a time, so more runs gain it no CPU time.
    pub(crate) async fn yield_in_order(&self) {
        let queue = self.yield_queue.clone();
        // In its own task, because any other wake-up of the caller would end the yield early.
        let task = tokio::spawn(async move {
            let _guard = queue.lock().await;
            tokio::task::yield_now().await;
        });
        let _ = AbortOnDropHandle::new(task).await;
    }

    pub(super) fn has_handles(&self) -> bool {
        self.handle_count.load(Acquire) > 0
    }

    pub(super) fn expires_at(&self) -> u64 {
        self.expires_at.load(Relaxed)
    }

    pub(super) fn extend_expiry(&self, expires_at: u64) {
        self.expires_at.fetch_max(expires_at, Relaxed);
    }

    pub(super) fn stored_expiry(&self) -> u64 {
        self.stored_expiry.load(Relaxed)
    }

    pub(super) fn set_stored_expiry(&self, expires_at: u64) {
        self.stored_expiry.store(expires_at, Relaxed);
    }
}

impl SessionHandle {
    pub(super) fn new(session: &Arc<Session>) -> Self {
        session.handle_count.fetch_add(1, Relaxed);
        Self(session.clone())
    }
}

impl Clone for SessionHandle {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        self.0.handle_count.fetch_sub(1, Release);
    }
}

impl Deref for SessionHandle {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}
