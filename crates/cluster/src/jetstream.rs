//! The JetStream operations that the cluster uses. Every read goes to the stream's leader, so none is stale.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use async_nats::connection::State;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, ConnectOptions, HeaderMap, ServerAddr};
use bytes::Bytes;
use onemcp_protocol::Blob;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::error::{ClusterError, FAILOVER_TIMEOUT, is_store_full};

use crate::streams::{StreamKind, create_streams};

const MAX_CHUNK_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub(crate) struct StoredMessage {
    pub subject: String,
    #[serde(rename = "seq")]
    pub sequence: u64,
    #[serde(default)]
    pub data: Blob,
}

#[derive(Clone)]
pub(crate) struct JetStream {
    client: Client,
    context: jetstream::Context,
    url_count: usize,
    has_reserve: Arc<AtomicBool>,
}

/// Returns the size of a message that stays under the server's `max_payload`, even in base64.
pub(crate) fn get_chunk_bytes(client: &Client) -> usize {
    (client.server_info().max_payload / 2).min(MAX_CHUNK_BYTES)
}

/// Converts a session ID to a single token of a NATS subject.
pub(crate) fn to_subject_token(id: &str) -> String {
    id.replace('.', "~")
}

/// A deletion reports a missing message in one of two ways, depending on whether an older one exists.
fn is_message_missing(error: &jetstream::Error) -> bool {
    match error.error_code() {
        ErrorCode::NO_MESSAGE_FOUND | ErrorCode::SEQUENCE_NOT_FOUND => true,
        code => {
            code == ErrorCode::STREAM_MESSAGE_DELETE_FAILED && error.to_string().contains("no message found")
        }
    }
}

impl JetStream {
    pub async fn connect(urls: &str) -> anyhow::Result<Self> {
        let servers: Vec<ServerAddr> =
            urls.split(',').map(|url| url.trim().parse()).collect::<Result<_, _>>().context("--cluster")?;
        let client = build_connect_options(&servers[0])
            .await?
            .connect(&servers[..])
            .await
            .context("cannot connect to NATS")?;
        let mut context = jetstream::new(client.clone());
        context.set_timeout(Duration::from_secs(1));
        let store = Self { client, context, url_count: servers.len(), has_reserve: Arc::default() };
        store
            .retry(|| store.create_streams())
            .await
            .context("cannot set up JetStream. Is it enabled (nats-server -js)?")?;
        Ok(store)
    }

    /// Creates the streams that do not exist.
    pub async fn create_streams(&self) -> anyhow::Result<()> {
        let info = self.client.server_info();
        let server_count = info.cluster.map_or(1, |_| info.connect_urls.len().max(self.url_count).max(2));
        create_streams(&self.context, server_count).await
    }

    pub fn chunk_bytes(&self) -> usize {
        get_chunk_bytes(&self.client)
    }

