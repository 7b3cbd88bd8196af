//! The tools that one run may call, including those that a server adds while it runs.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use onemcp_catalog::{Catalog, Tool};
use onemcp_protocol::step::ScriptError;
use onemcp_protocol::{APP_SERVER, Grant};
use onemcp_text::fold_name;

use crate::tools::ToolView;

/// How often one run may make servers list their tools again.
const MAX_REFRESHES: u32 = 16;

#[derive(Clone)]
pub(super) struct RunGrants {
    tools: Arc<ToolView>,
    /// The catalog when the run started.
    catalog: Arc<Catalog>,
    grants: Arc<[Grant]>,
    refresh_count: Arc<AtomicU32>,
}

impl RunGrants {
    pub fn new(tools: Arc<ToolView>, grants: Vec<Grant>) -> Self {
        Self { catalog: tools.get_catalog(), tools, grants: grants.into(), refresh_count: Arc::default() }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn resolve_tool(&self, server_name: &str, property: &str) -> Result<Arc<Tool>, ScriptError> {
        let server = self.catalog.server(server_name);
        let server = server.ok_or_else(|| self.tools.unknown_server_error(&self.catalog, server_name))?;
        self.tools.resolve_tool(server, property).cloned().or_else(|error| {
            let latest =
                self.tools.get_catalog().server(server_name).filter(|_| server_name != APP_SERVER).cloned();
            let latest = latest.ok_or(error)?;
            self.tools.resolve_tool(&latest, property).cloned()
        })
    }

    /// Lists the tools of a granted server again if `property` is not one of them.
    pub async fn refresh_on_miss(&self, server_name: &str, property: &str) {
        if self.find_grant(server_name).is_some()
            && self.resolve_tool(server_name, property).is_err()
            && self.refresh_count.fetch_add(1, Relaxed) < MAX_REFRESHES
        {
            Box::pin(self.tools.refresh_server(server_name)).await;
        }
    }

    /// A tool that its server has added since the run started is granted if the source names it, or if all of that
    /// server's tools are granted.
    pub fn includes(&self, tool: &Tool) -> bool {
        let Some(grant) = self.find_grant(tool.server()) else { return false };
        let is_listed = |tool: &Tool| grant.tools.iter().any(|name| name == tool.name());
        is_listed(tool)
            || self.catalog.server(tool.server()).is_some_and(|server| {
                let earlier_tools = server.tools();
                !earlier_tools.iter().any(|earlier| earlier.name() == tool.name())
                    && (grant.tools.iter().any(|name| fold_name(name) == fold_name(tool.name()))
                        || earlier_tools
                            .iter()
                            .all(|earlier| is_listed(earlier) || !self.tools.is_permitted(earlier)))
            })
    }

    fn find_grant(&self, server_name: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.server == server_name)
    }
}
