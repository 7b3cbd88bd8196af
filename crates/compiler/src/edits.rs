//! Invariant: no edit adds or removes a line break, so every line keeps its number.

use oxc::span::Span;

use crate::locate::Shift;

/// The order of edits that start at the same offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EditOrder {
    /// Ends the expression before it.
    Close,
    /// Follows the statement before it.
    After,
    /// Comes before the file's first statement.
    Prologue,
    /// Starts the statement after it.
    Open,
    Replace,
}

#[derive(Debug)]
struct Edit {
    span: Span,
    order: EditOrder,
    text: String,
    /// The source offset at which an error in `text` is reported.
    origin: u32,
}

/// Changes to one file. An edit inside the span of another is dropped.
#[derive(Debug, Default)]
pub(crate) struct Edits(Vec<Edit>);

impl Edits {
    /// Turns `span` into spaces.
    pub fn blank(&mut self, span: Span) {
        self.replace(span, "");
    }

    /// Overwrites `span` with `text`, padding the rest with spaces.
    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        self.0.push(Edit { span, order: EditOrder::Replace, text: text.into(), origin: span.start });
    }

    pub fn insert(&mut self, offset: u32, order: EditOrder, text: impl Into<String>) {
        self.insert_for(offset, offset, order, text);
    }

    /// Inserts code whose errors are reported at `origin`.
    pub fn insert_for(&mut self, origin: u32, offset: u32, order: EditOrder, text: impl Into<String>) {
        self.0.push(Edit { span: Span::empty(offset), order, text: text.into(), origin });
    }

    /// Whether the latest edit reaches to `offset`.
    pub fn ends_at(&self, offset: u32) -> bool {
        self.0.last().is_some_and(|edit| edit.span.end == offset && edit.order != EditOrder::After)
    }

    /// Returns the edited `source` between `head` and `tail`, and the mapping of its positions.
    pub fn apply(mut self, head: &str, source: &str, tail: &str) -> (String, Vec<Shift>) {
        self.0.sort_by_key(|edit| (edit.span.start, edit.order, u32::MAX - edit.span.end));
        let code = String::with_capacity(head.len() + source.len() + tail.len() + 32);
        let mut out = Output { code, ..Output::default() };
        out.mark(0, false);
        out.push(head);
        let mut done = 0;
        for Edit { span, text, origin, .. } in self.0 {
            let (start, end) = (span.start as usize, span.end as usize);
            if start < done {
                continue;
            }
            out.mark(done, true);
            out.push(&source[done..start]);
            out.mark(origin as usize, false);
            out.push(&text);
            let old = &source[start..end];
            let covered = old.find(['\r', '\n']).unwrap_or(old.len()).min(text.len());
            out.push(&blank_out(&old.as_bytes()[covered..]));
            done = end;
        }
        out.mark(done, true);
        out.push(&source[done..]);
        out.push("\n");
        out.mark(source.trim_end().len(), false);
        out.push(tail);
        (out.code, out.shifts)
    }
}

/// A space for each byte that is not a line break.
pub(crate) fn blank_out(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { char::from(byte) } else { ' ' }).collect()
}

/// `text` as a JavaScript string.
pub(crate) fn quote_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[derive(Default)]
struct Output {
    code: String,
    shifts: Vec<Shift>,
    line: usize,
    line_start: usize,
}

impl Output {
    fn push(&mut self, text: &str) {
        for (offset, _) in text.match_indices('\n') {
            self.line += 1;
            self.line_start = self.code.len() + offset + 1;
        }
        self.code.push_str(text);
    }

    fn mark(&mut self, source: usize, copied: bool) {
        self.shifts.push(Shift {
            line: self.line,
            column: self.code.len() - self.line_start,
            source,
            copied,
        });
    }
}
