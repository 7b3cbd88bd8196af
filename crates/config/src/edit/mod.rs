//! Adds, disables and removes server entries, preserving the rest of each file.

mod input;
mod json;
mod yaml;

use std::fs;
use std::path::{self, Path, PathBuf};

pub use input::{parse_command_line, parse_headers, parse_variables};
use serde_json::{Map, Value, json};

use crate::checks::resolve_path;
use crate::consent::{self, EditLock, write_error};
use crate::document::{self, Kind, Node};
use crate::file::{ListedServer, SERVER_KEYS, check_name, list_servers};
use crate::sources::{CONFIG_FILE, LOCAL_FILE, SHARED_FILE, Source, USER_FILE, canonicalize};
use crate::{ConfigError, Options, Scope, ServerEntry};

/// A server entry and the file that contains it.
#[derive(Clone, PartialEq)]
pub struct LocatedEntry {
    pub name: String,
    pub entry: ServerEntry,
    pub scope: Scope,
    pub file: PathBuf,
}

/// An entry to add.
#[derive(Clone, Copy)]
pub struct NewEntry<'a> {
    pub name: &'a str,
    pub entry: &'a ServerEntry,
    pub scope: Scope,
    /// The base directory of the entry's relative paths.
    pub relative_to: &'a Path,
    /// Whether to replace a different entry with the same name in that scope.
    pub replace: bool,
    /// Whether to record the user's consent to the entry.
    pub consent: bool,
}

/// A config file that is open for editing.
struct EditableFile {
    source: Source,
    text: String,
    has_bom: bool,
    root: Node,
}

/// Returns every entry of every file, in order of increasing precedence.
pub fn list_entries(options: &Options) -> Result<Vec<LocatedEntry>, ConfigError> {
    let mut all = Vec::new();
    for editable in open_files(&options.canonical(), None)? {
        let Source { path, scope, .. } = &editable.source;
        for listed in editable.listed()? {
            let entry = listed.parse_entry(&mut Vec::new()).map_err(|diagnostic| diagnostic.in_file(path))?;
            all.push(LocatedEntry { name: listed.name, entry, scope: *scope, file: path.clone() });
        }
    }
    Ok(all)
}

/// Adds an entry and records consent for it alone. Returns the file and whether it changed.
pub fn add_server(options: &Options, addition: NewEntry) -> Result<(PathBuf, bool), ConfigError> {
    let (options, name) = (options.canonical(), addition.name.trim());
    check_name(name).map_err(ConfigError::new)?;
    if name == onemcp_protocol::APP_SERVER {
        return Err(ConfigError::new("scripts use the name \"tools\" for all tools. Choose another."));
    }
    let edit_lock = EditLock::acquire(&options.home)?;
    let mut editable = open_destination(&options, addition.scope, name)?;
    let entry =
        rebase_paths(addition.entry.validate()?, &canonicalize(addition.relative_to), &editable.source);
    let path = editable.source.path.clone();
    let existing = editable.find(name)?.map(|listed| listed.parse_entry(&mut Vec::new()).ok());
    let changed = existing != Some(Some(entry.clone()));
    if changed {
        if existing.is_some() && !addition.replace {
            return Err(ConfigError::in_file(
                &path,
                format_args!("already has a different {name}. --force replaces it."),
            ));
        }
        editable.remove(name)?;
        editable.append(name, &entry)?;
        editable.save()?;
    }
    if addition.consent && editable.source.scope != Scope::User {
        edit_lock.update_consent(|records| {
            records
                .entry(consent::record_key(&path))
                .or_default()
                .servers
                .insert(name.to_owned(), consent::hash_entry(&entry));
        })?;
    }
    Ok((path, changed))
}

/// Removes a server and its consent from one scope. Returns the files that contained it.
pub fn remove(options: &Options, name: &str, scope: Option<Scope>) -> Result<Vec<PathBuf>, ConfigError> {
    let options = options.canonical();
    let edit_lock = EditLock::acquire(&options.home)?;
    let (mut containing_files, mut others) = (Vec::new(), Vec::new());
    for editable in open_files(&options, scope)? {
        others.extend(editable.listed()?.into_iter().map(|listed| listed.name));
        containing_files.extend(editable.find(name)?.is_some().then_some(editable));
    }
    let mut scopes: Vec<_> =
        containing_files.iter().map(|editable| editable.source.scope.to_string()).collect();
    scopes.dedup();
    if scopes.len() > 1 {
        return Err(ConfigError::new(format_args!(
            "{name} is in the {} scopes. Choose one with -s.",
            scopes.join(" and ")
        )));
    }
    if containing_files.is_empty() {
        return Err(unknown_server_error(name, others.iter().map(String::as_str)));
    }
    containing_files.iter_mut().try_for_each(|editable| editable.remove(name))?;
    containing_files.iter().try_for_each(EditableFile::save)?;
    let files: Vec<_> = containing_files.into_iter().map(|editable| editable.source.path).collect();
    edit_lock.update_consent(|records| {
        for file in &files {
            records.entry(consent::record_key(file)).or_default().servers.remove(name);
        }
    })?;
    Ok(files)
}

