//! A [`Storage`] backed by an OPFS directory.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use js_sys::{Array, Date, Math, Uint8Array};
use onemcp_protocol::files::WriteMode;
use onemcp_protocol::step::ScriptError;
use onemcp_vfs::sync::Mirror;
use onemcp_vfs::{CheckedPath, FsError, Meta, Result, Storage};
use wasm_bindgen::JsValue;
use web_sys::{Blob, File, FileSystemDirectoryHandle as DirectoryHandle, FileSystemFileHandle as FileHandle};

use super::handles::{self, JsResult, ignore_not_found, is_dom_exception};
use super::locks::{LockGuard, LockMode, acquire_lock};
use super::staging::StagedFile;
use crate::js;

/// How many entries of a directory are read concurrently. Each call crosses a process boundary.
const MAX_CONCURRENT_READS: usize = 32;

/// The names from a storage's root down. The root itself has none.
pub type Names<'a> = &'a [&'a str];

/// The path and the snapshot of the file that a request last read.
type SnapshotCache = RefCell<Option<(String, File)>>;

#[derive(Clone)]
pub struct Opfs {
    root: Rc<[String]>,
    /// The most recently used directory. Caching it saves one call for each path segment.
    recent: Rc<RefCell<Option<(String, DirectoryHandle)>>>,
    /// Whether another tab may have removed that directory since it was opened.
    may_be_stale: Rc<Cell<bool>>,
    /// It lives only while a request holds the shared lock, under which no file changes.
    snapshot_cache: Rc<RefCell<Weak<SnapshotCache>>>,
}

impl Opfs {
    pub fn new(root: [&str; 3]) -> Self {
        let (recent, may_be_stale, snapshot_cache) = Default::default();
        Self { root: root.map(String::from).into(), recent, may_be_stale, snapshot_cache }
    }

    async fn open_directory(&self, names: Names<'_>, create: bool) -> JsResult<DirectoryHandle> {
        let all: Vec<_> = self.root.iter().map(String::as_str).chain(names.iter().copied()).collect();
        let directory = handles::open_directory(&all, create).await?;
        self.recent.replace(Some((names.join("/"), directory.clone())));
        self.may_be_stale.set(false);
        Ok(directory)
    }

    async fn open_file(&self, names: Names<'_>, create: bool) -> JsResult<FileHandle> {
        let (name, parent_names) = names.split_last().ok_or("that is a directory")?;
        let recent = self.recent.borrow().clone().filter(|(path, _)| *path == parent_names.join("/"));
        if let Some((_, directory)) = recent {
            let should_reopen = create || self.may_be_stale.get();
            match handles::open_file(&directory, name, create).await {
                // The directory may have been removed since.
                Err(thrown) if should_reopen && is_dom_exception(&thrown, "NotFoundError") => {}
                result => return result,
            }
        }
        handles::open_file(&self.open_directory(parent_names, create).await?, name, create).await
    }

    pub async fn get_snapshot(&self, names: Names<'_>) -> JsResult<File> {
        let (path, cache) = (names.join("/"), self.snapshot_cache.borrow().clone());
        let cached = cache.upgrade().and_then(|cache| cache.borrow().clone());
        if let Some((_, file)) = cached.filter(|(cached_path, _)| *cached_path == path) {
            return Ok(file);
        }
        let file = handles::get_snapshot(&self.open_file(names, false).await?).await?;
        cache.upgrade().inspect(|cache| drop(cache.replace(Some((path, file.clone())))));
        Ok(file)
    }

    /// Lists a directory. Entries that are removed concurrently are omitted.
    pub async fn list_entries(&self, names: Names<'_>) -> JsResult<Vec<(String, Meta)>> {
        let Some(directory) = ignore_not_found(self.open_directory(names, false).await)? else {
            return Ok(Vec::new());
        };
        let entry = async |name: String| {
            let file =
                async { handles::get_snapshot(&handles::open_file(&directory, &name, false).await?).await };
            match file.await {
                Err(thrown) if is_dom_exception(&thrown, "TypeMismatchError") => {
                    Ok(Some((name, Meta::directory(0))))
                }
                file => ignore_not_found(file).map(|file| file.map(|file| (name, get_metadata(&file)))),
            }
        };
        let entries = stream::iter(handles::list_names(&directory).await?)
            .map(entry)
            .buffer_unordered(MAX_CONCURRENT_READS);
        Ok(entries.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    pub fn format_root(&self) -> String {
        self.root.join("/")
    }

    /// See [`Mirror::lock`].
    pub async fn lock_store(&self, is_exclusive: bool) -> Result<Option<LockGuard>> {
        let mode = if is_exclusive { LockMode::Exclusive } else { LockMode::Shared };
        let guard = acquire_lock(&self.format_root(), mode).await.map_err(map_js_error("/"))?;
        // A read can use the cached directory, but a write must not go to one that another tab has removed.
        self.recent.borrow_mut().take_if(|_| is_exclusive);
        self.may_be_stale.set(true);
        Ok(guard)
    }

    /// Makes `staged` the file at `names`. If that fails, what was there stays.
    pub async fn commit(&self, names: Names<'_>, staged: StagedFile) -> JsResult<()> {
        let (name, parent_names) = names.split_last().ok_or("that is a directory")?;
        let directory = self.open_directory(parent_names, true).await?;
        match handles::open_file(&directory, name, false).await {
            // A move may replace a directory.
            Err(thrown) if is_dom_exception(&thrown, "TypeMismatchError") => Err(thrown),
            _ => staged.move_to(&directory, name).await,
        }
    }

    /// Moves the file at `names` to the same path in `target`, unless something is in its way.
    pub async fn move_if_absent(&self, names: Names<'_>, target: &Self) -> JsResult<()> {
        let Some((name, parent_names)) = names.split_last() else { return Ok(()) };
        match target.open_file(names, false).await {
            Err(thrown) if is_dom_exception(&thrown, "NotFoundError") => {
                handles::move_file(
                    &self.open_file(names, false).await?,
                    &target.open_directory(parent_names, true).await?,
                    name,
                )
                .await
            }
            found => ignore_not_found(found).map(drop),
        }
    }

    /// Removes a file or a directory, if it is there.
    pub async fn delete(&self, names: Names<'_>) -> JsResult<()> {
        let mut all: Vec<_> = self.root.iter().map(String::as_str).chain(names.iter().copied()).collect();
        let name = all.pop().unwrap_or_default();
        self.recent.take();
        ignore_not_found(
            async { handles::remove(&handles::open_directory(&all, false).await?, name).await }.await,
        )
        .map(drop)
    }

    /// Browsers cannot move a directory, so its files are moved one by one.
    async fn move_entry(&self, from: Names<'_>, to: Names<'_>) -> JsResult<()> {
        let Some((name, parent_names)) = to.split_last() else { return Ok(()) };
        if let Some(file) = ignore_not_found(self.open_file(from, false).await)? {
            return handles::move_file(&file, &self.open_directory(parent_names, true).await?, name).await;
        }
        let source = self.open_directory(from, false).await?;
        self.delete(to).await?;
        let mut directories = vec![(source, self.open_directory(to, true).await?)];
        while let Some((source, target)) = directories.pop() {
            for name in handles::list_names(&source).await? {
                match ignore_not_found(handles::open_file(&source, &name, false).await)? {
                    Some(file) => handles::move_file(&file, &target, &name).await?,
                    None => directories.push((
                        handles::open_subdirectory(&source, &name, false).await?,
                        handles::open_subdirectory(&target, &name, true).await?,
                    )),
                }
            }
        }
        self.delete(from).await
    }

    /// Creates a file, first removing a stale entry of another kind that blocks its path.
    async fn create_replacing_stale(&self, names: Names<'_>) -> JsResult<FileHandle> {
        match self.open_file(names, true).await {
            Err(thrown) if is_dom_exception(&thrown, "TypeMismatchError") => {}
            result => return result,
        }
        let mut depth = 1;
        while depth < names.len() && self.open_directory(&names[..depth], false).await.is_ok() {
            depth += 1;
        }
        self.delete(&names[..depth]).await?;
        self.open_file(names, true).await
    }
}

fn split_key(key: &CheckedPath) -> Vec<&str> {
    key.relative().split('/').filter(|name| !name.is_empty()).collect()
}

fn get_metadata(file: &File) -> Meta {
    Meta::file(file.size() as u64, file.last_modified() as u64 * 1000)
}

/// Returns a function that converts a browser exception at `path` to a script error.
pub fn map_js_error(path: impl AsRef<str>) -> impl FnOnce(JsValue) -> ScriptError {
    move |thrown| {
        if is_dom_exception(&thrown, "NotFoundError") {
            FsError::NotFound.error_at(path, "List its directory to see what is there.")
        } else if is_dom_exception(&thrown, "TypeMismatchError") {
            FsError::NotDirectory
                .error_at(path, "A file is where a directory is needed, or a directory where a file is.")
        } else if is_dom_exception(&thrown, "QuotaExceededError") {
            FsError::NoSpace.error_at(
                path,
                "The browser has no storage quota left for this site. Remove files from /local.",
            )
        } else if is_dom_exception(&thrown, "NoModificationAllowedError") {
            FsError::Busy.error_at(path, "Another tab is writing it. Try again.")
        } else {
            FsError::Io.error_at(path, format!("The browser reported: {}", js::describe_exception(&thrown)))
        }
    }
}

impl Storage for Opfs {
    async fn stat(&self, key: &CheckedPath) -> Result<Option<Meta>> {
        let names = split_key(key);
        if names.is_empty() {
            return Ok(Some(Meta::directory(0)));
        }
        let found = match self.get_snapshot(&names).await {
            Err(thrown) if is_dom_exception(&thrown, "TypeMismatchError") => {
                self.open_directory(&names, false).await.map(|_| Meta::directory(0))
            }
            file => file.map(|file| get_metadata(&file)),
        };
        ignore_not_found(found).map_err(map_js_error(key.path()))
    }

    async fn list(&self, key: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        self.list_entries(&split_key(key)).await.map_err(map_js_error(key.path()))
    }

    async fn read(&self, key: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        let read = async { handles::read(&self.get_snapshot(&split_key(key)).await?, offset, length).await };
        read.await.map_err(map_js_error(key.path()))
    }

    async fn write(&self, key: &CheckedPath, data: Bytes, mode: WriteMode) -> Result<()> {
        let names = split_key(key);
        let written = async {
            if mode == WriteMode::Append {
                return handles::patch(self.open_file(&names, true).await?, vec![(None, data)], None).await;
            }
            let data = Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(&data[..])))?;
            self.commit(&names, StagedFile::write(data).await?).await
        };
        written.await.map_err(map_js_error(key.path()))
    }

    async fn make_dir(&self, key: &CheckedPath) -> Result<()> {
        self.open_directory(&split_key(key), true).await.map(drop).map_err(map_js_error(key.path()))
    }

    async fn remove(&self, key: &CheckedPath) -> Result<()> {
        self.delete(&split_key(key)).await.map_err(map_js_error(key.path()))
    }

    async fn rename(&self, from: &CheckedPath, to: &CheckedPath) -> Result<()> {
        self.move_entry(&split_key(from), &split_key(to)).await.map_err(map_js_error(from.path()))
    }

    async fn yield_now(&self) -> Result<()> {
        handles::yield_to_event_loop().await;
        Ok(())
    }
}

impl Mirror for Opfs {
    async fn patch(&self, key: &CheckedPath, pieces: &[(u64, Bytes)], size: u64) -> Result<()> {
        let pieces = pieces.iter().map(|(offset, bytes)| (Some(*offset), bytes.clone())).collect();
        let patched = async {
            handles::patch(self.create_replacing_stale(&split_key(key)).await?, pieces, Some(size)).await
        };
        patched.await.map_err(map_js_error(key.path()))
    }

    async fn names(&self, key: &CheckedPath) -> Result<Vec<String>> {
        async { handles::list_names(&self.open_directory(&split_key(key), false).await?).await }
            .await
            .map_err(map_js_error(key.path()))
    }

    async fn lock(&self, is_exclusive: bool) -> Result<impl Sized + use<>> {
        let guard = self.lock_store(is_exclusive).await?;
        let cache = (!is_exclusive).then(Rc::<SnapshotCache>::default);
        self.snapshot_cache.replace(cache.as_ref().map(Rc::downgrade).unwrap_or_default());
        Ok((cache, guard))
    }

    fn now(&self) -> u64 {
        Date::now() as u64 * 1000
    }

    fn random(&self) -> u64 {
        (Math::random() * (1u64 << 53) as f64) as u64
    }
}
