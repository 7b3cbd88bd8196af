//! Creates, loads and expires sessions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::StreamExt;
use onemcp_config::Config;
use onemcp_protocol::Digest;
use onemcp_system::time::now_ms;
use onemcp_vfs::SessionFiles;
use parking_lot::Mutex;

use super::binding::RequestBinding;
use super::id::{
    SessionKind, generate_app_id, generate_temporary_id, is_default_session_id, parse_session_kind,
};
use super::options::SessionOptions;
use super::record::SessionRecord;
use super::routines::SharedRoutines;
use super::state::{Session, SessionHandle};
use super::store::SessionStore;

const LOG_TARGET: &str = "onemcp::session::registry";
const MAX_CONCURRENT_RENEWALS: usize = 32;

pub struct SessionRegistry {
    store: Arc<dyn SessionStore>,
    routines: Arc<SharedRoutines>,
    ttl_ms: u64,
    max_sessions: usize,
    /// Handles are created only under this lock or from another handle, so a sweep cannot evict a session in use.
    loaded: Arc<Mutex<HashMap<String, Arc<Session>>>>,
    /// Striped by a hash of the ID, so that concurrent requests load a session once.
    load_locks: [tokio::sync::Mutex<()>; 32],
    /// The number of calls to [`Self::unload_all`]. A load that overlaps one is out of date.
    generation: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error(
        "{0:?} is not a session. Use a handle exactly as it was given, or a name of up to 64 letters, digits, `-`, `_` and `.`."
    )]
    Malformed(String),
    #[error(
        "Session {0} has expired (sessionTtlMs) or was deleted, and its files are gone. Start a new session."
    )]
    Expired(String),
    #[error("There is no session {0}. Leave `session` out, or use a handle that an earlier reply gave.")]
    Unknown(String),
    #[error("The relay is busy: it holds {0} sessions, the limit (relay.maxSessions). Try again shortly.")]
    LimitReached(usize),
    #[error("The session's storage failed: {0:#}")]
    Storage(#[from] anyhow::Error),
}

impl SessionRegistry {
    pub fn new(config: &Config, store: Arc<dyn SessionStore>) -> Self {
        Self {
            routines: Arc::new(SharedRoutines::new(store.clone())),
            store,
            ttl_ms: config.session_ttl_ms,
            max_sessions: config.relay.max_sessions,
            loaded: Arc::default(),
            load_locks: Default::default(),
            generation: AtomicU64::new(0),
        }
    }

    /// Creates a session for the operator. It is not stored until [`Self::persist`] is called.
    pub fn create_temporary(&self) -> Result<SessionHandle, SessionError> {
        self.create_temporary_for(&RequestBinding::default())
    }

    /// Like [`Self::create_temporary`], for the token of `binding` if it has one.
    pub fn create_temporary_for(&self, binding: &RequestBinding) -> Result<SessionHandle, SessionError> {
        let id = binding.scope_session_id(&generate_temporary_id());

        self.insert(&id, SessionKind::Temporary { created_at: now_ms() }, self.store.create_files(&id), None)
    }

    pub async fn create_for_app(&self, options: SessionOptions) -> Result<SessionHandle, SessionError> {
        let id = generate_app_id();
        let session = self.insert(
            &id,
            SessionKind::App,
            self.store.create_files(&id),
            Some(SessionRecord::new(0, options)),
        )?;
        self.persist(&session).await?;
        Ok(session)
    }

    /// Opens the session that a URL or a flag names. A named session is created on first use.
    pub async fn open(&self, id: &str) -> Result<SessionHandle, SessionError> {
        let kind =
            parse_session_kind(id).ok_or_else(|| SessionError::Malformed(id.chars().take(80).collect()))?;
        if !self.is_alive(id).await? {
            return Err(SessionError::Expired(id.into()));
        }
        let session = match self.get_loaded(id) {
            Some(session) => session,
            None => Box::pin(self.load(id, kind)).await?,
        };
        session.extend_expiry(now_ms().saturating_add(self.get_ttl_ms(session.options())));
        Ok(session)
    }

