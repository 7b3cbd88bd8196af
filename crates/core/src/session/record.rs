//! The stored record that lets a temporary or app session survive a restart.

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::options::SessionOptions;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRecord {
    version: u32,
    /// Unix milliseconds. A relay extends it while the session is in use.
    pub expires_at: u64,
    #[serde(rename = "terms")]
    pub options: SessionOptions,
}

impl SessionRecord {
    pub fn new(expires_at: u64, options: SessionOptions) -> Self {
        Self { version: FORMAT_VERSION, expires_at, options }
    }

    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let record: Self = serde_json::from_slice(bytes)?;
        ensure!(
            record.version == FORMAT_VERSION,
            "this release cannot read a session of version {}",
            record.version
        );
        Ok(record)
    }
}
