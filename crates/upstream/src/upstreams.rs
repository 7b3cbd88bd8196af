//! The configured servers, by name.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use onemcp_config::{Secrets, Server, TransportConfig};
use onemcp_protocol::Digest;
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_system::cluster_state::ClusterState;
use parking_lot::RwLock;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::apps::{AppInstances, Lease};
use crate::cache::Stamp;
use crate::context::UpstreamContext;
use crate::error::UpstreamError;
use crate::instance::Instance;
use crate::protocol::PendingCall;
use crate::retry::{CallFailure, Freshness};
use crate::subscription::watch_resource;
use crate::upstream::Upstream;
use crate::{
    CallErrorKind, Features, Listing, Settings, State, Status, Target, ToolCall, ToolReply, messages, oauth,
    retry,
};

/// How often to check the cache for changes by other processes, and app sessions' servers for idleness.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(1);
/// A cached listing that is older than this is checked in the background when a relay starts.
const MAX_LISTING_AGE: Duration = Duration::from_hours(24);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(6);

/// Every upstream server of a relay. Clones share them, and dropping the last stops them.
#[derive(Clone)]
pub struct Upstreams(Arc<Shared>);

struct Shared {
    context: Arc<UpstreamContext>,
    entries: RwLock<BTreeMap<String, ConfiguredServer>>,
    apps: AppInstances,
    maintenance: Once,
}

#[derive(Clone)]
struct ConfiguredServer {
    /// The operator's instance.
    instance: Arc<Instance>,
    server: Arc<Server>,
}

impl ConfiguredServer {
    fn check_approval(&self, call: &ToolCall<'_>) -> Result<(), ScriptError> {
        if call.approved_entry.is_some_and(|approved| approved.transport != self.server.transport) {
            return Err(policy_error(format!(
                "The entry of {} changed during this run, so the approval does not cover it. Run the call again.",
                call.target.server
            )));
        }
        Ok(())
    }

    /// Returns the ID of the app session if it has an instance of its own.
    fn find_owner<'a>(&self, target: Target<'a>) -> Option<&'a str> {
        let is_shared = self.server.shared || matches!(self.server.transport, TransportConfig::OpenApi(_));
        target.app_session.filter(|_| !is_shared || target.session_headers.is_some())
    }

    async fn check_access(&self, target: Target<'_>) -> Result<(), ScriptError> {
        let (name, tokens) = (target.server, self.instance.upstream.tokens.as_ref());
        if let Some(tokens) = tokens.filter(|_| target.app_session.is_some()) {
            Box::pin(tokens.synchronize()).await;
        }
        if target.app_session.is_some()
            && target.session_headers.is_none()
            && !self.server.apps
            && tokens.is_some_and(|tokens| tokens.saved_token().is_some())
        {
            return Err(policy_error(format!(
                "{name} has the operator's OAuth login. App sessions may use it only if its entry has \"apps\": true."
            )));
        }
        Ok(())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.context.stopping.cancel();
    }
}

impl Upstreams {
    /// `home` holds the cache and the OAuth tokens.
    pub fn new(home: &Path, settings: Settings) -> Self {
        let context = Arc::new(UpstreamContext::new(home, settings));
        Self(Arc::new(Shared {
            context,
            entries: RwLock::default(),
            apps: AppInstances::default(),
            maintenance: Once::new(),
        }))
    }

    /// Keeps the OAuth logins in `cluster`. Call it before [`Self::configure`].
    pub fn share_logins(&self, cluster: Arc<dyn ClusterState>) {
        let _ = self.0.context.cluster.set(cluster);
    }

    pub fn set_settings(&self, settings: Settings) {
        *self.0.context.settings.write() = settings;
    }

