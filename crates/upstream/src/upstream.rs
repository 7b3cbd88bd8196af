//! One distinct server entry and its discovered tools.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use onemcp_config::{MASK, Secrets, Server, TransportConfig};
use onemcp_protocol::Digest;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::{Features, Listing};

use crate::cache::{CacheFile, Discovery};
use crate::connection::Connection;
use crate::context::UpstreamContext;
use crate::hosting::HostedProcess;
use crate::oauth::Tokens;
use crate::process::StderrTail;
use crate::protocol::{HeaderMappings, ToolPages};

/// A listing counts as valid for at least this long, whatever its `ttlMs`.
const MIN_LISTING_TTL: Duration = Duration::from_secs(1);

pub(crate) struct Upstream {
    /// The first of the entries that share it.
    pub server: Server,
    pub fingerprint: Digest,
    pub context: Arc<UpstreamContext>,
    /// For an HTTP server whose entry has no `authorization` header.
    pub tokens: Option<Arc<Tokens>>,
    pub hosting: HostedProcess,
    /// The stderr of the operator's process.
    pub output: StderrTail,
    known: Mutex<Option<Arc<DiscoveredServer>>>,
    /// Whether a connection of this process has listed the tools.
    has_live_listing: AtomicBool,
    /// When the listing's `ttlMs` ends.
    expires_at: Mutex<Option<Instant>>,
    /// Whether it has one session's headers. What it lists is then not cached.
    is_private: bool,
}

pub(crate) struct DiscoveredServer {
    pub discovery: Discovery,
    header_mappings: OnceLock<HeaderMappings>,
}

impl DiscoveredServer {
    fn new(discovery: Discovery) -> Arc<Self> {
        Arc::new(Self { discovery, header_mappings: OnceLock::new() })
    }

    pub fn header_mappings(&self) -> &HeaderMappings {
        self.header_mappings.get_or_init(|| HeaderMappings::from_tools(&self.discovery.listing.tools))
    }
}

impl Upstream {
    pub fn new(
        server: &Server,
        fingerprint: Digest,
        shares_login_url: bool,
        context: Arc<UpstreamContext>,
    ) -> Self {
        let tokens = server
            .login_url()
            .map(|url| Arc::new(Tokens::new(&server.name, url, !shares_login_url, &context)));
        let (hosting, output, known, has_live_listing) = Default::default();
        Self {
            server: server.clone(),
            fingerprint,
            context,
            tokens,
            hosting,
            output,
            known,
            has_live_listing,
            expires_at: Mutex::default(),
            is_private: false,
        }
    }

    /// Returns a copy that sends `headers` too, and shares no login and no listing with this one.
    pub fn with_headers(&self, headers: &BTreeMap<String, String>) -> Self {
        let mut server = self.server.clone();
        let headers = headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
        match &mut server.transport {
            TransportConfig::Http(endpoint) => endpoint.headers.extend(headers),
            TransportConfig::OpenApi(api) => api.headers.extend(headers),
            _ => {}
        }
        Self {
            tokens: None,
            is_private: true,
            ..Self::new(&server, self.fingerprint, false, self.context.clone())
        }
    }

    pub fn start_timeout(&self) -> Duration {
        self.server.start_timeout.unwrap_or_else(|| self.context.settings.read().start_timeout)
    }

    /// How long a start may continue after its callers time out. The first `npx` run has to download a package.
    pub fn max_start_duration(&self) -> Duration {
        self.start_timeout().saturating_mul(4)
    }

    pub fn known(&self) -> Option<Arc<DiscoveredServer>> {
        self.known.lock().clone()
    }

    pub fn has_live_listing(&self) -> bool {
        self.has_live_listing.load(Ordering::Relaxed) && self.known.lock().is_some()
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.known().map(|known| known.discovery.listing.clone())
    }

    pub fn features(&self) -> Option<Arc<Features>> {
        self.known()?.discovery.features.clone()
    }

    pub fn is_listing_expired(&self) -> bool {
        self.expires_at.lock().is_some_and(|time| time <= Instant::now())
    }

    /// Loads the cache's entry if it is newer than the current one.
    pub fn load_cached(&self, entries: &CacheFile) -> bool {
        let saved_at =
            |known: &Option<Arc<DiscoveredServer>>| known.as_ref().map(|known| known.discovery.saved_at);
        let Some(discovery) = entries.get(self.fingerprint, saved_at(&self.known())) else { return false };
        let mut known = self.known.lock();
        let newer = saved_at(&known) < Some(discovery.saved_at);
        if newer {
            self.replace(&mut known, discovery);
        }
        newer
    }

