//! The stored record of each run, which resume, history, approvals and `1mcp runs` read.
//!
//! A record is a [`RunHeader`], which each write replaces, and a list of events, which each write extends.

mod approvals;
mod database;
mod events;
mod header;
mod sqlite_store;
mod store;

pub use approvals::{
    ApprovalDetails, PendingApproval, SavedApproval, list_pending_approvals, store_decision,
};
pub(crate) use events::RecordEvent;
pub use events::{RunEnding, RunRecord};
pub use header::{ApprovalSlot, Delivery, RunHeader};
pub use sqlite_store::SqliteRunStore;
pub use store::{RETENTION, RecordWrite, RunStore, StoreFuture, StoredRun, update_header};
