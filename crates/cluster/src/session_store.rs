//! Stores sessions in JetStream.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use onemcp_core::session::{IsSessionLoaded, SessionRecord, SessionStore, StoreFuture};
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;
use onemcp_vfs::SessionFiles;

use crate::error::FAILOVER_TIMEOUT;
use crate::file_log::FileLog;
use crate::jetstream::{JetStream, to_subject_token};
use crate::members::Members;
use crate::ownership::{Ownership, format_owner_key};
use crate::streams::StreamKind;

/// One sweep reads at most this many unexpired records.
const MAX_SKIPPED_RECORDS: usize = 200;

pub(crate) struct JetStreamSessionStore {
    jetstream: JetStream,
    members: Arc<Members>,
    ownership: Arc<Ownership>,
    working_directory: PathBuf,
    /// The sequence number at which the last sweep stopped looking past unexpired records.
    sweep_position: AtomicU64,
}

fn format_record_key(session_id: &str) -> String {
    format!("record.{}", to_subject_token(session_id))
}

impl JetStreamSessionStore {
    pub fn new(
        jetstream: JetStream,
        members: Arc<Members>,
        ownership: Arc<Ownership>,
        working_directory: PathBuf,
    ) -> Self {
        Self { jetstream, members, ownership, working_directory, sweep_position: AtomicU64::new(0) }
    }

    fn create_file_log(&self, session_id: &str) -> FileLog {
        FileLog::new(
            self.jetstream.clone(),
            self.members.current_lease(),
            to_subject_token(session_id),
            self.working_directory.join(random_id()),
        )
    }
}

impl SessionStore for JetStreamSessionStore {
    fn create_files(&self, id: &str) -> SessionFiles {
        self.create_file_log(id).into_session_files()
    }

    fn load_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, SessionFiles> {
        async move {
            self.ownership.require_local(id).await?;
            let file_log = self.create_file_log(id);
            file_log.load().await?;
            Ok(file_log.into_session_files())
        }
        .boxed()
    }

    fn has_files<'a>(&'a self, id: &'a str) -> StoreFuture<'a, bool> {
        async move { Ok(self.jetstream.read_last(StreamKind::Files, &to_subject_token(id)).await?.is_some()) }
            .boxed()
    }

    fn read_record<'a>(&'a self, id: &'a str) -> StoreFuture<'a, Option<SessionRecord>> {
        async move {
            let message = self.jetstream.read_last(StreamKind::State, &format_record_key(id)).await?;
            message.map(|message| SessionRecord::parse(&message.data)).transpose()
        }
        .boxed()
    }

    fn write_record<'a>(&'a self, id: &'a str, record: SessionRecord) -> StoreFuture<'a, ()> {
        async move {
            self.ownership.require_local(id).await?;
            self.jetstream
                .publish(StreamKind::State, &format_record_key(id), serde_json::to_vec(&record)?.into())
                .await
        }
        .boxed()
    }

    fn delete<'a>(&'a self, id: &'a str) -> StoreFuture<'a, ()> {
        async move {
            self.jetstream.purge(StreamKind::Files, id, None).await?;
            self.jetstream.purge(StreamKind::State, &format_owner_key(id), None).await?;
            self.jetstream.purge(StreamKind::State, &format_record_key(id), None).await
        }
        .boxed()
    }

    fn get_last_outage(&self) -> u64 {
        self.members.get_last_outage()
    }

    /// Records are ordered by their last renewal, so most expired ones come first. Those behind a session with a
    /// long TTL are found by a scan that continues from sweep to sweep.
    fn remove_expired(&self, is_loaded: IsSessionLoaded) -> StoreFuture<'_, ()> {
        async move {
            // Leaves time to renew a record whose owner has failed.
            let grace_period_ms = FAILOVER_TIMEOUT.as_millis() as u64;
            let (mut sequence, mut skipped_count) = (0, 0);
            while let Some(message) =
                self.jetstream.read_next(StreamKind::State, "record.*", sequence).await?
            {
                let id = message.subject.rsplit('.').next().unwrap_or_default();
                sequence = message.sequence;
                if SessionRecord::parse(&message.data)?.expires_at.saturating_add(grace_period_ms) >= now_ms()
                {
                    sequence = sequence.max(self.sweep_position.swap(0, Relaxed));
                    skipped_count += 1;
                    if skipped_count == MAX_SKIPPED_RECORDS {
                        self.sweep_position.store(sequence, Relaxed);
                        break;
                    }
                } else if !is_loaded(id) {
                    self.delete(id).await?;
                }
            }
            Ok(())
        }
        .boxed()
    }
}
