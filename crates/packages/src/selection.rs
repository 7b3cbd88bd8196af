//! The rules by which npm selects versions and `deno_npm` does not. They edit the metadata for a second resolution.

use std::collections::{HashMap, HashSet};

use deno_npm::NpmPackageId;
use deno_npm::registry::NpmPackageInfo;
use deno_npm::resolution::NpmResolutionSnapshot;
use deno_semver::{Version, VersionReq};

/// The range of an import that names none. Unlike `*`, it is not merged with a dependency's older version.
const LATEST_TAG: &str = "latest";

type MetadataEdit<'a> = &'a mut dyn FnMut(&mut NpmPackageInfo);

/// Returns true if some version had `name` as an optional dependency.
pub(crate) fn remove_optional_dependency(metadata: &mut NpmPackageInfo, name: &str) -> bool {
    let mut was_optional = false;
    for version in metadata.versions.values_mut() {
        if version.optional_dependencies.remove(name).is_some() {
            // The registry lists an optional dependency among the others too.
            version.dependencies.remove(name);
            was_optional = true;
        }
    }
    was_optional
}

/// Returns the packages that the roots reach without an optional dependency.
pub(crate) fn find_required_packages(snapshot: &NpmResolutionSnapshot) -> HashSet<&NpmPackageId> {
    let (mut required, mut pending) = (HashSet::new(), Vec::from_iter(snapshot.top_level_packages()));
    while let Some(id) = pending.pop() {
        if let Some(package) = snapshot.package_from_id(id).filter(|_| required.insert(id)) {
            let edges = package.dependencies.iter();
            pending.extend(
                edges.filter(|(name, _)| !package.optional_dependencies.contains(*name)).map(|edge| edge.1),
            );
        }
    }
    required
}

/// Removes the deprecated versions that were chosen for ranges which a current version also satisfies. Returns true
/// if it removed any.
pub(crate) fn remove_deprecated_versions(
    snapshot: &NpmResolutionSnapshot,
    edit_metadata: impl Fn(&str, MetadataEdit<'_>),
) -> bool {
    let is_deprecated = |id| snapshot.package_from_id(id).is_some_and(|package| package.is_deprecated);
    let mut ranges: HashMap<_, Vec<VersionReq>> = HashMap::new();
    for request in snapshot.package_reqs().keys() {
        if let Some(root) = snapshot.resolve_pkg_from_pkg_req(request).ok().filter(|root| root.is_deprecated)
        {
            ranges.entry(&root.id.nv).or_default().push(request.version_req.clone());
        }
    }
    for parent in snapshot.all_packages_for_every_system() {
        for (name, id) in parent.dependencies.iter().filter(|(_, id)| is_deprecated(id)) {
            edit_metadata(&parent.id.nv.name, &mut |metadata| {
                let range =
                    metadata.versions.get(&parent.id.nv.version).and_then(|info| info.dependencies.get(name));
                ranges
                    .entry(&id.nv)
                    .or_default()
                    .extend(range.and_then(|text| VersionReq::parse_from_npm(text).ok()));
            });
        }
    }
    let mut has_removed = false;
    for (package, ranges) in ranges.into_iter().filter(|(_, ranges)| !ranges.is_empty()) {
        edit_metadata(&package.name, &mut |metadata| {
            let is_in_range = |version: &Version| {
                ranges.iter().all(|range| match range.tag() {
                    None => range.matches(version),
                    Some(tag) => tag == LATEST_TAG && version.pre.is_empty(),
                })
            };
            let (deprecated, current): (Vec<_>, Vec<_>) = metadata
                .versions
                .values()
                .filter(|info| is_in_range(&info.version))
                .map(|info| (info.version.clone(), info.deprecated.is_some()))
                .partition(|&(_, is_deprecated)| is_deprecated);
            for (version, _) in deprecated.iter().filter(|_| !current.is_empty()) {
                metadata.dist_tags.retain(|_, tagged| tagged != version);
                has_removed |= metadata.versions.remove(version).is_some();
            }
            if let Some((newest, _)) = current.into_iter().max() {
                metadata.dist_tags.entry(LATEST_TAG.into()).or_insert(newest);
            }
        });
    }
    has_removed
}
