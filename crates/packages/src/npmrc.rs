//! Registries and their credentials, from the user's `.npmrc` and the project's.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use deno_npmrc::{NpmRc, NpmRegistryUrl, RegistryConfig, ResolvedNpmRc};
use onemcp_protocol::step::ScriptError;
use reqwest::RequestBuilder;
use sys_traits::impls::RealSys;

use crate::package_error;

/// Loads and merges both files. Errors quote nothing from them, because they contain tokens.
pub(crate) fn load(project_dir: &Path) -> Result<ResolvedNpmRc, ScriptError> {
    let named = ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"].into_iter().find_map(env::var_os);
    let user = named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".npmrc")));
    // A later line takes precedence, so the project's file is read last.
    let mut text = String::new();
    for (owner, path) in
        user.map(|path| ("user", path)).into_iter().chain([("project", project_dir.join(".npmrc"))])
    {
        match fs::read_to_string(path) {
            Ok(file) => text.extend(file.trim_start_matches('\u{feff}').lines().map(normalize_line)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                return Err(package_error(format!("The {owner}'s .npmrc cannot be read: {error}.")));
            }
        }
    }
    let parsed = NpmRc::parse(&RealSys, &text)
        .map_err(|_| package_error("An .npmrc file has a line that is not key=value."))?;
    parsed
        .as_resolved(&NpmRegistryUrl::for_npm(&RealSys))
        .map_err(|_| package_error("A registry in .npmrc is not a valid URL."))
}

/// Rewrites two forms that npm accepts and the parser does not: `${NAME?}`, which is empty if the variable is unset,
/// and a registry's key without the slash before its colon.
fn normalize_line(line: &str) -> String {
    let mut normalized = String::new();
    for part in line.trim().split_inclusive("?}") {
        match part.strip_suffix("?}").and_then(|head| head.rsplit_once("${")) {
            Some((head, name)) if env::var_os(name).is_some() => normalized.extend([head, "${", name, "}"]),
            Some((head, _)) => normalized.push_str(head),
            None => normalized.push_str(part),
        }
    }
    let key = normalized.split('=').next().unwrap_or_default();
    if let Some((registry, _)) = key.rsplit_once(':').filter(|_| key.starts_with("//"))
        && !registry.ends_with('/')
    {
        normalized.insert(registry.len(), '/');
    }
    // An empty value would be sent as a credential.
    if normalized.trim_end().ends_with('=') && normalized.matches('=').count() == 1 {
        normalized.clear();
    }
    normalized + "\n"
}

pub(crate) fn authorize(request: RequestBuilder, config: Option<&RegistryConfig>) -> RequestBuilder {
    let decoded =
        |text: &str| String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default()).into_owned();
    match config {
        Some(RegistryConfig { auth_token: Some(token), .. }) => request.bearer_auth(token),
        Some(RegistryConfig { auth: Some(encoded), .. }) => {
            request.header("authorization", format!("Basic {encoded}"))
        }
        Some(RegistryConfig { username: Some(user), password: Some(password), .. }) => {
            request.basic_auth(user, Some(decoded(password)))
        }
        _ => request,
    }
}
