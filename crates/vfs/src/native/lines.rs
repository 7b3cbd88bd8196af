//! Reads a range of lines without loading the whole file.

use onemcp_protocol::files::FileRequest;
use onemcp_protocol::step::Payload;
use serde::Deserialize;

use super::Vfs;
use crate::Result;
use crate::route::parse_answer;

const CHUNK_BYTES: u64 = 256 << 10;

/// Some lines of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lines {
    /// With their line endings. Bytes that are not UTF-8 are replaced.
    pub text: String,
    /// The number of lines in `text`, including a truncated one.
    pub count: u64,
    /// The whole file's size in bytes.
    pub size: u64,
    /// Where to continue, unless the end of the file was reached.
    pub more: Option<Continuation>,
}

/// The position at which reading stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Continuation {
    /// The `offset` that gives the next line.
    pub line: u64,
    /// The offset of the first unread byte.
    pub byte: u64,
    /// A single line exceeded `max_bytes`: `byte` is inside it, and `line` is the next one.
    pub mid_line: bool,
}

#[derive(Deserialize)]
struct Stat {
    size: u64,
}

impl Vfs<'_> {
    /// Skips `offset` lines, then returns up to `limit` lines within `max_bytes`.
    pub async fn read_lines(
        &self,
        path: &str,
        offset: u64,
        limit: Option<u64>,
        max_bytes: u64,
    ) -> Result<Lines> {
        let (mut skip, mut remaining) = (offset, limit.unwrap_or(u64::MAX));
        let (mut selected, mut start, mut position) = (Vec::new(), 0, 0);
        // Reading past the limit shows whether the last line fits.
        let size = loop {
            let chunk = self.read_chunk(path, position).await?;
            position += chunk.len() as u64;
            let skipped = consume_lines(&chunk, &mut skip);
            start += skipped as u64;
            let rest = &chunk[skipped..];
            selected.extend_from_slice(&rest[..consume_lines(rest, &mut remaining)]);
            if (chunk.len() as u64) < CHUNK_BYTES {
                break position;
            }
            if (skip == 0 && remaining == 0) || selected.len() as u64 > max_bytes {
                break parse_answer::<Stat>(self.apply(FileRequest::Stat { path: path.into() }).await)?.size;
            }
            tokio::task::yield_now().await;
        };
        let mut mid_line = false;
        if selected.len() as u64 > max_bytes {
            let max_length = max_bytes as usize;
            let line_end = memchr::memrchr(b'\n', &selected[..max_length]).map(|newline| newline + 1);
            mid_line = line_end.is_none();
            let character = (max_length.saturating_sub(3)..=max_length)
                .rfind(|index| selected[*index] >> 6 != 2)
                .unwrap_or(max_length);
            selected.truncate(line_end.unwrap_or(character));
        }
        let count = selected.split_inclusive(|byte| *byte == b'\n').count() as u64;
        let byte = start + selected.len() as u64;
        let more = (byte < size).then(|| Continuation { line: offset + count, byte, mid_line });
        Ok(Lines { text: String::from_utf8_lossy(&selected).into_owned(), count, size, more })
    }

    async fn read_chunk(&self, path: &str, offset: u64) -> Result<bytes::Bytes> {
        let request = FileRequest::Read { path: path.into(), offset, length: Some(CHUNK_BYTES), text: false };
        Ok(match self.apply(request).await? {
            Payload::Bytes(bytes) => bytes.0,
            _ => bytes::Bytes::new(),
        })
    }
}

/// Returns the byte length of the next `lines` lines in `bytes`, and subtracts the complete ones from
/// `lines`.
fn consume_lines(bytes: &[u8], lines: &mut u64) -> usize {
    let mut ends = memchr::memchr_iter(b'\n', bytes);
    let mut length = 0;
    while *lines > 0 {
        let Some(newline) = ends.next() else { return bytes.len() };
        length = newline + 1;
        *lines -= 1;
    }
    length
}
