//! Sanitizes and shortens untrusted text.

use std::fmt::Write;

/// Returns `text` as one line of at most `limit` characters, without control characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || is_hidden(c)).filter(|word| !word.is_empty());
    let mut chars = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        let last_space = line.rfind(' ').filter(|index| index * 2 > line.len());
        line.truncate(last_space.unwrap_or(line.len()));
        line.push('…');
    }
    line
}

/// Control characters, line separators, direction overrides and invisible tags.
fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// Splits off the first sentence or paragraph.
pub fn first_sentence(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let ends = |&(index, mark): &(usize, &str)| {
        let (before, after) = (&text[..index], &text[index + 1..]);
        match mark {
            "." => {
                after.starts_with(char::is_whitespace) && !before.ends_with("e.g") && !before.ends_with("i.e")
            }
            _ => !after.trim_start_matches([' ', '\t']).starts_with(char::is_lowercase),
        }
    };
    text.split_at(text.match_indices(['.', '\n']).find(ends).map_or(text.len(), |(index, _)| index + 1))
}

/// Returns as many whole sentences as fit in `limit` bytes, or else the start of the first.
pub fn take_sentences(text: &str, limit: usize) -> String {
    let line = one_line(text, limit * 2);
    let mut rest = first_sentence(&line).1;
    while !rest.is_empty() && line.len() - first_sentence(rest).1.len() <= limit {
        rest = first_sentence(rest).1;
    }
    one_line(&line[..line.len() - rest.len()], limit)
}

/// Escapes `text` so that it cannot end a block comment.
pub fn escape_comment(text: &str, limit: usize) -> String {
    one_line(text, limit).replace("*/", "*\\/")
}

/// A JavaScript string literal.
pub fn quoted(text: &str) -> String {
    literal(&text.into())
}

/// A JSON value as source text, with hidden characters escaped.
pub fn literal(value: &serde_json::Value) -> String {
    let mut out = String::new();
    for c in value.to_string().chars() {
        if is_hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(out, "\\u{unit:04x}");
            }
        } else {
            out.push(c);
        }
    }
    out
}

/// The words of a name or a sentence in any case style: `getHTTPHeaders` is get, HTTP, Headers.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let lower = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_lowercase);
            // In `URLs` the last capital starts no word.
            let starts_word =
                |index: usize| lower(index + 1) && (bytes[index + 1] != b's' || lower(index + 2));
            let boundary = |&index: &usize| {
                bytes[index].is_ascii_uppercase() && (lower(index - 1) || starts_word(index))
            };
            let (word, after) = rest.split_at((1..bytes.len()).find(boundary).unwrap_or(bytes.len()));
            rest = after;
            (!word.is_empty()).then_some(word)
        })
    })
}

/// Splits the Chinese, Japanese or Korean parts of `word` into overlapping pairs of characters, because those
/// scripts do not separate their words, or their particles, with spaces.
pub fn split_cjk(word: &str) -> impl Iterator<Item = &str> {
    let is_cjk = |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}');
    let (mut rest, mut is_in_pair) = (word, false);
    std::iter::from_fn(move || {
        loop {
            let mut characters = rest.chars();
            let (first, second) = (characters.next()?, characters.next().filter(|&c| is_cjk(c)));
            let (length, step) = match (is_cjk(first), second) {
                (true, Some(second)) => (first.len_utf8() + second.len_utf8(), first.len_utf8()),
                (true, None) => (if is_in_pair { 0 } else { first.len_utf8() }, first.len_utf8()),
                (false, _) => rest.find(is_cjk).map_or((rest.len(), rest.len()), |index| (index, index)),
            };
            is_in_pair = length > step;
            let part = &rest[..length];
            rest = &rest[step..];
            if length > 0 {
                return Some(part);
            }
        }
    })
}

/// Estimates the number of model tokens in `text`, rounding up.
pub fn estimate_tokens(text: &str) -> usize {
    let of_word = |word: &str| match word {
        _ if !word.is_ascii() => word.len().div_ceil(2),
        _ if word.bytes().any(|byte| byte.is_ascii_digit()) => (word.len() * 3).div_ceil(4),
        _ => word.len().div_ceil(9),
    };
    let marks = text.split(|c: char| c.is_alphanumeric() || c == ' ').map(|run| run.len().div_ceil(2));
    words(text).map(of_word).chain(marks).sum()
}
