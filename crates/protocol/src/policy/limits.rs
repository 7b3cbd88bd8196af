//! The numeric limits and their defaults.

use super::{Origin, Policy};

const MIB: u64 = 1 << 20;

/// `policy.limits`, resolved. [`LimitRules`](super::LimitRules) describes each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    pub timeout_ms: u64,
    /// No more than the `timeoutMs` of any narrowing.
    pub background_timeout_ms: u64,
    pub mem_mb: u64,
    pub stdout_bytes: u64,
    pub code_bytes: u64,
    pub result_bytes: u64,
    pub calls: u64,
    pub concurrent_calls: u64,
    pub session_bytes: u64,
    pub session_files: u64,
    pub json_depth: u64,
}

/// The limits of a run in a tab, in place of those in `policy.limits`. A narrowing still applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct TabLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mem_mb: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

impl TabLimits {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self { mem_mb: self.mem_mb.or(other.mem_mb), timeout_ms: self.timeout_ms.or(other.timeout_ms) }
    }
}

impl Policy {
    /// Returns the policy of a run while it is in a tab.
    #[must_use]
    pub fn for_tab(&self) -> Self {
        let mut policy = self.clone();
        let limits = &mut policy.base.limits;
        limits.mem_mb = self.tab_limits.mem_mb.or(limits.mem_mb);
        limits.timeout_ms = self.tab_limits.timeout_ms.or(limits.timeout_ms);
        policy
    }

    /// Sets the tab limits that `limits` has, and keeps the others.
    #[must_use]
    pub fn with_tab_limits(self, limits: TabLimits) -> Self {
        Self { tab_limits: limits.or(self.tab_limits), ..self }
    }

    pub fn limits(&self) -> Limits {
        let narrowings = self.narrowings.iter().filter(|(origin, _)| *origin != Origin::Config);
        let background_timeout_ms = self.resolve_limit(|rules| rules.limits.background_timeout_ms, 3_600_000);
        Limits {
            background_timeout_ms: narrowings
                .filter_map(|(_, rules)| rules.limits.timeout_ms)
                .fold(background_timeout_ms, u64::min),
            timeout_ms: self.resolve_limit(|rules| rules.limits.timeout_ms, 60_000),
            mem_mb: self.resolve_limit(|rules| rules.limits.mem_mb, 256),
            stdout_bytes: self.resolve_limit(|rules| rules.limits.stdout_bytes, MIB),
            code_bytes: self.resolve_limit(|rules| rules.limits.code_bytes, MIB),
            result_bytes: self.resolve_limit(|rules| rules.limits.result_bytes, 32 * MIB),
            calls: self.resolve_limit(|rules| rules.limits.calls, 10_000),
            concurrent_calls: self.resolve_limit(|rules| rules.limits.concurrent_calls, 32).max(1),
            session_bytes: self.resolve_limit(|rules| rules.limits.session_bytes, 512 * MIB),
            session_files: self.resolve_limit(|rules| rules.limits.session_files, 100_000),
            json_depth: self.resolve_limit(|rules| rules.limits.json_depth, 128),
        }
    }
}
