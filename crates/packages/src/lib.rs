//! Installs npm packages and bundles them into layers.
//!
//! A run's specifiers become one layer, so that they share their modules. Archives are checked
//! against their hash and opened only in memory: no file of a package is written to disk, and none
//! of its code runs outside the engine.

mod archive;
mod bundle;
mod cache;
mod install;
mod libraries;
mod lockfile;
mod memory;
mod npmrc;
mod pinned;
mod registry;
mod request;
mod resolve;
mod selection;
mod thread;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use onemcp_protocol::modules::{LIBRARIES, Library, Need};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_protocol::{Blob, Digest};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::cache::Cache;
use crate::install::Layer;
use crate::memory::LayerCache;
pub use crate::pinned::STANDARD_PACKAGES;
use crate::request::Request;

/// An install holds all its packages in memory, so concurrency is low.
const MAX_CONCURRENT_INSTALLS: usize = 2;
/// After a library fails to install, runs that only may need it start without it for this long.
const LIBRARY_RETRY_DELAY: Duration = Duration::from_mins(5);

/// Package sources and cache settings.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Packages are cached in its subdirectory `packages`.
    pub cache_dir: PathBuf,
    pub max_cache_bytes: u64,
    /// Its `.npmrc` overrides the user's.
    pub project_dir: PathBuf,
    /// The config's `npm.dependencies`.
    pub dependencies: BTreeMap<String, String>,
    /// A `package-lock.json`.
    pub lockfile: Option<PathBuf>,
}

/// The built layers and the installs in progress.
pub struct Packages(Arc<Shared>);

struct Shared {
    settings: Settings,
    state: Mutex<State>,
    installs: Semaphore,
}

#[derive(Default)]
struct State {
    ready: LayerCache,
    installing: HashMap<Request, watch::Sender<InstallStatus>>,
    /// When each library last failed to install, by its description.
    library_failures: HashMap<&'static str, Instant>,
}

#[derive(Clone)]
enum InstallStatus {
    Queued,
    Working(String),
    Done(Result<Arc<Layer>, ScriptError>),
}

/// Creates the script error for a package that cannot be provided.
fn package_error(message: impl Into<String>) -> ScriptError {
    ScriptError::new(ErrorName::PackageError, message)
}

impl Packages {
    /// Performs no I/O until a package is requested.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings,
            state: Mutex::default(),
            installs: Semaphore::new(MAX_CONCURRENT_INSTALLS),
        }))
    }

    /// Returns the layers that provide `specifiers` and `libraries`, in evaluation order. They include the libraries
    /// that the packages use.
    ///
    /// Runs that request the same layer share one install, which reports to each run's `progress`. A started
    /// install continues if they are all cancelled, so that a retry finds it cached.
    pub async fn resolve_layers(
        &self,
        specifiers: impl IntoIterator<Item = impl AsRef<str>>,
        libraries: &[(&'static Library, Need)],
        run_dependencies: &BTreeMap<String, String>,
        policy: &Policy,
        progress: impl Fn(&str),
    ) -> Result<Vec<(Digest, Blob)>, ScriptError> {
        let (request, requested_ranges) =
            request::build_request(specifiers, &self.0.settings.dependencies, run_dependencies, policy)?;
        let mut package_layer = None;
        if !request.specifiers.is_empty() {
            let layer = self.get_or_install(request, &progress).await?;
            requested_ranges.check(&layer.versions)?;
            package_layer = Some(layer);
        }
        let needs = LIBRARIES.iter().filter_map(|library| {
            let is_used_by_package = package_layer.iter().any(|layer| layer.libraries.contains(&library));
            let script_need = libraries.iter().find(|(used, _)| *used == library).map(|&(_, need)| need);
            Some((library, script_need.or(is_used_by_package.then_some(Need::Possible))?))
        });
        let installs = join_all(needs.map(|(library, need)| self.resolve_library(library, need, &progress)));
        let library_layers = installs.await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let layers = library_layers.into_iter().chain([package_layer]).flatten();
        Ok(layers.map(|layer| (layer.digest, layer.source.clone())).collect())
    }

    /// Returns `None` if the library cannot be installed and the run may not need it.
    async fn resolve_library(
        &self,
        library: &'static Library,
        need: Need,
        progress: impl Fn(&str),
    ) -> Result<Option<Arc<Layer>>, ScriptError> {
        let failed_at = self.0.state.lock().library_failures.get(library.description).copied();
        if need == Need::Possible && failed_at.is_some_and(|time| time.elapsed() < LIBRARY_RETRY_DELAY) {
            return Ok(None);
        }
        match self.get_or_install(Request::for_library(library), progress).await {
            Ok(layer) => {
                self.0.state.lock().library_failures.remove(library.description);
                Ok(Some(layer))
            }
            Err(error) if need == Need::Certain => Err(package_error(format!(
                "The script uses {}, which the relay downloads on first use. {}",
                library.description, error.message
            ))),
            Err(_) => {
                self.0.state.lock().library_failures.insert(library.description, Instant::now());
                Ok(None)
            }
        }
    }

    /// Returns a layer previously returned by [`Self::resolve_layers`], for a browser that lacks it.
    pub async fn get_layer(&self, digest: Digest) -> Option<Blob> {
        if let Some(source) = self.0.state.lock().ready.find_source(digest) {
            return Some(source);
        }
        let cache = Cache::new(&self.0.settings);
        tokio::task::spawn_blocking(move || install::read_cached_source(&cache, digest)).await.ok()?
    }

    async fn get_or_install(
        &self,
        request: Request,
        progress: impl Fn(&str),
    ) -> Result<Arc<Layer>, ScriptError> {
        let mut status = {
            let mut state = self.0.state.lock();
            if let Some(layer) = state.ready.get(&request) {
                return Ok(layer);
            }
            let sender = state.installing.entry(request).or_insert_with_key(|request| {
                let sender = watch::Sender::new(InstallStatus::Queued);
                tokio::spawn(self.0.clone().install(request.clone(), sender.clone()));
                sender
            });
            sender.subscribe()
        };
        loop {
            let latest = status.borrow_and_update().clone();
            match latest {
                InstallStatus::Queued => {}
                InstallStatus::Working(step) => progress(&step),
                InstallStatus::Done(result) => return result,
            }
            status.changed().await.map_err(|_| package_error("The relay is shutting down."))?;
        }
    }
}

impl Shared {
    async fn install(self: Arc<Self>, request: Request, status: watch::Sender<InstallStatus>) {
        let result = match install::prepare(self.settings.clone(), request.clone()).await {
            // A cached layer does not wait for an install permit.
            Ok(job) if let Some(layer) = job.get_fresh_layer() => Ok(layer),
            Ok(job) => {
                let _permit = self.installs.acquire().await;
                if self.remove_if_unused(&request, &status) {
                    return;
                }
                let status = status.clone();
                job.install(move |step| _ = status.send_replace(InstallStatus::Working(step))).await
            }
            Err(error) => Err(error),
        };
        let mut state = self.state.lock();
        state.installing.remove(&request);
        if let Ok(layer) = &result {
            state.ready.insert(request, layer.clone());
        }
        status.send_replace(InstallStatus::Done(result));
    }

    /// Removes a queued install that no run awaits. Returns true if it did.
    fn remove_if_unused(&self, request: &Request, status: &watch::Sender<InstallStatus>) -> bool {
        let mut state = self.state.lock();
        status.is_closed() && state.installing.remove(request).is_some()
    }
}
