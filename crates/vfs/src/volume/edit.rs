//! Replaces text in a file, applying all edits or none.

use onemcp_protocol::files::{Edit, WriteMode};

use super::Volume;
use super::read::require_regular_file;
use crate::access::Operation;
use crate::{FsError, Result, Storage};

impl<S: Storage> Volume<'_, S> {
    pub(super) async fn edit(&mut self, path: &str, edits: &[Edit]) -> Result<()> {
        let checked_path = self.check_path(path, Operation::Write).await?;
        let size = require_regular_file(&checked_path, self.find_metadata(&checked_path).await?)?.size;
        self.check_memory(&checked_path, size)?;
        let mut text = String::from_utf8(self.read_chunk(&checked_path, 0, size, true).await?.into())
            .map_err(|_| {
                FsError::Invalid.error_at(path, "It is not UTF-8 text, so it can only be written whole.")
            })?;
        for (index, edit) in edits.iter().enumerate() {
            self.storage.yield_now().await?;
            let start = find_unique_match(&text, &edit.old).map_err(|reason| {
                FsError::Invalid.error_at(
                    path,
                    format!("Edit {} of {}: {reason} No edit was applied.", index + 1, edits.len()),
                )
            })?;
            text.replace_range(start..start + edit.old.len(), &edit.new);
        }
        self.write(path, text.into(), WriteMode::Overwrite).await
    }
}

/// Returns the offset of `old` in `text`, or an error unless it occurs exactly once.
fn find_unique_match(text: &str, old: &str) -> std::result::Result<usize, String> {
    if old.is_empty() {
        return Err("`old` is empty. To add to the end of a file, write with mode \"append\".".into());
    }
    let finder = memchr::memmem::Finder::new(old);
    let Some(first) = finder.find(text.as_bytes()) else {
        let endings =
            if text.contains("\r\n") && !old.contains('\r') { " Its lines end in \\r\\n." } else { "" };
        return Err(format!(
            "`old` was not found. Read the file and copy the text exactly, spaces included.{endings}"
        ));
    };
    // Overlapping occurrences count: "aa" occurs twice in "aaa".
    let Some(gap) = finder.find(&text.as_bytes()[first + 1..]) else { return Ok(first) };
    let line = |offset: usize| memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1;
    Err(format!(
        "`old` occurs more than once, at lines {} and {}. Add the text around it to make it unique.",
        line(first),
        line(first + 1 + gap)
    ))
}
