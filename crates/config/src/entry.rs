//! A server entry as written in a config file, accepting the key names of other MCP clients.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};

use onemcp_text::{escape_unprintable, find_most_similar};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checks::check_path_characters;
use crate::document::{Kind, Node};
use crate::error::{Diagnostic, TYPO_SIMILARITY};
use crate::restrictions::{apply_entry_restrictions, list_restriction_keys};
use crate::secrets::is_sensitive;
use crate::{ConfigError, OAuth};

const KEYS: &[&str] = &[
    "title",
    "description",
    "type",
    "command",
    "args",
    "env",
    "envFile",
    "cwd",
    "url",
    "openapi",
    "roots",
    "headers",
    "oauth",
    "shared",
    "apps",
    "concurrency",
    "startTimeoutMs",
    "callTimeoutMs",
    "direct",
    "disabled",
    "enabled",
];

/// Aliases of keys, as (alias, key).
pub(crate) const KEY_ALIASES: &[(&str, &str)] = &[
    ("auth", "oauth"),
    ("transport", "type"),
    ("transportType", "type"),
    ("endpoint", "url"),
    ("serverUrl", "url"),
    ("httpUrl", "url"),
];

/// Keys of other clients that are ignored without a warning.
pub(crate) const IGNORED_KEYS: &[&str] = &[
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "comment",
    "dev",
    "gallery",
    "icon",
    "isActive",
    "note",
    "source",
    "timeout",
    "trust",
    "version",
];

/// The aliases of each transport type. An entry with an unsupported type is skipped without failing the file.
pub(crate) const TYPES: &[(&str, &[&str])] = &[
    ("stdio", &["stdio", "local"]),
    ("http", &["http", "streamableHttp", "streamable-http", "remote"]),
    ("sse", &["sse"]),
    ("ws", &["ws", "websocket"]),
    ("sdk", &["sdk"]),
];

/// An MCP server. `${VAR}`, `${VAR:-default}` and `${env:VAR}` expand in its command line, env, URL and headers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerEntry {
    /// For display.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Tells the model what the server is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Inferred from the other keys if omitted.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The program to start. With a URL too, the server is self-hosted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// A file of NAME=value lines, which `env` overrides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env_file: Option<String>,
    /// The program's working directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The path or URL of an OpenAPI 3 document, whose operations become tools. `url` overrides its base URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub openapi: Option<String>,
    /// Whether the server gets the client's roots. Default: true, unless one of `args` is a directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roots: Option<bool>,

    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuth>,
    /// App sessions share the operator's process or connection instead of getting one each.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// Tools to list beside the relay's own four.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub direct: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    /// App sessions may use this server although it is in the user scope or has the operator's OAuth login.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub apps: bool,
    /// Calls in progress at once. If omitted, a stdio server's tools that declare side effects run one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZeroUsize>,
    /// Replaces `relay.serverStartMs` for this server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_timeout_ms: Option<NonZeroU64>,
    /// The timeout for each call. The run's own time limit applies too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_timeout_ms: Option<NonZeroU64>,
    /// Globs over the tools to use. Default: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include_tools: Option<Vec<String>>,
    /// Globs over the tools to omit. Wins over `includeTools`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude_tools: Vec<String>,
    /// Globs over the tools that require user approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ask_tools: Vec<String>,
}

