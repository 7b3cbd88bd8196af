//! Maps each path to its storage and its access level.

use onemcp_protocol::files::{LOCAL_DIR, ROUTINES_DIR, TOOLS_DIR};
use onemcp_protocol::policy::{Access, Mount, Policy};
use onemcp_protocol::step::ScriptError;

use crate::{FsError, VPath};

/// Identifies one of the storages that make up a session's filesystem.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StorageId {
    Session,
    Routines,
    /// An index into [`Layout::mounts`].
    Mount(usize),
    Local,
    Tools,
}

/// A policy's view of the filesystem.
pub(crate) struct Layout<'a> {
    pub policy: &'a Policy,
    pub mounts: Vec<Mount>,
    /// In search order.
    roots: Vec<(StorageId, VPath)>,
    boundaries: Vec<VPath>,
}

impl<'a> Layout<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let parse = |path: &str| VPath::resolve("/", path).ok();
        let mounts = policy.mounts();
        let mounted =
            mounts.iter().enumerate().map(|(index, mount)| (StorageId::Mount(index), &*mount.target));
        let roots = [(StorageId::Session, "/")]
            .into_iter()
            .chain(policy.shares_routines().then_some((StorageId::Routines, ROUTINES_DIR)))
            .chain(mounted)
            .chain([(StorageId::Local, LOCAL_DIR), (StorageId::Tools, TOOLS_DIR)])
            .filter_map(|(storage_id, root)| Some((storage_id, parse(root)?)))
            .collect();
        let mut boundaries: Vec<_> = policy.boundaries().chain(["/", TOOLS_DIR]).filter_map(parse).collect();
        boundaries.sort();
        boundaries.dedup();
        Self { policy, mounts, roots, boundaries }
    }

    /// Returns the storage with the longest root that contains `path`. Nothing can be mounted inside `/tools`
    /// or `/local`.
    pub fn find_storage(&self, path: &VPath) -> StorageId {
        let above = self.roots.iter().filter(|(_, root)| path.relative_to(root).is_some());
        let rank = |storage_id: &StorageId| matches!(storage_id, StorageId::Local | StorageId::Tools);
        above
            .max_by_key(|(storage_id, root)| (rank(storage_id), root.as_str().len()))
            .map_or(StorageId::Session, |root| root.0)
    }

    pub fn root(&self, storage_id: StorageId) -> VPath {
        self.roots.iter().find(|root| root.0 == storage_id).map_or_else(VPath::root, |root| root.1.clone())
    }

    /// Iterates over the storages whose roots are strictly below `directory`.
    pub fn roots_inside<'s>(&'s self, directory: &'s VPath) -> impl Iterator<Item = &'s (StorageId, VPath)> {
        self.roots
            .iter()
            .filter(|(storage_id, root)| root.is_inside(directory) && self.find_storage(root) == *storage_id)
    }

    /// Iterates over the paths strictly below `directory` at which access may change.
    pub fn boundaries_inside<'s>(&'s self, directory: &'s VPath) -> impl Iterator<Item = &'s VPath> {
        self.boundaries.iter().filter(|boundary| boundary.is_inside(directory))
    }

    pub fn access(&self, path: &VPath) -> Access {
        let access = self.policy.access(path.as_str());
        if self.is_on_read_only_mount(path) { access.min(Access::Read) } else { access }
    }

    /// Returns true if the directory `path` is readable or contains a readable path.
    pub fn is_traversable(&self, path: &VPath) -> bool {
        let readable = |path| self.access(path) >= Access::Read;
        readable(path) || self.boundaries_inside(path).any(readable)
    }

    fn is_on_read_only_mount(&self, path: &VPath) -> bool {
        !self.mounts.is_empty()
            && matches!(self.find_storage(path), StorageId::Mount(index) if self.mounts[index].readonly)
    }

    /// Returns the error for a write that is meant for the host, but would only create a session file.
    pub fn host_path_error(&self, path: &VPath) -> ScriptError {
        let mounted_path = self.mounts.iter().filter(|mount| !mount.source.is_empty()).find_map(|mount| {
            let rest = path.as_str().strip_prefix(&mount.source).filter(|rest| rest.starts_with('/'))?;
            Some(format!("In the sandbox, that file is {}{rest}.", mount.target))
        });
        let advice =
            "Write under /out and call fs.export(path), or use a directory in policy.filesystem.mounts.";
        FsError::Denied.error_at(
            path,
            format!("It is a path on the user's machine. {}", mounted_path.as_deref().unwrap_or(advice)),
        )
    }

    /// Returns the error for a `path` that lacks the `required` access. It lists the paths that have it.
    pub fn access_error(&self, path: &VPath, required: Access) -> ScriptError {
        let allowed = |path: &VPath| self.access(path) >= required;
        let allowed_roots = self
            .boundaries
            .iter()
            .filter(|path| allowed(path) && !path.parent().is_some_and(|parent| allowed(&parent)));
        let allowed_roots: Vec<_> = allowed_roots.map(VPath::as_str).collect();
        let allowed_roots = if allowed_roots.is_empty() { "none".into() } else { allowed_roots.join(", ") };
        if self.policy.is_path_denied(path.as_str()) {
            return FsError::Denied
                .error_at(path, "It is in policy.filesystem.deny, or is one of 1mcp's own files.");
        }
        if required == Access::Read {
            let rule = "It is in neither policy.filesystem.readonly nor policy.filesystem.writable.";
            return FsError::Denied.error_at(path, format!("{rule} Readable paths: {allowed_roots}."));
        }
        let (code, rule) = if self.find_storage(path) == StorageId::Tools {
            (FsError::ReadOnly, "The stubs in /tools are never writable.")
        } else if self.is_on_read_only_mount(path) {
            (FsError::ReadOnly, "It is on a read-only mount (`readonly` in policy.filesystem.mounts).")
        } else if self.access(path) == Access::Read {
            (
                FsError::Denied,
                "The policy makes it read-only; policy.filesystem.writable lists what may be written.",
            )
        } else {
            (FsError::Denied, "It is not in policy.filesystem.writable.")
        };
        code.error_at(path, format!("{rule} Writable paths: {allowed_roots}."))
    }
}
