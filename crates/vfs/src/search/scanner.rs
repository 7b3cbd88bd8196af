//! Matches the lines of a file that is read in chunks, in steps of bounded size.

use memchr::{memchr, memchr_iter, memrchr};
use regex::bytes::Regex;

/// Short lines are matched together, this many bytes at a time.
const BLOCK: usize = 32 << 10;
/// A longer line is matched in windows of this size, which overlap.
const WINDOW: usize = 256 << 10;
const OVERLAP: usize = 8 << 10;
/// The length of the excerpt of a long line, and how much of it precedes the match.
const EXCERPT_BYTES: usize = 400;
const EXCERPT_CONTEXT_BYTES: usize = 100;

pub(super) struct Scanner<'a> {
    regex: &'a Regex,
    /// The number of the line that the next step starts in.
    line: u64,
    /// Set inside a long line: whether it has matched yet.
    long_line: Option<bool>,
}

impl<'a> Scanner<'a> {
    pub fn new(regex: &'a Regex) -> Self {
        Self { regex, line: 1, long_line: None }
    }

    /// Reports the matching lines at the start of `rest`. Returns the bytes consumed, or `None` if it needs
    /// more input.
    pub fn step(&mut self, rest: &[u8], last: bool, mut report: impl FnMut(u64, String)) -> Option<usize> {
        if rest.is_empty() {
            return None;
        }
        if self.long_line.is_none()
            && let Some(end) = memrchr(b'\n', &rest[..rest.len().min(BLOCK)])
        {
            self.scan_lines(&rest[..=end], report);
            return Some(end + 1);
        }
        let window = &rest[..rest.len().min(WINDOW)];
        let end = memchr(b'\n', window).or((last && rest.len() <= WINDOW).then_some(rest.len()));
        if end.is_none() && rest.len() < WINDOW {
            return None;
        }
        let text = &window[..end.unwrap_or(WINDOW)];
        let continued = self.long_line.is_some();
        let mut matched = self.long_line == Some(true);
        // A window's first byte is only context, so that `^` cannot match there. Its last bytes are deferred
        // to the next window, so that `$` cannot match there.
        if !matched
            && let Some(found) = self.regex.find_at(text, usize::from(continued))
            && (end.is_some() || found.start() <= WINDOW - OVERLAP)
        {
            matched = true;
            report(self.line, format_excerpt(text, found.start(), continued, end.is_none()));
        }
        self.long_line = end.is_none().then_some(matched);
        self.line += u64::from(end.is_some());
        Some(end.map_or(WINDOW - OVERLAP, |end| rest.len().min(end + 1)))
    }

    /// Scans `block`, which ends in a newline. A candidate match may span lines, so each of its lines is then
    /// matched separately.
    fn scan_lines(&mut self, block: &[u8], mut report: impl FnMut(u64, String)) {
        let mut position = 0;
        while let Some(candidate) =
            self.regex.find_at(block, position).filter(|found| found.start() < block.len())
        {
            let start = memrchr(b'\n', &block[position..candidate.start()])
                .map_or(position, |newline| position + newline + 1);
            self.line += memchr_iter(b'\n', &block[position..start]).count() as u64;
            position = start;
            while let Some(length) = memchr(b'\n', &block[position..]) {
                let line = &block[position..position + length];
                let line = line.strip_suffix(b"\r").unwrap_or(line);
                if let Some(found) = self.regex.find(line) {
                    report(self.line, format_excerpt(line, found.start(), false, false));
                }
                self.line += 1;
                position += length + 1;
                if position >= candidate.end() {
                    break;
                }
            }
        }
        self.line += memchr_iter(b'\n', &block[position..]).count() as u64;
    }
}

/// Returns the part of `line` around `position`, with an ellipsis on each truncated side.
fn format_excerpt(line: &[u8], position: usize, more_before: bool, more_after: bool) -> String {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let boundary = |position: usize| {
        position + line[position..].iter().take(3).take_while(|byte| **byte >> 6 == 2).count()
    };
    let start = if line.len() <= EXCERPT_BYTES {
        0
    } else {
        boundary(position.saturating_sub(EXCERPT_CONTEXT_BYTES))
    };
    let end = boundary(line.len().min(start + EXCERPT_BYTES));
    let ellipsis = |is_truncated| if is_truncated { "…" } else { "" };
    let excerpt = String::from_utf8_lossy(&line[start..end]);
    [ellipsis(more_before || start > 0), &excerpt, ellipsis(more_after || end < line.len())].concat()
}
