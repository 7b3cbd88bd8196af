//! Wrappers around the OPFS API. A file is locked only while it is written, and never by a task that can be
//! dropped, so no run or tab can block another indefinitely.

use std::cell::Cell;

use bytes::Bytes;
use futures::channel::oneshot;
use js_sys::{Date, IteratorNext, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{
    Blob, DomException, File, FileSystemDirectoryHandle as DirectoryHandle,
    FileSystemFileHandle as FileHandle, FileSystemGetDirectoryOptions, FileSystemGetFileOptions,
    FileSystemReadWriteOptions, FileSystemRemoveOptions, FileSystemSyncAccessHandle,
};

use crate::js;

/// A value, or the exception that the browser threw.
pub type JsResult<T> = Result<T, JsValue>;

/// How long work may run before it yields to the event loop, which sends the heartbeats.
const SLICE_MS: f64 = 50.0;
const WRITE_BYTES: usize = 4 << 20;
/// The retry delays for a file that another tab has locked. A frozen tab may never release it.
const RETRY_DELAYS_MS: [u32; 6] = [1, 4, 15, 30, 100, 350];

#[wasm_bindgen]
extern "C" {
    /// A file handle. web-sys lacks `move`, which every browser with OPFS has.
    type Movable;
    #[wasm_bindgen(method, catch, js_name = move)]
    fn move_to(this: &Movable, directory: &DirectoryHandle, name: &str) -> JsResult<Promise>;
}

async fn await_promise<T: JsCast>(promise: Promise) -> JsResult<T> {
    JsFuture::from(promise).await.map(JsCast::unchecked_into)
}

/// Whether `thrown` is the `DOMException` with this name.
pub fn is_dom_exception(thrown: &JsValue, name: &str) -> bool {
    thrown.dyn_ref::<DomException>().is_some_and(|exception| exception.name() == name)
}

/// Maps a missing entry, or one of the wrong kind, to `None`.
pub fn ignore_not_found<T>(result: JsResult<T>) -> JsResult<Option<T>> {
    match result {
        Err(thrown)
            if is_dom_exception(&thrown, "NotFoundError")
                || is_dom_exception(&thrown, "TypeMismatchError") =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}

async fn open_root() -> JsResult<DirectoryHandle> {
    let storage = js::get_worker_scope().navigator().storage();
    if storage.is_undefined() || !Reflect::has(&storage, &"getDirectory".into())? {
        return Err("it needs a current browser, and a page on https or localhost".into());
    }
    await_promise(storage.get_directory()).await
}

/// Checks that OPFS is available. The error gives the reason if it is not.
pub async fn check_availability() -> Result<(), String> {
    open_root()
        .await
        .map(drop)
        .map_err(|thrown| format!("OPFS is unavailable: {}", js::describe_exception(&thrown)))
}

/// Opens the directory at `names`, starting from the OPFS root.
pub async fn open_directory(names: &[&str], create: bool) -> JsResult<DirectoryHandle> {
    let mut directory = open_root().await?;
    for name in names {
        directory = open_subdirectory(&directory, name, create).await?;
    }
    Ok(directory)
}

pub async fn open_subdirectory(
    directory: &DirectoryHandle,
    name: &str,
    create: bool,
) -> JsResult<DirectoryHandle> {
    let options = FileSystemGetDirectoryOptions::new();
    options.set_create(create);
    await_promise(directory.get_directory_handle_with_options(name, &options)).await
}

pub async fn open_file(directory: &DirectoryHandle, name: &str, create: bool) -> JsResult<FileHandle> {
    let options = FileSystemGetFileOptions::new();
    options.set_create(create);
    await_promise(directory.get_file_handle_with_options(name, &options)).await
}

/// The file as it is now. This takes no lock; reading from it fails once the file has changed.
pub async fn get_snapshot(handle: &FileHandle) -> JsResult<File> {
    await_promise(handle.get_file()).await
}

pub async fn read(file: &File, offset: u64, length: u64) -> JsResult<Bytes> {
    let piece =
        file.slice_with_f64_and_f64(offset as f64, offset.saturating_add(length).min(1 << 53) as f64)?;
    Ok(Uint8Array::new(&await_promise::<JsValue>(piece.array_buffer()).await?).to_vec().into())
}

pub async fn list_names(directory: &DirectoryHandle) -> JsResult<Vec<String>> {
    let (keys, mut names) = (directory.keys(), Vec::new());
    loop {
        let next: IteratorNext = await_promise(keys.next()?).await?;
        if next.done() {
            return Ok(names);
        }
        // Chromium's temporary files, which an earlier release may have left.
        names.extend(next.value().as_string().filter(|name| !name.ends_with(".crswap")));
    }
}

pub async fn remove(directory: &DirectoryHandle, name: &str) -> JsResult<()> {
    let options = FileSystemRemoveOptions::new();
    options.set_recursive(true);
    retry_while_locked::<JsValue>(|| Ok(directory.remove_entry_with_options(name, &options))).await.map(drop)
}

pub async fn move_file(handle: &FileHandle, directory: &DirectoryHandle, name: &str) -> JsResult<()> {
    retry_while_locked::<JsValue>(|| handle.unchecked_ref::<Movable>().move_to(directory, name))
        .await
        .map(drop)
}

struct OpenFile(FileSystemSyncAccessHandle);

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Writes `data` to an empty file, a piece at a time. Unlike `createWritable`, this works in every browser.
pub async fn write_blob(handle: FileHandle, data: Blob) -> JsResult<()> {
    run_detached(async move {
        let file = OpenFile(await_promise(handle.create_sync_access_handle()).await?);
        let (options, mut position) = (FileSystemReadWriteOptions::new(), 0.0);
        while position < data.size() {
            let part = data.slice_with_f64_and_f64(position, position + WRITE_BYTES as f64)?;
            let bytes = Uint8Array::new(&await_promise::<JsValue>(part.array_buffer()).await?);
            options.set_at(position);
            if file.0.write_with_buffer_source_and_options(&bytes, &options)? != part.size() {
                return Err("the browser stored only part of the data".into());
            }
            position += part.size();
        }
        file.0.flush()
    })
    .await
}

/// Writes each piece in place at its offset, or appends it if it has none. Then truncates the file to
/// `max_size`.
pub async fn patch(
    handle: FileHandle,
    pieces: Vec<(Option<u64>, Bytes)>,
    max_size: Option<u64>,
) -> JsResult<()> {
    run_detached(async move {
        let file = OpenFile(retry_while_locked(|| Ok(handle.create_sync_access_handle())).await?);
        let options = FileSystemReadWriteOptions::new();
        for (offset, bytes) in pieces {
            let mut position = offset.map_or_else(|| file.0.get_size(), |offset| Ok(offset as f64))?;
            for part in bytes.chunks(WRITE_BYTES) {
                options.set_at(position);
                if file.0.write_with_u8_array_and_options(part, &options)? != part.len() as f64 {
                    return Err("the browser stored only part of the data".into());
                }
                position += part.len() as f64;
                yield_to_event_loop().await;
            }
        }
        match max_size.map(|max_size| max_size as f64) {
            Some(max_size) if file.0.get_size()? > max_size => file.0.truncate_with_f64(max_size),
            _ => Ok(()),
        }
    })
    .await
}

/// Retries `attempt` while its file is locked, with the delays in [`RETRY_DELAYS_MS`].
async fn retry_while_locked<T: JsCast>(attempt: impl Fn() -> JsResult<Promise>) -> JsResult<T> {
    for ms in RETRY_DELAYS_MS {
        match await_promise(attempt()?).await {
            Err(thrown) if is_dom_exception(&thrown, "NoModificationAllowedError") => js::sleep(ms).await,
            result => return result,
        }
    }
    await_promise(attempt()?).await
}

/// Runs `work` to its end even if the caller is dropped, so that it always releases its lock.
async fn run_detached(work: impl Future<Output = JsResult<()>> + 'static) -> JsResult<()> {
    let (done, result) = oneshot::channel();
    spawn_local(async move { drop(done.send(work.await)) });
    result.await.unwrap_or_else(|_| Err("the write was interrupted".into()))
}

/// Yields to the event loop if the current task has run for longer than [`SLICE_MS`].
pub async fn yield_to_event_loop() {
    thread_local! {
        /// When the current task started. A timer clears it on the next turn of the event loop.
        static STARTED_AT: Cell<Option<f64>> = const { Cell::new(None) };
    }
    match STARTED_AT.get() {
        Some(started_at) if Date::now() - started_at > SLICE_MS => js::sleep(0).await,
        Some(_) => {}
        None => {
            STARTED_AT.set(Some(Date::now()));
            gloo::timers::callback::Timeout::new(0, || STARTED_AT.set(None)).forget();
        }
    }
}
