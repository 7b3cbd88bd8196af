//! Other clients' restrictions on servers and tools. Invariant: a restriction is kept, or its entry is disabled.

use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::document::{self, Kind, Node};
use crate::error::Diagnostic;
use crate::variables::Environment;
use crate::{ConfigError, ServerEntry};

const INCLUDE_KEYS: [&str; 5] = ["includeTools", "allowedTools", "enabledTools", "enabled_tools", "tools"];
const EXCLUDE_KEYS: [&str; 4] = ["excludeTools", "disabledTools", "disabled_tools", "blockedTools"];
const APPROVAL_MODE_KEYS: [&str; 2] = ["approval_mode", "default_tools_approval_mode"];
const OTHER_KEYS: [&str; 2] = ["askTools", "sandboxEnabled"];

/// Iterates over the keys of an entry that [`apply_entry_restrictions`] reads.
pub(crate) fn list_restriction_keys() -> impl Iterator<Item = &'static str> {
    INCLUDE_KEYS.into_iter().chain(EXCLUDE_KEYS).chain(APPROVAL_MODE_KEYS).chain(OTHER_KEYS)
}

/// Applies the restrictions that are written in the entry `node` itself.
pub(crate) fn apply_entry_restrictions(node: &Node, entry: &mut ServerEntry, warnings: &mut Vec<Diagnostic>) {
    for (key, value) in node.pairs().filter(|(key, _)| list_restriction_keys().any(|known| known == *key)) {
        if apply_entry_restriction(key, value, entry).is_none() {
            entry.disabled = true;
            let message = format!("1mcp cannot enforce this {key:?}, so the entry is disabled.");
            warnings.push(Diagnostic::new(value.line, message));
        }
    }
}

/// Returns `None` if the restriction cannot be expressed.
fn apply_entry_restriction(key: &str, value: &Node, entry: &mut ServerEntry) -> Option<()> {
    match key {
        "sandboxEnabled" => return (value.text() == Some("false")).then_some(()),
        "askTools" => entry.ask_tools.extend(read_names(value)?),
        // Codex has a table of settings for each tool.
        "tools" if matches!(value.kind, Kind::Map(_)) => {
            for (tool, settings) in value.pairs() {
                if settings.text().or(settings.get("enabled").and_then(Node::text)) == Some("false") {
                    entry.exclude_tools.push(tool.into());
                }
                entry.ask_tools.extend(
                    settings.get("approval_mode").filter(|mode| may_prompt(mode)).map(|_| tool.into()),
                );
            }
        }
        _ if APPROVAL_MODE_KEYS.contains(&key) => {
            entry.ask_tools.extend(may_prompt(value).then(|| "*".into()))
        }
        _ if EXCLUDE_KEYS.contains(&key) => entry.exclude_tools.extend(read_names(value)?),
        _ => {
            let names = read_names(value)?;
            if entry.include_tools.as_ref().is_some_and(|earlier| *earlier != names) {
                return None;
            }
            entry.include_tools = Some(names);
        }
    }
    Some(())
}

/// Returns true if Codex prompts for some calls in the approval mode `mode`, regardless of 1mcp's defaults.
fn may_prompt(mode: &Node) -> bool {
    !matches!(mode.text(), Some("auto" | "approve"))
}

/// Reads a list of names, or a single name.
fn read_names(node: &Node) -> Option<Vec<String>> {
    let items = if let Kind::List(items) = &node.kind { items } else { std::slice::from_ref(node) };
    items.iter().map(|item| Some(item.text()?.trim().to_owned())).collect()
}

/// The restrictions that a client's files place on entries from outside of them.
#[derive(Default)]
pub(crate) struct ClientRestrictions {
    disabled_servers: Vec<String>,
    allowed_servers: Option<Vec<String>>,
    /// Claude Code's rules, such as `mcp__github__delete_*`.
    deny_rules: Vec<String>,
    ask_rules: Vec<String>,
    /// Gemini CLI's tool names, with or without a server prefix.
    excluded_tools: Vec<String>,
}

