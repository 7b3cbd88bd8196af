//! The observable state of runs: output, calls, time limit and recent history.

mod clock;
mod history;
mod log;

pub(crate) use clock::RunClock;
pub use history::RunHistory;
pub(crate) use log::{ActiveCall, AuditDecision, CALL_PREVIEW_BYTES, RunOutcome};
pub use log::{Host, OutputSink, RunLog};
