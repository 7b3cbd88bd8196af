//! An inverted index of one server's tools.

use std::collections::{BTreeMap, HashMap};

use onemcp_text::fold_name;
use serde_json::Value;

use super::intent::Intent;
use super::vocabulary::{Inflection, VOCABULARY, stem};
use crate::schema::{elements, members};
use crate::text::first_sentence;
use crate::{Server, Tool};

/// The weight of a word in each part of a definition.
const IN_NAME: f32 = 1.0;
const IN_SERVER_NAME: f32 = 0.9;
const IN_SUMMARY: f32 = 0.75;
const IN_DETAILS: f32 = 0.3;
const IN_PARAMETER: f32 = 0.3;
const IN_NOTE: f32 = 0.2;
/// Beyond this many words, each word of a part has less weight.
const TYPICAL_WORD_COUNT: f32 = 14.0;
const MAX_WORDS: usize = 400;
const MAX_SCHEMAS: usize = 100;
/// The weight of a read-only verb in a name, which queries often omit.
const READ_VERB_WEIGHT: f32 = 0.3;

pub struct Index {
    postings: HashMap<String, Vec<Posting>>,
    /// Every unstemmed word, with a mask of its letters for fast rejection.
    words: Vec<(u32, String)>,
    /// Each tool's folded name.
    pub names: Vec<String>,
    pub attributes: Vec<ToolAttributes>,
}

/// The query-independent attributes that affect a tool's score.
pub struct ToolAttributes {
    pub intent: Intent,
    pub deprecated: bool,
}

/// One tool's use of one stem.
#[derive(Clone, Copy, Default)]
pub struct Posting {
    pub tool: usize,
    pub weight: f32,
    /// The fraction of the tool's name that this stem makes up.
    pub name_share: f32,
    /// The stem's inflection in the name.
    pub inflection: Inflection,
    /// Whether it names the tool's server or a group of its tools.
    pub namespace: bool,
}

impl Index {
    pub fn new(server: &Server) -> Self {
        let mut builder = Builder::default();
        let mut postings: HashMap<String, Vec<Posting>> = HashMap::new();
        let prefixes = common_prefixes(server);
        for (index, tool) in server.tools().iter().enumerate() {
            builder.add_tool(server, tool, &prefixes);
            for (stem, posting) in builder.current_postings.drain() {
                postings.entry(stem).or_default().push(Posting { tool: index, ..posting });
            }
        }
        let words = builder.stems.into_keys().map(|word| (letter_mask(&word), word)).collect();
        Self {
            postings,
            words,
            attributes: builder.attributes,
            names: server.tools().iter().map(|tool| fold_name(tool.name())).collect(),
        }
    }

    pub fn postings(&self, stem: &str) -> &[Posting] {
        self.postings.get(stem).map_or(&[], Vec::as_slice)
    }

    /// Iterates over the words that start with `word` or are within `max_edits` of it, with their edit
    /// distance.
    pub fn find_similar_words<'a>(
        &'a self,
        word: &'a str,
        max_edits: usize,
    ) -> impl Iterator<Item = (&'a str, usize)> {
        let mask = letter_mask(word);
        self.words.iter().filter_map(move |(other_mask, other)| {
            let close = other.len().abs_diff(word.len()) <= max_edits
                && (mask ^ other_mask).count_ones() as usize <= 2 * max_edits;
            let edits = close.then(|| strsim::osa_distance(word, other)).filter(|edits| *edits <= max_edits);
            let completes = || (mask & other_mask == mask && other.starts_with(word)).then_some(1);
            Some((other.as_str(), edits.or_else(completes)?))
        })
    }
}

#[derive(Default)]
struct Builder {
    stems: HashMap<String, String>,
    /// The postings of the current tool.
    current_postings: HashMap<String, Posting>,
    attributes: Vec<ToolAttributes>,
}

