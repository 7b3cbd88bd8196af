//! The limits on what a session may hold.

use onemcp_protocol::policy::Limits;
use serde::{Deserialize, Serialize};

use crate::{FsError, Result, VPath};

/// An amount of storage. Directories count as files, so that their number is also limited.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub bytes: u64,
    pub files: u64,
}

impl Usage {
    /// Returns this usage minus `removed` plus `added`.
    pub fn adjust(self, removed: Self, added: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(added.bytes).saturating_sub(removed.bytes),
            files: self.files.saturating_add(added.files).saturating_sub(removed.files),
        }
    }

    /// Rejects growth beyond a limit. A session that already exceeds one may still shrink.
    pub fn check(self, before: Self, limits: &Limits, path: &VPath) -> Result<Self> {
        let (amount, unit, limit, key) = if self.bytes > limits.session_bytes.max(before.bytes) {
            (self.bytes, "bytes", limits.session_bytes, "sessionBytes")
        } else if self.files > limits.session_files.max(before.files) {
            (self.files, "files and directories", limits.session_files, "sessionFiles")
        } else {
            return Ok(self);
        };
        let hint = format!(
            "The session would hold {amount} {unit}, past its limit of {limit} (policy.limits.{key}). \
             Remove files that are no longer needed with fs.remove."
        );
        Err(FsError::NoSpace.error_at(path, hint))
    }
}
