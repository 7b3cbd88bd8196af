//! The operations that a script or a file tool can request from a session's filesystem.

use serde::{Deserialize, Serialize};

use crate::Blob;

/// The directory of tool stubs. It is always readable and never writable.
pub const TOOLS_DIR: &str = "/tools";
/// The directory of files supplied by a web page. They never leave the browser.
pub const LOCAL_DIR: &str = "/local";

/// The directory that the operator's sessions share.
pub const ROUTINES_DIR: &str = "/routines";

/// One file operation. A relative path starts at the run's `cwd`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FileRequest {
    /// Answers with text if `text`, otherwise with bytes. `offset` and `length` count bytes.
    Read {
        path: String,
        offset: u64,
        length: Option<u64>,
        text: bool,
    },
    /// Creates missing parent directories.
    Write {
        path: String,
        data: Blob,
        mode: WriteMode,
    },
    /// Applies all the edits or none.
    Edit {
        path: String,
        edits: Vec<Edit>,
    },
    /// Answers with JSON: `[{name, type: "file" | "directory", size}]`, sorted by name. If
    /// `recursive`, a name is a path relative to the directory.
    ReadDir {
        path: String,
        recursive: bool,
    },
    /// Creates missing parent directories. An existing directory is not an error.
    MakeDir {
        path: String,
    },
    /// Answers with JSON: `{type, size, mtimeMs}`.
    Stat {
        path: String,
    },
    Remove {
        path: String,
        recursive: bool,
    },
    Rename {
        from: String,
        to: String,
    },
    /// Answers with JSON: `{matches: [{path, line?, text?}], truncated}`.
    Search(Search),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WriteMode {
    #[default]
    Overwrite,
    Append,
    /// Fails if the file exists.
    Create,
}

/// Replaces the one occurrence of `old`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub old: String,
    pub new: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    pub kind: SearchKind,
    pub pattern: String,
    /// The directory or file to search.
    pub path: String,
    /// A glob that a file must match.
    pub file_pattern: Option<String>,
    pub case_sensitive: bool,
    pub max_results: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SearchKind {
    /// The pattern is a glob over paths.
    Files,
    /// The pattern is a regular expression over lines.
    Content,
}
