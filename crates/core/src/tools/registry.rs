//! Builds and caches the catalog of the configured servers.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{Stream, StreamExt};
use onemcp_catalog::{Catalog, Server, Shapes};
use onemcp_embedding::ProcessKind;
use onemcp_protocol::step::ScriptError;
use onemcp_text::truncate_with_ellipsis;
use onemcp_upstream::{Listing, Upstreams};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_stream::wrappers::WatchStream;

use super::routines::RoutineIndex;
use super::similarity::SimilarityIndex;
use crate::config::{ConfigSnapshot, LiveConfig};
use crate::session::Session;

const MAX_UNSUPPORTED_LIST_BYTES: usize = 300;

pub struct ToolRegistry {
    upstreams: Upstreams,
    config: Arc<LiveConfig>,
    cached: Mutex<Option<CachedCatalog>>,
    /// The result shapes that the operator's sessions share.
    operator_shapes: Shapes,
    routine_index: RoutineIndex,
    pub(super) similarity_index: SimilarityIndex,
}

struct CachedCatalog {
    config: Arc<ConfigSnapshot>,
    /// The value of the upstreams' change counter when this was built.
    generation: u64,
    catalog: Arc<Catalog>,
    /// A server whose listing is unchanged is reused with its index and validators.
    servers: HashMap<String, (Arc<Listing>, Arc<Server>)>,
}

fn build_server(entry: &onemcp_config::Server, listing: &Listing) -> Arc<Server> {
    let is_included = |tool: &Value| entry.includes_tool(tool["name"].as_str().unwrap_or_default());
    let mut tools = Cow::Borrowed(&listing.tools);
    if !tools.iter().all(is_included) {
        tools.to_mut().retain(is_included);
    }
    let mut instructions = listing.instructions.clone().unwrap_or_default();
    if !listing.unsupported.is_empty() {
        let names: Vec<_> = listing.unsupported.keys().map(String::as_str).collect();
        let names = truncate_with_ellipsis(&names.join(", "), MAX_UNSUPPORTED_LIST_BYTES);
        instructions.insert_str(0, &format!("These operations are not supported: {names}. "));
    }
    Server::with_instructions(
        &entry.name,
        entry.description.as_deref().unwrap_or_default(),
        &instructions,
        &tools,
    )
}

impl ToolRegistry {
    pub fn new(upstreams: Upstreams, config: Arc<LiveConfig>, process_kind: ProcessKind) -> Self {
        Self {
            upstreams,
            config,
            cached: Mutex::default(),
            operator_shapes: Shapes::default(),
            routine_index: RoutineIndex::default(),
            similarity_index: SimilarityIndex::new(process_kind),
        }
    }

    /// Returns the catalog of the servers in `config`. A server whose tools are not known yet has none.
    pub fn get_catalog(&self, config: &Arc<ConfigSnapshot>) -> Arc<Catalog> {
        let generation = *self.upstreams.subscribe_to_changes().borrow();
        let mut cached = self.cached.lock();
        let previous = cached.as_ref().filter(|cached| Arc::ptr_eq(&cached.config, config));
        if let Some(previous) = previous.filter(|previous| previous.generation == generation) {
            return previous.catalog.clone();
        }
        let mut servers = HashMap::new();
        let ordered_servers = config.servers.iter().map(|entry| {
            let listing = self.upstreams.listing(&entry.name).unwrap_or_default();
            let server = match previous.and_then(|previous| previous.servers.get(&entry.name)) {
                Some((previous_listing, server)) if Arc::ptr_eq(previous_listing, &listing) => server.clone(),
                _ => build_server(entry, &listing),
            };
            servers.insert(entry.name.clone(), (listing, server.clone()));
            server
        });
        let catalog = Arc::new(Catalog::new(ordered_servers.collect()));
        *cached =
            Some(CachedCatalog { config: config.clone(), generation, catalog: catalog.clone(), servers });
        catalog
    }

    /// Yields each time the config or any server's tools change.
    pub fn watch_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        let listing_changes = WatchStream::from_changes(self.upstreams.subscribe_to_changes()).map(drop);
        futures::stream::select(self.config.watch_changes(), listing_changes)
    }

    /// Yields each time the config or any server's resources or prompts change.
    pub fn watch_feature_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        let feature_changes = WatchStream::from_changes(self.upstreams.subscribe_to_feature_changes());
        futures::stream::select(self.config.watch_changes(), feature_changes)
    }

    pub(super) fn upstreams(&self) -> &Upstreams {
        &self.upstreams
    }

    /// Builds the search index, so that the first search does not have to. This is CPU-bound.
    pub fn warm_up(&self) {
        self.get_catalog(&self.config.current()).warm_up();
    }

    /// Downloads the search model and embeds the configured servers' tools, if there are enough of them.
    pub async fn embed_tools(&self) {
        let config = self.config.current();
        self.similarity_index.prepare(&config, &self.get_catalog(&config)).await;
    }

    pub fn is_listed(&self, server: &str) -> bool {
        self.upstreams.listing(server).is_some()
    }

    /// Waits until the tools of `server` are known, starting it if necessary.
    pub async fn wait_until_listed(&self, server: &str) -> Result<(), ScriptError> {
        self.upstreams.wait_for_listing(server).await.map(drop)
    }

    /// Lists the tools of `entry` with the session's own `headers`, and keeps them in the session.
    pub(super) async fn list_for_session(
        &self,
        entry: &onemcp_config::Server,
        session: &Session,
        headers: &BTreeMap<String, String>,
        force: bool,
    ) -> Result<(), ScriptError> {
        let listing = self.upstreams.list_for_session(&entry.name, session.id(), headers, force).await?;
        session.set_own_server(build_server(entry, &listing));
        Ok(())
    }

    pub(super) fn find_last_error(&self, server: &str) -> Option<String> {
        self.upstreams.list_statuses().into_iter().find(|status| status.name == server)?.error
    }

    pub(super) fn current_config(&self) -> Arc<ConfigSnapshot> {
        self.config.current()
    }

    pub(super) fn routine_index(&self) -> &RoutineIndex {
        &self.routine_index
    }

    pub(super) fn operator_shapes(&self) -> &Shapes {
        &self.operator_shapes
    }
}
