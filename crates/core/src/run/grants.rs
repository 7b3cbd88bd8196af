//! Derives a run's grants from the names in its source, and detects unknown servers and tools before any call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use onemcp_catalog::{Catalog, Server, global_for, is_built_in};
use onemcp_compiler::{Compiled, Member, Reference};
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_protocol::{APP_SERVER, Grant};

use super::hints::describe_missing_global;
use crate::tools::ToolView;

/// A reference to a server or a tool in the source.
struct ToolUse<'a> {
    /// `None` if the script chooses the server at run time.
    server: Option<&'a Arc<Server>>,
    /// `None` if the script chooses the tool at run time, or uses the server as a value.
    tool: Option<&'a str>,
    reference: &'a Reference,
}

pub(super) async fn compute_grants(
    tools: &ToolView,
    compiled: &Compiled,
    source: &str,
) -> Result<Vec<Grant>, ScriptError> {
    let initial_catalog = tools.get_catalog();
    let uses = find_tool_uses(tools, &initial_catalog, compiled)?;
    if uses.is_empty() && !compiled.dynamic_globals {
        return Ok(Vec::new());
    }
    let named_servers = uses.iter().filter_map(|tool_use| Some(tool_use.server?.name())).collect();
    Box::pin(tools.require_servers(&named_servers)).await?;
    if uses.iter().any(|tool_use| tool_use.server.is_none()) {
        Box::pin(tools.wait_for_servers(source, || true)).await;
    }

    let missed_servers = list_missed_servers(tools, &tools.get_catalog(), compiled)?;
    join_all(missed_servers.iter().map(|name| Box::pin(tools.refresh_server(name)))).await;

    // Servers that just started have added their tools.
    let catalog = tools.get_catalog();
    let mut granted: BTreeMap<&str, (&Arc<Server>, BTreeSet<&str>)> = BTreeMap::new();
    let mut expected_tools = Vec::new();
    let mut grant_all = compiled.dynamic_globals;
    for ToolUse { server, tool, reference } in find_tool_uses(tools, &catalog, compiled)? {
        let Some(server) = server else {
            grant_all = true;
            continue;
        };
        if reference.called {
            tools.context().policy().check_server(server.name())?;
        }
        let names = &mut granted.entry(server.name()).or_insert((server, BTreeSet::new())).1;
        match tool.map(|name| tools.resolve_tool(server, name)) {
            None => names.extend(server.tools().iter().map(|tool| tool.name())),
            Some(Ok(tool)) => _ = names.insert(tool.name()),
            Some(Err(error)) if reference.called => {
                let name = tool.unwrap_or_default();
                // An earlier call may add the tool.
                let mut earlier_tools =
                    server.tools().iter().filter(|earlier| names.contains(earlier.name()));
                if !tools.announces_changes(server.name())
                    || server.has_similar_tool(name)
                    || !earlier_tools.any(|earlier| earlier.may_add_tool(name))
                {
                    return Err(append_line_number(error, reference));
                }
                expected_tools.push((server.name(), name));
            }
            Some(Err(_)) => {}
        }
    }
    for server in
        catalog.servers().iter().filter(|server| grant_all && tools.is_server_permitted(server.name()))
    {
        granted.insert(server.name(), (server, server.tools().iter().map(|tool| tool.name()).collect()));
    }
    let grants = granted.into_values().map(|(server, names)| {
        let permitted =
            server.tools().iter().filter(|tool| names.contains(tool.name()) && tools.is_permitted(tool));
        let expected =
            expected_tools.iter().filter(|(owner, _)| *owner == server.name()).map(|(_, name)| *name);
        Grant {
            server: server.name().into(),
            globals: server.globals().to_vec(),
            tools: permitted.map(|tool| tool.name()).chain(expected).map(Into::into).collect(),
        }
    });
    Ok(grants.collect())
}

/// Returns the servers whose listing may be stale, because it lacks a tool that the source calls.
fn list_missed_servers(
    tools: &ToolView,
    catalog: &Catalog,
    compiled: &Compiled,
) -> Result<BTreeSet<String>, ScriptError> {
    let find_miss = |ToolUse { server, tool, reference }: ToolUse<'_>| {
        let (server, tool) = server.zip(tool).filter(|_| reference.called)?;
        tools.resolve_tool(server, tool).is_err().then(|| server.name().to_owned())
    };
    Ok(find_tool_uses(tools, catalog, compiled)?.into_iter().filter_map(find_miss).collect())
}

fn find_tool_uses<'a>(
    tools: &ToolView,
    catalog: &'a Catalog,
    compiled: &'a Compiled,
) -> Result<Vec<ToolUse<'a>>, ScriptError> {
    let get_member = |reference: &'a Reference, index: usize| match reference.members.get(index) {
        Some(Member::Named(name)) => Some(name.as_str()),
        _ => None,
    };
    // A global that the script assigns or tests with `typeof` may be its own.
    let script_globals: BTreeSet<_> = compiled
        .references
        .iter()
        .filter(|reference| reference.assigned || reference.type_of)
        .map(|reference| &reference.root)
        .collect();
    let mut uses = Vec::new();
    for reference in &compiled.references {
        let root = reference.root.as_str();
        let is_method_call = reference.called && !reference.members.is_empty();
        let (server, tool) = if root == APP_SERVER {
            let Some(name) = get_member(reference, 0) else {
                uses.push(ToolUse { server: None, tool: None, reference });
                continue;
            };
            match (
                catalog.server(name).or_else(|| catalog.server_for_global(name)),
                catalog.server(APP_SERVER),
            ) {
                (Some(server), _) => (server, get_member(reference, 1)),
                (None, Some(app_server)) if get_member(reference, 1).is_none_or(|member| member == "raw") => {
                    (app_server, Some(name))
                }
                _ if reference.called => {
                    return Err(describe_unknown_server(tools, catalog, name, reference));
                }
                _ => continue,
            }
        } else if let Some(server) = catalog.server_for_global(root) {
            (server, get_member(reference, 0))
        } else if is_method_call
            && !is_built_in(root)
            && !script_globals.contains(&reference.root)
            && !compiled.dynamic_globals
        {
            return Err(describe_unknown_server(tools, catalog, root, reference));
        } else {
            continue;
        };
        uses.push(ToolUse { server: Some(server), tool, reference });
    }
    Ok(uses)
}

fn describe_unknown_server(
    tools: &ToolView,
    catalog: &Catalog,
    name: &str,
    reference: &Reference,
) -> ScriptError {
    let skipped = tools
        .list_skipped_servers()
        .find(|server| server.name == name || global_for(&server.name).as_deref() == Some(name));
    let error = match skipped {
        Some(server) => ScriptError::new(ErrorName::ReferenceError, &server.reason),
        None if let Some(description) = describe_missing_global(name) => {
            ScriptError::new(ErrorName::ReferenceError, description)
        }
        None => tools.unknown_server_error(catalog, name),
    };
    append_line_number(error, reference)
}

fn append_line_number(error: ScriptError, reference: &Reference) -> ScriptError {
    let module = reference.module.as_ref().map(|path| format!(" of {path}")).unwrap_or_default();
    ScriptError {
        message: format!("{}\n  at line {}{module}. Nothing was run.", error.message, reference.line),
        ..error
    }
}
