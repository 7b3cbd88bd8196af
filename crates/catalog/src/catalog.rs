//! The servers that one session can see.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use onemcp_protocol::APP_SERVER;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_text::{fold_name, name_similarity};

use crate::names::globals_among;
use crate::text::{one_line, words};
use crate::{Server, Tool};

const MAX_SUGGESTED_SERVERS: usize = 20;
const MAX_SUGGESTED_TOOLS: usize = 3;

/// A set of servers. It is cheap to construct, because each server caches its derived data.
#[derive(Debug, Default)]
pub struct Catalog {
    servers: Vec<Arc<Server>>,
    stubs: OnceLock<BTreeMap<String, Arc<Tool>>>,
}

impl Catalog {
    /// Creates a catalog. A server whose global collides with another's is replaced by a copy without that
    /// global.
    pub fn new(mut servers: Vec<Arc<Server>>) -> Self {
        let mut seen = HashSet::new();
        if !servers.iter().flat_map(|server| server.globals()).all(|global| seen.insert(global)) {
            let names: Vec<&str> = servers.iter().map(|server| server.name()).collect();
            let deduplicate = |server: &Arc<Server>| match globals_among(server.name(), &names) {
                globals if globals == server.globals() => Arc::clone(server),
                globals => server.with_globals(globals),
            };
            servers = servers.iter().map(deduplicate).collect();
        }
        Self { servers, stubs: OnceLock::new() }
    }

    pub fn servers(&self) -> &[Arc<Server>] {
        &self.servers
    }

    pub fn server(&self, name: &str) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| server.name() == name)
    }

    pub fn server_for_global(&self, global: &str) -> Option<&Arc<Server>> {
        self.servers.iter().find(|server| server.globals().iter().any(|candidate| candidate == global))
    }

    pub fn tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.servers.iter().flat_map(|server| server.tools())
    }

    /// Returns a hint with the signatures of the visible tools that `name` may refer to.
    pub fn suggest_tool_call(&self, name: &str, is_visible: impl Fn(&Tool) -> bool) -> Option<String> {
        let folded_name = fold_name(name);
        // Other clients show a tool as `mcp__server__tool`.
        let bare = folded_name.strip_prefix("mcp").unwrap_or(&folded_name);
        // `jira` may be a tool name prefix, as in `atlassian.jira_search`.
        let matches_name = |tool: &&Arc<Tool>| {
            [tool.name(), tool.qualified_name(), words(tool.name()).next().unwrap_or_default()]
                .into_iter()
                .any(|candidate| fold_name(candidate) == bare)
        };
        let tools: String = self
            .tools()
            .filter(matches_name)
            .filter(|tool| is_visible(tool))
            .take(MAX_SUGGESTED_TOOLS)
            .map(|tool| format!("\n{}", tool.signature(None)))
            .collect();
        (!tools.is_empty()).then(|| format!("A tool is called through its server, as in:{tools}"))
    }

    /// Returns the error for an undefined server `name`, listing the most similar servers first. Only
    /// `usable` servers and visible tools are named.
    pub fn unknown_server_error(
        &self,
        name: &str,
        usable: impl Fn(&Server) -> bool,
        is_visible: impl Fn(&Tool) -> bool,
    ) -> ScriptError {
        let mut candidates: Vec<(f64, String)> = Vec::new();
        for server in self.servers.iter().filter(|server| usable(server)) {
            if server.name() == APP_SERVER {
                candidates.extend(
                    server
                        .tools()
                        .iter()
                        .filter(|tool| is_visible(tool))
                        .map(|tool| (name_similarity(name, tool.name()), tool.call().to_owned())),
                );
            } else {
                candidates.push((name_similarity(name, server.name()), server.call()));
            }
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let names: Vec<&str> =
            candidates.iter().take(MAX_SUGGESTED_SERVERS).map(|(_, call)| call.as_str()).collect();
        let more = if candidates.len() > names.len() { ", …" } else { "" };
        let hint = match names[..] {
            [] => "No server is available".into(),
            _ => self
                .suggest_tool_call(name, is_visible)
                .unwrap_or_else(|| format!("The servers, nearest first: {}{more}", names.join(", "))),
        };
        ScriptError::new(
            ErrorName::ReferenceError,
            format!("{} is not defined, and is not a server. {hint}", one_line(name, 100)),
        )
    }

    /// Returns each tool by its stub file name. The names are unique even when case is ignored.
    pub fn stubs(&self) -> &BTreeMap<String, Arc<Tool>> {
        self.stubs.get_or_init(|| {
            let mut stems: Vec<_> = self.tools().map(|tool| (tool.file_stem(), tool)).collect();
            stems.sort_by_cached_key(|((stem, exact), tool)| {
                (stem.to_ascii_lowercase(), !exact, tool.qualified_name())
            });
            let same = stems.chunk_by(|((a, _), _), ((b, _), _)| a.eq_ignore_ascii_case(b));
            let file = |(index, ((stem, _), tool)): (usize, &((String, bool), &Arc<Tool>))| match index {
                0 => (format!("{stem}.d.ts"), Arc::clone(tool)),
                _ => (format!("{stem}~{}.d.ts", index + 1), Arc::clone(tool)),
            };
            same.flat_map(|group| group.iter().enumerate()).map(file).collect()
        })
    }

    /// Builds the search indexes ahead of the first search.
    pub fn warm_up(&self) {
        for server in &self.servers {
            server.index();
        }
    }
}
