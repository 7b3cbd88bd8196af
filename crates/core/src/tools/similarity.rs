//! Decides which sentence-embedding models a search uses, and compares queries with tools.

use std::sync::Arc;

use futures::future::join_all;
use onemcp_catalog::{Catalog, Tool};
use onemcp_config::Config;
use onemcp_embedding::{DEFAULT_MODELS, Document, Embedder, ModelFiles, ProcessKind};
use onemcp_protocol::Digest;
use parking_lot::Mutex;

/// With fewer tools than this, the default models are not worth their download.
const MIN_TOOL_COUNT: usize = 50;

struct ToolDocument(Arc<Tool>);

impl Document for ToolDocument {
    fn key(&self) -> Digest {
        self.0.embedding_key()
    }

    fn format_texts(&self) -> Vec<String> {
        self.0.format_embedding_texts()
    }
}

/// Returns the models that search `tool_count` tools, or the reason why search is lexical.
pub fn select_search_models(config: &Config, tool_count: usize) -> Result<Vec<ModelFiles>, String> {
    match config.search.model.as_deref().filter(|name| !name.is_empty()) {
        Some("none") => Err("search.model is \"none\"".into()),
        Some(name) => Ok(vec![ModelFiles::new(&config.home, name)]),
        None if tool_count < MIN_TOOL_COUNT => Err(format!("there are fewer than {MIN_TOOL_COUNT} tools")),
        None => Ok(DEFAULT_MODELS.iter().map(|model| ModelFiles::new(&config.home, model.name)).collect()),
    }
}

pub(super) struct SimilarityIndex {
    process_kind: ProcessKind,
    /// Those of the models that were last selected.
    embedders: Mutex<Vec<Arc<Embedder>>>,
}

impl SimilarityIndex {
    pub fn new(process_kind: ProcessKind) -> Self {
        Self { process_kind, embedders: Mutex::default() }
    }

    /// Returns the similarity of `query` to each tool of `catalog`, as the weighted mean over the models that are
    /// ready. Returns `None` if the search is lexical.
    pub async fn compare(&self, config: &Config, catalog: &Catalog, query: &str) -> Option<Vec<f32>> {
        let embedders = catalog
            .is_ranked_query(query)
            .then(|| self.get_embedders(config, catalog))
            .filter(|embedders| !embedders.is_empty())?;
        let query_texts = catalog.format_query_texts(query);
        let comparisons = embedders.iter().map(async |embedder| {
            let similarities =
                embedder.compare(&query_texts, list_documents(catalog), self.process_kind).await?;
            Some((embedder.files().get_profile().weight, similarities))
        });
        let ready: Vec<_> = join_all(comparisons).await.into_iter().flatten().collect();
        let total_weight: f32 = ready.iter().map(|(weight, _)| weight).sum();
        let compute_mean =
            |index| ready.iter().map(|(weight, values)| weight * values[index]).sum::<f32>() / total_weight;
        Some((0..ready.first()?.1.len()).map(compute_mean).collect())
    }

    /// Downloads the models and embeds the tools of `catalog`. Search can use each as soon as it is ready.
    pub async fn prepare(&self, config: &Config, catalog: &Catalog) {
        for embedder in self.get_embedders(config, catalog) {
            embedder.prepare(list_documents(catalog).into()).await;
        }
    }

    fn get_embedders(&self, config: &Config, catalog: &Catalog) -> Vec<Arc<Embedder>> {
        let tool_count = catalog.servers().iter().map(|server| server.tools().len()).sum();
        let Some(models) = select_search_models(config, tool_count).ok().filter(|_| tool_count > 0) else {
            return Vec::new();
        };
        let mut embedders = self.embedders.lock();
        if !embedders.iter().map(|embedder| embedder.files().name()).eq(models.iter().map(ModelFiles::name)) {
            *embedders = models.into_iter().map(Embedder::new).collect();
        }
        embedders.clone()
    }
}

fn list_documents(catalog: &Catalog) -> Vec<ToolDocument> {
    catalog.tools().cloned().map(ToolDocument).collect()
}