    /// Replaces the set of servers without waiting for any. Unchanged entries keep their connections; a
    /// removed entry's connection closes after its pending calls. Must be called inside a tokio runtime.
    pub fn configure(&self, servers: &[Server], secrets: Secrets) {
        let context = &self.0.context;
        *context.secrets.write() = secrets;
        let stamp = context.cache.read_stamp();
        let mut entries = self.0.entries.write();
        let instance_by_fingerprint =
            |entry: &ConfiguredServer| (entry.instance.upstream.fingerprint, entry.instance.clone());
        let mut before: HashMap<_, _> = entries.values().map(instance_by_fingerprint).collect();
        let (mut after, mut cached) = (HashMap::new(), None);
        let mut entry = |server: &Server| {
            let shares_login_url = shares_login_url(server, servers);
            let fingerprint = compute_connection_key(server, shares_login_url);
            let instance = after.entry(fingerprint).or_insert_with(|| {
                // A login belongs to an entry's name, so a renamed entry needs a new instance.
                let is_reusable =
                    before.get(&fingerprint).map(|it| &it.upstream.server).is_some_and(|previous| {
                        (server.login_url().is_none() || previous.name == server.name)
                            && previous.accepts_roots == server.accepts_roots
                    });
                is_reusable.then(|| before.remove(&fingerprint)).flatten().unwrap_or_else(|| {
                    let upstream =
                        Arc::new(Upstream::new(server, fingerprint, shares_login_url, context.clone()));
                    upstream.load_cached(cached.get_or_insert_with(|| context.cache.read()));
                    spawn_probe(Instance::new(upstream, false))
                })
            });
            ConfiguredServer { instance: instance.clone(), server: Arc::new(server.clone()) }
        };
        *entries = servers.iter().map(|server| (server.name.clone(), entry(server))).collect();
        drop(entries);
        before.values().for_each(|removed| drop(removed.stop()));
        self.0.apps.stop_matching(|_, fingerprint, _| before.contains_key(&fingerprint));
        context.notify_change();
        if !servers.is_empty() {
            self.0
                .maintenance
                .call_once(|| drop(tokio::spawn(run_maintenance(Arc::downgrade(&self.0), stamp))));
        }
    }

    /// Returns a server's tools if they are known. The `Arc` is stable while they are unchanged.
    pub fn listing(&self, name: &str) -> Option<Arc<Listing>> {
        self.get_server(name).ok()?.instance.upstream.listing()
    }

    /// Returns a server's tools, starting it and waiting up to [`Settings::start_timeout`] if they are
    /// unknown.
    pub async fn wait_for_listing(&self, name: &str) -> Result<Arc<Listing>, ScriptError> {
        let instance = self.get_server(name)?.instance;
        match instance.upstream.listing() {
            Some(listing) => Ok(listing),
            None => Box::pin(list(name, &instance, Freshness::Connection)).await,
        }
    }

    /// Returns the tools that a server lists for the app session `session_id`, which has its own `headers` for it.
    pub async fn list_for_session(
        &self,
        name: &str,
        session_id: &str,
        headers: &BTreeMap<String, String>,
        force: bool,
    ) -> Result<Arc<Listing>, ScriptError> {
        let lease = self.0.apps.lease(
            session_id,
            &self.get_server(name)?.instance.upstream,
            Some((name, headers)),
        )?;
        Box::pin(list(name, lease.instance(), if force { Freshness::Now } else { Freshness::Connection }))
            .await
    }

    /// Returns a counter of changes to the servers and their listings.
    pub fn subscribe_to_changes(&self) -> watch::Receiver<u64> {
        self.0.context.changes.subscribe()
    }

    /// Returns the status of every server, sorted by name.
    pub fn list_statuses(&self) -> Vec<Status> {
        let status = |(name, ConfiguredServer { instance, .. }): (&String, &ConfiguredServer)| {
            let (state, error) = instance.get_state();
            let known = instance.upstream.known();
            Status {
                name: name.clone(),
                state,
                tools: known.as_ref().map(|known| known.discovery.listing.tools.len()),
                error: error.map(|error| messages::describe_error(name, &error, &self.0.context)),
                stderr: messages::format_stderr(instance),
                revision: known.map(|known| known.discovery.revision.clone()).filter(|text| !text.is_empty()),
            }
        };
        self.0.entries.read().iter().map(status).collect()
    }

