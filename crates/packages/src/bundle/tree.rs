//! The installed packages as a filesystem in memory. It is all that the bundler can see.
//!
//! | path | holds |
//! |---|---|
//! | `/N/package/` | the files of package number N |
//! | `/N/node_modules/NAME/` | the package that N means by NAME |
//! | `/node_modules/NAME/` | the one that the script means, or else any of that name |

use std::io;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use oxc_resolver::{FileMetadata, FileSystem, ResolveError};

use crate::archive::Files;
use crate::resolve::{Graph, Package};

#[derive(Debug, Clone, Default)]
pub(super) struct PackageTree(Arc<(Graph, Vec<Files>)>);

/// A path inside one package.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct PackagePath {
    pub package: usize,
    pub path: String,
}

impl PackagePath {
    /// Returns the canonical path, which is the same for every alias of this file.
    pub fn canonical(&self) -> String {
        format!("/{}/package/{}", self.package, self.path)
    }
}

fn split_path(path: &Path) -> Vec<&str> {
    path.components()
        .filter_map(|part| if let Component::Normal(name) = part { name.to_str() } else { None })
        .collect()
}

impl PackageTree {
    /// `files` has an item for each of the graph's packages.
    pub fn new(graph: Graph, files: Vec<Files>) -> Self {
        Self(Arc::new((graph, files)))
    }

    pub fn package(&self, package_path: &PackagePath) -> &Package {
        &self.0.0.packages[package_path.package]
    }

    pub fn file(&self, package_path: &PackagePath) -> Option<&[u8]> {
        self.0.1[package_path.package].get(&package_path.path).map(Vec::as_slice)
    }

    pub fn locate(&self, path: &Path) -> Option<PackagePath> {
        let graph = &self.0.0;
        let number = |text: &str| text.parse().ok().filter(|&number: &usize| number < graph.packages.len());
        let (importer, rest) = match split_path(path).as_slice() {
            [package, "package", rest @ ..] => {
                return Some(PackagePath { package: number(package)?, path: rest.join("/") });
            }
            [package, "node_modules", rest @ ..] => (Some(number(package)?), rest.to_vec()),
            ["node_modules", rest @ ..] => (None, rest.to_vec()),
            _ => return None,
        };
        let (name, rest) = rest.split_at_checked(if rest.first()?.starts_with('@') { 2 } else { 1 })?;
        let name = name.join("/");
        let package = match importer {
            Some(importer) => *graph.packages[importer].dependencies.get(&name)?,
            // Packages often import undeclared dependencies, which a flat node_modules allows.
            None => graph
                .roots
                .get(&name)
                .copied()
                .or_else(|| graph.packages.iter().position(|package| package.name == name))?,
        };
        Some(PackagePath { package, path: rest.join("/") })
    }

    fn is_directory(&self, package_path: &PackagePath) -> bool {
        let prefix = format!("{}/", package_path.path);
        let mut later = self.0.1[package_path.package]
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        package_path.path.is_empty() || later.next().is_some_and(|(path, _)| path.starts_with(&prefix))
    }
}

impl FileSystem for PackageTree {
    fn new() -> Self {
        Self::default()
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.locate(path)
            .and_then(|package_path| self.file(&package_path))
            .map(Vec::from)
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn read_to_string(&self, path: &Path) -> io::Result<String> {
        String::from_utf8(self.read(path)?).map_err(io::Error::other)
    }

    fn metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        let package_path = self.locate(path);
        let is_file = package_path.as_ref().is_some_and(|package_path| self.file(package_path).is_some());
        let is_directory = match (&package_path, split_path(path).as_slice()) {
            (Some(package_path), _) => !is_file && self.is_directory(package_path),
            (None, ["node_modules", scope] | [_, "node_modules", scope]) => scope.starts_with('@'),
            (None, [] | [_] | [_, "node_modules"]) => true,
            (None, _) => false,
        };
        if is_file || is_directory {
            Ok(FileMetadata::new(is_file, is_directory, false))
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }

    fn symlink_metadata(&self, path: &Path) -> io::Result<FileMetadata> {
        self.metadata(path)
    }

    fn read_link(&self, _: &Path) -> Result<PathBuf, ResolveError> {
        Err(io::Error::from(io::ErrorKind::InvalidInput).into())
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}
