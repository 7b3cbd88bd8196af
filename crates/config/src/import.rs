//! Reads the servers configured in other MCP clients.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::document::{self, Kind, Node};
use crate::error::Diagnostic;
use crate::file::list_servers;
use crate::restrictions::{ClientRestrictions, list_claude_settings};
use crate::sources::{SHARED_FILE, canonicalize};
use crate::variables::Environment;
use crate::{ConfigError, Scope, ServerEntry, self_reference};

const CLAUDE_CODE_FILE: &str = ".claude.json";
const GEMINI_FILE: &str = ".gemini/settings.json";

/// A client whose config can be imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    VsCode,
    Codex,
    Gemini,
}

/// Another client's entry, normalized.
pub struct ImportedEntry {
    pub name: String,
    pub entry: ServerEntry,
    pub file: PathBuf,
    /// The scope equivalent to the original entry's.
    pub scope: Scope,
    /// Descriptions of what could not be imported.
    pub notes: Vec<String>,
}

impl Client {
    pub const ALL: [Self; 6] =
        [Self::ClaudeCode, Self::ClaudeDesktop, Self::Cursor, Self::VsCode, Self::Codex, Self::Gemini];

    /// Returns the client's config files. Claude Code's `.mcp.json` is omitted because 1mcp reads it
    /// directly.
    pub fn files(self, cwd: &Path) -> Vec<(PathBuf, Scope)> {
        let home = std::env::home_dir().unwrap_or_default();
        self.files_in(&home, cwd, &|name| std::env::var(name).ok())
    }

    pub(crate) fn files_in(
        self,
        home: &Path,
        cwd: &Path,
        environment: &Environment,
    ) -> Vec<(PathBuf, Scope)> {
        let directory = |variable, default: &str| {
            environment(variable)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
                .unwrap_or(home.join(default))
        };
        let applications = if cfg!(windows) {
            directory("APPDATA", "AppData/Roaming")
        } else if cfg!(target_os = "macos") {
            home.join("Library/Application Support")
        } else {
            directory("XDG_CONFIG_HOME", ".config")
        };
        let (user, project) = match self {
            Self::ClaudeCode => (vec![directory("CLAUDE_CONFIG_DIR", "").join(CLAUDE_CODE_FILE)], None),
            Self::ClaudeDesktop => (vec![applications.join("Claude/claude_desktop_config.json")], None),
            Self::Gemini => (vec![home.join(GEMINI_FILE)], Some(GEMINI_FILE)),
            Self::Cursor => (vec![home.join(".cursor/mcp.json")], Some(".cursor/mcp.json")),
            Self::VsCode => {
                let files =
                    ["Code/User/mcp.json", "Code/User/settings.json", "Code - Insiders/User/mcp.json"];
                (files.map(|file| applications.join(file)).into(), Some(".vscode/mcp.json"))
            }
            Self::Codex => {
                (vec![directory("CODEX_HOME", ".codex").join("config.toml")], Some(".codex/config.toml"))
            }
        };
        let project = project.map(|file| cwd.join(file)).filter(|file| !user.contains(file));
        user.into_iter()
            .map(|file| (file, Scope::User))
            .chain(project.map(|file| (file, Scope::Project)))
            .collect()
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        })
    }
}

/// Reads the entries of a client's file, or none if it does not exist. An invalid entry does not affect the
/// others.
pub fn read_entries(
    file: &Path,
    scope: Scope,
    cwd: &Path,
) -> Result<Vec<Result<ImportedEntry, ConfigError>>, ConfigError> {
    let Some(text) = document::read(file)? else { return Ok(Vec::new()) };
    let root = match file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        true => parse_codex_toml(&text.content)
            .map_err(|diagnostic| document::with_pasting_hint(diagnostic, &text.content).in_file(file))?,
        false => document::parse(file, &text.content)?,
    };
    // Claude Code keys local servers by project path, and older VS Code settings nest servers under `mcp`.
    let cwd = canonicalize(cwd);
    let project = root
        .get("projects")
        .and_then(|all| all.pairs().find(|(path, _)| canonicalize(Path::new(path)) == cwd));
    let containers =
        [(Some(&root), scope), (root.get("mcp"), scope), (project.map(|(_, node)| node), Scope::Local)];
    let mut restrictions = ClientRestrictions::default();
    containers
        .iter()
        .filter_map(|(container, _)| *container)
        .for_each(|container| restrictions.add_container(container));
    if file.ends_with(CLAUDE_CODE_FILE) || file.ends_with(SHARED_FILE) {
        restrictions.add_claude_settings(&list_claude_settings(&cwd, &|name| std::env::var(name).ok()))?;
    }
    let mut found = Vec::new();
    for (container, scope) in
        containers.into_iter().filter_map(|(container, scope)| Some((container?, scope)))
    {
        for listed in list_servers(container).map_err(|diagnostic| diagnostic.in_file(file))? {
            let mut warnings = Vec::new();
            let entry = listed.parse_entry(&mut warnings).map_err(|diagnostic| diagnostic.in_file(file));
            if entry.as_ref().is_ok_and(self_reference::is_relay) {
                continue;
            }
            found.push(entry.map(|mut entry| {
                let mut notes: Vec<_> = warnings
                    .iter()
                    .map(|warning| onemcp_text::escape_unprintable(&warning.message))
                    .collect();
                convert_inputs_to_variables(&mut entry, &mut notes);
                if file.ends_with(GEMINI_FILE) {
                    list_expandable_values(&mut entry).for_each(|text| *text = add_variable_braces(text));
                }
                restrictions.apply(&listed.name, &mut entry);
                ImportedEntry { name: listed.name, entry, file: file.to_owned(), scope, notes }
            }));
        }
    }
    Ok(found)
}

