//! Stop words, abbreviations and synonyms for search. See `vocabulary.txt` for the format.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use super::intent::Intent;
use crate::text::{split_cjk, words};

const MAX_WORD_BYTES: usize = 40;
pub const MAX_PHRASE_WORDS: usize = 3;

pub static VOCABULARY: LazyLock<Vocabulary> =
    LazyLock::new(|| Vocabulary::parse(include_str!("vocabulary.txt")));

#[derive(Default)]
pub struct Vocabulary {
    abbreviations: HashMap<&'static str, &'static str>,
    stop_words: HashSet<&'static str>,
    /// The stems of generic verbs, which have a low weight in a name.
    pub generic_verbs: HashSet<String>,
    pub intents: HashMap<String, Intent>,
    /// Maps a phrase's stems, joined by spaces, to its synonyms.
    pub synonyms: HashMap<String, Vec<String>>,
    /// Like `synonyms`, for nouns only, and with the synonyms unstemmed.
    pub noun_synonyms: HashMap<String, Vec<&'static str>>,
}

impl Vocabulary {
    fn parse(text: &'static str) -> Self {
        let (mut vocabulary, mut is_noun) = (Self::default(), false);
        let stems = |phrase: &str| phrase.split_whitespace().map(stem).collect::<Vec<_>>();
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some((class, words)) = line.split_once(':') {
                let with = |intent| stems(words).into_iter().map(move |stem| (stem, intent));
                match class {
                    "filler" => vocabulary.stop_words.extend(words.split_whitespace()),
                    "light" => vocabulary.generic_verbs.extend(stems(words)),
                    "looking" => vocabulary.intents.extend(with(Intent::Read)),
                    "changing" => vocabulary.intents.extend(with(Intent::Write)),
                    "undoing" => vocabulary.intents.extend(with(Intent::Delete)),
                    "nouns" => is_noun = true,
                    _ => unreachable!("vocabulary.txt has no class {class}"),
                }
            } else if line.contains('=') {
                vocabulary.abbreviations.extend(line.split(", ").filter_map(|pair| pair.split_once('=')));
            } else {
                let (from, to) = line.split_once('>').unwrap_or((line, line));
                let targets = to.split(',').map(str::trim);
                for key in from.split(',').map(stem_phrase) {
                    if is_noun {
                        vocabulary.noun_synonyms.entry(key.clone()).or_default().extend(targets.clone());
                    }
                    vocabulary.synonyms.entry(key).or_default().extend(targets.clone().map(stem_phrase));
                }
            }
        }
        vocabulary
    }

    /// Iterates over the words of `text` in lower case, with abbreviations expanded.
    pub fn words<'a>(&'a self, text: &'a str) -> impl Iterator<Item = String> + 'a {
        words(text)
            .flat_map(split_cjk)
            .filter(|word| word.len() <= MAX_WORD_BYTES)
            .map(str::to_lowercase)
            .flat_map(|word| {
                let plural = || Some((*self.abbreviations.get(word.strip_suffix('s')?)?, "s"));
                let full = self.abbreviations.get(word.as_str()).map(|full| (*full, "")).or_else(plural);
                let parts = full.map(|(full, ending)| {
                    format!("{full}{ending}").split(' ').map(String::from).collect::<Vec<_>>()
                });
                parts.is_none().then_some(word).into_iter().chain(parts.into_iter().flatten())
            })
    }

    pub fn is_stop_word(&self, word: &str) -> bool {
        self.stop_words.contains(word)
    }
}

/// Returns the stem of a lowercase word.
pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// Returns the stems of lowercase words, joined by spaces.
pub fn stem_phrase(phrase: &str) -> String {
    phrase.split_whitespace().map(stem).collect::<Vec<_>>().join(" ")
}

/// The inflection that stemming removes: `issues` implies a list, and `staged` is a state whereas `stage` is
/// an action.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Inflection {
    #[default]
    Plain,
    Plural,
    Past,
}

impl Inflection {
    pub fn from_word(word: &str) -> Self {
        match word.as_bytes() {
            [.., b's' | b'u', b's'] => Self::Plain,
            [.., b's'] => Self::Plural,
            [.., b'e', b'd'] => Self::Past,
            _ => Self::Plain,
        }
    }
}