/// Disables or enables the entry `name` that takes precedence, and returns its file. Consent is left as it is.
pub fn set_disabled(options: &Options, name: &str, is_disabled: bool) -> Result<PathBuf, ConfigError> {
    let options = options.canonical();
    let _edit_lock = EditLock::acquire(&options.home)?;
    let mut others = Vec::new();
    for mut editable in open_files(&options, None)?.into_iter().rev() {
        others.extend(editable.listed()?.into_iter().map(|listed| listed.name));
        let Some(listed) = editable.find(name)? else { continue };
        let entry =
            listed.parse_entry(&mut Vec::new()).map_err(|error| error.in_file(&editable.source.path))?;
        let edit = if editable.is_yaml() { yaml::set_disabled } else { json::set_disabled };
        let text = edit(&editable.text, &listed, is_disabled);
        editable.apply_verified(text, name, Some(&ServerEntry { disabled: is_disabled, ..entry }))?;
        return editable.save().map(|()| editable.source.path);
    }
    Err(unknown_server_error(name, others.iter().map(String::as_str)))
}

/// Returns the error for an unknown server `name`, with a suggestion from `known`.
pub fn unknown_server_error<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> ConfigError {
    match onemcp_text::find_most_similar(name, known, 0.5) {
        Some(suggestion) => {
            ConfigError::new(format_args!("no server is named {name}. Did you mean {suggestion}?"))
        }
        None => ConfigError::new(format_args!("no server is named {name}. `1mcp mcp list` shows them.")),
    }
}

fn open_files(options: &Options, scope: Option<Scope>) -> Result<Vec<EditableFile>, ConfigError> {
    let sources =
        options.sources().into_iter().filter(|source| scope.is_none_or(|scope| scope == source.scope));
    sources.map(EditableFile::open).collect()
}

/// Opens the `-c` file, else the scope's file that contains `name`, else the scope's default file.
fn open_destination(options: &Options, scope: Scope, name: &str) -> Result<EditableFile, ConfigError> {
    let default_target = match (scope, &options.explicit) {
        (Scope::User, _) => options.home.join(USER_FILE),
        (_, Some(file)) => file.clone(),
        (Scope::Local, None) => options.cwd.join(LOCAL_FILE),
        (Scope::Project, None) => Some(options.cwd.join(CONFIG_FILE))
            .filter(|file| file.exists())
            .unwrap_or(options.cwd.join(SHARED_FILE)),
    };
    let mut chosen = None;
    for source in options
        .sources()
        .into_iter()
        .rev()
        .filter(|source| source.scope == scope || source.path == default_target)
    {
        let editable = EditableFile::open(source)?;
        if editable.find(name)?.is_some() {
            return Ok(editable);
        }
        chosen = chosen.or((editable.source.path == default_target).then_some(editable));
    }
    chosen.ok_or_else(|| ConfigError::in_file(&default_target, "is not a file that 1mcp reads."))
}

/// Rewrites an entry's relative paths so that they resolve to the same files from `to`.
fn rebase_paths(mut entry: ServerEntry, from: &Path, to: &Source) -> ServerEntry {
    if from == to.directory() && to.scope != Scope::User {
        return entry;
    }
    let absolute = |path: &str| {
        if path.starts_with(['$', '~']) {
            path.to_owned()
        } else {
            resolve_path(from, path).to_string_lossy().into_owned()
        }
    };
    // A bare word or `.` stays relative to whichever project is open.
    let names_a_file = |word: &String| {
        let looks_like_one = word.contains(path::is_separator) || from.join(word).is_file();
        looks_like_one
            && Path::new(word).is_relative()
            && !matches!(&**word, "./" | ".\\")
            && from.join(word).exists()
    };
    entry.env_file = entry.env_file.as_deref().map(absolute);
    if let Some(document) = entry.openapi.as_mut().filter(|document| !document.contains("://")) {
        *document = absolute(document);
    }
    if entry.cwd.is_some() {
        entry.cwd = entry.cwd.as_deref().map(absolute);
    } else if entry.command.iter().chain(&entry.args).any(names_a_file) {
        entry.cwd = Some(absolute("."));
    }
    entry
}

