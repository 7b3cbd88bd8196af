//! Gives a run the engine that can execute it.

use js_sys::Date;
use onemcp_protocol::step::{Effect, Halt, Input};
use onemcp_protocol::tab::EngineKind;
use onemcp_protocol::{Digest, VerifiedCapsule};
use onemcp_runner::{Engine, Reading};

use super::native::{NativePool, NativeWorker};
use super::pool::{EngineLease, EngineObserver, EnginePool};

pub struct Engines {
    pub quickjs: EnginePool,
    pub native: NativePool,
}

/// Dropping it terminates its worker.
pub struct TabEngine<'a, W> {
    worker: Worker<'a, W>,
    observer: &'a W,
}

enum Worker<'a, W> {
    QuickJs(EngineLease<'a, W>),
    Native(NativeWorker),
}

impl Engines {
    /// `clock_offset` is added to this machine's time for the script.
    pub async fn acquire<'a, W>(
        &self,
        capsule: &VerifiedCapsule,
        clock_offset: f64,
        observer: &'a W,
    ) -> Result<TabEngine<'a, W>, Halt> {
        let worker = match self.native.acquire(capsule.manifest(), clock_offset).await {
            Some(worker) => Worker::Native(worker),
            None => Worker::QuickJs(self.quickjs.acquire(capsule, clock_offset, observer).await?),
        };
        Ok(TabEngine { worker, observer })
    }

    /// Takes the engine of a finished run.
    pub fn release<W>(&self, engine: TabEngine<'_, W>) {
        if let Worker::QuickJs(lease) = engine.worker {
            self.quickjs.release(lease);
        }
    }

    /// Gets ready for the next run.
    pub fn prepare(&self) {
        self.quickjs.prepare();
        self.native.prepare();
    }
}

impl<W> TabEngine<'_, W> {
    pub fn kind(&self) -> EngineKind {
        if matches!(self.worker, Worker::Native(_)) { EngineKind::Native } else { EngineKind::QuickJs }
    }

    /// Returns true if the engine has `layers` from an earlier run's image.
    pub fn has_layers(&self, layers: &[Digest]) -> bool {
        layers.is_empty() || matches!(&self.worker, Worker::QuickJs(lease) if !lease.needs_layers())
    }

    /// Lets a later run with the same `layers` start from here. Only QuickJS can.
    pub fn save_image(&mut self, layers: &[Digest]) -> Result<(), Halt> {
        if let Worker::QuickJs(lease) = &mut self.worker { lease.save_image(layers) } else { Ok(()) }
    }

    pub fn replay_clock(&self, readings: Vec<Reading>) -> Result<(), Halt> {
        match &self.worker {
            Worker::QuickJs(lease) => lease.replay_clock(readings),
            Worker::Native(worker) => worker.replay_clock(readings),
        }
    }
}

impl<W: EngineObserver> Engine for TabEngine<'_, W> {
    async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        let started_at = Date::now();
        let effects = match &mut self.worker {
            Worker::QuickJs(lease) => lease.step(input).await,
            Worker::Native(worker) => worker.step(input, self.observer).await,
        };
        self.observer.on_busy(Date::now() - started_at);
        effects
    }
}
