//! Invariant: no side effect is hidden or repeated.
//!
//! Every request of a run passes through its journal, and one that may have a side effect is stored before it is
//! sent. A replay, after a tab's failure or for `resume`, is answered from the journal.

mod eviction;
mod replay;
mod requests;
mod state;
mod writer;

pub(crate) use replay::ReplayPlan;
pub(crate) use requests::Lookup;
pub(crate) use state::Journal;
pub(crate) use writer::{Durability, TakenOver};
