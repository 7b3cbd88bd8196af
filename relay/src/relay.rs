//! Builds the relay's object graph, and runs its background tasks and shutdown.
//!
//! Only the command line holds a [`Relay`]. Every other part receives just the services that it uses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::Router;
use futures::StreamExt;
use onemcp_cluster::{Cluster, EngineHost};
use onemcp_config::{Config, Loader};
use onemcp_core::admission::Admission;
use onemcp_core::broker::{ApprovalStore, BrokerServices, ConsoleApprovals, DownloadStore};
use onemcp_core::config::LiveConfig;
use onemcp_core::context::RequestContext;
use onemcp_core::executor::{Backend, Executor, TabRegistry};
use onemcp_core::record::{RunStore, SqliteRunStore};
use onemcp_core::run::{AttemptRunner, RunService};
use onemcp_core::run_log::RunHistory;
use onemcp_core::session::{DiskSessionStore, SessionError, SessionHandle, SessionRegistry, SessionStore};
use onemcp_core::tokens::TokenStore;
use onemcp_core::tools::{ToolRegistry, ToolView};
use onemcp_egress::Egress;
use onemcp_embedding::ProcessKind;
use onemcp_sandbox::Sandbox;
use onemcp_system::memory::PROCESS_BUDGET;
use onemcp_upstream::{Settings, Upstreams};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::http::{
    Authenticator, HttpOptions, HttpServices, McpEndpoint, build_router, format_download_path,
};
use crate::keys::{ApiToken, load_signer};
use crate::mcp::McpHandler;
use crate::reloader::ConfigReloader;
use crate::telemetry::{MetricsExporter, inject_trace_context};

/// How long active runs may continue after the relay is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
/// How long runs have to report after they are cancelled.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Relay {
    config: Arc<LiveConfig>,
    /// `None` for one command.
    reloader: Option<Arc<ConfigReloader>>,
    upstreams: Upstreams,
    sandbox: Arc<Sandbox>,
    sessions: Arc<SessionRegistry>,
    tool_registry: Arc<ToolRegistry>,
    admission: Arc<Admission>,
    history: Arc<RunHistory>,
    tabs: Arc<TabRegistry>,
    console_approvals: Arc<ConsoleApprovals>,
    approval_store: Arc<ApprovalStore>,
    token_store: TokenStore,
    downloads: Arc<DownloadStore>,
    runs: Arc<RunService>,
    mcp_handler: McpHandler,
    cluster: Option<Arc<Cluster>>,
    /// Cancelled once runs have drained. Event streams end on it.
    closed: CancellationToken,
}

impl Relay {
    /// Builds a relay for one command. It starts only the servers that it needs and has no background tasks.
    pub fn for_command(config: Config) -> anyhow::Result<Self> {
        Self::build(config, None, ProcessKind::Command)
    }

    /// Builds a long-running relay, which reloads its config and expires sessions.
    pub fn for_serving(config: Config, loader: Loader, cluster: Option<Cluster>) -> anyhow::Result<Self> {
        let mut relay = Self::build(config, cluster, ProcessKind::Relay)?;
        relay.reloader = Some(ConfigReloader::start(loader, relay.config.clone(), relay.upstreams.clone()));
        tokio::spawn(expire_sessions(relay.sessions.clone(), relay.upstreams.clone()));
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        tokio::spawn(crate::heap::limit_retained_memory());
        tokio::spawn(keep_warm(relay.sandbox.clone(), relay.tool_registry.clone()));
        Ok(relay)
    }