fn list_expandable_values(entry: &mut ServerEntry) -> impl Iterator<Item = &mut String> {
    let ServerEntry { command, args, env, cwd, url, headers, .. } = entry;
    command.iter_mut().chain(args).chain(cwd).chain(url).chain(env.values_mut()).chain(headers.values_mut())
}

/// Converts Gemini CLI's `$VAR` to `${VAR}`.
fn add_variable_braces(text: &str) -> String {
    let mut parts = text.split('$');
    let mut converted = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) =
            part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()));
        let is_variable = name.starts_with(|c: char| !c.is_ascii_digit());
        converted += &if is_variable { format!("${{{name}}}{rest}") } else { format!("${part}") };
    }
    converted
}

/// Escapes `${` in every string of `value`, because Codex does not expand variables.
fn escape_variables(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.replace("${", "$${"),
        Value::Array(items) => items.iter_mut().for_each(escape_variables),
        Value::Object(members) => members.values_mut().for_each(escape_variables),
        _ => {}
    }
}

/// Replaces VS Code prompts such as `${input:api-key}` with variables such as `${API_KEY}`.
fn convert_inputs_to_variables(entry: &mut ServerEntry, notes: &mut Vec<String>) {
    for text in list_expandable_values(entry) {
        while let Some((before, after)) = text.split_once("${input:")
            && let Some((input, after)) = after.split_once('}')
        {
            let name = input.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
            let name =
                if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") };
            notes.push(format!("set the environment variable {name} to what VS Code asked you for."));
            *text = format!("{before}${{{name}}}{after}");
        }
    }
    notes.dedup();
}

/// Converts Codex's TOML to an `mcpServers` document. Codex names environment variables in separate keys.
fn parse_codex_toml(text: &str) -> Result<Node, Diagnostic> {
    let mut config: Value = toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        Diagnostic::new(
            before.map_or(0, |text| text.split('\n').count()),
            format!("not valid TOML: {}.", error.message()),
        )
    })?;
    let mut servers = config.get_mut("mcp_servers").map(Value::take).unwrap_or_default();
    escape_variables(&mut servers);
    for entry in
        servers.as_object_mut().into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_object_mut)
    {
        let mut take = |key| Node::from(&entry.shift_remove(key).unwrap_or_default());
        let object =
            |node: Node| if let Value::Object(pairs) = node.to_json() { pairs } else { Default::default() };
        let variable = |name: &Node| format!("${{{}}}", name.text().unwrap_or_default());
        let (mut env, mut headers) = (object(take("env")), object(take("http_headers")));
        if let Kind::List(names) = take("env_vars").kind {
            for name in names.iter().filter_map(|name| name.get("name").unwrap_or(name).text()) {
                env.entry(name).or_insert(format!("${{{name}:-}}").into());
            }
        }
        // Codex omits such a header if its variable is unset.
        for (header, name) in take("env_http_headers").pairs() {
            headers.insert(header.into(), format!("${{{}:-}}", name.text().unwrap_or_default()).into());
        }
        let token = take("bearer_token_env_var");
        if token.text().is_some_and(|name| !name.is_empty()) {
            headers.insert("Authorization".into(), format!("Bearer {}", variable(&token)).into());
        }
        let scopes = take("scopes").to_json();
        entry.shift_remove("required");
        for (codex_key, key, unit_ms) in [
            ("startup_timeout_ms", "startTimeoutMs", 1.0),
            ("startup_timeout_sec", "startTimeoutMs", 1000.0),
            ("tool_timeout_sec", "callTimeoutMs", 1000.0),
        ] {
            if let Some(timeout) = entry.shift_remove(codex_key) {
                let count = timeout.as_f64().or_else(|| timeout.as_str()?.trim().parse().ok());
                let timeout_ms = count.map(|count| json!((count * unit_ms).ceil() as u64));
                entry.insert(key.into(), timeout_ms.unwrap_or(timeout));
            }
        }
        entry.extend([("env".into(), env.into()), ("headers".into(), headers.into())]);
        if !scopes.is_null()
            && let Some(oauth) = entry.entry("oauth").or_insert(json!({})).as_object_mut()
        {
            oauth.insert("scopes".into(), scopes);
        }
    }
    Ok(Node::from(&json!({ "mcpServers": servers })))
}
