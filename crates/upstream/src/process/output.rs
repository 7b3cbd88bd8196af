//! The last lines of a server's stderr, kept for error messages.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::transport::{Line, Lines};

const MAX_LINES: usize = 20;
/// A longer line is omitted: truncating it could leave part of a secret that redaction would not match.
const MAX_LINE_BYTES: usize = 8 << 10;
const TOO_LONG: &str = "[a very long line]";

#[derive(Clone, Default)]
pub(crate) struct StderrTail(Arc<Mutex<VecDeque<String>>>);

impl StderrTail {
    pub fn push(&self, line: &str) {
        if line.trim().is_empty() {
            return;
        }
        let mut lines = self.0.lock();
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(if line.len() > MAX_LINE_BYTES { TOO_LONG } else { line }.into());
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Returns the lines without redaction.
    pub fn text(&self) -> String {
        self.0.lock().make_contiguous().join("\n")
    }

    pub async fn record(self, mut stream: impl AsyncRead + Unpin) {
        let keep = |line| match line {
            Line::Whole(bytes) => self.push(&String::from_utf8_lossy(&bytes)),
            Line::Oversized(_) => self.push(TOO_LONG),
        };
        let mut lines = Lines::default();
        let mut buffer = Vec::with_capacity(MAX_LINE_BYTES);
        while stream.read_buf(&mut buffer).await.is_ok_and(|read| read > 0) {
            let mut chunk = &buffer[..];
            while !chunk.is_empty() {
                lines.next(&mut chunk, |length| length <= MAX_LINE_BYTES).into_iter().for_each(keep);
            }
            buffer.clear();
        }
        keep(lines.finish());
    }
}