    fn build(config: Config, cluster: Option<Cluster>, process_kind: ProcessKind) -> anyhow::Result<Self> {
        let probe = process_kind == ProcessKind::Relay;
        PROCESS_BUDGET.set_limit(config.relay.max_memory_mb);
        let signer = load_signer(&config.signing_key_path)?;
        let upstreams = Upstreams::new(&config.home, Settings { probe, ..Settings::from(&config) });
        let shared_state = cluster.as_ref().map(Cluster::shared_state);
        shared_state.iter().for_each(|state| upstreams.share_logins(state.clone()));
        upstreams.configure(&config.servers, config.secrets());
        let token_store = TokenStore::new(&config.home, shared_state.clone());
        let sandbox = Sandbox::new(u32::try_from(config.relay.max_runs)?, &PROCESS_BUDGET);
        let sandbox = Arc::new(sandbox.map_err(|halt| anyhow!("{halt:?}"))?);
        let (session_store, run_store): (Arc<dyn SessionStore>, Arc<dyn RunStore>) = match &cluster {
            Some(cluster) => (cluster.session_store(), cluster.run_store()),
            None => {
                (Arc::new(DiskSessionStore::new(&config.home)), Arc::new(SqliteRunStore::new(&config.home)))
            }
        };
        let sessions = Arc::new(SessionRegistry::new(&config, session_store));
        let console_approvals = Arc::<ConsoleApprovals>::default();
        let approval_store = Arc::new(ApprovalStore::new(&config.home, shared_state));
        if let Err(error) = approval_store.migrate(&config) {
            tracing::warn!("cannot update approvals.json: {error:#}");
        }
        let downloads = Arc::new(DownloadStore::new(sessions.clone()));
        let broker_services = BrokerServices {
            downloads: downloads.clone(),
            upstreams: upstreams.clone(),
            egress: Egress::new(),
            approval_store: approval_store.clone(),
            console_approvals: console_approvals.clone(),
            inject_trace_context,
        };
        let config = Arc::new(LiveConfig::new(config, signer.public_key())?);
        let tool_registry = Arc::new(ToolRegistry::new(upstreams.clone(), config.clone(), process_kind));
        let (admission, history, tabs) =
            (Arc::<Admission>::default(), Arc::<RunHistory>::default(), Arc::<TabRegistry>::default());
        let backend =
            Backend::new(sandbox.clone(), admission.clone(), cluster.as_ref().map(Cluster::remote_engines));
        let executor = Executor::new(tabs.clone(), backend);
        let runner = AttemptRunner {
            signer,
            sessions: sessions.clone(),
            tool_registry: tool_registry.clone(),
            broker_services: Arc::new(broker_services),
            executor,
        };
        let runs = Arc::new(RunService::new(runner, admission.clone(), history.clone(), run_store));
        let closed = CancellationToken::new();
        let mcp_handler =
            McpHandler::new(config.clone(), sessions.clone(), tool_registry.clone(), runs.clone(), &closed);
        Ok(Self {
            config,
            reloader: None,
            upstreams,
            sandbox,
            sessions,
            tool_registry,
            admission,
            history,
            tabs,
            console_approvals,
            approval_store,
            token_store,
            downloads,
            runs,
            mcp_handler,
            cluster: cluster.map(Arc::new),
            closed,
        })
    }

    pub fn runs(&self) -> &Arc<RunService> {
        &self.runs
    }

    pub fn admission(&self) -> &Arc<Admission> {
        &self.admission
    }

    /// Opens the session `name`, or creates a temporary one.
    pub async fn open_session(&self, name: Option<&str>) -> Result<SessionHandle, SessionError> {
        match name {
            Some(name) => self.sessions.open(name).await,
            None => self.sessions.create_temporary(),
        }
    }

    pub fn create_context(&self, session: SessionHandle) -> RequestContext {
        RequestContext::new(self.config.current(), session)
    }

    pub fn create_tool_view(&self, session: SessionHandle) -> Arc<ToolView> {
        ToolView::for_session(&self.tool_registry, session)
    }

    pub fn mcp_handler(&self) -> &McpHandler {
        &self.mcp_handler
    }

