//! The engine's host in a browser. A script runs in a worker of its own, so that it can be killed.

mod instance;
mod messages;
mod module;
mod native;
mod pool;
mod printer;
mod selection;
mod tables;

pub use instance::serve;
pub use native::NativePool;
pub use pool::{EngineObserver, EnginePool};
pub use printer::{Output, append};
pub use selection::Engines;
