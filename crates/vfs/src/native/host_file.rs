//! Changes one of the user's files. A change that fails leaves the file as it was.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata};
use cap_tempfile::TempFile;

/// The kernel can interrupt a write between two pages. A shorter append takes only microseconds.
#[cfg(unix)]
const MIN_DETACHED_APPEND_BYTES: usize = 32 << 10;

/// Replaces a file atomically, preserving its owner and permissions. On Linux the new content has no name until
/// it is complete, so a process that is killed while writing leaves no temporary file.
pub(super) fn replace_file(directory: &Dir, name: &str, data: &[u8]) -> io::Result<()> {
    let old = directory.symlink_metadata(name).ok().filter(Metadata::is_file);
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let staged = TempFile::new(directory)?;
    let mut file = staged.as_file().try_clone()?.into_std();
    if let Some(old) = &old {
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            let new = staged.as_file().metadata()?;
            if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
                std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()))?;
            }
        }
        staged.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(data)?;
    if let Some(old) = old {
        advance_timestamp(&file, old.modified().ok().map(|time| time.into_std()));
        // Otherwise a power failure after the rename could leave neither the old content nor the new.
        file.sync_data()?;
    }
    drop(file);
    staged.replace(name)
}

/// Appends in place, because other programs may have the file open.
pub(super) fn append_to_file(mut file: File, data: &[u8]) -> io::Result<()> {
    let old = file.metadata()?;
    let mut written = Err(ErrorKind::Unsupported.into());
    #[cfg(unix)]
    if data.len() >= MIN_DETACHED_APPEND_BYTES {
        written =
            append_in_child_process(&file, data).or_else(|error| file.set_len(old.len()).and(Err(error)));
    }
    // The child process does not report why it failed, so this write finds the cause.
    written.or_else(|_: io::Error| file.write_all(data)).inspect_err(|_| drop(file.set_len(old.len())))?;
    advance_timestamp(&file, old.modified().ok());
    Ok(())
}

/// Appends with one `write` call in another process group, which finishes even if this process is killed.
#[cfg(unix)]
fn append_in_child_process(file: &File, data: &[u8]) -> io::Result<()> {
    use std::io::Seek;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    let mut staged = tempfile::tempfile()?;
    staged.write_all(data)?;
    staged.rewind()?;
    let mut command = Command::new("/bin/dd");
    command.arg(format!("bs={}", data.len())).stdin(staged).stdout(file.try_clone()?).stderr(Stdio::null());
    command.process_group(0).status()?.success().then_some(()).ok_or_else(|| ErrorKind::Other.into())
}

/// Makes the modification time differ from `previous`. Kernel timestamps are too coarse to distinguish versions.
fn advance_timestamp(file: &File, previous: Option<SystemTime>) {
    let now = SystemTime::now();
    // Only the owner may set it. An append by another user is still detected by its size.
    drop(file.set_modified(previous.map_or(now, |previous| now.max(previous + Duration::from_micros(1)))));
}
