//! Splits a byte stream into lines without buffering more than a limit.

use std::mem;

use super::Outline;

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Vec<u8>),
    /// The [`Outline`] of a line that was too long to keep.
    Oversized(Vec<u8>),
}

/// A line ends at LF, CR or CRLF.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    discarding: Option<Outline>,
    after_cr: bool,
}

impl Lines {
    /// Consumes `chunk` up to the end of the next line, or all of it. `fits` says whether a line may be that long.
    pub fn next(&mut self, chunk: &mut &[u8], fits: impl FnOnce(usize) -> bool) -> Option<Line> {
        if !chunk.is_empty() && mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
            *chunk = &chunk[1..];
        }
        let end = memchr::memchr2(b'\n', b'\r', chunk);
        let (piece, rest) = chunk.split_at(end.unwrap_or(chunk.len()));
        if self.discarding.is_none() && !fits(self.line.len() + piece.len()) {
            self.discarding.insert(Outline::default()).feed(&mem::take(&mut self.line));
        }
        match &mut self.discarding {
            Some(outline) => outline.feed(piece),
            None => self.line.extend_from_slice(piece),
        }
        self.after_cr |= rest.first() == Some(&b'\r');
        *chunk = rest.get(1..).unwrap_or_default();
        end.map(|_| self.finish())
    }

    /// Returns the buffered part of the current line.
    pub fn finish(&mut self) -> Line {
        match self.discarding.take() {
            Some(outline) => Line::Oversized(outline.finish()),
            None => Line::Whole(mem::take(&mut self.line)),
        }
    }

    /// The number of bytes that are buffered.
    pub(super) fn buffered_length(&self) -> usize {
        self.line.len()
    }

    pub(super) fn is_discarding(&self) -> bool {
        self.discarding.is_some()
    }
}
