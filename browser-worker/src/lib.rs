//! Runs capsules in a browser tab, against OPFS.
//!
//! One module has two roles. The supervisor holds the event stream, verifies capsules and answers the
//! engine. It starts engine workers, where scripts run, and kills them to enforce the time limit.

mod channel;
mod connection;
mod engine;
mod files;
mod js;
mod layers;
mod outbox;
mod overflow;
mod page;
mod page_tools;
mod relay;
mod run;
mod session_directories;
mod stream;
mod supervisor;

use wasm_bindgen::prelude::*;

/// Makes this worker the supervisor of a tab that attaches to the relay at `url`.
#[wasm_bindgen]
pub fn supervise(own_module: JsValue, url: String, engine: Option<Vec<u8>>) {
    let quickjs = engine::EnginePool::new(own_module, url.clone(), engine);
    supervisor::serve(
        engine::Engines { quickjs, native: engine::NativePool::default() },
        relay::RelayClient::new(url),
    );
}

/// Makes this worker an engine worker of a tab that attaches to the relay at `url`.
///
/// # Errors
/// If the engine's imports cannot be made.
#[wasm_bindgen(js_name = hostEngine)]
pub fn host_engine(_own_module: JsValue, url: String) -> Result<(), JsValue> {
    engine::serve(url)
}
