//! Invariant: a policy is the config's rules plus any number of narrowing layers, and an operation is allowed
//! only if every layer allows it. A layer therefore cannot widen access.

mod limits;
mod names;
mod network;
mod paths;
mod rules;

pub use limits::{Limits, TabLimits};
pub use names::ApprovalRequirement;
pub use network::NetworkLimits;
pub use paths::Access;
pub use rules::{FilesystemRules, LimitRules, Mount, NameRules, NetworkRules, Rules, ToolRules};
use serde::{Deserialize, Serialize};

use crate::step::{ErrorName, ScriptError};

/// The effective rules.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// An omitted key takes its default.
    base: Rules,
    /// An omitted key does not restrict anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    narrowings: Vec<(Origin, Rules)>,
    /// The user's own directories. A session file below one of these paths would seem to be in that directory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    host_directories: Vec<String>,
    /// Whether `/routines` is the directory that the operator's sessions share.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shares_routines: bool,
    #[serde(default, skip_serializing_if = "TabLimits::is_unset")]
    tab_limits: TabLimits,
}

/// The source of a layer. Denial messages name it, so that the user edits the right one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Config,
    Managed,
    Session,
    Run,
    /// The servers that app sessions may not use.
    OperatorOnly,
    /// What a visitor's page may reach.
    Page,
    /// What a scoped token allows.
    Token,
}

impl Origin {
    fn describe(self) -> &'static str {
        match self {
            Self::Config => "1mcp.config.json",
            Self::Managed => "the managed policy (an administrator's file)",
            Self::Session => "the session's policy",
            Self::Page => "the `browser` settings, which limit a page's own runs",
            Self::OperatorOnly => "the rules for app sessions",
            Self::Token => "the `--allow` globs of this client's token",
            Self::Run => "this run's `policy` argument",
        }
    }
}

impl Policy {
    pub fn new(base: Rules) -> Self {
        Self { base, ..Self::default() }
    }

    #[must_use]
    pub fn with_host_directories(self, host_directories: Vec<String>) -> Self {
        Self { host_directories, ..self }
    }

    #[must_use]
    pub fn with_shared_routines(self, shares_routines: bool) -> Self {
        Self { shares_routines, ..self }
    }

    pub fn shares_routines(&self) -> bool {
        self.shares_routines
    }

    #[must_use]
    pub fn narrowed(mut self, origin: Origin, rules: Rules) -> Self {
        self.narrowings.push((origin, rules));
        self
    }

    /// Returns a copy without the mounts' host paths and the operator's server names, which must not reach a browser.
    #[must_use]
    pub fn for_capsule(&self) -> Self {
        let mut policy = self.clone();
        policy.narrowings.retain(|(origin, _)| *origin != Origin::OperatorOnly);
        let all = policy.narrowings.iter_mut().map(|(_, rules)| rules).chain([&mut policy.base]);
        for mount in all.flat_map(|rules| rules.filesystem.mounts.iter_mut().flatten()) {
            mount.source.clear();
        }
        policy
    }

    /// Iterates from the last narrowing to the config, so that a denial names the most specific layer.
    fn layers(&self) -> impl Iterator<Item = (Origin, &Rules)> {
        let narrowings = self.narrowings.iter().rev().map(|(origin, rules)| (*origin, rules));
        narrowings.chain([(Origin::Config, &self.base)])
    }

    /// Returns the first layer whose `list` has an entry that `matches`.
    fn find_layer_listing(&self, list: ListSelector, matches: impl Fn(&str) -> bool) -> Option<Origin> {
        let listed = |rules| list(rules).iter().flatten().any(|entry| matches(entry));
        self.layers().find(|(_, rules)| listed(rules)).map(|(origin, _)| origin)
    }

    /// Returns the first layer whose allow-`list` has no entry that `matches`. `allowed_by_default` applies
    /// when the config omits the list.
    fn find_layer_omitting(
        &self,
        list: ListSelector,
        allowed_by_default: bool,
        matches: impl Fn(&str) -> bool,
    ) -> Option<Origin> {
        let misses =
            |rules| list(rules).as_ref().is_some_and(|list| !list.iter().any(|entry| matches(entry)));
        let closed = (!allowed_by_default && list(&self.base).is_none()).then_some(Origin::Config);
        self.layers().find(|(_, rules)| misses(rules)).map(|(origin, _)| origin).or(closed)
    }

    /// Returns the minimum of the config's value (or `default`) and the values of the narrowing layers.
    fn resolve_limit(&self, number: fn(&Rules) -> Option<u64>, default: u64) -> u64 {
        let narrowed = self.narrowings.iter().filter_map(|(_, rules)| number(rules));
        narrowed.fold(number(&self.base).unwrap_or(default), u64::min)
    }
}

type ListSelector = fn(&Rules) -> &Option<Vec<String>>;

/// Creates a `PolicyError`.
pub fn policy_error(message: impl Into<String>) -> ScriptError {
    ScriptError::new(ErrorName::PolicyError, message)
}