impl EditableFile {
    fn open(source: Source) -> Result<Self, ConfigError> {
        let (text, has_bom) =
            document::read(&source.path)?.map(|text| (text.content, text.has_bom)).unwrap_or_default();
        let root = document::parse(&source.path, &text)?;
        if !matches!(root.kind, Kind::Map(_) | Kind::Null) {
            return Err(root.type_error("an object").in_file(&source.path));
        }
        Ok(Self { source, text, has_bom, root })
    }

    fn listed(&self) -> Result<Vec<ListedServer<'_>>, ConfigError> {
        list_servers(&self.root).map_err(|diagnostic| diagnostic.in_file(&self.source.path))
    }

    fn find(&self, name: &str) -> Result<Option<ListedServer<'_>>, ConfigError> {
        Ok(self.listed()?.into_iter().find(|listed| listed.name == name))
    }

    fn is_yaml(&self) -> bool {
        document::is_yaml(&self.source.path, &self.text)
    }

    fn remove(&mut self, name: &str) -> Result<(), ConfigError> {
        let Some(listed) = self.find(name)? else { return Ok(()) };
        let text = if self.is_yaml() {
            yaml::remove(&self.text, &listed)
        } else {
            json::remove(&self.text, &listed)
        };
        self.apply_verified(text, name, None)
    }

    /// Appends an entry using the key and the form (list or object) that the file already uses.
    fn append(&mut self, name: &str, entry: &ServerEntry) -> Result<(), ConfigError> {
        let default_target = match self.source.path.ends_with(CONFIG_FILE) {
            _ if self.is_yaml() => "servers",
            true => "mcps",
            false if self.root.pairs().any(|(key, _)| key == "policy") => "mcps",
            false => "mcpServers",
        };
        let key = SERVER_KEYS.into_iter().find(|key| self.root.get(key).is_some()).unwrap_or(default_target);
        let servers = self.root.get(key);
        let as_list = servers.map_or(key != "mcpServers", |servers| matches!(servers.kind, Kind::List(_)));
        let mut fields = Map::new();
        if as_list {
            fields.insert(if key == "servers" { "id" } else { "name" }.into(), name.into());
        }
        for (field, value) in json!(entry).as_object().into_iter().flatten() {
            let field = match (key, field.as_str()) {
                ("mcps", "type") => "transport",
                ("mcps", "url") => "endpoint",
                (_, field) => field,
            };
            fields.insert(field.into(), value.clone());
        }
        let label = (!as_list).then_some(name);
        let text = match self.is_yaml() {
            true => yaml::append(&self.text, &self.root, key, label, &fields),
            false => json::append(&self.text, key, label, &Value::Object(fields)),
        };
        self.apply_verified(text, name, Some(entry))
    }

    /// Applies `text` only if it parses to the old document with just the entry `name` changed.
    fn apply_verified(
        &mut self,
        text: Option<String>,
        name: &str,
        entry: Option<&ServerEntry>,
    ) -> Result<(), ConfigError> {
        let rest = |root: &Node| {
            let servers = list_servers(root).ok()?.into_iter().filter(|listed| listed.name != name);
            let settings = root.pairs().filter(|(key, _)| !SERVER_KEYS.contains(key));
            let servers = servers.map(|listed| (listed.name, listed.node.to_json()));
            Some(
                settings
                    .map(|(key, node)| (key.to_owned(), node.to_json()))
                    .chain(servers)
                    .collect::<Vec<_>>(),
            )
        };
        let checked = text.and_then(|text| {
            let root = document::parse(&self.source.path, &text).ok()?;
            let listed = list_servers(&root).ok()?.into_iter().find(|listed| listed.name == name);
            let written = listed.map(|listed| listed.parse_entry(&mut Vec::new())).transpose().ok()?;
            (written.as_ref() == entry && rest(&root) == rest(&self.root)).then_some((text, root))
        });
        let message = format!("is laid out so that {name} cannot be changed alone. Edit it by hand.");
        (self.text, self.root) = checked.ok_or_else(|| ConfigError::in_file(&self.source.path, message))?;
        Ok(())
    }

    /// Writes the file, following a link and preserving its mode. A new file is private unless it is in the
    /// project scope.
    fn save(&self) -> Result<(), ConfigError> {
        let path = canonicalize(&self.source.path);
        let permissions = fs::metadata(&path).map(|metadata| metadata.permissions()).ok();
        #[cfg(unix)]
        let permissions = permissions.or((self.source.scope == Scope::Project)
            .then(|| std::os::unix::fs::PermissionsExt::from_mode(0o644)));
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(ConfigError::in_file(&path, "is read-only."));
        }
        let mark = if self.has_bom { "\u{feff}" } else { "" };
        onemcp_system::fs::replace_file(&path, [mark, &self.text].concat().as_bytes(), permissions)
            .map_err(|error| write_error(&path, error))
    }
}
