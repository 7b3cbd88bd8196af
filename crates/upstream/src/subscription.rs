//! A subscription to one resource's updates. It outlasts the server's restarts.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;

use serde_json::json;
use tokio::sync::broadcast;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::apps::Lease;
use crate::connection::SubscriberCounts;
use crate::error::{UpstreamError, backoff};
use crate::instance::Instance;
use crate::protocol::{Request, RpcChannel, listen, serialize_members};

/// A subscription on one connection.
struct Subscription {
    channel: Arc<RpcChannel>,
    counts: Arc<SubscriberCounts>,
    uri: String,
    updates: broadcast::Receiver<String>,
    _listener: Option<AbortOnDropHandle<()>>,
}

/// Yields each time the resource `uri` may have changed. The stream holds `lease`.
pub(crate) async fn watch_resource(
    instance: Arc<Instance>,
    lease: Option<Lease>,
    uri: &str,
) -> Result<impl Stream<Item = ()> + use<>, UpstreamError> {
    let state = (Subscription::open(&instance, uri).await?, instance, lease);
    Ok(futures::stream::unfold(state, async |(mut subscription, instance, lease)| {
        let mut attempts = 0;
        while !subscription.wait_for_update().await {
            let delay = sleep(backoff(Duration::from_secs(1), attempts, Duration::from_secs(60)));
            instance.ended.run_until_cancelled(delay).await?;
            if let Ok(reopened) = Subscription::open(&instance, &subscription.uri).await {
                subscription = reopened;
                break;
            }
            attempts += 1;
        }
        Some(((), (subscription, instance, lease)))
    }))
}

impl Subscription {
    async fn open(instance: &Arc<Instance>, uri: &str) -> Result<Self, UpstreamError> {
        instance.mark_used();
        let connection = instance.get_listed_connection().await?;
        if !connection.server_info.capabilities.subscriptions {
            return Err(UpstreamError::Fatal("does not report updates of its resources".into()));
        }
        let (channel, counts) = (connection.channel.clone(), connection.subscriber_counts.clone());
        *counts.lock().entry(uri.into()).or_default() += 1;
        let updates = channel.dispatcher.resource_updates.subscribe();
        let listener = channel.is_modern().then(|| {
            let (channel, uri) = (channel.clone(), uri.to_owned());
            AbortOnDropHandle::new(tokio::spawn(async move {
                let on_gap = || drop(channel.dispatcher.resource_updates.send(uri.clone()));
                listen(&channel, json!({"resourceSubscriptions": [uri]}), on_gap).await;
            }))
        });
        let subscription = Self { channel, counts, uri: uri.into(), updates, _listener: listener };
        if !subscription.channel.is_modern() {
            instance
                .with_start_timeout(send_request(&subscription.channel, "resources/subscribe", uri))
                .await?;
        }
        Ok(subscription)
    }

    /// Returns false once the connection has closed.
    async fn wait_for_update(&mut self) -> bool {
        let is_other = |updated: String| {
            !updated
                .strip_prefix(&self.uri)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '#', '?']))
        };
        let update = async { while self.updates.recv().await.is_ok_and(is_other) {} };
        self.channel.dispatcher.while_open(update).await.is_some()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        counts.entry(self.uri.clone()).and_modify(|count| *count -= 1);
        if counts.extract_if(|_, count| *count == 0).count() > 0 && !self.channel.is_modern() {
            let (channel, counts, uri) = (self.channel.clone(), self.counts.clone(), self.uri.clone());
            self.channel.spawn_cleanup(async move {
                if !counts.lock().contains_key(&uri) {
                    drop(send_request(&channel, "resources/unsubscribe", &uri).await);
                }
            });
        }
    }
}

async fn send_request(channel: &Arc<RpcChannel>, method: &str, uri: &str) -> Result<(), UpstreamError> {
    channel.request(Request::new(method, &serialize_members(&json!({"uri": uri})))).await.map(drop)
}
