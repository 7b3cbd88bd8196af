//! The current configuration, and the values derived from it.

use std::ops::Deref;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use onemcp_config::{Config, Server, SkipReason, SkippedServer};
use onemcp_packages::Packages;
use onemcp_protocol::PublicKey;
use onemcp_system::time_zone::get_host_time_zone;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_stream::wrappers::WatchStream;

/// One version of the config. A request uses the same snapshot from start to finish.
pub struct ConfigSnapshot {
    config: Config,
    packages: Arc<Packages>,
    verification_keys: Vec<PublicKey>,
    loaded_at: Instant,
    host_time_zone: &'static str,
}

/// Holds the latest [`ConfigSnapshot`].
pub struct LiveConfig {
    snapshot: watch::Sender<Arc<ConfigSnapshot>>,
    own_key: PublicKey,
}

#[derive(Debug, thiserror::Error)]
#[error("relay.trustedKeys: {0}")]
pub struct InvalidTrustedKey(String);

impl ConfigSnapshot {
    fn new(config: Config, own_key: PublicKey, previous: Option<&Self>) -> Result<Self, InvalidTrustedKey> {
        log_warnings(&config);
        let mut verification_keys = vec![own_key];
        for key in &config.relay.trusted_keys {
            verification_keys
                .push(key.parse::<PublicKey>().map_err(|error| InvalidTrustedKey(error.to_string()))?);
        }
        let has_same_packages = |previous: &&Self| {
            (&previous.npm, &previous.npmrc_dir, &previous.cache_dir)
                == (&config.npm, &config.npmrc_dir, &config.cache_dir)
        };
        let packages = match previous.filter(has_same_packages) {
            Some(previous) => previous.packages.clone(),
            None => Arc::new(create_packages(&config)),
        };
        Ok(Self {
            config,
            packages,
            verification_keys,
            loaded_at: Instant::now(),
            host_time_zone: get_host_time_zone(),
        })
    }

    pub fn packages(&self) -> &Packages {
        &self.packages
    }

    /// The relay's own public key, followed by `relay.trustedKeys`.
    pub fn verification_keys(&self) -> &[PublicKey] {
        &self.verification_keys
    }

    pub fn loaded_at(&self) -> Instant {
        self.loaded_at
    }

    pub fn host_time_zone(&self) -> &'static str {
        self.host_time_zone
    }

    pub fn server_names(&self) -> impl Iterator<Item = &str> {
        self.config.servers.iter().map(|server| server.name.as_str())
    }

    pub fn find_server(&self, name: &str) -> Option<&Server> {
        self.config.servers.iter().find(|server| server.name == name)
    }

    /// Replaces the config's secrets in `text` with `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        self.config.secrets().redact(text).into_owned()
    }
}

impl Deref for ConfigSnapshot {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl LiveConfig {
    pub fn new(config: Config, own_key: PublicKey) -> Result<Self, InvalidTrustedKey> {
        let snapshot = ConfigSnapshot::new(config, own_key, None)?;
        Ok(Self { snapshot: watch::Sender::new(Arc::new(snapshot)), own_key })
    }

    pub fn current(&self) -> Arc<ConfigSnapshot> {
        self.snapshot.borrow().clone()
    }

    /// The public key of the relay's signer.
    pub fn own_key(&self) -> PublicKey {
        self.own_key
    }

    /// Makes `config` current. `before_publish` runs after validation and before any request can see it.
    pub fn replace(
        &self,
        config: Config,
        before_publish: impl FnOnce(&Config),
    ) -> Result<(), InvalidTrustedKey> {
        let previous = self.current();
        warn_of_startup_settings(&previous, &config);
        let snapshot = ConfigSnapshot::new(config, self.own_key, Some(&previous))?;
        before_publish(&snapshot);
        self.snapshot.send_replace(Arc::new(snapshot));
        Ok(())
    }

    /// Yields after each call to [`Self::replace`].
    pub fn watch_changes(&self) -> impl Stream<Item = ()> + Send + use<> {
        WatchStream::from_changes(self.snapshot.subscribe()).map(drop)
    }
}

/// Returns true if `server` was skipped for an invalid value or an unset variable.
pub fn is_config_error(server: &SkippedServer) -> bool {
    matches!(server.kind, SkipReason::UnsetVariable | SkipReason::Invalid)
}

fn log_warnings(config: &Config) {
    let errors =
        config.skipped_servers.iter().filter(|server| is_config_error(server)).map(|server| &server.reason);
    for line in config.warnings.iter().chain(errors).chain(&config.consent_notice()) {
        tracing::warn!(target: "onemcp::relay", "{line}");
    }
}

/// Logs each changed setting that a running relay does not apply.
fn warn_of_startup_settings(old: &Config, new: &Config) {
    let changes = [
        ("sessionTtlMs", old.session_ttl_ms != new.session_ttl_ms),
        ("signingKeyPath", old.signing_key_path != new.signing_key_path),
        ("relay.maxSessions", old.relay.max_sessions != new.relay.max_sessions),
        ("A higher relay.maxRuns", old.relay.max_runs < new.relay.max_runs),
    ];
    for (setting, _) in changes.into_iter().filter(|(_, is_changed)| *is_changed) {
        tracing::warn!(target: "onemcp::relay", "{setting} takes effect only after a restart");
    }
}

fn create_packages(config: &Config) -> Packages {
    Packages::new(onemcp_packages::Settings {
        cache_dir: config.cache_dir.clone(),
        max_cache_bytes: config.relay.cache_bytes,
        project_dir: config.npmrc_dir.clone().unwrap_or_else(|| config.home.clone()),
        dependencies: config.npm.dependencies.clone(),
        lockfile: config.npm.lockfile.clone(),
    })
}
