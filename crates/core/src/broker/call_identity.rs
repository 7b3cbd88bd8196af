//! What identifies a call in the journal and the audit log.

use std::borrow::Cow;

use onemcp_config::Secrets;
use onemcp_protocol::RESOURCE_SERVER;
use onemcp_protocol::journal::{JournalEntry, SideEffect, compute_key};
use onemcp_protocol::step::{Call, FetchRequest};
use onemcp_text::truncate_with_ellipsis;
use serde_json::Value;

use super::run_grants::RunGrants;
use crate::run_log::CALL_PREVIEW_BYTES;
use crate::tools::READ_RESOURCE;

pub(super) const EXPORT_NAME: &str = "fs.export";
/// The logged part of a call's arguments, with room for a long credential that starts in it.
pub(super) const MAX_PREVIEW_BYTES: usize = 8192;

/// Creates the unsent journal entry of a tool call, a fetch or a search.
pub(super) fn create_entry(
    request_id: u32,
    call: &Call,
    grants: &RunGrants,
    secrets: &Secrets,
) -> JournalEntry {
    let entry = JournalEntry { request_id, ..JournalEntry::default() };
    match call {
        Call::Tool { server, tool, arguments, raw } => {
            let resolved = grants.resolve_tool(server, tool).ok();
            let name = match &resolved {
                Some(tool) => tool.qualified_name().into(),
                None if server == RESOURCE_SERVER => READ_RESOURCE.into(),
                None => format!("{server}.{tool}"),
            };
            let key =
                compute_key([name.as_bytes(), &[u8::from(*raw)], canonicalize_json(arguments).as_bytes()]);
            let side_effect = resolved.map_or(SideEffect::None, |tool| tool.side_effect());
            JournalEntry { key, side_effect, name, arguments: create_preview(secrets, arguments), ..entry }
        }
        Call::Fetch(request) => {
            // Headers often hold a timestamp or a fresh token, so they identify only a read.
            let side_effect = get_fetch_side_effect(request);
            let headers = request.headers.iter().filter(|_| side_effect == SideEffect::None);
            let parts = [
                request.method.as_bytes(),
                request.url.as_bytes(),
                request.body.as_deref().unwrap_or_default(),
            ];
            let key = compute_key(
                parts
                    .into_iter()
                    .chain(headers.flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()])),
            );
            let arguments = create_preview(secrets, &format!("{} {}", request.method, request.url));
            JournalEntry { key, side_effect, name: format_fetch_name(request), arguments, ..entry }
        }
        Call::Export { name, data } => JournalEntry {
            key: compute_key([name.as_bytes(), data]),
            side_effect: SideEffect::Idempotent,
            name: EXPORT_NAME.into(),
            arguments: create_preview(secrets, name),
            ..entry
        },
        _ => JournalEntry { key: compute_key([&onemcp_protocol::step::encode(call)[..]]), ..entry },
    }
}

/// Secrets are redacted before the text is truncated, so that no part of one remains.
fn create_preview(secrets: &Secrets, arguments: &str) -> String {
    let prefix = &arguments[..arguments.floor_char_boundary(MAX_PREVIEW_BYTES)];
    truncate_with_ellipsis(&secrets.redact(prefix), CALL_PREVIEW_BYTES)
}

/// The maximum length of a DNS name.
const MAX_HOST_BYTES: usize = 253;
/// Longer arguments match a recorded call only if their members are in the same order.
const MAX_CANONICAL_BYTES: usize = 64 << 10;

/// Sorts the members of each object, so that a corrected script may write them in another order.
fn canonicalize_json(json: &str) -> Cow<'_, str> {
    let has_members = json.len() <= MAX_CANONICAL_BYTES && json.contains(',');
    let Some(mut value) = has_members.then(|| serde_json::from_str::<Value>(json).ok()).flatten() else {
        return json.into();
    };
    // A number that does not survive parsing could make different arguments equal.
    let formatted = value.to_string();
    if formatted != json {
        return json.into();
    }
    value.sort_all_objects();
    value.to_string().into()
}

pub(super) fn get_fetch_side_effect(request: &FetchRequest) -> SideEffect {
    match &*request.method {
        "GET" | "HEAD" | "OPTIONS" => SideEffect::None,
        "PUT" | "DELETE" => SideEffect::Idempotent,
        _ => SideEffect::NonIdempotent,
    }
}

/// The path and query may contain data, so the name, which the audit log gets, has only the host.
pub(super) fn format_fetch_name(request: &FetchRequest) -> String {
    let url = url::Url::parse(&request.url).ok();
    format!(
        "fetch {}",
        truncate_with_ellipsis(url.as_ref().and_then(url::Url::host_str).unwrap_or_default(), MAX_HOST_BYTES)
    )
}
