//! The files that the `read`, `write` and `search` tools see. A request for `/local` runs as a script in the tab, so
//! it is signed and visible to the page like any other.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onemcp_core::executor::Runtime;
use onemcp_core::run::{Job, RunClient, RunRequest, RunService};
use onemcp_core::tools::ToolView;
use onemcp_protocol::Blob;
use onemcp_protocol::files::{FileRequest, LOCAL_DIR};
use onemcp_protocol::path::{is_within, normalize_path};
use onemcp_protocol::step::{Answer, ErrorCode, ErrorName, Payload, ScriptError, encode};
use onemcp_vfs::{Continuation, Lines};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

const SCRIPT: &str = include_str!("../../js/local-files.js");

pub(super) struct FileAccess {
    pub view: Arc<ToolView>,
    pub runs: Arc<RunService>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum ScriptResult<T> {
    Value(T),
    Error { message: String, code: Option<ErrorCode> },
}

impl FileAccess {
    /// Returns true if `path` is in `/local` and a tab can answer for it.
    pub fn is_in_tab(&self, path: &str) -> bool {
        is_within(&normalize_path("/", path), LOCAL_DIR) && self.runs.expects_tab(self.view.context())
    }

    /// Handles a request for `path` whose answer is JSON or nothing.
    pub async fn apply(&self, path: &str, request: FileRequest) -> Answer {
        if !self.is_in_tab(path) {
            return self.view.open_vfs("/").apply(request).await;
        }
        let answer: serde_json::Value =
            self.run_script(json!({"request": Blob::from(encode(&request))})).await?;
        Ok(Payload::Json(answer.to_string()))
    }

    pub async fn read_bytes(&self, path: String, max_bytes: u64) -> Result<Blob, ScriptError> {
        if !self.is_in_tab(&path) {
            return self.view.read_bytes(path, Some(max_bytes)).await;
        }
        Ok(self.read_from_line(&path, 0, None, max_bytes).await?.2.into())
    }

    pub async fn read_lines(
        &self,
        path: &str,
        offset: u64,
        limit: Option<u64>,
        max_bytes: u64,
    ) -> Result<Lines, ScriptError> {
        if !self.is_in_tab(path) {
            return self.view.open_vfs("/").read_lines(path, offset, limit, max_bytes).await;
        }
        let (size, start, mut bytes) = self.read_from_line(path, offset, limit, max_bytes).await?;
        let last_break = bytes.iter().rposition(|&byte| byte == b'\n');
        if let Some(index) = last_break.filter(|_| start + (bytes.len() as u64) < size) {
            bytes.truncate(index + 1);
        }
        let (count, byte) =
            (bytes.split_inclusive(|&byte| byte == b'\n').count() as u64, start + bytes.len() as u64);
        let more = (byte < size).then_some(Continuation {
            line: offset + count,
            byte,
            mid_line: last_break.is_none(),
        });
        Ok(Lines { text: String::from_utf8_lossy(&bytes).into(), count, size, more })
    }

    /// Returns the file's size, the position of the line `offset`, and the bytes from there. Only those leave the tab.
    async fn read_from_line(
        &self,
        path: &str,
        offset: u64,
        limit: Option<u64>,
        max_bytes: u64,
    ) -> Result<(u64, u64, Vec<u8>), ScriptError> {
        let input = json!({"path": path, "offset": offset, "limit": limit, "maxBytes": max_bytes});
        let (size, start, text): (u64, u64, String) = self.run_script(input).await?;
        Ok((size, start, BASE64_STANDARD.decode(text).map_err(create_tab_error)?))
    }

    async fn run_script<T: DeserializeOwned>(&self, input: serde_json::Value) -> Result<T, ScriptError> {
        let request = RunRequest {
            code: Some(SCRIPT.into()),
            stdin: input.to_string(),
            runtime: Runtime::Browser,
            returns_data: true,
            ..RunRequest::default()
        };
        let run =
            self.runs.start(self.view.context().as_ref().clone(), Job::Script(request), RunClient::default());
        let report = run.wait_for_report().await;
        let value = report.value.as_deref().ok_or_else(|| create_tab_error(&report.text))?;
        match serde_json::from_str(value).map_err(create_tab_error)? {
            ScriptResult::Value(value) => Ok(value),
            ScriptResult::Error { message, code } => {
                Err(ScriptError { code, ..ScriptError::new(ErrorName::Error, message) })
            }
        }
    }
}

fn create_tab_error(cause: impl std::fmt::Display) -> ScriptError {
    ScriptError::new(ErrorName::Error, format!("The tab did not answer for /local: {cause}"))
}
