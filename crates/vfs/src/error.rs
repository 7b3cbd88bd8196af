//! Filesystem errors for scripts: Node's error code, the session path, and hint.

use std::fmt::Display;

use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};

/// Why a file operation failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FsError {
    /// Denied by the policy.
    Denied,
    /// Denied by the host's file permissions.
    NotPermitted,
    ReadOnly,
    NotFound,
    Exists,
    IsDirectory,
    NotDirectory,
    NotEmpty,
    Invalid,
    NameTooLong,
    Loop,
    Busy,
    CrossDevice,
    NoSpace,
    TooLarge,
    NeedsBrowser,
    /// The file has changed since the run read it.
    Stale,
    NotText,
    /// The request must be retried, for example on a blocking thread. Scripts see this only if retries keep
    /// failing.
    Again,
    Io,
}

impl FsError {
    fn code_and_text(self) -> (ErrorCode, &'static str) {
        match self {
            Self::Denied => (ErrorCode::EACCES, "permission denied"),
            Self::NotPermitted => (ErrorCode::EPERM, "operation not permitted"),
            Self::ReadOnly => (ErrorCode::EROFS, "read-only file system"),
            Self::NotFound => (ErrorCode::ENOENT, "no such file or directory"),
            Self::Exists => (ErrorCode::EEXIST, "file already exists"),
            Self::IsDirectory => (ErrorCode::EISDIR, "illegal operation on a directory"),
            Self::NotDirectory => (ErrorCode::ENOTDIR, "not a directory"),
            Self::NotEmpty => (ErrorCode::ENOTEMPTY, "directory not empty"),
            Self::Invalid => (ErrorCode::EINVAL, "invalid argument"),
            Self::NameTooLong => (ErrorCode::ENAMETOOLONG, "name too long"),
            Self::Loop => (ErrorCode::ELOOP, "too many symbolic links"),
            Self::Busy => (ErrorCode::EBUSY, "resource busy"),
            Self::CrossDevice => (ErrorCode::EXDEV, "cross-device move"),
            Self::NoSpace => (ErrorCode::ENOSPC, "no space left"),
            Self::TooLarge => (ErrorCode::EFBIG, "too large"),
            Self::NeedsBrowser => (ErrorCode::ENODEV, "needs a browser"),
            Self::Stale => (ErrorCode::ESTALE, "file changed"),
            Self::NotText => (ErrorCode::EILSEQ, "not UTF-8 text"),
            Self::Again => (ErrorCode::EAGAIN, "temporarily unavailable"),
            Self::Io => (ErrorCode::EIO, "i/o error"),
        }
    }

    /// Creates the error for `path`, which must not be a host path.
    pub fn error_at(self, path: impl AsRef<str>, hint: impl Display) -> ScriptError {
        let (code, meaning) = self.code_and_text();
        let path = path.as_ref();
        let path = &path[..path.floor_char_boundary(crate::path::MAX_PATH)];
        let name = if matches!(self, Self::Denied | Self::ReadOnly) {
            ErrorName::PolicyError
        } else {
            ErrorName::Error
        };
        let message = format!("{code}: {meaning}, '{}'. {hint}", path.escape_debug());
        let details = Some(serde_json::json!({ "path": path }).to_string());
        ScriptError { details, ..ScriptError::new(name, message).with_code(code) }
    }

    /// Whether `error` has this code.
    pub fn matches(self, error: &ScriptError) -> bool {
        error.code == Some(self.code_and_text().0)
    }
}

/// Returns true if a request failed because it used `/local` on the backend.
pub fn needs_browser(error: &ScriptError) -> bool {
    FsError::NeedsBrowser.matches(error)
}

pub(crate) fn not_found(path: impl AsRef<str>) -> ScriptError {
    let hint = "List a directory with fs.readdir, or search for files. The host's own files are visible only \
                  through policy.filesystem.mounts.";
    FsError::NotFound.error_at(path, hint)
}
