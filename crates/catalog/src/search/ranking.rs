//! Scores tools for a query by inverse document frequency, with a boost for covering the tool's name.

use std::sync::Arc;

use onemcp_text::fold_name;

use super::fusion::fuse_scores;
use super::index::{Index, Posting};
use super::intent::Intent;
use super::query::{Concept, parse_concepts};
use crate::{Server, Tool};

/// The boost when the query has every word of the tool's name.
const NAME_COVERAGE_BOOST: f32 = 0.8;
/// The multiplier for a name word whose inflection differs from the query's.
const INFLECTION_PENALTY: f32 = 0.8;
/// The boost when the query names the tool's server.
const SERVER_NAME_BOOST: f32 = 0.5;
const DEPRECATION_PENALTY: f32 = 0.7;
/// The boost for an exact `server.tool` query.
const QUALIFIED_NAME_BOOST: f32 = 1_000.0;
const MAX_QUERY_BYTES: usize = 1_000;

/// Returns every matching tool, best first. `similarities` has one value for each tool of `servers`.
pub fn rank<'a>(
    servers: &[&'a Server],
    query: &str,
    similarities: Option<&[f32]>,
) -> impl Iterator<Item = (f32, &'a Arc<Tool>)> + use<'a> {
    let query = &query[..query.floor_char_boundary(MAX_QUERY_BYTES)];
    let tools: Vec<&Arc<Tool>> = servers.iter().flat_map(|server| server.tools()).collect();
    let corpus =
        Corpus { indexes: servers.iter().map(|server| server.index()).collect(), tools: tools.len() };
    let concepts = parse_concepts(query, &corpus.indexes);

    let mut matches = vec![Match::default(); tools.len()];
    for concept in &concepts {
        corpus.add_matches(concept, &mut matches);
    }
    let intent = Intent::from_query(query);
    let multipliers: Vec<f32> = (corpus.indexes.iter().flat_map(|index| &index.attributes))
        .map(|tool| {
            tool.intent.score_multiplier(intent) * if tool.deprecated { DEPRECATION_PENALTY } else { 1.0 }
        })
        .collect();
    let mut scores: Vec<f32> = matches
        .iter()
        .zip(&multipliers)
        .map(|(found, multiplier)| found.score(concepts.len()) * multiplier)
        .collect();
    if let Some(similarities) = similarities {
        fuse_scores(query, &mut scores, &multipliers, similarities);
    }
    let folded_query = fold_name(query);
    let best = scores.iter().copied().fold(1.0, f32::max);
    let mut next = scores.iter_mut();
    for (server, index) in servers.iter().zip(&corpus.indexes) {
        let server = fold_name(server.name());
        let qualified = folded_query.strip_prefix("mcp").unwrap_or(&folded_query).strip_prefix(&server);
        for ((name, attributes), score) in index.names.iter().zip(&index.attributes).zip(&mut next) {
            if Some(name.as_str()) == qualified {
                *score += QUALIFIED_NAME_BOOST;
            } else if *name == folded_query && !(attributes.deprecated && query.contains(' ')) {
                // Rank it first, but without hiding equivalent tools of other servers.
                *score += best;
            }
        }
    }
    let mut ranked: Vec<_> = scores.into_iter().zip(tools).filter(|(score, _)| *score > 0.0).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter()
}

/// Several servers' indexes, with their tools numbered in one sequence.
struct Corpus<'a> {
    indexes: Vec<&'a Index>,
    tools: usize,
}

impl Corpus<'_> {
    fn postings<'a>(&'a self, stem: &'a str) -> impl Iterator<Item = (usize, &'a Posting)> {
        let starts = self
            .indexes
            .iter()
            .scan(0, |next, index| Some(std::mem::replace(next, *next + index.names.len())));
        let lists = self.indexes.iter().zip(starts).map(move |(index, start)| (index.postings(stem), start));
        lists
            .flat_map(|(postings, start)| postings.iter().map(move |posting| (start + posting.tool, posting)))
    }

    /// Returns the inverse document frequency of `stem`. A low-weight occurrence counts as a fraction of a
    /// document.
    fn inverse_document_frequency(&self, stem: &str) -> Option<f32> {
        let uses: f32 = self.postings(stem).map(|(_, posting)| posting.weight.min(1.0)).sum();
        (uses > 0.0).then(|| (1.0 + self.tools as f32 / (uses + 2.0)).ln())
    }

    /// Returns the fraction of the occurrences of `stem` that name a server: high for `notion`, low for
    /// `time`.
    fn namespace_ratio(&self, stem: &str) -> f32 {
        let (namespace, all) = self.postings(stem).fold((0.0, 0.0), |(namespace, all), (_, posting)| {
            (namespace + f32::from(posting.namespace), all + 1.0)
        });
        namespace / f32::max(all, 1.0)
    }

    fn add_matches(&self, concept: &Concept, totals: &mut [Match]) {
        // A rare synonym must not outweigh the query's own word.
        let ceiling =
            concept.own.as_ref().and_then(|own| self.inverse_document_frequency(own)).unwrap_or(f32::MAX);
        let mut best = vec![Match::default(); self.tools];
        for (stem, confidence) in concept.stems() {
            let Some(idf) = self.inverse_document_frequency(stem) else { continue };
            let namespace = if confidence == 1.0 { self.namespace_ratio(stem) } else { 0.0 };
            for (tool, posting) in self.postings(stem) {
                let inflection = if posting.name_share > 0.0 && posting.inflection != concept.inflection {
                    INFLECTION_PENALTY
                } else {
                    1.0
                };
                let (best, words) =
                    (&mut best[tool], confidence * idf.min(ceiling) * posting.weight * inflection);
                *best = Match {
                    words: best.words.max(words),
                    name: best.name.max(confidence * posting.name_share),
                    concepts: best.concepts.max((confidence * posting.weight).sqrt().min(1.0)),
                    namespace: best.namespace.max(if posting.namespace { namespace } else { 0.0 }),
                };
            }
        }
        for (total, best) in totals.iter_mut().zip(best) {
            total.words += best.words;
            total.name = (total.name + best.name).min(1.0);
            total.concepts += best.concepts;
            total.namespace = total.namespace.max(best.namespace);
        }
    }
}

/// How a tool matches one concept, or all of them.
#[derive(Clone, Copy, Default)]
struct Match {
    /// The summed weighted inverse document frequency of the matched words.
    words: f32,
    /// The fraction of the tool's name that the query covers.
    name: f32,
    /// The number of query concepts that the tool covers.
    concepts: f32,
    /// The confidence that the query names the tool's server.
    namespace: f32,
}

impl Match {
    fn score(&self, concepts: usize) -> f32 {
        let whole_query = (self.concepts / concepts.max(1) as f32).sqrt();
        self.words
            * whole_query
            * (1.0 + NAME_COVERAGE_BOOST * self.name * self.name)
            * (1.0 + SERVER_NAME_BOOST * self.namespace)
    }
}
