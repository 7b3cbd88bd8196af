//! One entry's saved login: `oauth/HASH.json` in the home directory, shared by all 1mcp processes.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use onemcp_config::Secrets;
use onemcp_protocol::Digest;
use onemcp_system::fs::{lock_file, write_private};
use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, CredentialStore, InMemoryCredentialStore, OAuthClientConfig, StoredCredentials,
    WWWAuthenticateParams,
};
use serde::{Deserialize, Serialize};
use tokio_util::task::TaskTracker;
use url::Url;

use super::replication::{ClusterLock, LoginReplica};
use crate::cache::{Stamp, read_file_stamp};
use crate::context::UpstreamContext;
use crate::error::{UpstreamError, root_cause};

const VERSION: u32 = 1;
/// A token is refreshed this long before it expires, or at half of its lifetime if that is shorter.
const REFRESH_MARGIN_SECS: u64 = 30;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Login {
    version: u32,
    pub credentials: StoredCredentials,
    client_secret: Option<String>,
    /// The `WWW-Authenticate` header that led to the authorization server.
    challenge: Option<String>,
    /// Scopes whose absence caused a call to fail. The next login requests them.
    #[serde(default)]
    pub missing_scopes: Vec<String>,
}

impl Login {
    pub fn new(
        credentials: StoredCredentials,
        client_secret: Option<String>,
        challenge: Option<String>,
    ) -> Self {
        Self { version: VERSION, credentials, client_secret, challenge, missing_scopes: Vec::new() }
    }

    fn access(&self) -> Option<AccessToken> {
        let response = serde_json::to_value(self.credentials.token_response.as_ref()?).ok()?;
        let lifetime = response["expires_in"].as_u64().filter(|_| response["refresh_token"].is_string());
        let refresh_at = lifetime.zip(self.credentials.token_received_at);
        let refresh_at = refresh_at.map(|(lifetime, received)| {
            received.saturating_add(lifetime - REFRESH_MARGIN_SECS.min(lifetime / 2))
        });
        let tokens = [&response["access_token"], &response["refresh_token"]];
        tokens.into_iter().filter_map(|token| token.as_str()).for_each(Secrets::register_oauth_token);
        Some(AccessToken { token: response["access_token"].as_str()?.into(), refresh_at })
    }
}

#[derive(Clone)]
struct AccessToken {
    token: String,
    /// Unix seconds.
    refresh_at: Option<u64>,
}

pub(crate) struct Tokens {
    pub(super) url: Url,
    /// Named by the entry's name and URL.
    entry_path: PathBuf,
    /// Release 0.1.0 named a login by its URL alone. That login is used until the entry has its own, unless
    /// another entry has the same URL and it could be that one's account.
    url_path: Option<PathBuf>,
    last_read: Mutex<(Stamp, Option<AccessToken>)>,
    /// Ensures that at most one thread of this process waits for the file lock.
    write_lock: tokio::sync::Mutex<()>,
    tasks: TaskTracker,
    replica: Option<LoginReplica>,
}

impl Tokens {
    pub fn new(name: &str, url: &Url, is_only_entry_for_url: bool, context: &UpstreamContext) -> Self {
        let to_path = |key: &str| context.home.join("oauth").join(format!("{}.json", Digest::of(key)));
        let key = format!("{name}\n{url}");
        Self {
            url: url.clone(),
            entry_path: to_path(&key),
            replica: context
                .cluster
                .get()
                .map(|cluster| LoginReplica::new(cluster.clone(), Digest::of(&key))),
            url_path: is_only_entry_for_url.then(|| to_path(url.as_str())),
            last_read: Mutex::default(),
            write_lock: tokio::sync::Mutex::default(),
            tasks: context.tasks.clone(),
        }
    }

    fn find_path(&self) -> &Path {
        self.url_path
            .as_ref()
            .filter(|url_path| !self.entry_path.exists() && url_path.exists())
            .unwrap_or(&self.entry_path)
    }

    /// Returns `None` if the file is missing or corrupt.
    pub(super) fn read(&self) -> Option<Login> {
        serde_json::from_slice(&fs::read(self.find_path()).ok()?)
            .ok()
            .filter(|login: &Login| login.version == VERSION)
    }

    /// Checks the file on each call, so a login or logout by another process applies immediately.
    fn access(&self) -> Option<AccessToken> {
        let now = read_file_stamp(self.find_path());
        let mut last = self.last_read.lock();
        if last.0 != now {
            *last = (now, self.read().and_then(|login| login.access()));
        }
        last.1.clone()
    }

    pub fn saved_token(&self) -> Option<String> {
        self.access().map(|access| access.token)
    }

    /// Returns the access token, refreshed if it is about to expire. If the refresh fails, returns the old
    /// token.
    pub async fn get_token(self: &Arc<Self>) -> Option<String> {
        self.synchronize().await;
        let AccessToken { token, refresh_at } = self.access()?;
        if refresh_at.is_some_and(|at| at <= onemcp_system::time::now().as_secs())
            && let Ok(Some(fresh)) = self.refresh(&token).await
        {
            return Some(fresh);
        }
        Some(token)
    }

    /// Returns a token to replace `stale`, or `None` if a new login is required.
    pub async fn refresh(self: &Arc<Self>, stale: &str) -> Result<Option<String>, UpstreamError> {
        // A refresh token may be single-use, so the exchange runs in its own task and survives cancellation.
        let (this, stale) = (self.clone(), stale.to_owned());
        self.tasks
            .spawn(async move { this.exchange(&stale).await })
            .await
            .map_err(|error| self.storage_error(&error.into()))?
    }

