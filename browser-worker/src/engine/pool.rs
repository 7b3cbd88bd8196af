//! The supervisor's side of the engine workers.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::take;

use futures::StreamExt;
use futures::channel::mpsc;
use gloo::events::EventListener;
use js_sys::{Array, Uint8Array, WebAssembly};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Effect, Halt, Input, OutputStream, decode, encode};
use onemcp_protocol::{Digest, VerifiedCapsule};
use onemcp_runner::{Engine, Reading};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::Worker;

use super::messages::{WorkerCommand, WorkerReply};
use super::module::with_memory_limit;
use crate::js::{describe_exception, get_worker_scope, on_message, to_js};
use crate::relay::RelayClient;

/// Workers kept for later runs.
const MAX_IDLE: usize = 4;
/// Each memory limit needs a module of its own.
const MAX_MODULES: usize = 4;

/// The engine module and the idle workers that can run it.
pub struct EnginePool {
    /// This crate's own module, which each new worker starts from.
    own_module: JsValue,
    relay_url: String,
    /// Downloaded at first use, if the page has not given it.
    engine: OnceCell<Vec<u8>>,
    digest: Cell<Option<Digest>>,
    /// Compiled modules by memory limit, the most recent last.
    modules: RefCell<Vec<(u64, WebAssembly::Module)>>,
    idle: RefCell<Vec<EngineWorker>>,
}

/// Receives a script's output and clock readings.
pub trait EngineObserver {
    fn on_output(&self, stream: OutputStream, text: &str);
    /// Called after the engine has processed the answer `answered`, or its start input if that is `None`.
    fn on_step(&self, answered: Option<u32>, readings: Vec<Reading>);
    /// Called with the duration of each step.
    fn on_busy(&self, duration_ms: f64);
}

/// A worker with a fresh instance. Dropping the lease terminates the worker.
pub struct EngineLease<'a, W> {
    worker: EngineWorker,
    observer: &'a W,
    /// Whether the instance still needs the capsule's layers.
    needs_layers: bool,
}

struct EngineWorker {
    worker: Worker,
    replies: mpsc::UnboundedReceiver<WorkerReply>,
    mem_mb: Option<u64>,
    /// Whether the worker has used its prepared instance.
    instance_used: bool,
    /// The layers in its saved image.
    image: Vec<Digest>,
    _listeners: [EventListener; 2],
}

pub(super) fn convert_to_fault(thrown: JsValue) -> Halt {
    Halt::Fault(describe_exception(&thrown))
}

impl EnginePool {
    pub fn new(own_module: JsValue, relay_url: String, engine: Option<Vec<u8>>) -> Self {
        let (digest, engine) =
            (Cell::new(engine.as_ref().map(Digest::of)), engine.map(OnceCell::from).unwrap_or_default());
        Self { own_module, relay_url, engine, digest, modules: RefCell::default(), idle: RefCell::default() }
    }

    /// Returns true if `digest` is that of this tab's engine module. The first one is accepted if it has none yet.
    pub fn accept_digest(&self, digest: Digest) -> bool {
        self.digest.set(self.digest.get().or(Some(digest)));
        self.digest.get() == Some(digest)
    }

