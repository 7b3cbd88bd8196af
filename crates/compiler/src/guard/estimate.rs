//! Estimates the parser's work in one pass over the tokens.
//!
//! The parser speculatively parses `(a = …` as an arrow function, and in TypeScript `a < …` as type
//! arguments, and backtracks on failure. Nested, that takes quadratic time, or exponential time where types
//! and expressions alternate. The parser has no limit of its own.
//!
//! Only a parser can always distinguish a regex from a division. Where this pass cannot, it follows both
//! interpretations until they converge or one fails, and counts the more expensive.

use std::borrow::Cow;

use oxc::syntax::identifier::is_irregular_whitespace;
use oxc::syntax::line_terminator::is_irregular_line_terminator;

use super::depth_error;
use super::scanner::Scanner;
use crate::error::SourceError;

const MAX_BRACKETS: usize = 2500;
const MAX_SCANNERS: usize = 32;

/// The parser may read `REREADS` bytes per source byte, plus `SPARE_WORK`.
const REREADS: u64 = 8;
const SPARE_WORK: u64 = 2 << 20;

/// Bytes read when the source is parsed as each language.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Work {
    pub javascript: u64,
    pub typescript: u64,
}

impl Work {
    fn max(self, other: Self) -> Self {
        Self {
            javascript: self.javascript.max(other.javascript),
            typescript: self.typescript.max(other.typescript),
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Estimate {
    work: Work,
    /// Where the work for TypeScript passed the limit.
    typescript_exceeded_at: Option<u32>,
}

impl Estimate {
    pub fn work(self) -> u64 {
        if self.typescript_exceeded_at.is_some() { self.work.javascript } else { self.work.typescript }
    }

    pub fn check_typescript(self) -> Result<(), SourceError> {
        self.typescript_exceeded_at.map_or(Ok(()), |at| Err(depth_error(at)))
    }
}

pub(super) fn estimate(text: &str) -> Result<Estimate, SourceError> {
    let text = with_plain_spaces(text);
    let limit = text.len() as u64 * REREADS + SPARE_WORK;
    let mut total = Estimate::default();
    // Sorted so that the scanner with the lowest position is last and advances next.
    let mut scanners = vec![Scanner::new(text.as_bytes())];
    while let Some(mut scanner) = scanners.pop() {
        let next = scanners.last().map_or(text.len(), |other| other.at);
        let mut fork = None;
        while !scanner.is_finished() && fork.is_none() && scanner.at <= next {
            let at = scanner.at as u32;
            fork = scanner.scan_token();
            if scanner.work.javascript > limit || scanner.depth() > MAX_BRACKETS {
                return Err(depth_error(at));
            } else if scanner.work.typescript > limit {
                total.typescript_exceeded_at.get_or_insert(at);
            }
            if scanner.at == next {
                break;
            }
        }
        total.work = total.work.max(scanner.work);
        for scanner in fork.into_iter().chain([scanner]).filter(|scanner| !scanner.is_finished()) {
            match scanners.iter_mut().find(|other| other.has_same_state(&scanner)) {
                Some(other) => other.work = other.work.max(scanner.work),
                None => scanners.insert(scanners.partition_point(|other| other.at >= scanner.at), scanner),
            }
        }
        if let Some(scanner) = scanners.get(MAX_SCANNERS) {
            return Err(depth_error(scanner.at as u32));
        }
    }
    Ok(total)
}

/// Replaces non-ASCII whitespace with ASCII, preserving offsets.
fn with_plain_spaces(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if is_irregular_line_terminator(character) => plain += "\r  ",
            _ if is_irregular_whitespace(character) => plain += &"   "[..character.len_utf8()],
            _ => plain.push(character),
        }
    }
    plain.into()
}
