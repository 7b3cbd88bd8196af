//! Calls the page's own tools within the tab. The relay learns only each call's name and whether it succeeded.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use futures::channel::oneshot;
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{Answer, ErrorName, Payload, ScriptError};

use crate::page::Notification;

type ToolResult = Result<String, String>;

#[derive(Default)]
pub struct PageToolCalls {
    last_id: Cell<i64>,
    pending: RefCell<HashMap<i64, oneshot::Sender<ToolResult>>>,
}

/// Aborts the call if it is dropped before the page has answered.
struct AbortOnDrop<'a>(&'a PageToolCalls, i64);

impl Drop for AbortOnDrop<'_> {
    fn drop(&mut self) {
        if self.0.pending.borrow_mut().remove(&self.1).is_some() {
            Notification::Abort { id: self.1 }.send();
        }
    }
}

impl PageToolCalls {
    pub async fn invoke(&self, tool: &str, arguments: &str, max_result_bytes: u64) -> Answer {
        let (id, (sender, result)) = (self.last_id.get() - 1, oneshot::channel());
        self.last_id.set(id);
        self.pending.borrow_mut().insert(id, sender);
        let _guard = AbortOnDrop(self, id);
        Notification::Invoke { id, tool, arguments }.send();
        match result.await.expect("a sender is removed only to send the result, or by the guard") {
            Ok(json) if json.len() as u64 <= max_result_bytes => Ok(Payload::Json(json)),
            Ok(_) => Err(policy_error(format!(
                "The result of {APP_SERVER}.{tool} is over {max_result_bytes} bytes, the limit (policy.limits.resultBytes)."
            ))),
            Err(message) => {
                let details = serde_json::json!({"server": APP_SERVER, "tool": tool, "content": [{"type": "text", "text": message}]});
                let error =
                    ScriptError::new(ErrorName::ToolError, format!("{APP_SERVER}.{tool} failed: {message}"));
                Err(ScriptError { details: Some(details.to_string()), ..error })
            }
        }
    }

    pub fn complete(&self, id: i64, result: ToolResult) {
        let _ = self.pending.borrow_mut().remove(&id).map(|sender| sender.send(result));
    }
}
