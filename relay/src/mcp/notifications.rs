//! The notifications about resources and prompts that a client gets outside its requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use onemcp_core::tools::{GET_PROMPT, READ_RESOURCE, ToolView};
use onemcp_protocol::Digest;
use parking_lot::Mutex;
use rmcp::ErrorData;
use serde_json::json;
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::feature_requests::convert_resource_error;
use super::resources::is_file_uri;

pub(super) const MAX_SUBSCRIPTIONS: usize = 256;
/// A client's subscriptions end once it is found without a notification stream. It is checked this often.
const ABANDONMENT_CHECK_INTERVAL: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(super) enum Change {
    Tools,
    Prompts,
    Resources,
    /// The URI of an updated resource.
    Resource(String),
}

/// The `resources/subscribe` state of each client that has sent `initialize`, by its nonce.
#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<String, ClientSubscriptions>>);

struct ClientSubscriptions {
    updates: broadcast::Sender<Change>,
    by_uri: HashMap<String, DropGuard>,
}

impl Subscriptions {
    pub async fn subscribe(
        self: &Arc<Self>,
        nonce: &str,
        view: &ToolView,
        uri: String,
    ) -> Result<(), ErrorData> {
        let mut updates = watch_resource(view, uri.clone()).await?;
        self.with_client(nonce, |client| {
            if client.by_uri.len() >= MAX_SUBSCRIPTIONS {
                let message = format!("A client may subscribe to {MAX_SUBSCRIPTIONS} resources.");
                return Err(ErrorData::invalid_params(message, None));
            }
            let (sender, ended) = (client.updates.clone(), CancellationToken::new());
            client.by_uri.insert(uri, ended.clone().drop_guard());
            tokio::spawn(ended.run_until_cancelled_owned(async move {
                while let Some(change) = updates.next().await {
                    let _ = sender.send(change);
                }
            }));
            Ok(())
        })
    }

    pub fn unsubscribe(&self, nonce: &str, uri: &str) {
        self.0.lock().get_mut(nonce).map(|client| client.by_uri.remove(uri));
    }

    pub fn remove_client(&self, nonce: &str) {
        self.0.lock().remove(nonce);
    }

    pub fn watch_updates(self: &Arc<Self>, nonce: &str) -> impl Stream<Item = Change> + use<> {
        let receiver = self.with_client(nonce, |client| client.updates.subscribe());
        BroadcastStream::new(receiver).filter_map(|change| std::future::ready(change.ok()))
    }

    fn with_client<T>(
        self: &Arc<Self>,
        nonce: &str,
        action: impl FnOnce(&mut ClientSubscriptions) -> T,
    ) -> T {
        let create_client = || {
            tokio::spawn(self.clone().remove_when_abandoned(nonce.into()));
            ClientSubscriptions { updates: broadcast::Sender::new(MAX_SUBSCRIPTIONS), by_uri: HashMap::new() }
        };
        action(self.0.lock().entry(nonce.into()).or_insert_with(create_client))
    }

    async fn remove_when_abandoned(self: Arc<Self>, nonce: String) {
        loop {
            tokio::time::sleep(ABANDONMENT_CHECK_INTERVAL).await;
            let mut clients = self.0.lock();
            if clients.get(&nonce).is_none_or(|client| client.updates.receiver_count() == 0) {
                return drop(clients.remove(&nonce));
            }
        }
    }
}

pub(super) async fn watch_resource(
    view: &ToolView,
    uri: String,
) -> Result<BoxStream<'static, Change>, ErrorData> {
    if is_file_uri(&uri) {
        return Err(ErrorData::invalid_params("Updates of a session's files are not reported.", None));
    }
    let updates = view.watch_resource(&uri).await.map_err(|error| convert_resource_error(error, &uri))?;
    Ok(updates.map(move |()| Change::Resource(uri.clone())).boxed())
}

/// Yields when one of `changes` alters the prompts or the resources that `create_view` shows.
pub(super) fn watch_lists(
    changes: impl Stream<Item = ()>,
    create_view: impl Fn() -> Option<Arc<ToolView>>,
) -> impl Stream<Item = Change> {
    let hash_lists = move || {
        let view = create_view();
        let list = |method| view.iter().flat_map(move |view| view.list_cached_features(method));
        let prompts: Vec<_> = list(GET_PROMPT).flat_map(|it| it.prompts.clone()).collect();
        let resources: Vec<_> =
            list(READ_RESOURCE).flat_map(|it| [&it.resources[..], &it.resource_templates].concat()).collect();
        [prompts, resources].map(|entries| Digest::of(json!(entries).to_string()))
    };
    let mut last_hashes = hash_lists();
    changes.flat_map(move |()| {
        let previous_hashes = std::mem::replace(&mut last_hashes, hash_lists());
        let changed = [Change::Prompts, Change::Resources].into_iter().enumerate();
        let changed = changed.filter(|(index, _)| previous_hashes[*index] != last_hashes[*index]);
        futures::stream::iter(changed.map(|(_, change)| change).collect::<Vec<_>>())
    })
}

impl Change {
    pub fn into_notification(self) -> rmcp::model::ServerNotification {
        let message = match self {
            Self::Tools => json!({"method": "notifications/tools/list_changed"}),
            Self::Prompts => json!({"method": "notifications/prompts/list_changed"}),
            Self::Resources => json!({"method": "notifications/resources/list_changed"}),
            Self::Resource(uri) => {
                json!({"method": "notifications/resources/updated", "params": {"uri": uri}})
            }
        };
        serde_json::from_value(message).expect("each is a notification of the protocol")
    }
}
