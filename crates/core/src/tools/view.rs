//! The tools that one request may see: the catalog filtered by its policy, with its session's own tools.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use onemcp_catalog::{Catalog, Query, SANDBOX_STUB, SANDBOX_STUB_FILE, Server, Shapes, Tool};
use onemcp_config::{SkipReason, SkippedServer};
use onemcp_protocol::Blob;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{ErrorName, Payload, ScriptError};
use onemcp_text::fold_name;
use onemcp_vfs::{FileVersions, Generated, Vfs};

use super::registry::ToolRegistry;
use crate::config::is_config_error;
use crate::context::RequestContext;
use crate::session::{RequestBinding, SessionHandle};

/// For this long after the config is loaded, a search that already has hits waits for servers that are starting.
const STARTUP_GRACE_PERIOD: Duration = Duration::from_secs(4);

/// How long a search waits for a server whose listing has expired.
const REVALIDATION_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ToolView {
    pub(super) registry: Arc<ToolRegistry>,
    context: Arc<RequestContext>,
    file_versions: FileVersions,
}

/// Returns true if `policy` allows calling `tool`, possibly with approval. Other tools are never shown.
pub fn is_tool_permitted(policy: &Policy, tool: &Tool) -> bool {
    policy.check_server(tool.server()).is_ok() && policy.check_tool(&tool.spellings(), false).is_ok()
}

impl ToolView {
    pub fn new(registry: Arc<ToolRegistry>, context: RequestContext) -> Arc<Self> {
        Arc::new(Self { registry, context: Arc::new(context), file_versions: FileVersions::default() })
    }

    /// Creates the view of `session` under the current config.
    pub fn for_session(registry: &Arc<ToolRegistry>, session: SessionHandle) -> Arc<Self> {
        Self::for_request(registry, session, RequestBinding::default())
    }

    pub fn for_request(
        registry: &Arc<ToolRegistry>,
        session: SessionHandle,
        binding: RequestBinding,
    ) -> Arc<Self> {
        Self::new(
            registry.clone(),
            RequestContext::new(registry.current_config(), session).with_binding(binding),
        )
    }

    pub fn context(&self) -> &Arc<RequestContext> {
        &self.context
    }

    /// Returns the current catalog, including the session's own tools. It is not filtered by policy, except that
    /// it lacks the servers that the request's token does not allow.
    pub fn get_catalog(&self) -> Arc<Catalog> {
        let configured = self.registry.get_catalog(self.context.config());
        let (session, app_server) = (self.context.session(), self.context.get_app_server());
        if self.context.token().is_some() {
            let is_visible = |server: &&Arc<Server>| self.is_server_permitted(server.name());
            return Arc::new(Catalog::new(configured.servers().iter().filter(is_visible).cloned().collect()));
        }
        if app_server.is_none() && session.options().servers.is_empty() {
            return configured;
        }
        let select =
            |server: &Arc<Server>| session.find_own_server(server.name()).unwrap_or_else(|| server.clone());
        Arc::new(Catalog::new(configured.servers().iter().map(select).chain(app_server).collect()))
    }

    /// Returns the latest definition of `tool`, which differs if its server has listed its tools again.
    pub(crate) fn find_latest_tool(&self, tool: &Arc<Tool>) -> Arc<Tool> {
        // The current config is used because the registry caches only one catalog.
        let catalog = self.registry.get_catalog(&self.registry.current_config());
        let own_server = self.context.session().find_own_server(tool.server());
        let latest = own_server
            .as_ref()
            .or(catalog.server(tool.server()))
            .and_then(|server| server.resolve(tool.name(), |_| false).ok());
        latest.filter(|latest| latest.name() == tool.name()).unwrap_or(tool).clone()
    }

    pub fn shapes(&self) -> &Shapes {
        let session = self.context.session();
        if session.is_operators() { self.registry.operator_shapes() } else { session.shapes() }
    }

    pub fn is_permitted(&self, tool: &Tool) -> bool {
        tool.routine_usage().is_some() || is_tool_permitted(self.context.policy(), tool)
    }

    pub(crate) fn is_server_permitted(&self, server: &str) -> bool {
        self.context.policy().check_server(server).is_ok()
    }

