//! The interface to other replicas' engines. Only the computation moves: the run's requests are still handled here.

use std::sync::Arc;

use futures::future::BoxFuture;
use onemcp_protocol::Capsule;
use onemcp_protocol::step::{Effect, Halt, Input};
use onemcp_runner::{Engine, Reading};

use crate::run_log::RunLog;

pub trait RemoteEngines: Send + Sync {
    /// Starts `capsule` on another replica, which prints to `log`. Returns `None` if it should run locally.
    fn start_engine<'a>(
        &'a self,
        capsule: &'a Capsule,
        log: Arc<RunLog>,
    ) -> BoxFuture<'a, Option<Box<dyn RemoteEngine>>>;
}

/// An engine instance on another replica. Dropping it ends the instance.
pub trait RemoteEngine: Send {
    fn send_step(&mut self, input: Input) -> BoxFuture<'_, Result<Vec<Effect>, Halt>>;

    /// Returns the clock readings of the steps since the last call.
    fn take_remote_readings(&mut self) -> Vec<Reading>;
}

impl Engine for Box<dyn RemoteEngine + '_> {
    async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        self.send_step(input).await
    }

    fn take_readings(&mut self) -> Vec<Reading> {
        self.take_remote_readings()
    }
}
