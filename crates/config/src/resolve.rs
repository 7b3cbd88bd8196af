//! Resolves an entry into a server by expanding variables and making paths absolute.

use std::collections::BTreeMap;
use std::path::{self, Path};
use std::time::Duration;

use crate::checks::resolve_path;
use crate::entry::parse_web_url;
use crate::env_file::parse_env_file;
use crate::server::{DocumentLocation, OpenApi};
use crate::sources::Source;
use crate::variables::{UnsetVariable, Variables};
use crate::{Endpoint, OAuth, Program, Scope, Server, ServerEntry, SkipReason, TransportConfig, document};

/// Why an entry was skipped. The text completes a sentence.
pub(crate) struct SkipError(pub SkipReason, pub String);

impl From<UnsetVariable> for SkipError {
    fn from(unset: UnsetVariable) -> Self {
        Self(SkipReason::UnsetVariable, format!("{unset}."))
    }
}

fn invalid_entry(cause: impl ToString) -> SkipError {
    SkipError(SkipReason::Invalid, cause.to_string())
}

pub(crate) fn resolve(
    name: &str,
    entry: &ServerEntry,
    source: &Source,
    cwd: &Path,
    variables: &mut Variables,
) -> Result<Server, SkipError> {
    if name == onemcp_protocol::APP_SERVER {
        return Err(invalid_entry("scripts use that name for all tools. Rename the entry."));
    }
    let mut env = match &entry.env_file {
        Some(file) => read_env_file(&resolve_path(source.directory(), &variables.expand(file)?))?,
        None => BTreeMap::new(),
    };
    variables.fallback.clone_from(&env);
    for (name, value) in &entry.env {
        env.insert(name.clone(), variables.expand(value)?);
    }
    variables.fallback.clone_from(&env);

    // User-scope servers run in the open project's directory, as in other clients.
    let cwd = if source.scope == Scope::User { cwd } else { source.directory() };
    let program = entry
        .command
        .as_ref()
        .map(|command| resolve_program(command, entry, env, source.directory(), cwd, variables));
    let endpoint = entry.url.as_ref().map(|url| resolve_endpoint(url, entry, variables));
    let transport = match (entry.kind.as_deref(), program, endpoint) {
        (_, _, endpoint) if let Some(document) = &entry.openapi => TransportConfig::OpenApi(OpenApi {
            document: resolve_document(&variables.expand(document)?, source.directory())?,
            base_url: endpoint.transpose()?.map(|endpoint| endpoint.url),
            headers: resolve_headers(entry, variables)?,
        }),
        (Some("ws" | "sdk"), ..) | (_, None, None) => {
            return Err(invalid_entry("1mcp supports only stdio, http and sse."));
        }
        (_, Some(program), Some(endpoint)) => TransportConfig::SelfHosted(program?, endpoint?),
        (_, Some(program), None) => TransportConfig::Stdio(program?),
        (_, None, Some(endpoint)) => TransportConfig::Http(endpoint?),
    };
    Ok(Server {
        name: name.to_owned(),
        title: entry.title.clone(),
        description: entry.description.clone(),
        scope: source.scope,
        source: source.path.clone(),
        accepts_roots: entry
            .roots
            .unwrap_or_else(|| !transport.program().is_some_and(has_directory_argument)),
        transport,
        shared: entry.shared,
        direct: entry.direct.clone(),
        apps: entry.apps,
        concurrency: entry.concurrency,
        start_timeout: entry.start_timeout_ms.map(|ms| Duration::from_millis(ms.get())),
        call_timeout: entry.call_timeout_ms.map(|ms| Duration::from_millis(ms.get())),
        include_tools: entry.include_tools.clone(),
        exclude_tools: entry.exclude_tools.clone(),
        ask_tools: entry.ask_tools.clone(),
        oauth: entry.oauth.as_ref().map(|written| resolve_oauth(written, variables)).transpose()?,
    })
}

