//! Session IDs. Generated IDs have a form that no name may take, so an expired handle is never mistaken for a
//! new named session.

use std::path::Path;

use onemcp_protocol::Digest;
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;

/// The name of the session in the client entry that `serve` prints.
pub const DEFAULT_SESSION: &str = "default";

const TEMPORARY_PREFIX: &str = "s-";
const APP_PREFIX: &str = "a-";
/// The sessions of a scoped token have IDs of the form `token.TOKEN_ID.ID`.
const OWNER_PREFIX: &str = "token.";
const OWNER_DIGITS: usize = 12;
const TIMESTAMP_DIGITS: usize = 11;
const CHECKSUM_DIGITS: usize = 4;

/// The kind of session that an ID denotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SessionKind {
    /// Created on first use. It never expires.
    Named,
    /// Created for one of the operator's clients. The ID contains the creation time, so a session that was never
    /// used again needs no stored record.
    Temporary { created_at: u64 },
    /// Created by `POST /session` for one end user of an app.
    App,
}

pub(super) fn generate_temporary_id() -> String {
    append_checksum(format!("{TEMPORARY_PREFIX}{:0TIMESTAMP_DIGITS$x}{}", now_ms(), &random_id()[..12]))
}

pub(super) fn generate_app_id() -> String {
    append_checksum(format!("{APP_PREFIX}{}", random_id()))
}

/// Returns the name of the lasting session for the working directory `directory`.
pub fn derive_directory_session_id(directory: &Path) -> String {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(32).collect();
    format!("dir-{name}-{}", &Digest::of(directory.as_os_str().as_encoded_bytes()).to_string()[..12])
}

/// Returns the ID of the token that owns the session `id`, if any, and the rest of `id`.
fn split_owner(id: &str) -> (Option<&str>, &str) {
    let is_owner =
        |owner: &str| owner.len() == OWNER_DIGITS && owner.bytes().all(|byte| byte.is_ascii_hexdigit());
    match id.strip_prefix(OWNER_PREFIX).and_then(|rest| rest.split_once('.')) {
        Some((owner, rest)) if is_owner(owner) => (Some(owner), rest),
        _ => (None, id),
    }
}

/// Returns the ID of the token that owns the session `id`.
pub fn find_session_owner(id: &str) -> Option<&str> {
    split_owner(id).0
}

/// Returns the session that the token `owner`, or else the operator, means by `id`.
pub(super) fn scope_session_id(owner: Option<&str>, id: &str) -> String {
    match owner.filter(|_| find_session_owner(id) != owner) {
        Some(owner) => format!("{OWNER_PREFIX}{owner}.{id}"),
        None => id.into(),
    }
}

pub(super) fn is_default_session_id(id: &str) -> bool {
    split_owner(id).1 == DEFAULT_SESSION
}

/// The checksum makes a mistyped handle an error.
fn append_checksum(body: String) -> String {
    let digest = Digest::of(&body).to_string();
    body + &digest[..CHECKSUM_DIGITS]
}

/// Returns `None` if `id` is invalid. An ID is also a directory name, on disk and in OPFS.
pub(super) fn parse_session_kind(id: &str) -> Option<SessionKind> {
    let (owner, id) = split_owner(id);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if !(1..=64).contains(&id.len()) || !id.bytes().all(is_allowed) || id.starts_with('.') {
        return None;
    }
    let digits = id.strip_prefix(TEMPORARY_PREFIX).or_else(|| id.strip_prefix(APP_PREFIX));
    // Up to two other characters are taken as typing errors in a generated ID.
    let is_generated = |digits: &&str| {
        digits.len() >= 16 && digits.bytes().filter(|byte| !byte.is_ascii_hexdigit()).count() <= 2
    };
    let Some(digits) = digits.filter(is_generated) else { return Some(SessionKind::Named) };
    if append_checksum(id[..id.len() - CHECKSUM_DIGITS].to_owned()) != id {
        None
    } else if id.starts_with(APP_PREFIX) {
        owner.is_none().then_some(SessionKind::App)
    } else {
        u64::from_str_radix(&digits[..TIMESTAMP_DIGITS], 16)
            .ok()
            .map(|created_at| SessionKind::Temporary { created_at })
    }
}

pub fn is_session_id(text: &str) -> bool {
    parse_session_kind(text).is_some()
}

pub fn is_temporary_session_id(id: &str) -> bool {
    matches!(parse_session_kind(id), Some(SessionKind::Temporary { .. }))
}

pub fn is_app_session_id(id: &str) -> bool {
    parse_session_kind(id) == Some(SessionKind::App)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_can_name_only_its_own_sessions() {
        let (own, other) = (Some("0123456789ab"), Some("ba9876543210"));
        for id in
            ["default".into(), generate_temporary_id(), generate_app_id(), scope_session_id(other, "default")]
        {
            let scoped = scope_session_id(own, &id);
            assert_eq!(find_session_owner(&scoped), own);
            assert_eq!(scope_session_id(own, &scoped), scoped);
            assert!(!is_app_session_id(&scoped));
        }
    }

    #[test]

    fn each_kind_of_id_is_recognized() {
        let temporary = parse_session_kind(&generate_temporary_id());
        assert!(
            matches!(temporary, Some(SessionKind::Temporary { created_at }) if now_ms() - created_at < 60_000)
        );
        assert_eq!(parse_session_kind(&generate_app_id()), Some(SessionKind::App));
        assert_eq!(parse_session_kind("default"), Some(SessionKind::Named));
        assert_eq!(parse_session_kind("a-very-long-project-name"), Some(SessionKind::Named));
        for invalid in ["", "..", "a/b", "é", "s-0123456789abcdef0123456789a", &"x".repeat(65)] {
            assert_eq!(parse_session_kind(invalid), None, "{invalid}");
        }
    }
}
