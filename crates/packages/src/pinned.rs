//! The packages whose versions and hashes this build pins: the standard packages, and those of the libraries.

use std::sync::LazyLock;

use onemcp_protocol::Digest;

use crate::lockfile::Lockfile;

/// Every script may import these, unless the policy denies them.
pub const STANDARD_PACKAGES: [&str; 14] = [
    "lodash",
    "zod",
    "yaml",
    "papaparse",
    "csv-parse",
    "cheerio",
    "fast-xml-parser",
    "date-fns",
    "decimal.js",
    "marked",
    "fflate",
    "exceljs",
    "pdf-lib",
    "echarts",
];

const LOCKFILE_TEXT: &[u8] = include_bytes!("../pinned/package-lock.json");

pub(crate) static LOCKFILE: LazyLock<Lockfile> =
    LazyLock::new(|| Lockfile::parse(LOCKFILE_TEXT).expect("npm wrote the pinned lock file"));

pub(crate) fn get_lockfile_digest() -> Digest {
    Digest::of(LOCKFILE_TEXT)
}

pub(crate) fn get_version(name: &str) -> String {
    LOCKFILE.version(name).expect("pinned/package.json lists every pinned package").into()
}

#[cfg(test)]
mod tests {
    use onemcp_protocol::modules::LIBRARIES;

    use super::*;
    use crate::resolve::Graph;

    #[test]
    fn every_pinned_package_has_a_hash_and_no_registry_url() {
        let library_packages = LIBRARIES.iter().flat_map(|library| library.packages.iter().copied());
        let names: Vec<_> = library_packages.chain(STANDARD_PACKAGES).collect();
        let mut graph = Graph::default();
        LOCKFILE.extend(&mut graph, &names).unwrap();
        assert_eq!(graph.roots.len(), names.len());
        for package in graph.packages {
            assert!(package.integrity.starts_with("sha512-") && package.url.is_none(), "{package}");
        }
    }
}
