//! Resolves version ranges to a graph of exact packages.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use deno_npm::registry::{
    NpmPackageInfo, NpmPackageVersionDistInfo, NpmPackageVersionDistInfoIntegrity, NpmRegistryApi,
    NpmRegistryPackageInfoLoadError,
};
use deno_npm::resolution::{
    AddPkgReqsOptions, NpmResolutionError, NpmResolutionSnapshot, NpmVersionResolver,
};
use deno_npm::{NpmPackageId, NpmResolutionPackage};
use deno_semver::package::PackageReq;
use onemcp_protocol::step::ScriptError;
use tokio::sync::OnceCell;

use crate::registry::{Registry, install_error};
use crate::{package_error, selection};

const MAX_PACKAGES: usize = 2000;

/// One version of one package.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Package {
    pub name: String,
    pub version: String,
    /// If unset, the archive is at the registry's default URL.
    pub url: Option<String>,
    pub integrity: String,
    /// If set, only optional dependencies lead to it, so the install continues without its archive.
    pub is_optional: bool,
    /// Each imported name, mapped to an index into the graph.
    pub dependencies: BTreeMap<String, usize>,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub packages: Vec<Package>,
    /// The packages that the script imports.
    pub roots: BTreeMap<String, usize>,
}

/// A package without its edges, and the name and key of each dependency.
pub(crate) type Described<K> = (Package, BTreeMap<String, K>);

impl Graph {
    /// Adds `roots` and their transitive dependencies, in an order that depends only on names.
    pub fn extend<K: Clone + Eq + Hash>(
        &mut self,
        roots: BTreeMap<String, K>,
        describe: impl Fn(&K) -> Result<Described<K>, ScriptError>,
    ) -> Result<(), ScriptError> {
        let first = self.packages.len();
        let (mut keys, mut indexes) = (Vec::new(), HashMap::new());
        let mut number = |edges: BTreeMap<String, K>, keys: &mut Vec<K>| -> BTreeMap<String, usize> {
            let mut index = |key| {
                *indexes.entry(key).or_insert_with_key(|key: &K| {
                    keys.push(key.clone());
                    first + keys.len() - 1
                })
            };
            edges.into_iter().map(|(name, key)| (name, index(key))).collect()
        };
        self.roots.extend(number(roots, &mut keys));
        while let Some(key) = keys.get(self.packages.len() - first) {
            let (package, edges) = describe(key)?;
            self.packages.push(Package { dependencies: number(edges, &mut keys), ..package });
            if self.packages.len() > MAX_PACKAGES {
                return Err(too_many_packages_error());
            }
        }
        Ok(())
    }
}

fn too_many_packages_error() -> ScriptError {
    package_error(format!(
        "These imports need more than {MAX_PACKAGES} packages, the most that one run can have."
    ))
}

/// Adds `requested` to the graph, at the versions that the registry currently offers.
pub(crate) async fn resolve_from_registry(
    graph: &mut Graph,
    requested: &[PackageReq],
    registry: &Registry<'_>,
) -> Result<(), ScriptError> {
    let source = MetadataSource { registry, metadata_cells: RefCell::default() };
    let mut snapshot = source.resolve(requested).await?;
    if selection::remove_deprecated_versions(&snapshot, |name, edit| source.edit_metadata(name, edit)) {
        snapshot = source.resolve(requested).await.unwrap_or(snapshot);
    }
    let required = selection::find_required_packages(&snapshot);
    let root = |request: &PackageReq| match snapshot.resolve_pkg_from_pkg_req(request) {
        Ok(package) => Ok((request.name.to_string(), package.id.clone())),
        Err(error) => Err(install_error(request, error)),
    };
    graph.extend(requested.iter().map(root).collect::<Result<_, _>>()?, |id| {
        let package =
            snapshot.package_from_id(id).ok_or_else(|| install_error(&id.nv, "it was not resolved"))?;
        let (package, edges) = describe(package, &snapshot);
        Ok((Package { is_optional: !required.contains(id), ..package }, edges))
    })
}

/// Returns the hash that the registry lists for `package`.
pub(crate) async fn fetch_integrity(
    package: &Package,
    registry: &Registry<'_>,
) -> Result<String, ScriptError> {
    let metadata = registry.fetch_metadata(&package.name).await?;
    let version = metadata.versions.values().find(|info| info.version.to_string() == package.version);
    Ok(version.and_then(|info| info.dist.as_ref()).map(get_integrity).unwrap_or_default())
}

fn get_integrity(dist: &NpmPackageVersionDistInfo) -> String {
    match dist.integrity() {
        NpmPackageVersionDistInfoIntegrity::LegacySha1Hex(digits) => {
            format!("sha1-{}", BASE64_STANDARD.encode(hex::decode(digits).unwrap_or_default()))
        }
        other => other.for_lockfile().unwrap_or_default().into_owned(),
    }
}