impl ClientRestrictions {
    /// Adds every restriction in `container`, which is a document's root or one of Claude Code's projects.
    pub fn add_container(&mut self, container: &Node) {
        self.add_permissions(container);
        for path in ["disabledMcpServers", "disabledMcpjsonServers", "mcp.excluded", "excludeMCPServers"] {
            self.disabled_servers.extend(find_names(container, path).into_iter().flatten());
        }
        for path in ["excludeTools", "tools.exclude"] {
            self.excluded_tools.extend(find_names(container, path).into_iter().flatten());
        }
        let allowed = find_names(container, "mcp.allowed").or(find_names(container, "allowMCPServers"));
        self.allowed_servers = allowed.or(self.allowed_servers.take());
    }

    /// Adds the `permissions` of Claude Code's settings. Their lists of disabled servers are omitted, because
    /// that is how a user stops the client from starting a server that 1mcp now runs.
    pub fn add_claude_settings(&mut self, paths: &[PathBuf]) -> Result<(), ConfigError> {
        for path in paths {
            if let Some(text) = document::read(path)? {
                self.add_permissions(&document::parse(path, &text.content)?);
            }
        }
        Ok(())
    }

    fn add_permissions(&mut self, container: &Node) {
        self.deny_rules.extend(find_names(container, "permissions.deny").into_iter().flatten());
        self.ask_rules.extend(find_names(container, "permissions.ask").into_iter().flatten());
    }

    /// Adds the restrictions that concern the server `name` to its entry.
    pub fn apply(&self, name: &str, entry: &mut ServerEntry) {
        let is_listed = |names: &Vec<String>| names.iter().any(|listed| listed == name);
        entry.disabled |=
            is_listed(&self.disabled_servers) || !self.allowed_servers.as_ref().is_none_or(is_listed);
        entry.exclude_tools.extend(self.deny_rules.iter().filter_map(|rule| to_tool_glob(rule, name)));
        entry.ask_tools.extend(self.ask_rules.iter().filter_map(|rule| to_tool_glob(rule, name)));
        let prefixes = [format!("{name}__"), format!("mcp_{name}_")];
        entry.exclude_tools.extend(self.excluded_tools.iter().map(|tool| {
            prefixes.iter().find_map(|prefix| tool.strip_prefix(prefix)).unwrap_or(tool).to_owned()
        }));
    }
}

/// Returns the paths of Claude Code's settings for the user and for `project_directory`.
pub(crate) fn list_claude_settings(project_directory: &Path, environment: &Environment) -> Vec<PathBuf> {
    let default_directory = || std::env::home_dir().unwrap_or_default().join(".claude");
    let user_directory = environment("CLAUDE_CONFIG_DIR").map_or_else(default_directory, PathBuf::from);
    let project_files = [".claude/settings.json", ".claude/settings.local.json"];
    project_files
        .map(|file| project_directory.join(file))
        .into_iter()
        .chain([user_directory.join("settings.json")])
        .collect()
}

fn find_names(container: &Node, path: &str) -> Option<Vec<String>> {
    read_names(path.split('.').try_fold(container, Node::get)?)
}

/// Converts a Claude Code rule to a glob over the tools of `server`, if it concerns that server. A rule with an
/// argument pattern covers the whole tool.
fn to_tool_glob(rule: &str, server: &str) -> Option<String> {
    let rule = rule.split_once('(').map_or(rule, |(tool, _)| tool);
    let rule = if rule == "*" { rule } else { rule.strip_prefix("mcp__")? };
    // Claude Code replaces other characters in a server's name with underscores.
    let server = server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if let Some(tool_glob) = rule.strip_prefix(&format!("{server}__")) {
        return Some(tool_glob.to_owned());
    }
    let (server_glob, tool_glob) = rule.split_once("__").unwrap_or((rule, "*"));
    WildMatch::new(server_glob).matches(&server).then(|| tool_glob.to_owned())
}
