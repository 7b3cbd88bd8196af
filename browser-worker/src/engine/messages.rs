//! The messages between the supervisor and an engine worker.

use js_sys::{Uint8Array, WebAssembly};
use onemcp_protocol::step::Halt;
use onemcp_runner::Reading;
use serde::{Deserialize, Serialize};
use serde_wasm_bindgen::preserve;

use super::printer::Output;

/// Only `Step` is answered.
#[derive(Serialize, Deserialize)]
pub enum WorkerCommand {
    /// Use this module from now on, and discard the saved image.
    Load(#[serde(with = "preserve")] WebAssembly::Module),
    /// Start a new instance, initialized from the saved image if `restore` is set.
    Begin { restore: bool, stdout_bytes: f64, clock_offset: f64 },
    /// Make the script's clock return these readings first.
    Replay(Vec<Reading>),
    /// An encoded `Input`.
    Step(#[serde(with = "preserve")] Uint8Array),
    /// Save the instance's memory as the image.
    Save,
    /// Drop the instance and prepare the next.
    End,
}

#[derive(Serialize, Deserialize)]
pub enum WorkerReply {
    Printed(Output),
    /// The encoded effects, and what the script read from its clock.
    Stepped(#[serde(with = "preserve")] Uint8Array, Vec<Reading>),
    Halted(Halt),
}
