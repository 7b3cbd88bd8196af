//! One instance of a server: started on first use, restarted after a failure, and stopped when idle.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use onemcp_config::TransportConfig;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::connection::Connection;
use crate::error::{UpstreamError, backoff};
use crate::features::{Capabilities, RecentLinks};
use crate::process::StderrTail;
use crate::protocol::{RpcChannel, list_features, list_tools, listen};
use crate::upstream::Upstream;
use crate::{Features, Listing, State, Target};

/// How long a server that was started only to list its tools stays running.
const PROBE_IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const INITIAL_RESTART_DELAY: Duration = Duration::from_millis(100);
/// Calls wait for a restart delay up to this length. During a longer delay they fail immediately.
const MAX_AWAITED_RESTART_DELAY: Duration = Duration::from_secs(1);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(10);

/// The result is weak, so that waiters do not keep the process alive.
type StartFuture = Shared<BoxFuture<'static, Result<Weak<Connection>, UpstreamError>>>;

pub(crate) struct Instance {
    pub upstream: Arc<Upstream>,
    pub output: StderrTail,
    /// Whether it belongs to an app session. Such an instance does not follow changes to its tools.
    for_app: bool,
    slot: Mutex<InstanceState>,
    /// Preserves the order of calls that wait for a start.
    queue: tokio::sync::Mutex<()>,
    side_effect_lock: tokio::sync::Mutex<()>,
    pub links: RecentLinks,
    pub ended: CancellationToken,
}

struct InstanceState {
    connection: Option<Arc<Connection>>,
    start: Option<StartFuture>,
    /// The last error, cleared by the next success.
    error: Option<UpstreamError>,
    /// The number of starts since a call last succeeded.
    starts: u32,
    not_before: Instant,
    call_permits: (usize, Arc<Semaphore>),
    called: bool,
}

impl Instance {
    pub fn new(upstream: Arc<Upstream>, for_app: bool) -> Arc<Self> {
        let slot = InstanceState {
            connection: None,
            start: None,
            error: None,
            starts: 0,
            not_before: Instant::now(),
            call_permits: (0, Arc::new(Semaphore::new(0))),
            called: false,
        };
        let output = if for_app { StderrTail::default() } else { upstream.output.clone() };
        let ended = upstream.context.stopping.child_token();
        Arc::new(Self {
            upstream,
            output,
            for_app,
            slot: Mutex::new(slot),
            queue: Default::default(),
            side_effect_lock: Default::default(),
            links: RecentLinks::default(),
            ended,
        })
    }

    /// Serializes side effects on a stdio server. Many such servers read, change and rewrite a file without a lock.
    pub async fn lock_for_side_effect(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let server = &self.upstream.server;
        let is_serial = server.concurrency.is_none() && matches!(server.transport, TransportConfig::Stdio(_));
        if is_serial { Some(self.side_effect_lock.lock().await) } else { None }
    }

    /// Waits in FIFO order until fewer than `concurrent_calls` calls are pending.
    pub async fn acquire_call_permit(&self) -> Option<OwnedSemaphorePermit> {
        let max_calls =
            self.upstream.context.settings.read().concurrent_calls.clamp(1, Semaphore::MAX_PERMITS);
        let max_calls =
            self.upstream.server.concurrency.map_or(max_calls, |limit| max_calls.min(limit.get()));
        let call_permits = {
            let mut slot = self.slot.lock();
            if slot.call_permits.0 != max_calls {
                slot.call_permits = (max_calls, Arc::new(Semaphore::new(max_calls)));
            }
            slot.called = true;
            slot.call_permits.1.clone()
        };
        call_permits.acquire_owned().await.ok()
    }

    /// Like [`Self::get_connection`], but also waits until the catalog has the running server's tools instead of
    /// cached ones.
    pub async fn get_listed_connection(self: &Arc<Self>) -> Result<Arc<Connection>, UpstreamError> {
        let connection = self.get_connection().await?;
        // An app's own instance lists them only if no instance has, so that each costs no extra request.
        let needs_listing = !self.for_app || !self.upstream.has_live_listing();
        if needs_listing && !connection.listed_at.try_lock().is_ok_and(|time| time.is_some()) {
            Box::pin(self.with_start_timeout(self.list_tools_cached(&connection, None, false))).await?;
        }
        Ok(connection)
    }

