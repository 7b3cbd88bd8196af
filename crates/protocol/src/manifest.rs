//! Everything a capsule's signature covers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::policy::Policy;

/// Hosts reject a manifest of any other version.
pub const MANIFEST_VERSION: u32 = 1;

/// One run: its code, its inputs and what it may do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: u32,
    pub run: String,
    pub session: String,
    /// The capsule may not start after this time, in Unix milliseconds.
    pub expires_at: u64,
    /// The engine module that must run it.
    pub engine: Digest,
    pub program: Program,
    /// Bundled npm packages, evaluated in this order before the program.
    pub layers: Vec<Digest>,
    pub policy: Policy,
    pub grants: Vec<Grant>,
    pub invocation: Invocation,
    /// Seeds `Math.random` and `crypto`, so that a replay draws the same values.
    #[serde(with = "hex")]
    pub seed: [u8; 32],
}

/// Compiled JavaScript source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// A classic script that evaluates to an async function. What that resolves to is the run's value.
    pub main: String,
    /// ES modules from the session's files, by absolute path.
    pub modules: BTreeMap<String, String>,
}

/// The tools of one server that a run may call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub server: String,
    /// The globals through which the script reaches the server. It is always `tools[server]` too.
    pub globals: Vec<String>,
    /// Tool names as the server lists them.
    pub tools: Vec<String>,
}

/// What the caller passes to the script.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    /// An absolute path in the session's filesystem.
    pub cwd: String,
    /// An IANA name. `None` means UTC.
    pub time_zone: Option<String>,
    /// Whether a program receives the value. It is then always JSON, and is never cut.
    #[serde(default)]
    pub returns_data: bool,
}