impl Builder {
    fn add_tool(&mut self, server: &Server, tool: &Tool, prefixes: &[String]) {
        let (summary, details) = first_sentence(tool.description());
        let title = [&tool.definition()["title"], &tool.definition()["annotations"]["title"]];
        let (parameters, notes) = collect_parameters(&tool.definition()["inputSchema"]);
        self.add([summary].into_iter().chain(title.into_iter().find_map(Value::as_str)), IN_SUMMARY);
        self.add([details, server.description()], IN_DETAILS);
        self.add(parameters, IN_PARAMETER);
        self.add(notes, IN_NOTE);
        self.add([server.name(), &server.name().to_lowercase()], IN_SERVER_NAME);
        self.add(tool.properties().iter().map(String::as_str), IN_NAME);

        let named =
            VOCABULARY.words(tool.name()).take(MAX_WORDS).filter(|word| !VOCABULARY.is_stop_word(word));
        let (namespace, own): (Vec<_>, Vec<_>) = named.partition(|word| prefixes.contains(word));
        for word in namespace.into_iter().chain(VOCABULARY.words(server.name())) {
            let stem = self.stem(&word);
            self.current_postings.entry(stem).or_default().namespace = true;
        }
        let stems: Vec<String> = own.iter().map(|word| self.stem(word)).collect();

        self.attributes.push(ToolAttributes {
            intent: Intent::from_tool(tool, &stems),
            deprecated: tool.is_deprecated(),
        });
        let phrases = find_phrases(&stems).into_iter().map(|phrase| (phrase, Inflection::Plain));
        let own: BTreeMap<String, Inflection> =
            stems.into_iter().zip(own.iter().map(|word| Inflection::from_word(word))).collect();
        let whole: f32 = own.keys().map(|stem| share_of_name(stem)).sum();

        for (stem, inflection) in own.into_iter().chain(phrases) {
            let name_share = stem.split(' ').map(share_of_name).sum::<f32>() / whole;
            let posting = self.current_postings.entry(stem).or_default();
            *posting = Posting { name_share, inflection, ..*posting };
        }
    }

    /// Indexes `texts`. A stem gets its highest weight plus a fraction of the others.
    fn add<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>, weight: f32) {
        let words = texts.into_iter().flat_map(|text| VOCABULARY.words(text)).take(MAX_WORDS);
        let mut stems: Vec<String> =
            words.filter(|word| !VOCABULARY.is_stop_word(word)).map(|word| self.stem(&word)).collect();
        if weight >= IN_SUMMARY {
            stems.extend(find_phrases(&stems));
        }
        stems.sort_unstable();
        stems.dedup();
        let weight = weight / (stems.len() as f32 / TYPICAL_WORD_COUNT).max(1.0).powf(0.3);
        for stem in stems {
            let posting = self.current_postings.entry(stem).or_default();
            posting.weight = posting.weight.max(weight) + 0.15 * posting.weight.min(weight);
        }
    }

    fn stem(&mut self, word: &str) -> String {
        if let Some(known) = self.stems.get(word) {
            return known.clone();
        }
        self.stems.entry(word.into()).or_insert(stem(word)).clone()
    }
}

/// Returns the adjacent pairs that the vocabulary lists as a phrase, such as `data source`.
fn find_phrases(stems: &[String]) -> Vec<String> {
    stems
        .windows(2)
        .map(|pair| pair.join(" "))
        .filter(|pair| VOCABULARY.synonyms.contains_key(pair))
        .collect()
}

fn share_of_name(stem: &str) -> f32 {
    if VOCABULARY.generic_verbs.contains(stem) { READ_VERB_WEIGHT } else { 1.0 }
}

/// Returns words such as `browser` or `jira` that only group a server's tools.
fn common_prefixes(server: &Server) -> Vec<String> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for first in server.tools().iter().filter_map(|tool| VOCABULARY.words(tool.name()).next()) {
        *counts.entry(first).or_default() += 1;
    }
    let common = |word: &String, count: usize| {
        count >= 4 && count * 3 >= server.tools().len() && !VOCABULARY.synonyms.contains_key(&stem(word))
    };
    let common = counts
        .into_iter()
        .filter(|(word, count)| *count == server.tools().len().max(2) || common(word, *count));
    common.map(|(word, _)| word).chain(VOCABULARY.words(server.name())).collect()
}

/// Returns the names and allowed values of a schema's parameters, and their descriptions.
fn collect_parameters(root: &Value) -> (Vec<&str>, Vec<&str>) {
    let (mut names, mut notes, mut schemas, mut next) = (Vec::new(), Vec::new(), vec![root], 0);
    while let Some(&schema) = schemas.get(next).filter(|_| next < MAX_SCHEMAS) {
        next += 1;
        notes.extend(schema["description"].as_str());
        names.extend(elements(&schema["enum"]).iter().filter_map(Value::as_str));
        names.extend(members(&schema["properties"]).map(|(name, _)| name.as_str()));
        schemas
            .extend(members(&schema["properties"]).map(|(_, property)| property).chain(schema.get("items")));
        schemas.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|keyword| elements(&schema[keyword])));
    }
    (names, notes)
}

fn letter_mask(word: &str) -> u32 {
    word.bytes().fold(0, |mask, byte| mask | 1 << (byte % 32))
}
