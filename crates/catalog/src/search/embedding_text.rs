//! The texts by which a sentence-embedding model knows a tool or a query.

use onemcp_text::fold_name;
use serde_json::Map;

use super::vocabulary::{MAX_PHRASE_WORDS, VOCABULARY, stem_phrase};
use crate::text::{one_line, words};
use crate::{Catalog, Tool};

const MAX_DESCRIPTION_CHARS: usize = 200;
const MAX_NAME_WORDS: usize = 20;
const MAX_PARAMETERS: usize = 12;
const MAX_PHRASES: usize = 8;
/// A longer query has enough context, and more of its words are not meant as developers' terms.
const MAX_REWRITTEN_WORDS: usize = 12;

impl Tool {
    /// Returns a summary of the whole tool, then its name, then each phrase of its description. A query often
    /// fits one phrase of a description that lists several abilities.
    pub fn format_embedding_texts(&self) -> Vec<String> {
        let (name, description) =
            (format_name(self.name()), one_line(self.description(), MAX_DESCRIPTION_CHARS));
        let properties = self.definition()["inputSchema"]["properties"].as_object();
        let keys = properties.into_iter().flat_map(Map::keys).take(MAX_PARAMETERS);
        let parameters: Vec<_> = keys.map(|key| format_name(key).to_lowercase()).collect();
        let mut summary = format!("{} {name}: {description}", self.server());
        if !parameters.is_empty() {
            summary += &format!(" Parameters: {}", parameters.join(", "));
        }
        [summary, name].into_iter().chain(split_phrases(&description)).collect()
    }
}

impl Catalog {
    /// Returns `query`, and if that differs, `query` in the terms of the tools' names. A model does not know that
    /// a `ticket` is an `issue`, or an `MR` a `merge request`.
    pub fn format_query_texts(&self, query: &str) -> Vec<String> {
        let expanded: Vec<_> = VOCABULARY.words(query).take(MAX_REWRITTEN_WORDS + 1).collect();
        if expanded.len() > MAX_REWRITTEN_WORDS {
            return vec![query.into()];
        }
        let (mut rest, mut terms) = (&expanded[..], Vec::new());
        while let Some(word) = rest.first() {
            let mut lengths = (1..=MAX_PHRASE_WORDS.min(rest.len())).rev();
            let find_term = |length| Some((length, self.find_catalog_term(&rest[..length].join(" "))?));
            let (length, term) = lengths.find_map(find_term).unwrap_or_else(|| (1, word.clone()));
            terms.push(term);
            rest = &rest[length..];
        }
        let rewritten = terms.join(" ");
        let is_changed = fold_name(&rewritten) != fold_name(query);
        [query.into()].into_iter().chain(is_changed.then_some(rewritten)).collect()
    }

    /// Returns the noun `phrase` if a tool's name has it, or else the synonym that most names have.
    fn find_catalog_term(&self, phrase: &str) -> Option<String> {
        let count_names = |phrase: &str| {
            let stem = stem_phrase(phrase);
            let postings = self.servers().iter().flat_map(|server| server.index().postings(&stem));
            postings.filter(|posting| posting.name_share > 0.0).count()
        };
        let synonyms = VOCABULARY.noun_synonyms.get(&stem_phrase(phrase))?;
        let best = synonyms.iter().rev().copied().max_by_key(|synonym| count_names(synonym))?;
        Some(if count_names(phrase) == 0 && count_names(best) > 0 { best } else { phrase }.into())
    }
}

fn format_name(name: &str) -> String {
    words(name).take(MAX_NAME_WORDS).collect::<Vec<_>>().join(" ")
}

fn split_phrases(text: &str) -> Vec<String> {
    let words: Vec<_> = text.split_whitespace().collect();
    words
        .split(|word| ["and", "or", "-"].contains(word))
        .flat_map(|words| words.split_inclusive(|word| word.ends_with(['.', '?', '!', ',', ':', ';'])))
        .map(|words| words.join(" "))
        .take(MAX_PHRASES)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Server;

    #[test]
    fn a_noun_is_rewritten_only_if_no_name_has_it() {
        let create_catalog = |name: &str| Catalog::new(vec![Server::new("s", "", &[json!({"name": name})])]);
        let query = "Close a ticket!";
        assert_eq!(create_catalog("update_issue").format_query_texts(query), [query, "close a issue"]);
        assert_eq!(create_catalog("ticket_issue").format_query_texts(query), [query]);
        assert_eq!(create_catalog("get_time").format_query_texts("my MR"), ["my MR", "my merge request"]);
    }

    #[test]
    fn phrases_end_at_punctuation_and_conjunctions() {
        let phrases = split_phrases("Reads v1.2 files, and directories or links. Fast");
        assert_eq!(phrases, ["Reads v1.2 files,", "directories", "links.", "Fast"]);
        assert!(split_phrases("").is_empty());
    }
}
