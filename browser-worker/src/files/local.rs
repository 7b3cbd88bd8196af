//! A page's access to `/local`. File content never enters this worker's wasm memory.

use onemcp_protocol::files::LOCAL_DIR;
use onemcp_vfs::{FsError, Kind, Result, VPath};
use serde::Serialize;
use web_sys::{Blob, File};

use super::ROOT_DIRECTORY;
use super::locks::{LockGuard, LockMode, acquire_lock};
use super::opfs::{Opfs, map_js_error};
use super::staging::StagedFile;

/// One `/local` directory.
#[derive(Clone)]
pub struct LocalStore(pub(super) Opfs);

/// A file in `/local`.
#[derive(Serialize)]
pub struct LocalFile {
    pub path: String,
    pub size: u64,
}

/// `path` is a name such as `a.csv`, or a path such as `/local/a.csv`.
fn resolve(path: &str) -> Result<VPath> {
    let resolved = VPath::resolve(LOCAL_DIR, path)?;
    match resolved.relative_to(&VPath::resolve("/", LOCAL_DIR)?) {
        Some(_) => Ok(resolved),
        None => Err(FsError::Denied.error_at(resolved, "A page can use only the files in /local.")),
    }
}

fn get_relative_names(path: &VPath) -> Vec<&str> {
    path.segments().skip(1).collect()
}

impl LocalStore {
    /// Returns the store in a session's `directory`.
    pub fn in_directory(directory: &str) -> Self {
        Self(Opfs::new([ROOT_DIRECTORY, directory, "local"]))
    }

    /// Returns the store of this origin that has `name`, which may be any text.
    pub fn named(name: &str) -> Self {
        Self(Opfs::new([
            ROOT_DIRECTORY,
            ".named",
            &format!("{:.32}", onemcp_protocol::Digest::of(name).to_string()),
        ]))
    }

    /// Marks the store as in use by an attached tab, or with [`LockMode::IfAvailable`] checks that it is not.
    pub async fn claim(&self, mode: LockMode) -> Result<Option<LockGuard>> {
        acquire_lock(&format!("{}:attached", self.0.format_root()), mode)
            .await
            .map_err(map_js_error(LOCAL_DIR))
    }

    pub async fn write(&self, path: &str, data: &Blob) -> Result<()> {
        let path = resolve(path)?;
        let staged = StagedFile::write(data.clone()).await.map_err(map_js_error(&path))?;
        let _guard = self.0.lock_store(true).await?;
        self.0.commit(&get_relative_names(&path), staged).await.map_err(map_js_error(&path))
    }

    /// The file can be read until it is next changed.
    pub async fn read(&self, path: &str) -> Result<File> {
        let (path, _guard) = (resolve(path)?, self.0.lock_store(false).await?);
        self.0.get_snapshot(&get_relative_names(&path)).await.map_err(map_js_error(&path))
    }

    /// Every file, by path.
    pub async fn list(&self) -> Result<Vec<LocalFile>> {
        let _guard = self.0.lock_store(false).await?;
        self.list_unlocked().await
    }

    pub(super) async fn list_unlocked(&self) -> Result<Vec<LocalFile>> {
        let (mut files, mut directories) = (Vec::new(), vec![resolve(LOCAL_DIR)?]);
        while let Some(directory) = directories.pop() {
            let entries = self.0.list_entries(&get_relative_names(&directory)).await;
            for (name, meta) in entries.map_err(map_js_error(&directory))? {
                match (directory.child(&name), meta.kind) {
                    (Some(path), Kind::Directory) => directories.push(path),
                    (Some(path), _) => files.push(LocalFile { path: path.into(), size: meta.size }),
                    (None, _) => {}
                }
            }
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// Removes a file or directory, if it exists. Removing `/local` empties it.
    pub async fn remove(&self, path: &str) -> Result<()> {
        let (path, _guard) = (resolve(path)?, self.0.lock_store(true).await?);
        self.0.delete(&get_relative_names(&path)).await.map_err(map_js_error(&path))
    }

    /// Moves each file of `source` here. One whose path is taken stays in `source`.
    pub async fn adopt(&self, source: &Self) -> Result<()> {
        if source.0.format_root() == self.0.format_root() {
            return Ok(());
        }
        // In one order, so that two tabs that adopt each other's store cannot deadlock.
        let mut stores = [&self.0, &source.0];
        stores.sort_by_key(|store| store.format_root());
        let _guards = (stores[0].lock_store(true).await?, stores[1].lock_store(true).await?);
        for LocalFile { path, .. } in source.list_unlocked().await? {
            let path = resolve(&path)?;
            source
                .0
                .move_if_absent(&get_relative_names(&path), &self.0)
                .await
                .map_err(map_js_error(&path))?;
        }
        Ok(())
    }
}
