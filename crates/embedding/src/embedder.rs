//! Compares a query with documents. The model is loaded on demand, and released when it is idle.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use onemcp_protocol::Digest;
use parking_lot::Mutex;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::model::{Model, compute_cosine};
use crate::model_files::ModelFiles;
use crate::profile::Profile;
use crate::vector_cache::VectorCache;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long after a failure the model is left alone.
const RETRY_DELAY: Duration = Duration::from_mins(5);
/// Vectors are stored this many at a time. A relay's search waits for one such batch.
const BATCH_SIZE: usize = 16;
const MAX_THREADS: usize = 4;

pub trait Document: Send + Sync + 'static {
    /// The hash of [`Self::format_texts`].
    fn key(&self) -> Digest;

    /// The first text stands for the whole document, and the others for its parts.
    fn format_texts(&self) -> Vec<String>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum ProcessKind {
    /// It downloads and indexes in the background, and a search hardly waits.
    Relay,
    /// It has no background, so a search indexes for a while. It never downloads.
    Command,
}

pub struct Embedder {
    files: ModelFiles,
    /// Locked while the model is being loaded.
    loaded: Mutex<Weak<LoadedModel>>,
    /// Keeps the model loaded, with the time of its last search.
    retained: Mutex<Option<(Arc<LoadedModel>, Instant)>>,
    is_verified: AtomicBool,
    /// Whether loading has failed since the last preparation.
    is_suspect: AtomicBool,
    failed_at: Mutex<Option<Instant>>,
    preparation: tokio::sync::Mutex<()>,
}

struct LoadedModel {
    model: Model,
    profile: Profile,
    vectors: Mutex<VectorCache>,
    /// One thread of normal priority.
    query_pool: ThreadPool,
}

impl Embedder {
    pub fn new(files: ModelFiles) -> Arc<Self> {
        let (loaded, retained, is_verified, is_suspect, failed_at, preparation) = Default::default();
        Arc::new(Self { files, loaded, retained, is_verified, is_suspect, failed_at, preparation })
    }

    pub fn files(&self) -> &ModelFiles {
        &self.files
    }

    /// Returns each document's similarity to the wordings in `query`, or `None` if the model or their vectors are not ready.
    pub async fn compare<D: Document>(
        self: &Arc<Self>,
        query: &[String],
        documents: Vec<D>,
        kind: ProcessKind,
    ) -> Option<Vec<f32>> {
        let (this, query, documents) = (self.clone(), query.to_owned(), Arc::<[D]>::from(documents));
        let (shared_documents, runtime) = (documents.clone(), Handle::current());
        let timeout = Duration::from_secs(if kind == ProcessKind::Relay { 1 } else { 15 });
        let comparison = move || {
            if this.has_failed_recently() || this.files.needs_download() {
                return None;
            }
            let loaded = this.load().ok()?;
            this.retain(&loaded, &runtime);
            let missing = loaded.list_missing(&shared_documents);
            if kind == ProcessKind::Relay && missing.len() > BATCH_SIZE {
                return None;
            }
            loaded.index(&missing).and_then(|()| loaded.compare(&query, &shared_documents)).ok()
        };
        let similarities = tokio::time::timeout(timeout, spawn_blocking(comparison))
            .await
            .ok()
            .and_then(Result::ok)
            .flatten();
        if similarities.is_none() && kind == ProcessKind::Relay && self.preparation.try_lock().is_ok() {
            tokio::spawn(self.clone().prepare(documents));
        }
        similarities
    }

    /// Downloads the model and computes the missing vectors. If none is missing, the model is not loaded.
    pub async fn prepare<D: Document>(self: Arc<Self>, documents: Arc<[D]>) {
        let _guard = self.preparation.lock().await;
        if self.has_failed_recently() {
            return;
        }
        if let Err(error) = self.download_and_index(documents).await {
            tracing::warn!("search cannot use the model {}: {error:#}", self.files.name());
            *self.failed_at.lock() = Some(Instant::now());
        }
    }

