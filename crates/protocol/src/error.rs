//! The errors that a script can catch.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An error for the script, and therefore for the model. Its message says what to try next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ScriptError {
    pub name: ErrorName,
    pub message: String,
    pub code: Option<ErrorCode>,
    /// A JSON object whose members become properties of the error.
    pub details: Option<String>,
}

impl ScriptError {
    pub fn new(name: ErrorName, message: impl Into<String>) -> Self {
        Self { name, message: message.into(), code: None, details: None }
    }

    #[must_use]
    pub fn with_code(self, code: ErrorCode) -> Self {
        Self { code: Some(code), ..self }
    }
}

/// The `name` property of the JavaScript error. Variants are spelled as scripts see them. Run records store them by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorName {
    Error,
    AbortError,
    BusyError,
    ImportError,
    PackageError,
    PolicyError,
    RangeError,
    ReferenceError,
    SyntaxError,
    TimeoutError,
    ToolError,
    TypeError,
    UpstreamError,
    OutcomeUnknownError,
}

/// The `code` property of the JavaScript error. Variants are spelled as in Node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(non_camel_case_types, reason = "the variant names are the codes that scripts see")]
pub enum ErrorCode {
    EACCES,
    EAGAIN,
    EBUSY,
    ECONNREFUSED,
    ECONNRESET,
    EEXIST,
    EFBIG,
    EINVAL,
    EIO,
    EISDIR,
    ELOOP,
    ENAMETOOLONG,
    ENODEV,
    ENOENT,
    ENOSPC,
    ENOTDIR,
    ENOTEMPTY,
    ENOTFOUND,
    EPERM,
    EROFS,
    ETIMEDOUT,
    EXDEV,
    ERR_MODULE_NOT_FOUND,
    ESTALE,
    EILSEQ,
}

impl fmt::Display for ErrorName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