    /// Lists a server's tools now and saves them to the cache, from which running relays reload them.
    pub async fn refresh(&self, name: &str) -> Result<Arc<Listing>, ScriptError> {
        let instance = self.get_server(name)?.instance;
        instance.record_result(None);
        let listing = list(name, &instance, Freshness::Published).await?;
        let cache = self.0.context.cache.clone();
        let _ = spawn_blocking(move || cache.save()).await;
        Ok(listing)
    }

    /// Replaces the operator's process or connection of a server, and refreshes its tools.
    pub async fn restart(&self, name: &str) -> Result<Arc<Listing>, ScriptError> {
        if let Some(channel) = self.get_server(name)?.instance.disconnect() {
            // The new process may need a port or a lock that the old one holds.
            let _ = timeout(SHUTDOWN_TIMEOUT, channel.finished()).await;
        }
        self.refresh(name).await
    }

    /// Lists a server's tools again, because one was not found or its `ttlMs` has passed.
    pub async fn revalidate(&self, name: &str) -> Result<Arc<Listing>, ScriptError> {
        Box::pin(list(name, &self.get_server(name)?.instance, Freshness::Now)).await
    }

    /// Returns true if the `ttlMs` of a server's tools has passed, and listing them starts no process.
    pub fn needs_revalidation(&self, name: &str) -> bool {
        self.get_server(name).is_ok_and(|ConfiguredServer { instance, server }| {
            instance.upstream.is_listing_expired()
                && (server.transport.program().is_none() || instance.get_state().0 == State::Connected)
        })
    }

    /// Returns true if the running server has declared that its tools may change.
    pub fn announces_changes(&self, name: &str) -> bool {
        self.get_server(name).is_ok_and(|entry| entry.instance.announces_changes())
    }

    /// Returns a server's resources and prompts as they were last listed.
    pub fn get_cached_features(&self, name: &str) -> Option<Arc<Features>> {
        self.get_server(name).ok()?.instance.upstream.features()
    }

    /// Returns a server's resources and prompts. A stopped server is started only if they are unknown or `force` is set.
    pub async fn list_features(&self, target: Target<'_>, force: bool) -> Result<Arc<Features>, ScriptError> {
        let entry = self.get_server(target.server)?;
        entry.check_access(target).await?;
        let is_live =
            force || entry.find_owner(target).is_some() || entry.instance.get_state().0 == State::Connected;
        let is_current = |cached: &Arc<Features>| !is_live || !cached.capabilities.has_lists();
        if let Some(cached) = entry.instance.upstream.features().filter(is_current) {
            return Ok(cached);
        }
        let (instance, _lease) = self.select_instance(&entry, target)?;
        let features = async { instance.list_features(&*instance.get_connection().await?).await };
        Box::pin(features).await.map_err(|error| self.convert_error(target, &error))
    }

    /// Signals each change to any server's resources or prompts.
    pub fn subscribe_to_feature_changes(&self) -> watch::Receiver<()> {
        self.0.context.feature_changes.subscribe()
    }

    /// Returns true if a recent result of the server had a `resource_link` to `uri`.
    pub fn has_link(&self, target: Target<'_>, uri: &str) -> bool {
        self.get_server(target.server).is_ok_and(|entry| match entry.find_owner(target) {
            Some(session) => self.0.apps.has_link(session, &entry.instance.upstream, uri),
            None => entry.instance.links.contains(uri),
        })
    }