    /// Builds the HTTP routes, and starts serving them to the other replicas of a cluster.
    pub async fn start_http(&self, token: ApiToken, options: HttpOptions) -> anyhow::Result<Router> {
        if options.serves_console {
            self.history.enable();
        }
        let metrics = MetricsExporter::start(
            self.admission.clone(),
            self.sessions.clone(),
            self.sandbox.clone(),
            self.console_approvals.clone(),
        );
        for published in [self.token_store.publish_file().await, self.approval_store.publish_file().await] {
            published
                .unwrap_or_else(|error| tracing::warn!("cannot share a file with the cluster: {error:#}"));
        }
        let authenticator =
            Arc::new(Authenticator::new(token, options.requires_token, self.token_store.clone()));
        let (config, link_signer) = (self.config.clone(), authenticator.clone());
        self.downloads.enable(Box::new(move |download| {
            let base_url =
                config.current().relay.public_url.clone().unwrap_or_else(|| options.format_local_url());
            base_url.trim_end_matches('/').to_owned() + &format_download_path(&link_signer, download)
        }));
        let router = build_router(HttpServices {
            options,
            authenticator,
            config: self.config.clone(),
            reloader: self.reloader.clone().context("only a serving relay has HTTP routes")?,
            token_store: self.token_store.clone(),
            login_errors: Arc::default(),
            sessions: self.sessions.clone(),
            tool_registry: self.tool_registry.clone(),
            upstreams: self.upstreams.clone(),
            runs: self.runs.clone(),
            admission: self.admission.clone(),
            history: self.history.clone(),
            tabs: self.tabs.clone(),
            console_approvals: self.console_approvals.clone(),
            approval_store: self.approval_store.clone(),
            mcp_endpoint: Arc::new(McpEndpoint::new(self.mcp_handler.clone(), self.sessions.clone())),
            session_rate_limiter: Arc::default(),
            metrics: Arc::new(metrics),
            cluster: self.cluster.clone(),
            closed: self.closed.clone(),
        });
        if let Some(cluster) = &self.cluster {
            let engine_host =
                EngineHost::new(self.config.clone(), self.admission.clone(), self.sandbox.clone());
            let (admission, sessions) = (self.admission.clone(), self.sessions.clone());
            let on_lease_lost = move || {
                admission.cancel_all();
                sessions.unload_all();
            };
            cluster.start(router.clone(), engine_host, on_lease_lost).await?;
        }
        Ok(router)
    }

    /// Completes once [`Self::shut_down`] has drained the runs.
    pub fn wait_until_closed(&self) -> impl Future<Output = ()> + use<> {
        self.closed.clone().cancelled_owned()
    }

    /// Rejects new runs, waits for the active ones, then ends the event streams and the upstream servers.
    pub async fn shut_down(&self) {
        self.mcp_handler.abandon_suspended_calls();
        if tokio::time::timeout(DRAIN_TIMEOUT, self.admission.drain()).await.is_err() {
            self.admission.cancel_all();
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.admission.drain()).await;
        }
        self.mcp_handler.abandon_suspended_calls();
        self.runs.flush_records().await;
        self.sessions.renew_active().await;
        if let Some(cluster) = &self.cluster {
            cluster.leave().await;
        }
        self.closed.cancel();
        self.upstreams.shutdown().await;
    }
}

async fn expire_sessions(sessions: Arc<SessionRegistry>, upstreams: Upstreams) {
    loop {
        tokio::time::sleep(sessions.sweep_interval()).await;
        for id in sessions.sweep().await {
            upstreams.end_session(&id).await;
        }
    }
}

/// Starts Wasmtime and builds the search index before the first call needs them, and again after each change.
async fn keep_warm(sandbox: Arc<Sandbox>, tool_registry: Arc<ToolRegistry>) {
    let mut changes = std::pin::pin!(tool_registry.watch_changes());
    loop {
        // Lets the client's first `tools/list`, which needs neither, go first.
        tokio::time::sleep(Duration::from_millis(100)).await;
        let (sandbox, registry) = (sandbox.clone(), tool_registry.clone());
        let _ = spawn_blocking(move || {
            sandbox.warm_up();
            registry.warm_up();
        })
        .await;
        tool_registry.embed_tools().await;
        changes.next().await;
    }
}
