//! Walks the entries that the policy exposes, depth first and in name order.

use onemcp_protocol::step::ScriptError;

use super::{Usage, Volume};
use crate::access::Operation;
use crate::{CheckedPath, FsError, Kind, Meta, Result, Storage};

/// A file or directory. A link is reported as its target.
pub(crate) struct Visit {
    pub checked_path: CheckedPath,
    pub meta: Meta,
    is_link: bool,
}

/// The entries not yet visited, the next one last.
#[derive(Default)]
pub(crate) struct Walk(Vec<Visit>);

impl Walk {
    /// Starts at the entries of a directory, or at a file itself.
    pub async fn new(
        volume: &Volume<'_, impl Storage>,
        checked_path: CheckedPath,
        meta: Meta,
    ) -> Result<Self> {
        let mut walk = Self(Vec::new());
        match meta.kind {
            Kind::Directory => walk.enter(volume, &checked_path).await?,
            _ => walk.0.push(Visit { checked_path, meta, is_link: false }),
        }
        Ok(walk)
    }

    /// Returns the next entry. A directory is entered if `descend` returns true, but never through a link,
    /// because links can form cycles.
    pub async fn next(
        &mut self,
        volume: &Volume<'_, impl Storage>,
        descend: impl Fn(&CheckedPath) -> bool,
    ) -> Result<Option<Visit>> {
        let Some(visit) = self.0.pop() else { return Ok(None) };
        if visit.meta.kind == Kind::Directory && !visit.is_link && descend(&visit.checked_path) {
            self.enter(volume, &visit.checked_path).await.or_else(Self::ignore_missing)?;
        }
        Ok(Some(visit))
    }

    async fn enter(&mut self, volume: &Volume<'_, impl Storage>, directory: &CheckedPath) -> Result<()> {
        volume.storage.yield_now().await?;
        let mut entries = volume.storage.list(directory).await?;
        entries.sort_unstable_by(|a, b| b.0.cmp(&a.0));
        for (name, meta) in entries {
            let Some(checked_path) = volume.access_checker.child(directory, &name, meta.kind) else {
                continue;
            };
            match meta.kind {
                Kind::File | Kind::Directory => self.0.push(Visit { checked_path, meta, is_link: false }),
                Kind::Link => self.0.extend(follow_link(volume, &checked_path).await),
                Kind::Special => {}
            }
        }
        Ok(())
    }

    /// Ignores the error of an entry that was removed or replaced during the walk.
    pub fn ignore_missing(error: ScriptError) -> Result<()> {
        let ignored = [FsError::NotFound, FsError::NotDirectory, FsError::Invalid];
        if ignored.iter().any(|code| code.matches(&error)) { Ok(()) } else { Err(error) }
    }
}

async fn follow_link(volume: &Volume<'_, impl Storage>, link: &CheckedPath) -> Option<Visit> {
    let checked_path = volume.check_path(link.path().as_str(), Operation::Read).await.ok()?;
    let meta = volume.storage.stat(&checked_path).await.ok()??;
    matches!(meta.kind, Kind::File | Kind::Directory).then_some(Visit { checked_path, meta, is_link: true })
}

impl<S: Storage> Volume<'_, S> {
    /// Returns the usage of `checked_path`, including its contents.
    pub async fn measure(&self, checked_path: &CheckedPath, meta: Meta) -> Result<Usage> {
        let mut usage = Usage {
            bytes: 0,
            files: u64::from(meta.kind == Kind::Directory && !checked_path.relative().is_empty()),
        };
        let mut walk = Walk::new(self, checked_path.clone(), meta).await?;
        while let Some(visit) = walk.next(self, |_| true).await? {
            usage.bytes += visit.meta.size;
            usage.files += 1;
        }
        Ok(usage)
    }
}
