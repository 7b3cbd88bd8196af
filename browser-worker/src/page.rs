//! The messages between the page (`client.js`) and the supervisor.

use onemcp_protocol::Capsule;
use onemcp_protocol::step::ErrorCode;
use onemcp_protocol::tab::Ending;
use serde::{Deserialize, Serialize};
use serde_wasm_bindgen::preserve;
use wasm_bindgen::prelude::*;

use crate::js::{get_worker_scope, to_js};
use crate::session_directories::StoreId;

/// Each is answered with [`Notification::Done`] or [`Notification::Failed`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Command {
    /// Checks for OPFS and gets an engine worker ready. `frame` is the port of the native engine's frame, or undefined.
    Prepare {
        #[serde(with = "preserve")]
        frame: JsValue,
    },
    /// Ends an [`Notification::Invoke`] that is within the tab, with JSON text or an error's message.
    ToolResult {
        id: i64,
        result: Result<String, String>,
    },
    /// Answered only when the stream is lost, with a [`Detached`].
    Attach(AttachOptions),
    Token {
        token: String,
    },
    /// Enables or disables passing each capsule to the page instead of running it.
    Intercept {
        on: bool,
    },
    /// Verifies and runs an intercepted capsule. Answered with [`ExecutionResult`].
    Execute {
        run: String,
        capsule: Capsule,
    },
    Finish {
        run: String,
        ending: Ending,
    },
    /// Removes the copied files of sessions that have expired.
    Sweep {},
    ListLeftovers {},
    RemoveLeftover {
        id: String,
    },
    AdoptLocal {
        store: StoreId,
        source: StoreId,
    },
    WriteLocal {
        store: StoreId,
        path: String,
        #[serde(with = "preserve")]
        data: web_sys::Blob,
    },
    ReadLocal {
        store: StoreId,
        path: String,
    },
    ListLocal {
        store: StoreId,
    },
    RemoveLocal {
        store: StoreId,
        path: String,
    },
}

#[derive(Deserialize)]
pub struct AttachOptions {
    pub session: String,
    pub token: String,
    /// The keys to trust. If there are none, the one that the relay announces is trusted.
    pub keys: Vec<String>,
    /// Whether to run capsules of any session.
    pub operator: bool,
    pub socket: bool,
    /// The query of the event stream's URL.
    pub query: String,
    /// If unset, each session has its own `/local`.
    pub store: Option<StoreId>,
    /// The page's own tools, as JSON.
    pub offering: Option<String>,
}

/// The result of `executeInWorker`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecutionResult {
    pub run: String,
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
    pub ending: Ending,
}

/// Why the tab is no longer attached.
#[derive(Serialize)]
pub struct Detached {
    pub cause: DetachCause,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DetachCause {
    /// A transient failure; the client retries.
    Network,
    /// The relay does not accept the session or its token.
    Session,
    /// The relay signs with a key that is not pinned.
    Key,
    /// The relay was upgraded, and this worker is of the old build.
    Build,
    /// The relay's first event did not arrive, as behind a proxy that buffers responses.
    Buffered,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Notification<'a> {
    Done {
        id: u32,
        #[serde(with = "preserve")]
        value: JsValue,
    },
    Failed {
        id: u32,
        message: &'a str,
        code: Option<ErrorCode>,
    },
    Attached {
        key: &'a str,
    },
    Capsule {
        run: &'a str,
        session: &'a str,
        capsule: &'a Capsule,
    },
    Started {
        run: &'a str,
        session: &'a str,
    },
    Output {
        run: &'a str,
        output: &'a [(onemcp_protocol::step::OutputStream, String)],
    },
    /// `exit_code` is absent if the relay withdrew the run or the stream was lost.
    Ended {
        run: &'a str,
        session: &'a str,
        exit_code: Option<i32>,
    },
    /// A negative `id` is answered with [`Command::ToolResult`], and any other through the relay.
    Invoke {
        id: i64,
        tool: &'a str,
        arguments: &'a str,
    },
    Abort {
        id: i64,
    },
    /// The native engine's frame has stopped working.
    FrameLost,
}

impl Notification<'_> {
    pub fn send(&self) {
        get_worker_scope().post_message(&to_js(self)).unwrap_throw();
    }
}
