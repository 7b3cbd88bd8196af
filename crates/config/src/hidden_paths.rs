//! Hides 1mcp's own files in mounts, because they hold credentials and decide what scripts may do.

use std::collections::BTreeSet;
use std::path::PathBuf;

use onemcp_protocol::policy::{FilesystemRules, Origin, Policy, Rules};

use crate::sources::{canonicalize, canonicalize_parent};

/// Denies each session path at which a mount would expose one of `host_paths`, or the target of a link there.
pub(crate) fn hide_host_paths(policy: Policy, host_paths: impl Iterator<Item = PathBuf>) -> Policy {
    let mounts = policy.mounts();
    if mounts.is_empty() {
        return policy;
    }
    let mut denied = BTreeSet::new();
    for path in host_paths.flat_map(|path| [canonicalize(&path), canonicalize_parent(&path)]) {
        for mount in &mounts {
            let Ok(relative) = path.strip_prefix(&mount.source) else { continue };
            let segments = relative.iter().map(|segment| format!("/{}", segment.to_string_lossy()));
            denied.insert(mount.target.clone() + &segments.collect::<String>());
        }
    }
    if denied.is_empty() {
        return policy;
    }
    let filesystem =
        FilesystemRules { deny: Some(denied.into_iter().collect()), ..FilesystemRules::default() };
    policy.narrowed(Origin::Config, Rules { filesystem, ..Rules::default() })
}
