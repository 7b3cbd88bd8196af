//! The lifecycle of a run: admit, compile, grant, sign, execute, report and record. Also its continuation.

mod active;
mod attempt;
mod call_list;
mod continuation;
mod grants;
mod hints;
mod lost_runs;
mod overflow;
mod program;
mod queries;
mod receipt;
mod report;
mod request;
mod service;

pub use active::ActiveRun;
pub use attempt::AttemptRunner;
pub use call_list::{describe_interrupted_run, describe_outcome};
pub use lost_runs::{LostRuns, mark_if_interrupted};
pub use receipt::{Receipt, SentReply};
pub use report::{RunMeta, RunReport};
pub use request::{Job, NpmRequest, RunClient, RunRequest};
pub use service::RunService;