    /// Resolves `property` to a tool of `server`. An error suggests only permitted tools.
    pub(crate) fn resolve_tool<'a>(
        &self,
        server: &'a Server,
        property: &str,
    ) -> Result<&'a Arc<Tool>, ScriptError> {
        let is_visible = |tool: &Tool| self.is_permitted(tool);
        match server.resolve(property, is_visible) {
            // A token's holder does not learn which other tools exist.
            Ok(tool) if self.context.token().is_some() && !is_visible(tool) => {
                Err(server.unknown_tool_error(property, is_visible))
            }
            Ok(tool) => Ok(tool),
            Err(error) => {
                self.context.policy().check_server(server.name())?;
                let listing = self.registry.upstreams().listing(server.name()).unwrap_or_default();
                let unsupported =
                    listing.unsupported.iter().find(|(name, _)| fold_name(name) == fold_name(property));
                Err(unsupported.map_or(error, |(name, reason)| {
                    ScriptError::new(
                        ErrorName::TypeError,
                        format!("{}.{name} is not supported: {reason}.", server.name()),
                    )
                }))
            }
        }
    }

    /// Lists the tools of the permitted server `name` again. If that fails, the last listing stays.
    pub(crate) async fn refresh_server(&self, name: &str) {
        let session = self.context.session();
        let Some(entry) = self.context.config().find_server(name).filter(|_| self.is_server_permitted(name))
        else {
            return;
        };
        let _ = match session.find_headers(name) {
            Some(headers) => self.registry.list_for_session(entry, session, headers, true).await,
            None => self.registry.upstreams().revalidate(name).await.map(drop),
        };
    }

    /// Returns the error for an unknown server `name`. It suggests only permitted servers and tools.
    pub(crate) fn unknown_server_error(&self, catalog: &Catalog, name: &str) -> ScriptError {
        catalog.unknown_server_error(
            name,
            |server| self.is_server_permitted(server.name()),
            |tool| self.is_permitted(tool),
        )
    }

    /// Iterates over the skipped config entries, except those that the session's or the run's policy denies.
    pub(crate) fn list_skipped_servers(&self) -> impl Iterator<Item = &SkippedServer> {
        let is_visible = |server: &&SkippedServer| {
            (server.kind == SkipReason::Denied && self.context.token().is_none())
                || self.is_server_permitted(&server.name)
        };
        self.context.config().skipped_servers.iter().filter(is_visible)
    }

    /// Returns the session's filesystem, with the stubs of the permitted tools in `/tools`.
    pub fn open_vfs<'a>(self: &'a Arc<Self>, cwd: &'a str) -> Vfs<'a> {
        Vfs {
            files: self.context.session().files(),
            policy: self.context.policy(),
            cwd,
            tools: self.clone(),
            routines: Some(self.context.session().routines()),
            versions: self.file_versions.clone(),
        }
    }

    /// Reads up to `max_bytes` from the start of a file, or the whole file if that is `None`.
    pub async fn read_bytes(
        self: &Arc<Self>,
        path: String,
        max_bytes: Option<u64>,
    ) -> Result<Blob, ScriptError> {
        match self
            .open_vfs("/")
            .apply(FileRequest::Read { path, offset: 0, length: max_bytes, text: false })
            .await?
        {
            Payload::Bytes(bytes) => Ok(bytes),
            _ => unreachable!("a binary read returns bytes"),
        }
    }

    /// Waits until the tools of each permitted server in `names` are known, and fails if one is unavailable.
    pub(crate) async fn require_servers(&self, names: &BTreeSet<&str>) -> Result<(), ScriptError> {
        let unlisted = self.list_unlisted_servers().filter(|name| names.contains(name));
        futures::future::try_join_all(unlisted.map(|name| self.wait_until_listed(name))).await.map(drop)
    }

    /// Waits for servers that are starting. Those that `text` mentions get up to `relay.serverStartMs`. The others
    /// are awaited only shortly after the config is loaded, and more briefly once `has_results` returns true.
    pub async fn wait_for_servers(&self, text: &str, has_results: impl Fn() -> bool) {
        let config = self.context.config();
        let (mentioned, others): (Vec<_>, Vec<_>) = self.list_unlisted_servers().partition(|name| {
            // Only a request makes a server list its tools for a session's own headers.
            text.to_lowercase().contains(&name.to_lowercase())
                || self.context.session().find_headers(name).is_some()
        });
        join_all(mentioned.iter().map(|name| self.wait_until_listed(name))).await;
        let mut starting: FuturesUnordered<_> =
            others.into_iter().map(|name| self.wait_until_listed(name)).collect();
        let start_timeout = Duration::from_millis(config.relay.server_start_ms);
        while !starting.is_empty() {
            let timeout = if has_results() { STARTUP_GRACE_PERIOD.min(start_timeout) } else { start_timeout };
            if tokio::time::timeout_at(config.loaded_at() + timeout, starting.next()).await.is_err() {
                break;
            }
        }
    }

    /// Returns the catalog with the saved routines, once the servers that `query` may need have started.
    pub(crate) async fn load_search_catalog(self: &Arc<Self>, query: &str) -> Arc<Catalog> {
        let has_results = || !self.get_catalog().search(query, 1, |tool| self.is_permitted(tool)).is_empty();
        self.wait_for_servers(query, has_results).await;
        let expired = self
            .context
            .config()
            .server_names()
            .filter(|name| self.registry.upstreams().needs_revalidation(name));
        let _ = tokio::time::timeout(
            REVALIDATION_TIMEOUT,
            join_all(expired.map(|name| self.refresh_server(name))),
        )
        .await;

        // The search is not a read by the run.
        let vfs = Vfs { versions: FileVersions::default(), ..self.open_vfs("/") };
        match self.registry.routine_index().load(&vfs).await {
            Some(routines) => Arc::new(Catalog::new([self.get_catalog().servers(), &[routines]].concat())),
            None => self.get_catalog(),
        }
    }

    /// Returns `text` with its similarity to each tool of `catalog`, if a search model is ready.
    pub async fn create_query<'a>(&self, catalog: &Catalog, text: &'a str) -> Query<'a> {
        let similarities = self.registry.similarity_index.compare(self.context.config(), catalog, text).await;
        Query { text, similarities }
    }

    /// Returns the reply to a tool search, followed by a line for each server that could not be searched.
    pub async fn search(self: &Arc<Self>, query: &str, max_results: Option<usize>) -> String {
        let catalog = self.load_search_catalog(query).await;
        let query = self.create_query(&catalog, query).await;
        let is_new = |server: &Server| self.context.session().try_show_instructions(server.name());
        let mut reply =
            catalog.render(query, max_results, |tool| self.is_permitted(tool), self.shapes(), is_new);
        for line in self.describe_unavailable_servers() {
            reply.extend(["\n", &line]);
        }
        self.context.redact(&reply)
    }

    /// Returns a line for each server whose tools are missing from the catalog.
    pub fn describe_unavailable_servers(&self) -> Vec<String> {
        let describe = |name| match self.registry.find_last_error(name) {
            Some(error) => format!("{name} is unavailable. {}", error.lines().next().unwrap_or_default()),
            None => format!("{name} is still starting. Try again shortly."),
        };
        let invalid = self
            .list_skipped_servers()
            .filter(|server| is_config_error(server))
            .map(|server| server.reason.clone());
        self.list_unlisted_servers()
            .map(describe)
            .chain(invalid)
            .chain(self.context.config().consent_notice().filter(|_| self.context.token().is_none()))
            .collect()
    }

    pub(super) fn is_listed(&self, name: &str) -> bool {
        let session = self.context.session();
        match session.find_headers(name) {
            Some(_) => session.find_own_server(name).is_some(),
            None => self.registry.is_listed(name),
        }
    }

    async fn wait_until_listed(&self, name: &str) -> Result<(), ScriptError> {
        let session = self.context.session();
        match self.context.config().find_server(name).zip(session.find_headers(name)) {
            Some((entry, headers)) => self.registry.list_for_session(entry, session, headers, false).await,
            None => self.registry.wait_until_listed(name).await,
        }
    }

    /// Iterates over the permitted servers whose tools are not known yet.
    fn list_unlisted_servers(&self) -> impl Iterator<Item = &str> {
        self.context
            .config()
            .server_names()
            .filter(|name| !self.is_listed(name) && self.is_server_permitted(name))
    }
}

/// The stub files in `/tools`.
impl Generated for ToolView {
    fn names(&self) -> Vec<String> {
        let catalog = self.get_catalog();
        let stubs =
            catalog.stubs().iter().filter(|(_, tool)| self.is_permitted(tool)).map(|(name, _)| name.clone());
        stubs.chain([SANDBOX_STUB_FILE.into()]).collect()
    }

    fn text(&self, name: &str) -> Option<String> {
        if name == SANDBOX_STUB_FILE {
            return Some(SANDBOX_STUB.into());
        }
        let catalog = self.get_catalog();
        let tool = catalog.stubs().get(name).filter(|tool| self.is_permitted(tool))?;
        Some(self.context.redact(&tool.stub(self.shapes().get(tool).as_deref())))
    }
}
