//! The JSON messages between a relay and a browser tab.
//!
//! The relay sends [`Event`]s on the tab's event stream. The tab posts each [`Report`] in a request that is
//! answered immediately, so a waiting run holds no connection. Where it can, it sends calls and file traffic on a
//! WebSocket instead, as postcard.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::step::{Answer, Call, Halt, Outcome, OutputStream, encode};
use crate::{Blob, Capsule, Digest};

/// A tab with another protocol version reloads its worker.
pub const PROTOCOL_VERSION: u32 = 3;
/// The interval at which a tab sends an empty report for each of its runs.
pub const HEARTBEAT_INTERVAL_MS: u32 = 1000;
/// The keep-alive interval of an idle stream. A tab reconnects after missing two.
pub const KEEP_ALIVE_MS: u32 = 25_000;
/// The header that carries the id of the run that a request belongs to.
pub const RUN_HEADER: &str = "onemcp-run";

/// A larger [`ChannelRequest`] is posted instead. One batch of file blocks fits.
pub const MAX_CHANNEL_REQUEST_BYTES: usize = 5 << 20;
/// The WebSocket subprotocol of a tab's channel. The tab also offers its token, in hex, as a second one.
pub const CHANNEL_PROTOCOL: &str = "onemcp";

/// A model's reply is cut at this length.
pub const MAX_REPLY_CHARS: usize = 20_000;

/// One `data:` line of `/session/ID/events`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event<Files> {
    /// Always the first.
    Hello(Hello),
    Run(Box<RunAssignment<Files>>),
    /// The answer to the call `id` of a [`Report`].
    Answer {
        run: String,
        id: u32,
        answer: Answer,
    },
    /// Stop the script, and post what it has printed and written.
    Stop {
        run: String,
        halt: Halt,
    },
    /// The relay has revoked the run: discard it and its file changes.
    Withdraw {
        run: String,
    },
    /// Run one of the page's own tools, and post to `/session/ID/tool-result`. `arguments` is JSON text.
    Invoke {
        id: u64,
        tool: String,
        arguments: String,
    },
    /// Cancels the [`Event::Invoke`] with this id.
    Abort {
        id: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// The relay's time in Unix milliseconds, since a visitor's clock may be wrong.
    pub now: u64,
    /// The key that signs this relay's capsules, in hex.
    pub key: String,
    pub engine: Digest,
}

/// A run assigned to the tab. Only the capsule is signed, so the tab checks the other fields against it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunAssignment<Files> {
    pub run: String,
    pub session: String,
    pub capsule: Capsule,
    /// Identifies the revision of the session's files that the run starts from.
    pub files: Files,
    /// Set if another tab has executed part of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<TabReplay>,
    /// The page's tools that the run calls within the tab.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub page_tools: Vec<PageTool>,
}

/// A page's tool whose arguments and results stay in its tab.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageTool {
    pub name: String,
    /// The properties of `tools` through which a script reaches it.
    pub properties: Vec<String>,
    /// If set, each call waits until the relay has recorded it.
    pub has_side_effect: bool,
}

/// What executes a script.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    #[default]
    QuickJs,
    /// The browser's own.
    Native,
}

/// A message from a tab on its WebSocket. It stands for a POST of `body` to `route`.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChannelRequest {
    pub id: u32,
    pub route: ChannelRoute,
    pub session: String,
    pub run: String,
    pub token: String,
    pub body: Blob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelRoute {
    /// The body is a [`Report`].
    Calls,
    Files,
}

/// What a tab receives on its WebSocket. One frame holds the records of one or more of them.
#[derive(Debug, Serialize, Deserialize)]
pub enum ChannelMessage {
    /// The response to the [`ChannelRequest`] `id`.
    Response {
        id: u32,
        status: u16,
        body: Blob,
    },
    /// As [`Event::Answer`], for a call that came on this socket.
    Answer {
        run: String,
        id: u32,
        answer: Answer,
    },
    KeepAlive,
}

impl ChannelMessage {
    /// Returns the length of its encoding as four bytes, and then that encoding.
    pub fn encode_record(&self) -> Bytes {
        let encoded = encode(self);
        [&(encoded.len() as u32).to_le_bytes()[..], &encoded].concat().into()
    }
}

/// Returns the encoded [`ChannelMessage`] of the first record, if that is complete, and the bytes after it.
pub fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

/// What a tab must repeat before it goes on with a run. The fields are as in [`Report`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TabReplay {
    pub answered: Vec<u32>,
    pub readings: Vec<(u64, u32)>,
}

/// A run's activity since its last report. It is posted to `/session/ID/calls`, or to `/session/ID/result` if
/// it has an `ending`. An empty report is a heartbeat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// The ids of the answers that the engine was given, in order.
    pub answered: Vec<u32>,
    /// Clock readings, run-length encoded as `(time, count)`.
    pub readings: Vec<(u64, u32)>,
    pub calls: Vec<(u32, Call)>,
    /// Calls that the script no longer waits for.
    pub cancelled: Vec<u32>,
    /// The ID and the tool's name of each call of a [`PageTool`]. One with a side effect is answered once it is recorded.
    pub page_calls: Vec<(u32, String)>,
    /// The ID of each such call that has ended, and whether it succeeded.
    pub page_outcomes: Vec<(u32, bool)>,
    pub engine: EngineKind,
    /// The time that the script has computed for so far.
    pub busy_ms: u32,
    /// The shortest recent round trip to the relay.
    pub round_trip_ms: u32,
    /// Printed text, in order.
    pub output: Vec<(OutputStream, String)>,
    /// The script has used `/local`, so only a tab can finish it.
    pub used_local: bool,
    /// The script is about to change `/local`, so it cannot be replayed.
    pub writes_local: bool,
    pub ending: Option<Ending>,
    /// The run's changes to the session's files. Sent with `ending`.
    pub files: Option<Blob>,
    /// The encoded journal entries of its requests to the session's files. Sent with `files` if the run did not
    /// succeed, so that it can be resumed.
    pub file_entries: Option<Blob>,
}

/// How a run ended in a tab.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Finished(Outcome),
    Halted(Halt),
    /// The tab rejected the run for this reason. The backend may still run it.
    Declined(String),
}

impl Ending {
    /// The exit code that this ending produces.
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Finished(Outcome::Returned { .. }) => 0,
            Self::Finished(Outcome::Exited { code }) => *code,
            Self::Halted(Halt::Time) => 124,
            Self::Halted(Halt::Memory) => 137,
            _ => 1,
        }
    }

    /// Returns the reason to fail over to the backend, if the browser may have caused the failure.
    pub fn failover_reason(&self) -> Option<&str> {
        match self {
            Self::Declined(reason) | Self::Halted(Halt::Fault(reason)) => Some(reason),
            Self::Halted(Halt::Stack) => Some("the script outgrew the browser's stack"),
            Self::Finished(_) | Self::Halted(_) => None,
        }
    }
}
