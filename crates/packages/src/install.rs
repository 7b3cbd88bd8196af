//! Builds one layer, or loads it from the cache.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use deno_npmrc::ResolvedNpmRc;
use deno_semver::package::PackageReq;
use futures::{StreamExt, TryStreamExt, stream};
use onemcp_protocol::modules::Library;
use onemcp_protocol::step::ScriptError;
use onemcp_protocol::{Blob, Digest};
use serde::{Deserialize, Serialize};

use crate::archive::{Files, UnpackBudget};
use crate::cache::{Cache, Kind};
use crate::libraries::find_used_libraries;
use crate::lockfile::Lockfile;
use crate::registry::{Registry, install_error};
use crate::request::{Request, parse_range, satisfies};
use crate::resolve::{self, Graph, Package};
use crate::thread::{self, interrupted_error};
use crate::{Settings, bundle, npmrc, package_error, pinned};

const RECORD_VERSION: u32 = 1;
/// After this, ranges and tags are resolved again. If that fails, the old layer is used.
const REFRESH_AFTER: Duration = Duration::from_hours(7 * 24);
const MAX_CONCURRENT_DOWNLOADS: usize = 8;

#[derive(Debug)]
pub(crate) struct Layer {
    pub digest: Digest,
    pub source: Blob,
    /// The version of each package that the script imports.
    pub versions: BTreeMap<String, String>,
    /// The libraries that the packages may use.
    pub libraries: Vec<&'static Library>,
}

impl Layer {
    fn new(record: LayerRecord, source: Blob) -> Self {
        let libraries = find_used_libraries(&source);
        Self { digest: record.layer, source, versions: record.packages, libraries }
    }
}

/// The stored result of a request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LayerRecord {
    version: u32,
    layer: Digest,
    /// Unix seconds.
    built_at: u64,
    packages: BTreeMap<String, String>,
}

impl LayerRecord {
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|record: &Self| record.version == RECORD_VERSION)
    }
}

pub(crate) fn read_cached_source(cache: &Cache, digest: Digest) -> Option<Blob> {
    cache.read(Kind::Layer, digest).filter(|source| Digest::of(source) == digest).map(Blob::from)
}

/// A request and its cached state.
pub(crate) struct InstallJob {
    settings: Settings,
    request: Request,
    cache: Cache,
    npmrc: ResolvedNpmRc,
    lockfile: Option<Vec<u8>>,
    /// A hash of every input to the layer except the registry's contents.
    key: Digest,
    /// The previously built layer and its build time.
    stored: Option<(Arc<Layer>, u64)>,
}

pub(crate) async fn prepare(settings: Settings, request: Request) -> Result<InstallJob, ScriptError> {
    tokio::task::spawn_blocking(move || InstallJob::new(settings, request))
        .await
        .map_err(interrupted_error)?
}

impl InstallJob {
    fn new(settings: Settings, request: Request) -> Result<Self, ScriptError> {
        let npmrc = npmrc::load(&settings.project_dir)?;
        let lockfile = settings.lockfile.as_ref().map(std::fs::read).transpose();
        let lockfile =
            lockfile.map_err(|error| package_error(format!("npm.lockfile cannot be read: {error}.")))?;
        let scopes: BTreeMap<_, _> =
            npmrc.scopes.iter().map(|(scope, config)| (scope, &config.registry_url)).collect();
        let registries = (&npmrc.default_config.registry_url, scopes);
        let inputs = serde_json::json!([
            bundle::get_build_inputs(),
            request,
            registries,
            lockfile.as_ref().map(Digest::of),
            (!request.pinned.is_empty()).then(pinned::get_lockfile_digest)
        ]);
        let (cache, key) = (Cache::new(&settings), Digest::of(inputs.to_string()));
        let stored =
            cache.read(Kind::Record, key).and_then(|bytes| LayerRecord::parse(&bytes)).and_then(|record| {
                let source = read_cached_source(&cache, record.layer)?;
                let built_at = record.built_at;
                Some((Arc::new(Layer::new(record, source)), built_at))
            });
        Ok(Self { settings, request, cache, npmrc, lockfile, key, stored })
    }

    /// Returns the cached layer unless it is due for a refresh.
    pub fn get_fresh_layer(&self) -> Option<Arc<Layer>> {
        let (layer, built_at) = self.stored.as_ref()?;
        let age = onemcp_system::time::now().as_secs().saturating_sub(*built_at);
        let is_pinned = self.request.pinned.len() == self.request.roots.len();
        (is_pinned || age < REFRESH_AFTER.as_secs()).then(|| layer.clone())
    }

