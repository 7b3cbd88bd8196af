//! Maps positions in the compiled program back to the original source.

use std::fmt;

/// Characters shown on each side of a position in a long line.
const CONTEXT: usize = 80;
const MAX_FRAMES: usize = 20;

/// A stack trace with positions in the original source.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Located {
    /// The frames in the script and its session modules, one a line.
    pub stack: String,
    /// The first of them.
    pub location: Option<Location>,
}

/// A position. Displays as the numbered line with a caret under it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// `script.js`, or a session module's path.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// In characters, from 1.
    pub column: u32,
    /// The line, clipped around the column if it is long.
    pub text: String,
    /// The characters of `text` before the position.
    caret: usize,
}

impl Location {
    pub(crate) fn from_offset(file: &str, source: &str, offset: usize) -> Self {
        let (head, tail) = source.split_at(source.floor_char_boundary(offset));
        let before = head.rsplit('\n').next().unwrap_or_default();
        let after = tail.lines().next().unwrap_or_default();
        let column = before.chars().count();
        let skipped = column.saturating_sub(CONTEXT);
        let mut text: String =
            (skipped > 0).then_some('…').into_iter().chain(before.chars().skip(skipped)).collect();
        let caret = text.chars().count();
        let mut rest = after.trim_end().chars();
        text.extend(rest.by_ref().take((2 * CONTEXT).saturating_sub(caret)));
        text.extend(rest.next().map(|_| '…'));
        Self {
            file: file.into(),
            line: head.matches('\n').count() as u32 + 1,
            column: column as u32 + 1,
            text: text.replace(char::is_control, " "),
            caret,
        }
    }
}

impl Location {
    /// Returns the chain of names at the position, such as `rows.map`, if a call follows it.
    pub fn find_callee(&self) -> Option<&str> {
        let is_in_chain = |char: char| char.is_alphanumeric() || "_$.?".contains(char);
        let (before, after) = self.text.split_at(self.text.char_indices().nth(self.caret)?.0);
        let (start, rest) =
            (before.trim_end_matches(is_in_chain).len(), after.trim_start_matches(is_in_chain));
        let callee = &self.text[start..self.text.len() - rest.len()];
        (rest.starts_with('(') && !callee.is_empty()).then_some(callee)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.line.to_string();
        write!(
            f,
            "{number} | {}\n{:gutter$} | {:caret$}^",
            self.text,
            "",
            "",
            gutter = number.len(),
            caret = self.caret
        )
    }
}

/// Maps the compiled text from this position on to the offset `source`. Lines and columns are 0-based, and
/// columns are in bytes, as in the engine.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shift {
    pub line: usize,
    pub column: usize,
    pub source: usize,
    /// Whether the text was copied. Generated text maps entirely to that one offset.
    pub copied: bool,
}

/// One original file and the mapping from its compiled form.
#[derive(Debug, Clone)]
pub(crate) struct SourceMap {
    pub file: String,
    pub text: String,
    pub shifts: Vec<Shift>,
}

impl SourceMap {
    fn find_original(&self, line: usize, column: usize) -> Location {
        let before = self.shifts.partition_point(|shift| (shift.line, shift.column) <= (line, column));
        let offset = match self.shifts[..before].last().filter(|shift| shift.line == line) {
            Some(shift) if shift.copied => shift.source + column - shift.column,
            Some(shift) => shift.source,
            None => self.text.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column,
        };
        Location::from_offset(&self.file, &self.text, offset)
    }
}

pub(crate) fn locate(files: &[SourceMap], stack: &str) -> Located {
    let (frames, locations): (Vec<_>, Vec<_>) =
        stack.lines().filter_map(|line| parse_frame(files, line)).take(MAX_FRAMES).unzip();
    Located { stack: frames.join("\n"), location: locations.into_iter().next() }
}

/// Reads `at name (file:line:column)` or `at file:line:column`.
fn parse_frame(files: &[SourceMap], text: &str) -> Option<(String, Location)> {
    let text = text.trim().strip_prefix("at ")?;
    let (function, position) =
        text.strip_suffix(')').and_then(|text| text.split_once(" (")).unwrap_or(("", text));
    let mut parts = position.rsplitn(3, ':');
    let mut number = || Some(parts.next()?.parse::<u32>().ok()?.saturating_sub(1) as usize);
    let (column, line) = (number()?, number()?);
    let file = parts.next()?;
    let location = files.iter().find(|map| map.file == file)?.find_original(line, column);
    let position = format!("{file}:{}:{}", location.line, location.column);
    let anonymous = matches!(function, "" | "<anonymous>" | "<eval>");
    Some((
        if anonymous { format!("    at {position}") } else { format!("    at {function} ({position})") },
        location,
    ))
}
