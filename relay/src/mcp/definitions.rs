//! `tools/list`. The result depends only on names, never on a server's state, so clients' prompt caches stay valid.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::join_all;
use futures::{Stream, StreamExt};
use onemcp_catalog::globals_among;
use onemcp_config::{Config, TransportConfig};
use onemcp_core::config::{ConfigSnapshot, LiveConfig};
use onemcp_core::session::{RequestBinding, SessionHandle};
use onemcp_core::tools::{ToolRegistry, is_tool_permitted};
use onemcp_packages::STANDARD_PACKAGES;
use onemcp_protocol::Digest;
use onemcp_protocol::policy::{Mount, Policy};
use onemcp_text::truncate_with_ellipsis;
use rmcp::model::Tool;
use tokio_util::sync::CancellationToken;

/// These keep the longest description under the 2 KB at which some clients truncate one.
const MAX_SERVER_LIST_BYTES: usize = 750;
const MAX_GRANT_LIST_BYTES: usize = 200;
/// For this long after the config is loaded, a listing waits for uncached servers that have `direct` tools.
const DIRECT_TOOLS_TIMEOUT: Duration = Duration::from_secs(10);

static BUILT_IN_TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("definitions.json")).expect("definitions.json is valid")
});

pub(super) struct ToolDefinitions {
    config: Arc<LiveConfig>,
    registry: Arc<ToolRegistry>,
    closed: CancellationToken,
}

/// A tool in `tools/list`.
pub(super) enum ListedTool {
    RunJs,
    Read,
    Write,
    Search,
    Direct(Box<DirectTool>),
}

/// An upstream tool that is listed beside the built-in ones.
pub(super) struct DirectTool {
    pub server: String,
    pub tool: String,
    /// Its name is the tool's own, or `SERVER_TOOL` if that is already used.
    pub definition: Tool,
}

impl ToolDefinitions {
    pub fn new(config: Arc<LiveConfig>, registry: Arc<ToolRegistry>, closed: CancellationToken) -> Self {
        Self { config, registry, closed }
    }

    pub fn list_tools(&self, session: Option<&SessionHandle>, origin: &RequestBinding) -> Vec<Tool> {
        let config = self.config.current();
        let servers = describe_servers(&config, session, origin);

        let mut tools = BUILT_IN_TOOLS.clone();
        for tool in &mut tools {
            if let (Some(description), "run_js" | "search") = (&mut tool.description, &*tool.name) {
                description.to_mut().push_str(&servers);
                if tool.name == "run_js" {
                    description.to_mut().push_str(&describe_grants(&config, session, origin));
                }
            }
            if let Some(description) =
                tool.description.as_mut().filter(|_| session.is_some_and(|session| session.is_app()))
            {
                description.to_mut().push_str("\n/local has the files in the user's browser.");
            }
            // The model needs no session handle if the transport provides the session.
            if session.is_some()
                && let Some(properties) = Arc::make_mut(&mut tool.input_schema)["properties"].as_object_mut()
            {
                properties.shift_remove("session");
            }
        }
        tools.extend(self.list_direct_tools(session, origin).into_iter().map(|tool| tool.definition));
        tools
    }

    pub fn find_tool(
        &self,
        name: &str,
        session: Option<&SessionHandle>,
        origin: &RequestBinding,
    ) -> Option<ListedTool> {
        Some(match name {
            "run_js" => ListedTool::RunJs,
            "read" => ListedTool::Read,
            "write" => ListedTool::Write,
            "search" => ListedTool::Search,
            // Release 0.1.0 listed a name with its dots.
            _ => {
                let (mut tools, listed_name) = (self.list_direct_tools(session, origin), sanitize_name(name));
                let index = tools.iter().position(|tool| tool.tool == name && listed_name != name);
                let index =
                    index.or_else(|| tools.iter().position(|tool| tool.definition.name == listed_name))?;
                ListedTool::Direct(tools.swap_remove(index).into())
            }
        })
    }

    pub fn has_direct_tools(&self) -> bool {
        self.config.current().servers.iter().any(|server| !server.direct.is_empty())
    }

    /// Many clients list tools only once, so a direct tool that is missing from the first listing stays missing.
    pub async fn wait_for_direct_tools(&self) {
        let config = self.config.current();
        let servers = config.servers.iter().filter(|server| !server.direct.is_empty());
        let listings = join_all(servers.map(|server| self.registry.wait_until_listed(&server.name)));
        let _ = tokio::time::timeout_at(config.loaded_at() + DIRECT_TOOLS_TIMEOUT, listings).await;
    }

    /// Yields each time the listing changes, until the relay closes. The stream keeps `session` alive.
    pub fn watch_changes(
        self: Arc<Self>,
        session: Option<SessionHandle>,
        origin: RequestBinding,
    ) -> impl Stream<Item = ()> + Send {
        let (changes, closed) = (self.registry.watch_changes(), self.closed.clone().cancelled_owned());
        let hash_listing = move || {
            Digest::of(serde_json::to_vec(&self.list_tools(session.as_ref(), &origin)).unwrap_or_default())
        };
        let mut last_hash = hash_listing();
        changes
            .filter(move |()| {
                std::future::ready(std::mem::replace(&mut last_hash, hash_listing()) != last_hash)
            })
            .take_until(closed)
    }

