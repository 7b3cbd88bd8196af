//! Exact packages from a `package-lock.json`.

use std::collections::BTreeMap;

use onemcp_protocol::step::ScriptError;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::package_error;
use crate::registry::install_error;
use crate::resolve::{Described, Graph, Package};

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Lockfile {
    /// By directory, such as `node_modules/a/node_modules/b`.
    packages: BTreeMap<String, LockedPackage>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LockedPackage {
    /// Set if the directory name is an alias.
    name: Option<String>,
    version: String,
    resolved: Option<String>,
    integrity: String,
    link: bool,
    in_bundle: bool,
    optional: bool,
    os: Option<IgnoredAny>,
    cpu: Option<IgnoredAny>,
    dependencies: BTreeMap<String, IgnoredAny>,
    optional_dependencies: BTreeMap<String, IgnoredAny>,
    peer_dependencies: BTreeMap<String, IgnoredAny>,
}

impl LockedPackage {
    /// Returns false for a bundled package, which is in its parent's archive, and for an optional
    /// platform-specific one, which is native code.
    fn is_fetched(&self) -> bool {
        !(self.in_bundle || self.optional && (self.os.is_some() || self.cpu.is_some()))
    }
}

impl Lockfile {
    pub fn parse(bytes: &[u8]) -> Result<Self, ScriptError> {
        serde_json::from_slice(bytes).map_err(|error| {
            package_error(format!(
                "npm.lockfile is not a package-lock.json of lockfileVersion 2 or 3 (line {}). \
                 The user can make one with `npm install --package-lock-only`.",
                error.line()
            ))
        })
    }

    /// Returns the version of `name` at the top level.
    pub fn version(&self, name: &str) -> Option<&str> {
        self.find("", name).map(|(_, entry)| entry.version.as_str())
    }

    /// Adds the top-level packages `names` to the graph.
    pub fn extend(&self, graph: &mut Graph, names: &[&str]) -> Result<(), ScriptError> {
        let roots = names.iter().filter_map(|&name| Some((name.to_owned(), self.find("", name)?.0)));
        graph.extend(roots.collect(), |directory| self.describe(directory))
    }

    /// Resolves `name` as Node would from the package in `directory`.
    fn find(&self, mut directory: &str, name: &str) -> Option<(&str, &LockedPackage)> {
        loop {
            let location = format!("{directory}/node_modules/{name}");
            if let Some((location, entry)) = self.packages.get_key_value(location.trim_start_matches('/')) {
                return Some((location, entry));
            } else if directory.is_empty() {
                return None;
            }
            directory = directory.rsplit_once("/node_modules/").map_or("", |(parent, _)| parent);
        }
    }

    fn describe(&self, directory: &str) -> Result<Described<&str>, ScriptError> {
        let entry = &self.packages[directory];
        let name = entry.name.as_deref().or(directory.rsplit("node_modules/").next()).unwrap_or_default();
        if entry.link {
            return Err(install_error(
                name,
                "npm.lockfile links it to a directory, and only a registry's packages can be used",
            ));
        }
        let names = [&entry.dependencies, &entry.optional_dependencies, &entry.peer_dependencies]
            .into_iter()
            .flat_map(BTreeMap::keys);
        let edges = names.filter_map(|name| {
            let (location, _) = self.find(directory, name).filter(|(_, entry)| entry.is_fetched())?;
            Some((name.clone(), location))
        });
        let (version, url, integrity) =
            (entry.version.clone(), entry.resolved.clone(), entry.integrity.clone());
        let package = Package {
            name: name.into(),
            version,
            url,
            integrity,
            is_optional: entry.optional,
            ..Package::default()
        };
        Ok((package, edges.collect()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_nearest_directory_wins_and_cycles_end() {
        let lock = json!({ "packages": {
            "node_modules/a": { "version": "1.0.0", "dependencies": { "@s/b": "*", "c": "*" }, "optionalDependencies": { "native": "*" } },
            "node_modules/a/node_modules/c": { "version": "2.0.0", "name": "real-c" },
            "node_modules/@s/b": { "version": "1.0.0", "dependencies": { "a": "*", "c": "*" } },
            "node_modules/c": { "version": "1.0.0" },
            "node_modules/native": { "version": "1.0.0", "optional": true, "os": ["linux"] },
        }});
        let mut graph = Graph::default();
        Lockfile::parse(lock.to_string().as_bytes()).unwrap().extend(&mut graph, &["a"]).unwrap();
        let edges = |it: &Package| {
            it.dependencies.values().map(|&to| format!("{it} {}", graph.packages[to])).collect::<Vec<_>>()
        };
        assert_eq!(
            graph.packages.iter().flat_map(edges).collect::<Vec<_>>(),
            ["a@1.0.0 @s/b@1.0.0", "a@1.0.0 real-c@2.0.0", "@s/b@1.0.0 a@1.0.0", "@s/b@1.0.0 c@1.0.0"]
        );
    }
}
