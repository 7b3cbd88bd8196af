//! Invariant: a visitor's tab accesses only what `browser` in the config or in its session's options lists.
//!
//! The visitor sees all of a run's data and can forge its requests, so each request is checked. The check of the
//! source only avoids starting a run that would be moved to the backend anyway.

use std::sync::Arc;

use onemcp_catalog::Tool;
use onemcp_protocol::files::{FileRequest, TOOLS_DIR};
use onemcp_protocol::path::is_within;
use onemcp_protocol::step::{Call, FetchResponse, Payload, ScriptError};
use onemcp_protocol::{APP_SERVER, Blob, Grant};
use onemcp_vfs::VPath;

use crate::context::RequestContext;
use crate::executor::prepared_run::{PreparedRun, SignedProgram};
use crate::session::BrowserAccess;

/// A resource that a script needs and its tab may not access.
#[derive(Debug, thiserror::Error)]
pub(super) enum TabAccessError {
    #[error("the script needs the server \"{0}\", which a visitor's tab may not reach (browser.servers)")]
    Server(String),
    #[error("the script needs the mount {0}, which a visitor's tab may not reach (browser.mounts)")]
    Mount(String),
    #[error("the script needs the network, which a visitor's tab may not reach (browser.network)")]
    Network,
    #[error("the script needs {0}, which its app keeps from tabs (backendOnly)")]
    BackendOnlyTool(String),
    #[error("{0}. Its paths include /tools, which describes every server: name a directory, not /")]
    Stubs(Box<TabAccessError>),
    #[error(transparent)]
    InvalidPath(#[from] ScriptError),
}

type AccessResult = Result<(), TabAccessError>;

/// Checks the grants, paths and network use that the run's source shows.
pub(super) fn check_source_access(run: &PreparedRun) -> AccessResult {
    let Some(access) = VisitorAccess::for_run(run) else { return Ok(()) };
    let SignedProgram { manifest, compiled, .. } = run.program();
    manifest.grants.iter().try_for_each(|grant| access.check_grant(grant))?;
    if compiled.uses_fetch {
        access.check_network()?;
    }
    compiled
        .paths
        .iter()
        .try_for_each(|path| access.check_directories(|directory| is_within(path, directory)))
}

pub(super) fn check_call_access(run: &PreparedRun, call: &Call) -> AccessResult {
    let Some(access) = VisitorAccess::for_run(run) else { return Ok(()) };
    match call {
        // The broker rejects a call outside the grants, but its error suggests other tools.
        Call::Tool { server, tool, .. } => {
            match run.program().manifest.grants.iter().find(|grant| grant.server == *server) {
                None => access.check_catalog(),
                Some(grant) if server == APP_SERVER && !access.is_granted_app_tool(grant, tool) => {
                    access.check_tools(APP_SERVER, |_| true)
                }
                Some(grant) => access.check_grant(grant),
            }
        }
        Call::Fetch(_) => access.check_network(),
        // In an app session it gives only a link to the bytes that the tab sent.
        Call::Export { .. } => Ok(()),
        Call::SearchTools { .. } => access.check_catalog(),
        Call::File(request) => list_paths(request).into_iter().try_for_each(|path| {
            let path = VPath::resolve("/", path)?;
            access.check_directories(|directory| {
                is_within(path.as_str(), directory) || is_within(directory, path.as_str())
            })
        }),
    }
}

/// Masks the credentials in the text of an answer to a visitor's tab.
pub(in crate::executor) fn mask_for_visitor(context: &RequestContext, payload: Payload) -> Payload {
    let mask_bytes = |bytes: Blob| match str::from_utf8(&bytes) {
        Ok(text) => context.mask_credentials(text.into()).into(),
        Err(_) => bytes,
    };
    match payload {
        Payload::None => Payload::None,
        Payload::Text(text) => Payload::Text(context.mask_credentials(text)),
        Payload::Json(text) => Payload::Json(context.mask_credentials(text)),
        Payload::Bytes(bytes) => Payload::Bytes(mask_bytes(bytes)),
        Payload::Response(response) => {
            Payload::Response(Box::new(FetchResponse { body: mask_bytes(response.body), ..*response }))
        }
    }
}

fn list_paths(request: &FileRequest) -> Vec<&str> {
    use FileRequest::{Edit, MakeDir, Read, ReadDir, Remove, Rename, Search, Stat, Write};
    match request {
        Read { path, .. } | Write { path, .. } | Edit { path, .. } | ReadDir { path, .. } => vec![path],
        MakeDir { path } | Stat { path } | Remove { path, .. } => vec![path],
        Rename { from, to } => vec![from, to],
        Search(search) => vec![&search.path],
    }
}

struct VisitorAccess<'a> {
    context: &'a RequestContext,
    allowed: BrowserAccess,
}

impl<'a> VisitorAccess<'a> {
    /// Returns `None` for the operator's tab, which may access everything.
    fn for_run(run: &'a PreparedRun) -> Option<Self> {
        let context = run.context();
        context.session().is_app().then(|| Self { context, allowed: context.get_browser_access() })
    }

    fn check_server(&self, name: &str) -> AccessResult {
        if self.allowed.includes_server(name) { Ok(()) } else { Err(TabAccessError::Server(name.into())) }
    }

    /// Checks the tools of `server` whose names match `is_used`. The session's own tools need no entry.
    fn check_tools(&self, server: &str, is_used: impl Fn(&str) -> bool) -> AccessResult {
        if server != APP_SERVER {
            return self.check_server(server);
        }
        let app_server = self.context.get_app_server();
        let mut tools = app_server.iter().flat_map(|server| server.tools());
        match tools.find(|tool| tool.definition()["backendOnly"] == true && is_used(tool.name())) {
            Some(tool) => Err(TabAccessError::BackendOnlyTool(tool.qualified_name().into())),
            None => Ok(()),
        }
    }

    /// Returns true if `property` resolves to one of the session's own tools that `grant` lists.
    fn is_granted_app_tool(&self, grant: &Grant, property: &str) -> bool {
        let is_granted = |tool: &Arc<Tool>| grant.tools.iter().any(|name| name == tool.name());
        self.context
            .get_app_server()
            .is_some_and(|server| server.resolve(property, |_| true).is_ok_and(is_granted))
    }

    fn check_grant(&self, grant: &Grant) -> AccessResult {
        self.check_tools(&grant.server, |name| grant.tools.iter().any(|granted| granted == name))
    }

    /// Stubs and searches describe every permitted server, so all of them must be accessible.
    fn check_catalog(&self) -> AccessResult {
        let names = self.context.config().server_names().chain([APP_SERVER]);
        names
            .filter(|name| self.context.policy().check_server(name).is_ok())
            .try_for_each(|name| self.check_tools(name, |_| true))
    }

    fn check_network(&self) -> AccessResult {
        if self.allowed.network { Ok(()) } else { Err(TabAccessError::Network) }
    }

    /// Checks `/tools` and each mount for which `is_used` returns true.
    fn check_directories(&self, is_used: impl Fn(&str) -> bool) -> AccessResult {
        if is_used(TOOLS_DIR) {
            self.check_catalog().map_err(|error| TabAccessError::Stubs(error.into()))?;
        }
        for mount in self.context.policy().mounts() {
            let target = VPath::resolve("/", &mount.target)?;
            if is_used(target.as_str()) && !self.allowed.includes_mount(target.as_str()) {
                return Err(TabAccessError::Mount(target.into()));
            }
        }
        Ok(())
    }
}