    /// Subscribes to a resource. The stream yields each time that it may have changed.
    pub async fn watch_resource(
        &self,
        target: Target<'_>,
        uri: &str,
    ) -> Result<BoxStream<'static, ()>, ScriptError> {
        let entry = self.get_server(target.server)?;
        entry.check_access(target).await?;
        let (instance, lease) = self.select_instance(&entry, target)?;
        let updates = watch_resource(instance, lease, uri).await;
        updates.map(StreamExt::boxed).map_err(|error| self.convert_error(target, &error))
    }

    /// Calls a tool, starting its server if necessary. Dropping the future cancels the call.
    /// `before_send` is awaited once the call has left every queue. If it fails, the call is not sent.
    pub async fn call(
        &self,
        call: ToolCall<'_>,
        before_send: impl Future<Output = Result<(), ScriptError>>,
    ) -> Result<ToolReply, (CallErrorKind, ScriptError)> {
        let reject = |error| (CallErrorKind::Failed, error);
        let target = call.target;
        let entry = self.get_server(target.server).map_err(reject)?;
        entry.check_approval(&call).map_err(reject)?;
        entry.check_access(target).await.map_err(reject)?;
        let mut pending_call = PendingCall::new(&call).ok_or_else(|| {
            let (server, tool) = (target.server, call.tool);
            reject(ScriptError::new(
                ErrorName::TypeError,
                format!("{server}.{tool} takes one object of named arguments."),
            ))
        })?;
        let (instance, _lease) = self.select_instance(&entry, target).map_err(reject)?;
        let mut before_send = Some(before_send);
        let reply = async {
            match retry::call(&instance, &mut pending_call, &call, false, &mut before_send).await {
                // Clients with other roots get an instance of their own.
                Err(CallFailure { error: UpstreamError::RootsConflict(roots), .. }) => {
                    let owner = format!("roots {}", serde_json::Value::from(roots));
                    let lease =
                        self.0.apps.lease(&owner, &entry.instance.upstream, None).map_err(|error| {
                            CallFailure {
                                error: UpstreamError::Withheld(Box::new(error)),
                                may_have_run: false,
                            }
                        })?;
                    Box::pin(retry::call(lease.instance(), &mut pending_call, &call, true, &mut before_send))
                        .await
                }
                result => result,
            }
        };
        let result = match entry.server.call_timeout {
            None => reply.await,
            Some(limit) => Box::pin(timeout(limit, reply)).await.unwrap_or_else(|_| {
                let cause = format!("did not answer within {} ms (callTimeoutMs)", limit.as_millis());
                Err(CallFailure { error: UpstreamError::ReplyLost(cause), may_have_run: true })
            }),
        };
        result.map_err(|failure| (failure.classify(), messages::call_error(&call, &failure, &instance)))
    }

    /// Stops an app session's dedicated servers.
    pub async fn end_session(&self, id: &str) {
        let channels = self.0.apps.stop_matching(|session, _, _| session == id);
        channels.iter().for_each(|channel| {
            channel.dispatcher.close(UpstreamError::Fatal("was stopped, as its session has ended".into()))
        });
        for channel in channels {
            channel.finished().await;
        }
    }

    /// Ends every session and process, and finishes writing the cache.
    pub async fn shutdown(&self) {
        let context = &self.0.context;
        context.stopping.cancel();
        context.tasks.close();
        let _ = timeout(SHUTDOWN_TIMEOUT, context.tasks.wait()).await;
    }

    /// Logs in to a server with OAuth, then refreshes its tools. `open_url` receives the authorization URL.
    pub async fn login(&self, name: &str, open_url: impl FnOnce(&str) + Send) -> Result<(), ScriptError> {
        let instance = self.get_server(name)?.instance;
        // A self-hosted server must stay running for the whole flow.
        let _host = Box::pin(oauth::login(&instance.upstream, open_url))
            .await
            .map_err(|error| messages::unavailable_error(name, &error, &instance))?;
        self.refresh(name).await.map(drop)
    }

    /// Deletes a server's tokens. Returns false if there were none.
    pub async fn logout(&self, name: &str) -> Result<bool, ScriptError> {
        let instance = self.get_server(name)?.instance;
        let Some(tokens) = &instance.upstream.tokens else { return Ok(false) };
        tokens.delete().await.map_err(|error| messages::unavailable_error(name, &error, &instance))
    }

    /// The instance stays running while its lease is held.
    fn select_instance(
        &self,
        entry: &ConfiguredServer,
        target: Target<'_>,
    ) -> Result<(Arc<Instance>, Option<Lease>), ScriptError> {
        let Some(session) = entry.find_owner(target) else { return Ok((entry.instance.clone(), None)) };
        let own_entry = target.session_headers.map(|headers| (target.server, headers));
        let lease = self.0.apps.lease(session, &entry.instance.upstream, own_entry)?;
        Ok((lease.instance().clone(), Some(lease)))
    }

    fn convert_error(&self, target: Target<'_>, error: &UpstreamError) -> ScriptError {
        ScriptError::new(
            ErrorName::UpstreamError,
            messages::describe_error(target.server, error, &self.0.context),
        )
    }

    fn get_server(&self, name: &str) -> Result<ConfiguredServer, ScriptError> {
        let entry = self.0.entries.read().get(name).cloned();
        entry.ok_or_else(|| {
            ScriptError::new(ErrorName::UpstreamError, format!("No server is named {name:?}."))
        })
    }
}