    async fn load_engine(&self) -> Result<&[u8], Halt> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let download = RelayClient::new(self.relay_url.clone()).get("/engine.wasm", None).await;
        let engine = download.map_err(|error| Halt::Fault(error.message))?;
        if !self.accept_digest(Digest::of(&engine)) {
            return Err(Halt::Fault("the relay serves the engine of another build".into()));
        }
        Ok(self.engine.get_or_init(|| engine))
    }

    /// Prepares a worker for a run with the default limits.
    pub async fn warm_up(&self) -> Result<(), Halt> {
        let worker = self.acquire_worker(Policy::default().limits().mem_mb, &[]).await?;
        self.idle.borrow_mut().push(worker);
        Ok(())
    }

    /// `clock_offset` is added to this machine's time for the script.
    pub async fn acquire<'a, W>(
        &self,
        capsule: &VerifiedCapsule,
        clock_offset: f64,
        observer: &'a W,
    ) -> Result<EngineLease<'a, W>, Halt> {
        let (limits, layers) = (capsule.manifest().policy.for_tab().limits(), &capsule.manifest().layers);
        let mut worker = self.acquire_worker(limits.mem_mb, layers).await?;
        worker.instance_used = true;
        let restore = !layers.is_empty() && worker.image == *layers;
        worker.send_command(&WorkerCommand::Begin {
            restore,
            stdout_bytes: limits.stdout_bytes as f64,
            clock_offset,
        })?;
        Ok(EngineLease { worker, observer, needs_layers: !restore && !layers.is_empty() })
    }

    /// Returns the worker of a finished run to the pool.
    pub fn release<W>(&self, EngineLease { worker, .. }: EngineLease<'_, W>) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < MAX_IDLE {
            idle.push(worker);
        }
    }

    /// Tells the idle workers to create their next instances. That takes milliseconds, so it is called after
    /// a run's result has been sent.
    pub fn prepare(&self) {
        self.idle.borrow_mut().retain_mut(|worker| {
            !take(&mut worker.instance_used) || worker.send_command(&WorkerCommand::End).is_ok()
        });
    }

    async fn acquire_worker(&self, mem_mb: u64, layers: &[Digest]) -> Result<EngineWorker, Halt> {
        let module = self.get_module(mem_mb).await?;
        let mut idle = self.idle.borrow_mut();
        let suitability = |worker: &EngineWorker| {
            (worker.mem_mb == Some(mem_mb), worker.image == layers, !worker.instance_used)
        };
        let mut worker = match (0..idle.len()).max_by_key(|index| suitability(&idle[*index])) {
            Some(index) => idle.remove(index),
            None => EngineWorker::spawn(&self.own_module, &self.relay_url).map_err(convert_to_fault)?,
        };
        if worker.mem_mb != Some(mem_mb) {
            worker.send_command(&WorkerCommand::Load(module))?;
            (worker.mem_mb, worker.image) = (Some(mem_mb), Vec::new());
        }
        Ok(worker)
    }

    async fn get_module(&self, mem_mb: u64) -> Result<WebAssembly::Module, Halt> {
        if let Some((_, module)) = self.modules.borrow().iter().find(|(limit, _)| *limit == mem_mb) {
            return Ok(module.clone());
        }
        let bytes = with_memory_limit(self.load_engine().await?, mem_mb)
            .ok_or_else(|| convert_to_fault("it has no memory".into()))?;
        let bytes = Uint8Array::from(&*bytes);
        let compiled = JsFuture::from(WebAssembly::compile(&bytes)).await.map_err(convert_to_fault)?;
        let module: WebAssembly::Module = compiled.unchecked_into();
        let mut modules = self.modules.borrow_mut();
        if modules.len() == MAX_MODULES {
            modules.remove(0);
        }
        modules.push((mem_mb, module.clone()));
        Ok(module)
    }
}

impl EngineWorker {
    fn spawn(own_module: &JsValue, relay_url: &str) -> Result<Self, JsValue> {
        let worker = Worker::new(&get_worker_scope().location().href())?;
        worker.post_message(&Array::of3(own_module, &"hostEngine".into(), &relay_url.into()))?;
        let (sender, replies) = mpsc::unbounded();
        let failed = sender.clone();
        let listeners = [
            on_message(&worker, move |reply| {
                let _ = sender
                    .unbounded_send(reply.unwrap_or_else(|error| WorkerReply::Halted(Halt::Fault(error))));
            }),
            EventListener::new(&worker, "error", move |event| {
                let _ = failed.unbounded_send(WorkerReply::Halted(convert_to_fault(event.into())));
            }),
        ];
        Ok(Self {
            worker,
            replies,
            mem_mb: None,
            instance_used: false,
            image: Vec::new(),
            _listeners: listeners,
        })
    }

    fn send_command(&self, command: &WorkerCommand) -> Result<(), Halt> {
        let transfer =
            if let WorkerCommand::Step(input) = command { Array::of1(&input.buffer()) } else { Array::new() };
        self.worker.post_message_with_transfer(&to_js(command), &transfer).map_err(convert_to_fault)
    }
}

impl Drop for EngineWorker {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}

impl<W> EngineLease<'_, W> {
    /// Whether the layers have yet to be evaluated.
    pub fn needs_layers(&self) -> bool {
        self.needs_layers
    }

    /// Makes the script's clock return `readings` first. Call it after the layers have been evaluated.
    pub fn replay_clock(&self, readings: Vec<Reading>) -> Result<(), Halt> {
        self.worker.send_command(&WorkerCommand::Replay(readings))
    }

    /// Saves the memory, so that the next run with the same `layers` starts from here.
    pub fn save_image(&mut self, layers: &[Digest]) -> Result<(), Halt> {
        self.worker.image = layers.to_vec();
        self.worker.send_command(&WorkerCommand::Save)
    }
}

impl<W: EngineObserver> Engine for EngineLease<'_, W> {
    async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        self.worker.send_command(&WorkerCommand::Step(Uint8Array::from(&*encode(&input))))?;
        loop {
            match self.worker.replies.next().await.expect("the worker's listeners hold the senders") {
                // Another run may restore an image instead of evaluating the layers, so their output is
                // dropped.
                WorkerReply::Printed(..) if matches!(input, Input::Layer(_)) => {}
                WorkerReply::Printed(output) => {
                    output.iter().for_each(|(stream, text)| self.observer.on_output(*stream, text))
                }
                WorkerReply::Halted(halt) => return Err(halt),
                WorkerReply::Stepped(effects, readings) => {
                    match input {
                        Input::LayerSeed(_) | Input::Layer(_) => {}
                        Input::Start(_) => self.observer.on_step(None, readings),
                        Input::Answer { id, .. } => self.observer.on_step(Some(id), readings),
                    }
                    return decode(&effects.to_vec());
                }
            }
        }
    }
}
