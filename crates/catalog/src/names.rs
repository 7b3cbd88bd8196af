//! How the names of servers and tools are spelled in a script.

use std::collections::HashSet;
use std::sync::LazyLock;

use onemcp_protocol::APP_SERVER;

use crate::text::{quoted, words};

const KEYWORDS: &str = "arguments await break case catch class const continue debugger default delete do else \
    enum export extends false finally for function if implements import in instanceof interface let new null \
    package private protected public return static super switch this throw true try typeof var void while with \
    yield";

/// Whether the engine defines this global.
pub fn is_built_in(global: &str) -> bool {
    static BUILT_INS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| include_str!("built_ins.txt").split_whitespace().collect());
    BUILT_INS.contains(global)
}

/// Returns the preferred global of a server, ignoring collisions with other servers.
pub fn global_for(server: &str) -> Option<String> {
    globals_among(server, &[]).into_iter().next()
}

/// Returns the globals of `server`, preferred first, excluding those that collide with another of `all`.
pub fn globals_among(server: &str, all: &[&str]) -> Vec<String> {
    let camel = camel_case(server);
    let shared = all.iter().any(|other| *other != server && (*other == camel || camel_case(other) == camel));
    let camel = (!shared && camel != server).then_some(camel);
    let usable = |global: &String| {
        is_identifier(global) && !is_built_in(global) && !KEYWORDS.split(' ').any(|word| word == global)
    };
    camel.into_iter().chain([server.to_owned()]).filter(usable).collect()
}

/// `get_me` and `API-get-user` become `getMe` and `apiGetUser`. A name already in camelCase stays.
pub fn camel_case(name: &str) -> String {
    if name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(char::is_alphanumeric) {
        return name.to_owned();
    }
    let mut words = words(name);
    let first = words.next().unwrap_or_default().to_lowercase();
    words.fold(first, |camel, word| camel + &capitalize(word))
}

pub fn capitalize(word: &str) -> String {
    let mut chars = word.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars.flat_map(char::to_lowercase)).collect()
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '$'))
}

/// Formats `name` as the key of an object type.
pub fn format_key(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { quoted(name) }
}

/// Formats the expression for a property of `object`.
pub fn format_member(object: &str, name: &str) -> String {
    if is_identifier(name) { format!("{object}.{name}") } else { format!("{object}[{}]", quoted(name)) }
}

/// The expression through which a script reaches a server's tools.
pub fn server_expression(server: &str, globals: &[String]) -> String {
    match globals.first() {
        Some(global) => global.clone(),
        None if server == APP_SERVER => APP_SERVER.into(),
        None => format_member("tools", server),
    }
}