    fn list_direct_tools(&self, session: Option<&SessionHandle>, origin: &RequestBinding) -> Vec<DirectTool> {
        let config = self.config.current();
        let mut direct_tools: Vec<DirectTool> = Vec::new();
        for entry in config.servers.iter().filter(|entry| !entry.direct.is_empty()) {
            let (policy, catalog) =
                (get_policy(&config, session, origin), self.registry.get_catalog(&config));
            let tools = catalog.server(&entry.name).map(|server| server.tools()).unwrap_or_default();
            let is_direct = |name: &str| entry.direct.iter().any(|direct| direct == "*" || direct == name);
            for tool in tools.iter().filter(|tool| is_direct(tool.name()) && is_tool_permitted(&policy, tool))
            {
                let Ok(mut definition) =
                    serde_json::from_str::<Tool>(&config.redact(&tool.definition().to_string()))
                else {
                    continue;
                };
                let prefixed = format!("{}_{}", entry.name, tool.name());
                let numbered = (2..).map(|number| format!("{number}_{prefixed}"));
                let is_free = |name: &String| {
                    let mut listed =
                        BUILT_IN_TOOLS.iter().chain(direct_tools.iter().map(|other| &other.definition));
                    // A tool that needs no renaming keeps its name.
                    listed.all(|other| other.name != *name)
                        && (name == tool.name() || tools.iter().all(|it| it.name() != name))
                };
                let candidates = [tool.name().to_owned(), prefixed.clone()].into_iter().chain(numbered);
                definition.name =
                    candidates.map(|name| sanitize_name(&name)).find(is_free).unwrap_or_default().into();
                if matches!(entry.transport, TransportConfig::OpenApi(_)) {
                    definition.output_schema = None;
                }
                direct_tools.push(DirectTool {
                    server: entry.name.clone(),
                    tool: tool.name().into(),
                    definition,
                });
            }
        }
        direct_tools
    }
}

/// Replaces the characters that some clients reject in a tool's name.
fn sanitize_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn get_policy(config: &Config, session: Option<&SessionHandle>, origin: &RequestBinding) -> Policy {
    origin.narrow_policy(
        session.map_or_else(|| config.policy.clone(), |session| session.narrow_policy(config)),
        config,
    )
}

/// Returns the lines that give a script's time limit, mounts, hosts and packages.
fn describe_grants(config: &Config, session: Option<&SessionHandle>, origin: &RequestBinding) -> String {
    let (policy, network) = (get_policy(config, session, origin), &config.rules.network);
    let describe_mount =
        |mount: Mount| if mount.readonly { format!("{} (read-only)", mount.target) } else { mount.target };
    let domains = network.allowed_domains.iter().flatten().filter(|domain| policy.check_host(domain).is_ok());
    let standard_packages = STANDARD_PACKAGES.into_iter().map(String::from).filter(|name| {
        !config.npm.dependencies.contains_key(name) && policy.check_standard_package(name).is_ok()
    });
    let lists: [(&str, Vec<String>); 3] = [
        ("The user's directories", policy.mounts().into_iter().map(describe_mount).collect()),
        ("fetch", domains.chain(network.allowed_origins.iter().flatten()).cloned().collect()),
        ("npm packages", config.npm.dependencies.keys().cloned().chain(standard_packages).collect()),
    ];
    let lines = lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(label, items)| {
        format!("\n{label}: {}.", truncate_with_ellipsis(&items.join(", "), MAX_GRANT_LIST_BYTES))
    });
    format!("\nTime limit: {} s.{}", policy.limits().timeout_ms as f64 / 1000.0, lines.collect::<String>())
}

/// Returns the line that lists the permitted servers and the session's own tools, as a script refers to them.
fn describe_servers(
    config: &ConfigSnapshot,
    session: Option<&SessionHandle>,
    origin: &RequestBinding,
) -> String {
    let policy = get_policy(config, session, origin);
    let server_names: Vec<_> = config.server_names().collect();
    let to_expression = |name: &&str| {
        globals_among(name, &server_names).into_iter().next().unwrap_or_else(|| format!("tools[{name:?}]"))
    };
    let mut names: Vec<_> =
        server_names.iter().filter(|name| policy.check_server(name).is_ok()).map(to_expression).collect();
    let app_server = session.and_then(|session| session.apps().get_server(origin));
    names.extend(app_server.iter().flat_map(|server| server.tools()).map(|tool| tool.call().to_owned()));
    let mut line = String::from("\nServers:");
    for (index, name) in names.iter().enumerate() {
        if line.len() + name.len() > MAX_SERVER_LIST_BYTES {
            line += &format!(" and {} more,", names.len() - index);
            break;
        }
        line += &format!(" {name},");
    }
    line =
        if names.is_empty() { format!("{line} none.") } else { format!("{}.", line.trim_end_matches(',')) };
    if !config.pending.is_empty() && origin.token.is_none() {
        line += " Some config is left out until the user runs `1mcp trust`.";
    }
    line
}
