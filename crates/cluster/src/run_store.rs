//! Stores runs in JetStream.
//!
//! `log.RUN` has one message, or several parts, for each write. Each is appended by compare-and-swap, so a replica
//! whose run was taken over cannot record, and therefore cannot send, another side effect. `open.SCOPE.RUN` marks an
//! open run, and `index` names each run once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use onemcp_core::record::{RecordWrite, RunHeader, RunStore, StoreFuture, StoredRun};
use onemcp_protocol::{Blob, step};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::TaskTracker;

use crate::error::ClusterError;
use crate::jetstream::{JetStream, to_subject_token};
use crate::members::{Members, is_lease_held};
use crate::streams::StreamKind::Runs;

const INDEX_KEY: &str = "index";
/// The latest runs are searched for among this many messages for each.
const MESSAGES_PER_RUN: u64 = 4;
const CONCURRENT_READS: usize = 16;

pub struct JetStreamRunStore {
    jetstream: JetStream,
    /// `None` for a command that is not a replica.
    members: Option<Arc<Members>>,
    /// The runs that this process has marked as open.
    marked_runs: Mutex<HashSet<String>>,
    background_writes: TaskTracker,
}

/// One message of a run's log.
#[derive(Serialize, Deserialize)]
struct LogPart {
    /// The revision that the write expected, which makes each message unique.
    previous_revision: u64,
    index: u32,
    events: Blob,
    /// As JSON, in the last part of a write. A write without its last part does not count.
    header: Option<String>,
}

/// A run's ID comes from a client, and must not act as a wildcard.
fn format_log_key(run_id: &str) -> Option<String> {
    let is_valid =
        (1..=64).contains(&run_id.len()) && run_id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_valid.then(|| format!("log.{run_id}"))
}

/// The prefix keeps the empty scope from being an empty token.
fn format_open_key(scope: &str, run_id: &str) -> String {
    format!("open.s{}.{run_id}", to_subject_token(scope))
}

fn split_write(write: RecordWrite, part_bytes: usize) -> Vec<Bytes> {
    let (mut rest, mut parts) = (Bytes::from(write.events), Vec::new());
    while parts.is_empty() || !rest.is_empty() {
        let events = Blob(rest.split_to(rest.len().min(part_bytes)));
        let header = rest.is_empty().then(|| write.header.to_json());
        parts.push(
            step::encode(&LogPart {
                previous_revision: write.expected_revision,
                index: parts.len() as u32,
                events,
                header,
            })
            .into(),
        );
    }
    parts
}

fn decode_part(bytes: &[u8]) -> anyhow::Result<LogPart> {
    step::decode(bytes).map_err(|_| anyhow::anyhow!("a run's record is corrupt"))
}

impl JetStreamRunStore {
    /// Connects for a command that reads runs or decides approvals.
    pub async fn connect(urls: &str) -> anyhow::Result<Self> {
        Ok(Self::new(JetStream::connect(urls).await?, None))
    }

    pub(crate) fn for_replica(jetstream: JetStream, members: Arc<Members>) -> Self {
        Self::new(jetstream, Some(members))
    }

    fn new(jetstream: JetStream, members: Option<Arc<Members>>) -> Self {
        Self { jetstream, members, marked_runs: Mutex::default(), background_writes: TaskTracker::new() }
    }

    async fn append(&self, write: RecordWrite) -> anyhow::Result<Option<u64>> {
        let (jetstream, run_id) = (&self.jetstream, write.header.id().to_owned());
        if let Some(members) = self.members.as_ref().filter(|_| write.is_durable) {
            let lease = members.current_lease();
            ensure!(lease.id() == write.header.owner, ClusterError::SessionMoved);
            lease.wait_until_valid(jetstream).await?;
        }
        let (open_key, is_open) = (format_open_key(&write.header.scope, &run_id), write.header.is_open());
        let has_ended = write.header.summary.ending.is_some();
        // The mark comes first, so that a run that has sent anything can be found.
        if is_open && !self.marked_runs.lock().contains(&run_id) {
            jetstream.publish(Runs, &open_key, Bytes::new()).await?;
            self.marked_runs.lock().insert(run_id.clone());
        }
        if write.expected_revision == 0 {
            jetstream.publish_unacknowledged(Runs, INDEX_KEY, run_id.clone().into()).await?;
        }
        let mut revision = write.expected_revision;
        for part in split_write(write, jetstream.chunk_bytes()) {
            match jetstream.compare_and_swap(Runs, &format!("log.{run_id}"), revision, part).await? {
                Some(sequence) => revision = sequence,
                None => return Ok(None),
            }
        }
        if (has_ended || !is_open) && self.marked_runs.lock().remove(&run_id) && !is_open {
            let jetstream = jetstream.clone();
            // A mark that is left over is removed when it is next listed.
            self.background_writes
                .spawn(async move { jetstream.delete_messages(Runs, &open_key, None).await });
        }
        Ok(Some(revision))
    }