fn describe(package: &NpmResolutionPackage, snapshot: &NpmResolutionSnapshot) -> Described<NpmPackageId> {
    // An optional platform-specific package contains native code, which the engine cannot run.
    let is_native = |id| {
        snapshot
            .package_from_id(id)
            .is_some_and(|package| !package.system.os.is_empty() || !package.system.cpu.is_empty())
    };
    let needed = package
        .dependencies
        .iter()
        .filter(|(name, id)| !(package.optional_dependencies.contains(*name) && is_native(id)));
    let described = Package {
        name: package.id.nv.name.to_string(),
        version: package.id.nv.version.to_string(),
        url: package.dist.as_ref().map(|dist| dist.tarball.clone()),
        integrity: package.dist.as_ref().map(get_integrity).unwrap_or_default(),
        ..Package::default()
    };
    (described, needed.map(|(name, id)| (name.to_string(), id.clone())).collect())
}

type MetadataCell = OnceCell<Result<Arc<NpmPackageInfo>, ScriptError>>;

/// Fetches each package's metadata once, however often the resolver requests it.
struct MetadataSource<'a> {
    registry: &'a Registry<'a>,
    metadata_cells: RefCell<HashMap<String, Rc<MetadataCell>>>,
}

impl MetadataSource<'_> {
    /// Resolves `requested`. As npm does, it omits an optional dependency whose metadata cannot be fetched.
    async fn resolve(&self, requested: &[PackageReq]) -> Result<NpmResolutionSnapshot, ScriptError> {
        loop {
            let version_resolver = &NpmVersionResolver::default();
            let options = AddPkgReqsOptions { package_reqs: requested, version_resolver, should_dedup: true };
            let resolved = NpmResolutionSnapshot::default().add_pkg_reqs(self, options, None).await;
            let error = match resolved.into_result() {
                Ok(snapshot) => return Ok(snapshot),
                Err(error) => error,
            };
            let names: Vec<_> = self.metadata_cells.borrow().keys().cloned().collect();
            let mut was_optional = false;
            for (name, missing) in names.iter().filter_map(|name| Some((name, get_missing_package(&error)?)))
            {
                self.edit_metadata(name, &mut |metadata| {
                    was_optional |= selection::remove_optional_dependency(metadata, missing);
                });
            }
            if !was_optional {
                return Err(self.convert_error(&error));
            }
        }
    }

    /// Changes what later resolutions see of the package `name`, if its metadata was fetched.
    fn edit_metadata(&self, name: &str, edit: &mut dyn FnMut(&mut NpmPackageInfo)) {
        if let Some(cell) = self.metadata_cells.borrow_mut().get_mut(name)
            && let Some(Ok(metadata)) = cell.get()
        {
            let mut metadata = NpmPackageInfo::clone(metadata);
            edit(&mut metadata);
            *cell = Rc::new(OnceCell::from(Ok(Arc::new(metadata))));
        }
    }

    fn convert_error(&self, error: &NpmResolutionError) -> ScriptError {
        if let Some(package_name) = get_missing_package(error)
            && let Some(Err(cause)) =
                self.metadata_cells.borrow().get(package_name).and_then(|cell| cell.get())
        {
            return cause.clone();
        }
        let cause = std::error::Error::source(error).map(|cause| format!(": {cause}")).unwrap_or_default();
        // Later lines contain hint for other tools.
        package_error(format!("{error}{cause}").lines().next().unwrap_or_default())
    }
}

fn get_missing_package(error: &NpmResolutionError) -> Option<&str> {
    match error {
        NpmResolutionError::Registry(NpmRegistryPackageInfoLoadError::PackageNotExists { package_name }) => {
            Some(package_name)
        }
        _ => None,
    }
}

#[async_trait::async_trait(?Send)]
impl NpmRegistryApi for MetadataSource<'_> {
    async fn package_info(&self, name: &str) -> Result<Arc<NpmPackageInfo>, NpmRegistryPackageInfoLoadError> {
        let cell = self.metadata_cells.borrow_mut().entry(name.into()).or_default().clone();
        let within_limit = self.metadata_cells.borrow().len() <= MAX_PACKAGES;
        let fetch = async || {
            if within_limit {
                self.registry.fetch_metadata(name).await.map(Arc::new)
            } else {
                Err(too_many_packages_error())
            }
        };
        let result = cell.get_or_init(fetch).await.clone();
        // `convert_error` looks up the real cause by this name.
        result.map_err(|_| NpmRegistryPackageInfoLoadError::PackageNotExists { package_name: name.into() })
    }
}
