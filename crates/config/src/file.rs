//! Reads the servers and settings of one config file, in any supported shape.

use std::collections::HashSet;

use onemcp_text::find_most_similar;
use serde::Deserialize;
use serde::de::Error as _;

use crate::document::{self, Kind, Node};
use crate::error::{Diagnostic, TYPO_SIMILARITY};
use crate::restrictions::ClientRestrictions;
use crate::settings::{FlatSettings, Settings};
use crate::sources::{CONFIG_FILE, FileRole, Source};
use crate::variables::Variables;
use crate::{ConfigError, ServerEntry, checks};

/// The keys under which files list their servers.
pub(crate) const SERVER_KEYS: [&str; 3] = ["mcps", "mcpServers", "servers"];
const SETTING_KEYS: [&str; 11] = [
    "language",
    "npm",
    "policy",
    "browser",
    "sessionTtlMs",
    "timeZone",
    "signingKeyPath",
    "cacheDir",
    "exportDir",
    "search",
    "relay",
];
const POLICY_SECTIONS: [&str; 5] = ["network", "filesystem", "limits", "tools", "packages"];
const MAX_NAME_CHARS: usize = 128;

pub(crate) struct File {
    pub source: Source,
    pub exists: bool,
    /// It is missing, or has only whitespace and comments.
    pub is_blank: bool,
    pub restrictions: ClientRestrictions,
    pub entries: Vec<(String, ServerEntry)>,
    pub settings: FlatSettings,
    pub warnings: Vec<String>,
}

/// The location of one server in a file.
pub(crate) struct ListedServer<'a> {
    pub name: String,
    pub node: &'a Node,
    /// One of [`SERVER_KEYS`].
    pub key: &'static str,
    /// Its index, if that key holds a list.
    pub index: Option<usize>,
}

impl File {
    /// Reads the file at `source`, or parses `inline` instead if it is set.
    pub fn read(source: Source, inline: Option<String>, variables: &Variables) -> Result<Self, ConfigError> {
        let mut file = Self {
            source,
            exists: false,
            is_blank: true,
            restrictions: ClientRestrictions::default(),
            entries: Vec::new(),
            settings: FlatSettings::new(),
            warnings: Vec::new(),
        };
        let path = file.source.path.clone();
        let text = if inline.is_some() { inline } else { document::read(&path)?.map(|text| text.content) };
        let Some(text) = text else { return Ok(file) };
        let root = document::parse(&path, &text)?;
        let mut warnings = Vec::new();
        file.exists = true;
        file.is_blank = root.kind == Kind::Null;
        file.restrictions.add_container(&root);
        file.settings =
            parse_settings(&root, &file.source, variables).map_err(|diagnostic| diagnostic.in_file(&path))?;
        for listed in list_servers(&root).map_err(|diagnostic| diagnostic.in_file(&path))? {
            let entry = listed.parse_entry(&mut warnings).map_err(|diagnostic| diagnostic.in_file(&path))?;
            file.entries.push((listed.name, entry));
        }
        file.warnings = warnings.iter().map(|warning| warning.in_file(&path).to_string()).collect();
        Ok(file)
    }
}

impl ListedServer<'_> {
    pub fn parse_entry(&self, warnings: &mut Vec<Diagnostic>) -> Result<ServerEntry, Diagnostic> {
        let locate = |diagnostic: Diagnostic| {
            diagnostic.with_parent(&format!("{}.{}", self.key, self.name), self.node.line)
        };
        let mut own = Vec::new();
        let mut entry = ServerEntry::read(self.node, &mut own).map_err(locate)?;
        warnings.extend(own.into_iter().map(locate));
        let title = self.node.get("name").and_then(Node::text).filter(|title| title.trim() != self.name);
        entry.title = entry.title.or(title.map(str::to_owned));
        Ok(entry)
    }
}

/// Lists the servers of a document without validating their entries.
pub(crate) fn list_servers(root: &Node) -> Result<Vec<ListedServer<'_>>, Diagnostic> {
    let mut all = Vec::new();
    for key in SERVER_KEYS {
        let Some(servers) = root.get(key) else { continue };
        match &servers.kind {
            Kind::Map(_) => {
                all.extend(servers.pairs().map(|(name, node)| ListedServer {
                    name: name.trim().into(),
                    node,
                    key,
                    index: None,
                }));
            }
            Kind::List(items) => {
                for (index, node) in items.iter().enumerate().filter(|(_, node)| node.kind != Kind::Null) {
                    let name = node.get("id").or(node.get("name")).and_then(Node::text);
                    let name = name.ok_or_else(|| {
                        missing_name_error(node, key).with_parent(&format!("{key}[{index}]"), 0)
                    })?;
                    all.push(ListedServer { name: name.trim().into(), node, key, index: Some(index) });
                }
            }
            _ => {
                return Err(servers
                    .type_error("a list of servers, or an object of them by name")
                    .with_parent(key, 0));
            }
        }
    }
    let mut seen = HashSet::new();
    for ListedServer { name, node, .. } in &all {
        check_name(name).map_err(|message| Diagnostic::new(node.line, message))?;
        if !seen.insert(name) {
            return Err(Diagnostic::new(
                node.line,
                format!("a second server is named {name:?}. Rename or remove one."),
            ));
        }
    }
    Ok(all)
}

