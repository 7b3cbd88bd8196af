//! Stores a copy of each exported file for its download link.
//!
//! A run's copies are the files of an app session of their own, so they expire, survive a restart and reach every
//! replica as sessions do.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use onemcp_protocol::Blob;
use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::{LimitRules, Policy, Rules};
use onemcp_protocol::step::Payload;
use onemcp_system::random::random_id;
use onemcp_vfs::FileVersions;
use tokio::sync::OnceCell;

use crate::session::{Session, SessionHandle, SessionOptions, SessionRegistry};

/// The lifetime of the token in a link.
const DOWNLOAD_LIFETIME: Duration = Duration::from_hours(1);

/// One stored copy.
pub struct Download<'a> {
    pub session_id: &'a str,
    pub file_id: &'a str,
    pub name: &'a str,
}

type UrlFormatter = Box<dyn Fn(&Download<'_>) -> String + Send + Sync>;

pub struct DownloadStore {
    sessions: Arc<SessionRegistry>,
    /// Set once the relay serves HTTP.
    format_url: OnceLock<UrlFormatter>,
}

impl DownloadStore {
    pub fn new(sessions: Arc<SessionRegistry>) -> Self {
        Self { sessions, format_url: OnceLock::new() }
    }

    pub fn enable(&self, format_url: UrlFormatter) {
        let _ = self.format_url.set(format_url);
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.format_url.get().is_some()
    }

    /// Stores `data` in a run's `session` of downloads, and returns its URL, or `None` if there are no links.
    pub(super) async fn add(
        &self,
        session: &OnceCell<SessionHandle>,
        name: &str,
        data: Blob,
    ) -> anyhow::Result<Option<String>> {
        let Some(format_url) = self.format_url.get() else { return Ok(None) };
        let session =
            session.get_or_try_init(|| self.sessions.create_for_app(SessionOptions::default())).await?;
        let file_id = random_id();
        let request = FileRequest::Write { path: format!("/{file_id}"), data, mode: WriteMode::Create };
        // `check_export` has applied the run's own limit.
        let limits = LimitRules { session_bytes: Some(u64::MAX), ..LimitRules::default() };
        let policy = Policy::new(Rules { limits, ..Rules::default() });
        session.files().answer(&policy, request, &FileVersions::default()).await?;
        self.sessions.retain(session, DOWNLOAD_LIFETIME).await?;
        self.sessions.persist(session).await?;
        Ok(Some(format_url(&Download { session_id: session.id(), file_id: &file_id, name })))
    }
}

/// Reads up to `length` bytes of the stored copy `file_id`.
pub async fn read_download(
    session: &Session,
    file_id: &str,
    offset: u64,
    length: u64,
) -> onemcp_vfs::Result<Blob> {
    let request =
        FileRequest::Read { path: format!("/{file_id}"), offset, length: Some(length), text: false };
    match session.files().answer(&Policy::default(), request, &FileVersions::default()).await? {
        Payload::Bytes(bytes) => Ok(bytes),
        _ => unreachable!("a binary read returns bytes"),
    }
}