    pub async fn install(
        self,
        progress: impl Fn(String) + Send + 'static,
    ) -> Result<Arc<Layer>, ScriptError> {
        let stale = self.stored.as_ref().map(|(layer, _)| layer.clone());
        let work = async move || {
            let built = self.build(&progress).await;
            self.cache.trim();
            built
        };
        thread::run(work).await.map(Arc::new).or_else(|error| {
            tracing::warn!(%error, "an install failed");
            stale.ok_or(error)
        })
    }

    async fn build(&self, progress: &impl Fn(String)) -> Result<Layer, ScriptError> {
        let names = self.request.roots.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let budget = UnpackBudget::new(self.settings.max_cache_bytes);
        let registry = Registry::new(&self.npmrc, &self.cache, &budget)?;
        progress(format!("Resolving {names}"));
        let graph = self.resolve(&registry).await?;

        let done = Cell::new(0);
        let download = async |package| {
            let files = download(package, &registry, &budget)
                .await
                .map_err(|reason| install_error(package, reason))?;
            done.set(done.get() + 1);
            progress(format!("Fetched {package} ({} of {})", done.get(), graph.packages.len()));
            Ok::<_, ScriptError>(files)
        };
        let files = stream::iter(&graph.packages)
            .map(download)
            .buffered(MAX_CONCURRENT_DOWNLOADS)
            .try_collect()
            .await?;
        let bundler = bundle::ensure_binary(&registry, &self.cache, progress).await?;

        progress(format!("Bundling {names}"));
        let versions = graph
            .roots
            .iter()
            .map(|(name, &root)| (name.clone(), graph.packages[root].version.clone()))
            .collect();
        let source = bundle::bundle(bundler, graph, files, &self.request.specifiers).await?;
        let record = LayerRecord {
            version: RECORD_VERSION,
            layer: Digest::of(&source),
            built_at: onemcp_system::time::now().as_secs(),
            packages: versions,
        };
        self.cache.write_or_warn(Kind::Layer, record.layer, &source);
        self.cache.write_or_warn(Kind::Record, self.key, serde_json::json!(record).to_string().as_bytes());
        Ok(Layer::new(record, source.into()))
    }

    /// Resolves packages from the lock file if it lists them, and otherwise from the registry.
    async fn resolve(&self, registry: &Registry<'_>) -> Result<Graph, ScriptError> {
        let lockfile = self.lockfile.as_deref().map(Lockfile::parse).transpose()?.unwrap_or_default();
        let (mut locked, mut unlocked) = (Vec::new(), Vec::new());
        for (name, range) in
            self.request.roots.iter().filter(|(name, _)| !self.request.pinned.contains(*name))
        {
            let version_req = parse_range(name, range)?;
            match lockfile.version(name) {
                Some(version) if satisfies(version, &version_req) => locked.push(name.as_str()),
                Some(version) if self.settings.dependencies.get(name) == Some(range) => {
                    let reason = format!(
                        "npm.dependencies asks for {range}, but npm.lockfile has {version}. The user must update one"
                    );
                    return Err(install_error(name, reason));
                }
                _ => unlocked.push(PackageReq { name: name.as_str().into(), version_req }),
            }
        }
        let mut graph = Graph::default();
        pinned::LOCKFILE
            .extend(&mut graph, &Vec::from_iter(self.request.pinned.iter().map(String::as_str)))?;
        lockfile.extend(&mut graph, &locked)?;
        // npm omits the hash of some packages from a lock file.
        for package in graph.packages.iter_mut().filter(|package| package.integrity.is_empty()) {
            package.integrity = resolve::fetch_integrity(package, registry).await?;
        }
        resolve::resolve_from_registry(&mut graph, &unlocked, registry).await?;
        Ok(graph)
    }
}

async fn download(
    package: &Package,
    registry: &Registry<'_>,
    budget: &UnpackBudget,
) -> Result<Files, String> {
    let archive = match registry.fetch_archive(package).await {
        Err(_) if package.is_optional => return Ok(Files::new()),
        archive => archive?,
    };
    let files = archive.unpack(budget, bundle::may_import)?;
    registry.cache_archive(package, &archive);
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../../tests/fixtures/formats/package-layer-1.json");

    #[test]
    fn the_stored_record_opens_and_a_later_version_does_not() {
        assert_eq!(LayerRecord::parse(FIXTURE.as_bytes()).unwrap().packages["lodash"], "4.17.21");
        assert!(LayerRecord::parse(FIXTURE.replace("\"version\": 1", "\"version\": 2").as_bytes()).is_none());
    }
}
