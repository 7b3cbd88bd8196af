//! Directories and files that only their owner can access.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// Creates a directory and its missing parents, with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Blocks until this process has the exclusive lock on the `.lock` file beside `path`.
pub fn lock_file(path: &Path) -> io::Result<fs::File> {
    path.parent().map(create_private_dir).transpose()?;
    let file = fs::File::create(path.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

/// Replaces a file atomically, with mode 0600. Missing parents are created with mode 0700.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    replace_file(path, bytes.as_ref(), None)
}

/// Like [`write_private`], but gives the file `permissions` if they are set.
pub fn replace_file(path: &Path, bytes: &[u8], permissions: Option<fs::Permissions>) -> io::Result<()> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_private_dir(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