impl ServerEntry {
    /// Parses an entry, adding ignored keys to `warnings`. The server name is handled by the containing file.
    pub(crate) fn read(written: &Node, warnings: &mut Vec<Diagnostic>) -> Result<Self, Diagnostic> {
        let mut node = normalize_keys(written, warnings)?;
        for key in ["command", "cwd", "envFile", "url", "openapi"] {
            node.map_scalars(key, &check_path_characters)?;
        }
        // A no-break space in a header is always a paste error. Elsewhere it may be part of a file name.
        node.map_scalars("headers.*", &|value| Ok(value.replace('\u{a0}', " ")))?;
        for (key, value) in node.pairs().filter(|(key, _)| ["command", "args", "env", "url"].contains(key)) {
            if value.to_json().to_string().contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
                warnings.push(Diagnostic::new(
                    value.line,
                    format!("{key:?} contains a no-break or zero-width space."),
                ));
            }
        }
        let mut enabled = true;
        if let Kind::Map(pairs) = &mut node.kind {
            for (key, value) in pairs.extract_if(.., |(key, _)| key == "enabled") {
                enabled = bool::deserialize(&value).map_err(|diagnostic| diagnostic.with_parent(&key, 0))?;
            }
        }
        let mut entry = Self::deserialize(&node)?;
        entry.disabled |= !enabled;
        apply_entry_restrictions(written, &mut entry, warnings);
        entry
            .check()
            .map_err(|(key, message)| Diagnostic::new(node.get(key).unwrap_or(&node).line, message))?;
        Ok(entry)
    }

    /// Returns a copy without the keys that only restrict tools.
    pub(crate) fn without_tool_filters(&self) -> Self {
        Self { include_tools: None, exclude_tools: Vec::new(), ask_tools: Vec::new(), ..self.clone() }
    }

    /// Validates the entry and returns its normalized form.
    pub(crate) fn validate(&self) -> Result<Self, ConfigError> {
        Self::read(&Node::from(&serde_json::json!(self)), &mut Vec::new()).map_err(ConfigError::new)
    }

    /// Validates the combination of keys. An error includes the key whose line to report.
    fn check(&self) -> Result<(), (&'static str, String)> {
        let fail = |key, message: &str| Err((key, message.to_owned()));
        match (self.kind.as_deref(), &self.command, &self.url) {
            _ if self.disabled => return Ok(()),
            (Some("ws" | "sdk"), ..) => return Ok(()),
            (_, Some(_), _) if self.openapi.is_some() => {
                return fail("openapi", "an entry has either \"openapi\" or a \"command\".");
            }
            _ if self.openapi.is_some() => {}
            (None, None, None) => {
                return fail("", "give a \"command\" to start, or a \"url\" to connect to.");
            }
            (Some("stdio"), None, _) => return fail("type", "a stdio server needs a \"command\"."),
            (Some("http" | "sse"), _, None) => return fail("type", "an http or sse server needs a \"url\"."),
            _ => {}
        }
        if let Some(url) = self.url.as_ref().filter(|url| !url.contains("${")) {
            parse_web_url(url).map_err(|message| ("url", message.to_owned()))?;
        }
        if let Some(name) = self.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return fail(
                "env",
                &format!("{:?} cannot name an environment variable.", name.split('=').next().unwrap_or("")),
            );
        }
        let token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        if self.headers.keys().any(|name| name.is_empty() || !name.chars().all(token)) {
            return fail("headers", "a header's name has only letters, digits and dashes, with no colon.");
        }
        Ok(())
    }

    /// The command line or URL as written, safe to print.
    pub fn summary(&self) -> String {
        let quoted = |word: &String| {
            let plain = !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c == '"');
            if plain { word.clone() } else { format!("{word:?}") }
        };
        let words = self.command.iter().chain(&self.args).map(quoted).collect::<Vec<_>>().join(" ");
        escape_unprintable(&match (&self.command, &self.url) {
            (None, url) if let Some(document) = &self.openapi => match url {
                Some(url) => format!("calls the API at {url}, which {document} describes"),
                None => format!("calls the API that {document} describes"),
            },
            (Some(_), Some(url)) => format!("runs {words} and connects to {url}"),
            (Some(_), None) => format!("runs {words}"),
            (None, Some(url)) => format!("connects to {url}"),
            (None, None) => "is disabled".to_owned(),
        })
    }

    /// Returns true if the entry contains a literal credential, which should not be committed.
    pub fn contains_secret(&self) -> bool {
        let mut values = self.env.iter().chain(&self.headers);
        values.any(|(name, value)| is_sensitive(name) && !value.is_empty() && !value.contains("${"))
    }

    /// Describes every field of the entry, for a consent prompt.
    pub fn describe_in_full(&self) -> String {
        let rest =
            Self { kind: None, command: None, args: Vec::new(), url: None, openapi: None, ..self.clone() };
        let rest = serde_json::json!(rest);
        let rest = rest.as_object().into_iter().flatten().map(|(key, value)| format!("; {key} {value}"));
        self.summary() + &escape_unprintable(&rest.collect::<String>())
    }
}

pub(crate) fn parse_web_url(text: &str) -> Result<url::Url, &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("its \"url\" must be an address that starts with http:// or https://.")
}