/// Returns true if `server` and another of `servers` can have different accounts on one URL. A self-hosted
/// server has one process, and therefore one login.
fn shares_login_url(server: &Server, servers: &[Server]) -> bool {
    let has_same_url = |other: &Server| other.name != server.name && other.login_url() == server.login_url();
    server.login_url().is_some() && server.transport.program().is_none() && servers.iter().any(has_same_url)
}

/// Returns a hash that is equal for entries that share a connection.
fn compute_connection_key(server: &Server, shares_login_url: bool) -> Digest {
    match (shares_login_url.then_some(&server.name), server.concurrency, server.start_timeout) {
        (None, None, None) => server.fingerprint(),
        differences => Digest::of(serde_json::json!([server.fingerprint(), differences]).to_string()),
    }
}

async fn list(
    name: &str,
    instance: &Arc<Instance>,
    freshness: Freshness,
) -> Result<Arc<Listing>, ScriptError> {
    instance
        .with_start_timeout(retry::list(instance, freshness))
        .await
        .map_err(|error| messages::unavailable_error(name, &error, instance))
}

fn spawn_probe(instance: Arc<Instance>) -> Arc<Instance> {
    let oldest = onemcp_system::time::now().saturating_sub(MAX_LISTING_AGE).as_millis() as u64;
    let saved_at = instance.upstream.known().map(|known| known.discovery.saved_at);
    if instance.upstream.context.settings.read().probe && saved_at < Some(oldest) {
        let instance = instance.clone();
        tokio::spawn(async move {
            instance.ended.run_until_cancelled(retry::probe(&instance, saved_at.is_some())).await
        });
    }
    instance
}

async fn run_maintenance(shared: Weak<Shared>, mut seen: Stamp) {
    loop {
        sleep(MAINTENANCE_INTERVAL).await;
        let Some(shared) = shared.upgrade() else { return };
        let idle_timeout = shared.context.settings.read().app_idle;
        shared.apps.stop_matching(|_, _, idle| idle > idle_timeout);
        let list_tokens = |entry: &ConfiguredServer| entry.instance.upstream.tokens.clone();
        let logins: Vec<_> = shared.entries.read().values().filter_map(list_tokens).collect();
        for tokens in logins {
            tokens.publish_local_change().await;
        }
        if std::mem::replace(&mut seen, shared.context.cache.read_stamp()) != seen {
            let _ = spawn_blocking(move || {
                let cached = shared.context.cache.read();
                let entries: Vec<_> = shared.entries.read().values().cloned().collect();
                let renewed = entries.iter().filter(|entry| entry.instance.upstream.load_cached(&cached));
                renewed.for_each(|entry| entry.instance.record_result(None));
            })
            .await;
        }
    }
}
