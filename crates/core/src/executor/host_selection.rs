//! Chooses a host for each run.

use std::sync::Arc;

use onemcp_protocol::step::{Halt, Outcome, ScriptError};
use onemcp_protocol::tab::EngineKind;

use super::backend::Backend;
use super::prepared_run::{PreparedRun, Runtime};
use super::tab::{TabAttempt, TabRegistry, try_run_in_tab};
use crate::journal::ReplayPlan;
use crate::run_log::Host;

pub struct Executor {
    tabs: Arc<TabRegistry>,
    backend: Backend,
}

/// The result of a run, and where it finished.
pub(crate) struct Execution {
    pub host: Host,
    pub engine: EngineKind,
    /// Why the backend ran it although a tab was attached.
    pub fallback: Option<String>,
    pub result: Result<Outcome, Halt>,
}

impl Executor {
    pub fn new(tabs: Arc<TabRegistry>, backend: Backend) -> Self {
        Self { tabs, backend }
    }

    pub(crate) fn tabs(&self) -> &TabRegistry {
        &self.tabs
    }

    /// Runs `run` in a tab if one may take it, and otherwise on the backend, as every `replay` is. An error means
    /// that it never started.
    pub(crate) async fn execute(
        &self,
        run: &Arc<PreparedRun>,
        runtime: Runtime,
        replay: Option<ReplayPlan>,
    ) -> Result<Execution, ScriptError> {
        let attempt = match replay {
            Some(_) => TabAttempt::UseBackend { reason: None, replay },
            None => try_run_in_tab(&self.tabs, run, runtime).await?,
        };
        Ok(match attempt {
            TabAttempt::Completed(result, engine) => {
                Execution { host: Host::Browser, engine, fallback: None, result }
            }
            TabAttempt::UseBackend { reason, replay } => Execution {
                host: Host::Backend,
                engine: EngineKind::QuickJs,
                fallback: reason,
                result: self.backend.execute(run, replay).await,
            },
        })
    }
}
