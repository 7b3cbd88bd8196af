//! Executes a signed run in a browser tab or on the backend, and fails over from the first to the second.

mod backend;
mod host_selection;
mod prepared_run;
mod remote;
mod tab;
mod time_slicer;

pub use backend::Backend;
pub(crate) use host_selection::Execution;
pub use host_selection::Executor;
pub use prepared_run::Runtime;
pub(crate) use prepared_run::{PreparedRun, SignedProgram};
pub use remote::{RemoteEngine, RemoteEngines};
pub use tab::{TabConnection, TabRegistry, TabRun, TooManyTabs};
