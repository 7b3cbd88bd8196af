//! Invariant: of a reply that was made from `/local`, only what a model is shown reaches the relay. The whole of a
//! longer one is saved in `/local`.

use js_sys::Array;
use onemcp_protocol::tab::MAX_REPLY_CHARS;
use web_sys::Blob;

use crate::files::LocalStore;

/// This much is sent while the script runs. It leaves room for the notice and an error.
pub const MAX_SENT_CHARS: usize = MAX_REPLY_CHARS - 5000;
const REPLY_DIRECTORY: &str = "/local/.replies";
/// Older replies are removed.
const MAX_REPLY_FILES: usize = 20;

/// Saves `reply`, and returns the notice that ends its cut form.
pub async fn save_reply(store: &LocalStore, run_id: &str, reply: &str) -> String {
    let path = format!("{REPLY_DIRECTORY}/run-{}-{run_id:.8}.txt", js_sys::Date::now() as u64);
    let saved = async {
        let files = store.list().await?;
        for old in
            files.iter().rev().filter(|file| file.path.starts_with(REPLY_DIRECTORY)).skip(MAX_REPLY_FILES - 1)
        {
            store.remove(&old.path).await?;
        }
        let data = Blob::new_with_str_sequence(&Array::of1(&reply.into())).expect("any text makes a Blob");
        store.write(&path, &data).await
    };
    let location = match saved.await {
        Ok(()) => format!("All of it is in {path}: filter it in a script, or use read or search."),
        Err(error) => format!("It could not be saved: {error}"),
    };
    format!("\n[Cut: {} characters, {} lines. {location}]\n", reply.chars().count(), reply.lines().count())
}

/// Returns the first `max_chars` characters of `text`, and the rest.
pub fn split_at_char(text: &str, max_chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(max_chars).map_or(text.len(), |(index, _)| index))
}