    async fn download_and_index<D: Document>(self: &Arc<Self>, documents: Arc<[D]>) -> anyhow::Result<()> {
        let (this, shared_documents) = (self.clone(), documents.clone());
        let check_cache = move || {
            let cache = VectorCache::open(this.files.format_cache_path());
            shared_documents.iter().all(|document| cache.get(document.key()).is_some())
        };
        let is_suspect = self.is_suspect.swap(false, Ordering::Relaxed);
        if !is_suspect && !self.files.needs_download() && spawn_blocking(check_cache).await? {
            return Ok(());
        }
        let this = self.clone();
        if self.files.needs_download()
            || (self.files.is_from_hub() && spawn_blocking(move || this.verify()).await?.is_err())
        {
            tracing::info!("downloading the search model {}", self.files.name());
            self.files.download().await?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        let this = self.clone();
        spawn_blocking(move || {
            let loaded = this.load()?;
            let (missing, started_at) = (loaded.list_missing(&documents), Instant::now());
            loaded.index(&missing)?;
            tracing::info!(
                "indexed {} tools for search with {} in {} ms",
                missing.len(),
                this.files.name(),
                started_at.elapsed().as_millis()
            );
            Ok(())
        })
        .await?
    }

    fn has_failed_recently(&self) -> bool {
        self.failed_at.lock().is_some_and(|time| time.elapsed() < RETRY_DELAY)
    }

    fn verify(&self) -> anyhow::Result<()> {
        if !self.is_verified.load(Ordering::Relaxed) {
            self.files.verify()?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn load(&self) -> anyhow::Result<Arc<LoadedModel>> {
        let mut slot = self.loaded.lock();
        if let Some(loaded) = slot.upgrade() {
            return Ok(loaded);
        }
        let model = self.verify().and_then(|()| Model::load(self.files.directory())).inspect_err(|_| {
            // The next preparation repairs the files, even if it has no vector to compute.
            self.is_verified.store(false, Ordering::Relaxed);
            self.is_suspect.store(true, Ordering::Relaxed);
        })?;
        let vectors = Mutex::new(VectorCache::open(self.files.format_cache_path()));
        let loaded = Arc::new(LoadedModel {
            model,
            profile: self.files.get_profile(),
            vectors,
            query_pool: ThreadPoolBuilder::new().num_threads(1).build()?,
        });
        *slot = Arc::downgrade(&loaded);
        Ok(loaded)
    }

    fn retain(self: &Arc<Self>, loaded: &Arc<LoadedModel>, runtime: &Handle) {
        if self.retained.lock().replace((loaded.clone(), Instant::now())).is_some() {
            return;
        }
        let this = self.clone();
        runtime.spawn(async move {
            while this.retained.lock().take_if(|(_, used_at)| used_at.elapsed() >= IDLE_TIMEOUT).is_none() {
                tokio::time::sleep(IDLE_TIMEOUT / 4).await;
            }
        });
    }
}

impl LoadedModel {
    fn list_missing<'a, D: Document>(&self, documents: &'a [D]) -> Vec<&'a D> {
        let (mut vectors, mut keys) = (self.vectors.lock(), HashSet::new());
        vectors.read_new_records();
        documents
            .iter()
            .filter(|document| vectors.get(document.key()).is_none() && keys.insert(document.key()))
            .collect()
    }

    /// Computes and stores the vectors of `documents`, on threads that give way to runs.
    fn index<D: Document>(&self, documents: &[&D]) -> anyhow::Result<()> {
        if documents.is_empty() {
            return Ok(());
        }
        let thread_count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let pool =
            ThreadPoolBuilder::new().num_threads(thread_count).start_handler(|_| lower_priority()).build()?;
        for batch in documents.chunks(BATCH_SIZE) {
            let embed = |document: &&D| {
                let mut texts = document.format_texts();
                texts.truncate(self.profile.max_texts);
                anyhow::Ok((document.key(), self.model.embed(&texts)?))
            };
            let entries = pool.install(|| batch.par_iter().map(embed).collect::<Result<_, _>>())?;
            if let Err(error) = self.vectors.lock().insert(entries) {
                tracing::warn!("cannot store search vectors: {error}");
            }
        }
        Ok(())
    }

    fn compare<D: Document>(&self, query: &[String], documents: &[D]) -> anyhow::Result<Vec<f32>> {
        let query_vector = self.query_pool.install(|| self.model.embed_mean(query))?;
        let vectors = self.vectors.lock();
        let compute_similarity = |document: &D| {
            let text_vectors = vectors.get(document.key()).unwrap_or_default().chunks(query_vector.len());
            self.profile.compute_similarity(text_vectors.map(|vector| compute_cosine(&query_vector, vector)))
        };
        Ok(documents.iter().map(compute_similarity).collect())
    }
}

/// On Linux a priority belongs to one thread.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}
