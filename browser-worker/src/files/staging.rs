//! Writes a file's content outside `/local`, so that one move makes it appear whole.

use js_sys::{Date, Math};
use wasm_bindgen_futures::spawn_local;
use web_sys::{Blob, FileSystemDirectoryHandle as DirectoryHandle, FileSystemFileHandle as FileHandle};

use super::ROOT_DIRECTORY;
use super::handles::{self, JsResult, ignore_not_found};

const STAGING_DIRECTORY: [&str; 2] = [ROOT_DIRECTORY, ".staging"];
/// An older file belongs to a tab that closed while it wrote.
const ABANDONED_AFTER_MS: f64 = 3_600_000.0;

/// Dropping it removes the file, unless it has been moved.
pub struct StagedFile {
    directory: DirectoryHandle,
    name: String,
    handle: FileHandle,
}

impl StagedFile {
    pub async fn write(data: Blob) -> JsResult<Self> {
        let directory = handles::open_directory(&STAGING_DIRECTORY, true).await?;
        let name = format!("{}-{}", Date::now() as u64, (Math::random() * 1e15) as u64);
        let staged = Self { handle: handles::open_file(&directory, &name, true).await?, directory, name };
        handles::write_blob(staged.handle.clone(), data).await?;
        Ok(staged)
    }

    /// Replaces the file `name` in `directory`, if there is one.
    pub async fn move_to(mut self, directory: &DirectoryHandle, name: &str) -> JsResult<()> {
        handles::move_file(&self.handle, directory, name).await?;
        self.name.clear();
        Ok(())
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        let (directory, name) = (self.directory.clone(), std::mem::take(&mut self.name));
        if !name.is_empty() {
            // If this fails, a later sweep removes it.
            spawn_local(async move { drop(handles::remove(&directory, &name).await) });
        }
    }
}

pub async fn remove_abandoned_files() -> JsResult<()> {
    let Some(directory) = ignore_not_found(handles::open_directory(&STAGING_DIRECTORY, false).await)? else {
        return Ok(());
    };
    for name in handles::list_names(&directory).await? {
        let created_at = name.split('-').next().and_then(|time| time.parse::<u64>().ok()).unwrap_or(0);
        if Date::now() - created_at as f64 > ABANDONED_AFTER_MS {
            ignore_not_found(handles::remove(&directory, &name).await)?;
        }
    }
    Ok(())
}
