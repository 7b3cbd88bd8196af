//! Text operations for messages: "did you mean" suggestions, truncation and terminal-safe escaping.

mod display;
mod similarity;

pub use display::{escape_unprintable, truncate_with_ellipsis};
pub use similarity::{find_most_similar, fold_name, name_similarity};
