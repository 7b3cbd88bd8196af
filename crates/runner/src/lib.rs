//! The loop that steps the engine and answers it, shared by both hosts.

mod call_window;
mod clock;
mod drive;
mod output;

pub use clock::{Clock, Reading};
pub use drive::{Engine, RequestHandler, drive};
pub use output::OutputBudget;