/// Maps aliases to canonical keys, and drops ignored keys and empty values.
fn normalize_keys(node: &Node, warnings: &mut Vec<Diagnostic>) -> Result<Node, Diagnostic> {
    if !matches!(node.kind, Kind::Map(_)) {
        return Err(node.type_error("an object with a \"command\" or a \"url\""));
    }
    let mut pairs: Vec<(String, Node)> = Vec::new();
    for (written, value) in node.pairs().filter(|(_, value)| value.text() != Some("")) {
        let diagnostic = |message| Diagnostic::new(value.line, message);
        let key = KEY_ALIASES.iter().find(|(other, _)| *other == written).map_or(written, |(_, key)| key);
        let mut value = value.clone();
        match key {
            "type" => value
                .map_scalars("", &normalize_server_type)
                .map_err(|diagnostic| diagnostic.with_parent(written, 0))?,
            "oauth" => normalize_oauth(&mut value, warnings),
            _ if KEYS.contains(&key) => {}
            "id" | "name" => continue,
            _ if IGNORED_KEYS.contains(&key) => continue,
            _ if list_restriction_keys().any(|known| known == key) => continue,
            _ => {
                let known = KEYS
                    .iter()
                    .copied()
                    .chain(KEY_ALIASES.iter().map(|(other, _)| *other))
                    .chain(list_restriction_keys());
                let long_forms =
                    [("arguments", "args"), ("environment", "env"), ("cmd", "command"), ("uri", "url")];
                let suggestion =
                    long_forms.iter().find(|(other, _)| *other == key).map(|(_, suggestion)| *suggestion);
                if let Some(suggestion) = suggestion.or_else(|| {
                    find_most_similar(key, known, if key.len() == 3 { 0.6 } else { TYPO_SIMILARITY })
                }) {
                    return Err(diagnostic(format!("unknown key {key:?}. Did you mean {suggestion:?}?")));
                }
                warnings.push(diagnostic(format!("unknown key {key:?} is ignored.")));
                continue;
            }
        }
        match pairs.iter().find(|(earlier, _)| earlier == key) {
            _ if value.kind == Kind::Null => {}
            None => pairs.push((key.to_owned(), value)),
            Some((_, earlier)) if earlier.to_json() == value.to_json() => {}
            Some(_) => {
                return Err(diagnostic(format!(
                    "{written:?} is the entry's second {key}, and differs. Keep one."
                )));
            }
        }
    }
    Ok(Node { line: node.line, kind: Kind::Map(pairs) })
}

fn normalize_server_type(text: &str) -> Result<String, String> {
    let named = |min_similarity| {
        let alias = find_most_similar(
            text,
            TYPES.iter().flat_map(|(_, aliases)| aliases.iter().copied()),
            min_similarity,
        )?;
        TYPES.iter().find(|(_, aliases)| aliases.contains(&alias)).map(|(name, _)| *name)
    };
    match (named(1.0), named(0.5)) {
        (Some(name), _) => Ok(name.to_owned()),
        (None, Some(name)) => Err(format!("unknown type {text:?}. Did you mean {name:?}?")),
        (None, None) => Err(format!("unknown type {text:?}. The types are stdio, http and sse.")),
    }
}

/// Normalizes `oauth`: clients differ in key case, in whether scopes are a list, and in extra keys.
fn normalize_oauth(node: &mut Node, warnings: &mut Vec<Diagnostic>) {
    let Kind::Map(pairs) = &mut node.kind else {
        // `"oauth": true` has no effect, because login is offered whenever a server requests it.
        node.kind = Kind::Null;
        return;
    };
    pairs.retain_mut(|(key, value)| {
        let Some(canonical) = find_most_similar(
            key,
            ["clientId", "clientSecret", "scopes", "callbackPort", "allowMissingIssuer"],
            0.8,
        ) else {
            warnings
                .push(Diagnostic::new(value.line, format!("unknown key {key:?} in \"oauth\" is ignored.")));
            return false;
        };
        if let Some(scopes) = value.text().filter(|_| canonical == "scopes") {
            value.kind = Node::from(&scopes.split_whitespace().collect::<serde_json::Value>()).kind;
        }
        canonical.clone_into(key);
        true
    });
}
