//! Removes what surrounds code: a byte order mark, Markdown fences and a shebang.

use crate::edits::blank_out;

const LANGUAGES: &[&str] =
    &["", "js", "javascript", "mjs", "cjs", "jsx", "node", "ts", "typescript", "mts", "tsx"];

/// Extracts the code from `source`, preserving its lines and columns.
pub(crate) fn extract_code(source: &str) -> String {
    let source = source.trim_start_matches('\u{feff}');
    let mut code =
        if parse_fence(source.trim_start()).is_some() { remove_fences(source) } else { source.to_owned() };
    let start = code.len() - code.trim_start().len();
    if code[start..].starts_with("#!") {
        let end = code[start..].find('\n').map_or(code.len(), |length| start + length);
        code.replace_range(start..end, &" ".repeat(end - start));
    }
    code
}

/// The run of backticks or tildes that `line` opens with.
fn parse_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let length = line.len() - line.trim_start_matches(mark).len();
    (length >= 3).then(|| &line[..length])
}

/// Keeps the first block and any later JavaScript or TypeScript block, and blanks prose and other blocks.
fn remove_fences(source: &str) -> String {
    let mut code = String::with_capacity(source.len());
    let (mut rest, mut first) = (source, true);
    while let Some(line) = rest.split_inclusive('\n').next() {
        let Some(mark) = parse_fence(line.trim_start()) else {
            code += &blank_out(line.as_bytes());
            rest = &rest[line.len()..];
            continue;
        };
        let info = &line.trim_start()[mark.len()..];
        let language = info.split_whitespace().next().unwrap_or_default();
        let is_supported = LANGUAGES.iter().any(|known| known.eq_ignore_ascii_case(language));
        // In a one-line block, the code is where the info string would be.
        let one_line = info.trim_end().ends_with(mark);
        let unread = if !one_line {
            ""
        } else if is_supported {
            &info.trim_start()[language.len()..]
        } else {
            info
        };
        let (opening, inside) = rest.split_at(line.len() - unread.len());
        let (body, after) = inside.split_at(find_closing_fence(inside, mark));
        let closing = after.split_inclusive('\n').next().unwrap_or_default();
        code += &blank_out(opening.as_bytes());
        if first || (is_supported && !language.is_empty()) {
            code += body;
        } else {
            code += &blank_out(body.as_bytes());
        }
        code += &blank_out(closing.as_bytes());
        (rest, first) = (&after[closing.len()..], false);
    }
    code
}

/// Returns the offset of the closing fence, which is on its own line or at the end of the text.
fn find_closing_fence(text: &str, mark: &str) -> usize {
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        if parse_fence(line.trim()).is_some_and(|run| run.starts_with(mark) && run == line.trim()) {
            return offset;
        }
        offset += line.len();
    }
    text.trim_end().strip_suffix(mark).map_or(text.len(), str::len)
}