    async fn exchange(&self, stale: &str) -> Result<Option<String>, UpstreamError> {
        let _lock = self.lock().await?;
        let Some(mut login) = self.read() else { return Ok(None) };
        match login.access() {
            Some(access) if access.token == stale => {}
            other => return Ok(other.map(|access| access.token)),
        }
        let store = InMemoryCredentialStore::new();
        let refreshed = async {
            store.save(login.credentials.clone()).await?;
            let (mut client, _) = super::discover(&self.url, login.challenge.as_deref(), &store).await?;
            let mut config = OAuthClientConfig::new(&login.credentials.client_id, self.url.as_str());
            config.client_secret.clone_from(&login.client_secret);
            client.configure_client(config)?;
            // Some authorization servers require `scope` here, and others reject it.
            if let Err(error) = client.refresh_token().await {
                let scopes = &login.credentials.granted_scopes;
                if scopes.is_empty() || matches!(error, AuthError::AuthorizationRequired) {
                    return Err(error);
                }
                store.save(login.credentials.clone()).await?;
                client.set_refresh_scopes(scopes);
                client.refresh_token().await.map_err(|_| error)?;
            }
            store.load().await?.ok_or(AuthError::AuthorizationRequired)
        };
        match refreshed.await {
            Ok(credentials) => login.credentials = credentials,
            Err(AuthError::TokenRefreshRejected(_)) => login.credentials.token_response = None,
            Err(AuthError::AuthorizationRequired) => return Ok(None),
            Err(error) => {
                let reason = format!(
                    "needs a new token, and its authorization server gave none ({})",
                    root_cause(&error)
                );
                return Err(UpstreamError::NeedsLogin { reason, challenge: None });
            }
        }
        self.write(self.find_path(), &login).await?;
        Ok(login.access().map(|access| access.token))
    }

    /// If a 403 challenge requests more scopes, stores them for the next login and returns them.
    pub async fn record_missing_scopes(&self, challenge: Option<&str>) -> Option<String> {
        let challenge = WWWAuthenticateParams::parse(challenge?, &self.url);
        let scopes = challenge.is_insufficient_scope().then(|| challenge.scope.unwrap_or_default())?;
        if let Ok(_lock) = self.lock().await
            && let Some(mut login) = self.read()
        {
            login.missing_scopes.extend(scopes.split_whitespace().map(Into::into));
            login.missing_scopes.sort();
            login.missing_scopes.dedup();
            let _ = self.write(self.find_path(), &login).await;
        }
        Some(scopes)
    }

    /// Stores a `WWW-Authenticate` header that names a scope, for the next login.
    pub fn record_challenge(&self, challenge: &str) {
        let has_scope = WWWAuthenticateParams::parse(challenge, &self.url).scope.is_some();
        if has_scope && self.read_challenge().as_deref() != Some(challenge) {
            let _ = write_private(&self.entry_path.with_extension("challenge"), challenge);
        }
    }

    pub(super) fn read_challenge(&self) -> Option<String> {
        fs::read_to_string(self.entry_path.with_extension("challenge")).ok()
    }

    /// In a cluster, makes the file and the cluster's copy equal. If NATS is unavailable, the file is used as it is.
    pub async fn synchronize(&self) {
        let Some(replica) = &self.replica else { return };
        let issued_at = self.read().and_then(|login| login.credentials.token_received_at);
        if let Err(error) = Box::pin(replica.synchronize(self.find_path(), issued_at)).await {
            tracing::warn!("cannot share a login with the cluster: {error}");
        }
    }

    /// Shares a login or a logout that a command has made in this replica's home directory.
    pub async fn publish_local_change(&self) {
        if self.replica.as_ref().is_some_and(|replica| replica.is_file_changed(self.find_path())) {
            self.synchronize().await;
        }
    }

    pub(super) async fn save(&self, login: &Login) -> Result<(), UpstreamError> {
        let _lock = self.lock().await?;
        self.write(&self.entry_path, login).await
    }

    pub async fn delete(&self) -> Result<bool, UpstreamError> {
        let _lock = self.lock().await?;
        let mut had_login = false;
        for path in self.url_path.iter().chain([&self.entry_path]) {
            match fs::remove_file(path) {
                Ok(()) => had_login = true,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(self.storage_error(&error)),
            }
        }
        self.synchronize().await;
        Ok(had_login)
    }

    async fn lock(
        &self,
    ) -> Result<(Option<ClusterLock>, File, tokio::sync::MutexGuard<'_, ()>), UpstreamError> {
        let write_lock = self.write_lock.lock().await;
        let path = self.find_path().to_owned();
        let file = tokio::task::spawn_blocking(move || lock_file(&path))
            .await
            .unwrap_or_else(|error| Err(error.into()));
        let file = file.map_err(|error| self.storage_error(&error))?;
        let cluster_lock = match &self.replica {
            Some(replica) => Some(replica.lock().await.map_err(|error| self.storage_error(&error))?),
            None => None,
        };
        self.synchronize().await;
        Ok((cluster_lock, file, write_lock))
    }

    async fn write(&self, path: &Path, login: &Login) -> Result<(), UpstreamError> {
        let written =
            serde_json::to_vec_pretty(login).map_err(Into::into).and_then(|json| write_private(path, json));
        *self.last_read.lock() = (None, None);
        self.synchronize().await;
        written.map_err(|error| self.storage_error(&error))
    }

    fn storage_error(&self, error: &io::Error) -> UpstreamError {
        UpstreamError::Fatal(format!(
            "has a login that cannot be changed: {}: {error}",
            self.find_path().display()
        ))
    }
}
