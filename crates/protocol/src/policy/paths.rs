//! Which paths of a session's filesystem may be read and written.

use super::{FilesystemRules, Mount, Policy};
use crate::files::TOOLS_DIR;
use crate::path::split_segments;

/// The access level of a path, in ascending order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Denied,
    Read,
    Write,
}

impl Policy {
    /// `path` is absolute and has no `.` or `..` segment.
    pub fn access(&self, path: &str) -> Access {
        if match_depth(TOOLS_DIR, path).is_some() {
            return Access::Read;
        }
        if self.is_path_denied(path) {
            return Access::Denied;
        }
        let mounts = self.base.filesystem.mounts.as_deref().unwrap_or_default();
        let is_mounted = mounts.iter().any(|mount| match_depth(&mount.target, path).is_some());
        let compute = |rules: &FilesystemRules, mounts| {
            let access = compute_access(rules, mounts, path);
            // The host may ignore case, so a `readonly` entry also covers its other spellings.
            let spellings = rules
                .readonly
                .iter()
                .flatten()
                .filter(|_| is_mounted)
                .filter_map(|entry| respell(path, entry));
            spellings.fold(access, |access, path| access.min(compute_access(rules, mounts, &path)))
        };
        let narrowed = self.narrowings.iter().map(|(_, rules)| compute(&rules.filesystem, &[]));
        narrowed.fold(compute(&self.base.filesystem, mounts), Access::min)
    }

    /// Returns true if a `deny` entry covers `path`. ASCII case is ignored, because a mount's host may ignore it.
    pub fn is_path_denied(&self, path: &str) -> bool {
        let covers_path = |entry: &str| {
            let mut segments = split_segments(path);
            split_segments(entry)
                .all(|denied| segments.next().is_some_and(|segment| segment.eq_ignore_ascii_case(denied)))
        };
        self.find_layer_listing(|rules| &rules.filesystem.deny, covers_path).is_some()
    }

    /// Returns true if `path` names one of the user's directories, and `writable` does not list it as a session's.
    pub fn is_host_path(&self, path: &str) -> bool {
        let contains = |directory: &str, path: &str| match_depth(directory, path).is_some();
        self.host_directories.iter().any(|directory| {
            let mut writable = self.base.filesystem.writable.iter().flatten();
            contains(directory, path)
                && !writable.any(|entry| contains(directory, entry) && contains(entry, path))
        })
    }

    /// Returns every configured path at which [`Policy::access`] may differ from that of the parent.
    pub fn boundaries(&self) -> impl Iterator<Item = &str> {
        self.layers().flat_map(|(_, rules)| {
            let FilesystemRules { readonly, writable, deny, mounts } = &rules.filesystem;
            let targets = mounts.iter().flatten().map(|mount| &mount.target);
            readonly.iter().chain(writable).chain(deny).flatten().chain(targets).map(String::as_str)
        })
    }

    /// The config's mounts. A narrowing that lists mounts keeps only those, and may make them read-only.
    pub fn mounts(&self) -> Vec<Mount> {
        let mut mounts = self.base.filesystem.mounts.clone().unwrap_or_default();
        for layer_mounts in self.narrowings.iter().filter_map(|(_, rules)| rules.filesystem.mounts.as_ref()) {
            mounts.retain_mut(|mount| {
                let same = layer_mounts
                    .iter()
                    .find(|other| split_segments(&other.target).eq(split_segments(&mount.target)));
                same.inspect(|other| mount.readonly |= other.readonly).is_some()
            });
        }
        mounts
    }
}

fn compute_access(rules: &FilesystemRules, mounts: &[Mount], path: &str) -> Access {
    let default = match (&rules.readonly, &rules.writable) {
        (None, None) => Access::Write,
        (None, Some(_)) => Access::Read,
        (Some(_), _) => Access::Denied,
    };
    let readonly = rules.readonly.iter().flatten().map(|entry| (entry, Access::Read));
    let writable = rules.writable.iter().flatten().map(|entry| (entry, Access::Write));
    // A `writable` entry inside a mount says which part of it may be written.
    let is_fully_writable = |mount: &Mount| {
        let contains = |directory: &str, path: &str| match_depth(directory, path).is_some();
        let entries = || rules.writable.iter().flatten();
        let is_inside = |entry: &String| contains(&mount.target, entry) && !contains(entry, &mount.target);
        !mount.readonly
            && (entries().any(|entry| contains(entry, &mount.target)) || !entries().any(is_inside))
    };
    let mounted = mounts
        .iter()
        .map(|mount| (&mount.target, if is_fully_writable(mount) { Access::Write } else { Access::Read }));
    readonly
        .chain(writable)
        .chain(mounted)
        .filter_map(|(entry, access)| Some((match_depth(entry, path)?, access)))
        .max_by_key(|&(depth, access)| (depth, access == Access::Read))
        .map_or(default, |(_, access)| access)
}

/// If `path` is at or below `entry` only when ASCII case is ignored, returns it in the spelling of `entry`.
fn respell(path: &str, entry: &str) -> Option<String> {
    let (prefix, rest) = path.split_at_checked(entry.len())?;
    let matches =
        prefix != entry && prefix.eq_ignore_ascii_case(entry) && (rest.is_empty() || rest.starts_with('/'));
    matches.then(|| format!("{entry}{rest}"))
}

/// Returns the number of segments in `entry`, if `path` is at or below it.
fn match_depth(entry: &str, path: &str) -> Option<usize> {
    let mut rest = split_segments(path);
    split_segments(entry).try_fold(0, |depth, segment| (rest.next() == Some(segment)).then_some(depth + 1))
}
