//! The `policy` object as written in a config. Every key is optional, and an unknown key is an error.

use serde::{Deserialize, Serialize};

macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "is_unset")] pub $field: $type,)*
        }
    };
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

section! {
    /// What scripts may do.
    Rules {
        network: NetworkRules,
        filesystem: FilesystemRules,
        limits: LimitRules,
        tools: ToolRules,
        /// Which servers may be started or reached. Default: all.
        servers: NameRules,
        /// Which npm packages a script may ask for besides the config's own. Default: none.
        packages: NameRules,
    }
}

section! {
    /// What `fetch` may reach.
    NetworkRules {
        /// `*.example.com` matches subdomains alone, `*` any host. Default: none.
        allowed_domains: Option<Vec<String>>,
        /// Exact origins, such as `http://127.0.0.1:8080`, that are allowed even if private or an IP address.
        allowed_origins: Option<Vec<String>>,
        /// Wins over `allowedDomains` and `allowedOrigins`.
        denied_domains: Option<Vec<String>>,
        /// Reject URLs whose host is an IP address. Default: true.
        deny_ip_literals: Option<bool>,
        /// Reject loopback, private and link-local addresses. Default: true.
        block_private_ranges: Option<bool>,
        /// The largest response body, after decompression. Default: 5 MiB.
        max_body_bytes: Option<u64>,
        /// Default: 5.
        max_redirects: Option<u64>,
    }
}

section! {
    /// Paths in the session's private filesystem. The longest match decides.
    FilesystemRules {
        /// Default: none, or `["/"]` once `writable` is given.
        readonly: Option<Vec<String>>,
        /// Default: `["/"]`, or none once `readonly` is given.
        writable: Option<Vec<String>>,
        /// Paths that are neither listed, read nor written. Wins over all other rules.
        deny: Option<Vec<String>>,
        /// Host directories that scripts can see.
        mounts: Option<Vec<Mount>>,
    }
}

/// A host directory, shown inside every session's filesystem.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// The directory on the host.
    pub source: String,
    /// Where scripts see it.
    pub target: String,
    #[serde(default = "read_only_by_default")]
    pub readonly: bool,
}

fn read_only_by_default() -> bool {
    true
}

section! {
    /// Limits on one run, and on its session's files.
    LimitRules {
        /// A run's time, not counting waits for approval. Default: 60,000.
        timeout_ms: Option<u64>,
/// The time of a run in the background, with its waits for calls and timers. Default: 3,600,000.
background_timeout_ms: Option<u64>,
        /// A run's memory. Default: 256.
        mem_mb: Option<u64>,
        /// What a run prints and returns. Default: 1 MiB.
        stdout_bytes: Option<u64>,
        /// A script's source, with the session modules it imports. Default: 1 MiB.
        code_bytes: Option<u64>,
        /// One tool result. Default: 32 MiB.
        result_bytes: Option<u64>,
        /// Tool calls and fetches in one run. Default: 10,000.
        calls: Option<u64>,
        /// A run's calls in flight to one server; the rest wait. Default: 32.
        concurrent_calls: Option<u64>,
        /// The size of a session's files. Default: 512 MiB.
        session_bytes: Option<u64>,
        /// The number of a session's files and directories. Default: 100,000.
        session_files: Option<u64>,
        /// Nesting in a tool's arguments or result. Default: 128.
        json_depth: Option<u64>,
    }
}

section! {
    /// Globs over `server.tool`.
    ToolRules {
        /// What may be called. Default: `["*"]`.
        allow: Option<Vec<String>>,
        /// Wins over `allow`.
        deny: Option<Vec<String>>,
        /// Tools that require user approval. Takes precedence over `autoApprove`.
        ask: Option<Vec<String>>,
        /// Tools that declare themselves destructive and may run without asking.
        auto_approve: Option<Vec<String>>,
    }
}

section! {
    /// Globs over names.
    NameRules {
        allow: Option<Vec<String>>,
        /// Wins over `allow`.
        deny: Option<Vec<String>>,
    }
}
