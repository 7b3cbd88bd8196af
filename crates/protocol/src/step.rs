//! The guest ABI: the messages between a host and the engine.
//!
//! The host sends one [`Input`]; the engine runs until it is idle and returns [`Effect`]s. A run is therefore
//! determined by its seed, its clock readings and the order of its answers. Frames use postcard, so these
//! types have no untagged, flattened or skipped fields.

use serde::{Deserialize, Serialize};

pub use crate::error::{ErrorCode, ErrorName, ScriptError};
use crate::files::FileRequest;
use crate::{Blob, Grant, Invocation, Manifest, Program};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// Evaluates a layer's source. Layers come before `Start`.
    Layer(Blob),
    Start(Box<Start>),
    Answer {
        id: u32,
        answer: Answer,
    },
    /// Seeds `crypto` for the layers that follow.
    LayerSeed([u8; 32]),
}

impl Input {
    /// Returns the first input of a run with layers. It is a hash, because a cached image may keep a copy of it.
    pub fn derive_layer_seed(manifest: &Manifest) -> Self {
        Self::LayerSeed(crate::Digest::of(manifest.seed).0)
    }
}

/// The part of a manifest that the guest needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub program: Program,
    pub grants: Vec<Grant>,
    pub invocation: Invocation,
    pub seed: [u8; 32],
}

impl From<&Manifest> for Input {
    fn from(manifest: &Manifest) -> Self {
        Self::Start(Box::new(Start {
            program: manifest.program.clone(),
            grants: manifest.grants.clone(),
            invocation: manifest.invocation.clone(),
            seed: manifest.seed,
        }))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// The script waits for the answer to this. Ids count up from 1.
    Request { id: u32, request: Request },
    /// The script has cancelled the request `id`.
    Cancel { id: u32 },
    /// The run is over.
    Finish(Outcome),
    /// A layer has drawn bytes from `crypto`, so no other run may start from this memory.
    UsedLayerSeed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Payload::None`].
    Timer {
        ms: u32,
    },
    File(FileRequest),
    Call(Call),
}

/// A request that only the relay's broker may answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Call {
    /// `tool` is the property the script used; `arguments` is JSON text. `raw` asks for the whole reply.
    Tool { server: String, tool: String, arguments: String, raw: bool },
    /// Answered with [`Payload::Response`].
    Fetch(FetchRequest),
    /// Answered with JSON: `[{server, tool, call, description, signature}]`.
    SearchTools { query: String, max_results: u32 },
    /// An operation on a host mount or on `/tools`. The host makes these, never the guest.
    File(FileRequest),
    /// Creates a file for the user. Answered with JSON: `{path}`.
    Export { name: String, data: Blob },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FetchRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Blob>,
    pub redirect: Redirect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Redirect {
    Follow,
    Manual,
    Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FetchResponse {
    pub status: u16,
    pub status_text: String,
    pub url: String,
    pub redirected: bool,
    pub headers: Vec<(String, String)>,
    pub body: Blob,
}

/// What a request's promise resolves or rejects with.
pub type Answer = Result<Payload, ScriptError>;
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Payload {
    None,
    Text(String),
    /// JSON text. If it fails to parse, the script receives it as a string.
    Json(String),
    Bytes(Blob),
    Response(Box<FetchResponse>),
}

impl Payload {
    /// Estimates the memory that it occupies, in bytes.
    pub fn estimate_size(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Text(text) | Self::Json(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Response(response) => response.body.len(),
        }
    }
}

/// The stream that a script prints to. The guest ABI and tab reports carry its file descriptor number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "u32", into = "u32")]
pub enum OutputStream {
    Stdout = 1,
    Stderr = 2,
}

impl From<u32> for OutputStream {
    fn from(descriptor: u32) -> Self {
        if descriptor == Self::Stderr as u32 { Self::Stderr } else { Self::Stdout }
    }
}

impl From<OutputStream> for u32 {
    fn from(stream: OutputStream) -> Self {
        stream as Self
    }
}

/// How a script ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Outcome {
    /// `text` is a string as it is, or compact JSON; `None` for `undefined`. `blocks` holds the
    /// image, audio and resource blocks found in the value, each as JSON.
    Returned { text: Option<String>, blocks: Vec<String> },
    /// `message` is as in `TypeError: x is not a function`. `stack` has one frame a line, at
    /// positions in the compiled program.
    Threw { message: String, stack: String },
    /// The script called `process.exit`.
    Exited { code: i32 },
}

/// The reason that a host stopped the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Halt {
    Time,
    Memory,
    Output,
    /// The host's stack overflowed before the engine's own stack check fired.
    Stack,
    Cancelled,
    /// A replay made a request that does not match the journal.
    Diverged,
    /// The engine trapped or broke the protocol.
    Fault(String),
    /// The run was within its own memory limit, but the process reached `relay.maxMemoryMb`.
    TotalMemory,
    /// The host could not map an instance's memory. It holds the cause.
    AddressSpace(String),
    /// A call needs approval, and nobody can be asked.
    AwaitingApproval,
    /// A resumed script made the call `requested` in place of the call `recorded`.
    Conflict {
        recorded: String,
        requested: String,
    },
}

/// Estimates the memory that `answer` occupies, in bytes.
pub fn estimate_answer_size(answer: &Answer) -> usize {
    match answer {
        Ok(payload) => payload.estimate_size(),
        Err(error) => error.message.len() + error.details.as_ref().map_or(0, String::len),
    }
}

/// Estimates the memory that `request` occupies, in bytes.
pub fn estimate_request_size(request: &Request) -> usize {
    postcard::serialized_size(request).expect("frames hold only types that postcard encodes")
}

/// Encodes a frame with postcard.
pub fn encode(frame: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(frame).expect("frames hold only types that postcard encodes")
}

/// Decodes a frame. The guest is untrusted, so `bytes` may be malformed.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Halt> {
    postcard::from_bytes(bytes).map_err(|error| Halt::Fault(format!("unreadable frame: {error}")))
}
