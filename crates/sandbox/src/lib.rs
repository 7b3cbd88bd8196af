//! Runs the engine module in Wasmtime.
//!
//! Invariant: each run has its own instance, and the host limits its time and memory.

mod code;
mod compute;
mod guest;
mod instance;
mod layers;
mod memory;
mod pages;
mod runtime;
mod settings;
mod ticker;

use std::sync::{Arc, OnceLock};

use onemcp_protocol::step::{Halt, OutputStream};
use onemcp_protocol::{Blob, Digest, VerifiedCapsule};
use onemcp_runner::Clock;
use onemcp_system::memory::MemoryBudget;
use tokio::sync::Semaphore;

use crate::guest::Guest;
pub use crate::instance::Instance;
use crate::layers::ImageCache;
use crate::memory::MemoryLimiter;
use crate::runtime::Runtime;

/// The pre-initialized engine module, as browsers get it. The backend runs the same code, with the tables in memory.
pub static ENGINE_WASM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/engine.wasm"));

/// The digest and the file of each [table](onemcp_protocol::tables).
pub static ENGINE_TABLES: [(Digest, &[u8]); 4] = include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// The digest of [`ENGINE_WASM`].
pub const fn engine_digest() -> Digest {
    Digest(*include_bytes!(concat!(env!("OUT_DIR"), "/engine.sha256")))
}

/// Receives a script's output. An error halts the run.
pub type Print = Box<dyn FnMut(OutputStream, &str) -> Result<(), Halt> + Send>;

/// Creates instances of the engine.
pub struct Sandbox {
    max_instances: u32,
    runtime: OnceLock<Result<Arc<Runtime>, Halt>>,
    slots: Arc<Semaphore>,
    budget: &'static MemoryBudget,
    images: ImageCache,
}

impl Sandbox {
    /// Allows `max_instances` concurrent instances, whose memory growth counts against `budget`.
    /// Wasmtime starts on first use.
    pub fn new(max_instances: u32, budget: &'static MemoryBudget) -> Result<Self, Halt> {
        if max_instances == 0 {
            return Err(Halt::Fault("the sandbox must allow at least one run at a time".into()));
        }
        Ok(Self {
            max_instances,
            runtime: OnceLock::new(),
            slots: Arc::new(Semaphore::new(max_instances as usize)),
            budget,
            images: ImageCache::default(),
        })
    }

    /// Starts Wasmtime now, so that the first run need not. Blocks for a few milliseconds.
    pub fn warm_up(&self) {
        _ = self.get_runtime();
    }

    /// The bytes by which the live instances' memories have grown.
    pub fn memory_in_use(&self) -> u64 {
        self.budget.engine_bytes() as u64
    }

    /// Creates an instance with the capsule's layers evaluated, waiting while `max_instances` exist. Dropping
    /// this future, or that of a step, stops the guest.
    pub async fn create_instance(
        &self,
        capsule: &VerifiedCapsule,
        layers: &[(Digest, Blob)],
        clock: Clock,
        print: Print,
    ) -> Result<Instance, Halt> {
        let manifest = capsule.manifest();
        if manifest.engine != engine_digest() {
            return Err(Halt::Fault("the capsule was signed for another build of the engine".into()));
        }
        let runtime = self.get_runtime()?;
        let slot = self.slots.clone().acquire_owned().await.expect("the semaphore is never closed");
        let limiter = MemoryLimiter::new(self.budget, manifest.policy.limits().mem_mb);
        let guest = Guest::new(runtime, limiter, slot).await?;
        let mut instance = Instance::new(runtime.clone(), guest, &manifest.session);
        self.images.apply(&mut instance, manifest, layers).await?;
        instance.guest()?.connect(clock, print);
        Ok(instance)
    }

    fn get_runtime(&self) -> Result<&Arc<Runtime>, Halt> {
        self.runtime
            .get_or_init(|| Runtime::start(self.max_instances).map(Arc::new))
            .as_ref()
            .map_err(Halt::clone)
    }
}