    /// Opens the session that a tool's `session` argument names. Unlike [`Self::open`], this does not create a
    /// named session, so that a guessed name is an error instead of an empty filesystem.
    pub async fn open_existing(&self, id: &str) -> Result<SessionHandle, SessionError> {
        let is_unloaded_name = parse_session_kind(id) == Some(SessionKind::Named)
            && !is_default_session_id(id)
            && self.get_loaded(id).is_none();
        if is_unloaded_name && !self.store.has_files(id).await? {
            return Err(SessionError::Unknown(id.into()));
        }
        self.open(id).await
    }

    /// Returns false only if the session is known to be gone. This does not extend its lifetime.
    pub async fn may_exist(&self, id: &str) -> bool {
        self.is_alive(id).await.unwrap_or(true)
    }

    /// Resets the session's idle timer, and makes its record and its files survive a restart or a power failure.
    pub async fn persist(&self, session: &Session) -> Result<(), SessionError> {
        self.renew(session, now_ms()).await?;
        Ok(session.files().sync().await.map_err(anyhow::Error::from)?)
    }

    /// Keeps the session for at least `duration`, even if it is idle.
    pub(crate) async fn retain(&self, session: &Session, duration: Duration) -> anyhow::Result<()> {
        self.renew(session, now_ms() + duration.as_millis() as u64).await
    }

    /// Removes a session and its files for good, once `stop_runs` has completed. It cannot be opened meanwhile.
    pub async fn delete(
        &self,
        session: &Session,
        stop_runs: impl Future<Output = ()>,
    ) -> Result<(), SessionError> {
        session.deleted().cancel();
        stop_runs.await;
        let deleted = self.store.delete(session.id()).await;
        self.unload(session);
        Ok(deleted?)
    }

    /// Removes an empty temporary session from memory. Its ID stays valid.
    pub fn unload(&self, session: &Session) {
        self.loaded.lock().remove(session.id());
    }

    /// Removes every session from memory, so that each is loaded from the store on its next use.
    pub fn unload_all(&self) {
        self.generation.fetch_add(1, SeqCst);
        self.loaded.lock().clear();
        self.routines.unload();
    }

    pub fn loaded_count(&self) -> usize {
        self.loaded.lock().len()
    }

    pub fn sweep_interval(&self) -> Duration {
        Duration::from_millis((self.ttl_ms / 4).clamp(50, 60_000))
    }

    /// Renews every stored session that has a handle, as if it were used until the next sweep.
    pub async fn renew_active(&self) {
        let used_until = now_ms() + self.sweep_interval().as_millis() as u64;
        let is_active = |session: &&Arc<Session>| session.has_handles() && session.stored_expiry() > 0;
        let active: Vec<_> = self.loaded.lock().values().filter(is_active).map(SessionHandle::new).collect();
        let renewals = futures::stream::iter(active).for_each_concurrent(
            MAX_CONCURRENT_RENEWALS,
            |session| async move {
                if let Err(error) = self.renew(&session, used_until).await {
                    tracing::warn!(target: LOG_TARGET, "cannot renew a session's record: {error:#}");
                }
                tokio::task::consume_budget().await;
            },
        );
        renewals.await;
    }

    /// Unloads idle sessions and removes expired ones from the store. Returns the IDs of the unloaded sessions.
    pub async fn sweep(&self) -> Vec<String> {
        self.renew_active().await;
        if self.is_recovering() {
            return Vec::new();
        }
        let now = now_ms();
        // A session stays loaded until its record expires too, or the record would revive it.
        let is_idle = |session: &Session| {
            !session.has_handles() && session.expires_at().max(session.stored_expiry()) < now
        };
        let unloaded_ids =
            self.loaded.lock().extract_if(|_, session| is_idle(session)).map(|(id, _)| id).collect();
        let loaded = self.loaded.clone();
        if let Err(error) =
            self.store.remove_expired(Box::new(move |id| loaded.lock().contains_key(id))).await
        {
            tracing::warn!(target: LOG_TARGET, "cannot remove expired sessions: {error:#}");
        }
        unloaded_ids
    }

    /// Returns true until `sessionTtlMs` has passed since the store was last unavailable. No session expires meanwhile.
    fn is_recovering(&self) -> bool {
        let last_outage = self.store.get_last_outage();
        last_outage > 0 && last_outage.saturating_add(self.ttl_ms) >= now_ms()
    }

