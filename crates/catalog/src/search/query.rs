//! Parses a query into concepts: for each word, the stems that match it.

use std::collections::HashSet;

use super::index::Index;
use super::vocabulary::{Inflection, MAX_PHRASE_WORDS, VOCABULARY, stem};

const MAX_WORDS: usize = 32;
/// Correcting a word costs a pass over all indexed words.
const MAX_CORRECTIONS: usize = 4;
const SYNONYM_CONFIDENCE: f32 = 0.7;
/// Several words together are less ambiguous than one.
const PHRASE_CONFIDENCE: f32 = 0.85;
const CORRECTION_CONFIDENCE: f32 = 0.8;

/// One term of the query.
#[derive(Default)]
pub struct Concept {
    /// The word's own stem, unless it is a stop word inside a phrase.
    pub own: Option<String>,
    /// Alternative stems, each with a confidence.
    pub others: Vec<(String, f32)>,
    pub inflection: Inflection,
}

impl Concept {
    pub fn stems(&self) -> impl Iterator<Item = (&str, f32)> {
        let own = self.own.iter().map(|stem| (stem.as_str(), 1.0));
        own.chain(self.others.iter().map(|(stem, confidence)| (stem.as_str(), *confidence)))
    }
}

pub fn parse_concepts(query: &str, indexes: &[&Index]) -> Vec<Concept> {
    let used = |stem: &str| indexes.iter().any(|index| !index.postings(stem).is_empty());
    let known = |word: &str| {
        let stem = stem(word);
        VOCABULARY.is_stop_word(word) || VOCABULARY.synonyms.contains_key(&stem) || used(&stem)
    };
    let mut words = add_compounds(VOCABULARY.words(query).take(MAX_WORDS).collect(), used);
    let mut corrected = Vec::new();
    for _ in 0..MAX_CORRECTIONS {
        let Some(position) = words.iter().position(|word| !corrected.contains(word) && !known(word)) else {
            break;
        };
        let correction =
            correct_word(&words[position], indexes, used).unwrap_or_else(|| vec![words[position].clone()]);
        corrected.extend(correction.iter().cloned());
        words.splice(position..=position, correction);
    }

    let stems: Vec<String> = words.iter().map(|word| stem(word)).collect();
    let only_stop_words = words.iter().all(|word| VOCABULARY.is_stop_word(word));
    let concept = |(word, stem): (&String, &String)| match () {
        () if VOCABULARY.is_stop_word(word) && !only_stop_words => Concept::default(),
        () if corrected.contains(word) => Concept {
            own: None,
            others: vec![(stem.clone(), CORRECTION_CONFIDENCE)],
            inflection: Inflection::from_word(word),
        },
        () => {
            Concept { own: Some(stem.clone()), others: Vec::new(), inflection: Inflection::from_word(word) }
        }
    };
    let mut concepts: Vec<Concept> = words.iter().zip(&stems).map(concept).collect();
    // Each stem belongs to one concept, so that a tool does not score twice for one word.
    let mut claimed: HashSet<&String> = stems.iter().collect();
    let mut phrase_end = 0;
    for (position, concept) in concepts.iter_mut().enumerate() {
        if stems[..position].contains(&stems[position]) {
            *concept = Concept::default();
            continue;
        }
        if position < phrase_end {
            continue;
        }
        // The longest phrase takes precedence: `look up` is not `look`.
        let mut lengths = (1..=MAX_PHRASE_WORDS.min(stems.len() - position)).rev();
        let entry =
            |length| Some((length, VOCABULARY.synonyms.get(&stems[position..position + length].join(" "))?));
        let Some((length, synonyms)) = lengths.find_map(entry) else { continue };
        phrase_end = position + length;
        let own = stems[position..phrase_end].join(" ");
        let confidence = if length > 1 { PHRASE_CONFIDENCE } else { SYNONYM_CONFIDENCE };
        let others = synonyms.iter().filter(|other| **other != own && claimed.insert(*other));
        concept.others.extend(others.map(|other| (other.clone(), confidence)));
    }
    concepts.retain(|concept| concept.stems().next().is_some());
    concepts
}

/// Adds compounds that a tool uses, such as `screenshot` for `screen shot`.
fn add_compounds(words: Vec<String>, used: impl Fn(&str) -> bool) -> Vec<String> {
    let compounds: Vec<String> =
        words.windows(2).map(<[String]>::concat).filter(|word| word.len() > 4 && used(&stem(word))).collect();
    words.into_iter().chain(compounds).collect()
}

/// Corrects an unknown word as a typo, a prefix, or two concatenated words.
fn correct_word(word: &str, indexes: &[&Index], used: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    if word.len() < 4 || !word.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return None;
    }
    let max_edits = if word.len() < 8 { 1 } else { 2 };
    let mut near: Vec<(&str, usize)> =
        indexes.iter().flat_map(|index| index.find_similar_words(word, max_edits)).collect();
    near.sort_unstable();
    near.dedup();
    // The first letter is rarely mistyped, and a short word is one edit from many others.
    near.retain(|(other, _)| word.len() > 5 || other.as_bytes()[0] == word.as_bytes()[0]);
    let uses = |other: &str| {
        let stem = stem(other);
        indexes.iter().map(|index| index.postings(&stem).len()).sum::<usize>()
    };
    let best = near.into_iter().min_by_key(|&(other, edits)| (edits, std::cmp::Reverse(uses(other))));
    let halves = (3..word.len() - 2)
        .map(|position| word.split_at(position))
        .find(|(a, b)| used(&stem(a)) && used(&stem(b)));
    match (best, halves) {
        (Some((other, 1)), _) | (Some((other, _)), None) => Some(vec![other.into()]),
        (_, halves) => halves.map(|(a, b)| vec![a.into(), b.into()]),
    }
}
