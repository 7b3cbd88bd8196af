//! The router's state. Each handler extracts only the services that it uses.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::FromRef;
use onemcp_cluster::Cluster;
use onemcp_core::admission::Admission;
use onemcp_core::broker::{ApprovalStore, ConsoleApprovals};
use onemcp_core::config::LiveConfig;
use onemcp_core::executor::TabRegistry;
use onemcp_core::run::RunService;
use onemcp_core::run_log::RunHistory;
use onemcp_core::session::SessionRegistry;
use onemcp_core::tokens::TokenStore;
use onemcp_core::tools::ToolRegistry;
use onemcp_upstream::Upstreams;
use tokio_util::sync::CancellationToken;

use super::auth::Authenticator;
use super::mcp_endpoint::McpEndpoint;
use super::rate_limit::SessionRateLimiter;
use crate::reloader::ConfigReloader;
use crate::telemetry::MetricsExporter;

/// Why the last login that the console started has failed, by server.
pub type LoginErrors = parking_lot::Mutex<std::collections::HashMap<String, String>>;

#[derive(Clone, Copy)]
pub struct HttpOptions {
    pub address: SocketAddr,
    /// Whether the operator's routes require the API token.
    pub requires_token: bool,
    pub serves_console: bool,
}

impl HttpOptions {
    /// Returns the relay's URL on its own machine.
    pub fn format_local_url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("http://127.0.0.1:{}", self.address.port()),
            false => format!("http://{}", self.address),
        }
    }
}

#[derive(Clone)]
pub(super) struct HttpState(Arc<HttpServices>);

impl HttpState {
    pub fn new(services: HttpServices) -> Self {
        Self(Arc::new(services))
    }
}

/// Declares [`HttpServices`], and makes each of its fields extractable with `State`.
macro_rules! declare_services {
    ($($(#[$attribute:meta])* $field:ident: $service:ty,)*) => {
        pub struct HttpServices {
            $($(#[$attribute])* pub $field: $service,)*
        }

        $(impl FromRef<HttpState> for $service {
            fn from_ref(state: &HttpState) -> Self {
                Clone::clone(&state.0.$field)
            }
        })*
    };
}

declare_services! {
    options: HttpOptions,
    authenticator: Arc<Authenticator>,
    config: Arc<LiveConfig>,
    reloader: Arc<ConfigReloader>,
    token_store: TokenStore,
    login_errors: Arc<LoginErrors>,
    sessions: Arc<SessionRegistry>,
    tool_registry: Arc<ToolRegistry>,
    upstreams: Upstreams,
    runs: Arc<RunService>,
    admission: Arc<Admission>,
    history: Arc<RunHistory>,
    tabs: Arc<TabRegistry>,
    console_approvals: Arc<ConsoleApprovals>,
    approval_store: Arc<ApprovalStore>,
    mcp_endpoint: Arc<McpEndpoint>,
    session_rate_limiter: Arc<SessionRateLimiter>,
    metrics: Arc<MetricsExporter>,
    cluster: Option<Arc<Cluster>>,
    /// Cancelled when the relay closes. Event streams end on it.
    closed: CancellationToken,
}
