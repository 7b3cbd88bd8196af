//! Detects entries that refer to this relay. A client and 1mcp often read the same `.mcp.json`, where the
//! client's entry for 1mcp would make it start itself recursively.

use std::path::{Path, PathBuf};

use url::Url;

use crate::checks::resolve_path;
use crate::sources::{CONFIG_FILE, PROJECT_FILES, canonicalize, canonicalize_parent};
use crate::variables::Environment;
use crate::{Scope, Server, ServerEntry, TransportConfig};

/// Lists the `-c` files of ancestor relays, so that two configs cannot start each other recursively.
const ANCESTORS: &str = "ONEMCP_ANCESTORS";

/// Returns true if `server` is this relay, which reads `files`. A relay on another config receives them in
/// `ANCESTORS`.
pub(crate) fn is_self_reference(server: &mut Server, files: &[PathBuf], environment: &Environment) -> bool {
    let program = match &mut server.transport {
        TransportConfig::Stdio(program) | TransportConfig::SelfHosted(program, _) => program,
        TransportConfig::OpenApi(_) => return false,
        // No client reads `1mcp.config.json`, so there the URL intentionally refers to another relay.
        TransportConfig::Http(endpoint) => {
            return is_default_session_url(&endpoint.url) && !server.source.ends_with(CONFIG_FILE);
        }
    };
    let Some(arguments) = parse_relay_arguments(&program.command, &program.args) else { return false };
    let Some(config) = find_config_flag(&arguments) else {
        let directory = canonicalize(&program.cwd);
        return server.scope == Scope::User
            || PROJECT_FILES.iter().any(|name| directory.join(name) == server.source);
    };
    let inherited = environment(ANCESTORS).unwrap_or_default();
    let ancestors: Vec<_> = std::env::split_paths(&inherited).chain(files.iter().cloned()).collect();
    if let Ok(joined) = std::env::join_paths(&ancestors) {
        program.env.insert(ANCESTORS.into(), joined.to_string_lossy().into_owned());
    }
    ancestors.contains(&canonicalize_parent(&resolve_path(&program.cwd, config)))
}

/// Returns true if another client's entry is for 1mcp, with any config.
pub(crate) fn is_relay(entry: &ServerEntry) -> bool {
    entry.command.as_ref().is_some_and(|command| parse_relay_arguments(command, &entry.args).is_some())
        || entry.url.as_ref().is_some_and(|url| url.parse().is_ok_and(|url| is_default_session_url(&url)))
}

/// Returns true if `url` matches the client entry that `serve` prints.
fn is_default_session_url(url: &Url) -> bool {
    url.host().is_some_and(|host| onemcp_system::address::is_loopback_host(&host))
        && url.path() == "/session/default/mcp"
}

/// Returns the arguments after `1mcp` in a `serve` command line, including one run through `npx` or `sh -c`.
fn parse_relay_arguments(command: &str, args: &[String]) -> Option<Vec<String>> {
    let mut words = vec![command.to_owned()];
    for argument in args {
        let script = argument.contains(" serve").then(|| shlex::split(argument)).flatten();
        words.extend(script.unwrap_or_else(|| vec![argument.clone()]));
    }
    let this = std::env::current_exe().ok();
    let is_relay = |word: &String| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
        matches!(name.split(['@', '.']).next(), Some("1mcp" | "onemcp"))
            || this.as_deref() == Some(&canonicalize(Path::new(word)))
    };
    let serve = words.iter().position(|word| word == "serve")?;
    let relay = words[..serve].iter().position(is_relay)?;
    Some(words.split_off(relay + 1))
}

fn find_config_flag(arguments: &[String]) -> Option<&str> {
    arguments.iter().enumerate().find_map(|(index, word)| {
        match word.strip_prefix("--config").or(word.strip_prefix("-c"))? {
            "" => arguments.get(index + 1).map(String::as_str),
            joined => Some(joined.trim_start_matches('=')),
        }
    })
}