    /// Records the tools that a connection listed. `publish` saves them even if unchanged, which signals to
    /// other relays that the server works.
    pub fn record_tools(&self, connection: &Connection, pages: ToolPages, publish: bool) -> Arc<Listing> {
        let (ToolPages { mut listing, ttl }, server_info) = (pages, &connection.server_info);
        let secrets = self.context.secrets.read();
        listing.tools.iter_mut().for_each(|tool| redact(tool, &secrets));
        let instructions = listing.instructions.as_ref().or(server_info.instructions.as_ref());
        listing.instructions = instructions.map(|text| secrets.redact(text).into_owned());
        drop(secrets);
        *self.expires_at.lock() = ttl.and_then(|ttl| Instant::now().checked_add(ttl.max(MIN_LISTING_TTL)));

        let mut known = self.known.lock();
        self.has_live_listing.store(true, Ordering::Relaxed);
        let (last, capabilities) = (known.as_ref().map(|known| &known.discovery), server_info.capabilities);
        let discovery = Discovery {
            saved_at: last.map_or(0, |last| last.saved_at),
            revision: server_info.revision.clone(),
            legacy_sse: connection.is_legacy_sse(),
            listing: Arc::new(listing),
            features: match capabilities.has_lists() {
                true => {
                    last.and_then(|last| last.features.clone()).filter(|it| it.capabilities == capabilities)
                }
                false => Some(Arc::new(Features { capabilities, ..Features::default() })),
            },
        };
        self.store(&mut known, discovery, publish)
    }

    /// Records the resources and prompts that the operator's connection listed.
    pub fn record_features(&self, features: Arc<Features>) {
        let mut known = self.known.lock();
        if let Some(last) = known.as_ref().map(|known| known.discovery.clone()) {
            self.store(&mut known, Discovery { features: Some(features), ..last }, false);
        }
    }

    /// Makes `discovery` current, and caches it if it has changed or `publish` is set.
    fn store(
        &self,
        known: &mut Option<Arc<DiscoveredServer>>,
        mut discovery: Discovery,
        publish: bool,
    ) -> Arc<Listing> {
        if let Some(last) = known.as_ref().filter(|last| !publish && last.discovery == discovery) {
            return last.discovery.listing.clone();
        }
        discovery.saved_at = onemcp_system::time::now_ms().max(discovery.saved_at.saturating_add(1));
        let secrets = self.context.secrets.read().clone();
        if !self.is_private && !discovery.listing.tools.iter().any(|tool| contains_token(tool, &secrets)) {
            let is_storable = |features: &Arc<Features>| {
                !secrets.contains_credential(&serde_json::to_vec(features).unwrap_or_default())
            };
            let (cache, features) =
                (self.context.cache.clone(), discovery.features.clone().filter(is_storable));
            cache.put(self.fingerprint, Discovery { features, ..discovery.clone() });
            self.context.tasks.spawn_blocking(move || cache.save());
        }
        self.replace(known, discovery)
    }

    /// An unchanged listing keeps its `Arc`, so that data derived from it stays cached.
    fn replace(&self, known: &mut Option<Arc<DiscoveredServer>>, mut discovery: Discovery) -> Arc<Listing> {
        match known.as_ref().filter(|known| known.discovery.listing == discovery.listing) {
            Some(same) => discovery.listing = same.discovery.listing.clone(),
            None => self.context.notify_change(),
        }
        if known.as_ref().and_then(|known| known.discovery.features.as_ref()) != discovery.features.as_ref() {
            self.context.feature_changes.send_replace(());
        }
        known.insert(DiscoveredServer::new(discovery)).discovery.listing.clone()
    }
}

/// Members that determine which calls are valid. They are not redacted, because an `env` value can be an
/// ordinary word that they also contain.
const STRUCTURAL: [&str; 9] =
    ["name", "type", "required", "$ref", "enum", "const", "pattern", "format", "x-mcp-header"];

/// Returns true if `value` still contains a secret that is too long to be an ordinary word.
fn contains_token(value: &Value, secrets: &Secrets) -> bool {
    match value {
        Value::String(text) => text.len() >= 16 && secrets.redact(text) == MASK,
        Value::Array(items) => items.iter().any(|item| contains_token(item, secrets)),
        Value::Object(members) => members.values().any(|member| contains_token(member, secrets)),
        _ => false,
    }
}

/// Redacts secrets, which a server may quote in a description or a default.
fn redact(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(redacted) = secrets.redact(text) {
                *text = redacted;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, secrets)),
        Value::Object(members) => {
            for (key, member) in members {
                if member.is_object() || !STRUCTURAL.contains(&key.as_str()) {
                    redact(member, secrets);
                }
            }
        }
        _ => {}
    }
}