fn missing_name_error(node: &Node, key: &str) -> Diagnostic {
    let name_key = if key == "servers" { "id" } else { "name" };
    match node.pairs().find(|(key, _)| find_most_similar(key, ["id", "name"], TYPO_SIMILARITY).is_some()) {
        Some((key, value)) if key != name_key => {
            Diagnostic::new(value.line, format!("unknown key {key:?}. Did you mean {name_key:?}?"))
        }
        _ => Diagnostic::new(node.line, format!("this server needs its {name_key:?}.")),
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || onemcp_text::escape_unprintable(name) != name
    {
        return Err(format!("a server's name has 1 to {MAX_NAME_CHARS} characters, all visible."));
    }
    Ok(())
}

fn parse_settings(root: &Node, source: &Source, variables: &Variables) -> Result<FlatSettings, Diagnostic> {
    let pairs = match &root.kind {
        Kind::Null => return Ok(FlatSettings::new()),
        Kind::Map(pairs) => pairs,
        _ => {
            return Err(
                root.type_error("an object with keys such as \"mcps\", \"mcpServers\" or \"servers\"")
            );
        }
    };
    // A file shared with another client also contains that client's keys.
    let shared = !source.path.ends_with(CONFIG_FILE)
        && pairs.iter().any(|(key, _)| SERVER_KEYS[1..].contains(&&**key));
    let mut own = Vec::new();
    for (key, node) in pairs {
        let key = key.as_str();
        let fail = |message| Err(Diagnostic::new(node.line, message));
        match source.role {
            _ if key == "$schema" || key.starts_with("x-") => {}
            _ if key == "version" && !shared => {
                if node.text() != Some("1") {
                    return fail("this release reads only \"version\": 1. Update 1mcp.".into());
                }
            }
            FileRole::Managed if key != "policy" => {
                return fail(format!("{key:?}: the managed file holds only \"policy\"."));
            }
            _ if SERVER_KEYS.contains(&key) => {}
            FileRole::Servers if SETTING_KEYS.contains(&key) => {
                return fail(format!("{key:?} belongs in {CONFIG_FILE}."));
            }
            _ if SETTING_KEYS.contains(&key) => own.push((key.to_owned(), node.clone())),
            _ if POLICY_SECTIONS.contains(&key) => {
                return fail(format!("{key:?} belongs inside \"policy\"."));
            }
            _ => match find_most_similar(
                key,
                SETTING_KEYS.into_iter().chain(SERVER_KEYS),
                if shared { TYPO_SIMILARITY } else { 0.5 },
            ) {
                Some(suggestion) => {
                    return fail(format!("unknown key {key:?}. Did you mean {suggestion:?}?"));
                }
                None if shared => {}
                None if node.get("command").or(node.get("url")).is_some() => {
                    return fail(format!("the server {key:?} belongs inside \"mcpServers\"."));
                }
                None => {
                    return Err(Diagnostic {
                        line: node.line,
                        ..Diagnostic::unknown_field(key, &SETTING_KEYS)
                    });
                }
            },
        }
    }
    if own.is_empty() {
        return Ok(FlatSettings::new());
    }
    let mut own = Node { line: root.line, kind: Kind::Map(own) };
    checks::normalize_settings(&mut own)?;
    checks::resolve_host_paths(&mut own, source.directory(), variables)?;
    let settings = Settings::deserialize(&own)?;
    check_mounts(&own, &settings, source.role)?;
    let mut keys = settings.keys();
    keys.retain(|path, value| {
        path.split('.').try_fold(&own, Node::get).is_some()
            && path != "language"
            && value.as_str() != Some("")
    });
    Ok(keys)
}

fn check_mounts(root: &Node, settings: &Settings, role: FileRole) -> Result<(), Diagnostic> {
    const PATH: &str = "policy.filesystem.mounts";
    let Some(Node { kind: Kind::List(nodes), .. }) = PATH.split('.').try_fold(root, Node::get) else {
        return Ok(());
    };
    let mut targets = HashSet::new();
    for (mount, node) in settings.policy.filesystem.mounts.iter().flatten().zip(nodes) {
        let fail = |message| Err(Diagnostic::new(node.line, message).with_parent(PATH, 0));
        if !targets.insert(&mount.target) {
            return fail(format!("{} is the target of two mounts.", mount.target));
        }
        if role != FileRole::Managed && mount.source.is_empty() {
            return fail(format!("the mount at {} needs a \"source\".", mount.target));
        }
    }
    Ok(())
}
