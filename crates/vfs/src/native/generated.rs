//! A flat, read-only directory whose files are generated when they are read.

use bytes::Bytes;
use onemcp_protocol::files::WriteMode;

use super::budget::IoBudget;
use crate::error::not_found;
use crate::{CheckedPath, FsError, Meta, Result, Storage};

/// The source of such a directory.
pub trait Generated: Send + Sync {
    fn names(&self) -> Vec<String>;
    /// `None` if there is no such file.
    fn text(&self, name: &str) -> Option<String>;
}

/// An empty directory.
impl Generated for () {
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    fn text(&self, _: &str) -> Option<String> {
        None
    }
}

pub(super) struct GeneratedStorage<'a> {
    source: &'a dyn Generated,
    budget: &'a IoBudget,
}

impl<'a> GeneratedStorage<'a> {
    pub fn new(source: &'a dyn Generated, budget: &'a IoBudget) -> Self {
        Self { source, budget }
    }

    fn get_metadata(&self, name: &str) -> Option<Meta> {
        self.source.text(name).map(|text| Meta::file(text.len() as u64, 0))
    }
}

fn read_only_error(checked_path: &CheckedPath) -> Result<()> {
    Err(FsError::ReadOnly.error_at(checked_path.path(), "These files are generated."))
}

impl Storage for GeneratedStorage<'_> {
    async fn stat(&self, checked_path: &CheckedPath) -> Result<Option<Meta>> {
        Ok(if checked_path.relative().is_empty() {
            Some(Meta::directory(0))
        } else {
            self.get_metadata(checked_path.relative())
        })
    }

    async fn list(&self, checked_path: &CheckedPath) -> Result<Vec<(String, Meta)>> {
        let names = if checked_path.relative().is_empty() { self.source.names() } else { Vec::new() };
        Ok(names.into_iter().filter_map(|name| self.get_metadata(&name).map(|meta| (name, meta))).collect())
    }

    async fn read(&self, checked_path: &CheckedPath, offset: u64, length: u64) -> Result<Bytes> {
        let text = Bytes::from(
            self.source.text(checked_path.relative()).ok_or_else(|| not_found(checked_path.path()))?,
        );
        let clamp = |position: u64| position.min(text.len() as u64) as usize;
        Ok(text.slice(clamp(offset)..clamp(offset.saturating_add(length))))
    }

    async fn write(&self, checked_path: &CheckedPath, _: Bytes, _: WriteMode) -> Result<()> {
        read_only_error(checked_path)
    }

    async fn make_dir(&self, checked_path: &CheckedPath) -> Result<()> {
        read_only_error(checked_path)
    }

    async fn remove(&self, checked_path: &CheckedPath) -> Result<()> {
        read_only_error(checked_path)
    }

    async fn rename(&self, from: &CheckedPath, _: &CheckedPath) -> Result<()> {
        read_only_error(from)
    }

    async fn yield_now(&self) -> Result<()> {
        self.budget.spend(0)
    }
}
