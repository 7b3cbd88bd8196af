//! Lists a server's tools, resources and prompts, and subscribes to changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ErrorCode;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::channel::{Request, serialize_members};
use super::{HeaderMappings, RpcChannel};
use crate::error::{UpstreamError, backoff};
use crate::features::Capabilities;
use crate::transport::Transport;
use crate::{Features, Listing};

/// Limits for a server whose cursors never repeat.
const MAX_PAGES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

/// Further resources are readable, but not listed.
const MAX_RESOURCES: usize = 10_000;

/// The tools of all pages.
pub(crate) struct ToolPages {
    pub listing: Listing,
    /// How long the server says that they stay valid.
    pub ttl: Option<Duration>,
}

/// An invalid tool is skipped without affecting the others.
pub(crate) async fn list_tools(channel: &Arc<RpcChannel>, server: &str) -> Result<ToolPages, UpstreamError> {
    if let Transport::OpenApi(api) = &channel.transport {
        return Ok(ToolPages { listing: api.list_tools(server).await?, ttl: None });
    }
    let (mut tools, ttl) = fetch_pages(channel, server, "tools/list", "tools", "name", usize::MAX).await?;
    tools.retain(|tool| {
        let checked = if channel.is_modern_http() { HeaderMappings::check(tool) } else { Ok(()) };
        let log = |reason| tracing::warn!(server, tool = %tool["name"], "skipped a tool because of its x-mcp-header: {reason}");
        checked.map_err(log).is_ok()
    });
    Ok(ToolPages { listing: Listing { tools, ..Listing::default() }, ttl })
}

pub(crate) async fn list_features(
    channel: &Arc<RpcChannel>,
    server: &str,
    capabilities: Capabilities,
) -> Result<Features, UpstreamError> {
    let list = async |is_declared: bool, method, member, key| match is_declared {
        true => {
            fetch_pages(channel, server, method, member, key, MAX_RESOURCES).await.map(|(items, _)| items)
        }
        false => Ok(Vec::new()),
    };
    let (resources, resource_templates, prompts) = tokio::try_join!(
        list(capabilities.resources, "resources/list", "resources", "uri"),
        list(capabilities.resources, "resources/templates/list", "resourceTemplates", "uriTemplate"),
        list(capabilities.prompts, "prompts/list", "prompts", "name"),
    )?;
    Ok(Features { capabilities, resources, resource_templates, prompts })
}

/// Returns the items in `member` of each page that have a distinct `key`, and the last page's `ttlMs`.
async fn fetch_pages(
    channel: &Arc<RpcChannel>,
    server: &str,
    method: &str,
    member: &str,
    key: &str,
    max_count: usize,
) -> Result<(Vec<Value>, Option<Duration>), UpstreamError> {
    let (mut items, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
    let (mut params, mut bytes, mut ttl) = (String::new(), 0, None);
    while cursors.len() < MAX_PAGES && bytes < MAX_BYTES {
        let json = match channel.request(Request::new(method, &params)).await {
            Err(error) if error.has_code(ErrorCode::METHOD_NOT_FOUND) => return Ok((items, ttl)),
            // An empty string is a valid cursor, but some servers mean "no more" by it.
            Err(UpstreamError::Rpc(_)) if params == r#""cursor":"""# => return Ok((items, ttl)),
            Err(UpstreamError::TooLarge(_)) => break,
            reply => reply?.into_raw(),
        };
        bytes += json.len();
        let convert_error = |error| UpstreamError::malformed(&format!("a list of {member}"), &error);
        let page: HashMap<String, &RawValue> = serde_json::from_str(&json).map_err(convert_error)?;
        let get_member = |name: &str| page.get(name).map_or("null", |value| value.get());
        let entries: Option<Vec<&RawValue>> =
            serde_json::from_str(get_member(member)).map_err(convert_error)?;
        for entry in entries.into_iter().flatten() {
            match read_item(entry, key) {
                Some((name, item)) => items.extend(keys.insert(name).then_some(item)),
                None => tracing::warn!(server, "skipped an entry of {method} that has no {key}"),
            }
        }
        ttl = get_member("ttlMs").parse().ok().map(Duration::from_millis);
        match serde_json::from_str::<Value>(get_member("nextCursor")).unwrap_or_default() {
            Value::Null => return Ok((items, ttl)),
            _ if items.len() >= max_count => {
                tracing::warn!(server, "{method} has over {max_count} entries. The others are not listed");
                return Ok((items, ttl));
            }
            cursor if cursors.insert(cursor.clone()) => {
                params = serialize_members(&json!({"cursor": cursor}))
            }
            _ => return Ok((items, ttl)),
        }
    }
    Err(UpstreamError::Fatal(format!(
        "lists more than {MAX_PAGES} pages or {} MiB of {member}",
        MAX_BYTES >> 20
    )))
}

/// Parses an entry, dropping any member that is nested too deeply, so that a tool stays callable.
fn read_item(json: &RawValue, key: &str) -> Option<(String, Value)> {
    let item: Value = serde_json::from_str(json.get()).ok().or_else(|| {
        let members: std::collections::BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
        Some(
            members
                .into_iter()
                .filter_map(|(key, value)| Some((key, serde_json::from_str::<Value>(value.get()).ok()?)))
                .collect(),
        )
    })?;
    Some((item[key].as_str()?.into(), item))
}

/// Keeps a subscription to `notifications` open on a 2026-07-28 server until it fails permanently.
/// `on_gap` is called when it is reopened, because a notification may have been missed.
pub(crate) async fn listen(channel: &Arc<RpcChannel>, notifications: Value, on_gap: impl Fn()) {
    let params = serialize_members(&json!({"notifications": notifications}));
    let mut attempts = 0;
    loop {
        let began = Instant::now();
        if channel
            .request(Request::new("subscriptions/listen", &params))
            .await
            .is_err_and(|error| !error.is_transient())
        {
            return;
        }
        attempts = if began.elapsed() > Duration::from_secs(10) { 0 } else { attempts + 1 };
        sleep(backoff(Duration::from_secs(1), attempts, Duration::from_secs(300))).await;
        on_gap();
    }
}
