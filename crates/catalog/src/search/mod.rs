//! Ranked search over tools.

mod embedding_text;
mod fusion;
mod index;
mod intent;
mod query;
mod ranking;
mod reply;
mod vocabulary;

use std::sync::Arc;

pub use index::Index;
use onemcp_text::fold_name;
pub use ranking::rank;

use crate::{Catalog, Server, Tool};

/// Hits that score below this fraction of the best score are dropped.
const MIN_SCORE_RATIO: f32 = 0.2;

pub struct Query<'a> {
    pub text: &'a str,
    /// The similarity of `text` to each of [`Catalog::tools`]. Without it, ranking is lexical.
    pub similarities: Option<Vec<f32>>,
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Query<'a> {
    fn from(text: &'a T) -> Self {
        Self { text: text.as_ref(), similarities: None }
    }
}

impl Catalog {
    /// Returns the best `max` permitted tools for `query`. A server name returns its tools, and an empty
    /// query returns all tools in listed order.
    pub fn search<'a>(
        &self,
        query: impl Into<Query<'a>>,
        max: usize,
        permitted: impl Fn(&Tool) -> bool,
    ) -> Vec<Arc<Tool>> {
        let Query { text: query, similarities } = query.into();
        let first = |tools: &mut dyn Iterator<Item = &Arc<Tool>>| {
            tools.filter(|tool| permitted(tool)).take(max).cloned().collect()
        };
        if fold_name(query).is_empty() {
            return first(&mut self.tools());
        }
        if let Some(server) = self.find_named_server(query) {
            return first(&mut server.tools().iter());
        }
        let servers: Vec<&Server> = self.servers().iter().map(Arc::as_ref).collect();
        let mut best = None;
        let ranked = rank(&servers, query, similarities.as_deref()).filter(|(_, tool)| permitted(tool));
        let good = ranked.take_while(|(score, _)| *score >= *best.get_or_insert(*score) * MIN_SCORE_RATIO);
        good.take(max).map(|(_, tool)| Arc::clone(tool)).collect()
    }

    /// Returns false if `query` asks for a list: it is empty, or names a server.
    pub fn is_ranked_query(&self, query: &str) -> bool {
        !fold_name(query).is_empty() && self.find_named_server(query).is_none()
    }

    /// The server that `query` names, as in `github`, `github.*` or `github tools`.
    fn find_named_server(&self, query: &str) -> Option<&Arc<Server>> {
        self.server(query.trim()).or_else(|| {
            let query = fold_name(query);
            let bare = query.strip_prefix("mcp").unwrap_or(&query);
            let spellings = [&query, bare, bare.strip_suffix("tools").unwrap_or(bare)];
            spellings
                .into_iter()
                .find_map(|name| self.servers().iter().find(|server| fold_name(server.name()) == name))
        })
    }
}
