//! Attached browser tabs and the runs assigned to them.
//!
//! Invariant: a tab is trusted only with its active runs. Each of its requests passes the access check and then
//! the run's journal. Once a run has left a tab, nothing that the tab sends has any effect.

mod access;
mod attempt;
mod channel;
mod connection;
mod link_cost;
mod monitor;
mod page_calls;
mod registry;
mod tab_run;

pub(super) use access::mask_for_visitor;
pub(crate) use attempt::{TabAttempt, try_run_in_tab};
pub use connection::TabConnection;
pub use registry::{TabRegistry, TooManyTabs};
pub use tab_run::TabRun;
