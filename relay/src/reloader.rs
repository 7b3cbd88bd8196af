//! Applies changes of the config files to a running relay.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use onemcp_config::{Config, ConfigError, Loader, Options};
use onemcp_core::config::LiveConfig;
use onemcp_protocol::Digest;
use onemcp_protocol::console::ConfigStatus;
use onemcp_system::memory::PROCESS_BUDGET;
use onemcp_upstream::{Settings, Upstreams};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

const RELOAD_INTERVAL: Duration = Duration::from_millis(500);

pub struct ConfigReloader {
    loader: Mutex<Loader>,
    config: Arc<LiveConfig>,
    upstreams: Upstreams,
    last_error: Mutex<Option<String>>,
}

impl ConfigReloader {
    pub fn start(loader: Loader, config: Arc<LiveConfig>, upstreams: Upstreams) -> Arc<Self> {
        let reloader =
            Arc::new(Self { loader: loader.into(), config, upstreams, last_error: Mutex::default() });
        let watcher = reloader.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(RELOAD_INTERVAL).await;
                let _ = watcher.reload_after(|_| Ok(())).await;
            }
        });
        reloader
    }

    pub fn get_status(&self) -> ConfigStatus {
        ConfigStatus { error: self.last_error.lock().clone(), ..describe_pending(&self.config.current()) }
    }

    /// Runs `edit` on the config files, and applies the result.
    pub async fn edit(
        self: &Arc<Self>,
        edit: impl FnOnce(&Options) -> Result<(), ConfigError> + Send + 'static,
    ) -> anyhow::Result<()> {
        self.reload_after(|loader| Ok(edit(loader.options())?)).await
    }

    /// Consents to what was pending when [`Self::get_status`] gave `digest`.
    pub async fn grant_consent(self: &Arc<Self>, digest: String) -> anyhow::Result<()> {
        let config = self.config.clone();
        self.reload_after(move |loader| {
            let config = config.current();
            ensure!(
                describe_pending(&config).digest == digest,
                "the config has changed since it was shown. Review it again"
            );
            Ok(loader.grant_consent(&config)?)
        })
        .await
    }

    async fn reload_after(
        self: &Arc<Self>,
        action: impl FnOnce(&Loader) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let this = self.clone();
        spawn_blocking(move || {
            let mut loader = this.loader.lock();
            action(&loader)?;
            loader.reload().into_iter().for_each(|reloaded| this.apply(reloaded));
            Ok(())
        })
        .await?
    }

    fn apply(&self, reloaded: Result<Config, ConfigError>) {
        let apply_settings = |config: &Config| {
            PROCESS_BUDGET.set_limit(config.relay.max_memory_mb);
            self.upstreams.set_settings(Settings::from(config));
            self.upstreams.configure(&config.servers, config.secrets());
        };
        let applied = reloaded
            .map_err(anyhow::Error::from)
            .and_then(|config| Ok(self.config.replace(config, apply_settings)?));
        match &applied {
            Ok(()) => tracing::info!("reloaded the config"),
            Err(error) => tracing::error!("keeping the last good config: {error:#}"),
        }
        *self.last_error.lock() = applied.err().map(|error| format!("{error:#}"));
    }
}

fn describe_pending(config: &Config) -> ConfigStatus {
    let pending = config
        .pending
        .iter()
        .map(|it| [it.source.display().to_string(), it.subject.clone(), it.detail.clone()]);
    let pending: Vec<_> = pending.collect();
    ConfigStatus { error: None, digest: Digest::of(format!("{pending:?}")).to_string(), pending }
}
