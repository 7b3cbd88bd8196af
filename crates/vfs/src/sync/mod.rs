//! Synchronizes a browser's view of a session's files with the relay, transferring only what a run needs.
//!
//! The relay is authoritative. A browser knows the names, sizes and timestamps at some revision, and caches
//! content in an untrusted [`Mirror`]: each block read from it is checked against a hash. Other tabs, crashes
//! and eviction can therefore cause a transfer but never wrong data, and no lock is needed. A run's writes
//! stay in memory until [`Run::finish`].

mod blocks;
mod draft;
mod entry_log;
mod finish;
mod messages;
mod replica;
mod run;
mod tree;

pub use messages::Head;
pub(crate) use messages::*;
pub use replica::{Mirror, RelayConnection, Replica};
pub use run::Run;
