//! A short list that all processes of one home directory share as a file, and all replicas of a cluster as keys.

use std::fs;
use std::io::ErrorKind;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use onemcp_protocol::Digest;
use onemcp_system::cluster_state::ClusterState;
use onemcp_system::fs::{lock_file, write_private};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

const FORMAT_VERSION: u32 = 1;

pub(crate) trait ListItem: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The file's stem, and the collection in a cluster.
    const COLLECTION: &str;
    /// The member of the file that holds the items.
    const MEMBER: &str;

    fn compute_key(&self) -> Digest;
}

/// Every lookup reads the storage, so a removal takes effect immediately.
#[derive(Clone)]
pub(crate) struct SharedList<T> {
    path: PathBuf,
    cluster: Option<Arc<dyn ClusterState>>,
    item_type: PhantomData<T>,
}

impl<T: ListItem> SharedList<T> {
    pub fn new(home: &Path, cluster: Option<Arc<dyn ClusterState>>) -> Self {
        Self { path: home.join(format!("{}.json", T::COLLECTION)), cluster, item_type: PhantomData }
    }

    pub async fn list(&self) -> anyhow::Result<Vec<T>> {
        let Some(cluster) = &self.cluster else { return self.run_blocking(Self::read_file).await };
        cluster.list(T::COLLECTION).await?.iter().map(|data| Ok(serde_json::from_slice(data)?)).collect()
    }

    pub async fn find(&self, key: Digest) -> anyhow::Result<Option<T>> {
        let Some(cluster) = &self.cluster else {
            return Ok(self.list().await?.into_iter().find(|item| item.compute_key() == key));
        };
        let entry = cluster.read(&Self::format_key(key)).await?;
        Ok((!entry.data.is_empty()).then(|| serde_json::from_slice(&entry.data)).transpose()?)
    }

    /// Returns false, and adds nothing, if `conflicts` is true for an item in the list.
    pub async fn insert(
        &self,
        item: T,
        conflicts: impl Fn(&T) -> bool + Send + 'static,
    ) -> anyhow::Result<bool> {
        let Some(cluster) = &self.cluster else {
            let insert =
                move |items: &mut Vec<T>| (!items.iter().any(conflicts)).then(|| items.push(item)).is_some();
            return self.run_blocking(|list| list.update_file(insert)).await;
        };
        if self.list().await?.iter().any(conflicts) {
            return Ok(false);
        }
        cluster.write(&Self::format_key(item.compute_key()), serde_json::to_vec(&item)?, None).await?;
        Ok(true)
    }

    /// Returns the removed items. In a cluster they also leave the file, so that they stay removed without it.
    pub async fn remove(
        &self,
        matches: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> anyhow::Result<Vec<T>> {
        let mut removed = Vec::new();
        if let Some(cluster) = &self.cluster {
            for item in self.list().await?.into_iter().filter(&matches) {
                cluster.write(&Self::format_key(item.compute_key()), Vec::new(), None).await?;
                removed.push(item);
            }
        }
        let remove = move |items: &mut Vec<T>| items.extract_if(.., |item| matches(item)).collect::<Vec<_>>();
        removed.extend(self.run_blocking(|list| list.update_file(remove)).await?);
        Ok(removed)
    }

    /// Adds the file's items to the cluster, except those that it has had and removed.
    pub async fn publish_file(&self) -> anyhow::Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        for item in self.run_blocking(Self::read_file).await? {
            cluster.write(&Self::format_key(item.compute_key()), serde_json::to_vec(&item)?, Some(0)).await?;
        }
        Ok(())
    }

    /// It blocks. A missing or blank file has no items.
    pub fn read_file(&self) -> anyhow::Result<Vec<T>> {
        let read = || {
            let text = match fs::read_to_string(&self.path) {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                text => text?,
            };
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                return Ok(Vec::new());
            }
            let file: Value = serde_json::from_str(text)?;
            ensure!(
                file["version"] == FORMAT_VERSION,
                "this release cannot read version {}",
                file["version"]
            );
            Ok(serde_json::from_value(file[T::MEMBER].clone())?)
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// It blocks. The file is written only if `change` changes the items.
    pub fn update_file<R>(&self, change: impl FnOnce(&mut Vec<T>) -> R) -> anyhow::Result<R> {
        let describe_failure = || format!("cannot write {}", self.path.display());
        let _lock = lock_file(&self.path).with_context(describe_failure)?;
        let mut items = self.read_file()?;
        let (before, result) = (json!(items), change(&mut items));
        if json!(items) != before {
            let text = format!("{:#}", json!({"version": FORMAT_VERSION, T::MEMBER: items}));
            write_private(&self.path, text).with_context(describe_failure)?;
        }
        Ok(result)
    }

    async fn run_blocking<R: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> anyhow::Result<R> + Send + 'static,
    ) -> anyhow::Result<R> {
        let list = self.clone();
        spawn_blocking(move || work(&list)).await?
    }

    fn format_key(key: Digest) -> String {
        format!("{}.{key}", T::COLLECTION)
    }
}