    /// Returns `None` also if the stream has dropped the start of the log.
    async fn read_log(&self, run_id: &str, with_events: bool) -> anyhow::Result<Option<StoredRun>> {
        let Some(key) = format_log_key(run_id) else { return Ok(None) };
        if !with_events {
            let Some(message) = self.jetstream.read_last(Runs, &key).await? else { return Ok(None) };
            if let Some(header) = decode_part(&message.data)?.header {
                let header = RunHeader::parse(header.as_bytes())?;
                return Ok(Some(StoredRun { header, revision: message.sequence, event_batches: Vec::new() }));
            }
        }
        let (mut revision, mut header, mut event_batches, mut batch) = (0, None, Vec::new(), Vec::new());
        while let Some(message) = self.jetstream.read_next(Runs, &key, revision).await? {
            let part = decode_part(&message.data)?;
            if part.index == 0 {
                batch.clear();
            }
            if (part.index == 0 && part.previous_revision != revision) || (part.index > 0 && revision == 0) {
                return Ok(None);
            }
            revision = message.sequence;
            batch.extend_from_slice(&part.events);
            if part.header.is_some() {
                header = part.header;
                event_batches.extend(Some(std::mem::take(&mut batch)).filter(|batch| !batch.is_empty()));
            }
        }
        header
            .map(|header| {
                Ok(StoredRun { header: RunHeader::parse(header.as_bytes())?, revision, event_batches })
            })
            .transpose()
    }

    async fn list_marked(&self, scope: Option<&str>) -> anyhow::Result<Vec<RunHeader>> {
        let filter = scope.map_or_else(|| "open.>".into(), |scope| format_open_key(scope, "*"));
        let (mut headers, mut sequence) = (Vec::<RunHeader>::new(), 0);
        while let Some(mark) = self.jetstream.read_next(Runs, &filter, sequence).await? {
            sequence = mark.sequence;
            let run_id = mark.subject.rsplit('.').next().unwrap_or_default();
            let Some(StoredRun { header, revision, .. }) = self.read_log(run_id, false).await? else {
                continue;
            };
            let is_current =
                header.is_open() && mark.subject == Runs.subject(&format_open_key(&header.scope, run_id));
            if is_current && headers.iter().all(|listed| listed.id() != run_id) {
                headers.push(header);
            } else if revision > mark.sequence {
                // If this fails, the next listing repeats it.
                let _ = self.jetstream.delete_message(Runs, mark.sequence).await;
            }
        }
        Ok(headers)
    }

    async fn list_indexed(&self, max_count: usize) -> anyhow::Result<Vec<RunHeader>> {
        let window = MESSAGES_PER_RUN.saturating_mul(max_count as u64).max(1000);
        let (mut sequence, mut run_ids) =
            (self.jetstream.read_last_sequence(Runs).await?.saturating_sub(window), Vec::new());
        while let Some(message) = self.jetstream.read_next(Runs, INDEX_KEY, sequence).await? {
            sequence = message.sequence;
            run_ids.push(String::from_utf8(message.data.to_vec())?);
        }
        run_ids.dedup();
        let latest = run_ids.split_off(run_ids.len().saturating_sub(max_count));
        let reads =
            futures::stream::iter(latest).map(|run_id| async move { self.read_log(&run_id, false).await });
        let runs: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        Ok(runs.into_iter().flatten().map(|run| run.header).collect())
    }
}

impl RunStore for JetStreamRunStore {
    fn get_owner_id(&self) -> String {
        self.members.as_ref().map(|members| members.current_lease().id().into()).unwrap_or_default()
    }

    fn is_other_live_owner<'a>(&'a self, owner: &'a str) -> BoxFuture<'a, bool> {
        async move { owner != self.get_owner_id() && is_lease_held(&self.jetstream, owner).await }.boxed()
    }

    fn write(&self, write: RecordWrite) -> StoreFuture<'_, Option<u64>> {
        self.append(write).boxed()
    }

    fn write_later(&self, write: RecordWrite) {
        let (jetstream, run_id) = (self.jetstream.clone(), write.header.id().to_owned());
        self.background_writes.spawn(async move {
            for part in split_write(write, jetstream.chunk_bytes()) {
                jetstream.publish_unacknowledged(Runs, &format!("log.{run_id}"), part).await?;
            }
            jetstream.publish_unacknowledged(Runs, INDEX_KEY, run_id.into()).await
        });
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        self.background_writes.close();
        let flush = async {
            self.background_writes.wait().await;
            self.jetstream.client().flush().await
        };
        tokio::time::timeout(Duration::from_secs(1), flush).map(drop).boxed()
    }

    fn read<'a>(&'a self, run_id: &'a str, with_events: bool) -> StoreFuture<'a, Option<StoredRun>> {
        self.read_log(run_id, with_events).boxed()
    }

    fn list_open<'a>(&'a self, scope: Option<&'a str>) -> StoreFuture<'a, Vec<RunHeader>> {
        self.list_marked(scope).boxed()
    }

    fn list_recent(&self, max_count: usize) -> StoreFuture<'_, Vec<RunHeader>> {
        self.list_indexed(max_count).boxed()
    }
}