    fn get_ttl_ms(&self, options: &SessionOptions) -> u64 {
        options.ttl_ms.unwrap_or(self.ttl_ms)
    }

    fn get_loaded(&self, id: &str) -> Option<SessionHandle> {
        self.loaded.lock().get(id).map(SessionHandle::new)
    }

    async fn load(&self, id: &str, kind: SessionKind) -> Result<SessionHandle, SessionError> {
        let _guard = self.load_locks[usize::from(Digest::of(id).0[0]) % self.load_locks.len()].lock().await;
        if let Some(session) = self.get_loaded(id) {
            return Ok(session);
        }
        let generation = self.generation.load(SeqCst);
        let record = self.store.read_record(id).await?;
        // Without its record, an app session would lose the rules that narrow its policy.
        if kind == SessionKind::App && record.is_none() {
            return Err(SessionError::Expired(id.into()));
        }
        let session = self.insert(id, kind, self.store.load_files(id).await?, record)?;
        if self.generation.load(SeqCst) != generation {
            self.unload(&session);
            return Err(anyhow::anyhow!("the session moved while it was loaded. Try again").into());
        }
        Ok(session)
    }

    async fn is_alive(&self, id: &str) -> anyhow::Result<bool> {
        let (kind, now) = (parse_session_kind(id), now_ms());
        if matches!(kind, None | Some(SessionKind::Named)) {
            return Ok(kind.is_some());
        }
        if let Some(session) = self.loaded.lock().get(id) {
            let is_current = session.has_handles() || session.expires_at() >= now || self.is_recovering();
            return Ok(is_current && !session.deleted().is_cancelled());
        }
        Ok(match (self.store.read_record(id).await?, kind) {
            (Some(record), _) => record.expires_at >= now || self.is_recovering(),
            (None, Some(SessionKind::Temporary { created_at })) => {
                created_at.saturating_add(self.ttl_ms) >= now
            }
            _ => false,
        })
    }

    async fn renew(&self, session: &Session, used_until: u64) -> anyhow::Result<()> {
        let ttl_ms = self.get_ttl_ms(session.options());
        let expires_at = used_until.saturating_add(ttl_ms);
        session.extend_expiry(expires_at);
        if !session.is_named() && !session.deleted().is_cancelled() && session.stored_expiry() < expires_at {
            // The stored expiry has a margin, so that a busy session does not write its record on every call.
            let stored_expiry = expires_at.saturating_add(ttl_ms / 4);
            self.store
                .write_record(session.id(), SessionRecord::new(stored_expiry, session.options().clone()))
                .await?;
            session.set_stored_expiry(stored_expiry);
        }
        Ok(())
    }

    fn insert(
        &self,
        id: &str,
        kind: SessionKind,
        files: SessionFiles,
        record: Option<SessionRecord>,
    ) -> Result<SessionHandle, SessionError> {
        let mut loaded = self.loaded.lock();
        if loaded.len() >= self.max_sessions {
            return Err(SessionError::LimitReached(self.max_sessions));
        }
        let ttl_ms = record.as_ref().map_or(self.ttl_ms, |record| self.get_ttl_ms(&record.options));
        let session = Arc::new(Session::new(
            id,
            kind,
            files,
            self.routines.clone(),
            record,
            now_ms().saturating_add(ttl_ms),
        ));
        let handle = SessionHandle::new(&session);
        loaded.insert(id.into(), session);
        Ok(handle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::DiskSessionStore;

    #[tokio::test]
    async fn a_session_expires_only_after_its_last_handle_is_dropped() {
        let home = tempfile::tempdir().unwrap();
        let mut config = Config::defaults(home.path(), home.path());
        config.session_ttl_ms = 1;
        let registry = SessionRegistry::new(&config, Arc::new(DiskSessionStore::new(home.path())));
        let first = registry.create_temporary().unwrap();
        let (id, second) = (first.id().to_owned(), first.clone());
        drop(first);
        tokio::time::sleep(Duration::from_millis(5)).await;
        assert!(registry.sweep().await.is_empty() && registry.may_exist(&id).await);
        drop(second);
        assert_eq!(registry.sweep().await, [id.as_str()]);
        assert!(matches!(registry.open(&id).await, Err(SessionError::Expired(_))));
    }
}
