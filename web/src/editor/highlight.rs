//! Syntax highlighting for JavaScript and TypeScript. It must handle incomplete code, so it only tokenizes.

use yew::prelude::*;

const KEYWORDS: &str = "as async await break case catch class const continue declare default delete do else enum export extends \
    false finally for from function if import in instanceof interface let namespace new null of return switch throw true try \
    type typeof undefined var void while yield";
const TYPES: &str = "any bigint boolean never number object string unknown";
/// Longer text is not highlighted, since an element for each token would make the page slow.
const MAX_BYTES: usize = 60_000;

pub fn highlight(code: &str) -> Html {
    if code.len() > MAX_BYTES {
        return code.into();
    }
    let (mut rest, mut parts, mut plain) = (code, Vec::new(), String::new());
    while let Some(first) = rest.chars().next() {
        let (length, class) = scan_token(rest, first, plain.ends_with('.') && !plain.ends_with(".."));
        let (text, after) = rest.split_at(length);
        match class {
            None => plain += text,
            Some(class) => parts.push(html! { <>{std::mem::take(&mut plain)}<span {class}>{text}</span></> }),
        }
        rest = after;
    }
    html! { <>{for parts}{plain}</> }
}

/// The length and the class of the token that `rest` starts with.
fn scan_token(rest: &str, first: char, is_member: bool) -> (usize, Option<&'static str>) {
    let in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    if rest.starts_with("//") {
        (rest.find('\n').unwrap_or(rest.len()), Some("comment"))
    } else if let Some(comment) = rest.strip_prefix("/*") {
        (comment.find("*/").map_or(rest.len(), |end| end + 4), Some("comment"))
    } else if matches!(first, '"' | '\'' | '`') {
        let mut escaped = false;
        let closes = |&(_, c): &(usize, char)| {
            let literal = std::mem::take(&mut escaped);
            escaped = !literal && c == '\\';
            !literal && (c == first || c == '\n' && first != '`')
        };
        (rest.char_indices().skip(1).find(closes).map_or(rest.len(), |(end, _)| end + 1), Some("string"))
    } else if in_word(first) {
        let (word, after) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
        let is_one_of = |words: &str| !is_member && words.split_whitespace().any(|known| known == word);
        let class = [
            (first.is_ascii_digit(), "number"),
            (is_one_of(KEYWORDS), "keyword"),
            (after.starts_with('('), "call"),
            (is_one_of(TYPES), "number"),
        ];
        (word.len(), class.into_iter().find_map(|(applies, class)| applies.then_some(class)))
    } else {
        (first.len_utf8(), None)
    }
}