    /// False at startup, and after the store has rejected a message as full. See `storage_reserve`.
    pub fn has_reserve(&self) -> &AtomicBool {
        &self.has_reserve
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Retries `attempt` during a leader election. It fails quickly if no server is reachable.
    async fn retry<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        let start = Instant::now();
        loop {
            let error = match if self.is_connected() {
                attempt().await
            } else {
                Err(ClusterError::NatsUnreachable.into())
            } {
                Ok(value) => return Ok(value),
                Err(error) if is_store_full(&error) => return Err(error),
                Err(error) => error,
            };
            if start.elapsed() > if self.is_connected() { FAILOVER_TIMEOUT } else { Duration::from_secs(1) } {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Calls the JetStream API. Returns `None` if no message matches.
    async fn call_api<T: DeserializeOwned>(
        &self,
        verb: &str,
        stream: StreamKind,
        body: Value,
    ) -> anyhow::Result<Option<T>> {
        self.retry(|| async {
            match self.context.request(format!("STREAM.{verb}.{}", stream.name()), &body).await? {
                Response::Ok(reply) => Ok(Some(reply)),
                Response::Err { error } if is_message_missing(&error) => Ok(None),
                Response::Err { error } => bail!(error),
            }
        })
        .await
    }

    async fn get_message(&self, stream: StreamKind, query: Value) -> anyhow::Result<Option<StoredMessage>> {
        #[derive(Deserialize)]
        struct Reply {
            message: StoredMessage,
        }
        Ok(self.call_api("MSG.GET", stream, query).await?.map(|reply: Reply| reply.message))
    }

    pub async fn read_last(&self, stream: StreamKind, key: &str) -> anyhow::Result<Option<StoredMessage>> {
        self.get_message(stream, json!({"last_by_subj": stream.subject(key)})).await
    }

    /// Returns the sequence number of the stream's last message.
    pub async fn read_last_sequence(&self, stream: StreamKind) -> anyhow::Result<u64> {
        let info: Option<Value> = self.call_api("INFO", stream, json!({})).await?;
        Ok(info.and_then(|info| info["state"]["last_seq"].as_u64()).unwrap_or(0))
    }

    /// Sends a message without asking for an acknowledgement.
    pub async fn publish_unacknowledged(
        &self,
        stream: StreamKind,
        key: &str,
        data: Bytes,
    ) -> anyhow::Result<()> {
        Ok(self.client.publish(stream.subject(key), data).await?)
    }

    /// Returns the first message after `sequence`. `key` may contain wildcards.
    pub async fn read_next(
        &self,
        stream: StreamKind,
        key: &str,
        sequence: u64,
    ) -> anyhow::Result<Option<StoredMessage>> {
        self.get_message(stream, json!({"seq": sequence + 1, "next_by_subj": stream.subject(key)})).await
    }

    /// Removes a key's messages: those before the sequence number `before`, or all.
    pub async fn purge(&self, stream: StreamKind, key: &str, before: Option<u64>) -> anyhow::Result<()> {
        let query = json!({"filter": stream.subject(key), "seq": before.unwrap_or(0)});
        self.call_api::<IgnoredAny>("PURGE", stream, query).await.map(drop)
    }

    /// Like [`Self::purge`], but slower. NATS 2.9.10 counts purged messages against its storage limit until it restarts.
    pub async fn delete_messages(
        &self,
        stream: StreamKind,
        key: &str,
        before: Option<u64>,
    ) -> anyhow::Result<()> {
        while let Some(message) = self.read_next(stream, key, 0).await?
            && before.is_none_or(|before| message.sequence < before)
        {
            self.delete_message(stream, message.sequence).await?;
        }
        Ok(())
    }

    /// Succeeds also if the message has already been deleted.
    pub async fn delete_message(&self, stream: StreamKind, sequence: u64) -> anyhow::Result<()> {
        self.call_api::<IgnoredAny>("MSG.DELETE", stream, json!({"seq": sequence, "no_erase": true}))
            .await
            .map(drop)
    }

    pub async fn publish(&self, stream: StreamKind, key: &str, data: Bytes) -> anyhow::Result<()> {
        self.retry(|| self.try_publish(stream.subject(key), HeaderMap::new(), data.clone())).await.map(drop)
    }

    /// Returns the message's sequence number, or `None` if `headers` expect another last message.
    async fn try_publish(
        &self,
        subject: String,
        headers: HeaderMap,
        data: Bytes,
    ) -> anyhow::Result<Option<u64>> {
        let error = match self.context.publish_with_headers(subject, headers, data).await?.await {
            Ok(ack) => return Ok(Some(ack.sequence)),
            Err(error) => error,
        };
        let cause =
            std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<jetstream::Error>());
        let is_full = cause.is_some_and(|cause| match cause.error_code() {
            ErrorCode::INSUFFICIENT_RESOURCES | ErrorCode::ACCOUNT_RESOURCES_EXCEEDED => true,
            code => code == ErrorCode::STREAM_STORE_FAILED && cause.to_string().contains("maximum bytes"),
        });
        match error.kind() {
            PublishErrorKind::WrongLastSequence => return Ok(None),
            // NATS may have restarted with an empty store.
            PublishErrorKind::StreamNotFound => self.create_streams().await?,
            _ if is_full => {
                self.has_reserve.store(false, Ordering::Relaxed);
                bail!(ClusterError::StoreFull)
            }
            _ => {}
        }
        bail!(error)
    }

    /// Appends a message only if the key's last one has the sequence number `expected` (0 if it has none).
    /// Returns the new sequence number, or `None` if another writer came first.
    pub async fn compare_and_swap(
        &self,
        stream: StreamKind,
        key: &str,
        expected: u64,
        data: Bytes,
    ) -> anyhow::Result<Option<u64>> {
        let mut headers = HeaderMap::new();
        headers.insert(async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, expected.to_string());
        let attempt = || self.try_publish(stream.subject(key), headers.clone(), data.clone());
        match self.retry(attempt).await? {
            // The other writer may be an earlier attempt whose acknowledgement was lost.
            None => Ok(self
                .read_last(stream, key)
                .await?
                .filter(|message| message.data.0 == data)
                .map(|message| message.sequence)),
            stored => Ok(stored),
        }
    }
}

/// Takes credentials from the URL, or from the environment variables that the NATS CLI uses.
async fn build_connect_options(first: &ServerAddr) -> anyhow::Result<ConnectOptions> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let mut options = ConnectOptions::new()
        .name("1mcp")
        .ping_interval(Duration::from_secs(2))
        .reconnect_delay_callback(|attempts| Duration::from_millis((attempts as u64 * 50).min(500)));
    let user = first.username().map(decoded).or_else(|| variable("NATS_USER"));
    options = match (user, first.password().map(decoded).or_else(|| variable("NATS_PASSWORD"))) {
        (Some(user), Some(password)) => options.user_and_password(user, password),
        (Some(token), None) => options.token(token),
        (None, _) => options,
    };
    if let Some(path) = variable("NATS_CREDS") {
        options = options
            .credentials_file(&path)
            .await
            .with_context(|| format!("cannot read NATS_CREDS, {path}"))?;
    }
    if let Some(path) = variable("NATS_CA") {
        options = options.add_root_certificates(path.into()).require_tls(true);
    }
    if let (Some(certificate), Some(key)) = (variable("NATS_CERT"), variable("NATS_KEY")) {
        options = options.add_client_certificate(certificate.into(), key.into()).require_tls(true);
    }
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleting_a_deleted_message_is_not_an_error_to_retry() {
        let is_missing = |code: u32, description: &str| {
            let error = json!({"code": 500, "err_code": code, "description": description});
            is_message_missing(&serde_json::from_value(error).unwrap())
        };
        assert!(is_missing(10043, "sequence 2 not found"));
        assert!(is_missing(10057, "no message found"));
        assert!(!is_missing(10057, "message delete not permitted"));
    }
}