    /// Returns the open connection, or opens one within `start_timeout`.
    pub async fn get_connection(self: &Arc<Self>) -> Result<Arc<Connection>, UpstreamError> {
        let start = {
            let mut slot = self.slot.lock();
            if let Some(connection) = slot.open() {
                return Ok(connection.clone());
            }
            match (&slot.start, &slot.error) {
                (Some(start), _) => start.clone(),
                (None, Some(error)) if slot.not_before > Instant::now() + MAX_AWAITED_RESTART_DELAY => {
                    return Err(error.clone());
                }
                (None, _) => {
                    slot.connection = None;
                    let task = tokio::spawn(self.clone().start(slot.not_before));
                    slot.start
                        .insert(
                            task.map(|joined| joined.unwrap_or_else(|_| Err(stopped_error())))
                                .boxed()
                                .shared(),
                        )
                        .clone()
                }
            }
        };
        let in_order = async {
            let _queue_guard = self.queue.lock().await;
            start.await?.upgrade().ok_or_else(|| UpstreamError::NotSent("was stopped".into()))
        };
        self.with_start_timeout(Box::pin(in_order)).await
    }

    pub async fn with_start_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, UpstreamError>>,
    ) -> Result<T, UpstreamError> {
        let start_timeout = self.upstream.start_timeout();
        timeout(start_timeout, work).await.unwrap_or_else(|_| {
            let waited = start_timeout.as_millis();
            let setting = if self.upstream.server.start_timeout.is_some() {
                "startTimeoutMs"
            } else {
                "relay.serverStartMs"
            };
            Err(UpstreamError::Fatal(format!(
                "is still starting after {waited} ms ({setting}). Try again shortly"
            )))
        })
    }

    /// Runs in its own task, so that a cancelled caller does not abort the start.
    async fn start(self: Arc<Self>, not_before: Instant) -> Result<Weak<Connection>, UpstreamError> {
        let upstream = &self.upstream;
        let limit = upstream.max_start_duration();
        let open = async {
            if not_before > Instant::now() {
                sleep_until(not_before).await;
            }
            let opened =
                timeout(limit, Connection::open(upstream, &self.output, upstream.tokens.clone())).await;
            opened.unwrap_or_else(|_| {
                Err(UpstreamError::Fatal(format!(
                    "did not answer within {} ms of starting",
                    limit.as_millis()
                )))
            })
        };
        let opened = self.ended.run_until_cancelled(open).await;
        let mut slot = self.slot.lock();
        slot.start = None;
        let opened = opened.filter(|_| !self.ended.is_cancelled()).ok_or_else(stopped_error)?;
        // Only local processes are delayed here. Callers of remote servers back off between their own
        // retries.
        if upstream.server.transport.program().is_some() && slot.starts > 0 {
            let failed = matches!(opened, Err(UpstreamError::Fatal(_)));
            let longest = if failed { MAX_RESTART_DELAY } else { MAX_AWAITED_RESTART_DELAY };
            slot.not_before = Instant::now() + backoff(INITIAL_RESTART_DELAY, slot.starts - 1, longest);
        }
        slot.starts = slot.starts.saturating_add(1);
        slot.error = opened.as_ref().err().cloned();
        let connection = slot.connection.insert(Arc::new(opened?));
        if !self.for_app {
            let (channel, capabilities) = (connection.channel.clone(), connection.server_info.capabilities);
            tokio::spawn(self.clone().maintain_connection(Arc::downgrade(connection), channel, capabilities));
        }
        Ok(Arc::downgrade(connection))
    }

    /// Keeps the listing current while the connection is open, and closes it if no call uses it.
    async fn maintain_connection(
        self: Arc<Self>,
        connection: Weak<Connection>,
        channel: Arc<RpcChannel>,
        capabilities: Capabilities,
    ) {
        let follow = async {
            let mut changed_at = None;
            while let Some(open) = connection.upgrade() {
                let _ = self.list_tools_cached(&open, changed_at, false).await;
                drop(open);
                // Rate-limits a server that announces a change after every listing.
                sleep(INITIAL_RESTART_DELAY).await;
                channel.dispatcher.tools_changed.notified().await;
                changed_at = Some(Instant::now());
            }
        };
        let follow_features = async {
            while let Some(open) = connection.upgrade().filter(|_| capabilities.has_lists()) {
                let _ = self.list_features(&open).await;
                drop(open);
                sleep(INITIAL_RESTART_DELAY).await;
                channel.dispatcher.features_changed.notified().await;
            }
        };
        let subscribe = async {
            let Capabilities { tool_changes, prompts, resources, .. } = capabilities;
            let filter = json!({"toolsListChanged": tool_changes, "promptsListChanged": prompts, "resourcesListChanged": resources});
            let on_gap = || {
                channel.dispatcher.tools_changed.notify_one();
                channel.dispatcher.features_changed.notify_one();
            };
            if channel.is_modern() && (tool_changes || capabilities.has_lists()) {
                listen(&channel, filter, on_gap).await;
            }
        };
        let close_if_unused = async {
            sleep(PROBE_IDLE_TIMEOUT).await;
            let mut slot = self.slot.lock();
            if !slot.called && slot.connection.take_if(|open| Arc::ptr_eq(&open.channel, &channel)).is_some()
            {
                slot.starts = 0;
            }
        };
        channel
            .dispatcher
            .while_open(async { tokio::join!(subscribe, follow, follow_features, close_if_unused) })
            .await;
    }

    /// Lists the connection's resources and prompts. Only the operator's are cached.
    pub async fn list_features(&self, connection: &Connection) -> Result<Arc<Features>, UpstreamError> {
        let (name, capabilities) = (&self.upstream.server.name, connection.server_info.capabilities);
        if !self.for_app {
            self.list_tools_cached(connection, None, false).await?;
        }
        let features =
            Arc::new(self.with_start_timeout(list_features(&connection.channel, name, capabilities)).await?);
        if !self.for_app {
            self.upstream.record_features(features.clone());
        }
        Ok(features)
    }

    pub fn announces_changes(&self) -> bool {
        self.slot.lock().open().is_some_and(|connection| connection.server_info.capabilities.tool_changes)
    }

    /// Keeps the connection open, as a call does.
    pub fn mark_used(&self) {
        self.slot.lock().called = true;
    }

    /// Lists the connection's tools, unless it has listed them, and since `not_before` if that is given.
    pub async fn list_tools_cached(
        &self,
        connection: &Connection,
        not_before: Option<Instant>,
        publish: bool,
    ) -> Result<Arc<Listing>, UpstreamError> {
        let mut listed_at = connection.listed_at.lock().await;
        if let Some(listing) = self.upstream.listing().filter(|_| *listed_at > not_before) {
            return Ok(listing);
        }
        let began_at = Instant::now();
        let tools = timeout(
            self.upstream.max_start_duration(),
            list_tools(&connection.channel, &self.upstream.server.name),
        );
        let tools =
            tools.await.unwrap_or_else(|_| Err(UpstreamError::Fatal("did not list its tools".into())));
        self.slot.lock().error = tools.as_ref().err().cloned();
        let listing = self.upstream.record_tools(
            connection,
            tools.inspect_err(|error| connection.retire_if_stale(error))?,
            publish,
        );
        *listed_at = Some(began_at);
        Ok(listing)
    }

    /// Records the result of a call. `None` marks the server as healthy.
    pub fn record_result(&self, error: Option<&UpstreamError>) {
        let mut slot = self.slot.lock();
        // These errors concern the call, not the server's health.
        slot.error = error
            .filter(|error| {
                !matches!(
                    error,
                    UpstreamError::Rpc(_)
                        | UpstreamError::NeedsUrlVisit { .. }
                        | UpstreamError::TooLarge(_)
                        | UpstreamError::OverMemoryBudget
                )
            })
            .cloned();
        if slot.error.is_none() && slot.starts > 0 {
            (slot.starts, slot.not_before) = (0, Instant::now());
        }
    }

    pub fn get_state(&self) -> (State, Option<UpstreamError>) {
        let slot = self.slot.lock();
        let state = match &slot.error {
            Some(UpstreamError::NeedsLogin { .. }) => State::NeedsLogin,
            Some(_) => State::Failed,
            None if slot.open().is_some() => State::Connected,
            None if slot.start.is_some() => State::Starting,
            None => State::Idle,
        };
        (state, slot.error.clone())
    }

    /// Returns true if the server's stderr may be shown to this kind of session.
    pub fn can_show_stderr(&self, target: Target<'_>) -> bool {
        target.is_operator
            || (target.app_session.is_some()
                && self.for_app
                && matches!(self.upstream.server.transport, TransportConfig::Stdio(_)))
    }

    /// Makes the next use open a new connection. The current one closes when its pending calls finish.
    pub fn disconnect(&self) -> Option<Arc<RpcChannel>> {
        self.slot.lock().connection.take().map(|connection| connection.channel.clone())
    }

    /// Stops opening connections. The current one closes when its pending calls finish.
    pub fn stop(&self) -> Option<Arc<RpcChannel>> {
        self.ended.cancel();
        self.disconnect()
    }
}

impl InstanceState {
    fn open(&self) -> Option<&Arc<Connection>> {
        self.connection.as_ref().filter(|connection| !connection.channel.dispatcher.is_retired())
    }
}

fn stopped_error() -> UpstreamError {
    UpstreamError::Fatal("was stopped".into())
}
