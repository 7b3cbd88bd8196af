//! Validates values that have the right type but could not have the intended effect. Each is normalized or
//! rejected, so that no rule silently matches nothing.

use std::path::{Component, Path, PathBuf};

use onemcp_protocol::PublicKey;
use onemcp_protocol::files::{LOCAL_DIR, TOOLS_DIR};
use onemcp_protocol::policy::Rules;
use serde::Deserialize;
use url::{Host, Url};

use crate::ConfigError;
use crate::document::Node;
use crate::entry::parse_web_url;
use crate::error::Diagnostic;
use crate::home::expand_tilde;
use crate::sources::canonicalize;
use crate::variables::Variables;

type Normalizer = fn(&str) -> Result<String, String>;

const NORMALIZERS: &[(&str, Normalizer)] = &[
    ("language", normalize_language),
    ("policy.network.allowedDomains", normalize_domain),
    ("policy.network.allowedOrigins", normalize_exact_origin),
    ("policy.network.deniedDomains", normalize_domain),
    ("policy.filesystem.readonly", normalize_session_path),
    ("policy.filesystem.writable", normalize_session_path),
    ("policy.filesystem.deny", normalize_session_path),
    ("policy.filesystem.mounts.target", normalize_mount_target),
    ("policy.limits.timeoutMs", check_positive),
    ("policy.limits.backgroundTimeoutMs", check_positive),
    ("policy.limits.memMb", check_positive),
    ("policy.tools.*", normalize_tool_glob),
    ("policy.servers.*", trim_value),
    ("policy.packages.*", trim_value),
    ("browser.allowedOrigins", normalize_origin),
    ("browser.servers", trim_value),
    ("browser.mounts", normalize_session_path),
    ("browser.limits.*", check_positive),
    ("sessionTtlMs", check_positive),
    ("timeZone", normalize_time_zone),
    ("relay.maxRuns", check_positive),
    ("relay.maxRunsPerSession", check_positive),
    ("relay.maxMemoryMb", check_positive),
    ("relay.maxSessions", check_positive),
    ("relay.allowedHosts", normalize_host_name),
    ("relay.publicUrl", normalize_public_url),
    ("relay.trustedKeys", normalize_public_key),
];

const MOUNT_SOURCES: &str = "policy.filesystem.mounts.source";
const HOST_PATHS: &[&str] = &[MOUNT_SOURCES, "npm.lockfile", "signingKeyPath", "cacheDir", "exportDir"];

/// Parses a session's or a run's `policy` with the same validation as a config file's.
pub fn parse_rules(policy: &serde_json::Value) -> Result<Rules, ConfigError> {
    let mut root = Node::from(&serde_json::json!({ "policy": policy }));
    normalize_settings(&mut root).map_err(ConfigError::new)?;
    let rules = root.get("policy").map(Rules::deserialize).transpose();
    Ok(rules.map_err(|diagnostic| ConfigError::new(diagnostic.with_parent("policy", 0)))?.unwrap_or_default())
}

pub(crate) fn normalize_settings(root: &mut Node) -> Result<(), Diagnostic> {
    NORMALIZERS.iter().try_for_each(|(path, check)| root.map_scalars(path, check))
}

fn normalize_public_url(text: &str) -> Result<String, String> {
    let url = url::Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(String::from).ok_or_else(|| "Use an http or https URL, such as https://relay.example.com.".into())
}

fn normalize_time_zone(text: &str) -> Result<String, String> {
    let name = if text.is_empty() { Some("") } else { onemcp_system::time_zone::find_time_zone(text.trim()) };
    name.map(Into::into).ok_or_else(|| "Use an IANA time zone, such as America/New_York.".into())
}

/// Makes host paths absolute, relative to `directory`. An empty path stays empty, which means unset.
pub(crate) fn resolve_host_paths(
    root: &mut Node,
    directory: &Path,
    variables: &Variables,
) -> Result<(), Diagnostic> {
    let anchor = |text: &str| {
        if text.is_empty() {
            return Ok(String::new());
        }
        check_path_characters(text)?;
        let text = variables.expand(text).map_err(|unset| format!("{unset}."))?;
        Ok(resolve_path(directory, &text).to_string_lossy().into_owned())
    };
    HOST_PATHS.iter().try_for_each(|path| root.map_scalars(path, &anchor))?;
    // A model ID has the form of a relative path, so only an explicit path or an existing directory counts as one.
    root.map_scalars("search.model", &|model| {
        let is_path = |path: &String| model.starts_with(['.', '~', '/', '$']) || Path::new(path).is_dir();
        match model.trim() {
            "" => Ok(String::new()),
            _ if let Some(path) = anchor(model).map(|path| Some(path).filter(is_path))? => Ok(path),
            id if id.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) && !id.contains("..") => Ok(id.into()),
            _ => Err("Use a Hugging Face model ID, such as sentence-transformers/all-MiniLM-L6-v2, or a directory.".into()),
        }
    })?;
    // Consent applies to the resolved directory, because a symbolic link can be retargeted.
    root.map_scalars(MOUNT_SOURCES, &|source| {
        Ok(canonicalize(source.as_ref()).to_string_lossy().into_owned())
    })
}

pub(crate) fn resolve_path(directory: &Path, path: &str) -> PathBuf {
    directory
        .join(expand_tilde(Path::new(path)))
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect()
}

/// Rejects control characters: `"C:\temp\new"` is valid JSON for a path with a tab and a line break.
pub(crate) fn check_path_characters(path: &str) -> Result<String, String> {
    if path.trim().contains(char::is_control) {
        return Err(
            "this contains a control character. If a backslash was meant, write it twice: \\\\.".into()
        );
    }
    trim_value(path)
}

