//! The cluster's JetStream streams, and their creation within the limits of the NATS account.

use std::time::Duration;

use async_nats::jetstream::context::CreateStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use async_nats::jetstream::{Context, ErrorCode};
use onemcp_core::record::RETENTION;

/// The version of the stream layout. It is part of the stream names, so that another layout can coexist.
const LAYOUT_VERSION: &str = "v1";
/// The size of the run records, and how far it is reduced if the store has less space.
const MAX_RUNS_BYTES: i64 = 1 << 30;
const MIN_RUNS_BYTES: i64 = 1 << 20;
/// The size of all streams together, if the account requires a size and has no storage limit.
const DEFAULT_TOTAL_BYTES: i64 = 10 << 30;

#[derive(Clone, Copy)]
pub(crate) enum StreamKind {
    /// Leases, owners and session records: the last message of each subject.
    State,
    /// For each session, the log of changes to its files.
    Files,
    /// The records of runs. The oldest are dropped when the stream is full.
    Runs,
}

impl StreamKind {
    fn as_str(self) -> &'static str {
        ["state", "files", "runs"][self as usize]
    }

    pub fn name(self) -> String {
        format!("onemcp-{LAYOUT_VERSION}-{}", self.as_str())
    }

    pub fn subject(self, key: &str) -> String {
        format!("onemcp.{LAYOUT_VERSION}.{}.{key}", self.as_str())
    }
}

/// Creates the streams that do not exist. `server_count` is the number of NATS servers that are known to exist.
pub(crate) async fn create_streams(context: &Context, server_count: usize) -> anyhow::Result<()> {
    for (stream, max_messages_per_subject, max_age, storage_percent) in [
        (StreamKind::State, 1, Duration::ZERO, 10),
        (StreamKind::Files, -1, Duration::ZERO, 60),
        (StreamKind::Runs, -1, RETENTION, 20),
    ] {
        let is_runs = matches!(stream, StreamKind::Runs);

        let mut config = Config {
            name: stream.name(),
            subjects: vec![stream.subject(">")],
            max_messages_per_subject,
            max_age,
            max_bytes: if is_runs { MAX_RUNS_BYTES } else { -1 },
            num_replicas: if server_count > 1 { 3 } else { 1 },
            ..Default::default()
        };
        while let Err(error) = context.get_or_create_stream(config.clone()).await {
            let CreateStreamErrorKind::JetStream(cause) = error.kind() else { return Err(error.into()) };
            match cause.error_code() {
                ErrorCode::STREAM_MAX_BYTES_REQUIRED if config.max_bytes <= 0 => {
                    config.max_bytes =
                        compute_max_bytes(context, config.num_replicas, storage_percent).await?;
                    // By default a full stream drops its oldest messages.
                    config.discard = DiscardPolicy::New;
                }
                // A reservation fails if it exceeds what the server or the account has left.
                ErrorCode::STORAGE_RESOURCES_EXCEEDED | ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED
                    if is_runs && config.max_bytes > MIN_RUNS_BYTES =>
                {
                    config.max_bytes /= 4
                }
                ErrorCode::CLUSTER_NO_PEERS | ErrorCode::INSUFFICIENT_RESOURCES
                    if config.num_replicas > server_count =>
                {
                    config.num_replicas = server_count;
                }
                ErrorCode::CLUSTER_NO_PEERS | ErrorCode::INSUFFICIENT_RESOURCES
                    if is_runs && config.max_bytes > MIN_RUNS_BYTES =>
                {
                    config.max_bytes /= 4
                }
                _ => return Err(error.into()),
            }
        }
    }
    Ok(())
}

/// Returns `percent` of the account's storage, for one of `copy_count` copies.
async fn compute_max_bytes(context: &Context, copy_count: usize, percent: i64) -> anyhow::Result<i64> {
    // The client's own type for this reply does not parse that of NATS 2.9.
    let account: serde_json::Value = context.request("INFO", &()).await?;
    let limits = &account["tiers"].get(format!("R{copy_count}")).unwrap_or(&account)["limits"];
    let get_limit = |key: &str| limits[key].as_i64().filter(|bytes| *bytes > 0);
    let total = get_limit("max_storage").unwrap_or(DEFAULT_TOTAL_BYTES);
    let stream_limit = get_limit("storage_max_stream_bytes").unwrap_or(i64::MAX);
    Ok((total / 100 * percent / copy_count as i64).clamp(1, stream_limit))
}
