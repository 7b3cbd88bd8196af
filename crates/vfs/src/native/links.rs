//! Resolves the symbolic links in a path, so that the policy can check the target too. No file is opened.

use std::collections::VecDeque;

use cap_std::fs::Dir;

use crate::{CheckedPath, FsError, Result};

const MAX_LINKS: usize = 40;

/// As [`Storage::resolve`](crate::Storage::resolve), below `root`.
pub(super) fn resolve(root: &Dir, checked_path: &CheckedPath, last: bool) -> Result<Option<String>> {
    let escape_error = || {
        let hint =
            "It goes through a link that leaves the mount or is absolute, and such links are not followed.";
        FsError::Denied.error_at(checked_path.path(), hint)
    };
    let mut unresolved: VecDeque<String> = checked_path.relative().split('/').map(String::from).collect();
    let (mut resolved, mut link_count) = (Vec::new(), 0);
    while let Some(name) = unresolved.pop_front() {
        match name.as_str() {
            "" | "." => continue,
            ".." => {
                resolved.pop().ok_or_else(escape_error)?;
                continue;
            }
            _ => resolved.push(name),
        }
        if unresolved.is_empty() && !last {
            break;
        }
        let Ok(target) = root.read_link_contents(resolved.join("/")) else { continue };
        link_count += 1;
        if link_count > MAX_LINKS {
            return Err(FsError::Loop.error_at(checked_path.path(), "Its links form a cycle."));
        }
        if target.has_root() || target.is_absolute() {
            return Err(escape_error());
        }
        resolved.pop();
        for name in target.iter().rev() {
            unresolved.push_front(name.to_str().ok_or_else(escape_error)?.into());
        }
    }
    Ok((link_count > 0).then(|| resolved.join("/")))
}