fn trim_value(text: &str) -> Result<String, String> {
    Ok(text.trim().to_owned())
}

fn normalize_language(text: &str) -> Result<String, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "js" | "javascript" | "ts" | "typescript" => Ok("js".into()),
        _ => Err(format!("{text:?} is not supported. Write \"js\", which covers TypeScript too.")),
    }
}

fn check_positive(text: &str) -> Result<String, String> {
    match Node::parse_whole_number(text) {
        Some(0) => Err("must be at least 1. There is no value for \"no limit\": give a large number.".into()),
        _ => Ok(text.to_owned()),
    }
}

fn normalize_domain(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text == "*" {
        return Ok("*".into());
    }
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let (wildcard, rest) = rest.strip_prefix("*.").map_or(("", rest), |rest| ("*.", rest));
    if let Some(parent) = rest.strip_prefix('.') {
        return Err(format!(
            "write \"*.{parent}\" for the subdomains, and {parent:?} for the domain itself."
        ));
    }
    if let Ok(address) = rest.parse() {
        return Ok(Host::<String>::Ipv6(address).to_string());
    }
    // The scheme has no default port, so any explicit port is preserved.
    let url = Url::parse(&format!("any://{rest}")).ok();
    let host = url.as_ref().and_then(|url| Host::parse(url.host_str()?).ok()).map(|host| host.to_string());
    let (Some(url), Some(host)) = (url, host.filter(|host| !host.contains([',', ';']))) else {
        return Err("expected one host name, such as \"api.example.com\".".into());
    };
    if host.contains('*') {
        return Err(format!(
            "{host:?} matches nothing. A wildcard is \"*\" alone, or in front: \"*.example.com\"."
        ));
    }
    let host = format!("{wildcard}{}", host.trim_end_matches('.'));
    // Ignoring the port or path would allow more than the rule says.
    if url.port().is_some() || !url.username().is_empty() || url.query().is_some() || url.path().len() > 1 {
        return Err(format!(
            "a rule names a whole host, with no port, path or address range. Write {host:?}."
        ));
    }
    Ok(host)
}

/// Normalizes a Host header value, with or without a port, or a URL to its host name.
fn normalize_host_name(text: &str) -> Result<String, String> {
    let bare = text.trim().trim_end_matches('/');
    let port =
        bare.rsplit_once(':').filter(|(host, port)| port.parse::<u16>().is_ok() && !host.ends_with(':'));
    normalize_domain(port.map_or(bare, |(host, _)| host))
}

fn normalize_session_path(text: &str) -> Result<String, String> {
    let path = check_path_characters(text)?;
    let path = path
        .strip_suffix("**")
        .or(path.strip_suffix('*'))
        .filter(|rest| rest.ends_with('/'))
        .unwrap_or(&path);
    let segments: Vec<_> = onemcp_protocol::path::split_segments(path).collect();
    let plain = format!("/{}", segments.join("/"));
    if path.contains(['*', '\\']) || segments.contains(&"..") {
        Err(format!(
            "{text:?} must be a plain path with no *, \\ or .. in it. A directory covers all that is below it."
        ))
    } else if !path.starts_with('/') {
        Err(format!(
            "{text:?} must start with /. These are paths in the session's private filesystem; \
             the host's directories are given in policy.filesystem.mounts."
        ))
    } else {
        Ok(plain)
    }
}

fn normalize_mount_target(text: &str) -> Result<String, String> {
    let path = normalize_session_path(text)?;
    if path == "/"
        || [TOOLS_DIR, LOCAL_DIR].iter().any(|reserved| onemcp_protocol::path::is_within(&path, reserved))
    {
        return Err(format!("nothing can be mounted at {path}. Choose a directory such as /data."));
    }
    Ok(path)
}

fn normalize_tool_glob(text: &str) -> Result<String, String> {
    let glob = text.trim();
    match glob.strip_prefix("mcp__").map(|rest| rest.split_once("__").unwrap_or((rest, "*"))) {
        Some((server, tool)) => Err(format!("{glob:?} matches no tool. Write \"{server}.{tool}\".")),
        None if glob.contains(['.', '*']) => Ok(glob.to_owned()),
        None => Err(format!(
            "{glob:?} matches no tool, since tools are named \"server.tool\". \
             Write \"{glob}.*\" for a server, or \"*.{glob}\" for a tool."
        )),
    }
}

fn normalize_origin(text: &str) -> Result<String, String> {
    if text.trim() == "*" {
        return Ok("*".into());
    }
    let url = parse_web_url(text).ok().filter(|url| url.host_str().is_some_and(|host| !host.contains('*')));
    let url = url.ok_or("expected one origin with its scheme, such as \"https://app.example.com\".")?;
    let origin = url.origin().ascii_serialization();
    if url.path().len() > 1 {
        return Err(format!("an origin has no path. Write {origin:?}."));
    }
    Ok(origin)
}

fn normalize_exact_origin(text: &str) -> Result<String, String> {
    if text.trim() == "*" {
        Err("list each origin, such as \"http://127.0.0.1:8080\".".into())
    } else {
        normalize_origin(text)
    }
}

fn normalize_public_key(text: &str) -> Result<String, String> {
    let key = text.trim().parse::<PublicKey>();
    key.map(|key| key.to_string()).map_err(|_| "expected a public key as `1mcp key` prints it.".into())
}