/// A filesystem server replaces the directories in its arguments with any roots that it is given.
fn has_directory_argument(program: &Program) -> bool {
    program.args.iter().any(|argument| !argument.is_empty() && resolve_path(&program.cwd, argument).is_dir())
}

fn resolve_document(location: &str, directory: &Path) -> Result<DocumentLocation, SkipError> {
    if !location.contains("://") {
        return Ok(DocumentLocation::File(resolve_path(directory, location).to_string_lossy().into_owned()));
    }
    parse_web_url(location)
        .map(DocumentLocation::Url)
        .map_err(|_| invalid_entry("its \"openapi\" must be a path, or start with http:// or https://."))
}

fn resolve_program(
    command: &str,
    entry: &ServerEntry,
    env: BTreeMap<String, String>,
    directory: &Path,
    default_cwd: &Path,
    variables: &Variables,
) -> Result<Program, SkipError> {
    let cwd = entry
        .cwd
        .as_ref()
        .map(|cwd| variables.expand(cwd))
        .transpose()?
        .map(|cwd| resolve_path(directory, &cwd));
    let start = cwd.as_deref().unwrap_or(directory);
    let words = split_command(command, start).into_iter().chain(entry.args.iter().cloned());
    let mut args = words.map(|word| variables.expand(&word)).collect::<Result<Vec<_>, _>>()?;
    let mut command = args.remove(0);
    if command.is_empty() {
        return Err(invalid_entry("its \"command\" is empty once variables are expanded."));
    }
    if command.contains(path::is_separator) {
        command = resolve_path(start, &command).to_string_lossy().into_owned();
    }
    Ok(Program { command, args, env, cwd: cwd.unwrap_or_else(|| default_cwd.to_owned()) })
}

/// Splits `command` if it is a whole command line, as some clients allow. A path with spaces is not split.
fn split_command(command: &str, directory: &Path) -> Vec<String> {
    let has_arguments = command.split_once(' ').is_some_and(|(first, _)| {
        let bare = !first.contains(['/', '\\', '$']);
        first.starts_with(['"', '\'']) || bare || resolve_path(directory, first).is_file()
    });
    let split = has_arguments && !resolve_path(directory, command).is_file();
    // Backslashes are treated as Windows path separators, not as escapes.
    let words = split.then(|| shlex::split(&command.replace('\\', r"\\"))).flatten();
    words.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![command.to_owned()])
}

fn resolve_endpoint(url: &str, entry: &ServerEntry, variables: &Variables) -> Result<Endpoint, SkipError> {
    let url = parse_web_url(&variables.expand(url)?).map_err(invalid_entry)?;
    let prefers_sse = entry.kind.as_ref().map_or_else(|| url.path().ends_with("/sse"), |kind| kind == "sse");
    Ok(Endpoint { url, headers: resolve_headers(entry, variables)?, prefers_sse })
}

fn resolve_headers(
    entry: &ServerEntry,
    variables: &Variables,
) -> Result<BTreeMap<String, String>, SkipError> {
    let mut headers = BTreeMap::new();
    for (name, written) in &entry.headers {
        let value = variables.expand(written)?.trim().to_owned();
        if value.is_empty() && written.ends_with(":-}") {
            continue;
        }
        if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
            return Err(invalid_entry(format_args!(
                "its header {name} contains a line break or a control character."
            )));
        }
        headers.insert(name.to_ascii_lowercase(), value);
    }
    Ok(headers)
}

fn resolve_oauth(written: &OAuth, variables: &Variables) -> Result<OAuth, UnsetVariable> {
    let expand = |text: &Option<String>| text.as_ref().map(|text| variables.expand(text)).transpose();
    Ok(OAuth {
        client_id: expand(&written.client_id)?,
        client_secret: expand(&written.client_secret)?,
        ..written.clone()
    })
}

fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>, SkipError> {
    let text = document::read(path).map_err(invalid_entry)?;
    let text =
        text.ok_or_else(|| invalid_entry(format_args!("its envFile {} does not exist.", path.display())))?;
    Ok(parse_env_file(&text.content))
}
