//! Classifies a query or a tool as reading, writing or deleting.

use super::vocabulary::{VOCABULARY, stem};
use crate::Tool;

const ARTICLES: &[&str] = &["a", "an", "the", "my", "this"];

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    Write,
    Delete,
    Unknown,
}

impl Intent {
    /// `name` holds the stems of the tool's name.
    pub fn from_tool(tool: &Tool, name: &[String]) -> Self {
        match name.iter().find_map(|stem| VOCABULARY.intents.get(stem)) {
            _ if tool.definition()["annotations"]["readOnlyHint"] == true => Self::Read,
            Some(intent) => *intent,
            None => Self::Unknown,
        }
    }

    /// Classifies a query by its first verb, unless it has verbs of different kinds, as in "read and write".
    pub fn from_query(query: &str) -> Self {
        let words: Vec<String> = VOCABULARY.words(query).collect();
        let intent = |word: &String| VOCABULARY.intents.get(&stem(word)).copied();
        let first = words.iter().find_map(intent);
        let mut second = words.windows(2).filter(|pair| matches!(pair[0].as_str(), "and" | "or" | "then"));
        match &words[..] {
            _ if second.any(|pair| intent(&pair[1]).is_some_and(|other| Some(other) != first)) => {
                Self::Unknown
            }
            // In "Tag a page", a word that takes an object is a verb, and unlisted verbs usually write.
            [verb, next, ..] if ARTICLES.contains(&next.as_str()) && !VOCABULARY.is_stop_word(verb) => {
                intent(verb).unwrap_or(Self::Write)
            }
            _ => first.unwrap_or(Self::Unknown),
        }
    }

    /// Returns the score multiplier of a tool with this intent for a query with the intent `requested`.
    pub fn score_multiplier(self, requested: Self) -> f32 {
        match (self, requested) {
            (Self::Delete, Self::Read | Self::Write) => 0.65,
            (Self::Delete, Self::Unknown) => 0.75,
            (Self::Read, Self::Write | Self::Delete) | (Self::Write, Self::Read) => 0.8,
            _ => 1.0,
        }
    }
}
